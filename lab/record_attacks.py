"""Records the scenarios of `attack_scenarios` for tests/cases, and prints how soon a live agent reports each.

Run as root: `python -m lab.record_attacks [SCENARIO...]`. The agent has default settings and listens on the bridge.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from lab.agent import Agent
from lab.attack_lab import ATTACK_SECONDS, AttackLab
from lab.attack_scenarios import SCENARIOS, SETTLE_SECONDS, Scenario
from lab.record_cases import OUTPUT_DIRECTORY

POLL_INTERVAL_SECONDS = 0.1
CONCURRENT_SCENARIOS = 8


def measure_latency(lab: AttackLab, agent: Agent, scenario: Scenario) -> str:
    """Wait for the scenario to end; describe the time from the tool's launch to the expected event in the log."""
    fields = {"suspect_mac": lab.laptop.mac} if scenario.has_suspect else {}
    deadline = time.monotonic() + ATTACK_SECONDS
    latency = "missed" if scenario.kind else "benign"
    while time.monotonic() < deadline:
        if latency == "missed" and lab.attack_start_time and agent.get_events(kind=scenario.kind, **fields):
            latency = f"{time.monotonic() - lab.attack_start_time:.1f} s"
        time.sleep(POLL_INTERVAL_SECONDS)
    return latency


def record_scenario(name: str) -> None:
    scenario = SCENARIOS[name]
    with AttackLab() as lab:
        agent = Agent(lab.switch, lab.directory, responders={}).start("--interface", "bridge0")
        lab.start_recording()
        scenario.set_up(lab)
        time.sleep(SETTLE_SECONDS)
        scenario.act(lab)
        latency = measure_latency(lab, agent, scenario)
        lab.save_captures(OUTPUT_DIRECTORY / name)
        events = [event for event in agent.get_events() if event["severity"] in ("medium", "high", "critical")]
        incidents = {f"{event['kind']} by {event['suspect_mac']}" for event in events}
        agent.stop()
    print(f"{name:30} {latency:>7}  {', '.join(sorted(incidents))}", flush=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(CONCURRENT_SCENARIOS) as pool:
        for recording in [pool.submit(record_scenario, name) for name in sys.argv[1:] or SCENARIOS]:
            recording.result()
