"""Generates the nftables rules. Only integers and generated names enter them, never text from an event."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from arpwarden_plugins.responders.neighbours import frames
from arpwarden_plugins.responders.neighbours.frames import Endpoint

# A raw payload expression is @base,offset,length in bits. The bases are the link, network and transport headers.
ETHERNET_SOURCE = "@ll,48,48"
ARP_SENDER_MAC = "@nh,64,48"
ARP_SENDER_IP = "@nh,112,32"
IPV6_SOURCE = "@nh,64,128"
NDP_TARGET = "@th,64,128"
DHCP_REPLY = "meta protocol ip udp sport 67 udp dport 68"
DHCPV6_REPLY = "meta protocol ip6 udp sport 547 udp dport 546"


class NdpMessage(NamedTuple):
    icmp_type: int
    claimed_ip: str  # the expression for the address that its link-layer option belongs to
    option_offset: int  # bytes from the ICMPv6 header to the first option
    option_header: bytes


NDP_MESSAGES = (
    NdpMessage(133, IPV6_SOURCE, 8, frames.SOURCE_MAC_OPTION),  # router solicitation
    NdpMessage(134, IPV6_SOURCE, 16, frames.SOURCE_MAC_OPTION),  # router advertisement
    NdpMessage(frames.NEIGHBOUR_SOLICITATION, IPV6_SOURCE, 24, frames.SOURCE_MAC_OPTION),
    NdpMessage(frames.NEIGHBOUR_ADVERTISEMENT, NDP_TARGET, 24, frames.TARGET_MAC_OPTION),
)


class BridgeScope(NamedTuple):
    """One VLAN of one bridge."""

    name: str
    number: int
    ports: tuple[int, ...]  # interface indexes
    vlan: int  # 0 for untagged


class Table(NamedTuple):
    family: str
    body: str


def build_binding_tables(scope: BridgeScope, owner: Endpoint, local_interface: int | None) -> list[Table]:
    """Drop the claims that contradict `owner`: those that are bridged, and those to `local_interface` of this host.

    The hooks come after the packet capture, so the agent still sees the attack.
    """
    rules = list(_list_arp_rules(owner) if owner.is_ipv4 else _list_ndp_rules(owner))
    protocol = "arp" if owner.is_ipv4 else "ip6"
    selectors = [f"meta protocol {protocol} {selector}" for selector in _select_scope(scope, "iif")]
    tables = [Table("bridge", _build_chains({"forward": selectors}, rules))]
    if local_interface:
        tables.append(Table(protocol, _build_chains({"input": [f"meta iif {local_interface}"]}, rules)))
    return tables


def build_dhcp_tables(scope: BridgeScope, server_mac: int) -> list[Table]:
    """Drop the DHCP and DHCPv6 replies that `server_mac` sends across the bridge."""
    selectors = [f"{ETHERNET_SOURCE} {server_mac:#x} {selector}" for selector in _select_scope(scope, "iif")]
    return [Table("bridge", _build_chains({"forward": selectors}, [f"{DHCP_REPLY} drop", f"{DHCPV6_REPLY} drop"]))]


def build_dhcp_counter_table(scope: BridgeScope, server_mac: int, counts_dhcpv6: bool) -> Table:
    """Count the DHCP replies of `server_mac` as `suspect`, and those of all other servers as `others`."""
    rules = []
    for reply in (DHCP_REPLY, DHCPV6_REPLY) if counts_dhcpv6 else (DHCP_REPLY,):
        rules.append(f"{reply} {ETHERNET_SOURCE} {server_mac:#x} counter name suspect")
        rules.append(f"{reply} {ETHERNET_SOURCE} != {server_mac:#x} counter name others")
    hooks = {"prerouting": _select_scope(scope, "iif"), "output": _select_scope(scope, "oif")}
    return Table("bridge", "counter suspect {}\ncounter others {}\n" + _build_chains(hooks, rules))


def _list_arp_rules(owner: Endpoint) -> Iterator[str]:
    yield f"{ARP_SENDER_IP} 0x{owner.ip.hex()} {ARP_SENDER_MAC} != 0x{owner.mac.hex()} drop"


def _list_ndp_rules(owner: Endpoint) -> Iterator[str]:
    for message in NDP_MESSAGES:
        claim = f"meta l4proto {frames.ICMPV6} @th,0,8 {message.icmp_type} {message.claimed_ip} 0x{owner.ip.hex()}"
        offset = 8 * message.option_offset
        claim_with_option = f"{claim} @th,{offset},16 0x{message.option_header.hex()}"
        yield f"{claim_with_option} @th,{offset + 16},48 0x{owner.mac.hex()} return"
        yield f"{claim_with_option} drop"
        # nftables cannot search the later options, so the sender decides. A virtual MAC has several valid senders.
        if not frames.is_virtual_mac(owner.mac):
            yield f"{claim} {ETHERNET_SOURCE} != 0x{owner.mac.hex()} drop"


def _select_scope(scope: BridgeScope, direction: str) -> list[str]:
    """Return alternative selectors. Hosts treat a priority tag (VLAN 0) as no tag."""
    ports = f"meta {direction} {{ {', '.join(map(str, scope.ports))} }}"
    tag_types = "{ 0x8100, 0x88a8 }"
    selectors = [f"{ports} @ll,96,16 {tag_types} @ll,112,16 & 0xfff == {scope.vlan}"]
    return selectors if scope.vlan else [f"{ports} @ll,96,16 != {tag_types}", *selectors]


def _build_chains(selectors_by_hook: Mapping[str, Sequence[str]], rules: Sequence[str]) -> str:
    lines = ["chain rules {", *rules, "}"]
    for hook, selectors in selectors_by_hook.items():
        lines += [f"chain on_{hook} {{", f"type filter hook {hook} priority -300"]
        lines += [f"{selector} jump rules" for selector in selectors]
        lines.append("}")
    return "\n".join(lines)
