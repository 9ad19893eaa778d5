"""A simulated IPv4 network whose traffic is generated as columns. An address may be an integer or a column."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from arpwarden import BROADCAST, SECOND, Column, Frames
from arpwarden.headers import layout
from arpwarden_training.simulator.random_source import RandomSource

ICMP, TCP, UDP = 1, 6, 17
ARP = 256  # in place of an IP protocol
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
ECHO_REPLY, UNREACHABLE, ECHO_REQUEST = 0, 3, 8
MQTT_CONNECT, MQTT_PUBLISH = 0x10, 0x30  # first bytes
MQTT_PORT = 1883
SUBNET = 0x0A01_0000  # 10.1.0.0/24
ROUTER_IP = SUBNET + 1
MULTICAST_IP = 0xEF01_0101
MAC_BASE = 0x0200_5E00_0000
START_TIME = 1_700_000_000 * SECOND
LINKTYPE_ETHERNET = 1
NO_ATTACK = -1

FRAME_BYTES = 64  # the capture's snapshot length
IP_FRAME = layout(
    FRAME_BYTES,
    ethertype=(12, ">u2"),
    version=(14, "u1"),
    length=(16, ">u2"),
    ttl=(22, "u1"),
    protocol=(23, "u1"),
    src_ip=(26, ">u4"),
    dst_ip=(30, ">u4"),
    src_port=(34, ">u2"),
    dst_port=(36, ">u2"),
    data_offset=(46, "u1"),
    flags=(47, "u1"),
    first_byte=(54, "u1"),
)
ARP_FRAME = layout(FRAME_BYTES, header=(12, ">u8"), operation=(20, ">u2"), src_ip=(28, ">u4"), dst_ip=(38, ">u4"))

Values = Any  # an integer, or a column with one value per packet


class Endpoint(NamedTuple):
    ip: Values
    port: Values = 0


class SimulatedNetwork:
    """One /24 with a router. Times are seconds from 0 to about `duration`."""

    def __init__(self, seed: str, duration: float) -> None:
        self.rng = RandomSource(seed)
        self.array_rng = np.random.default_rng(self.rng.getrandbits(64))
        self.duration = duration
        self.attack_index = NO_ATTACK  # labels the requests that are sent while it is set
        # A mirror port or asymmetric routing can hide one direction.
        self.hidden_direction = self.rng.draw_weighted(none=88, replies=7, requests=5)
        self._loss_probability = self.rng.draw_log_uniform(0.001, 0.1) if self.rng.draw_bool(0.15) else 0
        self._columns: defaultdict[str, list[Column]] = defaultdict(list)

    def draw_local_ips(self, count: int) -> Column:
        return SUBNET + self.array_rng.choice(np.arange(2, 255), min(count, 253), replace=False)

    def draw_remote_ips(self, count: int) -> Column:
        return self.array_rng.integers(0x0B00_0000, 0xDF00_0000, count)

    def draw_ip(self, local_probability: float = 0.7) -> int:
        draw_ips = self.draw_local_ips if self.rng.draw_bool(local_probability) else self.draw_remote_ips
        return int(draw_ips(1)[0])

    def draw_ephemeral_ports(self, count: int) -> Column:
        """Return a client's source ports: random or sequential, in the range of Linux, Windows or an embedded stack."""
        low, high = self.rng.choice([(32_768, 61_000), (49_152, 65_536), (1024, 65_536), (1025, 5000)])
        if self.rng.draw_bool(0.5):
            return self.array_rng.integers(low, high, count)
        return low + (self.rng.randrange(high) + np.arange(count)) % (high - low)

    def draw_times(self, count: int, rate: float) -> Column:
        """Return `count` periodic or Poisson times at `rate` per second, from a random start."""
        is_periodic = self.rng.draw_bool(0.5)
        gaps = np.full(count, 1 / rate) if is_periodic else self.array_rng.exponential(1 / rate, count)
        return self.rng.uniform(0, self.duration) + gaps.cumsum()

    def draw_mask(self, count: int, probability: float) -> Column:
        return self.array_rng.random(count) < probability

    def send(
        self,
        times: Column,
        source: Endpoint,
        target: Endpoint,
        protocol: Values,
        flags: Values = 0,
        payload_bytes: Values = 0,
        *,
        where: Values = True,
        is_reply: bool = False,
        **overrides: Values,
    ) -> None:
        """Add one packet at each of `times` for which `where` is true.

        `flags` are TCP flags, the ICMP type or the ARP operation. `overrides` may set `src_mac`, `ttl`, and the
        `first_byte` of the TCP payload.
        """
        is_attack = self.attack_index != NO_ATTACK
        if self.hidden_direction == ("replies" if is_reply else "requests") and (is_reply or not is_attack):
            return
        columns = {
            "time": times,
            "src_mac": get_mac(source.ip),
            "src_ip": source.ip,
            "src_port": source.port,
            "dst_ip": target.ip,
            "dst_port": target.port,
            "protocol": protocol,
            "flags": flags,
            "payload_bytes": payload_bytes,
            "ttl": np.where(is_local(source.ip), 64, 44 + source.ip % 17),
            "first_byte": 0,
            "attack_index": NO_ATTACK if is_reply else self.attack_index,
        } | overrides
        is_captured = ~self.draw_mask(len(times), self._loss_probability) & where
        for name, values in columns.items():
            self._columns[name].append(np.broadcast_to(values, times.shape)[is_captured])

    def send_reply(
        self,
        times: Column,
        client: Endpoint,
        server: Endpoint,
        protocol: Values,
        flags: Values = 0,
        payload_bytes: Values = 0,
        **options: Values,
    ) -> None:
        """Add the replies of `server` to requests that `client` sent at `times`."""
        delay = self.rng.draw_log_uniform(0.0001, 0.05)
        self.send(times + delay, server, client, protocol, flags, payload_bytes, is_reply=True, **options)

    def resolve_addresses(self, times: Column, client_ip: int, target_ips: Column, is_up: Column) -> None:
        """Add ARP requests for `target_ips` shortly before `times`, and the replies of those that are up."""
        client = Endpoint(client_ip)
        self.send(times - 0.06, client, Endpoint(target_ips), ARP, 1)
        self.send_reply(times - 0.06, client, Endpoint(target_ips), ARP, 2, where=is_up)

    def open_connections(
        self, times: Column, client: Endpoint, server: Endpoint, is_accepted: Values = True, first_byte: int = 0
    ) -> None:
        """Add a SYN at each of `times` and, where `is_accepted`, the rest of a short TCP connection."""
        self.send(times, client, server, TCP, SYN)
        self.send_reply(times, client, server, TCP, SYN | ACK, where=is_accepted)
        self.send(times + 0.051, client, server, TCP, ACK, where=is_accepted)
        self.send(times + 0.052, client, server, TCP, PSH | ACK, 40, where=is_accepted, first_byte=first_byte)
        self.send_reply(times + 0.052, client, server, TCP, PSH | ACK, 200, where=is_accepted)
        self.send(times + 0.11, client, server, TCP, FIN | ACK, where=is_accepted)

    def build_frames(self) -> tuple[Frames, Column]:
        """Return all packets as Ethernet frames in time order, and each frame's attack index."""
        columns = {name: np.concatenate(parts) for name, parts in self._columns.items()}
        order = columns["time"].argsort(kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        count = len(order)
        zeros = np.zeros(count, np.int64)
        frames = Frames(
            data=_serialise_frames(columns).ravel(),
            start=np.arange(count) * FRAME_BYTES,
            length=zeros + FRAME_BYTES,
            number=np.arange(count) + 1,
            time=START_TIME + (columns["time"] * SECOND).astype(np.int64),
            link=zeros + LINKTYPE_ETHERNET,
            interface=zeros,
        )
        return frames, columns["attack_index"]


def is_local(ips: Values) -> Values:
    return ips >> 8 == SUBNET >> 8


def get_mac(ips: Values) -> Values:
    """Return the MAC of a local host, or the router's for a remote one."""
    return MAC_BASE + np.where(is_local(ips), ips & 0xFF, ROUTER_IP & 0xFF)


def _serialise_frames(columns: dict[str, Column]) -> Column:
    protocol = columns["protocol"]
    data = np.zeros((len(protocol), FRAME_BYTES), np.uint8)
    frames = data.view(IP_FRAME)[:, 0]
    frames["ethertype"] = 0x0800
    frames["version"] = 0x45
    frames["length"] = np.where(protocol == TCP, 40, 28) + columns["payload_bytes"]
    frames["data_offset"] = 0x50
    for name in ("ttl", "protocol", "src_ip", "dst_ip", "dst_port", "flags", "first_byte"):
        frames[name] = columns[name]
    frames["src_port"] = np.where(protocol == ICMP, columns["flags"] << 8, columns["src_port"])

    is_arp = protocol == ARP
    arp_data = np.zeros((is_arp.sum(), FRAME_BYTES), np.uint8)
    arp_frames = arp_data.view(ARP_FRAME)[:, 0]
    arp_frames["header"] = 0x0806_0001_0800_0604
    arp_frames["operation"] = columns["flags"][is_arp]
    arp_frames["src_ip"] = columns["src_ip"][is_arp]
    arp_frames["dst_ip"] = columns["dst_ip"][is_arp]
    arp_data[:, 22:28] = _pack_macs(columns["src_mac"][is_arp])
    data[is_arp] = arp_data

    is_broadcast = (is_arp & (columns["flags"] == 1)) | (columns["dst_ip"] >= 0xE000_0000)
    data[:, :6] = _pack_macs(np.where(is_broadcast, BROADCAST, get_mac(columns["dst_ip"])))
    data[:, 6:12] = _pack_macs(columns["src_mac"])
    return data


def _pack_macs(macs: Column) -> Column:
    return macs.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 2:]
