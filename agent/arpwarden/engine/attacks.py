"""Groups the incidents of one suspect that are open at the same time."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass

from arpwarden.incident_state import IncidentState


@dataclass(slots=True)
class Attack:
    suspect: Hashable
    id: str
    open_incident_count: int = 0


class AttackTable:
    """An attack lasts from its first incident until none of its incidents is open."""

    def __init__(self) -> None:
        self._attacks: dict[Hashable, Attack] = {}

    def assign_attack(
        self, previous: Attack | None, state: IncidentState, incident_id: str, stored_id: str | None = None
    ) -> Attack | None:
        """Return the attack of an incident that belonged to `previous`. `stored_id` comes from an earlier process."""
        suspect = _get_suspect_key(state)
        if previous and previous.suspect == suspect:
            return previous
        self.remove_incident(previous)
        if suspect is None:
            return None
        if suspect not in self._attacks:
            # The suspect is hashed too, since an incident starts another attack when its suspect changes.
            identity = str((incident_id, state.suspect_mac, state.suspect_ip))
            self._attacks[suspect] = Attack(suspect, stored_id or hashlib.sha256(identity.encode()).hexdigest()[:16])
        attack = self._attacks[suspect]
        attack.open_incident_count += 1
        return attack

    def remove_incident(self, attack: Attack | None) -> None:
        if attack:
            attack.open_incident_count -= 1
            if not attack.open_incident_count:
                del self._attacks[attack.suspect]


def _get_suspect_key(state: IncidentState) -> Hashable:
    """A MAC identifies a suspect on every segment; an IP address only on its own."""
    if state.suspect_mac is not None:
        return state.suspect_mac
    return None if state.suspect_ip is None else (state.segment, state.suspect_ip)
