"""The alerting rules, under promtool and in a real Prometheus that scrapes a live agent."""

import json
import re
import signal
import subprocess

import pytest
import yaml

from lab.agent import wait_until
from tests.support.alertmanager import EXAMPLE_DIRECTORY
from tests.support.environment import require_programs

METRICS_PORT = 9742
RULES_PATH = EXAMPLE_DIRECTORY / "arpwarden_rules.yml"


@pytest.mark.parametrize(
    "command",
    [
        "promtool test rules arpwarden_rules_test.yml",
        "promtool check config prometheus.yml",
        "amtool check-config alertmanager.yml",
    ],
)
def test_example_files_pass_their_checks(command):
    require_programs("promtool", "amtool")
    process = subprocess.run(command.split(), cwd=EXAMPLE_DIRECTORY, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def start_prometheus(host, directory, target):
    """Run the example configuration on `host`, with shorter intervals. Return a function that runs a query."""
    require_programs("prometheus", "promtool")
    config = yaml.safe_load((EXAMPLE_DIRECTORY / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(RULES_PATH)]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    del config["alerting"]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    host.run_ip("link set lo up")
    options = f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/tsdb"
    host.start("prometheus", *options, "--web.listen-address=127.0.0.1:9090", bounded=False)

    def run_query(expression):
        output = host.run(
            "promtool", "query", "instant", "-o", "json", "http://127.0.0.1:9090", expression, check=False
        )
        return [sample["metric"] for sample in json.loads(output or "[]")]

    return run_query


def test_rules_match_real_metrics_and_detect_frozen_agent(lab, start_agent, tmp_path):
    agent = start_agent(responders={}, health={"metrics_port": METRICS_PORT})
    run_query = start_prometheus(lab.station, tmp_path, f"{lab.gateway.address}:{METRICS_PORT}")
    down_alert = 'ALERTS{alertname="ArpwardenSensorDown"}'
    wait_until(lambda: run_query(down_alert), 60, "a failed scrape, since the default address is loopback")

    agent.write_config({}, health={"metrics_port": METRICS_PORT, "metrics_address": lab.gateway.address})
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: run_query("up == 1 unless on () ALERTS"), 60, "a scrape with no alert")
    scraped_names = {labels["__name__"] for labels in run_query('{job="arpwarden"}')}
    rules = yaml.safe_load(RULES_PATH.read_text())["groups"][0]["rules"]
    assert {name for rule in rules for name in re.findall(r"arpwarden_\w+", rule["expr"])} <= scraped_names

    agent.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: run_query(down_alert), 60, "an alert for the frozen agent")
    finally:
        agent.process.send_signal(signal.SIGCONT)
