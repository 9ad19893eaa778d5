"""The choices that an ARP spoofer makes. They are drawn independently, so no method implies any other frame."""

from typing import NamedTuple

from arpwarden_training.simulator.lan import SimulatedLan

METHOD_WEIGHTS = {
    "reply": 34,
    "broadcast_reply": 6,
    "request": 12,
    "broadcast_request": 10,
    "both": 8,
    "gratuitous": 13,
    "race": 13,
}
DENIAL_PROBABILITY = 0.04
MIXED_METHODS_PROBABILITY = 0.2


class AttackVariant(NamedTuple):
    methods: tuple[str, ...]
    relay_mode: str  # with "impersonate", it replies to intercepted packets from their destination address
    mac_mode: str
    rate: str
    direction: str
    evasion: str
    source_mode: str  # with "framing", spoofed frames carry another host's Ethernet source

    @property
    def is_denial(self) -> bool:
        return self.methods == ("denial",)

    @property
    def tags(self) -> list[str]:
        """The `tags` of `labels.json`."""
        if self.is_denial:
            return [*self.methods, self.mac_mode]
        return [*self.methods, *(["mixed"] if len(self.methods) > 1 else []), *self[1:]]


def draw_variant(lan: SimulatedLan) -> AttackVariant:
    rng = lan.rng
    method_count = rng.choice([2, 2, 3]) if rng.draw_bool(MIXED_METHODS_PROBABILITY) else 1
    methods = tuple(dict.fromkeys(rng.draw_weighted(**METHOD_WEIGHTS) for _ in range(method_count)))
    return AttackVariant(
        methods=("denial",) if rng.draw_bool(DENIAL_PROBABILITY) else methods,
        relay_mode=rng.draw_weighted(kernel=5, same_ttl=2, nat=0.5, drop=3, impersonate=0.5),
        mac_mode=rng.draw_weighted(own_mac=84, second_mac=4, dead_mac=3, impossible_mac=3, rotating_macs=4),
        rate=rng.draw_weighted(steady=80, slow=8, brief=12),
        direction=rng.draw_weighted(two_way=5, to_victim=4, to_other=1),
        evasion=rng.draw_weighted(undisguised=92, probe=2, lease=0 if lan.is_ipv6 else 3, advert=3),
        source_mode=rng.draw_weighted(own_source=94, framing=6),
    )
