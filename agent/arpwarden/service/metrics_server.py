"""HTTP server for the metrics. It can listen on an untrusted network, so its connections are limited."""

import logging
import socket
from socketserver import TCPServer, ThreadingMixIn
from threading import BoundedSemaphore, Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, make_wsgi_app

# prometheus_client's own server keeps a thread for each idle connection, which would use up the unit's TasksMax.
MAX_CONNECTIONS = 16
IDLE_TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


class RequestHandler(WSGIRequestHandler):
    timeout = IDLE_TIMEOUT_SECONDS

    def log_message(self, format: str, *args: Any) -> None:
        """Do not log requests."""


class MetricsServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 2 * MAX_CONNECTIONS

    def __init__(self, ip: str, port: int, registry: CollectorRegistry) -> None:
        """Serve `registry` on a new thread until `close`. Raises `OSError` if the address cannot be bound."""
        self.address_family = socket.AF_INET6 if ":" in ip else socket.AF_INET
        self._connection_slots = BoundedSemaphore(MAX_CONNECTIONS)
        super().__init__((ip, port), RequestHandler)
        self.set_app(make_wsgi_app(registry))
        Thread(target=self.serve_forever, name="metrics", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def server_bind(self) -> None:
        """Skip the reverse DNS lookup of `HTTPServer`, which would block the detection loop."""
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connection_slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connection_slots.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.debug("metrics request from %s failed", client_address[0], exc_info=True)
