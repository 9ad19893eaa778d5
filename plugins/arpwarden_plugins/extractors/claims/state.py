"""The extractor's bounded state: which device did what with which address, on each segment."""

from collections import Counter, defaultdict, deque

from arpwarden import SECOND, Moment, NetworkView, Segment
from arpwarden_plugins.extractors.claims.admission import AdmissionControl
from arpwarden_plugins.extractors.claims.arrival_tracker import ArrivalTracker
from arpwarden_plugins.extractors.claims.frame_roles import ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.key_counter import KeyCounter
from arpwarden_plugins.extractors.claims.records import (
    AddressRecord,
    ClaimBinding,
    DeviceRecord,
    FrameSeries,
    LanRecord,
    sample_oldest_and_newest,
)

MAX_SERIES = 100_000  # a typical host has five
MAX_INFERRED_BINDINGS = 10_000  # known only from relayed packets
STORED_OWNER_AGE_US = 3600 * SECOND


class ClaimState:
    """Every record except an inferred or stored binding belongs to a series, so `MAX_SERIES` bounds them all."""

    def __init__(self, network: NetworkView) -> None:
        self.counter: KeyCounter[FrameSeries] = KeyCounter(MAX_SERIES, self._remove_series, self._is_protected_series)
        self.arrivals = ArrivalTracker()
        self.lans: dict[tuple[Segment, bool], LanRecord] = {}  # by segment and `is_ipv6`
        self.senders_by_role: defaultdict[FrameRole, Counter[int]] = defaultdict(Counter)  # MACs, on any segment
        self._inferred_bindings: deque[ClaimBinding] = deque()
        self._network = network
        self._admission = AdmissionControl(network)
        self._stored_owners = {(segment, ip): mac for segment, ip, mac in network.list_trusted_bindings()}
        # The clock of the first series. A live agent's clock starts earlier than that of a replay of the same frames.
        self.start_clock = 0

    def create_series(self, key_id: int, frame: ClassifiedFrame) -> FrameSeries | None:
        """Start the series of `frame`; return None if a rate limit rejects it."""
        if not self.lans:
            self.start_clock = frame.at.clock
        lan_key = (frame.segment, frame.is_ipv6)
        lan = self.lans.get(lan_key) or self.lans.setdefault(lan_key, LanRecord(frame.segment, len(self.lans)))
        if not self._admission.admit_frame(lan, frame):
            return None
        self._restore_stored_owner(lan, frame.ip)
        device = _get_or_create_device(lan, frame.mac, frame.at.clock)
        binding = _get_or_create_binding(device, frame.ip, frame.at) if frame.ip else None
        series = FrameSeries(key_id, frame.role, frame.src_mac != frame.mac, device, binding, frame.at.clock)
        self.counter.values[key_id] = series
        device.series_count += 1
        if binding:
            binding.series += (series,)
        elif series.role < FrameRole.IP_PACKET:
            device.router_series += (series,)
        if not series.has_source_mismatch:
            self.senders_by_role[series.role][device.mac] += 1
        return series

    def infer_binding(self, device: DeviceRecord, ip: int, at: Moment) -> ClaimBinding | None:
        """Return the binding that a relayed packet implies; None if a rate limit rejects it."""
        if ip not in device.bindings:
            if not self._admission.admit_inferred_binding(device.lan, ip, at.clock):
                return None
            self._restore_stored_owner(device.lan, ip)
            self._inferred_bindings.append(_get_or_create_binding(device, ip, at))
            if len(self._inferred_bindings) > MAX_INFERRED_BINDINGS:
                oldest = self._inferred_bindings.popleft()
                if not oldest.series and oldest.device.bindings.get(oldest.address.ip) is oldest:
                    _remove_binding(oldest)
        return device.bindings[ip]

    def get_last_held_clock(self, binding: ClaimBinding) -> int:
        all_series = [series for series in binding.series if series.role is not FrameRole.RELAYED]
        return self._get_latest_clock(all_series) if all_series else binding.last_held.clock

    def get_holder_clocks(self, address: AddressRecord) -> dict[int, int]:
        """Return when each MAC last held `address`, if it has several bindings."""
        if len(address.bindings) <= 1:
            return {}
        bindings = sample_oldest_and_newest(address.bindings)
        return {binding.device.mac: self.get_last_held_clock(binding) for binding in bindings if binding.is_holder}

    def count_frames(self, binding: ClaimBinding, *roles: FrameRole) -> int:
        return sum(self.counter.get_count(series.key_id) for series in binding.series if series.role in roles)

    def get_last_role_clock(self, binding: ClaimBinding, *roles: FrameRole) -> int:
        return self._get_latest_clock([series for series in binding.series if series.role in roles])

    def get_last_unicast_clock(self, binding: ClaimBinding) -> int:
        """Return when the device last sent a unicast IP packet from the address."""
        return self._get_latest_clock([series for series in binding.series if series.receiver_macs])

    def get_last_seen_clock(self, device: DeviceRecord) -> int:
        """Return when `device` last sent any frame."""
        all_series = list(device.router_series)
        for binding in sample_oldest_and_newest(device.bindings):
            all_series += binding.series
        return self._get_latest_clock([series for series in all_series if not series.has_source_mismatch])

    def _get_latest_clock(self, all_series: list[FrameSeries]) -> int:
        """Return `start_clock` if `all_series` is empty."""
        latest_clock = -1  # on this hot path, `max` over a generator takes twice as long as the loop
        for series in all_series:
            clock = self.counter.get_last_clock(series.key_id)
            if clock > latest_clock:
                latest_clock = clock
        return latest_clock if all_series else self.start_clock

    def _is_protected_series(self, series: FrameSeries, now: int) -> bool:
        return series.binding is not None and self._admission.is_protected(
            series.device.lan, series.binding.address.ip, now
        )

    def _restore_stored_owner(self, lan: LanRecord, ip: int) -> None:
        """Add the stored owner of `ip`, as a long-standing holder that was last seen when the agent started."""
        mac = self._stored_owners.pop((lan.segment, ip), None)
        if mac is None or mac not in self._network.get_owner_macs(lan.segment, ip) or self._network.is_own_mac(mac):
            return
        first_held = Moment(0, 0, self.start_clock - STORED_OWNER_AGE_US)
        device = _get_or_create_device(lan, mac, first_held.clock)
        device.first_clock = first_held.clock
        binding = _get_or_create_binding(device, ip, first_held)
        binding.last_held = Moment(0, 0, self.start_clock)
        binding.is_holder = True
        binding.is_stored = True
        binding.address.current_holder = binding

    def _remove_series(self, series: FrameSeries) -> None:
        device = series.device
        if not series.has_source_mismatch:
            senders = self.senders_by_role[series.role]
            senders[device.mac] -= 1
            if not senders[device.mac]:
                del senders[device.mac]
        if binding := series.binding:
            binding.series = tuple(other for other in binding.series if other is not series)
            if not binding.series:
                _remove_binding(binding)
        device.series_count -= 1
        device.router_series = tuple(other for other in device.router_series if other is not series)
        if not device.series_count:
            for inferred_binding in list(device.bindings.values()):
                _remove_binding(inferred_binding)
            del device.lan.devices[device.mac]
            device.lan.routers.pop(device.mac, None)


def _get_or_create_device(lan: LanRecord, mac: int, clock: int) -> DeviceRecord:
    return lan.devices.get(mac) or lan.devices.setdefault(mac, DeviceRecord(lan, mac, clock))


def _get_or_create_binding(device: DeviceRecord, ip: int, at: Moment) -> ClaimBinding:
    if ip not in device.bindings:
        address = device.lan.addresses.get(ip) or device.lan.addresses.setdefault(ip, AddressRecord(ip, at.clock))
        device.bindings[ip] = address.bindings[device.mac] = ClaimBinding(address, device, at, at, at)
    return device.bindings[ip]


def _remove_binding(binding: ClaimBinding) -> None:
    address = binding.address
    device = binding.device
    del device.bindings[address.ip]
    del address.bindings[device.mac]
    device.claims.pop(address.ip, None)
    binding.relay = None
    if device.primary_binding is binding:
        device.primary_binding = None
    if address.current_holder is binding:
        address.current_holder = None
    if not address.bindings:
        del device.lan.addresses[address.ip]
