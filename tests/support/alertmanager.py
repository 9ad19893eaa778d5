"""Runs a real Alertmanager with the example configuration, and an SMTP server for it, on loopback."""

import email
import email.policy
import subprocess
from contextlib import AbstractContextManager

import urllib3
import yaml
from aiosmtpd.controller import Controller

from lab.agent import wait_until
from tests.support.environment import ROOT, require_programs
from tests.support.responders import find_free_port, is_port_open

EXAMPLE_DIRECTORY = ROOT / "integrations" / "prometheus"


class Mailbox(AbstractContextManager):
    def __init__(self):
        self.messages = []
        self.port = find_free_port()
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", ready_timeout=30)
        self._controller.start()

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def wait_for_message(self, subject_text):
        def find_message():
            return next((message for message in self.messages if subject_text in message["Subject"]), None)

        return wait_until(find_message, description=f"an email with {subject_text} in its subject")


class Alertmanager(AbstractContextManager):
    """`start` runs the server; leaving the context stops it. Without a `mailbox`, it sends no notification."""

    def __init__(self, directory, mailbox=None, web_config=None):
        require_programs("prometheus-alertmanager")
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._directory = directory
        config = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
        if mailbox:
            config = yaml.safe_load((EXAMPLE_DIRECTORY / "alertmanager.yml").read_text())
            config["global"] |= {"smtp_smarthost": f"127.0.0.1:{mailbox.port}", "smtp_require_tls": False}
            config["route"]["routes"][0]["group_interval"] = "1s"
        (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
        (directory / "web.yml").write_text(yaml.safe_dump(web_config or {}))

    def __exit__(self, *_):
        self.stop()

    def build_command(self):
        options = {
            "config.file": self._directory / "alertmanager.yml",
            "web.config.file": self._directory / "web.yml",
            "web.listen-address": f"127.0.0.1:{self.port}",
            "web.external-url": "http://alertmanager.example.org",
            "storage.path": self._directory / "data",
            "cluster.listen-address": "",
        }
        return ["prometheus-alertmanager", *(f"--{name}={value}" for name, value in options.items())]

    def start(self):
        self.process = subprocess.Popen(self.build_command())
        wait_until(lambda: is_port_open(self.port), description="Alertmanager to listen")

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(20)
        self.process = None

    def list_alerts(self):
        """Return the alerts that are firing."""
        with urllib3.PoolManager() as pool:
            return pool.request("GET", f"{self.url}/api/v2/alerts").json()

    def list_label_values(self, name):
        return sorted(alert["labels"][name] for alert in self.list_alerts())
