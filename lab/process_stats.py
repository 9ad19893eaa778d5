"""Resource usage of a running process, read from /proc."""

import os
import re
from pathlib import Path


class ProcessStats:
    def __init__(self, pid: int) -> None:
        self._directory = Path("/proc", str(pid))

    def get_cpu_seconds(self) -> float:
        user_ticks, system_ticks = map(int, (self._directory / "stat").read_text().split()[13:15])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")

    def get_memory_megabytes(self, field: str = "VmRSS") -> float:
        """Return `field` of /proc/PID/status: `VmRSS` is the resident size, and `VmHWM` its peak."""
        (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", (self._directory / "status").read_text())
        return int(kibibytes) * 1024 / 1e6

    def count_descriptors(self) -> int:
        return len(list((self._directory / "fd").iterdir()))

    def count_threads(self) -> int:
        return len(list((self._directory / "task").iterdir()))
