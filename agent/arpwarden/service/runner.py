"""The process of `arpwarden run`: crash recovery, signals, the control socket and the agent."""

import faulthandler
import logging
import os
import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from arpwarden.config.loader import load_config, read_state_dir
from arpwarden.errors import InputError
from arpwarden.response.recovery import undo_journalled_actions
from arpwarden.service import systemd
from arpwarden.service.agent import Agent
from arpwarden.service.control_handlers import ControlHandler
from arpwarden.service.control_messages import AnyRequest
from arpwarden.service.control_socket import lock_state_directory, serve_control_socket
from arpwarden.service.privileges import require_privileges

MAX_OPEN_FILES = 16_384  # an action can hold three sockets, and `max_actions` can be 1,000

logger = logging.getLogger(__name__)


def run_service(config_path: Path | None, interfaces: Sequence[str]) -> None:
    """Run the agent until SIGTERM or SIGINT. `interfaces` override those of the configuration."""
    state_directory = read_state_dir(config_path)
    if os.geteuid() == 0 and state_directory.exists() and systemd.is_service_user(state_directory.stat().st_uid):
        # Root would create files that the service cannot write.
        raise InputError(f"{state_directory} is the service's: use `systemctl start arpwarden`, or another state_dir")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is an agent to reload
    if not os.access(state_directory, os.W_OK):  # a missing capability is the more useful error to report first
        require_privileges(load_config(config_path))
    os.umask(0o027)
    _raise_open_file_limit()
    state_directory.mkdir(parents=True, exist_ok=True)
    with lock_state_directory(state_directory):
        # Before the configuration is loaded: actions left by a crash must be undone even if it is invalid.
        recovery = undo_journalled_actions(state_directory)
        for message in recovery.errors:
            logger.warning("%s", message)
        agent = Agent(load_config(config_path), config_path, interfaces)
        for action in recovery.undone:
            agent.publisher.enqueue_audit_event(action.responder, f"Undid {action.action}: an earlier run had left it.")
        _install_signal_handlers(agent)
        handler = ControlHandler(agent)

        def handle_request(request: AnyRequest, user_id: int) -> object:
            agent.flush_capture()
            return handler.handle_request(request, user_id)

        warn = partial(agent.publisher.report_fault, "control")
        with serve_control_socket(state_directory, handle_request, warn), systemd.Notifier() as notifier:
            interface_names = ", ".join(map(str, agent.capture.interfaces))
            logger.info("listening on %s; responders: %s", interface_names, ", ".join(agent.config.live_responders))
            agent.run(notifier)


def _install_signal_handlers(agent: Agent) -> None:
    signal.signal(signal.SIGHUP, lambda *_: agent.request_reload("SIGHUP"))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: agent.request_stop())
    faulthandler.enable(file=2)  # the watchdog's SIGABRT then logs each thread's stack


def _raise_open_file_limit() -> None:
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # a sandbox may forbid it, and the default suffices for 64 actions
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(MAX_OPEN_FILES, hard_limit)), hard_limit))
