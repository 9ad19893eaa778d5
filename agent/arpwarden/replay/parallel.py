"""Replays independent captures in worker processes, on this host or on a Dask cluster."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid4

from arpwarden.config.loader import load_config
from arpwarden.engine.child_process import is_fork_safe
from arpwarden.engine.gc_tuning import tune_garbage_collector
from arpwarden.errors import InputError
from arpwarden.events import Event
from arpwarden.replay.replayer import Replayer, ReplayResult

MAX_CACHED_REPLAYERS = 64  # in one worker process, which may have several threads
PR_SET_PDEATHSIG = 1

_setup_lock = threading.Lock()  # loading plugins changes the process's registries


@dataclass(frozen=True)
class WorkerSettings:
    config_path: Path | None
    sensor: str  # the client's, since the default is the host name and incident ids depend on it
    source_name: str
    builds_views: bool
    run_id: UUID = field(default_factory=uuid4)  # a cluster's workers outlive a run, and must reload the configuration


class WorkerResult(NamedTuple):
    file: str
    events: list[Event]
    outcome: ReplayResult | str  # a string is the error message


def replay_in_parallel(
    files: Sequence[str], settings: WorkerSettings, job_count: int, scheduler: str | None
) -> Iterator[WorkerResult]:
    """Yield results in the order of `files`, from `job_count` local processes or from all workers of `scheduler`."""
    if scheduler:
        return _replay_on_cluster(files, settings, scheduler)
    return _replay_locally(files, settings, max(min(job_count, len(files), len(os.sched_getaffinity(0))), 1))


def _replay_on_cluster(files: Sequence[str], settings: WorkerSettings, scheduler: str) -> Iterator[WorkerResult]:
    from joblib import Parallel, delayed  # slow to import

    from arpwarden.replay.cluster import use_dask_cluster

    with use_dask_cluster(scheduler):
        yield from Parallel(-1, return_as="generator")(delayed(_replay_file)(file, settings) for file in files)


def _replay_locally(files: Sequence[str], settings: WorkerSettings, worker_count: int) -> Iterator[WorkerResult]:
    context = multiprocessing.get_context("fork" if is_fork_safe() else "spawn")  # a forked worker imports nothing
    with ProcessPoolExecutor(worker_count, context, _initialise_worker) as executor:
        try:
            futures = deque(executor.submit(_replay_file, file, settings) for file in files)
            while futures:
                yield futures.popleft().result()
        except BrokenExecutor as error:
            raise InputError("a worker process was terminated, possibly for lack of memory; lower --jobs") from error
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.kill()  # otherwise the executor would wait for the remaining captures
            raise


def _initialise_worker() -> None:
    """Leave Ctrl-C to the parent process, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _replay_file(file: str, settings: WorkerSettings) -> WorkerResult:
    with _setup_lock:
        replayer = _get_replayer(settings, threading.get_ident())
    events: list[Event] = []
    try:
        return WorkerResult(file, events, replayer.replay([file], events.append))
    except InputError as error:
        return WorkerResult(file, events, str(error))


@lru_cache(MAX_CACHED_REPLAYERS)
def _get_replayer(settings: WorkerSettings, _thread_id: int) -> Replayer:
    """Load the models once for each thread, since plugins need not be thread-safe."""
    tune_garbage_collector()
    config = replace(load_config(settings.config_path), sensor=settings.sensor)
    return Replayer.from_config(config, settings.source_name, settings.builds_views)
