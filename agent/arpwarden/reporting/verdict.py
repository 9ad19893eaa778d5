"""The verdict of a report: the kinds of incident that were found, and those that were checked for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from arpwarden.events import Event, Summary
from arpwarden.incident_kinds import NEW_DEVICE, SEVERITIES, SPOOF, get_kind
from arpwarden.reporting.incident_selection import IncidentSelection, ReportedIncident
from arpwarden.reporting.wording import format_title, is_table
from arpwarden.text import format_count

MIN_ATTACK_SEVERITY = SEVERITIES.index("medium")


class KindResult(NamedTuple):
    """The incidents of one kind that are not suppressed."""

    title: str
    incident_count: int
    event: Event  # of the most severe

    @property
    def is_major(self) -> bool:
        return SEVERITIES.index(self.event.severity) >= MIN_ATTACK_SEVERITY

    @property
    def sentence(self) -> str:
        return f"{self.title} found: {format_count(self.incident_count, 'incident')}."


@dataclass(frozen=True)
class Verdict:
    major_results: list[KindResult]  # of severity `medium` or above, the most severe first
    minor_results: list[KindResult]
    negative_sentence: str  # the verdict if there is no major result
    clean_titles: list[str]  # of the kinds that were checked for and not found
    unchecked_note: str | None  # why spoofing was not checked for

    @property
    def sentences(self) -> list[str]:
        return [result.sentence for result in self.major_results] or [self.negative_sentence]


def build_verdict(summary: Summary, selection: IncidentSelection) -> Verdict:
    results = group_by_kind(selection.get_most_severe(), summary.incidents)
    detected_kinds = {name for name, count in summary.incidents.items() if count} | selection.suppressed_kinds
    clean_kinds = [name for name in summary.checked if name not in detected_kinds and name != NEW_DEVICE.name]
    return Verdict(
        major_results=[result for result in results if result.is_major],
        minor_results=[result for result in results if not result.is_major],
        negative_sentence=_format_negative_sentence(summary),
        clean_titles=[get_kind(name).title for name in clean_kinds],
        unchecked_note=_format_unchecked_note(summary),
    )


def group_by_kind(incidents: Iterable[ReportedIncident], counts: Mapping[str, int]) -> list[KindResult]:
    """`incidents` are sorted by severity. `counts` has the total of each kind, including incidents that are omitted."""
    events_by_kind = defaultdict(list)
    for _, event in incidents:
        if not event.suppressed:
            events_by_kind[event.kind].append(event)
    return [
        KindResult(format_title(kind, events), counts.get(kind, len(events)), events[0])
        for kind, events in events_by_kind.items()
    ]


def _format_negative_sentence(summary: Summary) -> str:
    if not summary.packets and not summary.rows:
        return "No packets to analyse."
    if not summary.checked:
        return "Nothing was checked: no packet could be decoded, or detection is turned off."
    scope = " in the part that could be read" if summary.warnings else ""
    exception = ", apart from suppressed incidents" if summary.suppressed else ""
    return f"No attack found{scope}{exception}."


def _format_unchecked_note(summary: Summary) -> str | None:
    if SPOOF.name in summary.checked or not summary.checked:
        return None
    if is_table(summary):
        return f"{SPOOF.title} (the input is a table, not a capture)."
    if NEW_DEVICE.name in summary.checked:  # it needs the same packets as `spoof`, but no model
        return f"{SPOOF.title} (no detector scores claims)."
    return f"{SPOOF.title} (no ARP or NDP packets to analyse)."
