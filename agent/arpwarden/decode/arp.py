"""ARP (RFC 826). Accepts every message that a host would act on."""

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.headers import layout, mac_of
from arpwarden.packets import Arp

HEADER = layout(
    28,
    hardware_type=(0, ">u2"),
    address_format=(2, ">u4"),
    operation=(6, ">u2"),
    sender_mac=(8, ">u8"),
    sender_ip=(14, ">u4"),
    target_ip=(24, ">u4"),
)
HARDWARE_ETHERNET = 1
HARDWARE_IEEE_802 = 6  # Linux also accepts this type on an Ethernet interface
IPV4_OVER_MAC = 0x0800_06_04  # protocol type, hardware address length and protocol address length
REQUEST = 1


def decode_arp(batch: Batch, cursor: Cursor) -> None:
    batch.arp_frame_count += len(cursor)
    cursor, header = batch.read_header(cursor, HEADER, "ARP")
    is_ethernet = (header["hardware_type"] == HARDWARE_ETHERNET) | (header["hardware_type"] == HARDWARE_IEEE_802)
    is_supported = is_ethernet & (header["address_format"] == IPV4_OVER_MAC)
    batch.count_unsupported(~is_supported, "ARP that is not for IPv4 over Ethernet")
    batch.add_messages(
        Arp,
        cursor,
        is_supported,
        is_reply=header["operation"] != REQUEST,  # a host updates its cache before it reads the operation
        sender_mac=mac_of(header["sender_mac"]),
        sender_ip=header["sender_ip"],
        target_ip=header["target_ip"],
    )
    batch.arp_message_ends.append(cursor.select(is_supported).advance(HEADER.itemsize))


def count_rarp(batch: Batch, cursor: Cursor) -> None:
    """RARP changes no ARP cache, but Wireshark counts it as ARP."""
    batch.arp_frame_count += len(cursor)
