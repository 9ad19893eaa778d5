"""Socket to a syslog receiver. Syslog has no acknowledgements, so failures are detected at the transport layer."""

import errno
import fcntl
import selectors
import socket
import ssl
import termios
import time
from collections.abc import Sequence
from contextlib import suppress

from arpwarden_plugins.responders.syslog.options import SyslogOptions
from arpwarden_plugins.responders.tls import create_tls_context

REJECTION_WAIT_SECONDS = 0.25  # time for the peer to reject a new connection
ACK_POLL_INTERVAL_SECONDS = 0.001


class SyslogConnection:
    def __init__(self, options: SyslogOptions) -> None:
        self._destination = options.destination
        self._timeout_seconds = options.timeout
        self._tls_context = None
        if self._destination.transport == "tls":
            self._tls_context = create_tls_context(options, verify=options.verify is not False)
        self._server_name = options.server_name or options.host
        self._socket: socket.socket | None = None

    def send(self, messages: Sequence[bytes]) -> None:
        """Connect if necessary and send `messages`. After an `OSError`, any of them may or may not have arrived."""
        is_udp = self._destination.transport == "udp"
        if self._socket:
            try:
                self._write(self._socket, messages)
                return
            except OSError as error:
                self.close()
                # Reconnect at once if the receiver has restarted. In UDP, an error means that a datagram was lost.
                if isinstance(error, TimeoutError) or is_udp:
                    raise
        try:
            self._socket = self._connect()
            if self._destination.uses_tcp:
                # TLS 1.3 rejects a client certificate after the handshake, and a proxy may accept and then close.
                self._poll_for_error(self._socket, REJECTION_WAIT_SECONDS)
            self._write(self._socket, messages)
            if is_udp:
                self._poll_for_error(self._socket, REJECTION_WAIT_SECONDS)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if isinstance(self._socket, ssl.SSLSocket):
            with suppress(OSError):  # RFC 5425 requires sending close_notify, but not waiting for the peer's
                self._socket.setblocking(False)
                self._socket.unwrap()
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> socket.socket:
        destination = self._destination
        if destination.transport == "local":
            try:
                return self._open_socket(socket.AF_UNIX, socket.SOCK_DGRAM, destination.address)
            except OSError as error:
                if error.errno != errno.EPROTOTYPE:
                    raise
                return self._open_socket(socket.AF_UNIX, socket.SOCK_STREAM, destination.address)
        if destination.transport == "udp":
            # Prefer IPv4: a UDP connect does not test reachability, and fewer receivers listen on IPv6.
            candidates = socket.getaddrinfo(destination.address, destination.port, type=socket.SOCK_DGRAM)
            family, socket_type, _, _, address = min(candidates, key=lambda candidate: candidate[0] != socket.AF_INET)
            return self._open_socket(family, socket_type, address)
        tcp_socket = socket.create_connection((destination.address, destination.port), self._timeout_seconds)
        if self._tls_context:
            return self._tls_context.wrap_socket(tcp_socket, server_hostname=self._server_name)
        return tcp_socket

    def _open_socket(self, family: int, socket_type: int, address: str | tuple[object, ...]) -> socket.socket:
        connection = socket.socket(family, socket_type)
        try:
            connection.settimeout(self._timeout_seconds)
            connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection

    def _write(self, connection: socket.socket, messages: Sequence[bytes]) -> None:
        self._poll_for_error(connection, 0)  # the first write after the peer has closed would succeed, and be lost
        if connection.type == socket.SOCK_DGRAM:
            for message in messages:
                connection.send(message)
            self._poll_for_error(connection, 0)
            return
        connection.sendall(b"".join(map(self._frame_message, messages)))
        # `sendall` only fills the kernel's buffer. A broken path, or an attacker who drops traffic, shows as no ACK.
        deadline = time.monotonic() + self._timeout_seconds
        while self._destination.uses_tcp and _has_unacknowledged_bytes(connection):
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            self._poll_for_error(connection, ACK_POLL_INTERVAL_SECONDS)

    def _frame_message(self, message: bytes) -> bytes:
        if self._destination.framing == "length":
            return b"%d %b" % (len(message), message)
        return message + b"\n"

    def _poll_for_error(self, connection: socket.socket, seconds: float) -> None:
        """Raise `OSError` if the peer closes or rejects `connection` within `seconds`. Discard any data it sends."""
        deadline = time.monotonic() + seconds
        connection.setblocking(False)
        with selectors.DefaultSelector() as selector:
            selector.register(connection, selectors.EVENT_READ)
            while selector.select(deadline - time.monotonic()):
                with suppress(BlockingIOError, ssl.SSLWantReadError):  # such as after a TLS session ticket
                    if not connection.recv(65536) and connection.type == socket.SOCK_STREAM:
                        raise ConnectionError("the receiver closed the connection")
                if time.monotonic() > deadline + REJECTION_WAIT_SECONDS:  # the peer sends continuously
                    break
        connection.settimeout(self._timeout_seconds)


def _has_unacknowledged_bytes(connection: socket.socket) -> bool:
    try:
        return any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))
    except OSError:  # only Linux supports TIOCOUTQ on sockets
        return False
