"""Sample events, parsers and fault injection that the tests of responders share."""

import json
import re
import resource
import socket
import subprocess
from contextlib import contextmanager

from msgspec.structs import replace

from arpwarden import Context, Event, IncidentKind, incident_kinds
from arpwarden.plugin.registry import PluginConfig
from tests.support.environment import require_programs

INJECTION_TEXT = 'a|b=c \\ src=192.0.2.1\n<0>1 "forged"\r\x00\x1b[2J\x7f\x85\u2028 é\\'
SPOOF = Event(
    sensor="gw-1",
    incident="0123456789abcdef",
    kind="spoof",
    severity="high",
    time="2026-03-04T05:06:07.123456Z",
    frame=1,
    interface="eth0",
    vlan=0,
    segment="eth0",
    ip="192.0.2.1",
    name="gateway",
    suspect_mac="02:00:00:00:00:66",
    suspect_ip="192.0.2.66",
    owner_mac="02:00:00:00:00:01",
    owner_trust="inventory",
    victims=("192.0.2.9",),
    score=0.97,
    reasons=("the owner still answers",),
)
RELEASE_0_1_KINDS = ("spoof", "conflict", "changed", "scan", "flood", "new_device", "new_router", "anomaly", "sensor")
PLUGIN_KIND = IncidentKind(
    name="hl7-replay_v2",
    title="Replayed HL7 session",
    default_severity="high",
    technique="T1557.003",
    rule_id=1_900_001,
    advice="Disconnect the sender.",
    display_filter="tcp.port == 2575",
    retention_priority=1000,
)


def register_kind(monkeypatch, kind):
    """Register `kind` for the duration of one test."""
    monkeypatch.setitem(incident_kinds._registry, kind.name, kind)


def build_event(frame, **changes):
    return replace(SPOOF, frame=frame, **changes)


def create_responder(name, settings):
    return PluginConfig("responder", name, settings).start()


def start_responder(name, settings, state_directory, warnings, **context_fields):
    """`state_directory` is None in a replay. The responder's warnings are appended to `warnings`."""
    responder = create_responder(name, settings)
    responder.start(Context("gw-1", state_directory, warnings.append, **context_fields))
    return responder


def parse_cef(line):
    """Return the header fields as a list, and the extension as a dictionary."""
    *header, extension = line.split("|", 7)
    parts = re.split(r"(?:^| )(\w+)=", extension)[1:]
    assert all(re.fullmatch(r"(?:[^\\=]|\\[\\=nr])*", value) for value in parts[1::2]), line
    escapes = {"n": "\n", "r": "\r"}
    values = (re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), value) for value in parts[1::2])
    return header, dict(zip(parts[::2], values, strict=True))


def flatten_record(record, prefix=""):
    for key, value in record.items():
        if isinstance(value, dict):
            yield from flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def parse_line(line, output_format):
    """Return the fields of a line in any SIEM format, with nested keys joined by dots."""
    return parse_cef(line)[1] if output_format == "cef" else dict(flatten_record(json.loads(line)))


def find_free_port(socket_type=socket.SOCK_STREAM):
    with socket.socket(type=socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def limit_file_size(max_bytes):
    """Make writes fail part of the way through, as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def read_tshark_fields(path, *field_names):
    """Return one tuple of the fields' values for each frame of the capture file."""
    require_programs("tshark")
    command = ["tshark", "-n", "-r", path, "-T", "fields", *(f"-e{name}" for name in field_names)]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    return [tuple(line.split("\t")) for line in process.stdout.splitlines()]
