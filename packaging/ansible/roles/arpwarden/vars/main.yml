arpwarden_plugin_source_directory: /usr/local/src/arpwarden
arpwarden_manifest_path: /etc/arpwarden/.ansible-manifest
arpwarden_backup_path: /var/backups/arpwarden-ansible.tar
# Everything that a deployment changes, relative to /.
arpwarden_backed_up_paths: etc/arpwarden usr/local/src/arpwarden usr/local/lib/arpwarden/plugins

# The directory on the gateway for each subdirectory on the control node.
arpwarden_destinations:
  ".": /etc/arpwarden
  config.d: /etc/arpwarden/config.d
  plugins: "{{ arpwarden_plugin_source_directory }}"

# YAML reads `on` and `off` as Booleans.
arpwarden_pinning_mode: "{{ {true: 'on', false: 'off'}.get(arpwarden_pinning, arpwarden_pinning) }}"
