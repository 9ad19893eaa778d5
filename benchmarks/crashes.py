"""Kills the live agent at random times during attacks, with every responder and stalled collectors. Requires root."""

import argparse
import json
import math
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from arpwarden.bindings.table import BindingTable
from arpwarden.config.inventory import Inventory
from arpwarden.response.journal import Journal
from arpwarden.service.state_store import StateStore
from benchmarks.live import ACTORS, build_device_swap, build_spoofed_reply, start_monitored_lab
from lab.agent import Agent

ADDRESS_COUNT = 100
# With `quiet_seconds: 1`, pins are added and removed throughout a round.
REPLIES_PER_ROUND = 16
REPLY_INTERVAL_SECONDS = 0.12
STARTUP_KILL_SHARE = 0.2  # these kills interrupt the recovery from the previous one
STALLED_COLLECTOR = "import signal, socket; server = socket.create_server(('', 6514), backlog=4096); signal.pause()"
SITE_RULES = "table bridge site { chain on_forward { type filter hook forward priority 0; accept; }; }"
FAULTS = (
    "corrupt state files",
    "orphaned pins",
    "changed rulesets",
    "lost events",
    "incidents never closed",
    "unexpected exits",
)


def inspect_state(agent: Agent) -> dict[str, int]:
    """Compare a copy of a killed agent's state with its log and the kernel. Recovery is left to the next agent."""
    errors: list[str] = []
    with tempfile.TemporaryDirectory() as directory:
        state_directory = Path(directory, "state")
        shutil.copytree(agent.directory / "state", state_directory, ignore=shutil.ignore_patterns("*.sock"))
        journalled_ips = {action.details["ip"] for action in Journal(state_directory, "arp_pin").actions}
        with closing(StateStore(state_directory / "state.db", BindingTable(Inventory(), 0), errors.append)) as store:
            stored_events = {json.dumps(json.loads(event.to_json())) for event in store.get_history("")}
    logged_events = [json.dumps(event) for event in agent.get_events() if event["kind"] != "new_device"]
    pinned_ips = agent.get_pins().keys()
    renamed_files = [*agent.directory.rglob("*.damaged-*"), *agent.directory.rglob("*.unread")]
    action_counts = Counter(f"events of {event['actor']}" for event in agent.get_events(event="action"))
    return {
        **action_counts,
        "events logged": len(logged_events),
        "pins left by a kill": len(pinned_ips),
        "corrupt state files": len(errors) + len(renamed_files),
        "orphaned pins": len(pinned_ips - journalled_ips),
        "lost events": sum(event not in stored_events for event in logged_events),
    }


def run_kills(kills: int, seed: int = 0, minutes: float = math.inf) -> Counter[str]:
    random_source = random.Random(seed)
    counts = Counter[str]()
    deadline = time.monotonic() + 60 * minutes
    syslog = {"host": "192.0.2.20", "port": 6514, "transport": "tls"}
    http = {"url": "https://192.0.2.20:6514/"}
    responders = ACTORS | {"evidence": {}, "syslog": syslog, "webhook": http, "alertmanager": http}
    with (
        start_monitored_lab(ADDRESS_COUNT, responders=responders, quiet_seconds=1) as (lab, agent, inventory_ips),
        ThreadPoolExecutor(1) as attacker,
    ):
        lab.station.start(sys.executable, "-c", STALLED_COLLECTOR, bounded=False)
        agent.stop()
        lab.gateway.add_bridge()
        lab.gateway.run("nft", SITE_RULES)
        site_ruleset = lab.gateway.run("nft", "list", "ruleset")
        spoofed_replies = [build_spoofed_reply(lab, ip) for ip in inventory_ips]
        startup_seconds = 0.0
        for kill_number in tqdm(range(kills), disable=None, leave=False):
            if startup_seconds and random_source.random() < STARTUP_KILL_SHARE:
                agent.spawn_process()
                max_delay_seconds = startup_seconds
            else:
                start_time = time.monotonic()
                agent.start()
                startup_seconds = time.monotonic() - start_time
                max_delay_seconds = REPLIES_PER_ROUND * REPLY_INTERVAL_SECONDS
            frames = build_device_swap(lab, kill_number) + random_source.sample(spoofed_replies, REPLIES_PER_ROUND)
            attack = attacker.submit(lab.laptop.send, *frames, interval_seconds=REPLY_INTERVAL_SECONDS)
            time.sleep(random_source.uniform(0, max_delay_seconds))
            counts["nftables tables before a kill"] += lab.gateway.run("nft", "list", "tables").count("arpwarden")
            agent.process.kill()
            counts["kills" if agent.process.wait() == -signal.SIGKILL else "unexpected exits"] += 1
            counts.update(inspect_state(agent))
            counts["changed rulesets"] += int(lab.gateway.run("nft", "list", "ruleset") != site_ruleset)
            (agent.directory / "events.jsonl").write_text("")
            attack.result()
            if time.monotonic() > deadline:
                break
        counts["orphaned pins"] += len(agent.start().get_pins())
        if agent.stop() != 0:
            counts["unexpected exits"] += 1
        with closing(StateStore(agent.directory / "state/state.db", BindingTable(Inventory(), 0), sys.exit)) as store:
            counts["incidents never closed"] = len(store.list_unclosed_incidents())
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after this long, with fewer kills")
    counts = run_kills(**vars(parser.parse_args()))
    for name, count in counts.items():
        print(f"{count:7,} {name}")
    sys.exit(any(counts[fault] for fault in FAULTS))
