"""Port lookups against a real SNMP agent on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import pytest

from arpwarden import InputError, parse_mac
from arpwarden.config.loader import load_config
from arpwarden.incident_state import SwitchPort
from arpwarden.switches import locator as locator_module
from arpwarden.switches import snmp
from arpwarden.switches.locator import PortLocator, create_switch_clients
from lab.agent import wait_until
from tests.support.responders import SPOOF, find_free_port
from tests.support.snmpd import AUTH_PASSWORD, COMMUNITY, PRIVACY_PASSWORD, build_snmpd_command, is_snmpd_running

OTHER_MACS = ["02:00:00:00:00:01", "02:00:00:00:00:02"]
ACCESS_TABLE = {"Gi1/0/7": [SPOOF.suspect_mac], "Gi1/0/48": OTHER_MACS}
CORE_TABLE = {"Te1/1": [SPOOF.suspect_mac, *OTHER_MACS]}
V2C = {"community": {"file": "community"}}
V3 = {"username": "reader", "auth_password": {"file": "auth"}, "privacy_password": {"file": "privacy"}}


@pytest.fixture
def load_switches(tmp_path):
    secrets = {"community": COMMUNITY, "auth": AUTH_PASSWORD, "privacy": PRIVACY_PASSWORD, "short": "1234567"}
    for name, secret in secrets.items():
        (tmp_path / name).write_text(secret)

    def load_switches(*switches):
        (tmp_path / "site.yaml").write_text(json.dumps({"switches": [{"host": "127.0.0.1"} | s for s in switches]}))
        return create_switch_clients(load_config(tmp_path / "site.yaml").switches)

    return load_switches


@pytest.fixture
def start_switch(tmp_path):
    with ExitStack() as stack:

        def start_switch(table, port=None, **options):
            port = port or find_free_port(socket.SOCK_DGRAM)
            process = stack.enter_context(subprocess.Popen(build_snmpd_command(tmp_path, port, table, **options)))
            stack.callback(process.terminate)
            wait_until(lambda: is_snmpd_running(tmp_path, port), description="snmpd to start")
            return {"port": port}

        yield start_switch


@pytest.fixture
def faults():
    return {}


@pytest.fixture
def locator(faults, monkeypatch):
    monkeypatch.setattr(locator_module, "MIN_QUERY_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(locator_module, "RETRY_INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(locator_module, "find_bridge_ports", lambda _: [])
    with closing(PortLocator(lambda _: True, faults.__setitem__)) as locator:
        yield locator


def wait_for_port(locator):
    incident_id, mac, port = wait_until(lambda: next(locator.take_results(), None), description="a lookup result")
    assert incident_id == SPOOF.incident
    assert mac == parse_mac(SPOOF.suspect_mac)
    return port


@pytest.mark.parametrize(
    ("credentials", "agent_options"),
    [(V2C, {}), (V3, {}), (V2C | {"cisco_vlans": [7]}, {"vlan": None, "community": f"{COMMUNITY}@7"})],
    ids=["v2c", "v3", "BRIDGE-MIB by VLAN"],
)
def test_access_port_is_preferred_to_uplink(locator, start_switch, load_switches, faults, credentials, agent_options):
    core = start_switch(CORE_TABLE, **agent_options) | credentials | {"name": "core"}
    access = start_switch(ACCESS_TABLE, **agent_options) | credentials | {"name": "access"}
    locator.configure(load_switches(core, access))
    locator.submit_event(SPOOF)
    assert wait_for_port(locator) == SwitchPort("access", "Gi1/0/7", 1)
    assert faults == {}


def test_listed_uplink_is_never_reported(locator, start_switch, load_switches):
    with_uplink = start_switch(ACCESS_TABLE) | V2C | {"uplinks": ["Gi1/0/7"]}
    locator.configure(load_switches(with_uplink, start_switch(CORE_TABLE) | V2C))
    locator.submit_event(SPOOF)
    assert wait_for_port(locator) == SwitchPort("127.0.0.1", "Te1/1", 3)


def test_port_is_corrected_when_failed_switch_recovers(locator, start_switch, load_switches, faults, monkeypatch):
    monkeypatch.setattr(snmp, "REQUEST_TIMEOUT_SECONDS", 0.5)
    core = start_switch(CORE_TABLE) | V2C
    access_port = find_free_port(socket.SOCK_DGRAM)
    locator.configure(load_switches(core, V2C | {"port": access_port, "name": "access"}))
    locator.submit_event(SPOOF)
    assert wait_for_port(locator).name == "Te1/1"
    assert "switch access" in faults
    start_switch(ACCESS_TABLE, access_port)
    wait_until(lambda: wait_for_port(locator).name == "Gi1/0/7", description="the access port")


@pytest.mark.parametrize(
    ("table", "credentials", "cause"),
    [
        (ACCESS_TABLE, {"community": {"file": "auth"}}, "check the address, the credentials"),
        (ACCESS_TABLE, V3 | {"auth_password": {"file": "privacy"}}, "cannot be read"),
        ({}, V2C, "no MAC address table"),
    ],
    ids=["community", "password", "view"],
)
def test_wrong_setting_is_reported_before_any_incident(
    locator, start_switch, load_switches, faults, table, credentials, cause
):
    locator.configure(load_switches(start_switch(table) | credentials))
    message = wait_until(lambda: faults.get("switch 127.0.0.1"), description="a fault")
    assert cause in message
    assert "password-1" not in message


def test_silent_switch_does_not_block_other_threads(locator, load_switches, faults, monkeypatch):
    monkeypatch.setattr(snmp, "REQUEST_TIMEOUT_SECONDS", 3)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(20)
        switches = load_switches(V2C | {"port": server.getsockname()[1]})
        start_time = time.monotonic()
        locator.configure(switches)
        server.recv(1500)
        assert time.monotonic() - start_time < snmp.REQUEST_TIMEOUT_SECONDS  # the wait has released the GIL


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either 'community'"),
        (V2C | V3, "either 'community'"),
        ({"community": COMMUNITY}, "not be written inline"),
        ({"community": {"file": "absent"}}, "No such file"),
        ({"username": "reader"}, "needs an 'auth_password'"),
        (V2C | {"auth_password": {"file": "auth"}}, "need a 'username'"),
        (V3 | {"cisco_vlans": [7]}, "contexts are not supported"),
        (V3 | {"auth_password": {"file": "short"}}, "at least 8"),
    ],
)
def test_invalid_settings_are_rejected(load_switches, settings, message):
    with pytest.raises(InputError, match=message) as caught:
        load_switches(settings)
    assert COMMUNITY not in str(caught.value)
