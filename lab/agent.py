"""Starts arpwarden on a lab host, and operates it through its CLI."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lab import Namespace

COMMAND = str(Path(sys.executable).with_name("arpwarden"))
POLL_INTERVAL_SECONDS = 0.02
START_TIMEOUT_SECONDS = 240
STOP_TIMEOUT_SECONDS = 120
PIN_PROTOCOL = "197"

T = TypeVar("T")


def wait_until(condition: Callable[[], T], timeout: float = 20, description: str = "the condition") -> T:
    """Poll `condition` and return its first true result; raise `TimeoutError` after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout:g} s while waiting for {description}")
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


def read_events(path: Path, **fields: object) -> list[Any]:
    """Return the events in the log at `path` that have these field values. An incomplete last line is ignored."""
    lines = path.read_text().split("\n")[:-1]
    return [event for event in map(json.loads, lines) if fields.items() <= event.items()]


class Agent:
    """An `arpwarden run` process on `host`, with its configuration, state, event log and stderr in `directory`."""

    def __init__(self, host: Namespace, directory: Path, **settings: Any) -> None:
        self.host = host
        self.directory = directory
        self.config = directory / "config.yaml"
        self.write_config(**settings)

    def write_config(self, responders: dict[str, Any] | None = None, **settings: Any) -> None:
        """Write the configuration file. `responders` defaults to `arp_pin`, and `log` is always added."""
        if responders is None:
            responders = {"arp_pin": {}}
        settings = {"responders": {"log": {"path": "events.jsonl"}} | responders} | settings
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
        self.config.write_text("state_dir: state\n" + "".join(lines))

    def spawn_process(self, *arguments: str, **options: Any) -> None:
        """Start the agent without waiting for it. `options` are passed to `subprocess.Popen`."""
        with (self.directory / "stderr").open("w") as stderr:
            command = COMMAND, "run", "--config", self.config, *arguments
            self.process = self.host.start(*command, bounded=False, stderr=stderr, **options)

    def start(self, *arguments: str, **options: Any) -> "Agent":
        """Start the agent, and wait until it is capturing or has exited."""
        self.spawn_process(*arguments, **options)
        wait_until(
            lambda: "listening on" in self.stderr or self.process.poll() is not None,
            START_TIMEOUT_SECONDS,
            "the agent to start",
        )
        return self

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(STOP_TIMEOUT_SECONDS)

    @property
    def stderr(self) -> str:
        return (self.directory / "stderr").read_text()

    def run_command(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        command = self.host.build_command(COMMAND, *arguments, "--config", self.config)
        return subprocess.run(command, capture_output=True, text=True)

    def query_json(self, *arguments: str) -> list[Any]:
        """Run a command with `--json`, and return its parsed lines."""
        process = self.run_command(*arguments, "--json")
        if process.returncode:
            raise RuntimeError(process.stderr)
        return [json.loads(line) for line in process.stdout.splitlines()]

    def get_events(self, **fields: object) -> list[Any]:
        return read_events(self.directory / "events.jsonl", **fields)

    def get_actions(self, substring: str) -> list[Any]:
        return [event for event in self.get_events(event="action") if substring in event["action"]]

    def get_pins(self) -> dict[str, str]:
        """Return the pins in the kernel's neighbour table, as a mapping from IP address to MAC."""
        entries = json.loads(self.host.run_ip("-json neigh show nud permanent"))
        return {entry["dst"]: entry["lladdr"] for entry in entries if entry.get("protocol") == PIN_PROTOCOL}
