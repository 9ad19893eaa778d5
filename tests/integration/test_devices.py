"""`arpwarden devices` on captures: the list, and its export as an inventory, a Cisco ACL and /etc/ethers."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import SECOND, Segment
from arpwarden.addresses import parse_ip, parse_mac
from arpwarden.bindings.inventory_export import export_inventory
from arpwarden.bindings.table import BindingTable
from arpwarden.config.loader import load_config
from arpwarden.config.spreadsheet import SEPARATORS, TableSchema, read_rows, write_rows
from tests.support import wire
from tests.support.environment import require_public_data
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP, SPARE

ALL_HOSTS = {GATEWAY_IP: GATEWAY, MONITOR_IP: MONITOR, LAPTOP_IP: LAPTOP}
INCLUDE_ALL = "--include", "disputed", "--include", "leased"


@pytest.fixture
def run_devices(run, tmp_path):
    """Run `devices` on bytes or timed frames, optionally with an inventory in CSV and further configuration."""

    def run_command(capture, *arguments, inventory=None, config=""):
        (tmp_path / "capture").write_bytes(capture if isinstance(capture, bytes) else wire.build_pcap(capture))
        if inventory is not None:
            arguments += ("--config", write_config(tmp_path, inventory, config))
        return run("devices", tmp_path / "capture", *arguments)

    return run_command


def write_config(directory, inventory, config=""):
    (directory / "devices.csv").write_text(inventory)
    (directory / "site.yaml").write_text(f"inventory: devices.csv\n{config}")
    return directory / "site.yaml"


def parse_rows(result):
    return list(csv.DictReader(io.StringIO(result.out.removeprefix("\ufeff"))))


def get_owners(result):
    return {row["ip"]: row["mac"] for row in parse_rows(result)}


def build_reply_for_other_mac(ethernet_source, sender_mac, sender_ip):
    frame = wire.build_reply(sender_mac, sender_ip, GATEWAY, GATEWAY_IP)
    return frame[:6] + wire.pack_mac(ethernet_source) + frame[12:]


def test_edited_export_loads_as_inventory(run_devices, replay, tmp_path):
    exported = run_devices(wire.build_benign_traffic(), "--csv")
    assert get_owners(exported) == ALL_HOSTS
    assert exported.err == ""
    config_path = write_config(tmp_path, exported.out.replace(f"{GATEWAY},,no", f"{GATEWAY},Tor Süd,yes"))
    assert load_config(config_path).inventory.warnings == []
    result = replay(ATTACK, config="inventory: devices.csv")
    (spoof,) = result.get_incidents("spoof")
    assert spoof["name"] == "Tor Süd"
    assert spoof["severity"] == "critical"
    assert spoof["owner_trust"] == "inventory"
    assert result.get_events("new_device") == []


def test_attacker_is_not_exported_for_any_address(run_devices):
    result = run_devices(ATTACK, "--csv")
    assert get_owners(result) == {MONITOR_IP: MONITOR}
    assert "omitted 2 disputed addresses" in result.err
    included = run_devices(ATTACK, "--csv", "--include", "disputed")
    assert get_owners(included) == ALL_HOSTS
    assert [bool(row["note"]) for row in parse_rows(included)] == [True, False, True]
    assert [row["doubt"] for row in run_devices(ATTACK, "--json").lines] == ["disputed", None, "disputed"]


def test_address_taken_over_without_dhcp_is_not_exported(run_devices):
    capture = [*wire.build_benign_traffic(), (4000, wire.build_request(SPARE, MONITOR_IP, GATEWAY_IP))]
    assert MONITOR_IP not in get_owners(run_devices(capture, "--csv"))


def test_mac_with_several_addresses_is_not_exported(run_devices):
    capture = [*wire.build_benign_traffic(), (4000, wire.build_request(LAPTOP, "192.168.7.67", GATEWAY_IP))]
    assert LAPTOP not in get_owners(run_devices(capture, "--csv")).values()


def test_leased_addresses_are_exported_only_with_include(run_devices):
    capture = [
        *wire.build_benign_traffic(),
        (30, wire.build_dhcp_ack(SPARE, "192.168.7.90")),
        (31, wire.build_request(SPARE, "192.168.7.90", GATEWAY_IP)),
        (32, wire.build_request("02:00:00:00:00:07", "169.254.3.4", "169.254.3.4")),
    ]
    result = run_devices(capture, "--csv")
    assert get_owners(result) == ALL_HOSTS
    assert "omitted 2 leased" in result.err
    assert get_owners(run_devices(capture, "--csv", "--include", "leased"))["192.168.7.90"] == SPARE


@pytest.mark.parametrize("arp_mac_prefix", ["02:00:00:00:01", "02:00:00:00:02"], ids=["lease-mac", "other-mac"])
def test_forged_clients_of_dhcp_starvation_are_never_exported(run_devices, arp_mac_prefix):
    capture = wire.build_benign_traffic()
    for index in range(20):
        ip = f"192.168.7.{150 + index}"
        capture.append((4000 + index, wire.build_dhcp_ack(f"02:00:00:00:01:{index:02x}", ip)))
        capture.append((4000.1 + index, build_reply_for_other_mac(LAPTOP, f"{arp_mac_prefix}:{index:02x}", ip)))
    assert get_owners(run_devices(capture, "--csv", *INCLUDE_ALL)) == ALL_HOSTS


def test_export_of_real_dhcp_starvation_has_only_real_hosts(run):
    result = run("devices", require_public_data("captures/no-spoof/frowing_dhcp-starvation.pcapng"), "--csv")
    assert list(get_owners(result)) == ["10.2.1.11", "10.2.1.99", "10.2.1.100", "10.2.1.101", "10.2.1.254"]
    assert "omitted 99 invalid addresses" in result.err


@pytest.mark.parametrize(
    "frame",
    [
        wire.build_request("01:00:5e:00:00:05", "192.168.7.90", GATEWAY_IP),
        build_reply_for_other_mac(LAPTOP, "ff:ff:ff:ff:ff:ff", "192.168.7.90"),
        wire.build_request(SPARE, "127.0.0.1", GATEWAY_IP),
        wire.add_vlan_tags(wire.build_request(SPARE, "192.168.7.90", GATEWAY_IP), 4095),
    ],
    ids=["multicast", "broadcast", "loopback", "reserved-vlan"],
)
def test_invalid_binding_is_never_exported(run_devices, frame):
    assert get_owners(run_devices([*wire.build_benign_traffic(), (4000, frame)], "--csv", *INCLUDE_ALL)) == ALL_HOSTS


def test_virtual_router_mac_sent_from_physical_mac_is_exported(run_devices):
    reply = build_reply_for_other_mac(SPARE, "00:00:5e:00:01:07", "192.168.7.254")
    capture = [(0, wire.build_request(GATEWAY, GATEWAY_IP, "192.168.7.254")), (0.001, reply)]
    assert get_owners(run_devices(capture, "--csv"))["192.168.7.254"] == "00:00:5e:00:01:07"


def test_export_preserves_all_inventory_entries(run_devices):
    inventory = (
        f"IP;MAC;Name;Critical\n{GATEWAY_IP};0000.5E00.5301;=gateway;x\n"
        f"DHCP;020000000007;scale;\n2001:DB8::A;{SPARE};not observed;\n"
    )
    result = run_devices(ATTACK, "--csv", inventory=inventory)
    assert [(row["ip"], row["mac"], row["name"], row["critical"]) for row in parse_rows(result)] == [
        (GATEWAY_IP, GATEWAY, "'=gateway", "yes"),
        (MONITOR_IP, MONITOR, "", "no"),
        ("2001:db8::a", SPARE, "not observed", "no"),
        ("", "02:00:00:00:00:07", "scale", "no"),
    ]
    assert run_devices(ATTACK, "--csv", inventory=result.out).out == result.out


def test_accepted_mac_replaces_listed_mac(tmp_path):
    config = load_config(write_config(tmp_path, f"ip,mac,name,critical\n{MONITOR_IP},{MONITOR},monitor,yes"))
    table = BindingTable(config.inventory, SECOND)
    table.accepted[Segment("eth0"), parse_ip(MONITOR_IP)] = parse_mac(SPARE)
    (exported,) = export_inventory(table, 0, ()).entries
    assert exported.entry.mac == SPARE
    assert exported.entry.name == "monitor"
    assert exported.entry.critical


def test_interface_and_vlan_are_exported_only_to_distinguish_segments(run_devices):
    request = wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)
    frames = [(0, wire.add_vlan_tags(request, 20)), (1, wire.build_request(SPARE, MONITOR_IP, GATEWAY_IP))]

    def get_scopes(capture):
        return {(row["mac"], row["interface"], row["vlan"]) for row in parse_rows(run_devices(capture, "--csv"))}

    assert get_scopes(wire.build_pcapng(frames[:1], name=b"en0")) == {(MONITOR, "", "")}
    assert get_scopes(wire.build_pcapng(frames, name=b"en0")) == {(MONITOR, "", "20"), (SPARE, "", "0")}
    first_section = wire.build_pcapng([(0, request)], name=b"en0")
    second_section = wire.build_pcapng(frames[1:], name=b"=1+1;@A1\x1b")
    assert get_scopes(first_section + second_section) == {(MONITOR, "en0", ""), (SPARE, "'=1+1;'@A1\\x1b", "")}


@given(name=st.text("=+-@'\",;|\t\r\n aü", min_size=1, max_size=8).filter(str.strip))
def test_exported_text_is_no_formula_and_round_trips(tmp_path_factory, name):
    output = io.StringIO()
    write_rows(output, ("ip", "name"), [(MONITOR_IP, name)])
    for separator in SEPARATORS:
        cells = next(csv.reader(output.getvalue().splitlines()[1:], delimiter=separator))
        assert [cell for cell in cells if re.match(r" *[-=+@]", cell)] == []
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_text(output.getvalue())
    ((cells, _),) = read_rows(path, TableSchema({"ip": ["ip"], "name": ["name"]}, ("ip", "name")), pytest.fail)
    assert cells["name"] == " ".join(name.split())


def test_usage_errors(run_devices, run, tmp_path):
    run_devices(ATTACK, "--csv", "--json").assert_usage_error("--csv", "--json")
    run_devices(ATTACK, "--csv", "--ethers").assert_usage_error("--csv", "--ethers")
    run_devices(ATTACK, "--include", "leased").assert_usage_error("--csv")
    run_devices(b"no capture", "--csv").assert_usage_error("too short")
    run("devices", "--csv", "--state-dir", tmp_path).assert_usage_error("no agent is running", "capture")
