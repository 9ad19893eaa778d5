# /etc/arpwarden/config.yaml: works as it is. It monitors and alerts, and changes nothing on the network.
#
# Files in config.d/ that end in .yaml override this one, so many gateways can share it.
# After a change:  sudo arpwarden check && sudo systemctl reload arpwarden
# Every key is described in /usr/share/doc/arpwarden/docs/configuration.md.
version: 1

# This gateway's name in events. Default: its host name.
#sensor: ward-4

source:
  plugin: live
  # Default: every Ethernet or Wi-Fi interface that is up and has an address.
  #interfaces: [eth1]
  # For a mirror port, which must also be named above.
  #promiscuous: true

responders:
  log:
    path: /var/log/arpwarden/events.jsonl
  # With no host, events go to this host's journal: journalctl -t arpwarden
  syslog:
    #host: siem.example.org
    #ca_file: siem-ca.pem
  # Pinning needs a capability as well as a setting:  sudo arpwarden pinning on

# Who owns which address: a CSV file in this directory with the columns ip, mac, name and critical.
#inventory: inventory.csv

health:
  #heartbeat_seconds: 900
  #silence_seconds: 600
  # Prometheus metrics, for node_exporter or on 127.0.0.1.
  #metrics_file: /run/arpwarden/arpwarden.prom
  #metrics_port: 9742
  #metrics_address: 127.0.0.1
