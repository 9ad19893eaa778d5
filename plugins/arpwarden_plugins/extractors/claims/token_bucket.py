"""Rate limiting in packet time."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class TokenBucket:
    """Token bucket that holds `burst` tokens and gains one every `interval` microseconds of packet time."""

    burst: int
    interval: int
    full_at: int = 0  # the clock at which it is full again
    last_full_at: int = 0  # the clock of the latest request that found it full

    def is_full(self, now: int) -> bool:
        return self.full_at <= now

    def try_consume(self, now: int, token_count: int = 1) -> bool:
        if self.is_full(now):
            self.full_at = self.last_full_at = now
        full_at = self.full_at + token_count * self.interval
        if full_at - now > self.burst * self.interval:
            return False
        self.full_at = full_at
        return True
