"""Runs native code in a new interpreter, so that a crash, a hang or a huge allocation ends only that process.

It uses `subprocess` because `multiprocessing` would import the caller's `__main__` again and leave a helper process.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from arpwarden.errors import InputError

WALL_TIME_FACTOR = 10  # wall-clock limit as a multiple of the CPU limit, for a process that blocks
INPUT_ERROR_STATUS = 3


def run_sandboxed(function: Callable[[], object], cpu_seconds: float, memory_bytes: int) -> bool:
    """Call the picklable `function` in a child process, and return whether it completed within the limits.

    `cpu_seconds` and `memory_bytes` count from when its module has been imported. Its `InputError` is raised here.
    """
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((function, cpu_seconds, memory_bytes)),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            check=False,
        )
    except OSError as error:
        raise InputError(f"cannot start the sandbox process {sys.executable}: {error.strerror}") from None
    if child.returncode == INPUT_ERROR_STATUS:
        raise InputError(child.stdout.decode("unicode_escape"))
    return child.returncode == 0


def _apply_limits(cpu_seconds: float, memory_bytes: int) -> None:
    mapped_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    _lower_limit(resource.RLIMIT_AS, mapped_bytes + memory_bytes)
    _lower_limit(resource.RLIMIT_CORE, 0)
    for timer_signal in signal.SIGPROF, signal.SIGALRM:
        signal.signal(timer_signal, signal.SIG_DFL)  # an ignored signal is inherited
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, cpu_seconds * WALL_TIME_FACTOR)


def _lower_limit(resource_id: int, limit: int) -> None:
    current_limit, _ = resource.getrlimit(resource_id)
    if current_limit != resource.RLIM_INFINITY:
        limit = min(limit, current_limit)
    resource.setrlimit(resource_id, (limit, limit))


def main() -> None:
    """Entry point of the child process. It skips interpreter shutdown, which would count towards the limits."""
    function, cpu_seconds, memory_bytes = pickle.load(sys.stdin.buffer)
    _apply_limits(cpu_seconds, memory_bytes)
    try:
        function()
    except InputError as error:
        os.write(sys.stdout.fileno(), str(error).encode("unicode_escape"))
        os._exit(INPUT_ERROR_STATUS)
    os._exit(0)


if __name__ == "__main__":
    main()
