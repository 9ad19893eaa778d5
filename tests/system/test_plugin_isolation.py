"""A faulty responder in a running agent affects neither detection nor the other responders."""

import signal
import subprocess

from lab.agent import wait_until
from tests.support import wire
from tests.support.environment import COMMAND
from tests.support.plugins import GUIDE_RESPONDER

FAULTY_HANDLERS = {
    "raises": "1 / 0",
    # The timeout is lowered to keep the test short.
    "blocks": "from arpwarden.response import worker; worker.BLOCKED_TIMEOUT_SECONDS = 1; time.sleep(600)",
    "floods": "any(self.warn(str(time.time())) for _ in iter(int, 1))",
}


def build_responder_source(handler_body):
    methods = [
        "def start(self, context): self.warn = context.warn",
        f"def handle(self, event): {handler_body}",
        "def _unused",
    ]
    return "import time\n" + GUIDE_RESPONDER.replace("def handle", "\n    ".join(methods))


def test_agent_isolates_added_responders_that_raise_block_or_flood(lab, start_agent, tmp_path, monkeypatch):
    monkeypatch.setenv("ARPWARDEN_PLUGINS", str(tmp_path / "plugins"))
    agent = start_agent(responders={})
    for name, handler_body in FAULTY_HANDLERS.items():
        (tmp_path / f"{name}.py").write_text(build_responder_source(handler_body))
    subprocess.run([COMMAND, "plugins", "add", *tmp_path.glob("*.py")], check=True)
    agent.write_config({name: {} for name in FAULTY_HANDLERS})
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: agent.get_actions("Reloaded"))
    wait_until(lambda: agent.get_events(name="responder floods"))

    lab.gateway.ping(lab.monitor.address)
    lab.laptop.send(wire.build_reply(lab.laptop.mac, lab.monitor.address, lab.gateway.mac, lab.gateway.address))
    wait_until(lambda: agent.get_events(suspect_mac=lab.laptop.mac, ip=lab.monitor.address))
    wait_until(lambda: agent.get_events(name="responder blocks"), 40)
    status = agent.run_command("status").stdout
    agent.process.kill()
    for name in FAULTY_HANDLERS:
        assert f"responder '{name}'" in status
    assert len(agent.get_events(kind="sensor")) < 20
