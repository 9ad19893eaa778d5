"""Sample events and traffic for a LAN of three hosts, with addresses from the ranges reserved for documentation."""

import struct
from collections.abc import Iterable
from ipaddress import IPv4Address
from typing import Any, NamedTuple, TypeAlias

import msgspec

from arpwarden.events import Event, format_current_time
from arpwarden.packets import SECOND

Traffic: TypeAlias = list[tuple[float, bytes]]  # pairs of a time in seconds since the Unix epoch and an Ethernet frame

START_TIME_SECONDS = 1_767_268_800
ATTACK_TIME_SECONDS = START_TIME_SECONDS + 20.5
LATENCY_SECONDS = 0.001
ARP_REQUEST = 1
ARP_REPLY = 2
ICMP_ECHO_REPLY = 0
ICMP_ECHO_REQUEST = 8


class Host(NamedTuple):
    """The addresses of a sample host, formatted as in events."""

    mac: str
    ip: str


GATEWAY = Host("00:00:5e:00:53:01", "192.0.2.1")
MONITOR = Host("00:00:5e:00:53:0a", "192.0.2.10")
ATTACKER = Host("00:00:5e:00:53:66", "192.0.2.102")


def event(**changes: Any) -> Event:
    """Return the `open` event of a corroborated spoof in which `ATTACKER` impersonates `MONITOR`.

    `changes` overrides fields of the event. A value of the wrong type raises `msgspec.ValidationError`.
    """
    fields: dict[str, Any] = {
        "sensor": "test",
        "incident": "0123456789abcdef",
        "kind": "spoof",
        "severity": "high",
        "time": format_current_time(),
        "frame": 1,
        "ip": MONITOR.ip,
        "owner_mac": MONITOR.mac,
        "owner_trust": "inventory",
        "suspect_mac": ATTACKER.mac,
        "suspect_ip": ATTACKER.ip,
        "ethernet_src": ATTACKER.mac,
        "attribution": "corroborated",
        "victims": (GATEWAY.ip,),
        "score": 0.99,
        "threshold": 0.8,
        "model": "sample",
        "reasons": (f"{ATTACKER.mac} claimed {MONITOR.ip} in an ARP reply (frame 1).",),
    }
    unvalidated_event = Event(**fields | changes)
    return msgspec.convert(msgspec.structs.asdict(unvalidated_event), Event)


def ordinary() -> Traffic:
    """Return 60 s of benign traffic: `MONITOR` and `ATTACKER` each resolve `GATEWAY` and ping it once a second."""
    traffic: Traffic = []
    for start_time, host in ((START_TIME_SECONDS, MONITOR), (START_TIME_SECONDS + 0.3, ATTACKER)):
        traffic += _build_arp_exchange(start_time, host, GATEWAY)
        for second in range(1, 60):
            traffic.append((start_time + second, _build_ping(host, GATEWAY)))
            traffic.append((start_time + second + LATENCY_SECONDS, _build_ping(GATEWAY, host)))
    return sorted(traffic)


def spoofing() -> Traffic:
    """Return `ordinary()` with a man-in-the-middle attack from 20.5 s on.

    `ATTACKER` sends `GATEWAY` a spoofed ARP reply for the address of `MONITOR` every 2 s, and forwards the packets
    that it then receives.
    """
    impersonated_monitor = Host(ATTACKER.mac, MONITOR.ip)
    spoofed_reply = _build_arp(ARP_REPLY, impersonated_monitor, GATEWAY)
    traffic = [(ATTACK_TIME_SECONDS + 2 * index, spoofed_reply) for index in range(20)]
    for offset_seconds in (19.5, 31.7, 45.7):
        traffic += _build_arp_exchange(START_TIME_SECONDS + offset_seconds, ATTACKER, MONITOR)

    direct_frame = _build_ping(GATEWAY, MONITOR)
    diverted_frame = _build_ping(GATEWAY, impersonated_monitor)
    forwarded_frame = _build_ping(Host(ATTACKER.mac, GATEWAY.ip), MONITOR, ttl=63)
    for time, frame in ordinary():
        if time > ATTACK_TIME_SECONDS and frame == direct_frame:
            traffic.append((time, diverted_frame))
            traffic.append((time + LATENCY_SECONDS, forwarded_frame))
        else:
            traffic.append((time, frame))
    return sorted(traffic)


def scanning() -> Traffic:
    """Return `ordinary()` with an ARP scan of 192.0.2.0/24 by `ATTACKER` from 20.5 s on."""
    traffic = ordinary()
    for host_number in range(1, 255):
        target_ip = f"192.0.2.{host_number}"
        if target_ip != ATTACKER.ip:
            traffic.append((ATTACK_TIME_SECONDS + host_number / 200, _build_arp_request(ATTACKER, target_ip)))
    return sorted(traffic)


def pcap(traffic: Iterable[tuple[float, bytes]]) -> bytes:
    """Return the content of a pcap file for `traffic`: pairs of a time in seconds and an Ethernet frame."""
    parts = [struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1)]
    for time, frame in traffic:
        seconds, microseconds = divmod(round(time * SECOND), SECOND)
        parts.append(struct.pack("<4I", seconds, microseconds, len(frame), len(frame)) + frame)
    return b"".join(parts)


def _build_arp_exchange(time: float, requester: Host, owner: Host) -> Traffic:
    return [
        (time, _build_arp_request(requester, owner.ip)),
        (time + LATENCY_SECONDS, _build_arp(ARP_REPLY, owner, requester)),
    ]


def _build_arp_request(sender: Host, target_ip: str) -> bytes:
    frame = _build_arp(ARP_REQUEST, sender, Host("00:00:00:00:00:00", target_ip))
    return b"\xff" * 6 + frame[6:]


def _build_arp(operation: int, sender: Host, target: Host) -> bytes:
    header = struct.pack("!HHBBH", 1, 0x0800, 6, 4, operation)
    addresses = _pack_mac(sender) + _pack_ip(sender) + _pack_mac(target) + _pack_ip(target)
    return _build_ethernet_header(sender, target, 0x0806) + header + addresses


def _build_ping(sender: Host, target: Host, ttl: int = 64) -> bytes:
    """Return an ICMP echo reply if `sender` has the gateway's address, else an echo request."""
    ip_header = struct.pack("!BxH4xBB2x", 0x45, 28, ttl, 1) + _pack_ip(sender) + _pack_ip(target)
    icmp_type = ICMP_ECHO_REPLY if sender.ip == GATEWAY.ip else ICMP_ECHO_REQUEST
    return _build_ethernet_header(sender, target, 0x0800) + ip_header + struct.pack("B7x", icmp_type)


def _build_ethernet_header(sender: Host, target: Host, ether_type: int) -> bytes:
    return _pack_mac(target) + _pack_mac(sender) + ether_type.to_bytes(2)


def _pack_mac(host: Host) -> bytes:
    return bytes.fromhex(host.mac.replace(":", ""))


def _pack_ip(host: Host) -> bytes:
    return IPv4Address(host.ip).packed
