"""Follows the replay of one capture and builds its `CaptureView`."""

from collections.abc import Iterator, Sequence

from arpwarden.addresses import is_ipv6, mac_text, parse_host, parse_mac
from arpwarden.bindings.device_list import list_devices
from arpwarden.engine.pipeline import Pipeline
from arpwarden.events import Event, Summary, format_time
from arpwarden.incident_kinds import CHANGED, CONFLICT, SEVERITIES, SPOOF
from arpwarden.packets import Packets, Segment
from arpwarden.reporting.html.capture_stats import CaptureStats
from arpwarden.reporting.html.claim_log import ClaimLog
from arpwarden.reporting.html.display_filters import DisplayFilterBuilder, match_frames
from arpwarden.reporting.html.timeline import Timeline, TimeRange, build_timeline
from arpwarden.reporting.html.view_model import (
    MAX_INCIDENTS_PER_KIND,
    CaptureView,
    DeviceView,
    IncidentView,
    Visibility,
    group_incidents,
)
from arpwarden.reporting.incident_selection import IncidentSelection, ReportedIncident, get_group_sizes
from arpwarden.reporting.party_names import get_party_names
from arpwarden.reporting.verdict import MIN_ATTACK_SEVERITY, build_verdict
from arpwarden.reporting.wording import is_table

MAX_DEVICE_ROWS = 20_000


class CaptureRecorder:
    def __init__(self, pipeline: Pipeline) -> None:
        self._table = pipeline.network
        self._decoder = pipeline.decoder
        self._selection = IncidentSelection(MAX_INCIDENTS_PER_KIND)
        self._claim_log = ClaimLog()
        self._stats = CaptureStats()
        self._segments: Sequence[Segment] = ()
        self._spoofer_macs: set[str] = set()
        self._suspect_macs: set[str] = set()
        pipeline.on_packets = self._add_packets

    def add_event(self, event: Event) -> None:
        self._selection.add_event(event)
        if event.event != "close" or event.suppressed or not event.suspect_mac:
            return
        if event.kind == SPOOF.name:
            self._spoofer_macs.add(event.suspect_mac)
        if SEVERITIES.index(event.severity) >= MIN_ATTACK_SEVERITY and event.kind not in (CONFLICT.name, CHANGED.name):
            self._suspect_macs.add(event.suspect_mac)

    def build_view(self, summary: Summary) -> CaptureView:
        time_range = TimeRange(self._decoder.clock.first_time or 0, self._decoder.clock.last_time or 0)
        incidents = self._selection.get_most_severe()
        devices = list(self._list_devices())
        segment_names = {device.segment for device in devices} | {event.segment for _, event in incidents}
        has_several_segments = len(segment_names) > 1
        views = list(self._build_incident_views(incidents, time_range, is_table(summary), has_several_segments))
        groups = group_incidents(views, self._selection.count_omitted(get_group_sizes(summary)))

        involved_macs = {mac for view in groups.detailed for mac in (view.event.suspect_mac, view.event.owner_mac)}
        devices.sort(key=lambda device: (device.mac not in self._suspect_macs, device.mac not in involved_macs))
        return CaptureView(
            summary=summary,
            start_time=format_time(time_range.start) if summary.time else None,
            verdict=build_verdict(summary, self._selection),
            incidents=groups,
            spoofer_macs=self._spoofer_macs,
            suspect_macs=self._suspect_macs,
            devices=devices[:MAX_DEVICE_ROWS],
            omitted_device_count=len(devices[MAX_DEVICE_ROWS:]),
            has_several_segments=has_several_segments,
            visibility=self._build_visibility(),
        )

    def _add_packets(self, packets: Packets) -> None:
        self._segments = packets.segments
        self._claim_log.add_packets(packets)
        self._stats.add_packets(packets)

    def _build_incident_views(
        self, incidents: list[ReportedIncident], time_range: TimeRange, is_from_table: bool, has_several_segments: bool
    ) -> Iterator[IncidentView]:
        segment_indices = {str(segment): index for index, segment in enumerate(self._segments)}
        filter_builder = DisplayFilterBuilder(self._segments, self._decoder.links)
        for first_event, event in incidents:
            if is_from_table:
                yield IncidentView(event=event, time=None, position=f"row {first_event.frame}", shows_segment=False)
                continue
            segment_index = segment_indices.get(event.segment)
            segment = Segment() if segment_index is None else self._segments[segment_index]
            filters = filter_builder.build_filters(event, segment)
            if event.cited_frames:
                filters["The frames cited above"] = match_frames(event.cited_frames)
            yield IncidentView(
                event=event,
                time=first_event.time,
                position=f"frame {first_event.frame}",
                shows_segment=bool(event.segment and (event.vlan or has_several_segments)),
                names=get_party_names(self._table, event),
                timeline=self._build_timeline(event, segment_index, time_range),
                filters=filters,
            )

    def _build_timeline(self, event: Event, segment_index: int | None, time_range: TimeRange) -> Timeline | None:
        if event.kind not in (SPOOF.name, CONFLICT.name, CHANGED.name):
            return None
        if not event.ip or not event.suspect_mac or segment_index is None:
            return None
        claims = self._claim_log.get_claims(segment_index, parse_host(event.ip))
        owner_mac = parse_mac(event.owner_mac) if event.owner_mac else None
        return build_timeline(claims, parse_mac(event.suspect_mac), owner_mac, time_range)

    def _list_devices(self) -> Iterator[DeviceView]:
        rows = list_devices(self._table, self._decoder.clock.now)
        for row in rows.values():
            if row.trust == "disputed":  # the inventory's name for the address is not this device's
                yield DeviceView(row.segment, row.ip, row.mac, note=row.note)
            else:
                yield DeviceView(row.segment, row.ip, row.mac, row.name, row.critical, row.note)
        listed_devices = {(row.segment, row.mac) for row in rows.values()}
        for segment, mac in self._table.devices:
            if (str(segment), mac_text(mac)) not in listed_devices:
                yield DeviceView(str(segment), None, mac_text(mac), note="held no address at the end")

    def _build_visibility(self) -> Visibility:
        inventory = self._table.inventory
        observed_macs = {mac for _, mac in self._table.devices}
        return Visibility(
            has_unicast=self._stats.has_unicast,
            dominant_mac=self._stats.get_dominant_mac(),
            has_ip=self._stats.has_ip,
            has_requests=self._stats.has_requests,
            has_ipv6_bindings=any(is_ipv6(ip) for _, ip in self._table.bindings),
            has_inventory=bool(inventory.macs),
            has_all_claims=self._claim_log.is_complete,
            unobserved_critical_devices=[
                record.entry for record in inventory.critical_records if record.mac not in observed_macs
            ],
        )
