"""IPv6 neighbour discovery (RFC 4861), mapped to the sender and target fields of ARP."""

import numpy as np

from arpwarden.decode import icmp
from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.fields import IPV6_ADDRESS, MAC_MASK
from arpwarden.decode.options import find_options
from arpwarden.decode.router_advertisements import NDP_OPTION_FORMAT, add_router_advertisements
from arpwarden.headers import layout
from arpwarden.packets import ROUTER_ADVERT, Arp, Column
from arpwarden.packets.messages import Redirects

ROUTER_SOLICITATION = 133
NEIGHBOUR_SOLICITATION = 135
NEIGHBOUR_ADVERTISEMENT = 136
REDIRECT = 137
HEADER_SIZES = np.array([8, 16, 24, 24, 40])  # bytes before the options, by type from 133
TARGET_HEADER = layout(24, flags=(4, "u1"), address=(8, "(2,)>i8"))
REDIRECT_HEADER = layout(40, gateway=(8, "(2,)>i8"), destination=(24, "(2,)>i8"))
LINK_LAYER_OPTION = np.dtype(">i8")  # type, length and MAC
SOURCE_LINK_LAYER = 1
TARGET_LINK_LAYER = 2
REDIRECTED_HEADER = 4
QUOTED_SOURCE_OFFSET = 6 + 8  # in the value of the redirected header option
NO_OPTION = -1
OVERRIDE = 0x20


def decode_ndp(batch: Batch, cursor: Cursor) -> None:
    cursor = cursor.select(cursor.read(icmp.HEADER)["code"] == 0)
    types = cursor.read(icmp.HEADER)["type"].astype(np.int64)
    is_complete = cursor.has_bytes(HEADER_SIZES[types - ROUTER_SOLICITATION])
    cursor = batch.drop_malformed(cursor, is_complete, "short neighbour discovery message")
    types = types[is_complete]
    if not len(cursor):
        return
    option_mac, message_length = _read_link_layer_option(cursor, types)
    is_claim = _add_claims(batch, cursor, types, option_mac)
    batch.arp_message_ends.append(cursor.advance(message_length).select(is_claim))
    for message_type, add_messages in ((ROUTER_ADVERT, add_router_advertisements), (REDIRECT, _add_redirects)):
        if (is_type := types == message_type).any():
            add_messages(batch, cursor.select(is_type), option_mac[is_type].clip(min=0))


def _read_link_layer_option(cursor: Cursor, types: Column) -> tuple[Column, Column]:
    """Return each message's link-layer address or `NO_OPTION`, and its length up to the end of that option."""
    header_size = HEADER_SIZES[types - ROUTER_SOLICITATION]
    options = find_options(cursor.advance(header_size), NDP_OPTION_FORMAT, [SOURCE_LINK_LAYER, TARGET_LINK_LAYER])
    source, target = options.values()
    is_reply = types >= NEIGHBOUR_ADVERTISEMENT
    offset = np.where(is_reply, target.offset, source.offset) - NDP_OPTION_FORMAT.header.itemsize
    option = Cursor(cursor.data, cursor.rows, offset, np.where(is_reply, target.end, source.end))
    has_option = option.has_bytes(LINK_LAYER_OPTION.itemsize)
    mac = np.where(has_option, option.read_or_zero(LINK_LAYER_OPTION) & MAC_MASK, NO_OPTION)
    return mac, np.where(has_option, offset + LINK_LAYER_OPTION.itemsize - cursor.offset, header_size)


def _add_claims(batch: Batch, cursor: Cursor, types: Column, option_mac: Column) -> Column:
    """Add the messages that state a binding to `Packets.arp`, and return their mask."""
    assert batch.packets.ipv6 is not None
    source, destination = np.hsplit(batch.packets.ipv6[cursor.rows], 2)
    header = cursor.read_or_zero(TARGET_HEADER)
    target_field = np.where(types[:, None] >= NEIGHBOUR_SOLICITATION, header["address"], 0)
    is_reply = types >= NEIGHBOUR_ADVERTISEMENT
    sender = np.where(is_reply[:, None], target_field, source)
    target = np.where(is_reply[:, None], destination, target_field)
    is_gratuitous = (is_reply & _is_multicast(destination)) | (types == ROUTER_ADVERT)
    target[is_gratuitous] = sender[is_gratuitous]

    src_mac = batch.packets.src_mac[cursor.rows]
    has_option = option_mac != NO_OPTION
    # A redirect to its own sender acts as an advertisement. A redirect to another host is no claim by that host.
    points_at_sender = (option_mac == src_mac) | (has_option & (target_field == source).all(axis=1))
    is_third_party = (types == REDIRECT) & ~points_at_sender
    batch.count_unsupported(is_third_party, "IPv6 redirect to a third party")

    is_probe = (types == NEIGHBOUR_SOLICITATION) & ~sender.any(axis=1)
    is_router_solicitation = types == ROUTER_SOLICITATION
    is_unicast = (_is_unicast(sender) | is_probe) & (_is_unicast(target) | is_router_solicitation)
    batch.count_unsupported(~is_unicast & ~is_router_solicitation, "neighbour discovery for no unicast address")

    # Without the option or the Override flag, an advertisement replaces no cached MAC (RFC 4861, 7.2.5).
    can_have_option = has_option | batch.is_partial_ipv6[cursor.rows]
    updates_cache = (types != NEIGHBOUR_ADVERTISEMENT) | (can_have_option & (header["flags"] & OVERRIDE != 0))

    has_mac = has_option | (src_mac != 0)  # some link types have no MACs
    is_claim = is_unicast & has_mac & updates_cache & ~is_third_party
    batch.add_messages(
        Arp,
        cursor,
        is_claim,
        is_reply=is_reply,
        sender_mac=np.where(has_option, option_mac, src_mac),
        sender_prefix=sender[:, 0],
        sender_ip=sender[:, 1],
        target_prefix=target[:, 0],
        target_ip=target[:, 1],
        icmp_type=types,
    )
    return np.asarray(is_claim)


def _add_redirects(batch: Batch, cursor: Cursor, gateway_mac: Column) -> None:
    header = cursor.read(REDIRECT_HEADER)
    options = find_options(cursor.advance(REDIRECT_HEADER.itemsize), NDP_OPTION_FORMAT, [REDIRECTED_HEADER])
    quoted_source = options[REDIRECTED_HEADER].advance(QUOTED_SOURCE_OFFSET).read_or_zero(IPV6_ADDRESS)
    batch.add_messages(
        Redirects,
        cursor,
        gateway_prefix=header["gateway"][:, 0],
        gateway_ip=header["gateway"][:, 1],
        gateway_mac=gateway_mac,
        source_prefix=quoted_source["prefix"],
        source_ip=quoted_source["ip"],
        destination_prefix=header["destination"][:, 0],
        destination_ip=header["destination"][:, 1],
    )


def _is_multicast(addresses: Column) -> Column:
    return np.asarray(addresses[:, 0] >> 56 == -1)


def _is_unicast(addresses: Column) -> Column:
    """An address with a zero prefix is excluded, because the columns would represent it as IPv4."""
    return np.asarray((addresses[:, 0] != 0) & ~_is_multicast(addresses))
