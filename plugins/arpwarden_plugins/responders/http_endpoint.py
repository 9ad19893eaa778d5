"""HTTP client for `webhook` and `alertmanager`. A URL may contain a token, so messages name only its host and port."""

import ssl
from http.client import responses
from ipaddress import ip_address
from typing import Annotated

import urllib3
from msgspec import Meta
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError
from urllib3.util import Url, parse_url

from arpwarden import InputError, Secret, read_secret
from arpwarden_plugins.responders.formats.common import VERSION
from arpwarden_plugins.responders.retrying_responder import TransientDeliveryError
from arpwarden_plugins.responders.tls import TlsOptions, create_tls_context

MAX_DRAINED_RESPONSE_BYTES = 1 << 16


class HttpStatusError(TransientDeliveryError):
    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status} {responses.get(status, '')}".strip())
        self.status = status


class HttpOptions(TlsOptions):
    url: str | Secret | None = None  # required; the default lets `arpwarden plugins` list the options
    authorization: str | Secret | None = None
    timeout: Annotated[float, Meta(gt=0, le=60)] = 5.0
    spool_events: Annotated[int, Meta(ge=10, le=100_000)] = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        reject_inline_secret("authorization", self.authorization)


def reject_inline_secret(option_name: str, value: str | Secret | None) -> None:
    """A secret option's type admits `str` only so that this message replaces a generic type error."""
    if isinstance(value, str):
        raise ValueError(f"'{option_name}' must not be written inline: give {{file: PATH}} or {{credential: NAME}}")


class HttpEndpoint:
    def __init__(self, plugin_name: str, options: HttpOptions, path_suffix: str = "") -> None:
        """Validate `options` and read their secrets, without connecting. `path_suffix` is appended to the URL path."""
        url = _parse_url_option(plugin_name, options.url)
        if url.scheme == "http" and (options.ca_file or options.cert_file):
            raise InputError(f"{plugin_name}: certificates need a 'url' that starts with https://")
        if path_suffix:
            url = url._replace(path=(url.path or "").rstrip("/").removesuffix(path_suffix) + path_suffix)
        self.name = f"{url.scheme}://{url.netloc}"
        self.is_cleartext_on_network = url.scheme == "http" and not _is_loopback(str(url.host))
        self.headers = {"User-Agent": f"arpwarden/{VERSION}", "Content-Type": "application/json"}
        if isinstance(options.authorization, Secret):
            self.headers["Authorization"] = read_secret(options.authorization)
        self._url = url.url
        context = create_tls_context(options) if url.scheme == "https" else None
        # retries=False also disables redirects, which could send events to another host.
        self._pool = urllib3.PoolManager(timeout=options.timeout, retries=False, ssl_context=context)

    def post(self, body: bytes, extra_headers: dict[str, str] | None = None) -> None:
        """Raise `HttpStatusError` if the status is not 2xx, and `TransientDeliveryError` if there is no response."""
        headers = self.headers | (extra_headers or {})
        try:
            response = self._pool.request("POST", self._url, body=body, headers=headers, preload_content=False)
        except HTTPError as error:
            raise TransientDeliveryError(_describe_error(error)) from None
        # The body is not used. Draining a short one keeps the connection reusable.
        length = getattr(response, "length_remaining", None)
        if length is not None and length <= MAX_DRAINED_RESPONSE_BYTES:
            response.drain_conn()
        else:
            response.close()
        response.release_conn()
        if not 200 <= response.status < 300:
            raise HttpStatusError(response.status)

    def close(self) -> None:
        self._pool.clear()


def _parse_url_option(plugin_name: str, value: str | Secret | None) -> Url:
    try:
        url = parse_url(read_secret(value) if isinstance(value, Secret) else value or "")
    except LocationParseError:
        url = Url()
    if url.scheme not in ("https", "http") or not url.host:
        raise InputError(f"{plugin_name}: 'url' must be a URL such as https://soc.example.org")
    if url.auth:
        raise InputError(f"{plugin_name}: 'url' must hold no user or password; use 'authorization'")
    return url


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _describe_error(error: HTTPError) -> str:
    """Return the operating system's message. urllib3's may quote the response, which may echo a secret."""
    cause = error.__cause__ if isinstance(error, NewConnectionError) else error.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"certificate verify failed: {cause.verify_message}"
    if isinstance(cause, TimeoutError):
        return "timed out"
    return getattr(cause, "strerror", None) or "no valid HTTP response"
