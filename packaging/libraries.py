"""The Python libraries of a package: the locked wheels for one system, their licences, and the SBOM."""

import re
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
MACHINES = {"arm64": "aarch64", "amd64": "x86_64"}
GLIBC_MINOR = 28  # the minimum glibc is 2.28, as in debian/control
# Never run on a gateway: test suites, tools for converting models, and onnxruntime's duplicate library for C.
UNUSED_PATTERNS = (
    "bin",
    "numpy/**/tests",
    "numpy/f2py",
    "tqdm/completion.sh",
    "netaddr/tests",
    "onnxruntime/capi/libonnxruntime.so*",
    "onnxruntime/datasets",
    "onnxruntime/quantization",
    "onnxruntime/tools",
    "onnxruntime/transformers",
    "*.dist-info/direct_url.json",
)
LICENCE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def install_wheels(wheel: Path, python_minor: int, architecture: str, target: Path, work_directory: Path) -> None:
    """Install `wheel` and its locked dependencies in `target`, for Python 3.`python_minor` on `architecture`."""
    machine = MACHINES[architecture]
    lock = work_directory / "requirements.txt"
    lock.write_text("".join(_select_requirements(python_minor, machine)))
    tags = [f"manylinux_2_{glibc}_{machine}" for glibc in range(GLIBC_MINOR, 16, -1)] + [f"manylinux2014_{machine}"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--root-user-action=ignore"]
    pip += ["--only-binary=:all:", f"--python-version=3.{python_minor}", *(f"--platform={tag}" for tag in tags)]
    pip += ["--ignore-requires-python", "--upgrade", f"--target={target}"]
    subprocess.run([*pip, "--require-hashes", "-r", lock], check=True)
    subprocess.run([*pip, "--no-index", wheel], check=True)
    for path in [path for pattern in UNUSED_PATTERNS for path in target.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    for record in target.glob("*.dist-info/RECORD"):
        lines = record.read_text().splitlines(keepends=True)
        record.write_text("".join(line for line in lines if (target / line.partition(",")[0]).exists()))


def copy_licences(target: Path, directory: Path) -> Iterator[str]:
    """Copy each library's licence files to `directory`, and yield a line with its version and licence."""
    for library in sorted(distributions(path=[str(target)]), key=lambda library: library.name.lower()):
        if library.name == "arpwarden":
            continue
        for file in library.files or ():
            if LICENCE_FILE_PATTERN.search(str(file)) and file.suffix not in (".py", ".pyi"):
                copy = directory / library.name / Path(*file.parts[1:]).as_posix().removeprefix("licenses/")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file.locate(), copy)
        yield f"  {library.name} {library.version}: {_get_licence_name(library)}\n"


def write_sbom(target: Path, output: Path, work_directory: Path) -> None:
    """Write the SBOM of `target`. It is read through an empty virtual environment, so that none of its code runs."""
    venv.create(work_directory / "empty", symlinks=True)
    (next(work_directory.glob("empty/lib/*/site-packages")) / "target.pth").write_text(str(target))
    command = [
        sys.executable,
        "-m",
        "cyclonedx_py",
        "environment",
        "-E",
        work_directory / "empty",
        "--output-reproducible",
    ]
    subprocess.run([*command, "--pyproject", ROOT / "pyproject.toml", "--output-file", output], check=True)


def _select_requirements(python_minor: int, machine: str) -> Iterator[str]:
    """Yield the lock's lines for the target system. pip would evaluate their markers for the build host instead."""
    system = {
        "python_version": f"3.{python_minor}",
        "python_full_version": f"3.{python_minor}.0",
        "platform_machine": machine,
    }
    for line in (ROOT / "locks/run.txt").read_text().replace("\\\n", "").splitlines():
        specification, option, hashes = line.partition("--hash")
        if not option:
            continue
        requirement = Requirement(specification)
        if requirement.marker is None or requirement.marker.evaluate(system):
            yield f"{requirement.name}{requirement.specifier} {option}{hashes}\n"


def _get_licence_name(library: Distribution) -> str:
    metadata = library.metadata
    classifiers = metadata.get_all("Classifier", [])
    licence_names = [classifier.rpartition(" :: ")[2] for classifier in classifiers if classifier.startswith("License")]
    return (metadata["License-Expression"] or metadata["License"] or ", ".join(licence_names)).splitlines()[0]
