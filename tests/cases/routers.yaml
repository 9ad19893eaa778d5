# Redundant routers, and addresses that move between servers.

vrrp-fails-over-behind-its-virtual-mac:
  # RFC 9568: the ARP sender is the virtual MAC, and a reply leaves from the router's own.
  hosts: &routers {first: {number: 2, role: router}, second: {number: 3, role: router}}
  router: ".254"
  script: |
    0 first add_mac 00:00:5e:00:01:01
    0 first answer_requests .254 00:00:5e:00:01:01 src=first
    0-200/1 first send_hello vrrp .254 src=00:00:5e:00:01:01
    5-/60 gateway send_packet .254,first,second
    200.5 first power_off
    203.6 second add_mac 00:00:5e:00:01:01
    203.6 second answer_requests .254 00:00:5e:00:01:01 src=second
    203.6-/1 second send_hello vrrp .254 src=00:00:5e:00:01:01
    203.6x5,208.6x5 second send_gratuitous .254 00:00:5e:00:01:01
  spoof: []
  other: []

hsrp-fails-over-and-back:
  hosts: *routers
  router: ".254"
  script: |
    0,310 first add_mac 00:00:0c:07:ac:01
    0,310 first answer_requests .254 00:00:0c:07:ac:01
    0-150/3,310-/3 first send_hello hsrp .254 src=00:00:0c:07:ac:01
    1-159/3,311-/3 second send_hello hsrp .254
    151 first power_off
    160 second add_mac 00:00:0c:07:ac:01
    160 second answer_requests .254 00:00:0c:07:ac:01
    160-309/3 second send_hello hsrp .254 src=00:00:0c:07:ac:01
    160,162,164 second send_gratuitous .254 00:00:0c:07:ac:01 by=reply
    280 first power_on
    280.1 first send_gratuitous first by=reply
    310 second remove_address .254
    310 second remove_mac 00:00:0c:07:ac:01
    310,312,314 first send_gratuitous .254 00:00:0c:07:ac:01 by=reply
  spoof: []
  other: []

glbp-hands-out-two-forwarders:
  # One router answers every request, naming each forwarder in turn.
  hosts: *routers
  router: ".254"
  script: |
    0 first add_mac 00:07:b4:00:01:01
    0 second add_mac 00:07:b4:00:01:02
    0 first answer_requests .254 00:07:b4:00:01:01,00:07:b4:00:01:02 src=first
    0-/3 first send_hello glbp .254 src=00:07:b4:00:01:01
    1-/3 second send_hello glbp .254 src=00:07:b4:00:01:02
    5-/45 gateway send_request .254
  spoof: []
  other: [{ip: ".254", required: false}]

glbp-with-its-forwarders-declared:
  like: glbp-hands-out-two-forwarders
  config: {shared: [{ip: ".254", macs: ["00:07:b4:00:01:01", "00:07:b4:00:01:02"]}]}
  other: [{kind: changed, ip: ".254", required: false, at_most: info}]

keepalived-master-dies-without-a-virtual-mac:
  hosts: *routers
  router: ".254"
  script: |
    0 first add_address .254
    0-200/1 first send_hello vrrp .254
    5-/60 gateway send_packet .254,first,second
    200.5 first power_off
    203.6 second add_address .254
    203.6-/1 second send_hello vrrp .254
    203.6x5,208.6x5 second send_gratuitous .254
  spoof: []
  other: [{kind: changed, ip: ".254", suspect_mac: second}]

keepalived-with-its-pair-declared:
  like: keepalived-master-dies-without-a-virtual-mac
  config: {shared: [{ip: ".254", macs: [first, second]}]}
  other: [{kind: changed, ip: ".254", required: false, at_most: info}]

keepalived-hands-over-and-takes-back:
  hosts: *routers
  router: ".254"
  script: |
    0,300 first add_address .254
    0-150/1,300-/1 first send_hello vrrp .254
    5-/20 gateway send_packet .254,first,second
    150.5 first remove_address .254
    151.1 second add_address .254
    151.1-299.5/1 second send_hello vrrp .254
    151.1x5,156.1x5 second send_gratuitous .254
    300 second remove_address .254
    300x5,305x5 first send_gratuitous .254
  spoof: []
  other: [{ip: ".254"}]

cluster-moves-a-service-address:
  # Pacemaker: no heartbeat on this LAN, five announcements, and the old node lives on.
  hosts: &nodes {node: {number: 51, count: 3}}
  script: |
    0 node1 add_address .50
    1-/6 monitor,desk send_packet .50
    2-/15 gateway forward_inbound .50
    3-/9 node send_packet remote
    200 node1 remove_address .50
    202 node2 add_address .50
    202-206/1 node2 send_gratuitous .50
  spoof: []
  other: [{kind: changed, ip: ".50", suspect_mac: node2}]

failover-in-a-maintenance-window:
  like: cluster-moves-a-service-address
  config: {suppress: [{ip: ".50", reason: patching, from: "2023-11-14 22:00Z", until: "2023-11-14 23:00Z"}]}
  other: []

failover-after-the-maintenance-window:
  like: cluster-moves-a-service-address
  config: {suppress: [{ip: ".50", reason: patching, until: "2023-11-14 22:15Z"}]}

metallb-moves-two-addresses:
  # A request and a reply to all, every 1.1 s for 5 s.
  hosts: *nodes
  script: |
    0 node1 add_address .200,.201
    1-/6 desk send_packet .200
    2-/15 gateway forward_inbound .200,.201
    3-/9 node send_packet remote
    200 node1 remove_address .200,.201
    200.4 node3 add_address .200,.201
    200.4-205/1.1 node3 send_gratuitous .200,.201 by=request,reply
  spoof: []
  other: [{kind: changed, ip: ".200"}, {kind: changed, ip: ".201"}]

metallb-with-its-pool-declared:
  like: metallb-moves-two-addresses
  config: {shared: [{ip: ".200-.210", macs: [node1, node2, node3]}]}
  other: [{kind: changed, ip: [".200", ".201"], count: 2, required: false, at_most: info}]

kube-vip-announces-without-end:
  hosts: *nodes
  script: |
    0 node1 add_address .200
    0-199/3 node1 send_gratuitous .200 by=reply
    2-/15 gateway forward_inbound .200
    1-/6 desk send_packet .200
    3-/9 node send_packet remote
    200 node1 remove_address .200
    205 node2 add_address .200
    205-/3 node2 send_gratuitous .200 by=reply
  spoof: []
  other: [{kind: changed, ip: ".200", suspect_mac: node2}]

nlb-in-unicast-mode:
  # Each node masks its Ethernet source, so that the switch floods the cluster's MAC.
  hosts: {node1: {number: 51, mac: "02:bf:c0:a8:07:32"}, node2: {number: 52, mac: "02:bf:c0:a8:07:32"}}
  script: |
    0 node1,node2 add_address .50
    0 node1 set_source_mac 02:01:c0:a8:07:32
    0 node2 set_source_mac 02:02:c0:a8:07:32
    0 node1 answer_requests .50,node1 src=02:01:c0:a8:07:32
    0 node2 answer_requests .50,node2 src=02:02:c0:a8:07:32
    1-/6 desk send_packet .50
    2-/15 gateway forward_inbound .50,node1,node2
  spoof: []
  other: []

nlb-in-multicast-mode:
  hosts: {node: {number: 51, count: 2, system: windows}}
  script: |
    0 node1 add_address .50
    0 node1 answer_requests .50 03:bf:c0:a8:07:32 src=node1
    0 node2 answer_requests .50 03:bf:c0:a8:07:32 src=node2
    3-/9 node send_packet remote
    1-/60 desk,gateway send_request .50
  spoof: []
  other: [{ip: ".50", required: false}]

nlb-in-igmp-mode-declared:
  hosts: {node: {number: 51, count: 2, system: windows}}
  script: |
    0 node1 answer_requests .50 01:00:5e:7f:07:32 src=node1
    0 node2 answer_requests .50 01:00:5e:7f:07:32 src=node2
    3-/9 node send_packet remote
    1-/60 desk,gateway send_request .50
  config: {shared: [{ip: ".50", macs: ["01:00:5e:7f:07:32"]}]}
  spoof: []
  other: []

unknown-vrrp-mac-claims-the-router-after-a-real-failover:
  hosts: *routers
  router: ".254"
  script: |
    0 first add_mac 00:00:5e:00:01:01
    0 first answer_requests .254 00:00:5e:00:01:01
    0-100/1 first send_hello vrrp .254 src=00:00:5e:00:01:01
    5-/60 gateway send_packet .254
    100.5 first power_off
    103.6 second add_mac 00:00:5e:00:01:01
    103.6 second answer_requests .254 00:00:5e:00:01:01
    103.6-/1 second send_hello vrrp .254 src=00:00:5e:00:01:01
    103.6x5,108.6x5 second send_gratuitous .254 00:00:5e:00:01:01
    250 laptop add_mac 00:00:5e:00:01:63
    250-/2 laptop send_gratuitous .254 00:00:5e:00:01:63 by=reply
  spoof: [{ip: ".254", suspect_mac: "00:00:5e:00:01:63"}]
  other: []

vrrp-shaped-mac-claims-a-plain-gateway:
  script: |
    200 laptop add_mac 00:00:5e:00:01:01
    200 laptop set_role relay
    200-/2 laptop send_reply monitor gateway 00:00:5e:00:01:01
  views: [mirror, mirror-arp]
  spoof: [{ip: gateway, suspect_mac: "00:00:5e:00:01:01"}]
  other: []

host-pulls-the-router-off-its-virtual-mac-and-speaks-vrrp:
  hosts: *routers
  router: ".254"
  script: |
    0 first add_mac 00:00:5e:00:01:01
    0 first answer_requests .254 00:00:5e:00:01:01
    0-/1 first send_hello vrrp .254 src=00:00:5e:00:01:01
    5-/60 gateway send_packet .254
    200 laptop set_role relay
    200-/1 laptop send_hello vrrp .254 group=2 priority=255
    200-/2 laptop send_gratuitous .254
  spoof: [{ip: ".254", suspect_mac: laptop}]
  other: []
  known_failure: {views: [gateway, gateway-arp], reason: the attacker is taken for a second router}

rogue-vrrp-master-wins-the-election:
  # The real master gives way as it would to its partner, so only the priority and the declared pair tell.
  hosts: *routers
  router: ".254"
  script: |
    0 first add_address .254
    0-200/1 first send_hello vrrp .254
    5-/60 gateway send_packet .254,first
    200.5-/1 laptop send_hello vrrp .254 priority=255
    200.5 first remove_address .254
    200.5 laptop add_address .254
    200.5x5,205.5x5 laptop send_gratuitous .254
  config: {inventory: [{ip: ".254", mac: first}, {ip: ".254", mac: second}]}
  spoof: [{kind: [spoof, changed, conflict], ip: ".254", suspect_mac: laptop, at_least: high}]
  other: [{kind: fhrp_hijack, suspect_mac: laptop, at_least: medium, required: [mirror, gateway]}]
