# Prometheus alerting rules for the health of arpwarden gateways. See docs/fleet.md.
groups:
  - name: arpwarden
    rules:
      # Matches a gateway that cannot be scraped, and one whose metrics_file has disappeared from node_exporter.
      - alert: ArpwardenSensorDown
        expr: |
          up{job="arpwarden"} == 0
            or up{job="arpwarden"} unless on (job, instance) arpwarden_loop_timestamp_seconds
        for: 1m
        labels: {severity: high}
        annotations:
          summary: "No metrics from {{ $labels.instance }}"
          description: The agent is stopped, frozen or unreachable. Attacks on its network are not being reported.
          advice: Run `systemctl status arpwarden` on the gateway.

      # Compares the gateway's timestamp only with itself, so a wrong clock raises no alert.
      - alert: ArpwardenSensorStalled
        expr: changes(arpwarden_loop_timestamp_seconds[1m]) == 0 and arpwarden_loop_timestamp_seconds
        for: 45s
        labels: {severity: high}
        annotations:
          summary: "Detection on {{ $labels.instance }} has stalled"
          description: Its metrics are still served, but the detection loop has not run for over a minute.
          advice: Run `journalctl -u arpwarden` on the gateway.

      - alert: ArpwardenSensorSilent
        expr: arpwarden_last_packet_age_seconds > 600
        labels: {severity: medium}
        annotations:
          summary: "No traffic on {{ $labels.interface }} of {{ $labels.instance }}"
          description: "The last frame arrived {{ $value | humanizeDuration }} ago."
          advice: Check the cable, and the mirror session on the switch.

      - alert: ArpwardenDroppingPackets
        expr: increase(arpwarden_dropped_packets_total[5m]) > 0
        labels: {severity: medium}
        annotations:
          summary: "{{ $labels.instance }} is dropping packets"
          description: 'The kernel dropped {{ $value | printf "%.0f" }} frames in 5 minutes, so an attack can be missed.'
          advice: Look for a flood or a loop, and check the gateway's CPU load.

      - alert: ArpwardenResponderFailing
        expr: |
          increase(arpwarden_responder_failures_total[15m]) > 0
            or increase(arpwarden_responder_dropped_total[15m]) > 0
            or (min_over_time(arpwarden_responder_queued[5m]) > 0 and arpwarden_responder_queued offset 5m)
        labels: {severity: medium}
        annotations:
          summary: "Responder {{ $labels.responder }} on {{ $labels.instance }} is failing"
          description: It has reported an error or dropped events, or has had undelivered events for 5 minutes.
          advice: Run `arpwarden status` on the gateway.
