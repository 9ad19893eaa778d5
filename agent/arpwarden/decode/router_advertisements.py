"""The fields and options of IPv6 router advertisements (RFC 4861, RFC 4191, RFC 8106)."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.options import OptionFormat, iterate_options
from arpwarden.headers import layout
from arpwarden.packets import Column
from arpwarden.packets.messages import RouterAdvertisements, RouterOptions

NDP_OPTION_FORMAT = OptionFormat(
    layout(2, code=(0, "u1"), length=(1, "u1")), length_unit=8, length_includes_header=True
)
HEADER = layout(16, flags=(5, "u1"), lifetime=(6, ">u2"))
OPTION_FIELDS = layout(6, prefix_length=(0, "u1"), flags=(1, "u1"), lifetime=(2, ">u4"))  # common to all three types
ADDRESS_HALF = np.dtype(">i8")
MANAGED = 0x80
OTHER_CONFIG = 0x40
ON_LINK = 0x80
AUTONOMOUS = 0x40
PREFERENCES = np.array([0, 1, 0, -1])  # by the two-bit field; the reserved value counts as medium
OPTION_SIZES = {  # offset of the address in the option's value, and the minimum length of the value
    RouterOptions.PREFIX: (14, 30),
    RouterOptions.ROUTE: (6, 6),  # omits the halves of the address that its prefix length does not need
    RouterOptions.DNS_SERVER: (6, 22),
}


def add_router_advertisements(batch: Batch, cursor: Cursor, router_mac: Column) -> None:
    """Add the advertisements at `cursor`, which contain a whole `HEADER`, and their options."""
    header = cursor.read(HEADER)
    counts = {option_type: np.zeros(len(cursor), np.int64) for option_type in OPTION_SIZES}
    for codes, values in iterate_options(cursor.advance(HEADER.itemsize), NDP_OPTION_FORMAT):
        for option_type, (address_offset, min_length) in OPTION_SIZES.items():
            if len(options := values.select((codes == option_type) & values.has_bytes(min_length))):
                counts[option_type][options.rows] += 1
                options = Cursor(options.data, cursor.rows[options.rows], options.offset, options.end)
                _add_options(batch, options, option_type, address_offset)
    batch.add_messages(
        RouterAdvertisements,
        cursor,
        router_mac=router_mac,
        lifetime_seconds=header["lifetime"],
        preference=_get_preferences(header["flags"]),
        is_managed=header["flags"] & MANAGED != 0,
        has_other_config=header["flags"] & OTHER_CONFIG != 0,
        prefix_count=counts[RouterOptions.PREFIX],
        route_count=counts[RouterOptions.ROUTE],
        dns_server_count=counts[RouterOptions.DNS_SERVER],
    )


def _add_options(batch: Batch, options: Cursor, option_type: int, address_offset: int) -> None:
    fields = options.read(OPTION_FIELDS)
    address = options.advance(address_offset)
    is_prefix = option_type == RouterOptions.PREFIX
    batch.add_messages(
        RouterOptions,
        options,
        option_type=option_type,
        address_prefix=address.read_or_zero(ADDRESS_HALF),
        address_ip=address.advance(ADDRESS_HALF.itemsize).read_or_zero(ADDRESS_HALF),
        prefix_length=128 if option_type == RouterOptions.DNS_SERVER else fields["prefix_length"],
        lifetime_seconds=fields["lifetime"],
        preference=_get_preferences(fields["flags"]) if option_type == RouterOptions.ROUTE else 0,
        is_on_link=is_prefix and fields["flags"] & ON_LINK != 0,
        is_autonomous=is_prefix and fields["flags"] & AUTONOMOUS != 0,
    )


def _get_preferences(flags: Column) -> Column:
    return np.asarray(PREFERENCES[flags >> 3 & 3])
