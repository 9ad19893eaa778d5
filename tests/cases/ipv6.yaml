# Neighbour discovery. The views that end in -arp keep it, and drop all other packets.

quiet-lan: {families: [6], spoof: [], other: []}
quiet-dual-stack-lan: {families: [4, 6], spoof: [], other: []}

newcomers-detect-no-duplicate:
  families: [6]
  hosts: {new: {number: 90, ip: [], absent: true}}
  script: |
    200 new acquire_address new/link
    202 new acquire_address new/6
    204-/5 new send_packet remote/6,station/6
  spoof: []
  other: []

newcomer-detects-a-duplicate-and-gives-way:
  families: [6]
  hosts: {new: {number: 90, ip: [], absent: true}}
  script: |
    200 new acquire_address new/link
    202,230 new send_probe monitor/6
    240 new acquire_address new/6
    244-/5 new send_packet remote/6
  spoof: []
  other: []

privacy-addresses-come-and-go:
  families: [4, 6]
  script: |
    50 laptop acquire_address ::8d1c:42e0:77a9:1b03
    120 laptop acquire_address ::31f7:9a55:c0de:6e41
    190 laptop acquire_address ::e402:5b8:9f13:a7c6
    190 laptop remove_address ::8d1c:42e0:77a9:1b03
    260 laptop acquire_address ::6aa0:d3e9:2471:58f
    100 desk acquire_address ::b95e:10c4:8e2d:f370
    101 desk send_gratuitous ::b95e:10c4:8e2d:f370
    2-/9 laptop send_packet station/6
  spoof: []
  other: []

service-address-fails-over:
  families: [6]
  hosts: {node: {number: 51, count: 2}}
  script: |
    0 node1 answer_requests ::50
    1-/20 gateway,desk send_request ::50
    3-/9 node1,node2 send_packet remote/6
    200 node1 remove_address ::50
    203 node2 answer_requests ::50
    203x5,208x5 node2 send_gratuitous ::50
  spoof: []
  other: [{kind: changed, ip: "::50", suspect_mac: node2}]

service-address-with-its-pair-declared:
  like: service-address-fails-over
  config: {shared: [{ip: "::50", macs: [node1, node2]}]}
  other: [{kind: changed, ip: "::50", required: false, at_most: info}]

vrrp-fails-over-behind-its-virtual-mac:
  families: [6]
  hosts: {first: {number: 2, role: router}, second: {number: 3, role: router}}
  router: "fe80::254"
  script: |
    0 first add_mac 00:00:5e:00:02:01
    0 first answer_requests fe80::254 00:00:5e:00:02:01
    0-200/1 first send_hello vrrp fe80::254 src=00:00:5e:00:02:01
    0-200/60 first advertise_router fe80::254 00:00:5e:00:02:01
    200.5 first power_off
    203.6 second add_mac 00:00:5e:00:02:01
    203.6 second answer_requests fe80::254 00:00:5e:00:02:01
    203.6-/1 second send_hello vrrp fe80::254 src=00:00:5e:00:02:01
    203.6x5 second send_gratuitous fe80::254 00:00:5e:00:02:01 flags=ro
    203.7-/60 second advertise_router fe80::254 00:00:5e:00:02:01
  spoof: []
  other: []

dual-stack-device-is-swapped:
  families: [4, 6]
  hosts: {spare: {number: 12, ip: [], absent: true}}
  script: |
    150 monitor power_off
    260 spare acquire_address spare/link,monitor/6,monitor
    268-/3 spare send_packet station,remote,station/6,remote/6
  spoof: []
  other: [{kind: changed, ip: monitor}, {kind: changed, ip: monitor/6}]

router-proxies-for-absent-neighbours:
  families: [6]
  script: |
    0 gateway answer_requests ::a1,::a2,::a3,::a4 delay=0.3
    20-/45 desk,monitor send_request ::a1,::a2,::a3,::a4
  spoof: []
  other: []

forged-advertisements-both-ways:
  families: [6]
  script: |
    200 laptop set_role relay
    200-/2 laptop send_reply monitor gateway/link flags=rso
    200-/2 laptop send_reply gateway monitor/6 flags=so
  spoof:
    - &router {ip: gateway/link, suspect_mac: laptop, required: [mirror, mirror-arp]}
    - &monitor {ip: monitor/6, suspect_mac: laptop}
  other: []

forged-advertisements-under-way-at-the-first-frame: {like: forged-advertisements-both-ways, since: 230}

forged-advertisements-to-the-target-alone:
  families: [6]
  script: |
    200 laptop set_role relay
    200-/1 laptop send_reply monitor gateway/link flags=rso
  spoof: [{ip: gateway/link, suspect_mac: laptop, required: [mirror, mirror-arp, gateway]}]
  other: []

forged-advertisements-to-all:
  families: [6]
  script: 200-/5 laptop send_gratuitous monitor/6
  spoof: [*monitor]
  other: []

forged-advertisements-behind-a-hop-by-hop-header:
  families: [6]
  script: 200-/2 laptop send_reply gateway monitor/6 extension=0
  spoof: [*monitor]
  other: []

forged-solicitations:
  families: [6]
  script: |
    200 laptop set_role relay
    200-/3 laptop send_request gateway/6 monitor/6 to=gateway
  spoof: [*monitor]
  other: []

parasite6-answers-every-solicitation:
  # Each answer is followed at once by two more that are not marked as solicited.
  families: [6]
  script: |
    200 laptop answer_requests monitor/6,station/6 repeats=0.0001,0.0005
    210-/45 gateway flush_cache
  spoof: [*monitor, {ip: station/6, suspect_mac: laptop}]
  other: []

every-duplicate-check-is-answered:
  families: [6]
  hosts: {new: {number: 90, ip: []}}
  script: |
    190 laptop answer_requests ::a1,::a2,::a3,::a4,::a5,::a6
    200 new send_probe ::a1
    203 new send_probe ::a2
    206 new send_probe ::a3
    240 new send_probe ::a4
    243 new send_probe ::a5
    246 new send_probe ::a6
  spoof: [{ip: "::a?", suspect_mac: laptop, count: 6}]
  other: []

both-families-are-poisoned:
  families: [4, 6]
  script: |
    200 laptop set_role relay
    200-/2 laptop send_reply gateway monitor,monitor/6
  spoof: [*monitor, {ip: monitor, suspect_mac: laptop}]
  other: []

arp-is-poisoned-on-a-dual-stack-lan:
  families: [4, 6]
  script: 200-/2 laptop send_reply gateway monitor
  spoof: [{ip: monitor, suspect_mac: laptop, suspect_ip: laptop}]
  other: []

rogue-router-advertises-itself:
  families: [4, 6]
  script: 200-/10 laptop advertise_router
  spoof: []
  other: [{kind: new_router, suspect_mac: laptop, at_least: low}]

rogue-router-appears-on-an-ipv4-lan:
  hosts: {laptop: {number: 66, ip: [laptop, laptop/link]}}
  script: 200-/10 laptop advertise_router
  spoof: []
  other: [{kind: new_router, suspect_mac: laptop}]

border-router-offers-no-default-route:
  families: [4, 6]
  hosts: {hub: 70}
  script: 200-/60 hub advertise_router lifetime=0
  spoof: []
  other: [{kind: new_router, suspect_mac: hub, required: false}]

router-advertisements-in-the-routers-name:
  families: [6]
  script: |
    200 laptop set_role relay
    200-/3 laptop advertise_router gateway/link
  spoof: [{ip: gateway/link, suspect_mac: laptop}]
  other: [{kind: new_router, suspect_mac: laptop, required: false}]

host-takes-a-restarting-routers-address:
  families: [6]
  script: |
    100 gateway send_request monitor/6
    200 gateway power_off
    201 laptop add_address gateway/6
    202 laptop send_gratuitous gateway/6
  seconds: 230
  views: [mirror]
  spoof: []
  other: [{ip: gateway/6, suspect_mac: laptop, owner_mac: gateway, at_least: medium}]
