"""The capture point of a simulated network, with the defects of real captures."""

import struct
from dataclasses import replace
from math import floor
from typing import NamedTuple

from arpwarden import BROADCAST, is_station
from arpwarden_training.simulator.frames import LINK_LOCAL_BASE, ArpFrame, SimulatedFrame
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import SimulatedLan

EPOCH_SECONDS = 1_700_000_000  # Unix time at simulated time 0


class SensorRecord(NamedTuple):
    time: float  # Unix time
    content: bytes
    is_spoofed_arp: bool  # false for the later copy of a frame


class Sensor:
    """Captures the switch port of `host` or, if `host` is None, a mirror of the whole switch."""

    def __init__(self, lan: SimulatedLan, host: SimulatedHost | None) -> None:
        rng = lan.rng
        self.spoofed_ips: dict[int, None] = {}  # ordered set of those with evidence in the capture
        self._records: list[SensorRecord] = []
        self._lan = lan
        self._host = host
        self._loss_probability = rng.draw_log_uniform(0.002, 0.3) if rng.draw_bool(0.25) else 0
        # With "overlapping_sensors" both capture every frame. With "split_sensors" each captures one direction.
        self._merge_mode = rng.draw_weighted(one_sensor=78, duplicates=12, overlapping_sensors=6, split_sensors=4)
        self._clock_offset = rng.draw_log_uniform(0.001, 5) * rng.choice([-1, 1])  # of the second sensor
        self._duplicate_delay = rng.choice([0, rng.draw_log_uniform(0.00001, 0.01)])
        self._has_whole_seconds = rng.draw_bool(0.06)
        self._is_arp_only = rng.draw_bool(0.2)
        self._converts_broadcast_to_unicast = host is not None and rng.draw_bool(0.06)  # as some Wi-Fi does
        self._missing_direction = rng.draw_weighted(none=30, sent=1.5, received=1)  # relative to `host` or the gateway
        self._vlan = rng.randrange(1, 4095) if rng.draw_bool(0.15) else 0
        self._omits_tag_when_sent = rng.draw_bool(0.3)
        self._has_link_local_gateway = rng.draw_bool(0.8)
        lan.taps.append(self._capture_frame)

    @property
    def tags(self) -> list[str]:
        """The distortions, for `labels.json`."""
        flags = {
            self._merge_mode: self._merge_mode != "one_sensor",
            "whole_seconds": self._has_whole_seconds,
            "arp_only": self._is_arp_only,
            "one_direction": self._missing_direction != "none",
        }
        return [tag for tag, is_set in flags.items() if is_set]

    def list_records(self) -> list[SensorRecord]:
        """Return the capture in timestamp order, as `mergecap` writes it."""
        records = sorted(self._records, key=lambda record: record.time)
        return [record._replace(time=floor(record.time)) for record in records] if self._has_whole_seconds else records

    def _capture_frame(self, frame: SimulatedFrame, sender: SimulatedHost, receivers: list[SimulatedHost]) -> None:
        lan = self._lan
        is_arp = isinstance(frame, ArpFrame)
        if lan.now < lan.start or (self._is_arp_only and not is_arp):
            return
        monitored_host = self._host or lan.gateway
        if sender is monitored_host:
            direction = "sent"
        elif monitored_host in receivers or not is_station(frame.dst_mac):
            direction = "received"
        else:
            direction = "other"
        if direction == self._missing_direction or (self._host and direction == "other"):
            return
        if lan.rng.draw_bool(self._loss_probability):
            return
        if self._converts_broadcast_to_unicast and direction == "received" and frame.dst_mac == BROADCAST:
            frame = replace(frame, dst_mac=monitored_host.mac)
        if ip := frame.spoofed_ip:
            self.spoofed_ips[int.from_bytes(self._map_to_ipv6(ip)) if lan.is_ipv6 else ip] = None
        vlan = 0 if self._omits_tag_when_sent and direction == "sent" else self._vlan
        content = frame.to_bytes(vlan, self._map_to_ipv6 if lan.is_ipv6 else None)
        for index, offset in enumerate(self._list_time_offsets(direction)):
            is_spoofed_arp = is_arp and bool(ip) and index == 0
            self._records.append(SensorRecord(EPOCH_SECONDS + lan.now + offset, content, is_spoofed_arp))

    def _list_time_offsets(self, direction: str) -> list[float]:
        """Return the timestamp error of each copy of a frame, in ascending order."""
        if self._merge_mode == "duplicates":
            return [0, self._duplicate_delay]
        if self._merge_mode == "overlapping_sensors":
            return [0, abs(self._clock_offset)]
        return [self._clock_offset if self._merge_mode == "split_sensors" and direction == "sent" else 0]

    def _map_to_ipv6(self, ip: int) -> bytes:
        lan = self._lan
        if not ip:
            prefix = 0
        elif ip >> 16 == LINK_LOCAL_BASE >> 16 or (ip == lan.subnet_base + 1 and self._has_link_local_gateway):
            prefix = 0xFE80 << 48
        elif ip >> 28 >= 0xE:  # multicast or broadcast
            prefix = 0xFF02 << 48
        else:
            prefix = (0x2001_0DB8 << 32) | (ip & -lan.subnet_size)
        return struct.pack("!QQ", prefix, ip)
