"""Options of the `syslog` responder, and the defaults that depend on its transport."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from arpwarden_plugins.responders.formats import Format
from arpwarden_plugins.responders.tls import TlsOptions

Transport = Literal["local", "udp", "tcp", "tls"]
HeaderFormat = Literal["rfc5424", "rfc3164"]
Framing = Literal["length", "newline"]
Facility = Literal[
    "user", "daemon", "auth", "authpriv", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"
]

# A datagram should not be fragmented, and rsyslog truncates a message at 8,096 bytes by default.
DEFAULT_MAX_BYTES = {"local": 2048, "udp": 1024, "tcp": 8000, "tls": 8000}
MIN_BYTES_BY_BODY = {"eve": 2048, "ecs": 2048}  # these embed the native event
TRANSPORTS_BY_OPTION = {
    "path": ("local",),
    "framing": ("tcp", "tls"),
    **dict.fromkeys(("host", "port"), ("udp", "tcp", "tls")),
    **dict.fromkeys(("verify", "ca_file", "cert_file", "key_file", "server_name"), ("tls",)),
}


class Destination(NamedTuple):
    """The receiver's address and message format, with all defaults applied."""

    transport: Transport
    address: str  # a host, or the path of the local socket
    port: int
    format: HeaderFormat
    framing: Framing
    max_bytes: int

    @property
    def uses_tcp(self) -> bool:
        return self.transport in ("tcp", "tls")

    def __str__(self) -> str:
        return self.address if self.transport == "local" else f"{self.address} ({self.transport} port {self.port})"


class SyslogOptions(TlsOptions):
    host: str | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    transport: Transport | None = None
    path: Path | None = None
    format: HeaderFormat | None = None
    body: Format = "json"
    framing: Framing | None = None
    facility: Facility = "daemon"
    verify: bool | None = None
    server_name: str | None = None
    max_bytes: Annotated[int, Meta(ge=1024, le=65000)] | None = None
    spool_events: Annotated[int, Meta(ge=10, le=100_000)] = 5000
    timeout: Annotated[float, Meta(gt=0, le=60)] = 5.0

    def __post_init__(self) -> None:
        # Rejected rather than ignored: a user who sets a certificate expects an encrypted connection.
        transport = self.destination.transport
        for option_name, transports in TRANSPORTS_BY_OPTION.items():
            if getattr(self, option_name) is not None and transport not in transports:
                raise ValueError(f"'{option_name}' does not apply to transport '{transport}'")
        if transport != "local" and self.host is None:
            raise ValueError(f"transport '{transport}' needs a 'host'")
        super().__post_init__()
        min_bytes = MIN_BYTES_BY_BODY.get(self.body, 0)
        if self.destination.max_bytes < min_bytes:
            raise ValueError(f"body '{self.body}' needs a 'max_bytes' of at least {min_bytes}")
        if self.ca_file and self.verify is False:
            raise ValueError("'ca_file' has no effect with 'verify: false'")
        for host in (self.host, self.server_name):
            if host is not None and not _is_valid_host(host):
                raise ValueError(f"{host!r} is not a host name or address")

    @property
    def destination(self) -> Destination:
        transport = self.transport or ("local" if self.host is None else "tls")
        # journald and rsyslog's local socket parse only RFC 3164.
        header_format = self.format or ("rfc3164" if transport == "local" else "rfc5424")
        uses_length_framing = transport == "tls" or (transport == "tcp" and header_format == "rfc5424")
        return Destination(
            transport=transport,
            address=self.host or str(self.path or "/dev/log"),
            port=self.port or (6514 if transport == "tls" else 514),
            format=header_format,
            framing=self.framing or ("length" if uses_length_framing else "newline"),
            max_bytes=self.max_bytes or max(DEFAULT_MAX_BYTES[transport], MIN_BYTES_BY_BODY.get(self.body, 0)),
        )


def _is_valid_host(text: str) -> bool:
    try:
        text.encode("idna")
    except UnicodeError:
        return False
    # A single colon separates a port; an IPv6 address has at least two.
    return bool(text) and text.isprintable() and text.count(":") != 1 and not set(text) & set(" /[]")
