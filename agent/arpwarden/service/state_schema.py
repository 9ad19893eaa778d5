"""The tables of state.db, and the conversion of their rows.

Release 0.1 must be able to use the file after a rollback. It ignores unknown tables and unknown keys in an event, but
it rejects another `user_version`, and discards the whole file for one event with a value that it does not know.
"""

import sqlite3
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from arpwarden.addresses import BROADCAST, ip_text, parse_ip
from arpwarden.bindings.table import Binding, BindingKey, Device, DeviceKey
from arpwarden.events import Event, Severity
from arpwarden.packets import Segment

FORMAT_VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE holdings (segment TEXT, ip TEXT, mac INTEGER, undisputed INTEGER, last_seen INTEGER, owner INTEGER,
    former TEXT, barred TEXT, leased INTEGER, PRIMARY KEY (segment, ip)) WITHOUT ROWID;
CREATE TABLE devices (segment TEXT, mac INTEGER, first_seen INTEGER, last_seen INTEGER, is_router INTEGER,
    PRIMARY KEY (segment, mac)) WITHOUT ROWID;
CREATE TABLE accepted (segment TEXT, ip TEXT, mac INTEGER, PRIMARY KEY (segment, ip)) WITHOUT ROWID;
CREATE TABLE events (number INTEGER PRIMARY KEY, incident TEXT, step TEXT, event TEXT);
CREATE INDEX by_incident ON events (incident);
CREATE TABLE agent (observed INTEGER);
INSERT INTO agent VALUES (0);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Created at the first write, because a file of release 0.1 may be on a read-only disk.
COMPONENT_STATES_SCHEMA = "CREATE TABLE IF NOT EXISTS component_states (name TEXT PRIMARY KEY, state BLOB)"

# SQLite's integrity check covers pages, not the values of cells.
Mac = Annotated[int, msgspec.Meta(ge=0, le=BROADCAST)]
Time = Annotated[int, msgspec.Meta(ge=-1 << 62, le=1 << 62)]
ROW_TYPES: dict[str, Any] = {
    "holdings": tuple[str, str, Mac, Time, Time, Mac | None, str, str, int],
    "devices": tuple[str, Mac, Time, Time, int],
    "accepted": tuple[str, str, Mac],
    "agent": tuple[Time],
    "component_states": tuple[str, bytes],
}

# The values that release 0.1 accepts in an event. The first of each field is stored in place of any other.
LEGACY_VALUES: dict[str, tuple[str | None, ...]] = {
    "kind": ("anomaly", "spoof", "conflict", "changed", "scan", "flood", "new_device", "new_router", "sensor"),
    "event": ("action", "open", "update", "close", "heartbeat"),
    "severity": ("medium", "info", "low", "high", "critical"),
    "owner_trust": (None, "own", "accepted", "inventory", "shared", "learned"),
    "attribution": ("unverified", "corroborated"),
}
OVERRIDES_KEY = "overrides"


class EventHeader(msgspec.Struct):
    """The fields by which events are filtered. They decode several times faster than a whole event."""

    kind: str
    severity: Severity
    time: str
    overrides: dict[str, Any] = msgspec.field(default_factory=dict, name=OVERRIDES_KEY)


HEADER_DECODER = msgspec.json.Decoder(EventHeader)


def encode_event(event: Event) -> str:
    """Encode an event that release 0.1 can read. Values that it does not know go under `OVERRIDES_KEY`."""
    fields = msgspec.to_builtins(event)
    for name, legacy_values in LEGACY_VALUES.items():
        if fields[name] not in legacy_values:
            fields.setdefault(OVERRIDES_KEY, {})[name] = fields[name]
            fields[name] = legacy_values[0]
    return _encode_json(fields)


def decode_event(text: str) -> Event:
    fields = msgspec.json.decode(text, type=dict[str, Any])
    overrides = fields.pop(OVERRIDES_KEY, {})
    return msgspec.convert(fields | overrides, Event)


def decode_header(text: str) -> EventHeader:
    header = HEADER_DECODER.decode(text)
    header.kind = header.overrides.get("kind", header.kind)
    return header


def encode_key(key: BindingKey) -> tuple[str, str]:
    segment, ip = key
    return _encode_json(segment), ip_text(ip)


def encode_binding(key: BindingKey, binding: Binding, owner: int | None, clock: int) -> tuple[object, ...]:
    undisputed = clock - binding.since
    mac_lists = _encode_json(binding.former), _encode_json(binding.barred)
    return *encode_key(key), binding.mac, undisputed, binding.last_seen, owner, *mac_lists, binding.leased


def encode_device(key: DeviceKey, device: Device) -> tuple[object, ...]:
    segment, mac = key
    return _encode_json(segment), mac, device.first_seen, device.last_seen, device.is_router


def read_bindings(connection: sqlite3.Connection) -> dict[BindingKey, Binding]:
    """The clock restarts at zero, so each binding's `since` is negative."""
    return {
        _decode_key(segment, ip): Binding(
            mac, -undisputed, 0, last_seen, owner, _decode_macs(former), _decode_macs(barred), bool(leased)
        )
        for segment, ip, mac, undisputed, last_seen, owner, former, barred, leased in read_rows(connection, "holdings")
    }


def read_devices(connection: sqlite3.Connection) -> dict[DeviceKey, Device]:
    return {
        (_decode_segment(segment), mac): Device(first_seen, last_seen, bool(is_router))
        for segment, mac, first_seen, last_seen, is_router in read_rows(connection, "devices")
    }


def read_accepted(connection: sqlite3.Connection) -> dict[BindingKey, int]:
    return {_decode_key(segment, ip): mac for segment, ip, mac in read_rows(connection, "accepted")}


def read_component_states(connection: sqlite3.Connection) -> dict[str, bytes]:
    has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'component_states'").fetchone()
    return dict(read_rows(connection, "component_states")) if has_table else {}


def read_rows(connection: sqlite3.Connection, table: str) -> Iterator[Any]:
    """Raises `msgspec.ValidationError` for a cell of the wrong type or range."""
    return (msgspec.convert(row, ROW_TYPES[table]) for row in connection.execute(f"SELECT * FROM {table}"))


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _decode_key(segment: str, ip: str) -> BindingKey:
    return _decode_segment(segment), parse_ip(ip)


def _decode_segment(text: str) -> Segment:
    return msgspec.json.decode(text, type=Segment)


def _decode_macs(text: str) -> tuple[int, ...]:
    return msgspec.json.decode(text, type=tuple[Mac, ...])
