"""Secrets that the configuration refers to by file or systemd credential. No error message contains their value."""

import os
from pathlib import Path

from arpwarden.errors import InputError
from arpwarden.plugin.base import Options

# systemd's default credential directory. Using it outside the service lets `arpwarden check` read the same secrets.
CREDENTIAL_STORE = "/etc/credstore"
MAX_SECRET_BYTES = 8192


class Secret(Options):
    """Type of an option that is written as `{file: PATH}` or `{credential: NAME}`. Pass it to `read_secret`."""

    file: Path | None = None
    credential: str | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.credential is None):
            raise ValueError("needs either 'file' or 'credential'")
        if self.credential is not None and ("/" in self.credential or not self.credential):
            raise ValueError("'credential' is a name; use 'file' for a path")

    @property
    def path(self) -> Path:
        """The file that holds the secret."""
        return self.file or Path(os.environ.get("CREDENTIALS_DIRECTORY", CREDENTIAL_STORE), str(self.credential))


def read_secret(secret: Secret) -> str:
    """Return the value of `secret` without surrounding whitespace.

    Raises `InputError` if its file is unreadable or is not one line of printable ASCII of at most 8,192 bytes.
    """
    try:
        with secret.path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        hint = f"; the service needs LoadCredential={secret.credential}" if secret.credential else ""
        raise InputError(f"{secret.path}: {error.strerror}{hint}") from None
    value = text.strip()
    if not (value and value.isascii() and value.isprintable()) or len(text) > MAX_SECRET_BYTES:
        raise InputError(f"{secret.path}: must hold one line of ASCII text, of at most {MAX_SECRET_BYTES:,} bytes")
    return value
