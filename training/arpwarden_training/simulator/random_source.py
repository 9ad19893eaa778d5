"""The simulator's random number generator.

A seed fixes a capture byte for byte, so adding, removing or reordering a draw anywhere changes every capture.
"""

import math
from random import Random

MULTICAST_BIT = 1 << 40  # of a MAC address


class RandomSource(Random):
    """`random.Random` with the distributions that the simulator uses."""

    def draw_bool(self, probability: float) -> bool:
        return self.random() < probability

    def draw_log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def draw_count(self, maximum: int) -> int:
        """Return a log-uniform integer from 1 to `maximum`."""
        return int(self.draw_log_uniform(1, maximum + 1))

    def draw_weighted(self, **weights: float) -> str:
        """Return one keyword's name, with a probability proportional to its value."""
        return self.choices(list(weights), list(weights.values()))[0]

    def draw_mac(self) -> int:
        """Return a non-zero unicast MAC address."""
        return self.getrandbits(48) & ~MULTICAST_BIT | 1
