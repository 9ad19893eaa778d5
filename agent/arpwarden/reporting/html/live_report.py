"""`incidents --html`"""

from collections import Counter
from collections.abc import Sequence

from arpwarden.events import format_current_time
from arpwarden.reporting.html.display_filters import DisplayFilterBuilder
from arpwarden.reporting.html.rendering import HtmlFile
from arpwarden.reporting.html.view_model import MAX_INCIDENTS_PER_KIND, IncidentView, LiveView, group_incidents
from arpwarden.reporting.incident_record import IncidentRecord
from arpwarden.reporting.incident_selection import IncidentSelection, get_group
from arpwarden.reporting.party_names import get_segment
from arpwarden.reporting.verdict import group_by_kind


def write_live_report(path: str, sensor: str, records: Sequence[IncidentRecord]) -> None:
    """The agent keeps no frames, so the report has no timelines and no filter for frame numbers."""
    selection = IncidentSelection(MAX_INCIDENTS_PER_KIND)
    for record in records:
        for event in record.events:
            selection.add_event(event)
    incidents = selection.get_most_severe()
    group_sizes = Counter(get_group(record.latest_event) for record in records)
    records_by_id = {record.latest_event.incident: record for record in records}
    views = [
        IncidentView(
            event=event,
            time=first_event.time,
            position=None,
            shows_segment=bool(event.segment),
            names=records_by_id[event.incident].names,
            filters=DisplayFilterBuilder().build_filters(event, get_segment(event)),
            actions=[action for action in records_by_id[event.incident].events if action.event == "action"],
        )
        for first_event, event in incidents
    ]
    view = LiveView(
        sensor=sensor,
        time=format_current_time(),
        results=group_by_kind(incidents, group_sizes),
        incidents=group_incidents(views, selection.count_omitted(group_sizes)),
    )
    HtmlFile(path).write("live.html", view=view)
