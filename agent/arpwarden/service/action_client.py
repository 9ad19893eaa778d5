"""Lists and undoes actions: through the agent if it is running, and otherwise from its journals."""

from pathlib import Path

from arpwarden.errors import InputError
from arpwarden.response.journal import list_journals
from arpwarden.response.recovery import list_journalled_actions, undo_journalled_actions
from arpwarden.response.tracked_action import ActionStatus, select_actions
from arpwarden.service.control_messages import ActionsRequest, UndoRequest
from arpwarden.service.control_socket import AgentNotRunningError, lock_state_directory, send_request


def list_actions(state_directory: Path) -> list[ActionStatus]:
    try:
        return send_request(state_directory, ActionsRequest())
    except AgentNotRunningError:
        return list_journalled_actions(state_directory)


def release_actions(state_directory: Path, id_prefix: str | None) -> list[ActionStatus]:
    """Undo the action whose id starts with `id_prefix`, or all actions if it is None. Return those undone."""
    try:
        return send_request(state_directory, UndoRequest(id_prefix))
    except AgentNotRunningError:
        selected = select_actions(list_journalled_actions(state_directory), id_prefix)
        return _undo_journalled(state_directory, [action.id for action in selected])


def clear_actions(state_directory: Path) -> list[ActionStatus]:
    """Undo all actions. With the agent stopped, retained ones stay journalled: the unit runs this after every stop."""
    try:
        return send_request(state_directory, UndoRequest())
    except AgentNotRunningError:
        return _undo_journalled(state_directory, None)


def _undo_journalled(state_directory: Path, action_ids: list[str] | None) -> list[ActionStatus]:
    if not list_journals(state_directory):
        return []
    with lock_state_directory(state_directory):
        result = undo_journalled_actions(state_directory, action_ids)
    if result.errors:
        raise InputError("; ".join(result.errors))
    return result.undone
