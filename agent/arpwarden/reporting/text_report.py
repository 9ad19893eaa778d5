"""The report of a replay for a terminal."""

import os
import sys
import textwrap
from collections.abc import Iterator, Sequence

from arpwarden.errors import escape_control_characters
from arpwarden.events import Event, Summary, Total
from arpwarden.incident_kinds import CHANGED, CONFLICT, NEW_DEVICE, SPOOF, get_kind
from arpwarden.reporting.attack_order import order_by_attack
from arpwarden.reporting.base import Report
from arpwarden.reporting.incident_selection import IncidentSelection, ReportedIncident, get_group_sizes
from arpwarden.reporting.verdict import Verdict, build_verdict
from arpwarden.reporting.wording import (
    PROTECTED_SUSPECT_WARNING,
    format_conversation,
    format_segment,
    format_span,
    format_timestamp,
    get_diversion_note,
    is_flagged_by_model,
    is_table,
    list_input_problems,
)
from arpwarden.text import format_count, format_list

MAX_INCIDENTS_PER_KIND = 10
MAX_ACTIONS = 10
MAX_VICTIMS = 8
MAX_CONVERSATIONS = 5
LABEL_WIDTH = 10
LINE_WIDTH = 120  # of prose; addresses and evidence are not wrapped
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
BOLD = "1"
BOLD_RED = "1;31"


class TextReport(Report):
    """Prints the verdict and the most severe incidents at the end of each capture."""

    def __init__(self) -> None:
        super().__init__()
        self._uses_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._reset()

    def handle(self, event: Event) -> None:
        if event.event == "action" and len(self._action_lines) < MAX_ACTIONS:
            self._action_lines.append(f"{event.actor}: {event.action}")
        self._selection.add_event(event)

    def summarise(self, summary: Summary) -> None:
        print(*self._format_report(summary), sep="\n", end="\n\n", flush=True)
        self._reset()

    def report_error(self, files: Sequence[str], message: str) -> None:
        self._reset()  # or the failed capture's incidents would be listed under the next one

    def finish_report(self, total: Total) -> None:
        if total.captures > 1:
            print(*self._format_total(total), sep="\n", flush=True)

    def _reset(self) -> None:
        self._selection = IncidentSelection(MAX_INCIDENTS_PER_KIND)
        self._action_lines: list[str] = []

    def _format_report(self, summary: Summary) -> Iterator[str]:
        incidents = self._selection.get_most_severe()
        verdict = build_verdict(summary, self._selection)
        yield self._format_line(_format_header(summary))
        for sentence in verdict.sentences:
            yield self._format_line(sentence, BOLD_RED if verdict.major_results else BOLD)
        yield from map(self._format_line, _format_verdict_details(verdict))

        advised_ids = {result.event.incident for result in verdict.major_results}  # one incident of each kind
        for incident, attack_step in order_by_attack(incidents, lambda incident: incident.event):
            yield ""
            yield self._format_line(_format_heading(incident.event), BOLD)
            if attack_step:
                yield self._format_line(_format_field("attack", attack_step))
            for label, text in _list_fields(incident, is_table(summary)):
                yield self._format_line(_format_field(label, text))
            if incident.event.incident in advised_ids:
                yield from map(self._format_line, _format_advice(incident.event))

        omitted = self._selection.count_omitted(get_group_sizes(summary))
        notes = [
            *self._action_lines,
            *(f"{count:,} more ({group}) are not shown; --json lists them all." for group, count in omitted.items()),
            *list_input_problems(summary),
        ]
        if notes:
            yield ""
            yield from map(self._format_line, notes)

    def _format_total(self, total: Total) -> Iterator[str]:
        failure_note = f"; {len(total.failed):,} could not be read" if total.failed else ""
        heading = f"Total: {format_count(total.captures, 'capture')}, {format_count(total.packets, 'packet')}"
        yield self._format_line(heading + failure_note, BOLD)
        counts = {kind: count for kind, count in total.incidents.items() if count and kind != NEW_DEVICE.name}
        for kind, count in counts.items():
            captures = format_count(total.affected_captures[kind], "capture")
            yield self._format_line(f"  {get_kind(kind).title}: {format_count(count, 'incident')} in {captures}")
        if not counts and len(total.failed) < total.captures:
            yield "  No incidents."
        for file in total.failed:
            yield self._format_line(f"  Not read: {file}")

    def _format_line(self, text: str, style: str | None = None) -> str:
        text = escape_control_characters(text)
        return f"\033[{style}m{text}\033[0m" if style and self._uses_colour else text


def _format_header(summary: Summary) -> str:
    name = format_list(summary.captures, max_items=1)
    if is_table(summary):
        return f"{name}: {format_count(summary.rows, 'row')}"
    size = f"{format_count(summary.packets, 'packet')} in {summary.seconds:,.1f} s"
    header = f"{name}: {size}, {summary.arp_packets:,} ARP"
    # Without ARP or NDP the binding table is empty, which does not mean that there are no devices.
    return f"{header}, {format_count(summary.devices, 'device')}" if summary.devices else header


def _format_verdict_details(verdict: Verdict) -> Iterator[str]:
    if verdict.minor_results:
        counts = [f"{result.title} ({result.incident_count:,})" for result in verdict.minor_results]
        yield from _wrap_list("Low severity:", counts)
    if verdict.clean_titles:
        yield from _wrap_list("Checked and not found:", verdict.clean_titles)
    if verdict.unchecked_note:
        yield f"Not checked: {verdict.unchecked_note}"


def _wrap_list(label: str, items: Sequence[str]) -> list[str]:
    """Break lines only between items."""
    text = ", ".join(item.replace(" ", NO_BREAK_SPACE) for item in items)
    lines = textwrap.wrap(f"{label} {text}.", LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return [line.replace(NO_BREAK_SPACE, " ") for line in lines]


def _format_heading(event: Event) -> str:
    heading = f"{event.kind.upper()} [{event.severity}] {event.format_headline()}"
    return f"{heading} on {format_segment(event)}" if event.segment else heading


def _format_field(label: str, text: str) -> str:
    return f"  {label:{LABEL_WIDTH}} {text}"


def _list_fields(incident: ReportedIncident, is_from_table: bool) -> Iterator[tuple[str, str]]:
    event = incident.event
    yield "when", _format_position(incident.first_event, is_from_table)
    if not is_from_table and (span := format_span(event)):
        yield "active", span
    if event.suppressed:
        yield "suppressed", event.suppressed
    if event.kind not in (CONFLICT.name, CHANGED.name):  # these have neither attacker nor victims
        yield from _list_parties(event)
    if event.ip and event.ip not in event.format_headline().split():
        yield "address", f"{event.ip} ({event.name})" if event.name else event.ip
    if event.owner_mac or event.kind in (SPOOF.name, CONFLICT.name, CHANGED.name):
        yield "owner", event.owner_mac or "unknown"
    if event.owner_device:
        yield "", event.owner_device
    if is_flagged_by_model(event):
        model = "" if event.kind == SPOOF.name else f", model {event.model}"
        yield "score", f"{event.score:.2f} (threshold {event.threshold:g}{model})"
    if event.technique:
        yield "technique", f"MITRE ATT&CK {event.technique}"
    for index, reason in enumerate(event.reasons):
        yield "" if index else "evidence", reason
    for index, line in enumerate(_list_diverted_traffic(event)):
        yield "" if index else "diverted", line


def _list_diverted_traffic(event: Event) -> Iterator[str]:
    yield from map(format_conversation, event.diverted[:MAX_CONVERSATIONS])
    if omitted := event.diverted[MAX_CONVERSATIONS:]:
        yield f"and {len(omitted):,} more; --json lists them all"
    if note := get_diversion_note(event):
        yield note


def _format_position(event: Event, is_from_table: bool) -> str:
    position = f"row {event.frame}" if is_from_table else f"frame {event.frame}"
    if is_from_table and event.time.startswith("1970"):  # the table has no timestamps
        return position
    return f"{format_timestamp(event.time)} UTC, {position}"


def _list_parties(event: Event) -> Iterator[tuple[str, str]]:
    if event.suspect_mac or event.suspect_ip:
        mac = event.suspect_mac or "MAC unknown"
        yield "suspect", f"{mac}, own address {event.suspect_ip or 'unknown'} ({event.attribution})"
    if event.suspect_device:
        yield "", event.suspect_device
    if event.ethernet_src not in (None, event.suspect_mac):
        yield "sent by", f"{event.ethernet_src}, the Ethernet source: it sent the claims, unless that is forged too"
    if event.suspect_protected:
        yield "", f"{PROTECTED_SUSPECT_WARNING}: do not block it automatically."
    victims = [format_list(event.victims, MAX_VICTIMS)] if event.victims else []
    if event.broadcast:
        victims.append("all hosts, by broadcast")
    if victims or event.kind == SPOOF.name:
        yield "victims", "; ".join(victims) or "unknown"


def _format_advice(event: Event) -> Iterator[str]:
    width = LINE_WIDTH - len(_format_field("", ""))
    lines = [line for step in get_kind(event.kind).advice.splitlines() for line in textwrap.wrap(step, width)]
    for index, line in enumerate(lines):
        yield _format_field("" if index else "advice", line)
