# Hosts that join, leave and change, and lossy mirror ports.

caches-are-refreshed-by-unicast:
  script: |
    100,250 desk send_request gateway to=gateway  # DHCP's check after a reconnection
  spoof: []
  other: []

phone-returns-with-a-new-random-mac-and-lease:
  hosts: {phone: {number: 90, mac: "06:3c:91:5e:22:10"}}
  script: |
    1-/6 phone send_packet remote
    150 phone power_off
    150 phone remove_address phone
    200 phone set_mac da:41:07:b3:9c:55
    200 phone request_lease .91
    200.1 phone acquire_address .91
  spoof: []
  other: []

phone-keeps-its-address-under-a-new-random-mac:
  hosts: {phone: {number: 90, mac: "06:3c:91:5e:22:10"}}
  script: |
    1-/6 phone send_packet remote
    190 phone power_off
    200 phone set_mac da:41:07:b3:9c:55
    200 phone request_lease phone
    200.1 phone acquire_address phone
  spoof: []
  other: [{kind: changed, ip: phone, required: false, at_most: low}]

lease-goes-to-another-host:
  hosts: {old: 90, new: {number: 91, ip: [], absent: true}}
  script: |
    1-/6 old,new send_packet remote
    100 old release_lease old
    100.1 old power_off
    250 new request_lease old
    250.1 new acquire_address old
  spoof: []
  other: [{kind: changed, ip: old, required: false, at_most: low}]

lease-goes-to-a-host-that-neither-probes-nor-announces:
  hosts: {old: 90, new: {number: 91, ip: [], absent: true, system: embedded}}
  script: |
    1-/6 old,new send_packet remote
    100 old power_off
    300 new request_lease old
    300.1 new add_address old
  spoof: []
  other: [{kind: changed, ip: old, required: false, at_most: low}]

two-hosts-trade-leases:
  hosts: {one: 90, two: 91}
  script: |
    1-/6 one,two send_packet remote
    150 one,two power_off
    150 one,two remove_address one,two
    220 one request_lease two
    220.1 one acquire_address two
    230 two request_lease one
    230.1 two acquire_address one
  spoof: []
  other: [{kind: changed, ip: [one, two], count: 2, required: false, at_most: low}]

twenty-hosts-probe:
  hosts: {bed: {number: 100, count: 20, ip: []}}
  script: |
    200,201.5,203 bed send_probe .100
  spoof: []
  other: []

newcomer-probes-a-taken-address-and-picks-another:
  hosts: {new: {number: 91, ip: []}}
  script: |
    200 new send_probe monitor
    210 new acquire_address .91
    220-/6 new send_packet remote
  spoof: []
  other: []

virtual-machine-migrates:
  hosts: {guest: 50}
  script: |
    1-/5 guest send_packet remote,station
    200,200.05,200.2,200.45,200.8 guest send_rarp
    200,200.05,200.2,200.45,200.8 guest send_gratuitous guest
  spoof: []
  other: []

device-is-swapped:
  hosts: {spare: {number: 12, ip: [], absent: true}}
  script: |
    150 monitor power_off
    260 spare acquire_address monitor
    268-/3 spare send_packet station,remote
  spoof: []
  other: [{kind: changed, ip: monitor, suspect_mac: spare, at_most: low}]

device-is-swapped-before-the-inventory-is:
  like: device-is-swapped
  config: {inventory: [{ip: monitor, mac: monitor}]}
  other: [{kind: changed, ip: monitor, suspect_mac: spare, at_least: high}]

container-is-recreated-within-seconds:
  hosts: {app: {number: 50, mac: "02:9d:11:40:7a:01"}}
  script: |
    1-/4 app send_packet remote
    2-/5 desk send_packet app
    200 app power_off
    202 app set_mac 5e:20:c4:19:e3:8b
    202 app power_on
    202.1 app send_gratuitous app
  spoof: []
  other: [{kind: changed, ip: app}]

gateway-is-replaced:
  hosts: {spare: {number: 2, ip: [], absent: true, role: router}}
  script: |
    150 gateway power_off
    210 spare power_on
    210 spare add_address gateway
    210.1,211.1 spare send_gratuitous gateway by=reply
  views: [mirror, mirror-arp]
  spoof: []
  other: [{kind: changed, ip: gateway, suspect_mac: spare}]

one-address-on-two-vlans:
  hosts:
    gateway10: {number: 1, mac: gateway, vlan: 10, role: router}
    gateway20: {number: 1, mac: gateway, vlan: 20, role: router}
    one: {number: 10, vlan: 10}
    two: {number: 10, vlan: 20}
  script: |
    1-/5 one,two send_packet remote
    7-/40 gateway10,gateway20 send_request one
  spoof: []
  other: []

one-mac-on-two-vlans:
  hosts:
    gateway10: {number: 1, mac: gateway, vlan: 10, ip: [192.168.10.1]}
    gateway20: {number: 1, mac: gateway, vlan: 20, ip: [192.168.20.1]}
    server10: {number: 5, mac: server, vlan: 10, ip: [192.168.10.5]}
    server20: {number: 5, mac: server, vlan: 20, ip: [192.168.20.5]}
  script: |
    1-/5 server10 send_packet 192.168.10.1
    2-/5 server20 send_packet 192.168.20.1
  spoof: []
  other: []

second-device-is-given-a-taken-address:
  hosts: {twin: {number: 10, absent: true}}
  script: |
    200 twin power_on
    200.1 twin send_gratuitous monitor
    201-/6 twin send_packet remote
  spoof: []
  other: [{kind: conflict, ip: monitor}]

two-devices-keep-their-factory-address:
  hosts: {one: {number: 100, system: embedded}, two: {number: 100, system: embedded}}
  script: |
    1-/9 one send_packet remote
    5-/11 two send_packet remote
    9-/50 gateway,desk send_request one
  spoof: []
  other: [{kind: conflict, ip: one}]

windows-defends-its-address:
  hosts: {twin: {number: 40, absent: true, system: embedded}}
  script: |
    200 twin power_on
    200.1,202.1 twin send_gratuitous desk
    203-/10 twin send_packet remote
  spoof: []
  other: [{kind: conflict, ip: desk}]

mirror-copies-every-frame: {flaws: [duplicates], views: &mirror [mirror, mirror-arp], spoof: [], other: []}
mirror-tags-one-copy: {flaws: [tagged copies], views: *mirror, spoof: [], other: []}
mirror-loses-requests: {flaws: [no requests], views: *mirror, spoof: [], other: []}
mirror-loses-broadcasts: {flaws: [no broadcasts], views: *mirror, spoof: [], other: []}
mirror-is-overloaded: {flaws: [a third lost], views: *mirror, spoof: [], other: []}
swap-behind-a-mirror-that-loses-requests: {like: device-is-swapped, flaws: [no requests, duplicates], views: *mirror}
mirrors-overlap-with-a-clock-offset: {flaws: [overlapping sensors], views: *mirror, spoof: [], other: []}
mirrors-merge-replies-before-requests: {flaws: [replies before requests], views: *mirror, spoof: [], other: []}
timestamps-are-whole-seconds: {flaws: [whole seconds], spoof: [], other: []}
swap-behind-overlapping-mirrors: {like: device-is-swapped, flaws: [overlapping sensors], views: *mirror}
swap-with-replies-before-requests: {like: device-is-swapped, flaws: [replies before requests], views: *mirror}
swap-in-whole-seconds: {like: device-is-swapped, flaws: [whole seconds]}
duplicate-address-in-whole-seconds: {like: two-devices-keep-their-factory-address, flaws: [whole seconds]}
duplicate-address-behind-overlapping-mirrors: {like: two-devices-keep-their-factory-address, flaws: [overlapping sensors], views: *mirror}

containers-use-one-address-in-turn:
  hosts: {app: {number: 50, absent: true}}
  script: |
    98-/25 app power_off
    100-/25 app set_mac random
    100-/25 app power_on
    100.1-/25 app send_gratuitous app by=reply
    101-/3 app send_packet remote
  spoof: []
  other: [{ip: app, required: false}]

scanner-sweeps-the-subnet:
  script: |
    200,202 laptop send_request .1-254
  spoof: []
  other: [{kind: scan, suspect_mac: laptop}]

power-returns-to-a-ward:
  hosts: {bed: {number: 100, count: 40, absent: true}}
  script: |
    150 monitor,pump,station,printer,desk power_off
    200 monitor,pump,printer,desk,bed power_on
    201-260/2 bed send_packet station
    202,230 bed send_packet remote
    250 station acquire_address station
  spoof: []
  other: []

hosts-fall-back-to-link-local:
  hosts: {one: {number: 90, ip: []}, two: {number: 91, ip: []}}
  script: |
    100 one acquire_address 169.254.17.3
    110 two acquire_address 169.254.80.9
    120-190/10 one send_packet 169.254.80.9
    200 one remove_address 169.254.17.3
    200 one request_lease .90
    200.1 one acquire_address .90
    300 two acquire_address 169.254.17.3
  spoof: []
  other: [{ip: 169.254.17.3, required: false, at_most: low}]

firmware-speaks-as-the-broadcast-address:
  script: |
    50-/60 printer send_request gateway .255
    80-/60 pump send_request gateway .255
  spoof: []
  other: [{ip: ".255", required: false, at_most: low}]

device-announces-itself-every-few-seconds:
  script: |
    0-/2 pump send_gratuitous pump by=reply
    100-/5 printer send_reply gateway printer
  spoof: []
  other: []

host-resumes-an-expired-lease:
  hosts: &phones {phone: 80, tablet: {number: 81, ip: [], absent: true}}
  script: |
    1-60/10 phone send_packet remote
    65 phone power_off
    200 tablet request_lease phone
    201 tablet acquire_address phone
    210-/10 tablet send_packet remote
    260 phone power_on
    261-/20 phone send_request gateway
    271-/20 tablet send_request gateway
  views: [mirror, gateway]
  spoof: []
  other: [{kind: conflict, ip: phone, suspect_mac: phone, owner_mac: tablet}]

lease-does-not-count-against-an-active-holder:
  hosts: *phones
  script: |
    1-/10 phone send_packet remote
    200 tablet request_lease phone
    201 tablet acquire_address phone
    210-/10 tablet send_packet remote
    261-/20 phone send_request gateway
    271-/20 tablet send_request gateway
  views: [mirror, gateway]
  spoof: []
  other: [{kind: conflict, ip: phone, suspect_mac: tablet, owner_mac: phone}]
