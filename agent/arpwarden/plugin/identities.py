"""What passive observation shows about devices. Any host can forge it, so detection never uses it."""

from collections.abc import Collection

import msgspec

from arpwarden.addresses import ip_text, mac_text, parse_ip
from arpwarden.packets import Segment
from arpwarden.plugin.vendors import get_vendor

CAPACITY = 10_000  # of each table
SELF_REPORTED_LABELS = {"model": "model", "vendor_class": "DHCP vendor class", "mud_url": "MUD URL"}


class HostActivity(msgspec.Struct, array_like=True):
    """The service traffic of one IP address. Times are microseconds since the Unix epoch."""

    first_seen: int
    last_seen: int
    local_mac: int | None = None  # the source of its unrouted packets; 0 on a link with no MACs
    offered_services: set[str] = set()
    used_services: set[str] = set()


StoredState = tuple[list[tuple[Segment, str, HostActivity]], dict[int, dict[str, str]]]


class IdentityTable:
    def __init__(self) -> None:
        self.hosts: dict[tuple[Segment, int], HostActivity] = {}
        self.self_reports: dict[int, dict[str, str]] = {}  # by MAC, then by a key of `SELF_REPORTED_LABELS`

    def record_host(self, segment: Segment, ip: int, time: int) -> HostActivity:
        """Return the entry of `ip`. A full table evicts a quarter: remote hosts first, then the shortest-lived."""
        if (segment, ip) not in self.hosts:
            if len(self.hosts) >= CAPACITY:
                ranked = sorted(self.hosts.items(), key=lambda item: _get_retention_rank(item[1]))
                self.hosts = dict(ranked[CAPACITY // 4 :])
            self.hosts[segment, ip] = HostActivity(time, time)
        return self.hosts[segment, ip]

    def record_self_report(self, mac: int, field: str, text: str) -> None:
        """A full table evicts its newest quarter, so that a flood of MACs evicts itself."""
        if mac not in self.self_reports and len(self.self_reports) >= CAPACITY:
            for _ in range(CAPACITY // 4):
                self.self_reports.popitem()
        self.self_reports.setdefault(mac, {})[field] = text

    def export_state(self) -> StoredState:
        """Remote hosts are omitted. Addresses are stored as text, since an IPv6 address exceeds 64 bits."""
        hosts = [
            (segment, ip_text(ip), host) for (segment, ip), host in self.hosts.items() if host.local_mac is not None
        ]
        return hosts, self.self_reports

    def restore_state(self, state: object) -> None:
        hosts, self.self_reports = msgspec.convert(state, StoredState, str_keys=True)
        self.hosts = {(segment, parse_ip(ip)): host for segment, ip, host in hosts}

    def describe_device(self, segment: Segment, mac: int | None, ip: int | None) -> str | None:
        """Return one line about the device that has `mac` and `ip`, or None if nothing is known."""
        if not mac:
            return None
        parts = [get_vendor(mac_text(mac))]
        if ip is not None and (host := self.hosts.get((segment, ip))):
            parts.append(format_services(host.offered_services, host.used_services))
        if mac in self.self_reports and (self_report := format_self_report(self.self_reports[mac])):
            parts.append(f"unverified: {self_report}")
        return "; ".join(filter(None, parts)) or None


def format_services(offered_services: Collection[str], used_services: Collection[str]) -> str:
    services_by_verb = {"offers": offered_services, "uses": used_services}
    return "; ".join(f"{verb} {', '.join(sorted(names))}" for verb, names in services_by_verb.items() if names)


def format_self_report(texts: dict[str, str]) -> str:
    return ", ".join(f'{label} "{texts[field]}"' for field, label in SELF_REPORTED_LABELS.items() if field in texts)


def _get_retention_rank(host: HostActivity) -> tuple[bool, int, int]:
    return host.local_mac is not None, host.last_seen - host.first_seen, -host.first_seen
