"""DHCPv6 (RFC 8415). Host names are never read."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.fields import IPV6_ADDRESS, UINT8
from arpwarden.decode.hashing import hash_bytes
from arpwarden.decode.options import OptionFormat, find_options
from arpwarden.headers import layout
from arpwarden.packets.messages import Dhcpv6

HEADER = layout(4, type=(0, "u1"), type_and_id=(0, ">u4"))
ASSIGNED_ADDRESS = layout(24, prefix=(0, ">i8"), ip=(8, ">i8"), valid_lifetime=(20, ">u4"))
OPTION_FORMAT = OptionFormat(layout(4, code=(0, ">u2"), length=(2, ">u2")))
RELAY_TYPES = (12, 13)
RELAY_HEADER_BYTES = 34
IA_NA_HEADER_BYTES = 12
CLIENT_ID = 1
SERVER_ID = 2
IA_NA = 3
IA_ADDRESS = 5
RELAY_MESSAGE = 9
DNS_SERVERS = 23


def decode_dhcpv6(batch: Batch, cursor: Cursor, is_relayed: bool = False) -> None:
    is_relay = np.isin(cursor.read_or_zero(UINT8), RELAY_TYPES)
    if is_relay.any():
        relay_options = cursor.select(is_relay).advance(RELAY_HEADER_BYTES)
        batch.enqueue(_decode_relayed, find_options(relay_options, OPTION_FORMAT, [RELAY_MESSAGE])[RELAY_MESSAGE])

    cursor, header = batch.read_header(cursor.select(~is_relay), HEADER, "DHCPv6")
    options = find_options(cursor.advance(HEADER.itemsize), OPTION_FORMAT, [CLIENT_ID, SERVER_ID, IA_NA, DNS_SERVERS])
    association_options = find_options(options[IA_NA].advance(IA_NA_HEADER_BYTES), OPTION_FORMAT, [IA_ADDRESS])
    assigned = association_options[IA_ADDRESS].read_or_zero(ASSIGNED_ADDRESS)
    dns_server = options[DNS_SERVERS].read_or_zero(IPV6_ADDRESS)
    batch.add_messages(
        Dhcpv6,
        cursor,
        message_type=header["type"],
        is_relayed=is_relayed,
        transaction_id=header["type_and_id"] & 0xFF_FFFF,
        client_id_hash=hash_bytes(options[CLIENT_ID]),
        server_id_hash=hash_bytes(options[SERVER_ID]),
        dns_server_prefix=dns_server["prefix"],
        dns_server_ip=dns_server["ip"],
        assigned_prefix=assigned["prefix"],
        assigned_ip=assigned["ip"],
        lease_seconds=assigned["valid_lifetime"],
    )


def _decode_relayed(batch: Batch, cursor: Cursor) -> None:
    decode_dhcpv6(batch, cursor, is_relayed=True)
