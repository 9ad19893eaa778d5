"""The `webhook` responder, against an HTTPS server on loopback."""

import base64
import hmac
import json
import socket
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from arpwarden import InputError
from arpwarden_plugins.responders import retrying_responder
from lab.agent import wait_until
from tests.support.certificates import write_certificates
from tests.support.responders import build_event, create_responder, find_free_port, start_responder
from tests.support.wire import ATTACK, LAPTOP

TOKEN = "never-to-be-logged-0123456789"
BASE64_KEY = base64.b64encode(bytes(range(32))).decode()
CLOSE_CONNECTION = "close connection"
ECHO_REQUEST = "echo request"


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    client_address: tuple


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(Request(self.path, dict(self.headers), body, self.client_address))
        status = self.server.responses.pop(0) if self.server.responses else 200
        if status == ECHO_REQUEST:
            self.wfile.write(self.raw_requestline)
        if status in (CLOSE_CONNECTION, ECHO_REQUEST):
            self.close_connection = True
        else:
            self.wfile.write(f"HTTP/1.1 {status} {TOKEN}\r\nLocation: /moved\r\nContent-Length: 2\r\n\r\nok".encode())


class Receiver(ThreadingHTTPServer):
    def __init__(self, certificates):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.requests = []
        self.responses = []  # for the next requests; then 200
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.pem")
        self.tls.load_cert_chain(certificates / "server.pem", certificates / "server.key")
        self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        self.settings = {"url": f"https://127.0.0.1:{self.server_port}/{TOKEN}", "ca_file": f"{certificates}/ca.pem"}

    @property
    def frame_numbers(self):
        return [json.loads(request.body)["frame"] for request in self.requests]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def receiver(certificates):
    with Receiver(certificates) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def warnings():
    messages = []
    yield messages
    assert TOKEN not in "".join(messages)


@pytest.fixture(autouse=True)
def shorten_retry_delay(monkeypatch):
    monkeypatch.setattr(retrying_responder, "MIN_RETRY_DELAY_SECONDS", 0.001)


@pytest.fixture
def send_events(warnings):
    responders = []

    def send_events(frame_numbers, settings, state_directory=None, **overrides):
        responders.append(start_responder("webhook", settings | overrides, state_directory, warnings))
        for frame in frame_numbers:
            responders[-1].handle(build_event(frame))
        return responders[-1]

    yield send_events
    for responder in responders:
        responder.disconnect()


@pytest.fixture
def send_signed_request(send_events, receiver, tmp_path):
    def send_signed_request(secret):
        (tmp_path / "key").write_text(secret)
        send_events([1], receiver.settings, secret={"file": str(tmp_path / "key")})
        return receiver.requests[-1]

    return send_signed_request


def test_replay_posts_signed_events_on_one_connection(replay, receiver, tmp_path, monkeypatch):
    (tmp_path / "key").write_text(f"\ufeffwhsec_{BASE64_KEY}\r\n")
    (tmp_path / "token").write_text(f"Bearer {TOKEN}\n")
    (tmp_path / "url").write_text(receiver.settings["url"])
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    secrets = {"url": {"file": "url"}, "secret": {"file": "key"}, "authorization": {"credential": "token"}}
    config = json.dumps({"responders": {"webhook": receiver.settings | secrets}})
    result = replay(ATTACK, "--respond", "webhook", config=config)
    assert result.status == 0
    assert result.err == ""
    verifier = Webhook(f"whsec_{BASE64_KEY}")
    assert [verifier.verify(request.body, request.headers) for request in receiver.requests] == result.lines[:-1]
    for request in receiver.requests:
        assert request.path == f"/{TOKEN}"
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        assert request.headers["Content-Type"] == "application/json"
    assert len({request.client_address for request in receiver.requests}) == 1


@pytest.mark.parametrize(
    "secret",
    [f"whsec_{BASE64_KEY}", f"whsec_{BASE64_KEY.rstrip('=')}", BASE64_KEY, "0123456789abcdef" * 4, TOKEN + "x"],
)
def test_standardwebhooks_verifies_with_secret_as_written(send_signed_request, secret):
    request = send_signed_request(secret)
    assert Webhook(secret).verify(request.body, request.headers)["frame"] == 1
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(request.body + b" ", request.headers)


@pytest.mark.parametrize("secret", [BASE64_KEY, "x" * 17])  # the second is not valid Base64
def test_secret_without_prefix_is_still_key_of_first_signature(send_signed_request, secret):
    request = send_signed_request(secret)
    signed_content = "{webhook-id}.{webhook-timestamp}.".format_map(request.headers).encode() + request.body
    expected = "v1," + base64.b64encode(hmac.digest(secret.encode(), signed_content, "sha256")).decode()
    assert request.headers["webhook-signature"].split(" ")[0] == expected
    assert Webhook(secret.encode()).verify(request.body, request.headers)["frame"] == 1


def test_secret_with_prefix_gives_one_signature(send_signed_request):
    request = send_signed_request("whsec_" + base64.b64encode(TOKEN.encode()).decode())
    assert " " not in request.headers["webhook-signature"]
    assert Webhook(TOKEN.encode()).verify(request.body, request.headers)["frame"] == 1


def test_replay_retries_transient_failure(replay, receiver):
    receiver.responses = [503, CLOSE_CONNECTION]
    config = json.dumps({"responders": {"webhook": receiver.settings | {"format": "ecs", "kinds": ["spoof"]}}})
    result = replay(ATTACK, "--respond", "webhook", config=config)
    assert result.status == 0
    assert result.err == ""
    assert len(receiver.requests) == len(result.get_events("spoof")) + 2
    assert len({request.headers["webhook-id"] for request in receiver.requests[:3]}) == 1
    assert json.loads(receiver.requests[0].body)["arpwarden"]["suspect_mac"] == LAPTOP


def test_retries_are_bounded_and_loss_is_reported(receiver, send_events, warnings):
    receiver.responses = [500, 429, ECHO_REQUEST, ECHO_REQUEST]
    responder = send_events([1, 2], receiver.settings, retries=3)
    wait_until(lambda: responder.tick() or 2 in receiver.frame_numbers, description="the second event")
    assert receiver.frame_numbers == [1, 1, 1, 1, 2]
    name = f"https://127.0.0.1:{receiver.server_port}"
    assert warnings == [
        f"cannot send to {name}: no valid HTTP response",
        f"delivery to {name} has resumed; events discarded after failures: 1",
    ]


@pytest.mark.parametrize("status", [307, 400, 401])
def test_client_error_is_not_retried_and_redirect_not_followed(receiver, send_events, warnings, status):
    receiver.responses = [status] * 3
    send_events([1, 2, 3], receiver.settings).close()
    assert receiver.frame_numbers == [1, 2, 3]
    assert len(warnings) == 2
    assert f"HTTP {status}" in warnings[0]
    assert warnings[1].endswith("lost: 3")


def test_events_are_spooled_across_outage_and_restart(receiver, send_events, tmp_path):
    send_events([1, 2], {"url": f"http://127.0.0.1:{find_free_port()}/{TOKEN}"}, tmp_path).close()
    assert TOKEN not in (tmp_path / "spool.jsonl").read_text()
    send_events([3], receiver.settings, tmp_path).close()
    assert receiver.frame_numbers == [1, 2, 3]
    assert list(tmp_path.iterdir()) == []


def test_server_and_client_certificates_are_verified(receiver, certificates, send_events, warnings):
    send_events([1], receiver.settings, ca_file=f"{certificates}/untrusted_ca.pem", retries=0)
    assert "certificate verify failed" in warnings.pop()
    receiver.tls.verify_mode = ssl.CERT_REQUIRED
    send_events([2], receiver.settings, retries=0)
    send_events([3], receiver.settings, cert_file=f"{certificates}/client.pem", key_file=f"{certificates}/client.key")
    assert receiver.frame_numbers == [3]
    assert len(warnings) == 1


def test_host_name_is_verified(receiver, send_events, warnings):
    send_events([1], receiver.settings, url=f"https://localhost:{receiver.server_port}/", retries=0)
    assert "Hostname mismatch" in warnings[0]
    assert receiver.requests == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_timeout_and_refused_connection_are_reported(send_events, warnings, scheme):
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = {"url": f"{scheme}://127.0.0.1:{server.getsockname()[1]}/?key={TOKEN}", "retries": 0}
        send_events([1], settings, timeout=0.1)
    send_events([1], settings)
    assert [warning.rpartition(": ")[2] for warning in warnings] == ["timed out", "Connection refused"]


@pytest.mark.parametrize(
    ("settings", "content", "message"),
    [
        ({"url": None}, "", "must be a URL"),
        ({"url": f"soc.example.org/{TOKEN}"}, "", "must be a URL"),
        ({"url": {"file": "s"}}, f"https://soc.example.org:{TOKEN}/", "must be a URL"),
        ({"url": f"http://soc.example.org/{TOKEN}"}, "", "plain HTTP"),
        ({"url": f"https://user:{TOKEN}@soc.example.org"}, "", "no user or password"),
        ({"url": "http://[::1]/", "ca_file": "s"}, "", "certificates need"),
        ({"secret": TOKEN}, "", "not be written inline"),
        ({"authorization": TOKEN}, "", "not be written inline"),
        ({"secret": {}}, "", "either 'file' or 'credential'"),
        ({"secret": {"credential": "a/b"}}, "", "is a name"),
        ({"secret": {"credential": "absent"}}, "", "LoadCredential=absent"),
        ({"secret": {"file": "s"}}, "short", "at least 16 bytes"),
        ({"secret": {"file": "s"}}, f"whsec_{TOKEN}", "Base64"),
        ({"authorization": {"file": "s"}}, f"{TOKEN}\nOther: header", "one line"),
        ({"authorization": {"file": "s"}}, "\n", "one line"),
    ],
)
def test_invalid_settings_are_rejected_offline_without_secret(tmp_path, monkeypatch, settings, content, message):
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was used"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "s").write_text(content)
    with pytest.raises(InputError, match=message) as caught:
        create_responder("webhook", {"url": "https://soc.example.org"} | settings)
    assert TOKEN not in str(caught.value)
