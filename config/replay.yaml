# arpwarden replay --config config/replay.yaml demo/ward.pcap
# Every key is optional. docs/configuration.md describes them all.
version: 1
sensor: ward-4                 # the name in events; by default the host name

detectors:
  forest:
    threshold: 0.80            # default: the threshold validated in training

responders:
  log: {}                      # a replay runs it only with --respond log

inventory: inventory.csv       # or a list, such as:
# inventory:
#   - {ip: 192.0.2.10, mac: "00:00:5e:00:53:0a", name: bedside monitor, critical: true}
