"""Rate limits on new state. Addresses with a trusted owner have limits of their own, which no flood can exhaust."""

from arpwarden import SECOND, NetworkView
from arpwarden_plugins.extractors.claims.frame_roles import ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.records import SAMPLE_SIZE, AddressRecord, DeviceRecord, LanRecord
from arpwarden_plugins.extractors.claims.token_bucket import TokenBucket

# Burst size and refill interval of the token buckets.
NEW_ADDRESS_LIMIT = (50_000, SECOND // 100)
DISPUTE_LIMIT = (4000, SECOND // 20)  # a new claimant consumes one token per sampled binding of the address
CLAIMANT_LIMIT = (32, SECOND)  # per address
RESERVED_CLAIMANT_LIMIT = (8, 30 * SECOND)  # per protected address
ESTABLISHED_AGE_US = 10 * SECOND  # at the start of a flood
# An inventory entry without a VLAN applies to every tag that an attacker invents, which would multiply the reserve.
MAX_LANS_WITH_RESERVE = 512


class AdmissionControl:
    def __init__(self, network: NetworkView) -> None:
        self._network = network
        # All segments share these, because a VLAN tag is as easy to spoof as a MAC.
        self._new_address_limit = TokenBucket(*NEW_ADDRESS_LIMIT)
        self._dispute_limit = TokenBucket(*DISPUTE_LIMIT)
        self._established_dispute_limit = TokenBucket(*DISPUTE_LIMIT)

    def admit_frame(self, lan: LanRecord, frame: ClassifiedFrame) -> bool:
        """Return whether `frame` may start a series. A dispute costs more CPU time than a new address."""
        now = frame.at.clock
        address = lan.addresses.get(frame.ip)
        device = lan.devices.get(frame.mac)
        if address:
            if frame.mac in address.bindings or self._admit_claimant(address, device, frame):
                return True
            is_owner = frame.mac in self._network.get_owner_macs(lan.segment, frame.ip)
            return is_owner or self._admit_reserved(lan, frame.ip, now)
        if device and not frame.ip:
            return True
        cost = min(len(device.claims) or 1, 2 * SAMPLE_SIZE) if device else 1  # its other claims are scored again
        if lan.new_address_limit.try_consume(now, cost) and self._new_address_limit.try_consume(now, cost):
            return True
        return self._admit_reserved(lan, frame.ip, now)

    def admit_inferred_binding(self, lan: LanRecord, ip: int, now: int) -> bool:
        return lan.new_address_limit.try_consume(now) or self._admit_reserved(lan, ip, now)

    def is_protected(self, lan: LanRecord, ip: int, now: int) -> bool:
        """Return whether `ip` has a trusted owner, or has been known for long enough to have a learned one.

        The binding table lags behind by up to a batch, so its learned owners alone would depend on batch boundaries.
        """
        address = lan.addresses.get(ip)
        if address and now - address.first_clock >= self._network.get_learning_period():
            return True
        return bool(self._network.get_owner_macs(lan.segment, ip))

    def _admit_reserved(self, lan: LanRecord, ip: int, now: int) -> bool:
        if not self.is_protected(lan, ip, now):
            return False
        if not (address := lan.addresses.get(ip)):
            return lan.index < MAX_LANS_WITH_RESERVE
        address.reserved_claimant_limit = address.reserved_claimant_limit or TokenBucket(*RESERVED_CLAIMANT_LIMIT)
        return address.reserved_claimant_limit.try_consume(now)

    def _admit_claimant(self, address: AddressRecord, device: DeviceRecord | None, frame: ClassifiedFrame) -> bool:
        now = frame.at.clock
        address.claimant_limit = address.claimant_limit or TokenBucket(*CLAIMANT_LIMIT)
        is_address_idle = address.claimant_limit.is_full(now)
        cost = min(len(address.bindings), 2 * SAMPLE_SIZE)
        is_second_router = device is not None and frame.role is FrameRole.RELAYED  # it relays for every host
        if address.claimant_limit.try_consume(now) and (is_second_router or self._dispute_limit.try_consume(now, cost)):
            return True
        # An attack during a flood targets an older address, which the flood omits or an older device claims.
        established_before = self._dispute_limit.last_full_at - ESTABLISHED_AGE_US
        if next(iter(address.bindings.values())).first_held.clock >= established_before:
            return False
        is_established_device = device is not None and device.first_clock < established_before
        return (is_address_idle or is_established_device) and self._established_dispute_limit.try_consume(now, cost)
