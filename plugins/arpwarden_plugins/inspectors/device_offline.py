"""The `device_offline` inspector: a critical inventory device is silent for much longer than it usually is."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from arpwarden import SECOND, Alert, Column, IncidentKind, Inspector, Moment, Options, Packets, Segment, hookimpl

DEVICE_OFFLINE = IncidentKind(
    name="device_offline",
    title="Device offline",
    headline="The critical device at {address} has gone silent",
    rule_id=1_557_024,
    advice=(
        "Ask the ward whether the device is in use. If it is, its data and alarms may not be arriving.\n"
        "Check its power, its cable and its switch port, and look for other incidents that concern it."
    ),
    display_filter="eth",
)

MIN_SILENCE = 120 * SECOND
MIN_USUAL_GAP = SECOND
SILENCE_FACTOR = 5  # times the usual gap
MIN_OBSERVATION = 600 * SECOND
OBSERVATION_FACTOR = 10  # a device is not regular until it has been observed for this many usual gaps
MAC_HASH_MASK = 0xFFFF


@dataclass(slots=True)
class DeviceActivity:
    segment: Segment
    last_frame: Moment
    observed_duration: int = 0
    usual_gap: int = MIN_USUAL_GAP  # the longest gap between its frames that was not reported
    is_offline: bool = False
    is_restored: bool = False  # it has sent nothing since the agent started, and an incident may still be open

    @property
    def deadline(self) -> float:
        """The clock after which its silence is reported."""
        if self.is_offline or self.observed_duration < max(MIN_OBSERVATION, OBSERVATION_FACTOR * self.usual_gap):
            return inf
        return self.last_frame.clock + max(MIN_SILENCE, SILENCE_FACTOR * self.usual_gap)


class DeviceOfflineInspector(Inspector):
    """Reports a critical device that has gone silent, until it sends a frame again."""

    kinds = (DEVICE_OFFLINE,)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._devices: dict[int, DeviceActivity] = {}  # by MAC
        self._critical_macs: Collection[int] | None = None
        self._is_candidate_hash = np.zeros(MAC_HASH_MASK + 1, bool)
        self._earliest_deadline = inf  # a lower bound
        self._last_frame = Moment(0, 0, 0)  # of any host, before the current batch

    def inspect(self, packets: Packets) -> Iterator[Alert]:
        alerts = list(self._follow_inventory())
        if self._critical_macs:
            for mac, rows in self._group_rows(packets):
                alerts += self._record_frames(mac, packets, rows)
            alerts += self._find_silent_devices(int(packets.clock[-1]), packets)
            self._last_frame = Moment.from_row(packets, -1)
        return iter(sorted(alerts, key=_get_alert_order))

    def expire(self, clock: int | None) -> Iterator[Alert]:
        alerts = list(self._follow_inventory())
        if clock is not None:
            alerts += self._find_silent_devices(clock, None)
        return iter(sorted(alerts, key=_get_alert_order))

    def export_state(self) -> object:
        return [
            (mac, device.segment, device.observed_duration, device.usual_gap) for mac, device in self._devices.items()
        ]

    def restore_state(self, state: Any) -> None:
        self._last_frame = Moment(0, time.time_ns() // 1000, 0)  # the time only dates events until a frame arrives
        for mac, (interface, tunnel, vlans), observed_duration, usual_gap in state:
            segment = Segment(interface, tunnel, tuple(vlans))
            self._devices[mac] = DeviceActivity(
                segment, self._last_frame, observed_duration, usual_gap, is_restored=True
            )
        self._earliest_deadline = 0

    def _follow_inventory(self) -> Iterator[Alert]:
        critical_macs = self.network.get_critical_macs()
        if critical_macs is self._critical_macs:
            return
        self._critical_macs = critical_macs
        self._is_candidate_hash[:] = False
        self._is_candidate_hash[[mac & MAC_HASH_MASK for mac in critical_macs]] = True
        for mac in self._devices.keys() - set(critical_macs):
            segment = self._devices.pop(mac).segment
            yield Alert(
                kind=DEVICE_OFFLINE, at=self._last_frame, segment=segment, key=mac, close_reason="inventory changed"
            )

    def _group_rows(self, packets: Packets) -> Iterator[tuple[int, Column]]:
        """Yield each critical MAC that sent a frame of the batch, with its rows."""
        rows = np.flatnonzero(self._is_candidate_hash.take(packets.src_mac & MAC_HASH_MASK))
        if not len(rows):
            return
        rows = rows[packets.src_mac[rows].argsort(kind="stable")]
        for group in np.split(rows, np.flatnonzero(np.diff(packets.src_mac[rows])) + 1):
            if (mac := int(packets.src_mac[group[0]])) in (self._critical_macs or ()):
                yield mac, group

    def _record_frames(self, mac: int, packets: Packets, rows: Column) -> Iterator[Alert]:
        if mac not in self._devices:
            self._devices[mac] = DeviceActivity(_get_segment(packets, rows[0]), Moment.from_row(packets, rows[0]))
        device = self._devices[mac]
        # A gap of up to `usual_gap` changes nothing, so only the frames around longer gaps are examined.
        is_examined = np.zeros(len(rows), bool)
        is_examined[[0, -1]] = True
        long_gaps = np.flatnonzero(np.diff(packets.clock[rows]) > device.usual_gap)
        is_examined[long_gaps] = is_examined[long_gaps + 1] = True
        gap_ends = {0, *(long_gaps + 1).tolist()}
        for index in np.flatnonzero(is_examined).tolist():
            frame = Moment.from_row(packets, rows[index])
            if index in gap_ends:
                yield from self._end_gap(mac, frame, packets)
            else:
                device.observed_duration += frame.clock - device.last_frame.clock
            device.last_frame = frame
            device.segment = _get_segment(packets, rows[index])
        self._earliest_deadline = min(self._earliest_deadline, device.deadline)

    def _end_gap(self, mac: int, frame: Moment, packets: Packets) -> Iterator[Alert]:
        device = self._devices[mac]
        gap = frame.clock - device.last_frame.clock
        if frame.clock > device.deadline:
            yield self._report_silence(mac, packets)
        if device.is_offline or device.is_restored:
            yield Alert(kind=DEVICE_OFFLINE, at=frame, segment=device.segment, key=mac, close_reason="device returned")
        if device.is_offline:
            device.usual_gap = min(gap, 2 * device.usual_gap)  # so that a regular pause is learned, but not one outage
        elif not device.is_restored:
            device.usual_gap = max(gap, device.usual_gap)
            device.observed_duration += gap
        device.is_offline = False
        device.is_restored = False

    def _find_silent_devices(self, clock: int, packets: Packets | None) -> Iterator[Alert]:
        if clock > self._earliest_deadline:
            for mac, device in self._devices.items():
                if clock > device.deadline:
                    yield self._report_silence(mac, packets)
            self._earliest_deadline = min((device.deadline for device in self._devices.values()), default=inf)

    def _report_silence(self, mac: int, packets: Packets | None) -> Alert:
        device = self._devices[mac]
        last_frame = device.last_frame
        deadline = int(device.deadline)
        silence = deadline - last_frame.clock
        device.is_offline = True
        since = f"frame {last_frame.frame}" if last_frame.frame else "the agent started"
        reasons = [
            f"It has sent nothing for {silence / SECOND:,.0f} s, since {since}.",
            f"Its longest usual gap is {device.usual_gap / SECOND:,.0f} s.",
        ]
        previous_frame = self._last_frame
        if packets is not None and (frame_count := int(packets.clock.searchsorted(deadline, side="right"))):
            previous_frame = Moment.from_row(packets, frame_count - 1)
        is_sensor_idle = deadline - previous_frame.clock > silence // 2
        if is_sensor_idle:
            reasons.append("No other host was observed either, so the sensor's own link may have failed.")
        return Alert(
            kind=DEVICE_OFFLINE,
            at=Moment(previous_frame.frame, last_frame.time + silence, deadline),
            segment=device.segment,
            key=mac,
            severity="low" if is_sensor_idle else "medium",
            ip=self.network.get_inventory_ip(mac),
            owner_mac=mac,
            reasons=reasons,
            cited_frames=[last_frame.frame] if last_frame.frame else [],
            stays_open=True,
        )


def _get_segment(packets: Packets, row: int) -> Segment:
    return packets.segments[int(packets.segment[row])]


def _get_alert_order(alert: Alert) -> tuple[int, int, int]:
    return alert.at.clock, alert.at.frame, alert.owner_mac or 0


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return DeviceOfflineInspector
