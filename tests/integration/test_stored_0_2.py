"""The formats that are new in release 0.2. tests/stored/0.2 is never edited."""

import json
import shutil
from contextlib import closing

import msgspec
import numpy as np
import pytest

from arpwarden import Event, Segment, parse_ip, parse_mac
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.model import Model
from arpwarden.response.dispatcher import LiveEnvironment, ResponderDispatcher
from arpwarden.response.journal import Journal, list_journals
from arpwarden.service import handover
from arpwarden.service.state_store import StateStore
from arpwarden_plugins.responders.spool import Spool
from tests.support.environment import COMMAND, ROOT
from tests.support.event_schema import assert_matches_schema

LAN = Segment("bridge0")
MONITOR = "00:00:5e:00:53:0a"
STATION = "00:00:5e:00:53:14"
SPOOF_ID = "8f161fcda9d4ad34"


@pytest.fixture
def stored(tmp_path):
    """A copy of the files of an agent on a bridge, after a handover during an attack, with its receivers unreachable.

    The journals are from just before the stop, as a crash would leave them.
    """
    return shutil.copytree(ROOT / "tests/stored/0.2", tmp_path / "0.2")


@pytest.fixture
def pipeline(stored):
    return Pipeline(load_config(stored / "config.yaml"), [])


@pytest.fixture
def store(stored, pipeline):
    with closing(StateStore(stored / "state/state.db", pipeline.network, pytest.fail)) as store:
        yield store


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_events(path):
    return msgspec.convert(read_records(path), list[Event])


def assert_events_equal(events, records):
    """Later releases may add fields."""
    for event, record in zip(events, records, strict=True):
        assert json.loads(event.to_json()).items() >= record.items()


def test_logged_events_match_the_schema(stored):
    records = read_records(stored / "events.jsonl")
    assert len(records) == 43
    for record in records:
        assert_matches_schema(record)


def test_state_store_has_the_bindings_and_every_logged_event(stored, pipeline, store):
    assert len(pipeline.network.bindings) == 7
    assert len(pipeline.network.devices) == 7
    assert pipeline.network.accepted == {(LAN, parse_ip("192.0.2.20")): parse_mac(STATION)}
    assert_events_equal(store.get_history(""), read_records(stored / "events.jsonl"))
    assert {event.kind for event in store.list_unclosed_incidents()} == {"spoof", "changed", "rogue_dhcp"}


def test_acknowledgement_loads(store):
    (acknowledgement,) = [event for event in store.get_history(SPOOF_ID) if event.conclusion]
    assert acknowledgement.conclusion == "confirmed"
    assert acknowledgement.action.endswith("laptop on port 7")


@pytest.mark.parametrize("name", ["rogue_dhcp", "rogue_ra", "fhrp_hijack", "stp_takeover", "device_offline"])
def test_inspector_state_loads(pipeline, store, name):
    pipeline.restore_state(store.component_states)
    assert json.loads(store.component_states[name])
    assert json.loads(pipeline.export_state()[name]) == json.loads(store.component_states[name])


def test_device_identity_loads(pipeline, store):
    pipeline.restore_state(store.component_states)
    describe_device = pipeline.incidents.identities.describe_device
    monitor = describe_device(LAN, parse_mac(MONITOR), parse_ip("192.0.2.10"))
    assert "uses HL7" in monitor
    assert "Monitor MX 1.0" in monitor
    assert "offers HL7" in describe_device(LAN, parse_mac(STATION), parse_ip("192.0.2.20"))


def test_open_incidents_resume(pipeline, store, monkeypatch):
    content = store.component_states["open incidents"]
    monkeypatch.setattr(handover, "get_current_time", lambda: json.loads(content)["time"])
    events = {event.kind: event for event in handover.resume_incidents(pipeline.incidents, content, 0)}
    assert events.keys() == {"spoof", "changed", "rogue_dhcp"}
    assert pipeline.incidents.is_open(SPOOF_ID)
    assert events["spoof"].switch_port == "port102"
    assert [conversation.service for conversation in events["spoof"].diverted] == ["HL7"]


@pytest.mark.parametrize(
    ("name", "plugin", "action_count"),
    [
        ("arp_pin", "arp_pin", 1),
        ("arp_probe", "arp_probe", 1),
        ("bridge_filter", "bridge_filter", 2),
        ("restore", "arp_restore", 1),
    ],
)
def test_journal_loads(stored, name, plugin, action_count):
    journal = Journal(stored / "state", name)
    assert [journal.get_plugin_config(entry).plugin for entry in journal.entries.values()] == [plugin] * action_count


def test_retained_action_keeps_its_event(stored):
    (entry,) = Journal(stored / "state", "arp_pin").entries.values()
    assert entry.retained_event.incident == SPOOF_ID


def test_journalled_actions_are_undone(stored, lab):
    lab.switch.run_ip(f"neigh add 192.0.2.10 lladdr {MONITOR} dev bridge0 proto 197")
    lab.switch.run(COMMAND, "actions", "--undo", "all", "--config", stored / "config.yaml")
    assert lab.switch.run_ip("neigh show nud permanent") == ""
    assert list_journals(stored / "state") == []


@pytest.mark.parametrize("name", ["alertmanager", "backup"])
def test_spool_loads(stored, name):
    events = Spool(stored / "state/responders" / name, 100, pytest.fail).events
    assert len(events) == 26
    assert set(events) <= set(read_events(stored / "events.jsonl"))
    assert "rogue_dhcp" in {event.kind for event in events}


def test_backlog_is_delivered(stored):
    records = read_records(stored / "state/backlog/webhook.jsonl")
    shutil.rmtree(stored / "state/journal")
    (stored / "log.yaml").write_text("responders: {webhook: {plugin: log, path: delivered.jsonl}}")
    live = LiveEnvironment(stored / "state", pytest.fail, pytest.fail, bool, bool)
    ResponderDispatcher(load_config(stored / "log.yaml").responders.values(), "ward-4", live=live).close()
    assert len(records) == 4
    assert_events_equal(read_events(stored / "delivered.jsonl"), records)


def test_hosts_model_loads(stored):
    model = Model(stored / "hosts.onnx")
    rows = np.repeat([[0.0], [3.0], [100.0]], len(model.card.features), axis=1)
    assert model.card.extractor == "hosts"
    assert model.score(rows) == pytest.approx([0.6175, 0.5585, 0.3769], abs=1e-4)  # the results of release 0.2


def test_hosts_model_finds_its_features(stored, run):
    result = run("replay", ROOT / "training/recordings/nmap-syn.pcap.xz", "--json", "--config", stored / "config.yaml")
    assert result.get_incidents("port_scan")
    assert result.summary["repairs"] == {}


def test_claims_model_finds_its_features(stored, replay):
    config = json.dumps({"detectors": {"forest": {"model": str(stored / "claims.onnx")}}})
    result = replay((ROOT / "demo/ward.pcap").read_bytes(), config=config)
    assert "unsolicited_reply_ratio" in Model(stored / "claims.onnx").card.features
    assert {incident["ip"] for incident in result.get_incidents("spoof")} == {"192.0.2.10", "192.0.2.20"}
    assert result.summary["repairs"] == {}


def test_configuration_and_workbook_load(stored):
    config = load_config(stored / "config.yaml")
    assert {name: responder.plugin for name, responder in config.responders.items() if name != responder.plugin} == {
        "backup": "syslog",
        "restore": "arp_restore",
    }
    assert config.responders["arp_pin"].options.until_released
    assert config.inspectors["rogue_dhcp"].options.servers == ("192.0.2.1",)
    assert "mac_flood" not in config.inspectors
    assert [switch.name for switch in config.switches] == ["ward-4-access"]
    assert str(config.health.metrics_address) == "192.0.2.2"
    assert config.inventory.critical_macs == {parse_mac(MONITOR)}
    assert len(config.inventory.macs) == 2
