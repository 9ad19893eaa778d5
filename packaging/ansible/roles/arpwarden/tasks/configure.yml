# Files are checked in their final location, as the service sees them, and restored if anything fails.
# A backup that already exists is from an interrupted run, and has the last files that were known to work.
- name: Back up the configuration and plugins
  ansible.builtin.shell:
    cmd: |
      set -e
      install -d {{ arpwarden_backed_up_paths }}
      umask 077
      tar -cf {{ arpwarden_backup_path }}.part {{ arpwarden_backed_up_paths }}
      mv {{ arpwarden_backup_path }}.part {{ arpwarden_backup_path }}
    chdir: /
    creates: "{{ arpwarden_backup_path }}"
  changed_when: false

- name: Deploy, check and activate
  block:
    - name: Copy the files
      ansible.builtin.copy:
        src: "{{ arpwarden_files[item] }}"
        dest: "{{ item }}"
        owner: root
        group: arpwarden
        mode: "0640"
      loop: "{{ arpwarden_files | list }}"
      register: arpwarden_copies

    - name: Delete the files that are no longer deployed
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: "{{ arpwarden_state.manifest | difference(arpwarden_files | list + ['/etc/arpwarden/config.yaml']) }}"
      register: arpwarden_deletions

    - name: Record the deployed files
      ansible.builtin.copy:
        content: "{{ arpwarden_files | list | sort | to_json }}\n"
        dest: "{{ arpwarden_manifest_path }}"
        mode: "0644"
      when: arpwarden_files | list | sort != arpwarden_state.manifest

    - name: Install the plugins
      ansible.builtin.command:
        argv: "{{ ['arpwarden', 'plugins', 'add'] + plugins }}"
      when: plugins | length > 0 and (arpwarden_state.was_interrupted or changed_files | intersect(plugins) | length > 0)
      register: arpwarden_plugin_installation
      vars:
        plugins: "{{ arpwarden_files | select('match', arpwarden_plugin_source_directory) | list }}"
        changed_files: "{{ arpwarden_copies.results | select('changed') | map(attribute='item') | list }}"

    - name: Check the configuration
      ansible.builtin.command: arpwarden check
      changed_when: false

    # A running agent does not import a new version of a plugin.
    - name: Reload or restart the service
      ansible.builtin.systemd:
        name: arpwarden
        state: "{{ 'restarted' if arpwarden_plugin_installation is changed else 'reloaded' }}"
      when: arpwarden_copies is changed or arpwarden_deletions is changed or arpwarden_state.was_interrupted
      ignore_errors: "{{ ansible_check_mode }}"

    - name: Delete the backup
      ansible.builtin.file:
        path: "{{ arpwarden_backup_path }}"
        state: absent
      changed_when: false
  rescue:
    - name: Restore the previous configuration and plugins
      ansible.builtin.shell:
        cmd: |
          set -e
          tar -tf {{ arpwarden_backup_path }} >/dev/null
          rm -rf {{ arpwarden_backed_up_paths }}
          tar -xf {{ arpwarden_backup_path }}
          rm {{ arpwarden_backup_path }}
        chdir: /

    - name: Report the failure
      ansible.builtin.fail:
        msg: >-
          {{ ansible_failed_result.stderr | default(ansible_failed_result.msg) }}
          (the previous configuration and plugins were restored)
