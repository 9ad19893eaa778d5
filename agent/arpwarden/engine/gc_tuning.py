"""Garbage collector settings for a process that runs the pipeline."""

import atexit
import gc

GC_THRESHOLD = 20_000  # Most objects are long-lived: at the default, collection took 25% of a large LAN's replay.


def tune_garbage_collector() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # so that the final collection does not scan every imported object
