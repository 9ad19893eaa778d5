# Example Prometheus configuration for a fleet of arpwarden gateways: /etc/prometheus/prometheus.yml on Debian.
# Each gateway needs health.metrics_port and health.metrics_address.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - arpwarden_rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["localhost:9093"]

scrape_configs:
  # The rule ArpwardenSensorDown selects its targets by this job name.
  - job_name: arpwarden
    static_configs:
      # `sensor` should equal the gateway's own setting, so that one silence covers its incidents and these alerts.
      - targets: ["ward-4.example.org:9742"]
        labels: {sensor: ward-4}
      - targets: ["icu.example.org:9742"]
        labels: {sensor: icu}
