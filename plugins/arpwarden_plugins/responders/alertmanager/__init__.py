"""The `alertmanager` responder.

Alertmanager keeps alerts in memory only, and resolves one that is not repeated within its `resolve_timeout`. The alerts
of all open incidents are therefore posted again at intervals, which also restores them after it restarts.
"""

import json
import time
from collections.abc import Sequence

from urllib3.util import make_headers

from arpwarden import Event, InputError, Responder, Secret, hookimpl, read_secret
from arpwarden_plugins.responders.alertmanager.alerts import AlertBatch, PostableAlert
from arpwarden_plugins.responders.http_endpoint import HttpEndpoint, HttpOptions, reject_inline_secret
from arpwarden_plugins.responders.retrying_responder import DeliveryError, RetryingResponder

API_PATH = "/api/v2/alerts"
REFRESH_INTERVAL_SECONDS = 30
MAX_ALERTS_PER_REQUEST = 200


class AlertmanagerOptions(HttpOptions):
    username: str | None = None
    password: str | Secret | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_inline_secret("password", self.password)
        if (self.username is None) != (self.password is None):
            raise ValueError("'username' and 'password' must be given together")
        if self.username and self.authorization:
            raise ValueError("give either 'username' and 'password', or 'authorization'")


class AlertmanagerResponder(RetryingResponder):
    """Keeps one Alertmanager alert firing for each open incident."""

    options: AlertmanagerOptions
    unreported_failure_count = 2  # a quick restart of Alertmanager is not an incident

    def __init__(self, options: AlertmanagerOptions) -> None:
        super().__init__(options)
        self._endpoint = HttpEndpoint("alertmanager", options, API_PATH)
        if self._endpoint.is_cleartext_on_network and (options.password or options.authorization):
            raise InputError("alertmanager: credentials need a 'url' with https://, or a loopback address")
        if isinstance(options.password, Secret):
            credentials = f"{options.username}:{read_secret(options.password)}"
            headers = make_headers(basic_auth=credentials, basic_auth_encoding="utf-8")
            self._endpoint.headers["Authorization"] = headers["authorization"]
        self._firing_alerts: dict[str, PostableAlert] = {}  # by incident id, as last delivered
        self._next_refresh_time = 0.0
        self.receiver_name = self._endpoint.name
        self.spool_capacity = options.spool_events
        self.batch_size = options.spool_events  # `send` must see all spooled events of an incident together
        self.close_timeout_seconds = options.timeout

    def handle(self, event: Event) -> None:
        if event.event != "heartbeat":
            super().handle(event)

    def is_send_due(self) -> bool:
        return time.monotonic() >= self._next_refresh_time

    def send(self, events: Sequence[Event]) -> None:
        """No failure is permanent: after a wrong password or URL is corrected, the alerts are still needed."""
        batch = AlertBatch(self._firing_alerts)
        for event in events:
            batch.apply_event(event)
        is_refresh = self.is_send_due()
        if is_refresh:
            get_open_incidents = self.context.get_open_incidents
            batch.refresh_alerts(get_open_incidents() if get_open_incidents else None)
        alerts = batch.list_alerts()
        try:
            if alerts or is_refresh:
                self._post_alerts(alerts)
        except DeliveryError:
            self._next_refresh_time = 0.0  # Alertmanager may be restarting
            raise
        self._firing_alerts = batch.firing_alerts
        if is_refresh:
            self._next_refresh_time = time.monotonic() + REFRESH_INTERVAL_SECONDS

    def disconnect(self) -> None:
        self._endpoint.close()

    def _post_alerts(self, alerts: Sequence[PostableAlert]) -> None:
        """An empty list is posted too, which tests the connection and the credentials."""
        for start in range(0, len(alerts) or 1, MAX_ALERTS_PER_REQUEST):
            self._endpoint.post(json.dumps(alerts[start : start + MAX_ALERTS_PER_REQUEST]).encode())


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return AlertmanagerResponder
