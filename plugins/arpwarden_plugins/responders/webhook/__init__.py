"""The `webhook` responder."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from arpwarden import Event, InputError, Responder, Secret, hookimpl
from arpwarden_plugins.responders.formats import Format, format_event
from arpwarden_plugins.responders.http_endpoint import HttpEndpoint, HttpOptions, HttpStatusError, reject_inline_secret
from arpwarden_plugins.responders.retrying_responder import PermanentDeliveryError, RetryingResponder
from arpwarden_plugins.responders.webhook.signature import build_webhook_headers, read_signing_keys

RETRIED_CLIENT_ERRORS = (408, 425, 429)


class WebhookOptions(HttpOptions):
    format: Format = "json"
    secret: str | Secret | None = None
    retries: Annotated[int, Meta(ge=0, le=10_000)] = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_inline_secret("secret", self.secret)


class WebhookResponder(RetryingResponder):
    """Posts each event to a URL over HTTPS, and spools it during an outage."""

    options: WebhookOptions
    unreported_failure_count = 2  # an isolated 503 is not an incident

    def __init__(self, options: WebhookOptions) -> None:
        super().__init__(options)
        self._endpoint = HttpEndpoint("webhook", options)
        if self._endpoint.is_cleartext_on_network:
            raise InputError("webhook: an attacker can read and drop plain HTTP; use https://, or a loopback address")
        if options.format == "cef":
            self._endpoint.headers["Content-Type"] = "text/plain; charset=utf-8"
        self._signing_keys = read_signing_keys(options.secret) if isinstance(options.secret, Secret) else []
        self.receiver_name = self._endpoint.name
        self.max_retries = options.retries
        self.spool_capacity = options.spool_events
        self.close_timeout_seconds = options.timeout

    def send(self, events: Sequence[Event]) -> None:
        for event in events:
            body = format_event(event, self.options.format).encode()
            try:
                self._endpoint.post(body, build_webhook_headers(body, self._signing_keys))
            except HttpStatusError as error:
                if error.status < 500 and error.status not in RETRIED_CLIENT_ERRORS:
                    raise PermanentDeliveryError(str(error)) from None
                raise

    def disconnect(self) -> None:
        self._endpoint.close()


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return WebhookResponder
