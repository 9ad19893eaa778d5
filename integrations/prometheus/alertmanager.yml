# Example Alertmanager configuration for a fleet of arpwarden gateways: /etc/prometheus/alertmanager.yml on Debian.
# Replace the addresses, then run: amtool check-config /etc/prometheus/alertmanager.yml
global:
  # An alert that is not repeated for this long is resolved. Gateways repeat theirs every 30 seconds.
  resolve_timeout: 5m
  smtp_smarthost: smtp.example.org:587
  smtp_from: arpwarden@example.org
  smtp_require_tls: true
  #smtp_auth_username: arpwarden
  #smtp_auth_password_file: /etc/prometheus/smtp-password

route:
  receiver: network-team
  # One email covers all gateways, so a fault that affects forty of them does not send forty.
  group_by: [alertname, kind]
  group_wait: 30s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - matchers: ['severity =~ "high|critical"']
      receiver: on-call
      group_wait: 0s
      group_interval: 10s
      repeat_interval: 1h
    - matchers: ['severity =~ "info|low"']
      receiver: no-notification

receivers:
  - name: on-call
    email_configs:
      - to: on-call@example.org
        send_resolved: true
    #pagerduty_configs:
    #  - routing_key_file: /etc/prometheus/pagerduty-key
  - name: network-team
    email_configs:
      - to: network-team@example.org
        send_resolved: true
  # These alerts can still be listed and silenced.
  - name: no-notification
