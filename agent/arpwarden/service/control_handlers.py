"""Handlers for control-socket requests."""

import pwd
from concurrent.futures import wait
from typing import assert_never

from msgspec.structs import replace

from arpwarden.bindings.device_list import list_identified_devices
from arpwarden.bindings.inventory_export import export_inventory
from arpwarden.errors import InputError
from arpwarden.response.tracked_action import ActionStatus, select_actions
from arpwarden.service import control_messages as messages
from arpwarden.service.acceptance import AcceptHandler
from arpwarden.service.agent import Agent
from arpwarden.service.triage import TriageHandler

RELOAD_TIMEOUT_SECONDS = 15
UNDO_TIMEOUT_SECONDS = 8


class ControlHandler:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._publisher = agent.publisher
        self._triage_handler = TriageHandler(agent.pipeline, agent.publisher)
        self._accept_handler = AcceptHandler(agent.pipeline, agent.publisher)

    def handle_request(self, request: messages.AnyRequest, user_id: int) -> object:
        """Return the response, or raise `InputError`. The agent's lock is never held while waiting for a thread."""
        operator = _get_user_name(user_id)
        if isinstance(request, messages.ReloadRequest):
            self._reload()
            return None
        if isinstance(request, messages.UndoRequest):
            return self._undo_actions(request.action_id, operator)
        table = self._agent.pipeline.network
        with self._agent.lock:
            match request:
                case messages.StatusRequest():
                    return self._agent.status_builder.build_status(with_devices=True)
                case messages.DevicesRequest():
                    return list_identified_devices(
                        table, self._agent.pipeline.incidents.identities, self._publisher.clock
                    )
                case messages.ExportRequest():
                    return export_inventory(table, self._publisher.clock, request.include)
                case messages.IncidentsRequest():
                    return self._triage_handler.query_incidents(request)
                case messages.AckRequest():
                    return self._triage_handler.acknowledge(request, operator)
                case messages.AcceptRequest():
                    return self._accept_handler.handle(request, operator, self._agent.capture.interfaces)
                case messages.ActionsRequest():
                    return self._publisher.dispatcher.list_actions()
                case messages.HandoverRequest():
                    self._agent.request_handover()
                    return None
                case _:
                    assert_never(request)

    def _reload(self) -> None:
        try:
            self._agent.request_reload("arpwarden reload").result(RELOAD_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"the reload has not finished within {RELOAD_TIMEOUT_SECONDS} s; see `arpwarden status`"
            ) from None

    def _undo_actions(self, id_prefix: str | None, operator: str) -> list[ActionStatus]:
        dispatcher = self._publisher.dispatcher
        with self._agent.lock:
            selected = select_actions(dispatcher.list_actions(), id_prefix)
            ids = {action.id for action in selected}
            futures = [
                worker.release_actions(lambda action_id, _: action_id in ids, f"cleared by {operator}")
                for worker in dispatcher.actor_workers
                if any(action.responder == worker.config.name for action in selected)
            ]
        wait(futures, UNDO_TIMEOUT_SECONDS)
        with self._agent.lock:
            remaining = [action for action in dispatcher.list_actions() if action.id in ids and action.is_active]
        if remaining:
            cause = remaining[0].error or f"no result within {UNDO_TIMEOUT_SECONDS} s"
            raise InputError(
                f"failed to undo {len(remaining)} of {len(ids)} actions ({cause}); see `arpwarden actions`"
            )
        return [replace(action, state="undone") if action.is_active else action for action in selected]


def _get_user_name(user_id: int) -> str:
    try:
        return pwd.getpwuid(user_id).pw_name
    except KeyError:
        return f"user {user_id}"
