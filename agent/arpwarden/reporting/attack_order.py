"""Presents the incidents of one attack together, in the order in which they began."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from arpwarden.events import Event

T = TypeVar("T")


def order_by_attack(incidents: Iterable[T], get_event: Callable[[T], Event]) -> Iterator[tuple[T, str | None]]:
    """Move the incidents of each attack to the position of its first one, and yield each with a label for its step.

    The label is None for an incident that is alone. Suppressed and `info` incidents keep their positions.
    """
    groups = defaultdict(list)
    for index, incident in enumerate(incidents):
        event = get_event(incident)
        is_grouped = event.attack_id and not event.suppressed and event.severity != "info"
        groups[event.attack_id if is_grouped else index].append(incident)
    for attack_id, group in groups.items():
        group.sort(key=lambda incident: get_event(incident).start_time or get_event(incident).time)
        for step, incident in enumerate(group, 1):
            yield incident, f"{attack_id}, step {step} of {len(group)}" if len(group) > 1 else None
