"""Handles the requests of `arpwarden incidents` and `arpwarden ack`."""

from collections import defaultdict
from functools import partial

from msgspec.structs import replace

from arpwarden.engine.pipeline import Pipeline
from arpwarden.errors import InputError
from arpwarden.events import Event, format_current_time
from arpwarden.incident_kinds import SEVERITIES, list_kinds, require_known_kinds
from arpwarden.reporting.incident_record import IncidentRecord
from arpwarden.reporting.party_names import get_party_names
from arpwarden.service.control_messages import AckRequest, IncidentsRequest, IncidentsResponse
from arpwarden.service.publisher import EventPublisher
from arpwarden.service.state_schema import EventHeader

ACKNOWLEDGEMENTS = {
    "investigating": "Acknowledged",
    "confirmed": "Acknowledged as a real incident",
    "false_alarm": "Acknowledged as a false alarm",
}


class TriageHandler:
    def __init__(self, pipeline: Pipeline, publisher: EventPublisher) -> None:
        self._pipeline = pipeline
        self._publisher = publisher

    def query_incidents(self, request: IncidentsRequest) -> IncidentsResponse:
        has_more = False
        if request.incident is None:
            latest_events, has_more = self._select_incidents(request)
            histories = self._build_histories(latest_events, request.with_history)
        else:
            histories = [self._get_history(request.incident)]
        records = [IncidentRecord(history) for history in histories]
        if request.with_history:
            for record in records:
                record.names = get_party_names(self._pipeline.network, record.latest_event)
        return IncidentsResponse(self._pipeline.incidents.sensor, records, list_kinds(), has_more)

    def acknowledge(self, request: AckRequest, unix_user: str) -> list[Event]:
        """Publish an audit event, and return the incident's history, which ends with it."""
        record = IncidentRecord(self._get_history(request.incident))
        sentence = ACKNOWLEDGEMENTS[request.conclusion]
        audit_event = replace(
            record.latest_event,
            event="action",
            time=format_current_time(),
            actor=unix_user if request.operator in (None, "", unix_user) else f"{request.operator} (as {unix_user})",
            action=f"{sentence}: {request.note}" if request.note else f"{sentence}.",
            conclusion=request.conclusion,
            suppressed=None,
            why=None,
        )
        self._publisher.publish_events([audit_event])
        return [*record.events, audit_event]

    def _select_incidents(self, request: IncidentsRequest) -> tuple[list[Event], bool]:
        """Return the latest event of each match, oldest first, and whether `request.limit` excluded any.

        An open incident is selected however many newer ones there are, and however long ago it began.
        """
        open_events = [
            event for event in self._publisher.list_open_incidents() if _matches_kind_and_severity(request, event)
        ]
        stored_events = []
        if not request.open_only:
            is_match = partial(_matches_all_filters, request)
            stored_events = self._publisher.store.list_latest_incidents(request.limit + 1, is_match)
        listed_events = stored_events[-request.limit :]
        listed_ids = {event.incident for event in listed_events}
        stored_kinds = {event.kind for event in stored_events}  # of a plugin that may since have been removed
        require_known_kinds(set(request.kinds) - stored_kinds, "--kind")
        older_open_events = [event for event in open_events if event.incident not in listed_ids]
        return older_open_events + listed_events, len(stored_events) > request.limit

    def _build_histories(self, latest_events: list[Event], is_complete: bool) -> list[list[Event]]:
        """Unless `is_complete` is set, a history has only the latest event and the actions."""
        incident_ids = {event.incident for event in latest_events}
        events_by_incident = defaultdict(list)
        for event in self._publisher.store.list_events(incident_ids, actions_only=not is_complete):
            events_by_incident[event.incident].append(event)
        histories = []
        for latest_event in latest_events:
            events = events_by_incident[latest_event.incident]
            histories.append(events if latest_event in events else [latest_event, *events])
        return histories

    def _get_history(self, id_prefix: str) -> list[Event]:
        history = self._publisher.store.get_history(id_prefix)
        stored_ids = {event.incident for event in history if event.event != "action"}
        for event in self._publisher.list_open_incidents():  # the store may have evicted its events
            if event.incident.startswith(id_prefix) and event.incident not in stored_ids:
                history.insert(0, event)
        match len({event.incident for event in history}):
            case 0:
                raise InputError(f"no incident has an id that starts with {id_prefix}")
            case 1:
                return history
            case _:
                raise InputError(f"several incidents have an id that starts with {id_prefix}")


def _matches_kind_and_severity(request: IncidentsRequest, event: Event | EventHeader) -> bool:
    has_kind = not request.kinds or event.kind in request.kinds
    return has_kind and SEVERITIES.index(event.severity) >= SEVERITIES.index(request.min_severity)


def _matches_all_filters(request: IncidentsRequest, event: Event | EventHeader) -> bool:
    return event.time >= request.since and _matches_kind_and_severity(
        request, event
    )  # RFC 3339 in UTC sorts chronologically
