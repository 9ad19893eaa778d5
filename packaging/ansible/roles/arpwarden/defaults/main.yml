# The output of `make deb`, on the control node. The default is the directory that this role is shipped in.
arpwarden_dist_directory: "{{ role_path }}/../../.."

# Files for every gateway, and for one gateway, which take precedence. Each directory may contain config.d/ and plugins/.
arpwarden_shared_directory: "{{ inventory_dir }}/arpwarden/shared"
arpwarden_host_directory: "{{ inventory_dir }}/arpwarden/hosts/{{ inventory_hostname }}"

# on, dry-run or off. With null, the role does not change the gateway's setting.
arpwarden_pinning: null
