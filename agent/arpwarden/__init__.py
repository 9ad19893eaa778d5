"""The plugin API. The modules `files`, `headers`, `links`, `model`, `tables`, `temporal` and `testing` are public too."""

from arpwarden.addresses import BROADCAST, as_ipv6, ip_text, is_ipv6, is_link_local, is_station, mac_text, parse_ip, parse_mac
from arpwarden.errors import InputError
from arpwarden.events import Event, Summary, parse_time
from arpwarden.findings import Alert, Claim, Findings, Moment, Observation, Rows
from arpwarden.incident_kinds import IncidentKind, Severity, get_kind, list_kinds
from arpwarden.plugin.base import Inspector
from arpwarden.plugin.network_view import NetworkView
from arpwarden.packets import (
    ROUTER_ADVERT,
    SECOND,
    Arp,
    Column,
    Excerpt,
    Frames,
    Leases,
    Packets,
    Segment,
    Transport,
    whole_ip,
)
from arpwarden.plugin.base import (
    Action,
    Actor,
    Context,
    Declined,
    Detector,
    Extractor,
    Options,
    Responder,
    Source,
    hookimpl,
)

__all__ = [
    "BROADCAST",
    "ROUTER_ADVERT",
    "SECOND",
    "Action",
    "Actor",
    "Arp",
    "Alert", "IncidentKind", "Inspector", "NetworkView", "Severity", "get_kind", "list_kinds", "parse_ip", "parse_mac", "parse_time",
    "Claim",
    "Column",
    "Context",
    "Declined",
    "Detector",
    "Event",
    "Excerpt",
    "Extractor",
    "Findings",
    "Frames",
    "InputError",
    "Leases",
    "Moment",
    "Observation",
    "Options",
    "Packets",
    "Responder",
    "Rows",
    "Segment",
    "Source",
    "Summary",
    "Transport",
    "as_ipv6",
    "hookimpl",
    "ip_text",
    "is_ipv6",
    "is_link_local",
    "is_station",
    "mac_text",
    "whole_ip",
]
