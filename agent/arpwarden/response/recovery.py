"""Lists and undoes journalled actions while no agent manages them: at start-up, or with the agent stopped."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from arpwarden.errors import InputError
from arpwarden.plugin.base import Actor
from arpwarden.response.journal import Journal, JournalEntry, list_journals
from arpwarden.response.tracked_action import ActionStatus, get_action_id, has_preconditions


class RecoveryResult(NamedTuple):
    undone: list[ActionStatus]
    errors: list[str]


def list_journalled_actions(state_directory: Path) -> list[ActionStatus]:
    journals = [Journal(state_directory, name) for name in list_journals(state_directory)]
    return [_get_status(journal, entry) for journal in journals for entry in journal.entries.values()]


def undo_journalled_actions(state_directory: Path, action_ids: Collection[str] | None = None) -> RecoveryResult:
    """Undo the actions with `action_ids`, or else all that must not outlast the agent. A failure stops no other undo.

    A retained action leaves the journal only if its id is given. Otherwise it is undone only if it has preconditions.
    """
    result = RecoveryResult([], [])
    for name in list_journals(state_directory):
        try:
            _undo_entries(Journal(state_directory, name), action_ids, result)
        except InputError as error:
            result.errors.append(str(error))
    return result


def _undo_entries(journal: Journal, action_ids: Collection[str] | None, result: RecoveryResult) -> None:
    actors: dict[str, Actor] = {}  # by the representation of their settings
    released = []
    for entry in journal.entries.values():
        status = _get_status(journal, entry)
        if action_ids is not None and status.id not in action_ids:
            continue
        stays_journalled = status.until_released and action_ids is None
        try:
            if repr(entry.settings) not in actors:
                actors[repr(entry.settings)] = journal.get_plugin_config(entry).start()
            actor = actors[repr(entry.settings)]
            if not stays_journalled or has_preconditions(type(actor)):
                actor.undo(entry.action)
        except Exception as error:
            result.errors.append(f"failed to undo '{entry.description}': {error}")
            continue
        if not stays_journalled:
            released.append(entry.action)
            result.undone.append(replace(status, state="undone"))
    with suppress(OSError):  # on a read-only disk the entries stay, and a second undo is harmless
        journal.remove(released)


def _get_status(journal: Journal, entry: JournalEntry) -> ActionStatus:
    return ActionStatus(
        id=get_action_id(journal.name, entry.action),
        responder=journal.name,
        action=entry.description,
        incident=entry.retained_event.incident if entry.retained_event else "",
        state="left by an earlier run",
        until_released=entry.retained_event is not None,
        details=entry.details,
    )
