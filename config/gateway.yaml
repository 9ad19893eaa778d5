# arpwarden run --config config/gateway.yaml
# Every key is optional. docs/configuration.md describes them all.
version: 1
state_dir: /var/lib/arpwarden
source: {plugin: live, interfaces: [eth0]}

responders:
  log: {}                      # to standard output; or {path: /var/log/arpwarden/events.jsonl}
  syslog: {host: siem.example.org, port: 6514, transport: tls, format: rfc5424}
  arp_pin: {dry_run: true}     # remove dry_run once its events look right
  arp_probe: {dry_run: true}   # asks both holders of an address that has changed

inventory: inventory.csv
