"""The registry of incident kinds. Reports, SOC formats, metrics and filters know a kind only through it."""

import re
from collections.abc import Iterable
from typing import Literal, get_args
from zlib import crc32

import msgspec

from arpwarden.errors import InputError, suggest_spelling

Severity = Literal["info", "low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

HEADLINE_FIELDS = ("title", "suspect", "address", "hosts")
DERIVED_RULE_IDS = range(1_600_000, 1_900_000, 200)  # within Suricata's local range; a test event's id is 100 higher


class IncidentKind(msgspec.Struct, frozen=True, kw_only=True):
    """One type of incident. A plugin lists those that it raises in `kinds`."""

    name: str
    """The value of `kind` in events: lower-case letters, digits, underscores and hyphens."""

    title: str
    """A noun phrase such as "Rogue DHCP server"."""

    default_severity: Severity = "medium"
    """An attack is `medium` or above; what the frames cannot tell from normal operation is `low`."""

    headline: str = "{title}: {suspect}"
    """One line about an incident. It may use `{title}`, `{suspect}`, `{address}` and `{hosts}`."""

    technique: str | None = None
    """MITRE ATT&CK technique id, such as "T1557.003"."""

    ipv6_technique: str | None = None
    """Replaces `technique` if the incident's `ip` is an IPv6 address."""

    rule_id: int = 0
    """Signature id in EVE, ECS and CEF. If it is 0, a stable one is derived from `name`."""

    advice: str = ""
    """What the reader of an alert should do, in plain language, with one step on each line."""

    display_filter: str = ""
    """Wireshark display filter for the protocol concerned, such as "dhcp"."""

    retention_priority: int = 0
    """When a queue or table is full, incidents with a lower value are dropped first."""

    @property
    def is_man_in_the_middle(self) -> bool:
        """Whether the technique is Adversary-in-the-Middle. The events of such a kind have `diverted`."""
        return (self.technique or "").startswith("T1557")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", self.name) or self.name == "suppressed":
            raise ValueError(f"invalid incident kind name {self.name!r}: use lower-case letters, digits, '_' and '-'")
        if self.default_severity not in SEVERITIES:
            raise ValueError(f"default_severity must be one of {', '.join(SEVERITIES)}, got {self.default_severity!r}")
        try:
            self.headline.format_map(dict.fromkeys(HEADLINE_FIELDS, ""))
        except KeyError as error:
            raise ValueError(f"headline has the field {error}; choose from: {', '.join(HEADLINE_FIELDS)}") from None
        if not self.rule_id:
            rule_id = DERIVED_RULE_IDS[crc32(self.name.encode()) % len(DERIVED_RULE_IDS)]
            msgspec.structs.force_setattr(self, "rule_id", rule_id)


SPOOF = IncidentKind(
    name="spoof",
    title="ARP spoofing",
    default_severity="high",
    headline="{suspect} impersonates {address}",
    technique="T1557.002",
    ipv6_technique="T1557",  # ATT&CK has no sub-technique for neighbour discovery
    rule_id=1_557_001,
    advice=(
        "Patients first. Check that alarms and readings to and from this address arrive. If in doubt, follow your "
        "downtime procedure.\n"
        "Find the device. Ask the network team which switch port or access point has the suspect's MAC.\n"
        "Disconnect it only when no patient depends on it. Leave it switched on, and keep the capture or log for "
        "the investigation.\n"
        "Confirm that the attack has stopped. Treat unencrypted data on this path as exposed, and tell your "
        "privacy officer."
    ),
    display_filter="arp",
    retention_priority=1,
)
CONFLICT = IncidentKind(
    name="conflict",
    title="Address conflict",
    headline="{suspect} and another device both use {address}",
    rule_id=1_557_002,
    advice=(
        "Find both devices. Their MACs are on their labels and in the switch's MAC table. A spare with a copied "
        "or factory setting is a common cause.\n"
        "Change the address of one. Do it when no patient depends on it, and check that both then work."
    ),
    display_filter="arp",
)
CHANGED = IncidentKind(
    name="changed",
    title="Address changed holder",
    default_severity="low",
    headline="{address} moved to {suspect}",
    rule_id=1_557_003,
    advice=(
        "Ask whether the device was replaced or repaired. If so, put the new MAC in the inventory.\n"
        "If not, find the new device from the switch. Taking over an address while its owner is off looks the "
        "same."
    ),
    display_filter="arp",
)
NEW_DEVICE = IncidentKind(name="new_device", title="New device", default_severity="info", rule_id=1_557_006)
ANOMALY = IncidentKind(
    name="anomaly",
    title="Anomalous traffic",
    headline="Unusual traffic{hosts}",
    rule_id=1_557_008,
    advice=(
        "Compare the traffic with what these devices normally do. The model identifies no attacker, and unusual "
        "is not always harmful.\n"
        "Block nothing on this alone. Pass it to network security if it cannot be explained."
    ),
)
SENSOR = IncidentKind(name="sensor", title="Sensor trouble", headline="{title}", rule_id=1_557_009)

CORE_KINDS = {kind.name: kind for kind in (SPOOF, CONFLICT, CHANGED, NEW_DEVICE, ANOMALY, SENSOR)}
_registry = dict(CORE_KINDS)


def register_kinds(kinds: Iterable[IncidentKind]) -> None:
    """Add the kinds that a plugin declares. The core's own cannot be redefined."""
    for kind in kinds:
        if not isinstance(kind, IncidentKind):
            raise InputError(f"'kinds' must hold IncidentKind objects, got {kind!r}")
        if CORE_KINDS.get(kind.name, kind) != kind:
            raise InputError(f"the incident kind '{kind.name}' is built in and cannot be redefined")
        _registry[kind.name] = kind


def list_kinds() -> list[IncidentKind]:
    """Return the core's kinds, then those of the plugins loaded so far."""
    return list(_registry.values())


def is_registered(name: str) -> bool:
    return name in _registry


def get_kind(name: str) -> IncidentKind:
    """Return the kind called `name`, or a generic one: a stored event may come from a plugin that is not loaded."""
    if kind := _registry.get(name):
        return kind
    try:
        return IncidentKind(name=name, title=name.replace("_", " ").capitalize())
    except ValueError:
        return IncidentKind(name="unknown", title="Unknown kind")


def require_known_kinds(names: Iterable[str], setting: str) -> None:
    """Raise `InputError`, prefixed with `setting`, if one of `names` is not registered."""
    for name in names:
        if name not in _registry:
            raise InputError(f"{setting}: unknown incident kind '{name}'; {suggest_spelling(name, _registry)}")
