- name: Install from a temporary directory
  when: not ansible_check_mode
  block:
    - name: Create the temporary directory
      ansible.builtin.tempfile:
        state: directory
        path: /var/tmp
      register: arpwarden_temporary

    - name: Copy the package and the installer
      ansible.builtin.copy:
        src: "{{ item.source }}"
        dest: "{{ arpwarden_temporary.path }}/{{ item.directory }}"
        mode: "0644"
      loop:
        - {source: "{{ arpwarden_packages[0] }}", directory: "{{ arpwarden_state.system }}/"}
        - {source: "{{ arpwarden_dist_directory }}/install.sh", directory: ""}
      loop_control:
        label: "{{ item.source | basename }}"

    - name: Run the installer
      ansible.builtin.command: >-
        sh {{ arpwarden_temporary.path }}/install.sh --yes --allow-downgrades
        -o Dpkg::Options::=--force-confold -o DPkg::Lock::Timeout=120
      environment:
        DEBIAN_FRONTEND: noninteractive
      register: arpwarden_installer

    - name: Show the installer's warnings
      ansible.builtin.debug:
        msg: "{{ warnings }}"
      when: warnings | length > 0
      vars:
        warnings: "{{ arpwarden_installer.stderr_lines | select('match', 'arpwarden:') | list }}"
  always:
    - name: Delete the temporary directory
      ansible.builtin.file:
        path: "{{ arpwarden_temporary.path }}"
        state: absent
      when: arpwarden_temporary.path is defined

- name: Report the package that would be installed
  ansible.builtin.debug:
    msg: "{{ arpwarden_packages[0] | basename }}"
  changed_when: true
  when: ansible_check_mode
