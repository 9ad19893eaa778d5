"""The requests that the `arp_probe` responder sends from the gateway when an address changes its MAC."""

from arpwarden import is_station
from arpwarden_training.simulator.frames import ArpFrame, SimulatedFrame
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import Process, SimulatedLan

ROUND_INTERVALS = (5, 10, 30, 60, 120, 0)  # seconds after each round
SECOND_REQUEST_DELAY = 1.2


class SimulatedProber:
    def __init__(self, lan: SimulatedLan) -> None:
        self._lan = lan
        self._first_macs: dict[int, int] = {}  # by IP
        self._probed_ips = {0, *lan.gateway.ips}
        lan.taps.append(self._observe_frame)

    def _observe_frame(self, frame: SimulatedFrame, _sender: SimulatedHost, receivers: list[SimulatedHost]) -> None:
        lan = self._lan
        is_visible = lan.now >= lan.start and (lan.gateway in receivers or not is_station(frame.dst_mac))
        if not is_visible or not isinstance(frame, ArpFrame) or frame.sender_ip in self._probed_ips:
            return
        old_mac = self._first_macs.setdefault(frame.sender_ip, frame.sender_mac)
        if old_mac != frame.sender_mac:
            self._probed_ips.add(frame.sender_ip)
            lan.start_process(self._probe_holders(frame.sender_ip, [old_mac, frame.sender_mac]))

    def _probe_holders(self, ip: int, macs: list[int]) -> Process:
        lan = self._lan
        yield lan.rng.choice([0.05, 15, 15])  # a contradicted inventory entry is reported at once
        for interval in ROUND_INTERVALS[: lan.rng.choice([1, len(ROUND_INTERVALS), len(ROUND_INTERVALS)])]:
            for mac in filter(is_station, lan.rng.sample(macs, len(macs))):
                lan.gateway.send_arp(ip, mac)
                yield SECOND_REQUEST_DELAY
            yield interval
