"""Monitors the capture's health, and reports the agent's status as a heartbeat and as metrics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from arpwarden.addresses import GROUP_BIT
from arpwarden.config.loader import Health
from arpwarden.events import Event, format_current_time
from arpwarden.packets import SECOND, Frames, Packets
from arpwarden.service.control_messages import AgentStatus
from arpwarden.service.publisher import EventPublisher

if TYPE_CHECKING:
    from arpwarden.service.metrics import MetricsExporter

MAX_STATUS_LINE_LENGTH = 400
# A switch floods an occasional unicast frame to every port, so a few of them do not indicate a mirror or a bridge.
MIN_FOREIGN_UNICAST_RATIO = 0.02
MIN_FOREIGN_UNICAST_COUNT = 10


class CaptureMonitor:
    """Counts drops, each interface's idle time, and unicast between other hosts."""

    def __init__(self) -> None:
        self.interfaces: Sequence[str | None] = ()
        self.dropped_count = 0
        self.idle_seconds: dict[str, float] = {}  # by interface, at the last `update_idle_times`
        self._foreign_unicast_count = 0
        self._active_interfaces: set[str | None] = set()  # since the last `update_idle_times`
        self._last_active_clocks: dict[str | None, int] = {}

    def record_frames(self, frames: Frames) -> None:
        """Outgoing frames are not activity: they are captured even if the cable is connected to nothing."""
        self.interfaces = frames.interfaces
        self.dropped_count += frames.dropped
        if len(frames.start) and not self._active_interfaces.issuperset(frames.interfaces):
            incoming = frames.interface if frames.outgoing is None else frames.interface[~frames.outgoing]
            indexes = np.flatnonzero(np.bincount(incoming)).tolist()
            self._active_interfaces.update(frames.interfaces[index] for index in indexes)

    def record_packets(self, packets: Packets, host_macs: Sequence[int]) -> None:
        is_foreign_unicast = (packets.dst_mac & GROUP_BIT == 0) & ~packets.outgoing
        for mac in host_macs:
            is_foreign_unicast &= packets.dst_mac != mac
        self._foreign_unicast_count += int(np.count_nonzero(is_foreign_unicast))

    def sees_foreign_unicast(self, packet_count: int) -> bool:
        return self._foreign_unicast_count > max(MIN_FOREIGN_UNICAST_RATIO * packet_count, MIN_FOREIGN_UNICAST_COUNT)

    def update_idle_times(self, clock: int) -> None:
        self._last_active_clocks = {
            name: clock if name in self._active_interfaces else self._last_active_clocks.get(name, clock)
            for name in self.interfaces
        }
        self._active_interfaces = set()
        self.idle_seconds = {
            name or "the source": (clock - last_active) / SECOND
            for name, last_active in self._last_active_clocks.items()
        }


class HealthReporter:
    def __init__(self, settings: Health, publisher: EventPublisher) -> None:
        self._publisher = publisher
        self._metrics: MetricsExporter | None = None
        self._last_heartbeat_clock = 0
        self.configure(settings)

    def configure(self, settings: Health) -> None:
        self._settings = settings
        if self._metrics and self._metrics.settings != settings:
            self.close()
        if (settings.metrics_file or settings.metrics_port) and not self._metrics:
            from arpwarden.service.metrics import MetricsExporter  # loads prometheus_client

            self._metrics = MetricsExporter(settings, lambda message: self._publisher.report_fault("metrics", message))

    def check_idle_interfaces(self, idle_seconds: dict[str, float]) -> None:
        limit = self._settings.silence_seconds
        for interface, seconds in idle_seconds.items():
            name = f"silence on {interface}"
            if 0 < limit <= seconds:
                self._publisher.report_fault(name, f"No frame has arrived on {interface} for {limit:g} s or more.")
            else:
                self._publisher.clear_fault(name, "capture resumed")

    def report_status(self, status: AgentStatus) -> None:
        interval = self._settings.heartbeat_seconds * SECOND
        if interval and self._publisher.clock - self._last_heartbeat_clock >= interval:
            self._last_heartbeat_clock = self._publisher.clock
            self._publisher.send_heartbeat(_build_heartbeat(status))
        if self._metrics:
            self._metrics.update(status)

    def close(self) -> None:
        if self._metrics:
            self._metrics.close()
            self._metrics = None


def format_status_line(status: AgentStatus) -> str:
    """Return the summary for `systemctl status` and the heartbeat."""
    learning_note = " (still learning)" if status.learning else ""
    incidents = [f"{count:,} {kind}" for kind, count in sorted(status.open_incidents_by_kind.items())]
    actions = [f"{name}: {count} in place" for name, count in status.actions_by_responder.items()]
    parts = [
        f"Watching {', '.join(status.idle_seconds) or 'no interface'}",
        f"devices: {status.devices:,}{learning_note}",
        f"open incidents: {', '.join(incidents) or 'none'}",
        *(actions or ["alert-only"]),
        *status.faults,
    ]
    return "; ".join(parts)[:MAX_STATUS_LINE_LENGTH]


def _build_heartbeat(status: AgentStatus) -> Event:
    packet_counts = f"{status.packets:,} packets since the start, and {status.dropped:,} dropped."
    return Event(
        event="heartbeat",
        kind="sensor",
        severity="info",
        time=format_current_time(),
        frame=0,
        name="heartbeat",
        reasons=(format_status_line(status), packet_counts),
    )
