"""Changes the mode of actors in the systemd service, together with the capability that they need."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from arpwarden.config.loader import SERVICE_CONFIG, Config, get_override_directory, load_config
from arpwarden.config.yaml_loader import read_yaml
from arpwarden.errors import InputError
from arpwarden.plugin.base import Actor
from arpwarden.plugin.registry import get_plugin_classes
from arpwarden.service import systemd
from arpwarden.service.control_messages import HandoverRequest
from arpwarden.service.control_socket import send_request

OVERRIDE_PATH = get_override_directory(SERVICE_CONFIG) / "zz-pinning.yaml"  # sorts last, so it overrides the others
DROP_IN_PATH = Path(f"/etc/systemd/system/{systemd.SERVICE_NAME}.service.d/pinning.conf")
FILE_HEADER = "# Written by `arpwarden pinning`.\n"
DROP_IN = f"{FILE_HEADER}[Service]\nAmbientCapabilities=CAP_NET_ADMIN\nCapabilityBoundingSet=CAP_NET_ADMIN\n"
SETTINGS_BY_MODE = {"on": {"dry_run": False}, "dry-run": {"dry_run": True}, "off": False}


def set_actor_mode(names: Sequence[str], mode: str) -> bool:
    """Apply a key of `SETTINGS_BY_MODE` to the responders `names`. Return whether the service is running."""
    if not systemd.is_installed():
        raise InputError(f"the systemd service is not installed; add {', '.join(names)} to `responders` instead")
    if os.geteuid() != 0:
        raise InputError("changing the service requires root; use sudo")
    os.umask(0o022)
    for name in names:
        _require_actor(name)
    config = _write_override(names, mode)  # first, so that an invalid configuration leaves the agent running
    needs_capability = any(
        "CAP_NET_ADMIN" in responder.factory.capabilities and not getattr(responder.options, "dry_run", False)
        for responder in config.responders.values()
    )
    state = systemd.get_property("ActiveState")
    if state == "active" and needs_capability == DROP_IN_PATH.exists():
        systemd.run_systemctl("reload", systemd.SERVICE_NAME)
        return True
    # A process cannot gain a capability, so the agent restarts, and its successor resumes the open incidents.
    with suppress(InputError):
        send_request(config.state_dir, HandoverRequest())
    systemd.run_systemctl("stop", systemd.SERVICE_NAME)  # while it still has the capability to undo its actions
    _write_or_delete(DROP_IN_PATH, DROP_IN if needs_capability else None)
    systemd.run_systemctl("daemon-reload")
    if state != "inactive":
        systemd.run_systemctl("start", systemd.SERVICE_NAME)
    return state != "inactive"


def _require_actor(name: str) -> None:
    """`name` is a plugin, or an instance in the configuration. An invalid configuration may be about to be repaired."""
    with suppress(InputError):
        if responder := load_config(SERVICE_CONFIG).responders.get(name):
            name = responder.plugin
    if name not in _read_override() and not issubclass(get_plugin_classes(name).get("responder", object), Actor):
        raise InputError(f"'{name}' is not an actor; set it under `responders` in the configuration")


def _write_override(names: Sequence[str], mode: str) -> Config:
    """Update the override file, and return the resulting configuration. On an error, restore the file."""
    previous_text = OVERRIDE_PATH.read_text() if OVERRIDE_PATH.exists() else None
    settings = _read_override() | dict.fromkeys(names, SETTINGS_BY_MODE[mode])
    lines = (f"  {json.dumps(name)}: {json.dumps(value)}\n" for name, value in settings.items())
    _write_or_delete(OVERRIDE_PATH, f"{FILE_HEADER}responders:\n{''.join(lines)}")
    try:
        config = load_config(SERVICE_CONFIG)
        for name in names:
            _verify_mode(config, name, mode)
    except InputError:
        _write_or_delete(OVERRIDE_PATH, previous_text)
        raise
    return config


def _read_override() -> dict[str, object]:
    match read_yaml(OVERRIDE_PATH) if OVERRIDE_PATH.exists() else None:
        case {"responders": dict() as responders}:
            return responders
    return {}


def _verify_mode(config: Config, name: str, mode: str) -> None:
    responder = config.responders.get(name)
    if (responder is None) != (mode == "off") or (responder and responder.options.dry_run != (mode == "dry-run")):
        raise InputError(f"a file that is read after {OVERRIDE_PATH} overrides {name}")
    if responder:
        responder.start()  # its constructor reports a missing program or library


def _write_or_delete(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
