# ansible-playbook -i site/hosts dist/ansible/deploy.yml
- name: Deploy arpwarden
  hosts: gateways
  become: "{{ ansible_user | default('') != 'root' }}"  # a minimal Debian has no sudo
  gather_facts: false
  roles:
    - arpwarden
