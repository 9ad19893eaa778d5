"""`devices --cisco-acl` and `devices --ethers`."""

import pytest

from tests.support import wire
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP, SPARE

INVENTORY = """\
ip,mac,name,vlan
192.0.2.10,00:00:5e:00:53:0a,"monitor?
no ip routing",
192.0.2.20,00:00:5e:00:53:14,,30
192.0.2.20,00:00:5e:00:53:15,,30
2001:db8::a,00:00:5e:00:53:0a,,
DHCP,00:00:5e:00:53:0b,scale,
"""


@pytest.fixture
def export(run, tmp_path):
    """Run `devices` with no agent running, on timed frames if any are given."""

    def run_export(*arguments, inventory=INVENTORY, config="", frames=None):
        (tmp_path / "devices.csv").write_text(inventory)
        (tmp_path / "site.yaml").write_text(f"state_dir: state\ninventory: devices.csv\n{config}")
        if frames:
            (tmp_path / "capture").write_bytes(wire.build_pcap(frames))
            arguments += (tmp_path / "capture",)
        return run("devices", "--config", tmp_path / "site.yaml", *arguments)

    return run_export


def get_statements(result):
    return [line for line in result.out.splitlines() if not line.lstrip().startswith(("!", "#"))]


def test_cisco_acl_reserves_listed_addresses_and_permits_others(export):
    result = export("--cisco-acl")
    assert get_statements(result) == [
        "no arp access-list arpwarden",
        "arp access-list arpwarden",
        " permit ip host 192.0.2.10 mac host 0000.5e00.530a",
        " deny ip host 192.0.2.10 mac any",
        " permit ip any mac any",
        "exit",
        "no arp access-list arpwarden-vlan30",
        "arp access-list arpwarden-vlan30",
        " permit ip host 192.0.2.10 mac host 0000.5e00.530a",
        " deny ip host 192.0.2.10 mac any",
        " permit ip host 192.0.2.20 mac host 0000.5e00.5314",
        " permit ip host 192.0.2.20 mac host 0000.5e00.5315",
        " deny ip host 192.0.2.20 mac any",
        " permit ip any mac any",
        "exit",
    ]
    assert " ! monitor__no ip routing\n" in result.out
    assert "no agent is running" in result.err


@pytest.mark.parametrize("option", ["--cisco-acl", "--ethers"])
def test_export_reports_rows_that_did_not_load(export, option):
    result = export(option, inventory=INVENTORY + "192.0.2.30,TBD,pump,\n")
    assert "line 8: not used: no MAC address" in result.err


def test_ethers_omits_address_with_several_macs(export):
    result = export("--ethers")
    assert result.out == "# monitor__no ip routing\n00:00:5e:00:53:0a 192.0.2.10\n"
    assert "192.0.2.20: omitted" in result.err


@pytest.mark.parametrize(
    "rule",
    [f"shared: [{{ip: 192.0.2.10, macs: [{SPARE}], vlan: 7}}]", f"authorised: [{{ip: 192.0.2.0/28, mac: {SPARE}}}]"],
)
def test_macs_of_exception_rules_are_not_blocked(export, rule):
    inventory = "ip,mac\n192.0.2.10,00:00:5e:00:53:0a\n192.0.2.20,00:00:5e:00:53:14"
    assert get_statements(export("--cisco-acl", inventory=inventory, config=rule))[2:5] == [
        " permit ip host 192.0.2.10 mac host 0000.5e00.530a",
        f" permit ip host 192.0.2.10 mac host {wire.pack_mac(SPARE).hex('.', 2)}",
        " deny ip host 192.0.2.10 mac any",
    ]
    assert export("--ethers", inventory=inventory, config=rule).out == "00:00:5e:00:53:14 192.0.2.20\n"


def test_observed_addresses_are_exported_only_with_include(export):
    inventory = f"ip,mac\n{GATEWAY_IP},{GATEWAY}"
    result = export("--ethers", inventory=inventory, frames=ATTACK)
    assert result.out == f"{GATEWAY} {GATEWAY_IP}\n"
    assert "--include observed" in result.err
    result = export("--ethers", "--include", "observed", inventory=inventory, frames=ATTACK)
    assert result.out == f"{GATEWAY} {GATEWAY_IP}\n{MONITOR} {MONITOR_IP}\n"
    assert LAPTOP not in result.out


def test_warns_if_export_would_disconnect_current_holder(export):
    result = export(
        "--cisco-acl",
        inventory=f"ip,mac\n{MONITOR_IP},{SPARE}",
        frames=[(0, wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP))],
    )
    assert f"{MONITOR_IP}: in use by an unlisted MAC" in result.err


@pytest.mark.parametrize("option", ["--cisco-acl", "--ethers"])
def test_empty_export_is_an_error(export, option):
    export(option, inventory="ip,mac", frames=ATTACK).assert_usage_error("no IPv4 address", "--include observed")
