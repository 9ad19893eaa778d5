"""Files in config.d."""

import pytest

from arpwarden import InputError, Segment
from arpwarden.addresses import parse_ip
from arpwarden.config.loader import load_config, read_state_dir
from tests.support.environment import ROOT

BASE_CONFIG = """
sensor: any
source: {plugin: live, interfaces: [eth0, eth1], promiscuous: true}
responders:
  log: {path: events.jsonl, min_severity: low}
  arp_pin: {dry_run: true}
"""


@pytest.fixture
def write(tmp_path):
    def write(main=BASE_CONFIG, **overrides):
        (tmp_path / "config.d").mkdir(exist_ok=True)
        (tmp_path / "config.yaml").write_text(main)
        for name, text in overrides.items():
            (tmp_path / "config.d" / (name if "." in name else f"{name}.yaml")).write_text(text)
        return tmp_path / "config.yaml"

    return write


def test_later_files_override_key_by_key(write, tmp_path):
    first = "sensor: first\nsource: {interfaces: [eth2]}\nresponders: {log: {path: ward.jsonl}}"
    config = load_config(write(b="sensor: last", a=first))
    source = config.source.options
    log = config.responders["log"].options
    assert config.sensor == "last"
    assert source.interfaces == ["eth2"]
    assert source.promiscuous is True
    assert log.path == tmp_path / "ward.jsonl"
    assert log.min_severity == "low"


@pytest.mark.parametrize("text", ["", "sensor:\nresponders:", "responders:\n  arp_pin:", "responders: {arp_pin: on}"])
def test_empty_override_changes_nothing(write, text):
    config = load_config(write(ward=text))
    assert config.sensor == "any"
    assert config.responders["arp_pin"].options.dry_run is True


def test_plugin_is_disabled_and_enabled_again(write):
    assert list(load_config(write(a="responders: {arp_pin: off}")).responders) == ["log"]
    assert not load_config(write(b="responders: {arp_pin: on}")).responders["arp_pin"].options.dry_run
    with pytest.raises(InputError, match="every detector is turned off"):
        load_config(write(c="detectors: {forest: off, host_forest: off}"))


def test_another_source_drops_earlier_options(write):
    assert load_config(write(ward="source: {plugin: pcap}")).source.name == "pcap"


def test_inventories_and_rules_are_concatenated(write, tmp_path):
    (tmp_path / "ward.csv").write_text("ip,mac\n192.0.2.20,00:00:5e:00:53:14\n")
    rules = "shared: [{ip: 192.0.2.1, macs: [00005e0053%s]}]\n"
    main = "inventory: [{ip: 192.0.2.10, mac: 00005e00530a}]\n" + rules % "01"
    config = load_config(write(main, ward="inventory: ward.csv\n" + rules % "02"))
    assert config.inventory.macs == {0x5E00530A, 0x5E005314}
    assert set(config.policy.list_sharing_macs(Segment(), parse_ip("192.0.2.1"))) == {0x5E005301, 0x5E005302}


def test_only_yaml_files_are_read(write):
    others = dict.fromkeys(("z.yaml~", "z.yaml.dpkg-old", ".z.yaml", "README.txt"), "[")
    assert load_config(write(**others, **{"Ward.YML": "sensor: ward"})).sensor == "ward"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("sensr: a", r"^\S+ward.yaml: unknown key 'sensr'"),
        ("sensr:", r"^\S+ward.yaml: unknown key 'sensr'"),
        ("version: 2", r"^\S+ward.yaml: version"),
        ("health: {metrics_port: 0}", r"^\S+ward.yaml: health.metrics_port"),
        ("responders: {syslog: {hst: a}}", r"^\S+ward.yaml: responders.syslog: unknown key 'hst'"),
        ("responders: {log: {pth: a}}", r"config.yaml and \S+ward.yaml: responders.log: unknown key 'pth'"),
        ("inventory: [{ip: x, mac: y}]", r"^\S+ward.yaml: inventory\[0\]"),
    ],
)
def test_error_names_its_file(write, text, problem):
    with pytest.raises(InputError, match=problem):
        load_config(write(ward=text))


def test_state_dir_is_read_from_invalid_files(write, tmp_path):
    assert read_state_dir(write("state_dir: a", b="state_dir: b\nsensor: [", c="]")) == tmp_path / "b"


def test_service_config_loads_with_examples_uncommented(write, tmp_path):
    (tmp_path / "inventory.csv").write_text((ROOT / "config/inventory.csv").read_text())
    lines = (ROOT / "config/service.yaml").read_text().splitlines()
    config = load_config(
        write("\n".join(line.replace("#", "") if line.lstrip()[1:2].isalpha() else line for line in lines))
    )
    assert config.sensor == "ward-4"
    assert config.health.metrics_port == 9742
