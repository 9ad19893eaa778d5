"""The state of one action, inside the action manager and as operators see it."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from arpwarden.errors import InputError
from arpwarden.events import Event
from arpwarden.incident_kinds import SEVERITIES
from arpwarden.plugin.base import Action, Actor

ActionState = Literal["pending", "applied", "undo failed"]


class ActionStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One row of `arpwarden actions`."""

    id: str
    responder: str
    action: str
    incident: str = ""
    state: ActionState | Literal["left by an earlier run", "undone"]
    until_released: bool = False
    error: str | None = None  # why it is pending, or why its undo failed
    details: dict[str, str]

    @property
    def is_active(self) -> bool:
        """Whether the network may be modified by it."""
        return self.state not in ("pending", "undone")


@dataclass(eq=False)
class TrackedAction:
    """An action that is desired, in effect, or both. Times are monotonic seconds."""

    action: Action
    actor: Actor
    event: Event  # the latest event of its incidents
    incidents: set[str] = field(default_factory=set)  # ids of the open incidents that require it
    state: ActionState = "pending"
    is_critical: bool = False  # it protects a device that the inventory marks as critical
    is_retained: bool = False  # it outlasts its incidents and the agent, until an operator releases it
    needs_undo: bool = False  # the actor has been called with it since the last undo
    hold_seconds: float = 0  # how long it outlasts its incidents
    expires_at: float | None = None
    end_reason: str = ""
    error: str | None = None
    failure_count: int = 0  # consecutive
    retry_at: float | None = None  # None if the next attempt is due

    @property
    def priority(self) -> tuple[bool, int]:
        return self.is_critical, SEVERITIES.index(self.event.severity)

    def get_status(self, responder_name: str) -> ActionStatus:
        return ActionStatus(
            id=get_action_id(responder_name, self.action),
            responder=responder_name,
            action=self.action.description,
            incident=self.event.incident,
            state=self.state,
            until_released=self.is_retained,
            error=self.error,
            details=self.action.details,
        )


def get_action_id(responder_name: str, action: Action) -> str:
    """Return an id that is the same in every process."""
    return hashlib.sha256(f"{responder_name}\n{action.description}".encode()).hexdigest()[:8]


def select_actions(actions: list[ActionStatus], id_prefix: str | None) -> list[ActionStatus]:
    """Return the one action whose id starts with `id_prefix`, or all actions if it is None."""
    if id_prefix is None:
        return actions
    matches = [action for action in actions if action.id.startswith(id_prefix)]
    if len(matches) != 1 or not id_prefix:
        raise InputError(f"expected one action with an id that starts with '{id_prefix}', found {len(matches)}")
    return matches


def has_preconditions(actor_class: type[Actor]) -> bool:
    """Whether the actor's actions are safe only while an agent keeps checking them."""
    return actor_class.check_preconditions is not Actor.check_preconditions
