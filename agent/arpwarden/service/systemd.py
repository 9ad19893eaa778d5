"""Integration with systemd: status notifications from the agent, and control of its unit from root's commands."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from arpwarden.errors import InputError, escape_control_characters

SERVICE_NAME = "arpwarden"  # of the unit, its user and the program
# The properties that determine which files and sockets the service can use.
SANDBOX_PROPERTIES = (
    *("User", "Group", "SupplementaryGroups", "AmbientCapabilities", "UMask", "Environment"),
    *("ProtectSystem", "ProtectHome", "PrivateTmp", "ReadWritePaths", "RestrictAddressFamilies"),
    *("StateDirectory", "StateDirectoryMode", "LogsDirectory", "LogsDirectoryMode"),
)


class Notifier:
    """Implements sd_notify(3). Outside systemd it does nothing."""

    def __enter__(self) -> Self:
        address = os.environ.pop("NOTIFY_SOCKET", "")  # child processes must not inherit it
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def send_status(self, status_line: str) -> None:
        """Report readiness, and reset the watchdog."""
        self._send(f"READY=1\nWATCHDOG=1\nSTATUS={escape_control_characters(status_line)}")

    def send_stopping(self) -> None:
        self._send("STOPPING=1\nSTATUS=")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError):  # if the socket's buffer is full, the next status replaces this one
                self._socket.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)


def is_installed() -> bool:
    return Path("/run/systemd/system").is_dir() and get_property("LoadState") == "loaded"


def is_service_user(user_id: int) -> bool:
    try:
        return pwd.getpwnam(SERVICE_NAME).pw_uid == user_id
    except KeyError:
        return False


def can_run_commands() -> bool:
    """Whether `run_confined` can work."""
    return is_installed() and get_property("User") == SERVICE_NAME


def run_confined(arguments: Sequence[str]) -> int:
    """Run an arpwarden command with the service's user, capabilities, credentials and view of the file system.

    Return 0 if it succeeded, and otherwise 2. Its output passes through files, because `systemd-run --pipe` requires
    D-Bus, which a minimal system lacks.
    """
    properties = run_systemctl("show", f"--property={','.join(SANDBOX_PROPERTIES)}", SERVICE_NAME).splitlines()
    credentials = re.findall(r"^(?:Load|Set|Import)Credential\w*=.*", run_systemctl("cat", SERVICE_NAME), re.MULTILINE)
    options = [f"--property={line}" for line in (*properties, *credentials) if not line.endswith("=")]
    program = shutil.which(SERVICE_NAME, path="/usr/local/bin:/usr/bin") or SERVICE_NAME
    with NamedTemporaryFile("r", dir="/run") as stdout, NamedTemporaryFile("r", dir="/run") as stderr:
        options += [f"--property=StandardOutput=file:{stdout.name}", f"--property=StandardError=file:{stderr.name}"]
        command = ["systemd-run", "--quiet", "--collect", "--service-type=oneshot", *options, program, *arguments]
        result = subprocess.run(command, stderr=subprocess.PIPE, text=True)
        sys.stdout.write(stdout.read())
        sys.stderr.write(stderr.read() or result.stderr)  # the latter explains why the command could not start
    return 2 if result.returncode else 0


def get_property(name: str) -> str:
    return run_systemctl("show", "--value", f"--property={name}", SERVICE_NAME).strip()


def run_systemctl(*arguments: str) -> str:
    """Return the standard output, or raise `InputError`."""
    result = subprocess.run(["systemctl", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise InputError(f"`systemctl {' '.join(arguments)}` failed; see `journalctl -u {SERVICE_NAME}`")
    return result.stdout
