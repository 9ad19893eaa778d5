import socket
from contextlib import ExitStack, closing

import pytest
import urllib3
from prometheus_client import CollectorRegistry, Gauge

from arpwarden import InputError
from arpwarden.config.loader import load_config
from arpwarden.service.metrics_server import MAX_CONNECTIONS, MetricsServer, RequestHandler
from lab.agent import wait_until


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(socket, "gethostbyaddr", lambda *_: pytest.fail("a reverse DNS lookup was made"))
    registry = CollectorRegistry()
    Gauge("sample", "A sample.", registry=registry).set(7)
    with closing(MetricsServer("127.0.0.1", 0, registry)) as server:
        yield server


def fetch_metrics(server):
    """Return None if the server closes the connection."""
    with urllib3.PoolManager(retries=False, timeout=10) as pool:
        try:
            return pool.request("GET", f"http://127.0.0.1:{server.server_port}/metrics").data
        except urllib3.exceptions.ProtocolError:
            return None


def test_connections_above_limit_are_closed(server, monkeypatch):
    monkeypatch.setattr(RequestHandler, "timeout", 60)
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection(server.server_address))
        assert fetch_metrics(server) is None
    assert b"sample 7.0" in wait_until(lambda: fetch_metrics(server))


def test_idle_connection_is_closed_without_traceback(server, monkeypatch, capsys):
    monkeypatch.setattr(RequestHandler, "timeout", 0.05)
    with socket.create_connection(server.server_address, timeout=10) as connection:
        assert connection.recv(1) == b""
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("health", "message"),
    [
        ("{metrics_address: 192.0.2.4}", "needs a 'metrics_port'"),
        ("{metrics_port: 9742, metrics_address: '192.0.2.4:9742'}", "must be an IP address"),
        ("{metrics_port: 9742, metrics_address: gateway}", "must be an IP address"),
    ],
)
def test_invalid_metrics_address_is_rejected(tmp_path, health, message):
    (tmp_path / "site.yaml").write_text(f"health: {health}")
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "site.yaml")
