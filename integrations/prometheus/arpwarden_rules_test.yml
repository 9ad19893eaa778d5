# promtool test rules arpwarden_rules_test.yml
rule_files: [arpwarden_rules.yml]
evaluation_interval: 15s

tests:
  - name: a healthy gateway raises no alert, even with a wrong clock or after a restart
    interval: 15s
    input_series:
      - {series: 'up{job="arpwarden", instance="a"}', values: 1x20 0 0 1x60}
      - {series: 'arpwarden_loop_timestamp_seconds{job="arpwarden", instance="a"}', values: 9e8+15x20 stale _ 7+15x60}
      - {series: 'arpwarden_last_packet_age_seconds{instance="a", interface="eth0"}', values: 599x80}
      - {series: 'arpwarden_dropped_packets_total{instance="a"}', values: 40x20 0x60}
      - {series: 'arpwarden_responder_failures_total{instance="a", responder="log"}', values: 2x20 0x60}
      - {series: 'arpwarden_responder_queued{instance="a", responder="log"}', values: 9 9 0x30 5 5 0x45}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: each kind of stop at minute 5 fires within 2 minutes
    interval: 15s
    input_series:
      - {series: 'up{job="arpwarden", instance="stopped"}', values: 1x20 0x20}
      - {series: 'arpwarden_loop_timestamp_seconds{job="arpwarden", instance="stopped"}', values: 0+15x20 stale}
      - {series: 'up{job="arpwarden", instance="file-deleted"}', values: 1x40}
      - {series: 'arpwarden_loop_timestamp_seconds{job="arpwarden", instance="file-deleted"}', values: 0+15x20 stale}
      - {series: 'up{job="arpwarden", instance="stalled"}', values: 1x40}
      - {series: 'arpwarden_loop_timestamp_seconds{job="arpwarden", instance="stalled"}', values: 0+15x20 300x20}
      - {series: 'up{job="other", instance="unrelated"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="ArpwardenSensorDown", instance="stopped"}', value: 1}
          - {labels: '{alertname="ArpwardenSensorDown", instance="file-deleted"}', value: 1}
          - {labels: '{alertname="ArpwardenSensorStalled", instance="stalled"}', value: 1}

  - name: a silent interface and dropped packets
    interval: 1m
    input_series:
      - {series: 'arpwarden_last_packet_age_seconds{instance="a", interface="eth1"}', values: 0+60x11}
      - {series: 'arpwarden_dropped_packets_total{instance="a"}', values: 0x8 50x3}
    alert_rule_test:
      - alertname: ArpwardenSensorSilent
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, interface: eth1, severity: medium}
            exp_annotations:
              summary: No traffic on eth1 of a
              description: The last frame arrived 11m 0s ago.
              advice: Check the cable, and the mirror session on the switch.
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ArpwardenDroppingPackets", alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{instance="a"}', value: 1}]

  - name: a responder that fails, drops events or stays in an outage
    interval: 1m
    input_series:
      - {series: 'arpwarden_responder_failures_total{instance="a", responder="failing"}', values: 0x55 1x5}
      - {series: 'arpwarden_responder_dropped_total{instance="a", responder="dropping"}', values: 0x55 9x5}
      - {series: 'arpwarden_responder_failures_total{instance="a", responder="outage"}', values: 0 1x60}
      - {series: 'arpwarden_responder_queued{instance="a", responder="outage"}', values: 0 3x60}
      - {series: 'arpwarden_responder_failures_total{instance="a", responder="recovered"}', values: 0 1x60}
    promql_expr_test:
      - expr: count by (responder) (ALERTS{alertname="ArpwardenResponderFailing", alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{responder="failing"}', value: 1}
          - {labels: '{responder="dropping"}', value: 1}
          - {labels: '{responder="outage"}', value: 1}
