"""Converts events to the alert objects of Alertmanager's API v2.

A firing alert has no `startsAt` or `endsAt`, so that Alertmanager uses its own clock and `resolve_timeout`. With times
from a gateway whose clock is a few minutes wrong, it would reject the alert or take it as resolved.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

from arpwarden import Event, get_kind
from arpwarden_plugins.responders.formats.common import is_alert

MAX_LISTED_VICTIMS = 16

PostableAlert: TypeAlias = dict[str, Any]


class AlertBatch:
    """The alerts to post for a sequence of events. Each incident has at most one firing alert."""

    def __init__(self, delivered_alerts: Mapping[str, PostableAlert]) -> None:
        """`delivered_alerts` maps incident ids to the alerts that are firing in Alertmanager. It is not modified."""
        self.firing_alerts = dict(delivered_alerts)
        self._delivered_alerts = delivered_alerts
        self._latest_alerts: dict[str, PostableAlert] = {}  # by incident id, for each incident to be posted

    def apply_event(self, event: Event) -> None:
        previous_alert = self.firing_alerts.get(event.incident)
        if is_alert(event):
            alert = _build_alert(event)
            if previous_alert:
                alert = _annotate_alert(alert, action=previous_alert["annotations"].get("action"))
            self._fire_alert(event.incident, alert)
        elif event.event == "action" and previous_alert:
            self._fire_alert(event.incident, _annotate_alert(previous_alert, action=event.action))
        elif event.event == "close":
            alert = _build_alert(event)
            self.firing_alerts.pop(event.incident, None)
            # Alertmanager sends no notification for an alert that arrives resolved. If the incident opened or changed
            # its labels during an outage, its alert is posted once as firing, and left to time out.
            is_undelivered = previous_alert and not _have_equal_labels(
                alert, self._delivered_alerts.get(event.incident)
            )
            self._latest_alerts[event.incident] = alert if is_undelivered else _resolve_alert(alert)

    def refresh_alerts(self, open_incidents: Sequence[Event] | None) -> None:
        """Post every firing alert again, after reconciling them with `open_incidents` if those are known.

        This covers events that never arrive: an `open` from before a reload, or a `close` that was filtered out or
        dropped. An alert with no open incident, which includes `new_device`, is left to time out.
        """
        if open_incidents is not None:
            for event in open_incidents:
                self.apply_event(event)
            self.firing_alerts = {event.incident: self.firing_alerts[event.incident] for event in open_incidents}
        self._latest_alerts |= self.firing_alerts

    def list_alerts(self) -> list[PostableAlert]:
        alerts = []
        for incident_id, alert in self._latest_alerts.items():
            delivered_alert = self._delivered_alerts.get(incident_id)
            if delivered_alert and not _have_equal_labels(alert, delivered_alert):
                why = "reclassified as {kind}, {severity}".format_map(alert["labels"])
                alerts.append(_resolve_alert(_annotate_alert(delivered_alert, why=why)))
            alerts.append(alert)
        return alerts

    def _fire_alert(self, incident_id: str, alert: PostableAlert) -> None:
        self.firing_alerts[incident_id] = alert
        self._latest_alerts[incident_id] = alert


def _build_alert(event: Event) -> PostableAlert:
    labels = {
        "alertname": "ArpwardenIncident",
        "sensor": event.sensor,
        "incident": event.incident,
        "kind": event.kind,
        "severity": event.severity,
        "ip": event.ip,
        "test": "true" if event.test else None,
    }
    return _annotate_alert(
        {"labels": {name: value for name, value in labels.items() if value}, "annotations": {}},
        summary=event.format_headline(),
        description="\n".join(event.reasons),
        advice=get_kind(event.kind).advice,
        time=event.time,
        segment=event.segment,
        name=event.name,
        suspect_mac=event.suspect_mac,
        suspect_ip=event.suspect_ip,
        attribution=event.suspect_mac and event.attribution,
        suspect_device=event.suspect_device,
        owner_mac=event.owner_mac,
        owner_device=event.owner_device,
        victims=", ".join(event.victims[:MAX_LISTED_VICTIMS]),
        attack_id=event.attack_id,
        switch=event.switch,
        switch_port=event.switch_port,
        switch_port_macs=str(event.switch_port_macs or ""),
        why=event.why,
    )


def _annotate_alert(alert: PostableAlert, **annotations: str | None) -> PostableAlert:
    """Return a copy of `alert` with those of `annotations` that are not empty."""
    return alert | {"annotations": alert["annotations"] | {name: text for name, text in annotations.items() if text}}


def _resolve_alert(alert: PostableAlert) -> PostableAlert:
    return alert | {"endsAt": datetime.now(UTC).isoformat()}


def _have_equal_labels(alert: PostableAlert, other: PostableAlert | None) -> bool:
    return other is not None and alert["labels"] == other["labels"]
