"""The Debian packages: their content, and a replay on ARM."""

import json
import os
import re
import subprocess

import pytest

from tests.support.containers import DIST, ArmEmulator, get_output, get_package
from tests.support.environment import ROOT, require, require_programs

pytestmark = pytest.mark.xdist_group("packages")

REPLAY_SCRIPT = """
import platform, sys
from arpwarden.cli import main
assert platform.machine() == "aarch64"
sys.exit(main(["replay", "--json", *sys.argv[1:]]))
"""


def test_packages_are_small_and_match_their_checksums():
    assert get_package("amd64").stat().st_size < 50e6
    assert get_package("arm64").stat().st_size < 50e6
    assert get_output("sha256sum", "--check", "SHA256SUMS", cwd=DIST).count(".deb: OK") >= 2


def test_lintian_finds_no_error():
    require_programs("lintian")
    process = subprocess.run(["lintian", "--fail-on=error", get_package("arm64")], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


def test_package_has_sbom_licences_manual_and_completion(tmp_path):
    get_output("dpkg-deb", "--extract", get_package("arm64"), tmp_path)
    docs = tmp_path / "usr/share/doc/arpwarden"
    lock = (ROOT / "locks/run.txt").read_text()
    distributions = {directory.stem for directory in (tmp_path / "usr/lib/arpwarden").glob("*.dist-info")}
    components = json.loads((docs / "sbom.cdx.json").read_text())["components"]
    assert len(components) > 10
    assert len(components) == len(distributions) - 1  # arpwarden itself is the root component
    for library in components:
        assert f"{re.sub('[._]', '-', library['name']).lower()}=={library['version']} " in lock
        assert f"{library['name']} {library['version']}: " in (docs / "copyright").read_text()
    assert "Microsoft" in (docs / "licenses/onnxruntime/LICENSE").read_text()
    assert "pinning" in get_output("zcat", tmp_path / "usr/share/man/man1/arpwarden.1.gz")
    completion_command = "COMP_WORDS=(arpwarden pinning d) COMP_CWORD=2; _shtab_arpwarden; echo $COMPREPLY"
    script = tmp_path / "usr/share/bash-completion/completions/arpwarden"
    assert get_output("bash", "-c", f". {script}; {completion_command}") == "dry-run\n"


@pytest.mark.parametrize("script", [["install.sh"], ["debian/preinst", "install"]], ids=lambda script: script[0])
def test_32_bit_system_is_rejected(tmp_path, script):
    (tmp_path / "dpkg").write_text("#!/bin/sh\necho armhf\n")
    (tmp_path / "dpkg").chmod(0o755)
    environment = {"PATH": str(tmp_path), "DPKG_MAINTSCRIPT_ARCH": "arm64"}
    process = subprocess.run(
        ["/bin/sh", *script], cwd=ROOT / "packaging", env=environment, capture_output=True, text=True
    )
    assert process.returncode > 0
    assert "needs a 64-bit" in process.stderr


def test_arm_package_gives_same_events_as_native_replay(tmp_path, run):
    require(os.geteuid() == 0, "root, to unpack a Debian system")
    require_programs("mmdebstrap", "qemu-aarch64-static")
    captures = [ROOT / "demo/ward.pcap", *sorted((ROOT.parent / "shared/captures/spoof").glob("*"))]
    arm_output = ArmEmulator(get_package("arm64"), tmp_path).run_python(REPLAY_SCRIPT, *captures)
    native_result = run("replay", "--json", *captures)
    assert native_result.get_events("spoof")
    assert list(map(json.loads, arm_output.splitlines())) == native_result.lines
