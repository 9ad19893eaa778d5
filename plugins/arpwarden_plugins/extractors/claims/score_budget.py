"""Bounds the rate at which claims are scored again. It affects the latency of a score, not its value."""

from arpwarden import SECOND
from arpwarden_plugins.extractors.claims.admission import ESTABLISHED_AGE_US
from arpwarden_plugins.extractors.claims.records import ClaimBinding
from arpwarden_plugins.extractors.claims.token_bucket import TokenBucket

# Burst size and refill interval of the token buckets for scores that are not yet due.
DEVICE_SCORE_LIMIT = (512, SECOND // 2)
TOTAL_SCORE_LIMIT = (2048, SECOND // 20)
BACKOFF_FACTOR = 7  # times the age of a claim at its last score
MIN_BACKOFF_US = 4 * SECOND
MAX_BACKOFF_US = 120 * SECOND
RESERVED_SCORE_COUNT = 6  # of a claim to an established address, so that no flood delays the detection of an attack


class ScoreBudget:
    def __init__(self) -> None:
        self._total_limit = TokenBucket(*TOTAL_SCORE_LIMIT)

    def admit_score(self, binding: ClaimBinding, now: int) -> bool:
        """Return whether `binding`, which a frame has affected, may be scored. If not, it is at `get_due_clock`."""
        if now < get_due_clock(binding):
            device = binding.device
            device.score_limit = device.score_limit or TokenBucket(*DEVICE_SCORE_LIMIT)
            if not (device.score_limit.try_consume(now) and self._total_limit.try_consume(now)):
                return False
        binding.last_score_clock = now
        binding.score_count += 1
        return True


def get_due_clock(binding: ClaimBinding) -> int:
    """Return the clock from which `binding` is scored whatever the load."""
    start_clock = _get_start_clock(binding)
    has_reserve = binding.score_count < RESERVED_SCORE_COUNT and claims_established_address(binding)
    if binding.last_score_clock < start_clock or has_reserve:
        return 0
    backoff = BACKOFF_FACTOR * (binding.last_score_clock - start_clock)
    return binding.last_score_clock + min(max(backoff, MIN_BACKOFF_US), MAX_BACKOFF_US)


def claims_established_address(binding: ClaimBinding) -> bool:
    """Return whether the address was in use well before `binding` claimed it, unlike those that a flood invents."""
    return binding.address.first_clock < _get_start_clock(binding) - ESTABLISHED_AGE_US


def _get_start_clock(binding: ClaimBinding) -> int:
    return binding.first_claim.at.clock if binding.first_claim else binding.held_since.clock
