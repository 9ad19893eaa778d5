"""Runs jobs on all cores or on a Dask cluster, with a progress bar on a terminal."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

T = TypeVar("T")


def run_jobs(function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], description: str) -> list[T]:
    """Return `function(*arguments)` for each item of `jobs`, in order. `description` labels the progress bar."""
    return list(iterate_jobs(function, jobs, description))


def iterate_jobs(function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], description: str) -> Iterator[T]:
    """Like `run_jobs`, but yield each result when it is available."""
    if len(jobs) == 1:  # avoids the start-up time of a worker process
        yield _run_job(function, *jobs[0])
        return
    calls = (delayed(_run_job)(function, *arguments) for arguments in jobs)
    results = Parallel(n_jobs=-1, return_as="generator")(calls)
    yield from tqdm(results, description, len(jobs), leave=False, disable=None)


def _run_job(function: Callable[..., T], *arguments: Any) -> T:
    """Run nested parallel work, such as a forest's trees, on threads: it is too fine-grained for a cluster."""
    with parallel_config(backend="threading"):
        return function(*arguments)
