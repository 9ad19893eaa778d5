"""Measures the time and peak memory of whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

ARPWARDEN = Path(sys.executable).with_name("arpwarden")
OFFLINE = "unshare", "-rn"  # a command prefix for other tools, some of which look up addresses in DNS

Command = Sequence[object]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak resident size of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.cpu_seconds:6.2f} s of CPU {self.megabytes:4.0f} MB"


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its finished children, such as a reader process."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure_command(command: Command) -> Cost:
    arguments = list(map(str, command))
    start_time = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        sys.exit(f"exit status {process.returncode} from: {' '.join(arguments)}")
    return Cost(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measure_medians(commands: Mapping[str, Command], rounds: int = 5) -> dict[str, Cost]:
    """Return each command's median cost. Rounds are interleaved, so that varying host load affects all alike."""
    runs = [{name: measure_command(command) for name, command in commands.items()} for _ in range(rounds)]
    return {name: Cost(*map(statistics.median, zip(*(run[name] for run in runs), strict=True))) for name in commands}


def call_in_subprocess(function: Callable[..., object], *arguments: object, **keywords: object) -> None:
    """Call `function` in a separate process, since a measured child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments, **keywords).result()
    os.sync()
