"""Confirms a suspected scan against DHCP traffic, and counts its targets until it ends."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from arpwarden import SECOND, Alert, Column, IncidentKind, Moment, Packets
from arpwarden_plugins.extractors.claims.frame_classifier import REPEAT_WINDOW_US
from arpwarden_plugins.extractors.claims.frame_roles import ClassifiedBatch, ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.last_seen_cache import NEVER
from arpwarden_plugins.extractors.claims.packet_log import PacketLog, get_moment
from arpwarden_plugins.extractors.claims.records import DeviceRecord
from arpwarden_plugins.extractors.claims.relations import identify_sender

SCAN = IncidentKind(
    name="scan",
    title="ARP scan",
    default_severity="low",
    headline="{suspect} sweeps the subnet",
    rule_id=1_557_004,
    advice=(
        "Ask whether the suspect is an approved scanner or management tool.\n"
        "If not, find it from the switch. A scan often precedes an attack, and can upset fragile devices."
    ),
    display_filter="arp || icmpv6.type in {133..136}",
)

MAX_SCANS = 64  # a further scan is reported with the size that it has when it is detected
MAX_TARGETS = 1 << 16  # counted per scan
UPDATE_INTERVAL_US = SECOND // 2  # below the minimum `quiet_seconds`, so that an update never reopens the incident
IDLE_TIMEOUT_US = 30 * SECOND
# A DHCP server probes an address before it offers it. After this many DISCOVERs, an alert waits for the offers.
MIN_DISCOVER_COUNT = 16
OFFER_DELAY_US = 5 * SECOND
NO_ADDRESS = 0  # the IP of a DISCOVER in the DHCP log


@dataclass(slots=True, eq=False)
class Scan:
    key: int  # of its requests
    segment_index: int
    device: DeviceRecord
    trigger: ClassifiedFrame  # the latest request at which the rate indicated a scan
    first_request: Moment
    last_request: Moment  # for a new target
    counted_until: int  # a clock value
    suspect_mac: int | None = None
    suspect_ip: int | None = None
    next_update: int = 0
    is_confirmed: bool = False
    targets: Column = field(default_factory=lambda: np.zeros(0, np.uint32))  # distinct


class ScanTracker:
    def __init__(self) -> None:
        self._requests = PacketLog(REPEAT_WINDOW_US + OFFER_DELAY_US)
        self._dhcp_messages = PacketLog(REPEAT_WINDOW_US + OFFER_DELAY_US)  # the key is the segment index
        self._scans: dict[int, Scan] = {}
        self.next_update = NEVER  # the clock at which `update_scans` has work

    def record_batch(self, packets: Packets, batch: ClassifiedBatch) -> None:
        is_new_request = batch.roles[packets.arp.row] == FrameRole.NEW_REQUEST.value
        rows = packets.arp.row[is_new_request]
        self._requests.append(packets, rows, batch.keys[rows], batch.arp_targets[is_new_request])
        if len(dhcp := packets.dhcp):
            # A client broadcasts the offered address in its REQUEST, which a sensor sees even if the OFFER is unicast.
            ips = np.where(dhcp.message_type == dhcp.REQUEST, dhcp.requested_ip, dhcp.your_ip)
            is_selected = (ips != NO_ADDRESS) | (dhcp.message_type == dhcp.DISCOVER)
            rows = dhcp.row[is_selected]
            self._dhcp_messages.append(packets, rows, packets.segment[rows], ips[is_selected])

    def track_scan(self, device: DeviceRecord, frame: ClassifiedFrame) -> Iterator[Alert]:
        """Process the new request `frame`, at which the request rate of `device` indicates a scan."""
        scan = self._get_or_create_scan(device, frame)
        scan.trigger = frame
        scan.suspect_mac, scan.suspect_ip = identify_sender(device, frame)
        self._count_targets(scan, frame.at)
        if not scan.next_update:
            discover_count = np.count_nonzero(self._select_dhcp_ips(scan, frame.at) == NO_ADDRESS)
            is_tracked = len(self._scans) < MAX_SCANS
            is_deferred = is_tracked and discover_count >= MIN_DISCOVER_COUNT and not frame.is_ipv6
            if not is_deferred and not self._confirm_scan(scan, frame.at):
                return
            if is_tracked:
                self._scans[scan.key] = scan
                scan.next_update = frame.at.clock + (OFFER_DELAY_US if is_deferred else UPDATE_INTERVAL_US)
                self.next_update = min(self.next_update, scan.next_update)
        if scan.is_confirmed:
            device.scan_detected_at = frame.at
            yield _build_alert(scan, frame.at)

    def update_scans(self, now: int) -> Iterator[Alert]:
        """Yield, in clock order, an alert for each update that is due by `now` and changes a scan's size."""
        while self.next_update <= now:
            scan = min(self._scans.values(), key=lambda scan: scan.next_update)
            yield from self._update_scan(scan, scan.next_update)
            scan.next_update += UPDATE_INTERVAL_US
            if not scan.is_confirmed or scan.next_update > scan.last_request.clock + IDLE_TIMEOUT_US:
                del self._scans[scan.key]
            self.next_update = min((scan.next_update for scan in self._scans.values()), default=NEVER)

    def finish_scans(self, last_clock: int) -> Iterator[Alert]:
        """Yield the final sizes, when the input ends with a frame at `last_clock`."""
        for scan in self._scans.values():
            yield from self._update_scan(scan, last_clock, includes_clock=True)
        self._scans.clear()
        self.next_update = NEVER

    def _update_scan(self, scan: Scan, clock: int, includes_clock: bool = False) -> Iterator[Alert]:
        # A timer precedes the frames with its clock value, which may be in the next batch.
        end = Moment(NEVER if includes_clock else 0, 0, clock)
        has_changed = self._count_targets(scan, end)
        if not scan.is_confirmed:
            if not self._confirm_scan(scan, end):
                return
            scan.device.scan_detected_at = scan.trigger.at
        elif not has_changed:
            return
        last = scan.last_request
        yield _build_alert(scan, Moment(last.frame, last.time + clock - last.clock, clock))

    def _get_or_create_scan(self, device: DeviceRecord, frame: ClassifiedFrame) -> Scan:
        entry = self._requests.get_entry(frame.at)
        key = int(entry["key"])
        if key in self._scans:
            return self._scans[key]
        first = get_moment(self._requests.select_entries(key, frame.at.clock - REPEAT_WINDOW_US, frame.at)[0])
        return Scan(key, int(entry["segment"]), device, frame, first, frame.at, first.clock)

    def _count_targets(self, scan: Scan, end: Moment) -> bool:
        """Add the targets that were requested up to `end`, and return whether any is new."""
        requests = self._requests.select_entries(scan.key, scan.counted_until, end)
        scan.counted_until = end.clock
        if not len(requests) or len(scan.targets) >= MAX_TARGETS:
            return False
        new_requests = requests[~np.isin(requests["ip"], scan.targets)]
        if not len(new_requests):
            return False
        scan.targets = np.union1d(scan.targets, new_requests["ip"])
        scan.last_request = get_moment(new_requests[-1])
        return True

    def _confirm_scan(self, scan: Scan, end: Moment) -> bool:
        """A DHCP server probes the addresses that it assigns, and a router then resolves them. Neither is a scan."""
        assigned_count = np.count_nonzero(np.isin(scan.targets, self._select_dhcp_ips(scan, end)))
        scan.is_confirmed = bool(2 * assigned_count <= len(scan.targets))
        return scan.is_confirmed

    def _select_dhcp_ips(self, scan: Scan, end: Moment) -> Column:
        start_clock = end.clock - REPEAT_WINDOW_US - OFFER_DELAY_US
        return self._dhcp_messages.select_entries(scan.segment_index, start_clock, end)["ip"]


def _build_alert(scan: Scan, at: Moment) -> Alert:
    frame = scan.trigger
    first = scan.first_request
    last = scan.last_request
    requests = "neighbour solicitations" if frame.is_ipv6 else "ARP requests"
    size = f"at least {MAX_TARGETS:,}" if len(scan.targets) >= MAX_TARGETS else f"{len(scan.targets):,}"
    span = f"{(last.clock - first.clock) / SECOND:.1f} s (frames {first.frame} to {last.frame})"
    return Alert(
        kind=SCAN,
        at=at,
        segment=frame.segment,
        key=scan.suspect_mac,
        suspect_mac=scan.suspect_mac,
        suspect_ip=scan.suspect_ip,
        reasons=[f"It sent {requests} for {size} addresses in {span}."],
        cited_frames=[first.frame, last.frame],
    )
