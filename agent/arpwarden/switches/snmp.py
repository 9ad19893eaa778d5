"""Reads a switch's MAC address table by SNMP. It sends only GET and GETBULK requests."""

import socket
import time
from collections.abc import Collection, Iterator
from functools import cache, partial

from gufo import snmp
from gufo.snmp.sync import SnmpSession

from arpwarden.config.switches import Switch
from arpwarden.errors import InputError, escape_control_characters
from arpwarden.incident_state import SwitchPort
from arpwarden.plugin.secret import Secret, read_secret
from arpwarden.switches.forwarding_table import ForwardingEntry, Station, find_ports

DOT1Q_TP_FDB_PORT = "1.3.6.1.2.1.17.7.1.2.2.1.2"  # Q-BRIDGE-MIB, indexed by database (usually the VLAN) and MAC
DOT1D_TP_FDB_PORT = "1.3.6.1.2.1.17.4.3.1.2"  # BRIDGE-MIB, indexed by MAC
DOT1D_BASE_PORT_IF_INDEX = "1.3.6.1.2.1.17.1.4.1.2"
IF_NAME = "1.3.6.1.2.1.31.1.1.1.1"

REQUEST_TIMEOUT_SECONDS = 1.5
WALK_TIMEOUT_SECONDS = 30
MAX_TABLE_ROWS = 65_536
MAX_PORT_NAME_LENGTH = 64
MIN_PASSWORD_LENGTH = 8  # RFC 3414

AUTH_KEY_TYPES = {
    "md5": snmp.Md5Key,
    "sha1": snmp.Sha1Key,
    "sha224": snmp.Sha224Key,
    "sha256": snmp.Sha256Key,
    "sha384": snmp.Sha384Key,
    "sha512": snmp.Sha512Key,
}
PRIVACY_KEY_TYPES = {"des": snmp.DesKey, "aes128": snmp.Aes128Key, "aes192": snmp.Aes192Key, "aes256": snmp.Aes256Key}


class SnmpSwitch:
    def __init__(self, settings: Switch) -> None:
        """Read the secrets, without sending anything. Raises `InputError`."""
        self.name = settings.name or settings.host
        self._settings = settings
        self._communities = [""]
        self._user = None
        if isinstance(settings.community, Secret):
            community = read_secret(settings.community)
            self._communities = [f"{community}@{vlan}" for vlan in settings.cisco_vlans] or [community]
        if settings.username is not None and isinstance(settings.auth_password, Secret):
            auth_key = AUTH_KEY_TYPES[settings.auth_protocol](_read_password(settings.auth_password))
            privacy_key = None
            if isinstance(settings.privacy_password, Secret):
                privacy_key = PRIVACY_KEY_TYPES[settings.privacy_protocol](_read_password(settings.privacy_password))
            self._user = snmp.User(settings.username, auth_key=auth_key, priv_key=privacy_key)

    def find_ports(self, stations: Collection[Station]) -> list[dict[Station, SwitchPort]]:
        """Return the ports of `stations`, other than `uplinks`, for each MAC address table. Raises `OSError`."""
        try:
            try:
                return self._query_tables(stations)
            except (TimeoutError, BlockingIOError):  # a datagram may have been lost
                return self._query_tables(stations)
        except (TimeoutError, BlockingIOError):
            raise OSError("no response; check the address, the credentials and the switch's access list") from None
        except snmp.SnmpAuthError:
            raise OSError("authentication failed") from None
        except (snmp.SnmpError, ValueError) as error:
            raise OSError(f"invalid response ({type(error).__name__})") from None

    def _query_tables(self, stations: Collection[Station]) -> list[dict[Station, SwitchPort]]:
        settings = self._settings
        address = str(socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_DGRAM)[0][4][0])
        tables = []
        has_entries = False
        for community in self._communities:
            with SnmpSession(
                address, settings.port, community, user=self._user, timeout=REQUEST_TIMEOUT_SECONDS
            ) as session:
                entries = list(_walk_table(session, DOT1Q_TP_FDB_PORT)) or list(_walk_table(session, DOT1D_TP_FDB_PORT))
                ports = find_ports(entries, stations, self.name, cache(partial(_get_port_name, session)))
            tables.append({station: port for station, port in ports.items() if port.name not in settings.uplinks})
            has_entries |= bool(entries)
        if not has_entries:
            raise OSError("it shows no MAC address table; its SNMP view must include BRIDGE-MIB or Q-BRIDGE-MIB")
        return tables


def _read_password(secret: Secret) -> bytes:
    password = read_secret(secret)
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InputError(f"{secret.path}: an SNMPv3 password must have at least {MIN_PASSWORD_LENGTH} characters")
    return password.encode()


def _walk_table(session: SnmpSession, table_oid: str) -> Iterator[ForwardingEntry]:
    deadline = time.monotonic() + WALK_TIMEOUT_SECONDS
    for row_count, (oid, port) in enumerate(session.getbulk(table_oid)):
        if row_count >= MAX_TABLE_ROWS or time.monotonic() > deadline:
            raise OSError(f"its MAC address table exceeds {MAX_TABLE_ROWS:,} rows or {WALK_TIMEOUT_SECONDS} s")
        index = [int(part) for part in oid.removeprefix(f"{table_oid}.").split(".")]
        if isinstance(port, int) and port > 0 and len(index) >= 6:  # 0 means that the port is not known
            vlan = index[0] if table_oid == DOT1Q_TP_FDB_PORT else None
            yield ForwardingEntry(int.from_bytes(bytes(index[-6:])), vlan, port)


def _get_port_name(session: SnmpSession, port: int) -> str:
    """Return the interface name of a bridge port, or else its number."""
    try:
        interface_index = session.get(f"{DOT1D_BASE_PORT_IF_INDEX}.{port}")
        name = session.get(f"{IF_NAME}.{interface_index}") if isinstance(interface_index, int) else None
    except snmp.NoSuchInstance:
        name = None
    if not isinstance(name, bytes) or not name:
        return str(port)
    return escape_control_characters(name.decode(errors="replace"))[:MAX_PORT_NAME_LENGTH]
