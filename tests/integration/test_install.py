"""Installation as a user performs it: in a new virtual environment, outside the checkout, without extras."""

import shutil
import subprocess
import sys

import pytest

from tests.support.environment import ROOT, require, require_programs


@pytest.fixture(scope="module")
def virtual_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    return directory


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_identifies_demo_attacker(virtual_environment, tmp_path, origin):
    def run_pip(*arguments):
        subprocess.run([virtual_environment / "bin/pip", "--quiet", *arguments], cwd=tmp_path, check=True)

    def run_arpwarden(*arguments):
        command = [virtual_environment / "bin/arpwarden", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    if origin == "wheel":
        run_pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        require_programs("git")
        require((ROOT / ".git").exists(), "a git checkout")
        requirement = f"git+{ROOT.as_uri()}"
    run_pip("uninstall", "--yes", "arpwarden")
    run_pip("install", requirement)
    shutil.copy(ROOT / "demo/ward.pcap", tmp_path)

    assert "00:00:5e:00:53:66 impersonates 192.0.2.10" in run_arpwarden("replay", "ward.pcap").stdout
    training = run_arpwarden("train", ".", "-o", "m.onnx")
    assert training.returncode == 2
    assert "extra 'train'" in training.stderr

    if origin == "wheel":
        assert list(virtual_environment.glob("lib/*/site-packages/arpwarden/py.typed"))
        run_arpwarden("plugins", "new", "pager")
        run_pip("install", "./pager")
        assert "pager: 00:00:5e:00:53:66" in run_arpwarden("replay", "pager/attack.pcap", "--respond", "pager").stdout
