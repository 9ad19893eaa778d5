"""Dry-run mode for actors."""

from collections.abc import Callable

from msgspec.structs import replace

from arpwarden.events import Event
from arpwarden.plugin.base import Action, Actor, Responder


class DryRunResponder(Responder):
    """Emits an `action` event for each action that `actor` plans, once for each incident, and applies none."""

    def __init__(self, name: str, actor: Actor, emit: Callable[[Event], None]) -> None:
        super().__init__()
        self._name = name
        self._actor = actor
        self._emit = emit
        self._reported_actions: dict[str, Action] = {}  # by incident id

    def handle(self, event: Event) -> None:
        if event.event == "close":
            self._reported_actions.pop(event.incident, None)
        if event.event not in ("open", "update"):
            return
        action = self._actor.plan(event)
        if action and action != self._reported_actions.get(event.incident):
            self._reported_actions[event.incident] = action
            self._emit(replace(event, event="action", actor=self._name, action=f"Dry run: would {action.description}."))
