"""The `syslog` responder."""

from collections.abc import Sequence

from arpwarden import Event, Responder, hookimpl
from arpwarden_plugins.responders.retrying_responder import RetryingResponder, TransientDeliveryError
from arpwarden_plugins.responders.syslog.connection import SyslogConnection
from arpwarden_plugins.responders.syslog.message import build_message
from arpwarden_plugins.responders.syslog.options import SyslogOptions

TCP_BATCH_SIZE = 32  # messages that share one wait for a TCP acknowledgement


class SyslogResponder(RetryingResponder):
    """Sends each event to the local syslog or to a collector, and spools it during an outage."""

    options: SyslogOptions

    def __init__(self, options: SyslogOptions) -> None:
        super().__init__(options)
        self._connection = SyslogConnection(options)
        self.receiver_name = str(options.destination)
        self.batch_size = TCP_BATCH_SIZE if options.destination.uses_tcp else 1
        self.spool_capacity = options.spool_events
        self.close_timeout_seconds = options.timeout

    def send(self, events: Sequence[Event]) -> None:
        try:  # connects even if `events` is empty, so that a wrong address is reported before an attack
            self._connection.send([build_message(event, self.options, self.context.sensor) for event in events])
        except OSError as error:
            caveat = "; earlier datagrams may be lost" if self.options.destination.transport == "udp" else ""
            raise TransientDeliveryError(f"{error.strerror or error}{caveat}") from None

    def disconnect(self) -> None:
        self._connection.close()


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return SyslogResponder
