"""Runs one target under atheris. It continues after a finding, and saves one input for each failing source line."""

import os
import resource
import signal
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import atheris

INPUT_TIMEOUT_CPU_SECONDS = 10
RESTART_MEGABYTES = 768
MAX_MEGABYTES = 1024


class InputTimeout(BaseException):
    """Not an `Exception`, which the code under test might catch."""


def raise_timeout(*_: object) -> None:
    raise InputTimeout


def save_finding(data: bytes, error: BaseException, findings_directory: Path) -> None:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    path = findings_directory / f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
    if not path.exists():
        path.write_bytes(data)
        traceback.print_exception(error)


def main(name: str, directory: Path, seconds: int) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    corpus_directory = directory / "corpus"
    work_directory = directory / "work"
    findings_directory = directory / "findings"
    corpus_directory.mkdir(exist_ok=True)
    work_directory.mkdir(exist_ok=True)
    with atheris.instrument_imports(include=["arpwarden", "arpwarden_plugins", "yaml"]):
        from arpwarden import InputError

        target = import_module(f"fuzz.targets.{name}")
        for index, seed in enumerate(target.build_seeds(work_directory)):
            (corpus_directory / f"seed-{index}").write_bytes(seed)
            target.run_input(seed, work_directory)  # also instruments the modules that are imported lazily

    def run_input(data: bytes) -> None:
        # Under atheris, memory use grows slowly with each input. A jump past MAX_MEGABYTES is still a finding.
        if RESTART_MEGABYTES < resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10 < MAX_MEGABYTES:
            os._exit(os.EX_TEMPFAIL)
        signal.setitimer(signal.ITIMER_PROF, INPUT_TIMEOUT_CPU_SECONDS)
        try:
            target.run_input(data, work_directory)
        except InputError:
            pass
        except (Exception, InputTimeout) as error:
            save_finding(data, error, findings_directory)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def mutate_input(data: bytes, max_size: int, seed: int) -> bytes:
        mutated = target.mutate_input(data, max_size, seed)
        return atheris.Mutate(data, max_size) if mutated is None else mutated

    signal.signal(signal.SIGPROF, raise_timeout)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's, which a user would see
    flags = [
        f"-max_total_time={seconds}" if seconds else "-runs=0",
        "-timeout=300",
        "-report_slow_units=300",
        f"-rss_limit_mb={MAX_MEGABYTES}",
        f"-artifact_prefix={findings_directory}/",
        str(corpus_directory),
    ]
    mutator_option = {"custom_mutator": mutate_input} if hasattr(target, "mutate_input") else {}
    atheris.Setup([sys.argv[0], *flags], run_input, **mutator_option)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
