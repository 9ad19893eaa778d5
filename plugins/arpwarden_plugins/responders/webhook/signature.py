"""Request signatures of the Standard Webhooks specification."""

import hashlib
import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress

from arpwarden import InputError, Secret, read_secret

BASE64_PREFIX = "whsec_"
MIN_KEY_BYTES = 16


def read_signing_keys(secret: Secret) -> list[bytes]:
    """Return each key that a receiver can derive from `secret`.

    A secret without the `whsec_` prefix is the key itself. The Standard Webhooks libraries Base64-decode it all the
    same, so the result of that is a second key.
    """
    text = read_secret(secret)
    if text.startswith(BASE64_PREFIX):
        encoded_key = text.removeprefix(BASE64_PREFIX)
        try:
            keys = [b64decode(encoded_key + "=" * (-len(encoded_key) % 4), validate=True)]
        except ValueError:
            raise InputError(f"{secret.path}: the text after '{BASE64_PREFIX}' must be Base64") from None
    else:
        keys = [text.encode()]
        with suppress(ValueError):  # the libraries reject such a secret too
            keys.append(b64decode(text + "=="))
    if len(keys[0]) < MIN_KEY_BYTES:
        raise InputError(f"{secret.path}: the key must have at least {MIN_KEY_BYTES} bytes")
    return [key for key in keys if key]


def build_webhook_headers(body: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    """The message id is a hash of `body`, so it is the same in each retry and after a restart."""
    message_id = hashlib.sha256(body).hexdigest()[:32]
    timestamp = str(int(time.time()))
    headers = {"webhook-id": message_id, "webhook-timestamp": timestamp}
    if keys:
        signed_content = f"{message_id}.{timestamp}.".encode() + body
        digests = (hmac.digest(key, signed_content, "sha256") for key in keys)
        headers["webhook-signature"] = " ".join(f"v1,{b64encode(digest).decode()}" for digest in digests)
    return headers
