"""The exception rules of the configuration: `shared`, `authorised` and `suppress`."""

import math
import re
from bisect import bisect
from collections.abc import Sequence
from datetime import datetime, time
from ipaddress import ip_interface
from typing import Annotated, Generic, TypeVar

import msgspec

from arpwarden.addresses import FIRST_IPV6, is_ipv6, parse_ip, parse_mac
from arpwarden.config.scope import VlanId, matches_interface, matches_vlan
from arpwarden.incident_kinds import CORE_KINDS, SENSOR
from arpwarden.incident_state import IncidentState
from arpwarden.packets import SECOND, Segment

Reason = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
MAX_RULES = 1000  # in each list


class Scope(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, dict=True):
    ip: str | None = None
    interface: str | None = None
    vlan: VlanId | None = None

    def __post_init__(self) -> None:
        self.addresses = None if self.ip is None else _parse_address_range(self.ip)

    def covers_segment(self, segment: Segment) -> bool:
        return matches_interface(self.interface, segment.interface) and matches_vlan(self.vlan, segment.vlan)


class SharedAddressRule(Scope, kw_only=True):
    """These addresses belong to these MACs, any of which may hold them."""

    ip: str
    macs: Annotated[list[str], msgspec.Meta(min_length=1)]
    reason: Reason | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.members = tuple(map(parse_mac, self.macs))


class AuthorisedMacRule(Scope, kw_only=True):
    """This MAC may claim these addresses, whoever owns them."""

    ip: str
    mac: str
    reason: Reason | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.suspect = parse_mac(self.mac)


class Suppression(Scope, kw_only=True):
    """Matching incidents from `from` to `until` are recorded but not sent to responders."""

    reason: Reason
    until: str
    start: str | None = msgspec.field(default=None, name="from")
    mac: str | None = None
    kinds: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if all(value is None for value in (self.ip, self.mac, self.interface, self.vlan, self.kinds)):
            raise ValueError("needs a scope: ip, mac, interface, vlan or kinds")
        if SENSOR.name in (self.kinds or ()):
            raise ValueError("the agent's own errors, of the kind 'sensor', cannot be suppressed")
        self.suspect = None if self.mac is None else parse_mac(self.mac)
        self.start_time = parse_local_time(self.start, time.min) if self.start else -math.inf
        self.end_time = parse_local_time(self.until, time.max)
        if self.start_time >= self.end_time:
            raise ValueError("'from' must come before 'until'")

    def matches(self, state: IncidentState) -> bool:
        """Compare the time and the kind; `RuleIndex` compares the rest."""
        return self.start_time <= state.time < self.end_time and (self.kinds is None or state.kind in self.kinds)


Rule = TypeVar("Rule", bound=Scope)


class RuleIndex(Generic[Rule]):
    """Finds the rules that cover an address by binary search."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        ranges = [(rule, rule.addresses) for rule in rules if rule.addresses]
        self._unscoped_rules = [rule for rule in rules if not rule.addresses]
        # All addresses between two adjacent edges have the same rules.
        self._edges = sorted({edge for _, addresses in ranges for edge in (addresses.start, addresses.stop)})
        self._intervals: list[list[Rule]] = [[] for _ in range(len(self._edges) + 1)]
        for rule, addresses in ranges:
            first = bisect(self._edges, addresses.start)
            for interval in self._intervals[first : bisect(self._edges, addresses.stop)]:
                interval.append(rule)

    def find_rules(self, segment: Segment, *ips: int) -> list[Rule]:
        candidates = [rule for ip in ips for rule in self.find_rules_on_any_segment(ip)]
        return [rule for rule in candidates + self._unscoped_rules if rule.covers_segment(segment)]

    def find_rules_on_any_segment(self, ip: int) -> list[Rule]:
        return self._intervals[bisect(self._edges, ip)]


class Policy:
    def __init__(
        self,
        shared: Sequence[SharedAddressRule] = (),
        authorised: Sequence[AuthorisedMacRule] = (),
        suppressions: Sequence[Suppression] = (),
    ) -> None:
        self._shared = RuleIndex(shared)
        self._authorised = _index_by_mac(authorised)
        self._suppressions = _index_by_mac(suppressions)

    def list_sharing_macs(self, segment: Segment, ip: int) -> list[int]:
        return [mac for rule in self._shared.find_rules(segment, ip) for mac in rule.members]

    def list_exempt_macs(self, ip: int) -> list[int]:
        """Return the MACs that a `shared` or `authorised` rule allows to use `ip` on any segment."""
        macs = [mac for rule in self._shared.find_rules_on_any_segment(ip) for mac in rule.members]
        return macs + [mac for mac, index in self._authorised.items() if mac and index.find_rules_on_any_segment(ip)]

    def is_authorised(self, segment: Segment, ip: int, mac: int | None) -> bool:
        index = self._authorised.get(mac)
        return bool(index and index.find_rules(segment, ip))

    def get_suppression_reason(self, state: IncidentState) -> str | None:
        """Return the reason of the first `suppress` rule that matches. `sensor` incidents are never suppressed."""
        if not self._suppressions or state.kind == SENSOR.name:
            return None
        address = state.suspect_ip if state.ip is None else state.ip
        ips = state.hosts if address is None else (address,)
        for mac in (state.suspect_mac, None):
            if index := self._suppressions.get(mac):
                for rule in index.find_rules(state.segment, *ips):
                    if rule.matches(state):
                        return rule.reason
        return None

    def is_exempt(self, state: IncidentState) -> bool:
        """Return whether these rules would have kept the incident from responders."""
        if self.get_suppression_reason(state):
            return True
        is_about_claim = state.kind in CORE_KINDS  # `authorised` permits ARP and NDP claims, and nothing else
        return (
            is_about_claim and state.ip is not None and self.is_authorised(state.segment, state.ip, state.suspect_mac)
        )


MacRule = TypeVar("MacRule", AuthorisedMacRule, Suppression)


def _index_by_mac(rules: Sequence[MacRule]) -> dict[int | None, RuleIndex[MacRule]]:
    groups: dict[int | None, list[MacRule]] = {}
    for rule in rules:
        groups.setdefault(rule.suspect, []).append(rule)
    return {mac: RuleIndex(group) for mac, group in groups.items()}


def _parse_address_range(text: str) -> range:
    """Parse one address, a subnet, or a first and a last address joined by a hyphen."""
    if "/" in text:
        return _parse_subnet(text)
    first, hyphen, last = text.replace("\N{EN DASH}", "-").partition("-")
    try:
        low = parse_ip(first)
        high = parse_ip(last if hyphen else first)
    except ValueError as error:
        raise ValueError(f"in the range '{text}', {error}" if hyphen else error) from None
    if is_ipv6(low) != is_ipv6(high) or low > high:
        raise ValueError(f"'{text}' does not run from a lower address to a higher one of its family")
    return range(low, high + 1)


def _parse_subnet(text: str) -> range:
    try:
        interface = ip_interface("".join(text.split()))
    except ValueError:
        interface = None
    if interface is None or "%" in text:
        raise ValueError(f"'{text}' is not a subnet such as 192.0.2.0/24 or 2001:db8::/64")
    subnet = interface.network
    if interface.ip != subnet[0]:
        raise ValueError(f"'{text}' may mean one address or its subnet; write {interface.ip} or {subnet}")
    return range(max(int(subnet[0]), FIRST_IPV6 if subnet.version == 6 else 0), int(subnet[-1]) + 1)


def parse_local_time(text: str, default_time: time) -> int:
    """Return microseconds since the epoch. The zone defaults to the host's, and the time of day to `default_time`."""
    normalised = re.sub(r" ?(UTC|GMT)$", "Z", " ".join(text.upper().replace("/", "-").split()))
    normalised = re.sub(r"(?<=[- T])(\d)(?!\d)", r"0\1", normalised)  # 2027-3-1 6:00
    try:
        parsed = datetime.fromisoformat(normalised)
        if len(normalised) <= len("2027-03-01"):
            parsed = datetime.combine(parsed, default_time)
        elif not re.match(r"[-\d]{8,10}[ T]", normalised):  # Python would take the zone in 2027-03-01+01:00 for a time
            raise ValueError
        return round(parsed.timestamp() * SECOND)
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a time with the year first, such as 2027-03-01 06:00") from None
