version: 1
sensor: ward-4
state_dir: state
source: {plugin: live, interfaces: [bridge0]}
extractors:
  claims: {}
detectors:
  forest: {}
  host_forest: {model: hosts.onnx, threshold: 0.9}
inspectors:
  rogue_dhcp: {servers: [192.0.2.1]}
  rogue_ra: {routers: ["00:00:5e:00:53:01"]}
  name_poisoning: {responders: [192.0.2.20]}
  mac_flood: off
responders:
  log: {path: events.jsonl}
  backup: {plugin: syslog, host: 127.0.0.1, transport: tcp, min_severity: high}
  alertmanager: {url: "http://127.0.0.1:9093", min_severity: high}
  webhook: {url: "http://127.0.0.1:8080/alerts", timeout: 60, kinds: [rogue_dhcp]}
  arp_pin: {until_released: true}
  bridge_filter: {}
  restore: {plugin: arp_restore, max_frames_per_second: 20}
  arp_probe: {}
switches:
  - {host: 192.0.2.20, name: ward-4-access, community: {file: community}, uplinks: [Gi1/0/48]}
inventory: inventory.xlsx
suppress:
  - {mac: "00:00:5e:00:53:70", kinds: [port_scan, host_sweep], until: 2027-01-31, reason: scanner}
health: {metrics_port: 9742, metrics_address: 192.0.2.2}
