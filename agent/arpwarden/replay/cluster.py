"""Connects joblib to a Dask cluster, for replay and for training."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from arpwarden.errors import InputError

CONNECT_TIMEOUT_SECONDS = 10  # for the scheduler, and again for its first worker


@contextmanager
def use_dask_cluster(scheduler: str | None) -> Iterator[None]:
    """Run joblib's jobs on the workers of the Dask scheduler at the address `scheduler`, unless that is None."""
    if scheduler is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise InputError(f"found no Dask scheduler at {scheduler}") from None
    with client:
        try:
            client.wait_for_workers(1, CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {scheduler} has no workers") from None
        with parallel_config(backend="dask"):
            yield
