"""Follows the forwarding tables of this host's Linux bridges, through netlink.

An attack causes thousands of notifications per second, so they are unpacked here rather than by pyroute2.
"""

import socket
import struct
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from arpwarden_plugins.inspectors.tables import BoundedDict

RTMGRP_NEIGH = 0x04
RTM_NEWNEIGH = 28
RTM_DELNEIGH = 29
RTM_GETNEIGH = 30
DUMP_REQUEST_FLAGS = 0x301  # NLM_F_REQUEST | NLM_F_DUMP
NUD_PERMANENT = 0x80  # the MAC of the bridge or of a port
NDA_LLADDR = 2
NDA_VLAN = 5
NDA_MASTER = 9
HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type and flags
NEIGHBOUR = struct.Struct("=B3xiH2x")  # ndmsg: family, interface index and state
ATTRIBUTE = struct.Struct("=HH")  # rtattr: length and type
MAX_DATAGRAM_BYTES = 65_536
MAX_DATAGRAMS_PER_READ = 1000
MAX_ENTRIES = 20_000


class Entry(NamedTuple):
    bridge_index: int
    vlan: int  # 0 without VLAN filtering
    mac: int


class Move(NamedTuple):
    entry: Entry
    old_port_index: int
    new_port_index: int


class ForwardingTable:
    """The port of each learned MAC. Reading it requires no capability."""

    def __init__(self) -> None:
        self._ports: BoundedDict[Entry, int] = BoundedDict(MAX_ENTRIES)
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        weakref.finalize(self, self._socket.close)
        self._socket.bind((0, RTMGRP_NEIGH))
        header = HEADER.pack(HEADER.size + NEIGHBOUR.size, RTM_GETNEIGH, DUMP_REQUEST_FLAGS)
        self._socket.send(header + NEIGHBOUR.pack(socket.AF_BRIDGE, 0, 0))

    def read_moves(self) -> Iterator[Move]:
        """Apply the pending notifications, and yield each change of a MAC's port."""
        for message_type, message in self._read_messages():
            family, port_index, state = NEIGHBOUR.unpack_from(message)
            if family != socket.AF_BRIDGE or state & NUD_PERMANENT or not (entry := _parse_entry(message)):
                continue
            old_port_index = self._ports.pop(entry, port_index)
            if message_type == RTM_NEWNEIGH:
                self._ports.add(entry, port_index)
                if old_port_index != port_index:
                    yield Move(entry, old_port_index, port_index)

    def list_entries(self, port_index: int) -> list[Entry]:
        return [entry for entry, index in self._ports.items() if index == port_index]

    def _read_messages(self) -> Iterator[tuple[int, bytes]]:
        for _ in range(MAX_DATAGRAMS_PER_READ):
            try:
                datagram = self._socket.recv(MAX_DATAGRAM_BYTES)
            except BlockingIOError:
                return
            except OSError:  # ENOBUFS: notifications were lost, which only lowers the count of moves
                continue
            offset = 0
            while offset < len(datagram):
                length, message_type, _ = HEADER.unpack_from(datagram, offset)
                if message_type in (RTM_NEWNEIGH, RTM_DELNEIGH):
                    yield message_type, datagram[offset + HEADER.size : offset + length]
                offset += _align(length)


def get_interface_name(index: int) -> str:
    with suppress(OSError):  # it has been deleted
        return socket.if_indextoname(index)
    return f"interface {index}"


def _parse_entry(message: bytes) -> Entry | None:
    """Return None for an entry of a NIC's own address list, which has no bridge."""
    attributes = {}
    offset = NEIGHBOUR.size
    while offset < len(message):
        length, attribute_type = ATTRIBUTE.unpack_from(message, offset)
        attributes[attribute_type] = message[offset + ATTRIBUTE.size : offset + length]
        offset += _align(length)
    if NDA_MASTER not in attributes:
        return None
    (bridge_index,) = struct.unpack("=I", attributes[NDA_MASTER])
    (vlan,) = struct.unpack("=H", attributes.get(NDA_VLAN, bytes(2)))
    return Entry(bridge_index, vlan, int.from_bytes(attributes[NDA_LLADDR]))


def _align(length: int) -> int:
    return (length + 3) & ~3
