# Real kernels and tools, recorded by lab/record_cases.py. Never train on them.

quiet-hosts: {recording: quiet-hosts, spoof: [], other: []}
proxy-arp: {recording: proxy-arp, spoof: [], other: []}
ipv6-hosts-with-privacy-addresses-and-a-failed-duplicate-check: {recording: ipv6-hosts, spoof: [], other: []}

keepalived-fails-over-and-back:
  recording: keepalived
  spoof: []
  other: [{ip: &shared 192.0.2.50}]

keepalived-with-a-virtual-mac:
  # Answering from the shared address, each master once asks for its peer in that name, with its own NIC's MAC.
  recording: keepalived-virtual-mac
  spoof: []
  other: [{ip: *shared, required: false}]

keepalived-with-its-pair-declared:
  recording: keepalived
  config: {shared: [{ip: *shared, macs: ["00:00:5e:00:53:02", "00:00:5e:00:53:03"]}]}
  spoof: []
  other: [{kind: changed, ip: *shared, required: false, at_most: info}]

dnsmasq-reuses-a-lease:
  recording: lease-reused
  spoof: []
  other: [{kind: changed, ip: *shared, required: false, at_most: low}]

two-cards-on-one-lan:
  recording: two-cards
  spoof: []
  other: [{ip: [*shared, 192.0.2.51], count: 2, required: false}]

duplicate-address:
  recording: duplicate-address
  spoof: []
  other: [{kind: conflict, ip: 192.0.2.10}]

device-is-swapped:
  recording: device-swapped
  spoof: []
  other: [{kind: changed, ip: 192.0.2.10, suspect_mac: "00:00:5e:00:53:0b"}]

rogue-router-advertises-itself:
  recording: rogue-router
  spoof: []
  other: [{kind: new_router, suspect_mac: &laptop "00:00:5e:00:53:66", at_least: low}]

arpspoof-one-way:
  recording: arpspoof-one-way
  spoof: &one-way [{ip: 192.0.2.1, suspect_mac: *laptop, required: [mirror, mirror-arp, gateway]}]
  other: []

arpspoof-two-way:
  recording: arpspoof-two-way
  spoof: &two-way
    - {ip: 192.0.2.1, suspect_mac: *laptop, required: &mirror [mirror, mirror-arp]}
    - {ip: 192.0.2.10, suspect_mac: *laptop}
  other: []

arpspoof-to-all:
  recording: arpspoof-broadcast
  spoof: [{ip: 192.0.2.1, suspect_mac: *laptop}]
  other: []

ettercap-one-way: {recording: ettercap-one-way, spoof: *one-way, other: []}
ettercap-remote: {recording: ettercap-remote, spoof: *two-way, other: []}
ettercap-by-request: {recording: ettercap-by-request, spoof: *two-way, other: []}
ettercap-smart: {recording: ettercap-smart, spoof: *two-way, other: []}

ettercap-between-two-hosts:
  recording: ettercap-between-hosts
  spoof:
    - {ip: 192.0.2.10, suspect_mac: *laptop, required: *mirror}
    - {ip: 192.0.2.20, suspect_mac: *laptop, required: *mirror}
  other: []

ettercap-between-everyone-and-the-gateway:
  recording: ettercap-everyone
  spoof:
    - {ip: 192.0.2.1, suspect_mac: *laptop, required: *mirror}
    - {ip: 192.0.2.10, suspect_mac: *laptop}
    - {ip: 192.0.2.20, suspect_mac: *laptop}
  other: [{kind: scan, suspect_mac: *laptop}]

ettercap-poisons-neighbour-discovery:
  recording: ettercap-ipv6
  spoof:
    - {ip: "fe80::200:5eff:fe00:5301", suspect_mac: *laptop, required: *mirror}
    - {ip: "2001:db8::200:5eff:fe00:530a", suspect_mac: *laptop}
  other: [{kind: scan, suspect_mac: *laptop}]
