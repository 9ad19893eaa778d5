"""The values that the templates render. They hold no reference to a pipeline, so they are small and can be pickled."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from arpwarden.config.inventory import InventoryEntry
from arpwarden.events import Event, Summary
from arpwarden.reporting.attack_order import order_by_attack
from arpwarden.reporting.html.timeline import Timeline
from arpwarden.reporting.verdict import KindResult, Verdict

MAX_INCIDENTS_PER_KIND = 25


@dataclass(kw_only=True)
class IncidentView:
    event: Event  # the latest
    time: str | None  # of the first event; None for a row of a table
    position: str | None  # such as "frame 36"; None for a live incident
    shows_segment: bool
    attack_step: str | None = None  # set by `group_incidents` if its attack has other incidents
    names: dict[str, str] = field(default_factory=dict)  # from the inventory, by IP
    timeline: Timeline | None = None
    filters: dict[str, str] = field(default_factory=dict)  # by title
    actions: list[Event] = field(default_factory=list)


class IncidentGroups(NamedTuple):
    """The incidents that a report shows, by how prominently it shows them."""

    detailed: list[IncidentView]
    routine: list[IncidentView]
    suppressed: list[IncidentView]
    omitted_counts: Counter[str]  # by kind


class DeviceView(NamedTuple):
    segment: str
    ip: str | None
    mac: str
    name: str | None = None
    is_critical: bool = False
    note: str | None = None


@dataclass(kw_only=True)
class Visibility:
    """What limits the conclusions that can be drawn from a capture."""

    has_unicast: bool
    dominant_mac: int | None  # an endpoint of nearly all unicast
    has_ip: bool
    has_requests: bool
    has_ipv6_bindings: bool
    has_inventory: bool
    has_all_claims: bool
    unobserved_critical_devices: list[InventoryEntry]


@dataclass(kw_only=True)
class CaptureView:
    summary: Summary
    start_time: str | None
    verdict: Verdict
    incidents: IncidentGroups
    spoofer_macs: set[str]
    suspect_macs: set[str]  # of attacks of any kind
    devices: list[DeviceView]
    omitted_device_count: int
    has_several_segments: bool
    visibility: Visibility


class FailedCapture(NamedTuple):
    files: list[str]
    message: str


@dataclass(kw_only=True)
class LiveView:
    """The incidents that a running agent has stored."""

    sensor: str
    time: str
    results: list[KindResult]
    incidents: IncidentGroups


def group_incidents(incidents: list[IncidentView], omitted_counts: Counter[str]) -> IncidentGroups:
    groups = IncidentGroups([], [], [], omitted_counts)
    for incident, attack_step in order_by_attack(incidents, lambda incident: incident.event):
        incident.attack_step = attack_step
        if incident.event.suppressed:
            groups.suppressed.append(incident)
        elif incident.event.severity == "info":
            groups.routine.append(incident)
        else:
            groups.detailed.append(incident)
    return groups
