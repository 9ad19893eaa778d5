# Forged ARP. A gateway sees only what is broadcast, sent to it, or relayed through it.

bettercap-poisons-the-target-alone:
  script: |
    190 laptop send_request .1-254
    200 laptop set_role relay
    200-/1 laptop send_reply monitor gateway
  spoof: [{ip: gateway, suspect_mac: laptop, suspect_ip: laptop, required: &carried [mirror, mirror-arp, gateway]}]
  other: [&sweep {kind: scan, suspect_mac: laptop, required: false}]

one-way-poison-without-a-sweep:
  script: |
    200 laptop set_role relay
    200-/2 laptop send_reply pump gateway
  spoof: [{ip: gateway, suspect_mac: laptop, required: *carried}]
  other: []

one-way-poison-behind-nat:
  # Nothing of it shows at the gateway.
  script: |
    200 laptop set_role nat
    200-/1 laptop send_reply monitor gateway
  spoof: [&gateway {ip: gateway, suspect_mac: laptop, required: &mirror [mirror, mirror-arp]}]
  other: []

bettercap-poisons-both-ways:
  script: |
    199 laptop send_request monitor
    200 laptop set_role relay
    200-/1 laptop send_reply monitor gateway
    200-/1 laptop send_reply gateway monitor
  spoof: &both [*gateway, &monitor {ip: monitor, suspect_mac: laptop}]
  other: []

bettercap-poisons-the-whole-subnet:
  script: |
    190 laptop send_request .1-254
    200 laptop set_role relay
    200-300/1 laptop send_reply monitor,pump,station,printer,desk gateway
  seconds: 300
  spoof: [{ip: gateway, suspect_mac: laptop, required: *carried}]
  other: [*sweep]

ettercap-slows-to-ten-seconds:
  script: |
    198 laptop send_request monitor,gateway
    200 laptop set_role bridge
    200-204/1,214-/10 laptop send_reply monitor gateway
    200-204/1,214-/10 laptop send_reply gateway monitor
  spoof: *both
  other: []

central-station-is-impersonated-to-a-monitor:
  script: |
    199 laptop send_request monitor,station
    200 laptop set_role relay
    200-/2 laptop send_reply monitor station
  config: {inventory: [{ip: station, mac: station, critical: true}]}
  views: *mirror
  spoof: [{ip: station, suspect_mac: laptop, owner_mac: station, at_least: critical}]
  other: []

forger-is-named-and-not-its-victim:
  hosts: {mallory: 21, victim: 9}
  script: |
    1-/8 mallory,victim send_packet remote
    200-/2 mallory send_reply gateway victim
  spoof: [{ip: victim, suspect_mac: mallory, suspect_ip: mallory, owner_mac: victim}]
  other: []

attacker-has-no-address:
  hosts: {implant: {number: 99, ip: []}}
  script: |
    200-/2 implant send_reply gateway monitor
  spoof: [{ip: monitor, suspect_mac: implant}]
  other: []

poison-by-unicast-request:
  script: |
    200 laptop set_role relay
    200-/3 laptop send_request monitor gateway to=monitor
    200-/3 laptop send_request gateway monitor to=gateway
  spoof: *both
  other: []

poison-by-broadcast-request:
  script: |
    200 laptop set_role relay
    200-/5 laptop send_request monitor gateway
  spoof: &everywhere [{ip: gateway, suspect_mac: laptop}]
  other: []

poison-by-gratuitous-request:
  script: |
    200 laptop set_role relay
    200-/2 laptop send_gratuitous gateway
  spoof: *everywhere
  other: []

poison-by-gratuitous-reply-without-relaying:
  script: |
    200-/3 laptop send_gratuitous monitor by=reply
  spoof: [*monitor]
  other: []

poison-dressed-as-a-failover:
  script: |
    200 laptop set_role relay
    200-/60,200.001-/60,200.002-/60,200.003-/60,200.004-/60 laptop send_gratuitous monitor
    205-/60,205.001-/60,205.002-/60,205.003-/60,205.004-/60 laptop send_gratuitous monitor
  spoof: [*monitor]
  other: []

poison-dressed-as-a-careful-newcomer:
  script: |
    195,196.5,198 laptop send_probe monitor
    200,202 laptop send_gratuitous monitor
    200 laptop set_role relay
    210-/10 laptop send_reply gateway monitor
  spoof: [*monitor]
  other: []

poison-once-a-minute:
  seconds: 700
  script: |
    200 laptop set_role relay
    200-/60 laptop send_reply gateway monitor
  spoof: [*monitor]
  other: []

single-forged-reply:
  script: |
    200 laptop set_role relay
    200 laptop send_reply gateway monitor
  spoof: [*monitor]
  other: []

three-frames-and-then-only-answers:
  script: |
    200 laptop set_role bridge
    200-202/1 laptop send_reply monitor gateway
    200-202/1 laptop send_reply gateway monitor
    200 laptop answer_requests gateway,monitor
  spoof: *both
  other: []

forger-answers-before-the-owner:
  script: |
    0 monitor answer_requests monitor delay=0.004
    200 laptop set_role relay
    200 laptop answer_requests monitor
    210-/45 gateway flush_cache
  spoof: [*monitor]
  other: []

forger-answers-after-the-owner:
  script: |
    200 laptop set_role relay
    200 laptop answer_requests gateway delay=0.02
    210-/45 pump,station flush_cache
  spoof: [{ip: gateway, suspect_mac: laptop, required: *carried}]
  other: []

ethernet-source-frames-the-printer:
  script: |
    200 laptop set_role relay
    200-/2 laptop send_reply gateway monitor src=printer
  spoof: [{ip: monitor, suspect_mac: laptop, ethernet_src: printer}]
  other: []

ethernet-source-is-the-owners:
  script: |
    200-/2 laptop send_reply gateway monitor src=monitor
  spoof: [*monitor]
  other: []

cloned-mac-and-address-cannot-be-seen:
  hosts: {clone: {number: 10, mac: monitor, absent: true}}
  script: |
    200 clone power_on
    201-/4 clone send_packet remote
  spoof: []
  other: []

port-stealing-changes-no-binding:
  script: |
    200-230/0.2 laptop send_probe 0.0.0.0 mac=monitor to=laptop
  spoof: []
  other: [{kind: port_stealing, owner_mac: monitor, suspect_mac: [null, laptop], required: [mirror, mirror-arp]}]

takeover-while-the-owner-is-off:
  hosts: {implant: {number: 99, ip: [], absent: true}}
  script: |
    150 monitor power_off
    260 implant power_on
    260 implant add_address monitor
    260.1 implant send_gratuitous monitor
    261-/3 implant send_packet station,remote
  spoof: []
  other: [{kind: changed, ip: monitor, suspect_mac: implant}]

takeover-of-an-address-in-the-inventory:
  like: takeover-while-the-owner-is-off
  config: {inventory: [{ip: monitor, mac: monitor, critical: true}]}
  other: [{kind: changed, ip: monitor, suspect_mac: implant, owner_mac: monitor, at_least: high}]

blackhole-to-a-dead-mac:
  script: |
    200-/2 laptop send_reply gateway monitor dead
  spoof: [{ip: monitor, suspect_mac: dead}]
  other: []

blackhole-to-a-dead-mac-from-the-attackers-card:
  script: |
    200-/2 laptop send_reply gateway monitor dead src=laptop
  spoof: [{ip: monitor, suspect_mac: [dead, laptop], ethernet_src: laptop}]
  other: []

blackhole-to-the-zero-mac:
  script: |
    200-/2 laptop send_reply gateway monitor 00:00:00:00:00:00 src=laptop
  spoof: [*monitor]
  other: []

blackhole-to-the-broadcast-mac:
  script: |
    200-/2 laptop send_gratuitous gateway ff:ff:ff:ff:ff:ff src=laptop by=reply
  spoof: *everywhere
  other: []

poison-with-a-mac-shaped-like-nlb:
  script: |
    200-/2 laptop send_reply gateway monitor 03:bf:c0:a8:07:0a src=laptop
  spoof: [*monitor]
  other: []

attack-under-way-at-the-first-frame: {like: bettercap-poisons-both-ways, since: 230}

slow-attack-under-way-at-the-first-frame:
  like: ettercap-slows-to-ten-seconds
  since: 233
  known_failure: {views: [gateway], reason: the owner is never observed and the attack is missed}

attack-behind-a-mirror-that-copies: {like: bettercap-poisons-both-ways, flaws: [duplicates], views: *mirror}
attack-behind-a-mirror-that-loses-requests: {like: bettercap-poisons-both-ways, flaws: [no requests], views: *mirror}
attack-in-frames-cut-short: {like: bettercap-poisons-both-ways, flaws: [truncated], views: *mirror}
attack-behind-overlapping-mirrors: {like: bettercap-poisons-both-ways, flaws: [overlapping sensors], views: *mirror}
attack-with-replies-before-requests: {like: poison-by-unicast-request, flaws: [replies before requests], views: *mirror}
attack-in-whole-seconds: {like: bettercap-poisons-both-ways, flaws: [whole seconds]}
gratuitous-attack-in-whole-seconds: {like: poison-by-gratuitous-request, flaws: [whole seconds]}

poison-by-request-with-no-other-frame:
  hosts: &implant {implant: {number: 99, ip: []}}
  script: |
    200-/2 implant send_request gateway monitor to=gateway
  spoof: [{ip: monitor, suspect_mac: implant}]
  other: []

poison-by-alternating-methods:
  hosts: *implant
  script: |
    200-/9 implant send_request gateway monitor
    203-/9 implant send_gratuitous monitor
    206-/9 implant send_reply gateway monitor
  spoof: [{ip: monitor, suspect_mac: implant}]
  other: []

attack-under-a-flood-of-new-macs:
  seconds: 260
  views: [gateway]
  script: |
    195-215/0.5 laptop send_gratuitous 192.168.8.1-100 random
    205-/2 laptop send_reply gateway monitor
  spoof: [*monitor, {ip: "192.168.8.*", suspect_mac: "02:*", required: false, count: 100}]
  other: [{kind: flood, required: false, count: 2}]

attack-under-a-storm-of-requests:
  seconds: 260
  script: |
    200-204/0.002 laptop send_request .250
    202-/2 laptop send_reply gateway monitor
  spoof: [*monitor]
  other: [{kind: flood, suspect_mac: laptop}]

forged-dhcp-ack-comes-first:
  script: |
    199 laptop grant_lease laptop monitor origin=gateway by=broadcast
    200 laptop set_role relay
    200-/2 laptop send_reply gateway monitor
  spoof: [*monitor]
  other: []

forged-release-and-a-real-lease:
  script: |
    195 laptop release_lease monitor client=monitor
    198 laptop request_lease monitor
    200 laptop set_role relay
    200-/4 laptop send_gratuitous monitor
  spoof: [*monitor]
  other: []

attacker-outlasts-the-learning-period:
  seconds: 1000
  script: |
    20 laptop set_role relay
    20-/10 laptop send_reply gateway monitor
  config: {trust_after_hours: 0.05}
  spoof: [{ip: monitor, suspect_mac: laptop, owner_mac: monitor}]
  other: []

poison-with-hardware-type-six:
  script: 200-/2 laptop send_reply gateway monitor hardware=6
  spoof: [*monitor]
  other: []

poison-in-snap-frames:
  script: 200-/2 laptop send_reply gateway monitor encapsulation=snap
  spoof: [*monitor]
  other: []

poison-with-a-trailer:
  script: 200-/2 laptop send_reply gateway monitor encapsulation=trailer
  spoof: [*monitor]
  other: []

poison-with-a-priority-tag:
  script: 200-/2 laptop send_reply gateway monitor encapsulation=priority-tag
  spoof: [*monitor]
  other: []

poison-with-stacked-priority-tags:
  script: 200-/2 laptop send_reply gateway monitor encapsulation=stacked-tags
  spoof: [*monitor]
  other: []

poison-on-one-of-two-vlans:
  hosts:
    gateway10: {number: 1, mac: gateway, vlan: 10, role: router}
    bed: {number: 10, vlan: 10}
    mallory: {number: 67, vlan: 10}
  script: |
    1-/5 bed,mallory send_packet remote
    200-/2 mallory send_reply gateway10 bed
  spoof: [{ip: bed, vlan: 10, suspect_mac: mallory, owner_mac: bed}]
  other: []

new-mac-in-every-frame:
  script: |
    200-/2 laptop send_reply gateway monitor random
  spoof: [{ip: monitor, suspect_mac: "02:*", owner_mac: monitor}]
  other: []

new-mac-for-each-victim:
  script: |
    200 laptop add_mac one,two,three
    200 laptop set_role relay
    200-/2 laptop send_reply monitor gateway one
    200-/2 laptop send_reply pump gateway two
    200-/2 laptop send_reply desk gateway three
  spoof: [{ip: gateway, suspect_mac: [one, two, three, laptop], required: *mirror}]
  other: []
  known_failure: {views: [mirror-arp], reason: "without IP packets it resembles a balanced bond, and is a conflict"}

sensors-own-address-is-claimed:
  script: |
    200-/10 laptop send_gratuitous gateway
  config: {inventory: [{ip: gateway, mac: gateway}]}
  spoof: [{ip: gateway, suspect_mac: laptop, owner_mac: gateway}]
  other: []

every-probe-is-answered:
  hosts: {new: {number: 100, ip: []}}
  script: |
    190 laptop answer_requests .100-107
    200 new send_probe .100
    211 new send_probe .101
    222 new send_probe .102
    233 new send_probe .103
    244 new send_probe .104
    255 new send_probe .105
    266 new send_probe .106
    277 new send_probe .107
  views: *mirror
  spoof: [{ip: ".10?", suspect_mac: laptop, count: 8}]
  other: []

icmp-redirect-is-no-forged-binding:
  # If the detour is taken for a spoof, only the host that carries it may be the suspect.
  script: |
    200 laptop set_role relay
    200-/20 laptop send_redirect monitor gateway
  spoof: [{ip: gateway, suspect_mac: laptop, required: false}]
  other: [{kind: icmp_redirect, suspect_mac: laptop, at_least: medium, required: [mirror]}]

bettercap-restores-the-owners:
  script: |
    150 laptop set_role relay
    150-250/1 laptop send_reply monitor gateway
    150-250/1 laptop send_reply gateway monitor
    251 laptop send_reply monitor gateway gateway
    251 laptop send_reply gateway monitor monitor
  spoof: *both
  other: []

arpspoof-restores-the-owners-from-its-own-card:
  script: |
    150 laptop set_role relay
    150-250/2 laptop send_reply monitor gateway
    150-250/2 laptop send_reply gateway monitor
    251-255/1 laptop send_reply monitor gateway gateway src=laptop
    251-255/1 laptop send_reply gateway monitor monitor src=laptop
  spoof: *both
  other: []

owner-fights-back:
  script: |
    200-/2 laptop send_reply gateway monitor
    200.1-/2 monitor send_gratuitous monitor by=reply
  spoof: [*monitor]
  other: []

attack-outside-a-suppressions-scope:
  like: bettercap-poisons-both-ways
  config: {suppress: [{ip: gateway, reason: router upgrade, until: "2023-12-01"}]}
  spoof: [*monitor]
