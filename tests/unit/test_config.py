from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import InputError, mac_text
from arpwarden.addresses import parse_ip, parse_mac
from arpwarden.config.loader import load_config
from tests.support.environment import ROOT
from tests.support.wire import ATTACK

IP = parse_ip("192.0.2.10")
BOMB = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.fixture
def load(tmp_path):
    def load(text="inventory: devices.csv", csv=""):
        (tmp_path / "site.yaml").write_text(text)
        (tmp_path / "devices.csv").write_bytes(csv if isinstance(csv, bytes) else csv.encode())
        return load_config(tmp_path / "site.yaml")

    return load


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("detecters: {}", ["unknown key 'detecters'", "'detectors'"]),
        ("detectors: {forest: {treshold: 0.8}}", ["detectors.forest", "'treshold'", "did you mean 'threshold'"]),
        ("detectors: {forrest: {}}", ["detectors.forrest", "did you mean 'forest'"]),
        ("detectors: {log: {}}", ["'log' has type responder, expected detector"]),
        ("detectors: {forest: {threshold: 80}}", ["detectors.forest.threshold", "<= 1"]),
        ("detectors: {forest: {threshold: .nan}}", ["detectors.forest.threshold"]),
        ("detectors: {forest: {threshold: '0,8'}}", ["detectors.forest.threshold", "Expected `float"]),
        ("responders: {log: {path: [a]}}", ["responders.log.path", "Expected `Path`"]),
        ("extractors: {claims: {rate: 1}}", ["extractors.claims", "unknown key 'rate'"]),
        ("inspectors: {new_ruoter: {}}", ["inspectors.new_ruoter", "did you mean 'new_router'"]),
        ("responders: {log: {kinds: [scna]}}", ["responders.log.kinds", "did you mean 'scan'"]),
        ("responders: {second: {plugin: sislog}}", ["responders.second", "did you mean 'syslog'"]),
        ("responders: {../up: {plugin: log}}", ["the name of an instance"]),
        ("source: {batch_bytes: 1}", ["source", "'plugin'"]),
        ("inventory: [{ip: 192.0.2.1, MAC: x}]", ["inventory[0]", "did you mean 'mac'"]),
        ("inventory: [{ip: 192.0.2.1}]", ["inventory[0]", "missing required field `mac`"]),
        ("inventory: [{ip: 192.0.2.256, mac: 0-0-5e-0-53-1}]", ["inventory[0]", "192.0.2.256"]),
        ("inventory: [{ip: 192.0.2.1, mac: 1122334455}]", ["inventory[0]", "not a MAC"]),
        ("sensor: a\nsensor: b", ["line 2", "duplicate key"]),
        ("sensor: Süd\ndetectors:\n\tforest:", ["line 3", "not a tab"]),
        ("sensor: !!python/object/apply:os.getcwd []", ["line 1"]),
        ("- a", ["Expected `object`"]),
        ("version: 2", ["reads version 1"]),
        ("[" * 33 + "]" * 33, ["nested more than 32"]),
        ("[" * 5000, ["nest"]),
        ("a: &a [*a]", ["nested"]),
        (BOMB, ["aliases"]),
        ("sensor: !!timestamp a", ["not valid YAML"]),
        ("sensor: !!map [a]", ["not valid YAML"]),
        ('sensor: "\\ud800"', ["line 1"]),
        ('inventory: "a\\0"', ["line 1", "NUL"]),
        ("state_dir: ~nobody-at-all/a", ["state_dir", "no home directory"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_names_file_key_and_fix(replay, config, words):
    replay(ATTACK, config=config).assert_usage_error("site.yaml", *words)


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "detectors:\nresponders:\ninventory:", "\ufeffdetectors:\r\n  forest:\r\n"]
)
def test_empty_settings_use_defaults(load, text):
    assert [detector.name for detector in load(text).detectors] == ["forest", "host_forest"]


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_example_files_load(path):
    document = yaml.safe_load(path.read_text()) or {}
    config = load_config(path)
    assert [detector.name for detector in config.detectors][:1] == ["forest"]
    assert list(config.responders) == list(document.get("responders") or {})


@given(st.text("0123456789abcdefABCDEFg:-. ", max_size=18))
def test_parse_mac_round_trips_or_raises_value_error(text):
    with suppress(ValueError):
        assert parse_mac(mac_text(parse_mac(text))) == parse_mac(text)


WORDS = [
    "inventory",
    "detectors",
    "forest",
    "threshold",
    "source",
    "plugin",
    "ip",
    "mac",
    "192.0.2.1",
    "1",
    "!!float",
    "~x",
]


@given(st.lists(st.sampled_from([*WORDS, *'{}[],"\n\0;&*?', ": ", "- ", "  ", "<<"])).map("".join))
def test_arbitrary_text_loads_or_raises_input_error(load, text):
    for arguments in ({"text": text}, {"csv": "ip,mac\n" + text}):
        with suppress(InputError):
            assert load(**arguments).detectors


def test_plugin_can_have_several_instances(load):
    responders = load("responders: {log: {path: a}, audit: {plugin: log, path: b}}").responders
    assert {name: responder.options.path.name for name, responder in responders.items()} == {"log": "a", "audit": "b"}


@pytest.mark.parametrize(
    ("responders", "expected"),
    [
        ("{}", ["log"]),
        ("{syslog: {host: 192.0.2.9}}", ["log", "syslog"]),
        ("{syslog: {host: 192.0.2.9}, log: off}", ["syslog"]),
        ("{arp_pin: , log: off}", ["log", "arp_pin"]),
    ],
)
def test_local_log_stays_on_unless_disabled_and_replaced(load, responders, expected):
    assert list(load(f"responders: {responders}").live_responders) == expected


def test_built_in_inspectors_are_on_unless_disabled(load):
    assert "new_router" in load("detectors: {forest: {threshold: 0.8}}").inspectors
    config = load("inspectors: {new_router: off}\nresponders: {log: {kinds: [new_router]}}")
    assert "new_router" not in config.inspectors


def test_disabling_a_scored_extractor_is_rejected(replay):
    replay(ATTACK, config="extractors: {claims: off}").assert_usage_error("extractors.claims", "turned off")
