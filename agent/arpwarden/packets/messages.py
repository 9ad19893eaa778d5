"""The per-protocol tables of `Packets`. `MessageTable` describes the conventions that they share."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from arpwarden.packets.columns import Bool, Column, Int64, MessageTable


@dataclass(slots=True)
class Arp(MessageTable):
    """Well-formed ARP messages, and IPv6 neighbour discovery messages mapped to the fields of ARP.

    Omits neighbour advertisements that replace no cached MAC: those without a link-layer option or the Override flag.
    """

    is_reply: Bool  # ARP reply or neighbour advertisement
    sender_mac: Int64
    sender_ip: Int64
    target_ip: Int64
    sender_prefix: Int64
    target_prefix: Int64
    icmp_type: Int64  # zero for ARP


@dataclass(slots=True)
class Leases(MessageTable):
    """DHCPv4 requests and acknowledgements that contain a client address."""

    granted: Bool  # true for a server's ACK, false for a client's REQUEST
    mac: Int64
    ip: Int64


@dataclass(slots=True)
class Dhcp(MessageTable):
    """DHCPv4 messages (RFC 2131, RFC 2132)."""

    DISCOVER: ClassVar[int] = 1
    OFFER: ClassVar[int] = 2
    REQUEST: ClassVar[int] = 3
    DECLINE: ClassVar[int] = 4
    ACK: ClassVar[int] = 5
    NAK: ClassVar[int] = 6
    RELEASE: ClassVar[int] = 7
    INFORM: ClassVar[int] = 8

    message_type: Int64  # option 53; zero for BOOTP
    is_reply: Bool  # op is BOOTREPLY
    transaction_id: Int64  # xid
    client_mac: Int64  # chaddr
    client_ip: Int64  # ciaddr
    your_ip: Int64  # yiaddr
    relay_ip: Int64  # giaddr
    server_id: Int64  # option 54
    requested_ip: Int64  # option 50
    subnet_mask: Int64  # option 1
    router_ip: Int64  # first address of option 3
    dns_server_ip: Int64  # first address of option 6
    lease_seconds: Int64  # option 51
    has_classless_routes: Bool  # option 121 or 249
    has_wpad: Bool  # option 252 with a URL
    client_id_hash: Int64  # option 61


@dataclass(slots=True)
class Dhcpv6(MessageTable):
    """DHCPv6 messages (RFC 8415). For a relay message, the fields are those of the message that it encapsulates."""

    SOLICIT: ClassVar[int] = 1
    ADVERTISE: ClassVar[int] = 2
    REQUEST: ClassVar[int] = 3
    RENEW: ClassVar[int] = 5
    REBIND: ClassVar[int] = 6
    REPLY: ClassVar[int] = 7
    INFORMATION_REQUEST: ClassVar[int] = 11

    message_type: Int64
    is_relayed: Bool
    transaction_id: Int64
    client_id_hash: Int64  # of the client's DUID
    server_id_hash: Int64  # of the server's DUID
    dns_server_prefix: Int64  # first address of option 23
    dns_server_ip: Int64
    assigned_prefix: Int64  # first address of the first IA_NA
    assigned_ip: Int64
    lease_seconds: Int64  # valid lifetime of that address


@dataclass(slots=True)
class Dns(MessageTable):
    """DNS, LLMNR, NBNS and mDNS messages over UDP, as far as their first 512 bytes.

    The name and type are those of the first question or, if there is no question, of the first answer. `name_hash`
    ignores case, the NetBIOS suffix and the `.local` of mDNS, so one host name has one hash in all four protocols.
    Address records are the A, AAAA and NB records in the answer section of a response.
    """

    DNS: ClassVar[int] = 53  # values of `protocol`
    NBNS: ClassVar[int] = 137
    MDNS: ClassVar[int] = 5353
    LLMNR: ClassVar[int] = 5355
    A: ClassVar[int] = 1  # values of `record_type`
    AAAA: ClassVar[int] = 28
    NB: ClassVar[int] = 32
    ANY: ClassVar[int] = 255
    WPAD: ClassVar[int] = 1  # values of `well_known_name`
    ISATAP: ClassVar[int] = 2

    protocol: Int64
    src_port: Int64
    dst_port: Int64
    transaction_id: Int64
    is_response: Bool
    opcode: Int64
    rcode: Int64
    record_type: Int64
    name_hash: Int64
    well_known_name: Int64  # by the first label; zero for any other name
    answer_count: Int64  # as the header states it
    address_count: Int64  # number of address records
    answer_prefix: Int64  # first address record
    answer_ip: Int64
    ttl_seconds: Int64  # of the first address record
    addresses_hash: Int64  # of all address records, independent of their order


@dataclass(slots=True)
class Icmp(MessageTable):
    """ICMP and ICMPv6 messages of every type."""

    is_ipv6: Bool
    type: Int64
    code: Int64


@dataclass(slots=True)
class Redirects(MessageTable):
    """ICMP redirects, and ICMPv6 redirects with hop limit 255."""

    code: Int64
    gateway_prefix: Int64  # the new next hop
    gateway_ip: Int64
    gateway_mac: Int64  # ICMPv6 target link-layer address option
    source_prefix: Int64  # source of the quoted packet
    source_ip: Int64
    destination_prefix: Int64  # the destination that is redirected
    destination_ip: Int64


@dataclass(slots=True)
class RouterAdvertisements(MessageTable):
    """IPv6 router advertisements with hop limit 255 (RFC 4861). `RouterOptions` has their options."""

    router_mac: Int64  # source link-layer address option
    lifetime_seconds: Int64  # zero if the sender is not a default router
    preference: Int64  # -1 low, 0 medium, 1 high (RFC 4191)
    is_managed: Bool  # M flag: addresses come from DHCPv6
    has_other_config: Bool  # O flag: other settings come from DHCPv6
    prefix_count: Int64
    route_count: Int64
    dns_server_count: Int64  # number of RDNSS options


@dataclass(slots=True)
class RouterOptions(MessageTable):
    """Prefix information, route information and RDNSS options. Those of one advertisement have the same `row`."""

    PREFIX: ClassVar[int] = 3
    ROUTE: ClassVar[int] = 24
    DNS_SERVER: ClassVar[int] = 25

    option_type: Int64
    address_prefix: Int64  # the prefix, the route's destination, or the option's first DNS server
    address_ip: Int64
    prefix_length: Int64  # 128 for a DNS server
    lifetime_seconds: Int64  # for a prefix, the valid lifetime
    preference: Int64  # of a route: -1 low, 0 medium, 1 high
    is_on_link: Bool  # L flag of a prefix
    is_autonomous: Bool  # A flag of a prefix


@dataclass(slots=True)
class Fhrp(MessageTable):
    """First-hop redundancy messages: VRRP 2 and 3, HSRP 1 and 2, and CARP, which shares the IP protocol of VRRP.

    `opcode` and `state` have the values of HSRP 1 (RFC 2281). A VRRP or CARP advertisement is a `HELLO` in state
    `ACTIVE`, except that VRRP priority 0 is a `RESIGN`.
    """

    VRRP: ClassVar[int] = 1  # values of `protocol`
    HSRP: ClassVar[int] = 2
    CARP: ClassVar[int] = 3
    HELLO: ClassVar[int] = 0  # values of `opcode`
    COUP: ClassVar[int] = 1
    RESIGN: ClassVar[int] = 2
    SPEAK: ClassVar[int] = 4  # values of `state`
    STANDBY: ClassVar[int] = 8
    ACTIVE: ClassVar[int] = 16

    protocol: Int64
    version: Int64
    group: Int64
    priority: Int64  # the highest wins; for CARP, 255 - advskew
    opcode: Int64
    state: Int64
    interval: Int64  # microseconds between advertisements
    virtual_prefix: Int64  # first virtual address; zero for CARP
    virtual_ip: Int64


@dataclass(slots=True)
class Bpdus(MessageTable):
    """STP, RSTP, MSTP and PVST+ BPDUs. A bridge identifier is a priority and a MAC; the lowest pair wins."""

    CONFIGURATION: ClassVar[int] = 0x00
    RAPID: ClassVar[int] = 0x02  # RSTP and MSTP
    TOPOLOGY_CHANGE: ClassVar[int] = 0x80  # has no field after `bpdu_type`

    is_pvst: Bool
    version: Int64  # 0 STP, 2 RSTP, 3 MSTP
    bpdu_type: Int64
    flags: Int64
    root_priority: Int64  # 16 bits, of which the lower 12 can be a VLAN
    root_mac: Int64
    root_path_cost: Int64
    bridge_priority: Int64  # in MSTP, the CIST regional root
    bridge_mac: Int64
    port_id: Int64


@dataclass(slots=True)
class Mqtt(MessageTable):
    """TCP segments to or from port 1883 whose first byte is that of an MQTT control packet."""

    CONNECT: ClassVar[int] = 1
    CONNACK: ClassVar[int] = 2
    PUBLISH: ClassVar[int] = 3
    SUBSCRIBE: ClassVar[int] = 8

    packet_type: Int64


@dataclass(slots=True)
class SelfReports(MessageTable):
    """What devices state about their own type, in DHCP, LLDP and CDP. This is the only text that leaves the decoder."""

    MODEL: ClassVar[int] = 1  # values of `field`
    VENDOR_CLASS: ClassVar[int] = 2
    MUD_URL: ClassVar[int] = 3
    MAX_BYTES: ClassVar[int] = 128

    field: Int64
    device_mac: Int64
    text: Annotated[Column, f"S{MAX_BYTES}"]  # unverified, and not necessarily printable
