"""Builds the Debian packages, for every architecture on one host, with no compiler and no emulation."""

import argparse
import gzip
import hashlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from email.utils import formatdate
from pathlib import Path
from string import Template
from typing import NamedTuple

import libraries
import shtab
from argparse_manpage.manpage import Manpage
from libraries import MACHINES, ROOT

from arpwarden.cli import build_parser


class System(NamedTuple):
    title: str
    version_suffix: str
    python_minor: int


SYSTEMS = {
    "debian-12": System("Debian 12", "deb12", 11),
    "debian-13": System("Debian 13", "deb13", 13),
    "ubuntu-24.04": System("Ubuntu 24.04", "ubuntu24.04", 12),
}
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
MAINTAINER = f"{os.environ.get('DEBFULLNAME', 'arpwarden')} <{os.environ.get('DEBEMAIL', 'arpwarden@example.org')}>"
BUILD_TIME = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
LIBRARY_DIRECTORY = "usr/lib/arpwarden"
DOC_DIRECTORY = "usr/share/doc/arpwarden"
# Each maps a path in the repository to its path in the package.
SERVICE_FILES = {
    "packaging/system/arpwarden.service": "usr/lib/systemd/system/arpwarden.service",
    "packaging/system/arpwarden.sysusers": "usr/lib/sysusers.d/arpwarden.conf",
    "packaging/system/arpwarden.logrotate": "etc/logrotate.d/arpwarden",
    "config/service.yaml": "etc/arpwarden/config.yaml",
}
EXECUTABLES = {
    "packaging/debian/arpwarden": "usr/bin/arpwarden",
    "packaging/debian/benchmark": "usr/share/arpwarden/benchmark",
    **{f"packaging/debian/{name}": f"DEBIAN/{name}" for name in ("preinst", "postinst", "prerm", "postrm")},
}
OTHER_FILES = {
    "packaging/debian/lintian-overrides": "usr/share/lintian/overrides/arpwarden",
    **{name: f"{DOC_DIRECTORY}/{name}" for name in ("README.md", "SECURITY.md", "docs", "config")},
    **{
        name: f"{DOC_DIRECTORY}/{name}"
        for name in ("integrations/prometheus", "integrations/wazuh", "integrations/events.schema.json")
    },
    **{
        name: f"usr/share/arpwarden/{name}"
        for name in ("demo", *(f"benchmarks/{module}.py" for module in ("pcap_writer", "replay", "timing", "traffic")))
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--system", action="append", choices=SYSTEMS)
    parser.add_argument("--architecture", action="append", choices=MACHINES)
    args = parser.parse_args()
    if not shutil.which("dpkg-deb"):
        sys.exit("Building the packages requires dpkg-deb, from the package dpkg.")
    os.umask(0o022)
    wheel = build_wheel(args.output / "wheel")
    for name in args.system or SYSTEMS:
        for architecture in args.architecture or MACHINES:
            package = build_package(wheel, SYSTEMS[name], architecture, args.output / name)
            print(f"{package}: {package.stat().st_size / 1e6:.1f} MB", flush=True)
    shutil.copy(ROOT / "packaging/install.sh", args.output)
    shutil.rmtree(args.output / "ansible", ignore_errors=True)
    shutil.copytree(ROOT / "packaging/ansible", args.output / "ansible")
    shutil.copy(ROOT / "docs/deployment.md", args.output)
    (args.output / "SHA256SUMS").write_text(format_checksums(args.output, "sha256", excluded="SHA256SUMS"))


def build_wheel(directory: Path) -> Path:
    """Build the wheel in `directory`, with the files that run it as the same service on another system."""
    shutil.rmtree(directory, ignore_errors=True)
    hatchling = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory.absolute()]
    subprocess.run(hatchling, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    for source in SERVICE_FILES:
        shutil.copy(ROOT / source, directory)
    shutil.copy(ROOT / "locks/run.txt", directory / "requirements.txt")
    return next(directory.glob("*.whl"))


def build_package(wheel: Path, system: System, architecture: str, directory: Path) -> Path:
    version = f"{VERSION}+{system.version_suffix}"
    package = directory / f"arpwarden_{version}_{architecture}.deb"
    directory.mkdir(exist_ok=True)
    for previous_build in directory.glob(f"arpwarden_*_{architecture}.*"):
        previous_build.unlink()
    with tempfile.TemporaryDirectory() as work_directory:
        tree = Path(work_directory, "tree")
        libraries.install_wheels(
            wheel, system.python_minor, architecture, tree / LIBRARY_DIRECTORY, Path(work_directory)
        )
        for source, destination in (SERVICE_FILES | EXECUTABLES | OTHER_FILES).items():
            (tree / destination).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, tree / destination)
        (tree / "etc/arpwarden/config.d").mkdir()
        add_manual_and_completion(tree)
        add_copyright_and_changelog(tree, version)
        libraries.write_sbom(tree / LIBRARY_DIRECTORY, tree / DOC_DIRECTORY / "sbom.cdx.json", Path(work_directory))
        shutil.copy(tree / DOC_DIRECTORY / "sbom.cdx.json", package.with_suffix(".cdx.json"))
        add_control(tree, version, system, architecture)
        for path in (tree, *tree.rglob("*")):
            path.chmod(0o755 if path.is_dir() or str(path.relative_to(tree)) in EXECUTABLES.values() else 0o644)
        command = ["dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", tree, package]  # higher is slow
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return package


def add_manual_and_completion(tree: Path) -> None:
    parser = build_parser()
    write_file(tree / "usr/share/bash-completion/completions/arpwarden", shtab.complete(parser, "bash"))
    write_file(tree / "usr/share/zsh/vendor-completions/_arpwarden", shtab.complete(parser, "zsh"))
    metadata = {
        "project_name": "arpwarden",
        "version": VERSION,
        "manual_title": "arpwarden manual",
        "description": "detect attacks on a LAN and identify the attacker",
        "include": str(ROOT / "packaging/debian/manual.include"),
    }
    write_file(
        tree / "usr/share/man/man1/arpwarden.1.gz", str(Manpage(parser, metadata, format="single-commands-section"))
    )


def add_copyright_and_changelog(tree: Path, version: str) -> None:
    licence_lines = "".join(libraries.copy_licences(tree / LIBRARY_DIRECTORY, tree / DOC_DIRECTORY / "licenses"))
    write_file(tree / DOC_DIRECTORY / "copyright", render_template("copyright", libraries=licence_lines))
    write_file(tree / DOC_DIRECTORY / "NEWS.gz", (ROOT / "CHANGELOG.md").read_text())
    write_file(
        tree / DOC_DIRECTORY / "changelog.gz",
        render_template("changelog", version=version, date=formatdate(BUILD_TIME, localtime=True)),
    )


def add_control(tree: Path, version: str, system: System, architecture: str) -> None:
    control = render_template(
        "control",
        version=version,
        architecture=architecture,
        system=system.title,
        minor=system.python_minor,
        next_minor=system.python_minor + 1,
        kilobytes=sum(math.ceil(path.stat().st_size / 1024) if path.is_file() else 1 for path in tree.rglob("*")),
    )
    write_file(tree / "DEBIAN/control", control)
    write_file(
        tree / "DEBIAN/conffiles", "".join(f"/{path}\n" for path in SERVICE_FILES.values() if path.startswith("etc/"))
    )
    write_file(tree / "DEBIAN/md5sums", format_checksums(tree, "md5", excluded="DEBIAN"))


def format_checksums(directory: Path, algorithm: str, excluded: str) -> str:
    """Return the checksums of the files under `directory`, except its entry `excluded`, in the format of md5sum."""
    files = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return "".join(
        f"{hashlib.new(algorithm, (directory / file).read_bytes()).hexdigest()}  {file}\n"
        for file in files
        if file.parts[0] != excluded
    )


def render_template(name: str, **values: object) -> str:
    return Template((ROOT / "packaging/debian" / name).read_text()).substitute(values, maintainer=MAINTAINER)


def write_file(path: Path, text: str) -> None:
    """Write `text`, compressed if `path` ends in .gz."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0) if path.suffix == ".gz" else text.encode())


if __name__ == "__main__":
    main()
