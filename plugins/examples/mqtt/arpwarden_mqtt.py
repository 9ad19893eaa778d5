"""Example of a notification responder. paho-mqtt maintains the connection on its own thread."""

import re
import ssl
import sys
from pathlib import Path
from threading import Condition
from typing import Annotated, Any

from msgspec import Meta
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from arpwarden import Context, Event, InputError, Options, Responder, hookimpl

ARPWARDEN_API = 1
MAX_QUEUED_EVENTS = 1000  # kept in memory during an outage
ACK_TIMEOUT_SECONDS = 3  # must be shorter than the time that the agent gives a responder to stop


class MqttOptions(Options):
    host: Annotated[str, Meta(min_length=1)]
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    topic: Annotated[str, Meta(pattern="^[^#+]+$")] = "arpwarden"
    tls: bool = True
    ca_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None


class MqttResponder(Responder):
    """Publishes each event as JSON to an MQTT broker."""

    options: MqttOptions

    def __init__(self, options: MqttOptions) -> None:
        """`arpwarden check` runs the constructor too, so it validates `options` and does not connect."""
        super().__init__(options)
        if options.password_file and not options.username:
            raise InputError("mqtt: password_file needs a username")
        if options.ca_file and not options.tls:
            raise InputError("mqtt: ca_file needs tls")
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.max_queued_messages_set(MAX_QUEUED_EVENTS)
        self._client.reconnect_delay_set(max_delay=30)
        self._unacknowledged_count = 0
        self._count_changed = Condition()
        try:
            password = options.password_file.read_text("utf-8-sig").rstrip("\r\n") if options.password_file else None
            if options.tls:
                self._client.tls_set_context(_create_tls_context(options.ca_file))
        except OSError as error:
            raise InputError(f"mqtt: {error.filename or options.ca_file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"mqtt: {options.password_file}: save the file as UTF-8") from None
        self._client.username_pw_set(options.username, password)

    def start(self, context: Context) -> None:
        def on_connect(_client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
            if reason.is_failure:
                context.warn(f"{self.options.host} rejected the connection: {reason}")

        self._client.on_connect = on_connect
        self._client.on_connect_fail = lambda *_: context.warn(f"cannot reach {self.options.host}: {sys.exception()}")
        self._client.on_publish = lambda *_: self._adjust_count(-1)
        self._client.connect_async(self.options.host, self.options.port or (8883 if self.options.tls else 1883))
        self._client.loop_start()

    def handle(self, event: Event) -> None:
        topic = "/".join((self.options.topic, re.sub("[/#+]", "_", event.sensor), event.kind))
        if self._client.is_connected():  # a burst must wait for the broker rather than overflow the queue
            self._wait_for_acknowledgements(max_count=MAX_QUEUED_EVENTS // 2)
        if self._client.publish(topic, event.to_json(), qos=1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            raise ConnectionError(f"{MAX_QUEUED_EVENTS} events are queued for the broker, so new ones are dropped")
        self._adjust_count(+1)

    def close(self) -> None:
        self._wait_for_acknowledgements(max_count=0)
        self._client.disconnect()
        self._client.loop_stop()
        if self._unacknowledged_count:
            raise ConnectionError(f"{self._unacknowledged_count} events did not reach the broker")

    def _wait_for_acknowledgements(self, max_count: int) -> None:
        with self._count_changed:
            self._count_changed.wait_for(lambda: self._unacknowledged_count <= max_count, ACK_TIMEOUT_SECONDS)

    def _adjust_count(self, change: int) -> None:
        with self._count_changed:
            self._unacknowledged_count += change
            self._count_changed.notify()


def _create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    # The default flags depend on the Python version: from 3.13, they reject a CA made by plain `openssl req -x509`.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return MqttResponder
