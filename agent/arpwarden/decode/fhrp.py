"""First-hop redundancy protocols: VRRP (RFC 3768, RFC 9568), CARP, and HSRP (RFC 2281) with its version 2."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Signature
from arpwarden.decode.fields import IPV6_ADDRESS, UINT8
from arpwarden.decode.options import OptionFormat, find_options
from arpwarden.headers import layout
from arpwarden.packets import SECOND
from arpwarden.packets.messages import Fhrp

VRRP_HEADER = layout(
    12,
    version_and_type=(0, "u1"),
    group=(1, "u1"),
    priority=(2, "u1"),
    address_count=(3, "u1"),
    interval=(4, ">u2"),
    ipv4=(8, ">u4"),
)
VRRP_ADDRESS_OFFSET = 8
VRRP_ADVERTISEMENTS = (0x21, 0x31)  # versions 2 and 3
CARP_BYTES = 36
CARP_AUTHENTICATION_WORDS = 7  # in the field of the address count; VRRP 2 with seven addresses has 44 bytes

HSRP_SIGNATURE = Signature(offset=0, value=0, mask=0xF8C0_0000)  # version and opcode, or a TLV's type and length
HSRP_1_MESSAGE = layout(
    20,
    opcode=(1, "u1"),
    state=(2, "u1"),
    hello_seconds=(3, "u1"),
    priority=(5, "u1"),
    group=(6, "u1"),
    ipv4=(16, ">u4"),
)
HSRP_2_GROUP_STATE = layout(
    40,
    opcode=(1, "u1"),
    state=(2, "u1"),
    ip_version=(3, "u1"),
    group=(4, ">u2"),
    priority=(12, ">u4"),
    hello_milliseconds=(16, ">u4"),
    ipv4=(24, ">u4"),
    prefix=(24, ">i8"),
    ip=(32, ">i8"),
)
HSRP_2_TLV_FORMAT = OptionFormat(layout(2, code=(0, "u1"), length=(1, "u1")))
HSRP_2_GROUP_STATE_TYPE = 1
HSRP_1_STATES = np.array([0, 0, 1, 2, Fhrp.SPEAK, Fhrp.STANDBY, Fhrp.ACTIVE, 0])  # indexed by the state of version 2


def decode_vrrp(batch: Batch, cursor: Cursor) -> None:
    cursor = cursor.select(cursor.has_bytes(VRRP_HEADER.itemsize))  # a short snap length is not malformed
    header = cursor.read(VRRP_HEADER)
    version = header["version_and_type"] >> 4
    has_carp_length = cursor.end - cursor.offset == CARP_BYTES
    is_carp = (version == 2) & (header["address_count"] == CARP_AUTHENTICATION_WORDS) & has_carp_length
    has_address = ~is_carp & (header["address_count"] > 0)
    is_ipv6 = batch.packets.get_src_ips(cursor.rows)[0] != 0
    ipv6 = cursor.advance(VRRP_ADDRESS_OFFSET).read_or_zero(IPV6_ADDRESS)
    interval = header["interval"].astype(np.int64)
    batch.add_messages(
        Fhrp,
        cursor,
        np.isin(header["version_and_type"], VRRP_ADVERTISEMENTS),
        protocol=np.where(is_carp, Fhrp.CARP, Fhrp.VRRP),
        version=version,
        group=header["group"],
        priority=np.where(is_carp, 255 - header["priority"], header["priority"]),
        opcode=np.where(~is_carp & (header["priority"] == 0), Fhrp.RESIGN, Fhrp.HELLO),
        state=Fhrp.ACTIVE,
        interval=np.where(version == 2, (interval & 0xFF) * SECOND, (interval & 0xFFF) * (SECOND // 100)),
        virtual_prefix=np.where(has_address & is_ipv6, ipv6["prefix"], 0),
        virtual_ip=np.where(has_address, np.where(is_ipv6, ipv6["ip"], header["ipv4"]), 0),
    )


def decode_hsrp(batch: Batch, cursor: Cursor) -> None:
    is_version_1 = cursor.read(UINT8) == 0  # `HSRP_SIGNATURE` guarantees this byte
    _decode_hsrp_1(batch, cursor.select(is_version_1 & cursor.has_bytes(HSRP_1_MESSAGE.itemsize)))
    _decode_hsrp_2(batch, cursor.select(~is_version_1))


def _decode_hsrp_1(batch: Batch, cursor: Cursor) -> None:
    message = cursor.read(HSRP_1_MESSAGE)
    batch.add_messages(
        Fhrp,
        cursor,
        message["opcode"] <= Fhrp.RESIGN,  # opcode 3 describes an interface, in another format
        protocol=Fhrp.HSRP,
        version=1,
        group=message["group"],
        priority=message["priority"],
        opcode=message["opcode"],
        state=message["state"],
        interval=message["hello_seconds"].astype(np.int64) * SECOND,
        virtual_ip=message["ipv4"],
    )


def _decode_hsrp_2(batch: Batch, cursor: Cursor) -> None:
    cursor = find_options(cursor, HSRP_2_TLV_FORMAT, [HSRP_2_GROUP_STATE_TYPE])[HSRP_2_GROUP_STATE_TYPE]
    cursor = cursor.select(cursor.has_bytes(HSRP_2_GROUP_STATE.itemsize))
    message = cursor.read(HSRP_2_GROUP_STATE)
    is_ipv6 = message["ip_version"] == 6
    batch.add_messages(
        Fhrp,
        cursor,
        protocol=Fhrp.HSRP,
        version=2,
        group=message["group"],
        priority=message["priority"],
        opcode=message["opcode"],
        state=HSRP_1_STATES.take(message["state"], mode="clip"),
        interval=message["hello_milliseconds"].astype(np.int64) * (SECOND // 1000),
        virtual_prefix=np.where(is_ipv6, message["prefix"], 0),
        virtual_ip=np.where(is_ipv6, message["ip"], message["ipv4"]),
    )
