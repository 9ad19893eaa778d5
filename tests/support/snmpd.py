"""Runs Net-SNMP's snmpd as a switch with a fixed MAC address table."""

from tests.support.environment import require_programs

COMMUNITY = "read-only-community"
AUTH_PASSWORD = "auth-password-1"
PRIVACY_PASSWORD = "privacy-password-1"


def build_snmpd_command(directory, port, macs_by_port_name, vlan=7, community=COMMUNITY):
    """The table is in Q-BRIDGE-MIB or, if `vlan` is None, in BRIDGE-MIB. The agent listens on 127.0.0.1."""
    require_programs("snmpd")
    table_oid = ".1.3.6.1.2.1.17.4.3.1.2" if vlan is None else f".1.3.6.1.2.1.17.7.1.2.2.1.2.{vlan}"
    lines = [
        f"rocommunity {community} 127.0.0.1",
        f"createUser reader SHA-256 {AUTH_PASSWORD} AES {PRIVACY_PASSWORD}",
        "rouser reader priv",
    ]
    for number, (name, macs) in enumerate(macs_by_port_name.items(), 1):
        lines.append(f"override .1.3.6.1.2.1.17.1.4.1.2.{number} integer {10_000 + number}")
        lines.append(f'override .1.3.6.1.2.1.31.1.1.1.1.{10_000 + number} octet_str "{name}"')
        for mac in macs:
            index = ".".join(map(str, bytes.fromhex(mac.replace(":", ""))))
            lines.append(f"override {table_oid}.{index} integer {number}")
    directory = directory / f"snmpd-{port}"
    directory.mkdir()
    (directory / "agent.conf").write_text("\n".join(lines) + "\n")
    environment = ["env", "MIBS=", f"SNMP_PERSISTENT_DIR={directory}"]
    options = ["-f", "-C", "-c", directory / "agent.conf", "-Lf", directory / "log", "-p", directory / "pid"]
    return [*environment, "snmpd", *options, "-I", "-smux", f"udp:127.0.0.1:{port}"]


def is_snmpd_running(directory, port):
    return (directory / f"snmpd-{port}" / "pid").exists()
