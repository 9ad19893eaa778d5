"""The sampling policy: how soon a series is sampled again. It affects the latency of a score, not its value."""

from arpwarden import SECOND
from arpwarden_plugins.extractors.claims.frame_roles import FrameRole
from arpwarden_plugins.extractors.claims.records import BURST_WINDOW_US, ClaimBinding, FrameSeries

STABLE_INTERVALS_US = (120 * SECOND, 900 * SECOND, 3600 * SECOND)  # by back-off level
MAX_SUSPICIOUS_INTERVAL_US = 30 * SECOND
SUSPICIOUS_PERIOD_US = 600 * SECOND  # after a change
BURSTS_BEFORE_BACKOFF = 8
MAX_SAMPLES_WITHOUT_NEW_RECIPIENT = 4  # until then, every ARP or NDP frame of a suspicious series is sampled
MAX_DOUBLINGS = 16


def is_suspicious(binding: ClaimBinding, now: int) -> bool:
    """Return whether `binding` needs the high sampling rate."""
    if not binding.last_claim and len(binding.address.bindings) == 1:
        return False
    if binding.count_bursts(now, FrameRole.UNSOLICITED_REPLY):
        return True
    other_bindings = binding.address.get_other_bindings(binding)
    if now - binding.held_since.clock < SUSPICIOUS_PERIOD_US:
        return len(binding.device.claims) > 1 or bool(other_bindings)
    return any(now - other.last_held.clock < SUSPICIOUS_PERIOD_US for other in other_bindings)


def get_stable_interval(series: FrameSeries) -> int:
    return STABLE_INTERVALS_US[min(max(series.backoff_level - 1, 0), len(STABLE_INTERVALS_US) - 1)]


def get_suspicious_interval(series: FrameSeries) -> int:
    if series.role < FrameRole.REQUEST:  # IP packets are more frequent and less informative than ARP frames
        doublings = series.backoff_level + 1
    elif series.samples_without_new_recipient < MAX_SAMPLES_WITHOUT_NEW_RECIPIENT:
        return 0
    else:
        doublings = max(series.backoff_level - BURSTS_BEFORE_BACKOFF, 0)
    return min(BURST_WINDOW_US << min(doublings, MAX_DOUBLINGS), MAX_SUSPICIOUS_INTERVAL_US)


def get_rescore_interval(binding: ClaimBinding, now: int) -> int:
    """Return the time until a stable binding is scored again: its age, within the range of the stable intervals."""
    return max(STABLE_INTERVALS_US[0], min(now - binding.held_since.clock, STABLE_INTERVALS_US[-1]))
