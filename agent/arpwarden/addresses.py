"""Conversion between addresses as integers, which all internal code uses, and as text."""

import re
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

BROADCAST = 0xFFFF_FFFF_FFFF
GROUP_BIT = 1 << 40
FIRST_IPV6 = 1 << 64
IPV6_MARK = 1 << 128  # set on IPv6 addresses below FIRST_IPV6, such as ::, to distinguish them from IPv4


def mac_text(mac: int) -> str:
    """Format `mac` in lower case with colons."""
    return mac.to_bytes(6).hex(":")


def ip_text(ip: int) -> str:
    """Format an IPv4 or IPv6 address in its standard notation."""
    if ip >> 32:
        return str(IPv6Address(ip % IPV6_MARK))
    return f"{ip >> 24}.{ip >> 16 & 0xFF}.{ip >> 8 & 0xFF}.{ip & 0xFF}"


def is_ipv6(ip: int) -> bool:
    return ip >= FIRST_IPV6


def as_ipv6(ip: int) -> int:
    """Return the IPv6 address `ip` in a form that cannot be mistaken for IPv4."""
    return ip if is_ipv6(ip) else ip | IPV6_MARK


def is_station(mac: int) -> bool:
    """Return whether `mac` is a unicast address other than zero."""
    return mac != 0 and not mac & GROUP_BIT


def is_link_local(ip: int) -> bool:
    """Return whether `ip` is in 169.254.0.0/16 or fe80::/10."""
    return ip >> 16 == 0xA9FE or ip >> 118 == 0xFE80 >> 6


def parse_mac(text: str) -> int:
    """Parse a MAC in any letter case, separated by colons, hyphens, dots, spaces or nothing. Raises `ValueError`."""
    groups = re.split(r"[-:. ]", text.strip())
    width = 12 // len(groups)
    # Switches and BSD drop the leading zeros of a group, but a single short group is truncated.
    min_digits = 12 if len(groups) == 1 else 1
    pattern = f"[0-9a-fA-F]{{{min_digits},{width}}}"
    is_prefix = len(groups) < 6 and max(map(len, groups)) <= 2  # an OUI, such as 00:00:5e
    if is_prefix or len(groups) not in (1, 2, 3, 6) or not all(re.fullmatch(pattern, group) for group in groups):
        raise ValueError(f"'{text}' is not a MAC address such as 00:00:5e:00:53:0a")
    return int("".join(group.zfill(width) for group in groups), 16)


def parse_ip(text: str) -> int:
    """Parse an IPv4 or IPv6 address that a device could hold. Raises `ValueError`."""
    if "%" in text:  # dropping the zone would extend the address to every interface
        raise ValueError(f"'{text}' has a zone; give the address without it, and set 'interface'")
    with suppress(ValueError):
        if (ip := parse_host(_remove_zero_padding(text))) < IPV6_MARK:
            return ip
    raise ValueError(f"'{text}' is not an IP address such as 192.0.2.10 or 2001:db8::a")


def _remove_zero_padding(text: str) -> str:
    """Asset lists pad IPv4 addresses so that they sort, as in 192.000.002.010; `ipaddress` rejects that."""
    if re.fullmatch(r"([0-9]{1,3}\.){3}[0-9]{1,3}", text.strip()):
        return ".".join(str(int(octet)) for octet in text.split("."))
    return text


def parse_host(text: str) -> int:
    """Parse any address that a packet could carry, including ::. Raises `ValueError`."""
    address = ip_address(text.strip())
    return as_ipv6(int(address)) if address.version == 6 else int(address)
