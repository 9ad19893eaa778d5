"""Selects the incidents that a report shows, in bounded memory."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from arpwarden.events import Event, Summary
from arpwarden.incident_kinds import NEW_DEVICE, SEVERITIES, get_kind

SUPPRESSED = "suppressed"  # the group of all suppressed incidents; every other group is a kind
COMPACTION_SLACK = 2000  # incidents that may be added before the selection is trimmed again


class ReportedIncident(NamedTuple):
    first_event: Event  # the first that had the incident's final kind
    event: Event  # the latest


class IncidentSelection:
    """Keeps the `max_per_group` most severe incidents of each group. `new_device` incidents are not shown."""

    def __init__(self, max_per_group: int) -> None:
        self.suppressed_kinds: set[str] = set()
        self._max_per_group = max_per_group
        self._incidents: dict[str, ReportedIncident] = {}
        self._compaction_size = COMPACTION_SLACK

    def add_event(self, event: Event) -> None:
        if event.event == "action" or event.kind == NEW_DEVICE.name:
            return
        if event.suppressed:
            self.suppressed_kinds.add(event.kind)
        known = self._incidents.get(event.incident)
        first_event = known.first_event if known and known.event.kind == event.kind else event
        self._incidents[event.incident] = ReportedIncident(first_event, event)
        if len(self._incidents) > self._compaction_size:
            self._incidents = {incident.event.incident: incident for incident in self.get_most_severe()}
            self._compaction_size = len(self._incidents) + COMPACTION_SLACK

    def get_most_severe(self) -> list[ReportedIncident]:
        """Return the selection, most severe first and suppressed incidents last."""
        group_sizes: Counter[str] = Counter()
        selected = []
        for incident in sorted(self._incidents.values(), key=lambda incident: get_sort_key(incident.event)):
            group = get_group(incident.event)
            group_sizes[group] += 1
            if group_sizes[group] <= self._max_per_group:
                selected.append(incident)
        return selected

    def count_omitted(self, group_sizes: Mapping[str, int]) -> Counter[str]:
        """Return how many incidents of each group are not in the selection, given the total of each group."""
        omitted = Counter(group_sizes) - Counter(get_group(incident.event) for incident in self.get_most_severe())
        del omitted[NEW_DEVICE.name]
        return omitted


def get_group(event: Event) -> str:
    return SUPPRESSED if event.suppressed else event.kind


def get_group_sizes(summary: Summary) -> dict[str, int]:
    return summary.incidents | {SUPPRESSED: summary.suppressed}


def get_sort_key(event: Event) -> tuple[bool, int, int, int]:
    kind = get_kind(event.kind)
    return bool(event.suppressed), -SEVERITIES.index(event.severity), -kind.retention_priority, kind.rule_id
