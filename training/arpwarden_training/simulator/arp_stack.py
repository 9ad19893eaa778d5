"""The ARP behaviour of operating systems and device firmware."""

from dataclasses import dataclass, replace

from arpwarden_training.simulator.random_source import RandomSource


@dataclass(frozen=True)
class ArpStack:
    """Times are in seconds. An interval of None disables its behaviour."""

    ttl: int
    cache_lifetime: float
    refreshes_by_unicast: bool
    probe_count: int  # before it uses an address
    announcement_count: int  # after the probes
    announces_by_reply: bool = False
    defence_interval: float | None = None  # minimum between gratuitous frames that defend its address
    announcement_interval: float | None = None
    gateway_poll_interval: float | None = None  # between requests for the gateway, whatever the cache holds
    keepalive_interval: float | None = None  # between unsolicited replies to the gateway, as some Wi-Fi chips send
    late_reply_probability: float = 0
    duplicate_reply_probability: float = 0
    broadcasts_replies: bool = False
    confirms_by_traffic: bool = False  # an IP response refreshes the next hop's cache entry, as a TCP ACK does


def draw_stack(rng: RandomSource, family: str | None = None) -> ArpStack:
    """Return a stack of `family` (linux, windows, apple, router or embedded), or of a random host family."""
    family = family or rng.draw_weighted(linux=4, windows=2, apple=1, embedded=4)
    stack = _draw_family_stack(rng, family)
    stack = replace(stack, confirms_by_traffic=family in ("linux", "windows", "apple") and rng.draw_bool(0.5))
    if rng.draw_bool(0.08):
        return replace(
            stack, late_reply_probability=rng.uniform(0, 0.3), duplicate_reply_probability=rng.choice([0, 0.1, 1])
        )
    return stack


def _draw_family_stack(rng: RandomSource, family: str) -> ArpStack:
    if family == "linux":
        probe_count = rng.choice([0, 0, 3])
        return ArpStack(
            ttl=64,
            cache_lifetime=rng.uniform(15, 45),
            refreshes_by_unicast=True,
            probe_count=probe_count,
            announcement_count=rng.choice([0, 2]),
            defence_interval=10 if probe_count else None,
        )
    if family == "windows":
        return ArpStack(
            ttl=128,
            cache_lifetime=rng.uniform(15, 45),
            refreshes_by_unicast=True,
            probe_count=3,
            announcement_count=rng.choice([1, 3]),
            defence_interval=rng.choice([None, 10]),
        )
    if family == "apple":
        return ArpStack(
            ttl=64,
            cache_lifetime=rng.choice([60, 1200]),
            refreshes_by_unicast=True,
            probe_count=3,
            announcement_count=rng.choice([2, 3]),
            defence_interval=10,
        )
    if family == "router":
        return ArpStack(
            ttl=255,
            cache_lifetime=rng.draw_log_uniform(240, 14_400),
            refreshes_by_unicast=rng.draw_bool(0.7),
            probe_count=0,
            announcement_count=rng.draw_count(4),
            announces_by_reply=True,
            defence_interval=rng.choice([0.3, 1, 1]),
        )
    return ArpStack(
        ttl=rng.choice([64, 64, 64, 255, 255, 128, 128, 60, 32, 30, 100]),
        cache_lifetime=rng.draw_log_uniform(10, 1200),
        refreshes_by_unicast=rng.draw_bool(0.3),
        probe_count=rng.choice([0, 0, 1, 3, 4]),
        announcement_count=rng.choice([0, 1, 1, 2, 3, 5]),
        announces_by_reply=rng.draw_bool(0.3),
        defence_interval=rng.choice([None, None, 10, 1]),
        announcement_interval=rng.draw_log_uniform(2, 300) if rng.draw_bool(0.2) else None,
        gateway_poll_interval=rng.draw_log_uniform(3, 120) if rng.draw_bool(0.2) else None,
        keepalive_interval=rng.draw_log_uniform(20, 120) if rng.draw_bool(0.03) else None,
        broadcasts_replies=rng.draw_bool(0.04),
    )
