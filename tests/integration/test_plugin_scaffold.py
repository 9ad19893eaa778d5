"""The projects that `plugins new` generates, and those that release 0.1 generated."""

import shutil

import pytest

from arpwarden.cli.plugins import KINDS
from arpwarden.testing import ATTACKER, MONITOR
from tests.support.environment import ROOT
from tests.support.plugins import run_plugin_tests


def assert_plugin_had_effect(result, kind, name):
    """Check the JSON output of a replay of the scaffold's sample input."""
    expected_output = {
        "responder": f"{name}: {ATTACKER.mac} impersonates {MONITOR.ip}",
        "actor": f"would block {ATTACKER.mac}",
        "inspector": f'"kind":"{name}"',
        "detector": f'"model":"{name}"',
        "extractor": f'"model":"{name}"',
        "source": '"kind":"spoof"',
    }
    assert result.status == 0
    assert expected_output[kind] in result.out


@pytest.mark.parametrize("kind", KINDS)
def test_scaffold_passes_its_tests_and_printed_command_works(run_isolated, kind):
    demo_command = run_isolated("plugins", "new", "ward-7", "--kind", kind).out.splitlines()[-1]
    run_plugin_tests("ward-7")
    assert run_isolated("plugins", "add", "ward-7").status == 0
    assert_plugin_had_effect(run_isolated(*demo_command.split()[1:], "--json"), kind, "ward-7")


@pytest.mark.parametrize(
    ("kind", "replay_arguments"),
    [
        ("responder", "attack.pcap --respond old_responder"),
        ("actor", "attack.pcap --respond old_actor"),
        ("detector", "attack.pcap --config config.yaml"),
        ("extractor", "attack.pcap --config config.yaml"),
        ("source", "attack.txt --source old_source"),
    ],
)
def test_scaffold_of_release_0_1_works_unedited(run_isolated, tmp_path, monkeypatch, kind, replay_arguments):
    name = f"old_{kind}"
    project_directory = shutil.copytree(ROOT / "tests/stored/0.1-plugins" / name, tmp_path / name)
    run_plugin_tests(project_directory)
    assert run_isolated("plugins", "add", project_directory).status == 0
    monkeypatch.chdir(project_directory)
    assert_plugin_had_effect(run_isolated("replay", *replay_arguments.split(), "--json"), kind, name)


def test_new_does_not_overwrite_files(run_isolated, tmp_path):
    run_isolated("plugins", "new", "pager")
    module_path = tmp_path / "pager/arpwarden_pager.py"
    module_path.write_text("edited")
    run_isolated("plugins", "new", "pager").assert_usage_error("already exists")
    assert module_path.read_text() == "edited"


@pytest.mark.parametrize("name", ["spoof", "scan", "suppressed"])
def test_new_inspector_cannot_take_name_of_built_in_kind(run_isolated, name):
    run_isolated("plugins", "new", name, "--kind", "inspector").assert_usage_error("built-in incident kind")


@pytest.mark.parametrize(("name", "cause"), [("syslog", "already in use"), ("9 lives", "invalid plugin name")])
def test_new_rejects_unusable_name(run_isolated, name, cause):
    run_isolated("plugins", "new", name).assert_usage_error(cause)
