"""Runs a real rsyslogd on loopback or on a private socket."""

import json
import socket
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path

from lab.agent import wait_until
from tests.support.environment import require, require_programs
from tests.support.responders import find_free_port

FIELDS = ("pri", "protocol-version", "hostname", "programname", "msgid", "msg", "rawmsg")


def has_tls_driver():
    return any(any(Path("/usr").glob(f"{lib}/rsyslog/lmnsd_gtls.so")) for lib in ("lib", "lib64", "lib/*"))


class Rsyslog(AbstractContextManager):
    """`start` runs the server; leaving the context stops it."""

    def __init__(self, directory, transport, certificates=None, auth_mode="anon"):
        require_programs("rsyslogd")
        require(transport != "tls" or has_tls_driver(), "rsyslog's GnuTLS driver")
        self.directory = directory
        self.transport = transport
        self.process = None
        self.port = find_free_port(socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM)
        self.settings = {"transport": transport, "host": "127.0.0.1", "port": self.port}
        listen = f'address="127.0.0.1" port="{self.port}" ruleset="keep"'
        if transport == "local":
            self.settings = {"path": str(directory / "log")}
            inputs = f"""module(load="imuxsock" SysSock.Use="off")
                input(type="imuxsock" Socket="{directory}/log" ruleset="keep")"""
        elif transport == "tls":
            self.settings["ca_file"] = str(certificates / "ca.pem")
            inputs = f"""global(DefaultNetstreamDriverCAFile="{certificates}/ca.pem"
                    DefaultNetstreamDriverCertFile="{certificates}/server.pem"
                    DefaultNetstreamDriverKeyFile="{certificates}/server.key")
                module(load="imtcp" StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="{auth_mode}")
                input(type="imtcp" {listen})"""
        else:
            inputs = f'module(load="im{transport}") input(type="im{transport}" {listen})'
        fields = ' constant(value=",") '.join(f'property(name="{name}" format="jsonf")' for name in FIELDS)
        (directory / "rsyslog.conf").write_text(f"""{inputs}
            template(name="parsed" type="list") {{ constant(value="{{") {fields} constant(value="}}\\n") }}
            ruleset(name="keep") {{ action(type="omfile" file="{directory}/received" template="parsed") }}
            action(type="omfile" file="{directory}/own-messages")
        """)
        (directory / "received").touch()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        pid_file = self.directory / "rsyslog.pid"
        command = ["rsyslogd", "-n", "-f", self.directory / "rsyslog.conf", "-i", pid_file]
        self.process = subprocess.Popen(command)
        wait_until(self._is_listening, description="rsyslogd to listen")

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(10)
        self.process = None

    def wait_for_records(self, count):
        """Wait until there are at least `count` records, and return all of them as rsyslog parsed them."""
        path = self.directory / "received"
        wait_until(lambda: path.read_bytes().count(b"\n") >= count, description=f"{count} syslog records")
        return [json.loads(line) for line in path.read_bytes().splitlines()]

    def _is_listening(self):
        assert self.process.poll() is None, "rsyslogd has exited"
        if self.transport == "local":
            return (self.directory / "log").exists()
        table, state = ("udp", "07") if self.transport == "udp" else ("tcp", "0A")
        return f":{self.port:04X} 00000000:0000 {state}" in Path("/proc/net", table).read_text()
