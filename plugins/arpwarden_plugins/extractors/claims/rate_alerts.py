"""Detects scans and floods from samples of a series' frame count."""

from collections.abc import Iterator

from arpwarden import SECOND, Alert, IncidentKind, Segment, is_station
from arpwarden_plugins.extractors.claims.frame_classifier import REPEAT_WINDOW_US
from arpwarden_plugins.extractors.claims.frame_roles import ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.last_seen_cache import NEVER
from arpwarden_plugins.extractors.claims.records import FrameSeries, RateSample
from arpwarden_plugins.extractors.claims.relations import identify_sender
from arpwarden_plugins.extractors.claims.scan_tracker import ScanTracker
from arpwarden_plugins.extractors.claims.token_bucket import TokenBucket

FLOOD = IncidentKind(
    name="flood",
    title="ARP flood",
    headline="ARP flood from {suspect}",
    rule_id=1_557_005,
    advice=(
        "Check that devices on this network still respond. A flood can slow them down, or hide an attack.\n"
        "Ask the network team to find the source port. A cable loop or a faulty device can cause it too."
    ),
    display_filter="arp || icmpv6.type in {133..136}",
)

# A scan is 3 steps of 16 new targets within `REPEAT_WINDOW_US`, of which most have no holder.
SCAN_STEP_FRAMES = 16
SCAN_STEP_COUNT = 3
DETECTED_SCAN_STEP_FRAMES = 256
FLOOD_FRAMES = 1000
FLOOD_WINDOW_US = 5 * SECOND
REJECTION_ALERT_INTERVAL_US = 10 * SECOND  # per segment


class RateAlerts:
    def __init__(self, scans: ScanTracker) -> None:
        self._scans = scans
        self._next_rejection_alerts: dict[Segment, int] = {}
        self._rejection_alert_limit = TokenBucket(64, SECOND)  # a flood may span thousands of VLANs

    def check_series(self, series: FrameSeries, frame: ClassifiedFrame, frame_count: int) -> Iterator[Alert]:
        if series.role < FrameRole.REQUEST or not _is_sample_due(series, frame, frame_count):
            return
        sample = RateSample(frame.at, frame_count, frame.peer_ip)
        series.rate_samples = (*series.rate_samples[-SCAN_STEP_COUNT:], sample)
        if series.role is not FrameRole.NEW_REQUEST:
            yield from _check_flood(series, frame)
        elif _is_scanning(series):
            yield from self._scans.track_scan(series.device, frame)

    def report_rejected_frame(self, frame: ClassifiedFrame) -> Iterator[Alert]:
        """Report that a rate limit kept `frame` out of the state."""
        now = frame.at.clock
        if now >= self._next_rejection_alerts.get(frame.segment, 0) and self._rejection_alert_limit.try_consume(now):
            self._next_rejection_alerts[frame.segment] = now + REJECTION_ALERT_INTERVAL_US
            reason = f"The rate of new MAC or IP addresses exceeded the tracking limit (frame {frame.at.frame})."
            yield Alert(kind=FLOOD, at=frame.at, segment=frame.segment, reasons=[reason])


def get_next_sample_count(series: FrameSeries) -> int:
    """Return the frame count at which `RateAlerts.check_series` needs its next sample."""
    if not series.rate_samples:
        return NEVER
    latest = series.rate_samples[-1]
    if series.role is not FrameRole.NEW_REQUEST:
        return latest.frame_count + FLOOD_FRAMES
    if _has_detected_scan(series):
        return latest.frame_count + DETECTED_SCAN_STEP_FRAMES
    return latest.frame_count + SCAN_STEP_FRAMES


def get_next_sample_clock(series: FrameSeries) -> int:
    """Return the clock at which the long step of a detected scan expires, so that it cannot skip a later scan."""
    return series.rate_samples[-1].at.clock + REPEAT_WINDOW_US if _has_detected_scan(series) else NEVER


def _has_detected_scan(series: FrameSeries) -> bool:
    """Return whether the latest sample of `series` detected a scan."""
    return bool(series.rate_samples) and series.device.scan_detected_at == series.rate_samples[-1].at


def _is_sample_due(series: FrameSeries, frame: ClassifiedFrame, frame_count: int) -> bool:
    if not series.rate_samples:
        return True
    return frame_count >= get_next_sample_count(series) or frame.at.clock >= get_next_sample_clock(series)


def _is_scanning(series: FrameSeries) -> bool:
    samples = series.rate_samples
    if len(samples) <= SCAN_STEP_COUNT or samples[-1].at.clock - samples[0].at.clock > REPEAT_WINDOW_US:
        return False
    unused_target_count = sum(not series.device.lan.has_holder(sample.target_ip) for sample in samples)
    # A router resolves every destination for which it receives packets.
    return unused_target_count >= SCAN_STEP_COUNT and not series.device.first_routed_packet


def _check_flood(series: FrameSeries, frame: ClassifiedFrame) -> Iterator[Alert]:
    if len(series.rate_samples) < 2:
        return
    previous, latest = series.rate_samples[-2:]
    duration = latest.at.clock - previous.at.clock
    if duration > FLOOD_WINDOW_US:
        return
    frame_count = latest.frame_count - previous.frame_count + 1
    protocol = "NDP" if frame.is_ipv6 else "ARP"
    span = f"{duration / SECOND:.1f} s (frames {previous.at.frame} to {latest.at.frame})"
    # Unicast frames with no sender address are port stealing, in which the source MAC is the victim's.
    is_source_forged = not frame.ip and is_station(frame.dst_mac)
    suspect_mac, suspect_ip = (None, None) if is_source_forged else identify_sender(series.device, frame)
    yield Alert(
        kind=FLOOD,
        at=frame.at,
        segment=frame.segment,
        key=suspect_mac,
        suspect_mac=suspect_mac,
        suspect_ip=suspect_ip,
        reasons=[f"It sent at least {frame_count:,} {protocol} frames in {span}."],
        cited_frames=[previous.at.frame, latest.at.frame],
    )
