# Hosts with several NICs, and middleboxes that answer for other hosts.

balance-alb-gives-peers-different-macs:
  # Requests bear the bond's MAC, which pulls every peer over; two seconds later, bursts of three replies put them back.
  hosts: &server {server: 50}
  script: |
    0 server add_mac server+1
    0 server set_data_macs server,server+1
    0 server answer_requests server server,server+1
    1-/4 monitor,desk,station send_packet server
    2-/9 gateway forward_inbound server
    30-/90 server send_request printer
    32-/90 server send_reply gateway,gateway,gateway,desk,desk,desk server server+1
    32-/90 server send_reply monitor,monitor,monitor,station,station,station server
  spoof: []
  other: [{ip: server, required: false}]

balance-alb-with-its-cards-in-the-inventory:
  like: balance-alb-gives-peers-different-macs
  config: {inventory: [{ip: server, mac: server}, {ip: server, mac: server+1}]}
  other: [{kind: changed, ip: server, required: false, at_most: info}]

balance-alb-across-two-makers-declared:
  hosts: *server
  script: |
    0 server add_mac card
    0 server set_data_macs server,card
    0 server answer_requests server server,card
    1-/4 monitor,desk send_packet server
    2-/9 gateway forward_inbound server
    10-/10 server send_reply gateway,gateway,gateway,desk,desk,desk server card
  config: {shared: [{ip: server, macs: [server, card]}]}
  spoof: []
  other: [{kind: changed, ip: server, required: false, at_most: info}]

balance-tlb-sends-from-both-cards:
  hosts: *server
  script: |
    0 server set_data_macs server,card
    1-/4 monitor,pump,desk send_packet server
    2-/5 server send_packet remote
  spoof: []
  other: []

team-takes-its-other-mac-after-a-reboot:
  hosts: {server: {number: 50, system: windows}}
  script: |
    0 server set_data_macs server,server+1
    1-/4 monitor,pump send_packet server
    2-/5 server send_packet remote
    150 server power_off
    240 server set_mac server+1
    240 server acquire_address server
  spoof: []
  other: [{kind: changed, ip: server}]

two-cards-answer-for-each-other:
  hosts: {left: 50, right: {number: 51, mac: left+1}}
  script: |
    0 left answer_requests right
    0 right answer_requests left
    1-/6 monitor,pump send_packet left
    2-/7 desk send_packet right
    3-/9 left send_packet remote
    5-/70 gateway send_request left,right
  spoof: []
  other: [{ip: [left, right], count: 2, required: false, at_most: low}]

wired-and-wireless-cards-answer-for-each-other:
  hosts: {wired: 50, wireless: 51}
  script: |
    0 wired answer_requests wireless
    0 wireless answer_requests wired delay=0.03
    1-/6 pump send_packet wired
    2-/7 desk send_packet wireless
    3-/9 wired,wireless send_packet remote
    5-/70 gateway send_request wired,wireless
  spoof: []
  other: [{ip: [wired, wireless], count: 2, required: false, at_most: low}]

two-cards-declared:
  like: two-cards-answer-for-each-other
  config: {shared: [{ip: ".50-.51", macs: [left, left+1]}]}
  other: [{kind: changed, ip: [left, right], count: 2, required: false, at_most: info}]

router-answers-for-other-subnets:
  script: |
    0 gateway answer_requests 192.168.9.1-12 delay=0.2
    0 pump,desk add_on_link 192.168.9.1-12
    20-/45 pump,desk send_packet 192.168.9.1-12
  spoof: []
  other: []

vpn-concentrator-answers-for-its-clients:
  hosts: {vpn: 5}
  script: |
    0 vpn answer_requests .200-207
    1-/20 vpn send_packet remote
    30-/25 vpn forward_inbound station,gateway origin=.200-207
    40-/50 gateway,desk send_request .200-207
  spoof: []
  other: []

sleep-proxy-takes-turns-with-a-sleeper:
  hosts: {tv: 70, imac: 71}
  seconds: 1900
  script: |
    1-/30 tv,imac send_packet remote
    2-/45 gateway send_request imac
    60-/600 imac power_off
    60.5-/600 tv answer_requests imac
    60.5-/600,62.5-/600,64.5-/600 tv send_gratuitous imac
    620-/600 tv remove_address imac
    620-/600 imac power_on
    620.1-/600,621.1-/600 imac send_gratuitous imac
  spoof: []
  other: [{ip: imac, required: false, at_most: low}]

sleep-proxy-takes-turns-every-minute:
  hosts: {tv: 70, imac: 71}
  script: |
    1-/30 tv,imac send_packet remote
    2-/45 gateway send_request imac
    60-/60 imac power_off
    60.5-/60 tv answer_requests imac
    60.5-/60,62.5-/60,64.5-/60 tv send_gratuitous imac
    105-/60 tv remove_address imac
    105-/60 imac power_on
    105-/60,106.1-/60 imac send_gratuitous imac
  spoof: []
  other: [{kind: changed, ip: imac, at_most: low}]

wifi-bridge-fronts-for-its-clients:
  hosts: {bridge: 80, bed: {number: 81, count: 4, mac: bridge}, inner: {number: 99, absent: true}}
  script: |
    1-/8 bridge,bed send_packet remote
    3-/11 station send_packet bed
    200 bridge request_lease .85 client=inner by=broadcast
    201 bridge acquire_address .85
    210-/20 gateway forward_inbound .85
  spoof: []
  other: []

device-roams-behind-an-extender-and-back:
  hosts: {extender: 80, tablet: 81}
  script: |
    1-/8 extender,tablet send_packet remote
    150 tablet set_mac extender
    150.1,151.1 tablet send_gratuitous tablet
    300 tablet set_mac tablet
    300.1,301.1 tablet send_gratuitous tablet
  spoof: []
  other: [{ip: tablet}]

one-mac-answers-for-two-addresses:
  hosts: *server
  script: |
    0 server add_address .51
    1-/9 gateway forward_inbound server,.51
    2-/7 desk send_packet .51
    3-/12 server send_packet remote
  spoof: []
  other: []

switch-tracks-devices-from-no-address:
  hosts: {switch: {number: 2, ip: []}}
  script: |
    10-/30 switch send_probe monitor to=monitor
    11-/30 switch send_probe pump to=pump
    12-/30 switch send_probe gateway to=gateway src=switch+7
  spoof: []
  other: []

switch-tracks-devices-from-a-spare-address:
  hosts: {switch: {number: 2, ip: []}}
  script: |
    10-/30 switch send_request monitor .253 to=monitor
    11-/30 switch send_request pump .253 to=pump
    12-/30 switch send_request gateway .253 to=gateway
  spoof: []
  other: []

switch-tracks-devices-from-the-gateways-address-authorised:
  hosts: {switch: {number: 2, ip: []}}
  script: |
    10-/30 switch send_request monitor gateway to=monitor
    11-/30 switch send_request pump gateway to=pump
  config: {authorised: [{mac: switch, ip: gateway, reason: device tracking}]}
  spoof: []
  other: []

nac-box-isolates-a-host:
  # Real spoofing, and reported as such until it is authorised.
  hosts: {nac: 5}
  script: |
    1-/10 nac send_packet remote
    199 nac send_request desk,gateway
    200-/5 nac send_reply desk gateway
    200-/5 nac send_reply gateway desk
  spoof:
    - {ip: gateway, suspect_mac: nac, required: [mirror, mirror-arp]}
    - {ip: desk, suspect_mac: nac}
  other: []

nac-box-authorised:
  like: nac-box-isolates-a-host
  config: {authorised: [{mac: nac, ip: 192.168.7.0/24, reason: access control}]}
  spoof: []

nac-box-authorised-for-the-gateway-alone:
  like: nac-box-isolates-a-host
  config: {authorised: [{mac: nac, ip: gateway}]}
  spoof: [{ip: desk, suspect_mac: nac}]

allowance-covers-neither-a-third-mac-nor-another-address:
  hosts: {first: 51, second: 52}
  script: |
    0 first add_address .50
    1-/9 first,second send_packet remote
    2-/9 gateway forward_inbound .50
    100 first remove_address .50
    101 second add_address .50
    101x5 second send_gratuitous .50
    200-/2 laptop send_reply gateway .50
    250-/2 first send_reply gateway monitor
  config: {shared: [{ip: ".50", macs: [first, second]}]}
  spoof: [{ip: ".50", suspect_mac: laptop}, {ip: monitor, suspect_mac: first}]
  other: [{kind: changed, ip: ".50", required: false, at_most: info}]

downstream-router-carries-a-local-hosts-packets:
  # The desk's default route is an old router on the same LAN, which passes everything on to the gateway.
  hosts: {old: {number: 2, role: relay}}
  script: |
    0 desk set_router old
  spoof: []
  other: []
