"""Loading and validation of third-party plugins, the examples in the guide, and `arpwarden.testing`."""

import os
import re
import subprocess
import sys
from types import ModuleType

import msgspec
import pytest

import arpwarden
from arpwarden import InputError, testing
from arpwarden.plugin import registry
from tests.support import wire
from tests.support.environment import COMMAND, Result
from tests.support.plugins import GUIDE, GUIDE_FILES, GUIDE_RESPONDER, run_plugin_tests
from tests.support.wire import ATTACK, LAPTOP

RAISING_RESPONDER = GUIDE_RESPONDER.replace("print(", "1 / 0; print(")
DETECTOR_WITHOUT_THRESHOLD = """
from arpwarden import Detector, hookimpl

class Rule(Detector):
    extractor = "claims"
    features = ()
    model = "rule"

    def score(self, features): ...

arpwarden_detector = hookimpl(lambda: Rule)
"""
REPLAY_WITH_SHOUT = "replay", "attack.pcap", "--respond", "shout"


def build_module(source):
    module = ModuleType("shout")
    exec(source, vars(module))
    return module


def install_plugin(directory, source, config):
    """Lay out `source` in `directory` as pip would, with the entry point `shout`, and write `config` to site.yaml."""
    dist_info = directory / "shout-1.0.dist-info"
    dist_info.mkdir(exist_ok=True)
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[arpwarden]\nshout = shout\n")
    (directory / "shout.py").write_text(source)
    (directory / "site.yaml").write_text(config)


@pytest.fixture
def run_with_plugin(tmp_path):
    """Run arpwarden in a subprocess, with `source` installed as the plugin `shout`."""

    def run_command(source, *arguments, config=""):
        install_plugin(tmp_path, source, config)
        (tmp_path / "attack.pcap").write_bytes(wire.build_pcap(ATTACK))
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        process = subprocess.run([COMMAND, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True)
        return Result(process.returncode, process.stdout, process.stderr)

    return run_command


def test_guide_responder_receives_its_options(run_with_plugin):
    arguments = *REPLAY_WITH_SHOUT, "--config", "site.yaml"
    result = run_with_plugin(GUIDE_RESPONDER, *arguments, config="responders: {shout: {ward: ICU}}")
    assert f"ICU: {LAPTOP}" in result.out
    result = run_with_plugin(GUIDE_RESPONDER, *arguments, config="responders: {shout: {wart: ICU}}")
    result.assert_usage_error("did you mean 'ward'")


def test_unconfigured_plugin_is_not_imported(run_with_plugin):
    assert run_with_plugin("raise SystemExit(9)", "replay", "attack.pcap").status == 0


def test_guide_tests_pass(tmp_path):
    assert len(GUIDE_FILES) == GUIDE.count("```python")
    for name, text in GUIDE_FILES.items():
        (tmp_path / name).write_text(text)
    run_plugin_tests(tmp_path)


def test_guide_documents_every_method_and_test_helper():
    class_names = "Source", "Extractor", "Detector", "Inspector", "Responder", "Actor"
    base_classes = [getattr(arpwarden, class_name) for class_name in class_names]
    names = [name for base_class in base_classes for name in vars(base_class) if not name.startswith("_")]
    assert [name for name in (*names, *testing.__all__) if not re.search(rf"`{name}[`(]", GUIDE)] == []


@pytest.mark.parametrize(
    ("original", "replacement", "cause"),
    [
        ("ARPWARDEN_API = 1", "ARPWARDEN_API = 2", "written for plugin API 2, but this arpwarden has API 1"),
        ("ARPWARDEN_API = 1", "import not_there", "No module named 'not_there' (shout.py, line 3)"),
        ("ARPWARDEN_API = 1", "exit(0)", "SystemExit"),
        ("ARPWARDEN_API = 1", "if", "(shout.py, line 3)"),
        ("arpwarden_responder", "arpwarden_respnder", "did you mean 'arpwarden_responder'"),
        ("arpwarden_responder()", "arpwarden_responder(config)", "must take no arguments"),
        ("@hookimpl", "", "@hookimpl"),
        ("return Shout", "return Shout()", "must return a subclass of arpwarden.Responder"),
        ("def handle", "def handel", "did you mean 'handle'"),
        ("def handle", "def on_event", "must implement handle"),
        ("def handle", "async def handle", "must not be async"),
        ("self, event: Event", "self", "Shout.handle must take (self, event)"),
        ("def handle", "def summarize(self, summary): ...\n    def handle", "did you mean 'summarise'"),
        ("def handle", "def __init__(self): ...\n    def handle", "Shout.__init__ must take (self, options)"),
        ("options: ShoutOptions", "options: dict", "subclass of arpwarden.Options"),
    ],
    ids=range(15),
)
def test_check_reports_invalid_plugin(run, tmp_path, monkeypatch, original, replacement, cause):
    install_plugin(tmp_path, GUIDE_RESPONDER.replace(original, replacement), config="responders: {shout: {}}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "list_environment_plugins", registry.list_environment_plugins.__wrapped__)
    result = run("check", "--config", tmp_path / "site.yaml")
    sys.modules.pop("shout", None)
    result.assert_usage_error("plugin 'shout'", cause)


def test_broken_plugin_is_reported_at_start_and_in_list(run_with_plugin):
    run_with_plugin("import not_there", *REPLAY_WITH_SHOUT).assert_usage_error("'shout'", "not_there")
    roles = {line["name"]: line["role"] for line in run_with_plugin("import not_there", "plugins", "--json").lines}
    assert roles["shout"] == "broken"


def test_helper_method_may_resemble_api_method(run_with_plugin):
    source = GUIDE_RESPONDER.replace("print(", "self.restart(); print(")
    source = source.replace("def handle", "def restart(self): ...\n    def handle")
    assert run_with_plugin(source, *REPLAY_WITH_SHOUT).status == 0


def test_detector_without_threshold_is_rejected():
    with pytest.raises(InputError, match="'shout' failed to start: it must set threshold"):
        testing.replay(build_module(DETECTOR_WITHOUT_THRESHOLD), testing.ordinary())


def test_testing_replay_raises_responder_failure_and_unloads_plugin():
    with pytest.raises(testing.PluginError, match="ZeroDivisionError"):
        testing.replay(build_module(RAISING_RESPONDER), testing.spoofing())
    assert "shout" not in registry.loaded


def test_testing_event_rejects_invalid_value():
    with pytest.raises(msgspec.ValidationError, match="hgih"):
        testing.event(severity="hgih")


@pytest.mark.parametrize(
    ("build_traffic", "expected_kinds"),
    [(testing.ordinary, set()), (testing.scanning, {"scan"}), (testing.spoofing, {"spoof"})],
)
def test_sample_traffic_raises_expected_incidents(replay, build_traffic, expected_kinds):
    summary = replay(testing.pcap(build_traffic())).summary
    assert {kind for kind, count in summary["incidents"].items() if count} - {"new_device"} == expected_kinds
    assert not any(summary["malformed"].values())


def test_failing_responder_does_not_affect_other_outputs(run_with_plugin, tmp_path):
    arguments = *REPLAY_WITH_SHOUT, "--respond", "log", "--json", "--config", "site.yaml"
    result = run_with_plugin(RAISING_RESPONDER, *arguments, config="responders: {log: {path: events.jsonl}}")
    assert result.status == 2
    assert result.err == "arpwarden: responder 'shout': ZeroDivisionError: division by zero\n"
    assert result.get_incidents("spoof")
    assert (tmp_path / "events.jsonl").read_text() == result.out


def test_plugins_command_lists_built_ins(run):
    listed = {(line["role"], line["name"]) for line in run("plugins", "--json").lines}
    assert {("source", "pcap"), ("extractor", "claims"), ("detector", "forest"), ("responder", "log")} <= listed


def test_replay_runs_configured_responder_only_with_respond_option(replay, tmp_path):
    replay(ATTACK, config="responders: {log: {path: events.jsonl}}")
    assert not (tmp_path / "events.jsonl").exists()


def test_unwritable_log_path_is_rejected_at_start(replay):
    result = replay(ATTACK, "--respond", "log", config="responders: {log: {path: no/such/file}}")
    result.assert_usage_error("no/such/file")
