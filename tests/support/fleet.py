"""Gateways in containers, and an Ansible site directory that deploys to them over SSH."""

import re
import subprocess

from tests.support.containers import DIST, ENVIRONMENT, Container, get_output, get_package

ANSIBLE_CONFIG = """
[defaults]
host_key_checking = false
interpreter_python = /usr/bin/python3
local_tmp = {site}/.ansible

[ssh_connection]
pipelining = true
control_path_dir = {site}
control_path = %(directory)s/%%h
ssh_args = -F /dev/null -o ControlMaster=auto -o ControlPersist=10 -o UserKnownHostsFile=/dev/null -i {site}/key
"""


class Fleet:
    """One container for each entry of `hosts`, a mapping of names to lab hosts. The station is the control node."""

    def __init__(self, lab, hosts, directory):
        get_package("amd64")
        self._control_node = lab.station
        self.site = directory
        self.write_file("ansible.cfg", ANSIBLE_CONFIG.format(site=directory))
        host_lines = "".join(f"{name} ansible_host={host.address} ansible_user=root\n" for name, host in hosts.items())
        self.write_file("hosts", f"[gateways]\n{host_lines}")
        (directory / "arpwarden/shared").mkdir(parents=True)
        get_output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key")
        self.gateways = {}
        for name, host in hosts.items():
            (directory / name).mkdir()
            container = self.gateways[name] = Container(lab, host, directory / name)
            container.run("mkdir -p /root/.ssh")
            container.write_file("/root/.ssh/authorized_keys", (directory / "key.pub").read_text())

    def write_file(self, relative_path, text):
        path = self.site / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run_playbook(self, *arguments):
        """Run the shipped playbook, and return the completed process, with standard error in `stdout`."""
        command = self._control_node.build_command("ansible-playbook", "-i", "hosts", DIST / "ansible/deploy.yml")
        return subprocess.run(
            [*command, *arguments],
            cwd=self.site,
            env=ENVIRONMENT | {"HOME": str(self.site)},
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def deploy(self, *arguments):
        """Run the playbook, which must succeed, and return the number of changed tasks for each gateway."""
        process = self.run_playbook(*arguments)
        assert process.returncode == 0, process.stdout
        recap = re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", process.stdout, re.MULTILINE)
        return {name: int(changed_count) for name, changed_count in recap}
