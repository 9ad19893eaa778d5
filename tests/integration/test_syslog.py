"""The `syslog` responder, against rsyslogd and raw sockets."""

import json
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from itertools import product

import pytest

from arpwarden import InputError
from arpwarden_plugins.responders.formats.cef import format_cef
from arpwarden_plugins.responders.spool import Spool
from arpwarden_plugins.responders.syslog.connection import SyslogConnection
from arpwarden_plugins.responders.syslog.message import build_message
from arpwarden_plugins.responders.syslog.options import SyslogOptions
from lab.agent import wait_until
from tests.support.certificates import write_certificates
from tests.support.environment import ROOT
from tests.support.responders import INJECTION_TEXT, SPOOF, build_event, create_responder, start_responder
from tests.support.rsyslog import Rsyslog

TRANSPORTS = ("local", "udp", "tcp", "tls")
KILLED_RESPONDER_SCRIPT = """
import json, os, pathlib, signal, sys
from tests.support.responders import build_event, start_responder

responder = start_responder("syslog", json.loads(sys.argv[1]), pathlib.Path(sys.argv[2]), [])
for frame in range(3):
    responder.handle(build_event(frame))
    responder.tick()
os.kill(os.getpid(), signal.SIGKILL)
"""


def get_frame_numbers(records):
    return [json.loads(record["msg"])["frame"] for record in records]


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def state_directory(tmp_path):
    return tmp_path / "state" / "syslog"


@pytest.fixture
def start_syslog(state_directory, warnings):
    responders = []

    def start_syslog(settings, directory=state_directory, **overrides):
        responders.append(start_responder("syslog", settings | overrides, directory, warnings))
        return responders[-1]

    yield start_syslog
    for responder in responders:
        responder.disconnect()


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def create_rsyslog(tmp_path_factory, certificates):
    with ExitStack() as stack:

        def create_rsyslog(transport, running=True, **options):
            server = stack.enter_context(
                Rsyslog(tmp_path_factory.mktemp("rsyslog"), transport, certificates, **options)
            )
            if running:
                server.start()
            return server

        yield create_rsyslog


@pytest.fixture
def listener():
    """A TCP server socket that reads only when the test does, and the settings that point at it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(5)
        yield server, {"transport": "tcp", "host": "127.0.0.1", "port": server.getsockname()[1]}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_rsyslog_parses_every_format_without_injection(
    create_rsyslog, start_syslog, state_directory, warnings, transport
):
    server = create_rsyslog(transport)
    event = build_event(1, name=INJECTION_TEXT, sensor="gw 1\n")
    header_formats = ["rfc3164"] if transport == "local" else ["rfc3164", "rfc5424"]
    for count, (header_format, body) in enumerate(product(header_formats, ("json", "cef")), 1):
        responder = start_syslog(server.settings, format=header_format, body=body, facility="local4", max_bytes=2048)
        responder.handle(event)
        responder.close()
        [record] = server.wait_for_records(count)[count - 1 :]
        assert record["pri"] == "163"
        assert record["programname"] == "arpwarden"
        assert record["protocol-version"] == ("1" if header_format == "rfc5424" else "0")
        if transport != "local":
            assert record["hostname"] == "gw_1"
        if body == "json":
            assert json.loads(record["msg"]) == json.loads(event.to_json())
        else:
            assert record["msg"].lstrip() == format_cef(event)
    assert warnings == []
    assert not state_directory.parent.exists()


def test_msgid_of_long_plugin_kind_is_truncated_to_32_characters(create_rsyslog, start_syslog):
    server = create_rsyslog("tcp")
    start_syslog(server.settings).handle(build_event(1, kind="k" * 64))
    [record] = server.wait_for_records(1)
    assert record["msgid"] == "k" * 32
    assert json.loads(record["msg"])["kind"] == "k" * 64


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_no_event_is_lost_during_restart_or_outage(create_rsyslog, start_syslog, state_directory, warnings, transport):
    server = create_rsyslog(transport)
    responder = start_syslog(server.settings)
    responder.handle(build_event(0))
    server.wait_for_records(1)
    responder.tick()
    server.stop()
    server.start()
    responder.handle(build_event(1))
    assert get_frame_numbers(server.wait_for_records(2)) == [0, 1]
    assert warnings == []
    assert not state_directory.exists()

    server.stop()
    for frame in range(2, 50):
        responder.handle(build_event(frame))
    responder.tick()
    server.start()
    wait_until(lambda: responder.tick() or not any(state_directory.iterdir()), description="an empty spool")
    assert get_frame_numbers(server.wait_for_records(50)) == list(range(50))
    assert len(warnings) == 1
    assert warnings[0].startswith("cannot send to")


def test_spool_survives_sigkill_and_partial_line(create_rsyslog, start_syslog, state_directory, warnings):
    server = create_rsyslog("tcp", running=False)
    command = [sys.executable, "-c", KILLED_RESPONDER_SCRIPT, json.dumps(server.settings), state_directory]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL
    spool_path = state_directory / "spool.jsonl"
    assert spool_path.stat().st_mode & 0o777 == 0o600
    with spool_path.open("a") as file:
        file.write('{"event":"op')
    start_syslog(server.settings).handle(build_event(3))
    server.start()
    start_syslog(server.settings).handle(build_event(4))
    assert get_frame_numbers(server.wait_for_records(5)) == [0, 1, 2, 3, 4]
    assert [warning[-7:] for warning in warnings if "corrupt" in warning] == ["lost: 1"]


def test_full_spool_keeps_spoofs_and_reports_loss_after_restart(create_rsyslog, start_syslog, warnings):
    server = create_rsyslog("tcp", running=False)
    responder = start_syslog(server.settings, spool_events=10)
    for frame in range(40):
        responder.handle(build_event(frame, kind="spoof" if frame < 5 else "scan"))
    responder.tick()
    assert sum("spool is full" in warning for warning in warnings) == 1
    server.start()
    start_syslog(server.settings)
    assert get_frame_numbers(server.wait_for_records(10)) == [*range(5), *range(35, 40)]
    assert warnings[-1].endswith("dropped from the full spool: 30")


def test_burst_to_slow_receiver_is_spooled_without_blocking(start_syslog, state_directory, tmp_path, monkeypatch):
    """Each send takes 50 ms on a simulated clock: delivering these one by one would outlast the agent's stop."""
    sent_messages = []

    def send_slowly(_connection, messages):
        sent_messages.extend(messages)

    monkeypatch.setattr(SyslogConnection, "send", send_slowly)
    monkeypatch.setattr("time.monotonic", lambda: 0.05 * len(sent_messages))
    responder = start_syslog({"path": str(tmp_path / "log")})
    for frame in range(1500):
        responder.handle(build_event(frame))
    assert len(sent_messages) <= 11
    responder.close()
    sent_frames = [json.loads(message.partition(b": ")[2])["frame"] for message in sent_messages]
    spooled_frames = [event.frame for event in Spool(state_directory, 5000, pytest.fail).events]
    assert sent_frames + spooled_frames == list(range(1500))


def test_tls_rejects_unverifiable_server(create_rsyslog, start_syslog, certificates, warnings):
    server = create_rsyslog("tls")
    untrusted_ca = str(certificates / "untrusted_ca.pem")
    for overrides in ({"ca_file": None}, {"ca_file": untrusted_ca}, {"server_name": "other.test"}):
        start_syslog(server.settings | overrides, directory=None).handle(build_event(0))
        assert "certificate verify failed" in warnings.pop()
    start_syslog(server.settings, server_name="server.test").handle(build_event(1))
    start_syslog(server.settings, ca_file=None, verify=False).handle(build_event(2))
    assert get_frame_numbers(server.wait_for_records(2)) == [1, 2]
    assert warnings == []


def test_events_are_spooled_until_client_certificate_is_accepted(create_rsyslog, start_syslog, certificates, warnings):
    def get_identity(name):
        return {"cert_file": str(certificates / f"{name}.pem"), "key_file": str(certificates / f"{name}.key")}

    server = create_rsyslog("tls", auth_mode="x509/certvalid")
    for frame, settings in enumerate(({}, get_identity("untrusted_client"), get_identity("client"))):
        responder = start_syslog(server.settings | settings)
        responder.handle(build_event(frame))
        responder.close()
    assert get_frame_numbers(server.wait_for_records(3)) == [0, 1, 2]
    assert len(warnings) == 2


@pytest.mark.parametrize(
    ("overrides", "template"),
    [({}, b"%(size)d %(text)b"), ({"format": "rfc3164"}, b"%(text)b\n"), ({"framing": "newline"}, b"%(text)b\n")],
)
def test_tcp_framing(listener, start_syslog, overrides, template):
    server, settings = listener
    responder = start_syslog(settings | overrides, body="cef")
    event = build_event(1, name=INJECTION_TEXT)
    for _ in range(3):
        responder.handle(event)
    responder.close()
    message = build_message(event, responder.options, "")
    with server.accept()[0] as peer, peer.makefile("rb") as stream:
        assert stream.read() == 3 * (template % {b"size": len(message), b"text": message})
    assert message.decode().isprintable()


def test_local_socket_can_be_stream(tmp_path, start_syslog):
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as server:
        start_syslog({"path": str(tmp_path / "s")}).handle(SPOOF)
        with server.accept()[0] as peer:
            assert re.fullmatch(rb"<27>Mar  [34] \d\d:\d\d:07 arpwarden: \{.*\}\n", peer.recv(4096))


def test_unacknowledged_events_stay_in_spool(listener, start_syslog, state_directory, warnings):
    server, settings = listener
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    responder = start_syslog(settings, timeout=0.3)
    for frame in range(30):
        responder.handle(build_event(frame))
        responder.tick()
    assert len(warnings) == 1
    assert warnings[0].endswith("timed out")
    first_spooled_frame = Spool(state_directory, 100, warnings.append).events[0].frame
    with server.accept()[0] as peer:
        assert 0 < first_spooled_frame <= peer.recv(1 << 20).count(b"}")


def test_unanswered_tls_handshake_times_out(listener, start_syslog, warnings):
    start_syslog(listener[1], transport="tls", timeout=0.2)
    assert "timed out" in warnings[0]


def test_replay_writes_no_spool_and_reports_lost_events(start_syslog, warnings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    responder = start_syslog({"path": str(tmp_path / "absent")}, directory=None, spool_events=10)
    for frame in range(25):
        responder.handle(build_event(frame))
    responder.close()
    assert warnings[-1].endswith("are lost: 25")
    assert list(tmp_path.iterdir()) == []


def test_constructor_is_offline_and_defaults_to_tls(monkeypatch):
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was used"))
    explicit_settings = {"host": "siem.example.org", "port": 6514, "transport": "tls", "format": "rfc5424"}
    expected = create_responder("syslog", explicit_settings).options.destination
    assert create_responder("syslog", {"host": "siem.example.org"}).options.destination == expected
    local_destination = create_responder("syslog", {}).options.destination
    assert local_destination.transport == "local"
    assert local_destination.address == "/dev/log"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": None, "transport": "tcp"}, "needs a 'host'"),
        ({"host": "127.0.0.1:514"}, "not a host"),
        ({"host": "a..b"}, "not a host"),
        ({"path": "log"}, "'path' does not apply"),
        ({"transport": "tcp", "ca_file": "ca.pem"}, "'ca_file' does not apply"),
        ({"verify": False, "ca_file": "ca.pem"}, "no effect"),
        ({"key_file": "client.key"}, "needs a 'cert_file'"),
        ({"ca_file": "absent.pem"}, "absent.pem: No such file"),
        ({"ca_file": "ca.key"}, "not a certificate"),
        ({"cert_file": "client.pem", "key_file": "server.key"}, "its matching key"),
    ],
)
def test_invalid_settings_are_rejected(certificates, monkeypatch, settings, message):
    monkeypatch.chdir(certificates)
    with pytest.raises(InputError, match=message):
        create_responder("syslog", {"host": "127.0.0.1"} | settings)


def test_manual_lists_every_option():
    manual = (ROOT / "docs" / "responders.md").read_text()
    assert [name for name in SyslogOptions.__struct_fields__ if f"| `{name}` |" not in manual] == []
