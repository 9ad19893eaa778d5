"""The switch, the subnet and the discrete-event scheduler of a simulated network."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING, Any

from arpwarden import is_station
from arpwarden_training.simulator.frames import ArpFrame, SimulatedFrame
from arpwarden_training.simulator.random_source import RandomSource

if TYPE_CHECKING:
    from arpwarden_training.simulator.host import SimulatedHost
    from arpwarden_training.simulator.router import SimulatedRouter

ANY_IP = 0  # key of `arp_listeners` for hosts that process every broadcast ARP frame
MAX_TIMER_DRIFT = 0.002  # fraction of a delay
MAX_FREE_IPS = 500

Process = Iterator[float]  # a generator that yields the seconds to sleep between its steps
Tap = Callable[[SimulatedFrame, "SimulatedHost", "list[SimulatedHost]"], None]  # frame, sender, receivers


class SimulatedLan:
    """One broadcast domain, captured from `start` for `duration`. All times are seconds of simulated time."""

    gateway: "SimulatedRouter"

    def __init__(self, rng: RandomSource, start: float, duration: float) -> None:
        self.rng = rng
        self.start = start
        self.duration = duration
        self.now = 0.0
        # An IPv6 network uses 32-bit addresses too. The sensor maps them to IPv6 when it serialises a frame.
        self.is_ipv6 = rng.draw_bool(0.2)
        self.hosts: list[SimulatedHost] = []  # those that only produce background traffic
        self.scenario_hosts: list[SimulatedHost] = []  # those that take part in a benign scenario
        self.hosts_by_mac: defaultdict[int, list[SimulatedHost]] = defaultdict(list)
        # By IP, an ordered set of the hosts that process broadcast ARP from or for that address.
        self.arp_listeners: defaultdict[int, dict[SimulatedHost, None]] = defaultdict(dict)
        self.taps: list[Tap] = []
        prefix_length = rng.choice([24] * 12 + [23, 22, 20, 25, 26])
        private_ips = [0x0A00_0000 | rng.getrandbits(24), 0xC0A8_0000 | rng.getrandbits(16), 0xAC10_0000]
        private_ip = rng.choice(private_ips * 3)
        subnet_ip = private_ip if rng.draw_bool(0.93) else 0xC612_0000 | rng.getrandbits(16)
        self.set_subnet(subnet_ip, 1 << (32 - prefix_length))
        # Drawn once for all hosts, so that exact periodicity does not correlate with the label.
        self.has_timer_drift = rng.draw_bool(0.7)
        self._latency = rng.draw_log_uniform(0.0001, 0.02)
        self._event_queue: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._sequence_numbers = count()

    def set_subnet(self, ip: int, size: int, used_ips: Container[int] = ()) -> None:
        """Use the subnet of `size` addresses that contains `ip`. `allocate_ip` skips `used_ips`."""
        self.subnet_base = ip & -size
        self.subnet_size = size
        host_ips = range(self.subnet_base + 2, self.subnet_base + size - 1)
        candidates = self.rng.sample(host_ips, min(len(host_ips), MAX_FREE_IPS))
        self._free_ips = [candidate for candidate in candidates if candidate not in used_ips]

    def allocate_ip(self) -> int:
        """Return an unused address of the subnet or, if none is left, an address above it."""
        if self._free_ips:
            return self._free_ips.pop()
        return self.subnet_base + self.subnet_size + next(self._sequence_numbers) % 60_000

    def is_local(self, ip: int) -> bool:
        return ip & -self.subnet_size == self.subnet_base

    def draw_start_delay(self) -> float:
        """Return the seconds until a random time in the capture or shortly before it."""
        return max(self.start + self.rng.uniform(-0.15, 0.85) * self.duration - self.now, 0)

    def draw_optional_start_delay(self, probability: float) -> float:
        """Return `draw_start_delay()` with the given `probability`, and otherwise 0."""
        delay = self.draw_start_delay()
        return delay if self.rng.draw_bool(probability) else 0

    def call_later(self, delay: float, callback: Callable[..., object], *arguments: Any) -> None:
        heappush(self._event_queue, (self.now + delay, next(self._sequence_numbers), callback, arguments))

    def start_process(self, process: Process) -> None:
        """Run the next step of `process` now, and schedule the remaining steps."""
        if (delay := next(process, None)) is not None:
            max_drift = MAX_TIMER_DRIFT if self.has_timer_drift else 0
            self.call_later(delay * (1 + max_drift * self.rng.random()), self.start_process, process)

    def run(self) -> None:
        """Process scheduled events until the end of the capture."""
        while self._event_queue and self._event_queue[0][0] < self.start + self.duration:
            self.now, _, callback, arguments = heappop(self._event_queue)
            callback(*arguments)

    def deliver(self, frame: SimulatedFrame, sender: "SimulatedHost") -> None:
        """Pass `frame` to the taps now, and to its receivers after the switch's latency."""
        if is_station(frame.dst_mac):
            receivers = self.hosts_by_mac.get(frame.dst_mac, [])
        elif isinstance(frame, ArpFrame):  # hosts that would ignore the broadcast are skipped, for speed
            listeners = self.arp_listeners
            receivers = list(listeners[frame.sender_ip] | listeners[frame.target_ip] | listeners[ANY_IP])
        else:
            receivers = []
        for tap in self.taps:
            tap(frame, sender, receivers)
        for receiver in receivers:
            if receiver is not sender and receiver.is_up:
                self.call_later(self._latency * (0.5 + self.rng.random()), receiver.receive, frame)
