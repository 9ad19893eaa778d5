"""The `device_offline` inspector."""

import json

import msgspec
import pytest

from arpwarden import SECOND, NetworkView, Options, parse_mac, parse_time
from arpwarden_plugins.inspectors.device_offline import DeviceOfflineInspector
from tests.support import wire
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

MONITOR_FRAME = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP)
BACKGROUND = [(seconds, wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, GATEWAY_IP)) for seconds in range(0, 9000, 20)]


@pytest.fixture
def list_events(replay):
    def list_events(monitor_times, background=BACKGROUND, critical=True, **settings):
        traffic = wire.merge_timelines([(seconds, MONITOR_FRAME) for seconds in monitor_times], background)
        inventory = [{"ip": MONITOR_IP, "mac": MONITOR, "name": "bed 4", "critical": critical}]
        return replay(traffic, config=json.dumps({"inventory": inventory} | settings)).get_events("device_offline")

    return list_events


def get_seconds(event):
    return parse_time(event["time"]) / SECOND - wire.START


def test_incident_stays_open_until_device_returns(list_events):
    times = [*range(0, 1001, 5), *range(5000, 9000, 5)]
    opening, closing = events = list_events(times)
    assert opening["severity"] == "medium"
    assert opening["name"] == "bed 4"
    assert opening["owner_mac"] == MONITOR
    assert opening["suspect_mac"] is None
    assert get_seconds(opening) == 1120
    assert closing["why"] == "device returned"
    assert get_seconds(closing) == 5000
    assert list_events(times, source={"plugin": "pcap", "batch_bytes": 300}) == events


def test_timeout_follows_usual_gap(list_events):
    opening, _ = list_events(range(0, 4001, 200))
    assert get_seconds(opening) == 4000 + 5 * 200


def test_one_outage_does_not_hide_the_next(list_events):
    events = list_events([*range(0, 1001, 5), *range(5000, 5101, 5)])
    assert [get_seconds(event) for event in events if event["event"] == "open"] == [1120, 5220]


def test_silence_of_whole_network_is_low(list_events):
    opening, _ = list_events([*range(0, 1001, 5), 2000], background=[])
    assert opening["severity"] == "low"


@pytest.mark.parametrize(
    "times",
    [[], range(0, 300, 5), [0, 700, 1400], range(0, 9000, 110), [*range(1000), *range(1100, 9000, 5)]],
    ids=["never observed", "observed briefly", "observed rarely", "slow but regular", "short pause"],
)
def test_no_incident(list_events, times):
    assert list_events(times) == []


def test_ordinary_device_is_not_reported(list_events):
    assert list_events(range(0, 1001, 5), critical=False) == []


class CriticalMonitor(NetworkView):
    critical_macs = (parse_mac(MONITOR),)

    def get_critical_macs(self):
        return self.critical_macs


def test_restored_device_is_reported_without_packets_and_closed_by_new_inventory(replay):
    replay(BACKGROUND[:1])  # registers the kind
    state = [(parse_mac(MONITOR), ("eth0", None, ()), 3600 * SECOND, 5 * SECOND)]
    inspector = DeviceOfflineInspector(Options())
    inspector.network = CriticalMonitor()
    inspector.restore_state(msgspec.json.decode(msgspec.json.encode(state)))
    assert inspector.export_state() == state
    assert list(inspector.expire(119 * SECOND)) == []
    (alert,) = inspector.expire(121 * SECOND)
    assert "since the agent started" in alert.reasons[0]

    inspector.network.critical_macs = ()
    (alert,) = inspector.expire(122 * SECOND)
    assert alert.close_reason == "inventory changed"
