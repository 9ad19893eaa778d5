"""An incident as the running agent has stored it."""

import msgspec

from arpwarden.events import Conclusion, Event


class IncidentRecord(msgspec.Struct):
    events: list[Event]  # oldest first; never empty
    names: dict[str, str] = {}  # from the inventory, by IP

    @property
    def latest_event(self) -> Event:
        """The last event other than an action. An audit record that belongs to no incident has only an action."""
        return next((event for event in reversed(self.events) if event.event != "action"), self.events[-1])

    @property
    def conclusion(self) -> Conclusion | None:
        """The conclusion of the last acknowledgement."""
        return next((event.conclusion for event in reversed(self.events) if event.conclusion), None)
