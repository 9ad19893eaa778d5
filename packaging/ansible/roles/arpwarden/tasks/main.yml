- name: Validate the variables
  ansible.builtin.assert:
    quiet: true
    that:
      # A misspelt path would otherwise delete the deployed configuration.
      - arpwarden_shared_directory is directory
      - arpwarden_dist_directory is directory
      - arpwarden_pinning is none or arpwarden_pinning_mode in ['on', 'dry-run', 'off']
    fail_msg: >-
      arpwarden_shared_directory ({{ arpwarden_shared_directory }}) and arpwarden_dist_directory
      ({{ arpwarden_dist_directory }}) must be directories, and arpwarden_pinning on, dry-run, off or null

- name: Read the state of the gateway
  ansible.builtin.shell: |
    . /etc/os-release
    echo "system: $ID-$VERSION_ID"
    echo "architecture: $(dpkg --print-architecture)"
    echo "package: '$(dpkg-query --show --showformat='${db:Status-Status} ${Version}' arpwarden)'"
    echo "manifest: $(cat {{ arpwarden_manifest_path }} || echo [])"
    echo "was_interrupted: $(test -e {{ arpwarden_backup_path }} && echo true || echo false)"
    echo "pinning:"
    sed 's/^/  /' /etc/arpwarden/config.d/zz-pinning.yaml || true
  register: arpwarden_query
  changed_when: false
  check_mode: false

- name: Select the package and the files
  ansible.builtin.set_fact:
    arpwarden_state: "{{ state }}"
    arpwarden_packages: "{{ query('fileglob', package_pattern) }}"
    # A mapping from each path on the gateway to its source.
    arpwarden_files: >-
      {%- set files = {} -%}
      {%- for root in [arpwarden_shared_directory, arpwarden_host_directory] -%}
        {%- for name, destination in arpwarden_destinations.items() if (root ~ '/' ~ name) is directory -%}
          {%- for source in query('fileglob', (root ~ '/' ~ name) | realpath ~ '/*') | sort -%}
            {%- set _ = files.update({destination ~ '/' ~ source | basename: source}) -%}
          {%- endfor -%}
        {%- endfor -%}
      {%- endfor -%}
      {{ files }}
  vars:
    state: "{{ arpwarden_query.stdout | from_yaml }}"
    package_pattern: "{{ arpwarden_dist_directory | realpath }}/{{ state.system }}/arpwarden_*_{{ state.architecture }}.deb"

- name: Require exactly one package
  ansible.builtin.assert:
    quiet: true
    that: arpwarden_packages | length == 1
    fail_msg: >-
      expected one {{ arpwarden_state.architecture }} package in
      {{ arpwarden_dist_directory | realpath }}/{{ arpwarden_state.system }}, found {{ arpwarden_packages | length }}

- name: Install the package
  ansible.builtin.import_tasks: install.yml
  when: arpwarden_state.package != 'installed ' ~ (arpwarden_packages[0] | basename).split('_')[1]

# Before the configuration, whose check fails if it has options for arp_pin and the unit lacks the capability.
- name: Set the pinning mode
  ansible.builtin.command: arpwarden pinning {{ arpwarden_pinning_mode }}
  when:
    - arpwarden_pinning is not none
    - arpwarden_state.pinning.responders.arp_pin | default(none) != options_by_mode[arpwarden_pinning_mode]
  vars:
    options_by_mode: {"on": {dry_run: false}, dry-run: {dry_run: true}, "off": false}

- name: Deploy the configuration and plugins
  ansible.builtin.import_tasks: configure.yml

- name: Ensure that the service is running
  ansible.builtin.systemd:
    name: arpwarden
    state: started
    enabled: true
  ignore_errors: "{{ ansible_check_mode }}"  # the package may not be installed yet
