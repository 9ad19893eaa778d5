"""DHCPv4 (RFC 2131, RFC 2132). Host names are never read."""

from enum import IntEnum

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.discovery import add_self_reports
from arpwarden.decode.dispatch import Signature
from arpwarden.decode.fields import UINT8, UINT32
from arpwarden.decode.hashing import hash_bytes
from arpwarden.decode.options import OptionFormat, find_options
from arpwarden.headers import layout, mac_of
from arpwarden.packets.messages import Dhcp, Leases, SelfReports

HEADER = layout(
    36,
    op=(0, "u1"),
    transaction_id=(4, ">u4"),
    client_ip=(12, ">u4"),
    your_ip=(16, ">u4"),
    relay_ip=(24, ">u4"),
    client_mac=(28, ">u8"),
)
SIGNATURE = Signature(offset=236, value=0x63825363)  # the magic cookie
OPTIONS_OFFSET = 240
OPTION_FORMAT = OptionFormat(layout(2, code=(0, "u1"), length=(1, "u1")), pad_code=0, end_code=255)
OVERLOADED_FIELDS = ((1, 108, 128), (2, 44, 64))  # bit in option 52, offset and length of `file` and `sname`
BOOTREPLY = 2
MIN_WPAD_URL_BYTES = 8  # servers send a newline or a NUL to turn proxy discovery off


class Option(IntEnum):
    SUBNET_MASK = 1
    ROUTER = 3
    DNS_SERVER = 6
    REQUESTED_IP = 50
    LEASE_TIME = 51
    OVERLOAD = 52
    MESSAGE_TYPE = 53
    SERVER_ID = 54
    VENDOR_CLASS = 60
    CLIENT_ID = 61
    CLASSLESS_ROUTES = 121
    MUD_URL = 161
    MICROSOFT_CLASSLESS_ROUTES = 249
    WPAD = 252


def decode_dhcp(batch: Batch, cursor: Cursor) -> None:
    header = cursor.read(HEADER)  # `SIGNATURE` guarantees its length
    options = _find_dhcp_options(cursor)
    message_type = options[Option.MESSAGE_TYPE].read_or_zero(UINT8)
    requested_ip = options[Option.REQUESTED_IP].read_or_zero(UINT32)
    client_mac = mac_of(header["client_mac"])
    batch.add_messages(
        Dhcp,
        cursor,
        message_type=message_type,
        is_reply=header["op"] == BOOTREPLY,
        transaction_id=header["transaction_id"],
        client_mac=client_mac,
        client_ip=header["client_ip"],
        your_ip=header["your_ip"],
        relay_ip=header["relay_ip"],
        server_id=options[Option.SERVER_ID].read_or_zero(UINT32),
        requested_ip=requested_ip,
        subnet_mask=options[Option.SUBNET_MASK].read_or_zero(UINT32),
        router_ip=options[Option.ROUTER].read_or_zero(UINT32),
        dns_server_ip=options[Option.DNS_SERVER].read_or_zero(UINT32),
        lease_seconds=options[Option.LEASE_TIME].read_or_zero(UINT32),
        has_classless_routes=(
            options[Option.CLASSLESS_ROUTES].has_bytes(1) | options[Option.MICROSOFT_CLASSLESS_ROUTES].has_bytes(1)
        ),
        has_wpad=options[Option.WPAD].has_bytes(MIN_WPAD_URL_BYTES),
        client_id_hash=hash_bytes(options[Option.CLIENT_ID]),
    )

    is_request = header["op"] != BOOTREPLY
    for option, field in ((Option.VENDOR_CLASS, SelfReports.VENDOR_CLASS), (Option.MUD_URL, SelfReports.MUD_URL)):
        add_self_reports(batch, options[option].select(is_request), field, client_mac[is_request])

    is_ack = message_type == Dhcp.ACK
    leased_ip = np.where(is_ack, header["your_ip"], np.where(requested_ip, requested_ip, header["client_ip"]))
    is_lease = (is_ack | (message_type == Dhcp.REQUEST)) & (leased_ip != 0)
    batch.add_messages(Leases, cursor, is_lease, granted=is_ack, mac=client_mac, ip=leased_ip)


def _find_dhcp_options(message: Cursor) -> dict[int, Cursor]:
    """Search the options field, and then the header fields that option 52 declares to contain options."""
    options = find_options(message.advance(OPTIONS_OFFSET), OPTION_FORMAT, list(Option))
    overload = options[Option.OVERLOAD].read_or_zero(UINT8)
    for bit, offset, length in OVERLOADED_FIELDS:
        if (overload & bit).any():
            field = message.advance(offset).truncate(np.where(overload & bit, length, 0))
            for code, value in find_options(field, OPTION_FORMAT, list(Option)).items():
                is_absent = ~options[code].has_bytes(1)
                options[code].offset[is_absent] = value.offset[is_absent]
                options[code].end[is_absent] = value.end[is_absent]
    return options
