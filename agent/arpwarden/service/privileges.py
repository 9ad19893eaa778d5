"""Checks that the process has the capabilities that its plugins declare."""

import os
import re
from pathlib import Path

from arpwarden.config.loader import Config
from arpwarden.errors import InputError
from arpwarden.service import systemd

CAPABILITY_BITS = {"CAP_NET_ADMIN": 12, "CAP_NET_RAW": 13}


def require_privileges(config: Config) -> None:
    """Raise `InputError` for the first plugin that lacks a capability. An actor in dry-run mode needs none."""
    effective = int(re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0], 16)
    for plugin in config.live_plugins:
        missing = [name for name in plugin.factory.capabilities if not effective >> CAPABILITY_BITS[name] & 1]
        if missing and not getattr(plugin.options, "dry_run", False):
            remedy = _get_remedy(plugin.name)
            raise InputError(f"'{plugin.name}' needs the capability {' and '.join(missing)}: {remedy}")


def _get_remedy(plugin_name: str) -> str:
    if not systemd.is_service_user(os.geteuid()):
        return "grant it, or run as root"
    if plugin_name == "arp_pin":
        return "run `sudo arpwarden pinning on`"
    return "grant it with `systemctl edit arpwarden`"
