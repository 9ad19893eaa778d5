"""Wi-Fi keys. They are passed to tshark without its command line or a file on disk."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import pbkdf2_hmac
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from arpwarden import InputError, Options


class WifiNetwork(Options):
    ssid: str
    passphrase_file: Path

    def read_key(self) -> str:
        """Return the pre-shared key (IEEE 802.11i) in hexadecimal, which needs no escaping for Wireshark."""
        try:
            secret = self.passphrase_file.read_bytes().rstrip(b"\r\n")
        except OSError as error:
            raise InputError(f"{self.passphrase_file}: {error.strerror}") from None
        if re.fullmatch(rb"[0-9a-fA-F]{64}", secret):
            return secret.decode()
        if not re.fullmatch(rb".{8,63}", secret):
            raise InputError(f"{self.passphrase_file}: must be one line of 8 to 63 characters or 64 hexadecimal digits")
        return pbkdf2_hmac("sha1", secret, self.ssid.encode(), 4096, 32).hex()


@contextmanager
def create_profile(keys: Sequence[str]) -> Iterator[tuple[str, list[int]]]:
    """Yield a Wireshark configuration directory with only `keys`, and the file descriptors that tshark must inherit."""
    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory(prefix="arpwarden-"))
        descriptors = []
        if keys:
            # An unlinked file in memory. Some builds of Python lack `os.memfd_create`.
            descriptor = stack.enter_context(TemporaryFile(dir="/dev/shm")).fileno()
            os.write(descriptor, "".join(f'"wpa-psk","{key}"\n' for key in keys).encode())
            Path(directory, "80211_keys").symlink_to(f"/proc/self/fd/{descriptor}")
            descriptors.append(descriptor)
        yield directory, descriptors
