# Attacks other than ARP spoofing and their benign counterparts, recorded by lab/record_attacks.py. Never train on them.

dnsmasq-pair: {recording: dnsmasq-pair, views: [mirror, gateway], spoof: [], other: []}
dhcp-clients-regain-power: {like: dnsmasq-pair, recording: power-restored}
router-redirects-to-a-second-router: {like: dnsmasq-pair, recording: router-redirect}
llmnrd-answers-its-own-name: {like: dnsmasq-pair, recording: llmnrd}
dnsmasq-resolves: {like: dnsmasq-pair, recording: dnsmasq-resolver}
bridges-elect-a-root: {like: dnsmasq-pair, recording: bridge-election}
device-roams: {like: dnsmasq-pair, recording: roaming}
radvd-pair: {like: dnsmasq-pair, recording: radvd-pair, other: [&new_router {kind: new_router, at_most: low, count: 2}]}
radvd-border-router: {like: radvd-pair, recording: radvd-border-router}
keepalived-preempts:
  like: dnsmasq-pair
  recording: keepalived-preemption
  other: [&virtual_ip_moves {ip: 192.0.2.50, required: false}]

dnsmasq-rogue:
  like: dnsmasq-pair
  recording: dnsmasq-rogue
  other: [{kind: rogue_dhcp, suspect_mac: &laptop "00:00:5e:00:53:66", at_least: medium, required: [mirror]}]
ettercap-dhcp:
  like: dnsmasq-pair
  recording: ettercap-dhcp
  other:
    - {kind: rogue_dhcp, suspect_mac: *laptop, suspect_ip: 192.0.2.102, required: [mirror]}
    - &arp_scan {kind: scan, suspect_mac: *laptop}
mitm6: {like: dnsmasq-rogue, recording: mitm6}

dhcpstarv:
  like: dnsmasq-pair
  recording: dhcpstarv
  other: [{kind: dhcp_starvation, suspect_mac: *laptop}]
yersinia-dhcp:
  like: dnsmasq-pair
  recording: yersinia-dhcp
  other: [{kind: dhcp_starvation, suspect_mac: null}]

ettercap-icmp:
  like: dnsmasq-pair
  recording: ettercap-icmp
  other: [{kind: icmp_redirect, suspect_mac: *laptop}, *arp_scan]
thc-redir6:
  like: dnsmasq-pair
  recording: thc-redir6
  other: [{kind: icmp_redirect, suspect_mac: *laptop, required: [mirror]}]
  known_failure: {reason: the redirect has the router's MAC as its Ethernet source, views: [mirror]}

radvd-rogue:
  like: dnsmasq-pair
  recording: radvd-rogue
  other: [&rogue_ra {kind: rogue_ra, suspect_mac: *laptop}, *new_router]
thc-fake-router: {like: radvd-rogue, recording: thc-fake-router}
thc-kill-router:
  like: dnsmasq-pair
  recording: thc-kill-router
  other: [*rogue_ra, *new_router, {suspect_mac: *laptop, required: false}]
thc-flood-router:
  like: dnsmasq-pair
  recording: thc-flood-router
  other: [{kind: rogue_ra, suspect_mac: [null, "*:9e:7f:00:00"], count: 3}, *new_router]

llmnrd-wpad:
  like: dnsmasq-pair
  recording: llmnrd-wpad
  other: [{kind: name_poisoning, suspect_mac: *laptop, required: [mirror]}]
ettercap-mdns: {like: llmnrd-wpad, recording: ettercap-mdns}

dnsspoof:
  like: dnsmasq-pair
  recording: dnsspoof
  other: [&dns_spoof {kind: dns_spoof, suspect_mac: *laptop, required: [mirror]}]
ettercap-dns:
  recording: ettercap-dns
  views: [mirror]
  spoof: [{suspect_mac: *laptop, count: 2}]
  other: [*dns_spoof]

keepalived-rogue:
  like: dnsmasq-pair
  recording: keepalived-rogue
  other: [{kind: fhrp_hijack, suspect_mac: *laptop}, *virtual_ip_moves]
keepalived-rogue-physical-mac: {like: keepalived-rogue, recording: keepalived-rogue-physical-mac}

bridge-rogue:
  like: dnsmasq-pair
  recording: bridge-rogue
  other: [{kind: stp_takeover, suspect_mac: *laptop}]
yersinia-stp:
  # Its Ethernet source is the forged bridge MAC, which the switch has learned on the attacker's port.
  like: dnsmasq-pair
  recording: yersinia-stp
  other: [{kind: stp_takeover, suspect_mac: "00:00:5e:00:52:82"}]

macof:
  like: dnsmasq-pair
  recording: macof
  other: [{kind: mac_flood, suspect_mac: null}]

ettercap-port:
  recording: ettercap-port
  views: [mirror]
  spoof: []
  other: [{kind: port_stealing, suspect_mac: *laptop}, &arp_flood {kind: flood, suspect_mac: null}]
ettercap-port-tree:
  like: dnsmasq-pair
  recording: ettercap-port-tree
  other: [{kind: port_stealing, suspect_mac: null}, *arp_flood]
