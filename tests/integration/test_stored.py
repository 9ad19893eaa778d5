"""Every release must open what earlier ones wrote. Add a directory to tests/stored for a new format; never edit one."""

import shutil
from contextlib import closing

import numpy as np
import pytest

from arpwarden import SECOND, Segment, parse_ip, parse_mac, parse_time
from arpwarden.bindings.table import Binding, BindingTable, Device
from arpwarden.config.inventory import Inventory
from arpwarden.config.loader import load_config
from arpwarden.incident_state import IncidentState
from arpwarden.model import Model
from arpwarden.response.journal import Journal
from arpwarden.service.state_store import StateStore
from arpwarden_plugins.responders.spool import Spool
from tests.support.environment import COMMAND, ROOT

LAN = Segment("eth0")
VLAN = Segment("eth0", vlans=(7,))
MONITOR = "00:00:5e:00:53:0a"
STATION = "00:00:5e:00:53:14"
LAPTOP = "00:00:5e:00:53:66"


@pytest.fixture
def stored(tmp_path):
    """A copy of the files of an agent that was killed with a pin in effect and its syslog collector unreachable."""
    return shutil.copytree(ROOT / "tests/stored/0.1", tmp_path / "0.1")


def read_spooled_events(stored):
    return Spool(stored / "state/responders/syslog", 100, pytest.fail).events


def test_state_store_loads_format_1(stored):
    monitor_mac = parse_mac(MONITOR)
    station_mac = parse_mac(STATION)
    table = BindingTable(Inventory(), 3600 * SECOND)
    with closing(StateStore(stored / "state/state.db", table, pytest.fail)) as store:
        assert store.previously_observed == 11_649_926
        assert len(table.bindings) == 9
        assert len(table.devices) == 5
        assert table.bindings[LAN, parse_ip("192.0.2.10")] == Binding(
            monitor_mac,
            since=-1_504_399,
            stated=0,
            last_seen=1_799_215_786_447_442,
            owner=monitor_mac,
            barred=(parse_mac(LAPTOP),),
        )
        assert table.get_learned_owner((LAN, parse_ip("2001:db8::10")), 0) == monitor_mac
        assert table.devices[VLAN, station_mac] == Device(1_799_215_782_988_745, 1_799_215_782_988_745)
        assert table.accepted == {(LAN, parse_ip("192.0.2.20")): station_mac}
        assert [event.kind for event in store.get_history("74a4")] == ["changed", "conflict", "changed", "spoof"]
        unclosed = store.list_unclosed_incidents()
        assert {event.kind: event.suspect_mac for event in unclosed} == {"sensor": None, "spoof": LAPTOP}
        store.save(0, store.list_latest_incidents(9), everything=True)
        assert len(store.get_history("")) == 8


def test_journal_loads_format_1(stored):
    (action,) = Journal(stored / "state", "arp_pin").actions
    assert action.description == f"pin 192.0.2.10 to {MONITOR} on eth0"
    assert action.details == {"ip": "192.0.2.10", "mac": MONITOR, "segment": "eth0", "trust": "inventory"}


def test_journalled_pin_is_undone(stored, lab):
    lab.gateway.run_ip(f"neigh add 192.0.2.10 lladdr {MONITOR} dev eth0 proto 197")
    lab.gateway.run(COMMAND, "pins", "--clear", "--config", stored / "config.yaml")
    assert lab.gateway.run_ip("neigh show nud permanent") == ""


def test_spool_loads_format_1(stored):
    events = read_spooled_events(stored)
    assert len(events) == 8
    assert events[5].kind == "spoof"
    assert events[5].suspect_mac == LAPTOP
    assert events[5].owner_mac == MONITOR


def test_model_loads_format_1(stored):
    model = Model(stored / "model.onnx")
    scores = model.score(np.array([[0, 0], [1, 9], [5, 2], [9, 9], [np.nan, 0]]))
    assert scores == pytest.approx([0.0899, 0.841, 0.7965, 0.9792, 0.2282], abs=1e-4)  # scikit-learn's results
    assert model.card.extractor == "claims"
    assert model.card.threshold == 0.6
    assert model.card.ignores == ["age"]


def test_configuration_and_inventory_load_format_1(stored):
    config = load_config(stored / "config.yaml")
    assert config.sensor == "ward-4"
    assert config.trust_after == 12 * 3600 * SECOND
    assert config.idle_timeout == 300 * SECOND
    assert config.source.options.tunnels_from == ["192.0.2.2"]
    assert config.health.metrics_port == 9742
    assert [detector.start().threshold for detector in config.detectors if detector.name == "forest"] == [0.8]
    assert list(config.responders) == ["log", "syslog", "webhook", "evidence", "arp_pin"]
    assert config.responders["arp_pin"].options.dry_run
    assert config.inventory.critical_macs == {parse_mac(MONITOR)}
    assert list(config.inventory.get_entries(Segment("eth1", vlans=(7,)), parse_ip("2001:db8::14"))) == [
        parse_mac(STATION)
    ]
    assert len(config.policy.list_sharing_macs(LAN, parse_ip("192.0.2.200"))) == 2
    assert config.policy.is_authorised(LAN, parse_ip("192.0.2.130"), parse_mac("00:00:5e:00:53:02"))
    change = IncidentState(
        kind="changed",
        severity="high",
        time=parse_time(read_spooled_events(stored)[5].time),
        segment=LAN,
        ip=parse_ip("192.0.2.30"),
        suspect_mac=parse_mac(LAPTOP),
    )
    assert "refit" in config.policy.get_suppression_reason(change)
