galaxy_info:
  description: Installs, upgrades and configures arpwarden, with no network access from the gateways
  min_ansible_version: "2.14"
