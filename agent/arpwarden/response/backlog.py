"""Stores the events that a slow responder had not handled when it was stopped, and delivers them at its next start."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import msgspec

from arpwarden.events import Event
from arpwarden.files import write_atomically
from arpwarden.response.worker import ResponderWorker

logger = logging.getLogger(__name__)


def save_backlog(
    state_directory: Path, worker: ResponderWorker, events: Sequence[Event], warn: Callable[[str], None]
) -> None:
    path = _get_path(state_directory, worker)
    prefix = f"responder '{worker.config.name}': {len(events):,} undelivered events"
    try:
        if not events:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, msgspec.json.Encoder().encode_lines(events))
    except OSError as error:
        warn(f"{prefix} are lost, because {path} cannot be written: {error.strerror}")
    else:
        logger.warning("%s are stored in %s until its next start", prefix, path)


def restore_backlog(state_directory: Path, worker: ResponderWorker, warn: Callable[[str], None]) -> None:
    """Queue the stored events. The file is deleted after the last of them has been handled."""
    path = _get_path(state_directory, worker)
    try:
        events = msgspec.json.Decoder(Event).decode_lines(path.read_bytes())
    except FileNotFoundError:
        return
    except (OSError, ValueError, RecursionError) as error:
        warn(f"responder '{worker.config.name}': the undelivered events in {path} cannot be read: {error}")
        return
    worker.may_drop_events = False
    for event in events:
        worker.submit_event(event)
    worker.may_drop_events = True
    worker.submit_call(partial(path.unlink, missing_ok=True))


def _get_path(state_directory: Path, worker: ResponderWorker) -> Path:
    return state_directory / "backlog" / f"{worker.config.name}.jsonl"
