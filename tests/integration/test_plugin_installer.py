"""`plugins add` and `plugins remove`, with a temporary plugin directory."""

import os
import stat
import subprocess
import sys
import zipfile

import pytest

from arpwarden.plugin import unpack
from arpwarden.testing import ATTACKER, MONITOR
from tests.support.environment import require

PAGER_OUTPUT = f"pager: {ATTACKER.mac} impersonates {MONITOR.ip}\n"
REPLAY_WITH_PAGER = "replay", "pager/attack.pcap", "--respond", "pager"


@pytest.fixture
def pager_module(run_isolated, tmp_path):
    """Scaffold the responder `pager`, and return the path of its module."""
    assert run_isolated("plugins", "new", "pager").status == 0
    return tmp_path / "pager/arpwarden_pager.py"


@pytest.fixture
def installed_pager(run_isolated, pager_module, plugin_directory):
    """Add the responder `pager`, and return the directory that it is installed in."""
    assert run_isolated("plugins", "add", "pager").status == 0
    return plugin_directory / "arpwarden-pager"


def write_wheel(name, files, *headers, entry_point=None, tag="py3-none-any"):
    path = f"{name}-1.0-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1.0", *headers]
        archive.writestr(f"{name}-1.0.dist-info/METADATA", "\n".join(metadata))
        if entry_point:
            archive.writestr(f"{name}-1.0.dist-info/entry_points.txt", f"[arpwarden]\n{entry_point}\n")
    return path


@pytest.mark.parametrize("source_type", ["directory", "module", "wheel"])
def test_added_plugin_runs_until_removed(run_isolated, pager_module, plugin_directory, source_type):
    source = pager_module if source_type == "module" else pager_module.parent
    if source_type == "wheel":
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd="pager", check=True)
        (source,) = pager_module.parent.glob("dist/*.whl")
    assert "the responder 'pager'" in run_isolated("plugins", "add", source).out
    assert run_isolated(*REPLAY_WITH_PAGER).out.count(PAGER_OUTPUT) == 1
    assert run_isolated("plugins", "remove", "pager").status == 0
    run_isolated(*REPLAY_WITH_PAGER).assert_usage_error("no plugin named 'pager'")
    assert list(plugin_directory.iterdir()) == []


def test_module_named_like_library_does_not_shadow_it(run_isolated, pager_module):
    assert run_isolated("plugins", "add", pager_module.rename("Email.py")).status == 0
    assert PAGER_OUTPUT in run_isolated("replay", "pager/attack.pcap", "--respond", "email").out


def test_new_version_replaces_installed_version_only_if_it_loads(run_isolated, pager_module, installed_pager):
    pager_module.write_text(pager_module.read_text().replace("impersonates", "spoofs"))
    run_isolated("plugins", "add", pager_module)
    pager_module.write_text("import missing_module")
    run_isolated("plugins", "add", "pager").assert_usage_error("missing_module", "arpwarden_pager.py, line 1")
    assert PAGER_OUTPUT.replace("impersonates", "spoofs") in run_isolated(*REPLAY_WITH_PAGER).out
    assert list(installed_pager.parent.iterdir()) == [installed_pager]


def test_plugin_imports_libraries_added_with_it(run_isolated, pager_module):
    library = write_wheel("beeper", {"beeper-1.0.data/purelib/beeper.py": ""})
    requirements = "Requires-Dist: beeper>=1", "Requires-Dist: absent; extra == 'test'"
    files = {"custom.py": "import beeper\n" + pager_module.read_text()}
    plugin = write_wheel("custom", files, *requirements, entry_point="pager = custom")
    run_isolated("plugins", "add", plugin).assert_usage_error("requires beeper>=1")
    output = run_isolated("plugins", "add", plugin, library, write_wheel("numpy", {"numpy.py": ""})).out
    assert "a library" in output
    assert "Skipped numpy" in output
    assert run_isolated("plugins", "add", plugin, library).status == 0
    assert PAGER_OUTPUT in run_isolated(*REPLAY_WITH_PAGER).out


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_installed_file_modes_do_not_depend_on_umask(run_isolated, pager_module, plugin_directory, umask):
    os.umask(umask)
    run_isolated("plugins", "add", "pager")
    paths = [plugin_directory.parent, *plugin_directory.parent.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o755, 0o644}


@pytest.mark.parametrize("write_bit", [stat.S_IWGRP, stat.S_IWOTH], ids=["group", "others"])
@pytest.mark.parametrize("pattern", ["..", ".", "arpwarden-pager", "*/arpwarden_pager.py", "*/__pycache__/*.pyc"])
def test_code_writable_by_other_users_is_rejected(run_isolated, installed_pager, plugin_directory, pattern, write_bit):
    path = (next(plugin_directory.glob(pattern)) if "*" in pattern else plugin_directory / pattern).resolve()
    path.chmod(path.stat().st_mode | write_bit)
    run_isolated(*REPLAY_WITH_PAGER).assert_usage_error(f"{path} is writable by other users")
    run_isolated("plugins", "add", "pager").assert_usage_error(f"{path} is writable by other users")


def test_insecure_plugin_directory_blocks_neither_built_ins_nor_removal(run_isolated, installed_pager):
    installed_pager.chmod(0o777)
    assert run_isolated("replay", "pager/attack.pcap", "--respond", "log").status == 0
    assert run_isolated("plugins", "remove", "arpwarden_pager").status == 0


def test_code_owned_by_another_user_is_rejected(run_isolated, installed_pager):
    require(os.geteuid() == 0, "root, for chown")
    os.chown(installed_pager / "arpwarden_pager.py", 4242, 4242)
    run_isolated(*REPLAY_WITH_PAGER).assert_usage_error("owned by another user (uid 4242)")


def test_symbolic_link_in_plugin_directory_is_rejected(run_isolated, pager_module, installed_pager):
    (installed_pager / "arpwarden_pager.py").unlink()
    (installed_pager / "arpwarden_pager.py").symlink_to(pager_module)
    run_isolated(*REPLAY_WITH_PAGER).assert_usage_error("is a symbolic link")


@pytest.mark.parametrize("writable_path", ["pager", "pager/arpwarden_pager.py"])
def test_world_writable_source_is_rejected(run_isolated, pager_module, tmp_path, writable_path):
    (tmp_path / writable_path).chmod(0o777)
    for source in ("pager", pager_module):
        run_isolated("plugins", "add", source).assert_usage_error(f"{writable_path} is writable by other users")


def test_add_reports_cause_for_invalid_source(run_isolated, pager_module, plugin_directory, tmp_path, monkeypatch):
    code = pager_module.read_text()
    for name in ("notes.txt", "corrupt-1.0-py3-none-any.whl", "log.py", "my plugin.py"):
        (tmp_path / name).write_text(code)
    (tmp_path / "empty").mkdir()
    (tmp_path / "pager/pyproject.toml").write_text("[project")
    monkeypatch.setattr(unpack, "MAX_UNPACKED_BYTES", 100_000)
    expected_causes = {
        "absent.py": "No such file",
        "notes.txt": "expected a wheel",
        "corrupt-1.0-py3-none-any.whl": "invalid wheel",
        "log.py": "'log' is already installed",
        "my plugin.py": "invalid plugin name",
        "empty": "no pyproject.toml",
        "pager": "pyproject.toml: Expected ']'",
        write_wheel("foreign", {}, tag="cp311-cp311-win_amd64"): "another Python version or platform",
        write_wheel("future", {}, "Requires-Python: >=4"): "requires Python >=4",
        write_wheel("old", {}, "Requires-Dist: numpy<1"): "requires numpy<1, but",
        write_wheel("garbled", {}, "Requires-Dist: ???"): "garbled",
        write_wheel("shadow", {"json.py": ""}): "module 'json' would be shadowed",
        write_wheel("huge", {"zeros": bytes(100_001)}): "limit",
    }
    for source, cause in expected_causes.items():
        run_isolated("plugins", "add", source).assert_usage_error(source, cause)
    assert list(plugin_directory.iterdir()) == []


def test_wheel_member_cannot_escape_package_directory(run_isolated, tmp_path):
    run_isolated("plugins", "add", write_wheel("stray", {"../../stray.txt": ""}))
    assert [path.parent.name for path in tmp_path.rglob("stray.txt")] == ["stray"]


def test_remove_accepts_only_added_packages(run_isolated, installed_pager):
    run_isolated("plugins", "remove", "pagr").assert_usage_error("did you mean 'pager'")
    run_isolated("plugins", "remove", "log").assert_usage_error("built in")
    run_isolated("plugins", "remove", "..").assert_usage_error("is not in")
