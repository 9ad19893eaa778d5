"""Fuzzes each target in a separate process. Any exception other than `InputError` is a finding, and fails the run."""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from fuzz import TARGET_NAMES


def fuzz_target(name: str, seconds: int, directory: Path) -> bool:
    """Fuzz the target `name` for `seconds`, or only run its corpus if that is 0. Return whether it passed."""
    findings_directory = directory / "findings"
    findings_directory.mkdir(parents=True, exist_ok=True)
    log_path = directory / "log"
    deadline = time.monotonic() + seconds
    input_count = 0
    cpu_seconds = 0.0
    exit_status = os.EX_TEMPFAIL
    while exit_status == os.EX_TEMPFAIL:  # the status with which a worker asks to be restarted
        remaining_seconds = max(round(deadline - time.monotonic()), 1) if seconds else 0
        command = [sys.executable, "-m", "fuzz.worker", name, directory, str(remaining_seconds)]
        with log_path.open("w") as log:
            worker = subprocess.Popen(command, stderr=log)
            _, wait_status, usage = os.wait4(worker.pid, 0)
        exit_status = os.waitstatus_to_exitcode(wait_status)
        progress_counts = re.findall(r"^(?:#|Done )(\d+)", log_path.read_text(errors="replace"), re.MULTILINE)
        input_count += int(progress_counts[-1]) if progress_counts else 0
        cpu_seconds += usage.ru_utime + usage.ru_stime
    findings = sorted(findings_directory.iterdir())
    print(f"{name}: {input_count:,} inputs in {cpu_seconds:.0f} s of CPU time; {len(findings)} findings", flush=True)
    has_passed = not findings and exit_status == 0
    if not has_passed:
        for path in (*findings, log_path):
            print(f"  {path}")
    return has_passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGET_NAMES, help=", ".join(TARGET_NAMES))
    parser.add_argument("--seconds", type=int, default=600, help="per target; 0 runs only the stored corpus")
    parser.add_argument("--directory", type=Path, default=Path("build/fuzz"), help="for the corpus, findings and logs")
    args = parser.parse_args()
    results = [fuzz_target(name, args.seconds, args.directory / name) for name in args.targets]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
