"""Deploys three gateways with Ansible, and times their alerts. Requires root, and Python 3.12 or later.

The gateways are containers. Alertmanager, Prometheus and an SMTP server run on the lab's station, with the example
configurations of integrations/prometheus.
"""

import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import urllib3
import yaml

from lab import Lab
from lab.agent import wait_until
from tests.support.alertmanager import EXAMPLE_DIRECTORY, Mailbox
from tests.support.fleet import Fleet

REQUIRED_PROGRAMS = "ansible-playbook", "arpspoof", "prometheus", "prometheus-alertmanager", "systemd-nspawn"
ALERTMANAGER_PORT = 9093
METRICS_PORT = 9742
QUIET_SECONDS = 15  # shorter than the default, so that the incident closes soon after the attack
ALERT_TIMEOUT_SECONDS = 180


def write_site_files(fleet: Fleet, lab: Lab) -> None:
    shared_settings = {
        "quiet_seconds": QUIET_SECONDS,
        "responders": {"alertmanager": {"url": f"http://{lab.station.address}:{ALERTMANAGER_PORT}"}},
        "health": {"metrics_address": "0.0.0.0", "metrics_port": METRICS_PORT},
        "inventory": [{"ip": lab.monitor.address, "mac": lab.monitor.mac, "name": "monitor", "critical": True}],
    }
    fleet.write_file("arpwarden/shared/config.d/site.yaml", yaml.safe_dump(shared_settings))
    for name in fleet.gateways:
        fleet.write_file(f"arpwarden/hosts/{name}/config.d/ward.yaml", f"sensor: {name}")


def start_alertmanager(lab: Lab, smtp_port: int, directory: Path) -> None:
    config = yaml.safe_load((EXAMPLE_DIRECTORY / "alertmanager.yml").read_text())
    config["global"] |= {"smtp_smarthost": f"127.0.0.1:{smtp_port}", "smtp_require_tls": False}
    (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
    options = "--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="
    lab.station.start("prometheus-alertmanager", *options, cwd=directory)


def start_prometheus(lab: Lab, fleet: Fleet, directory: Path) -> None:
    config = yaml.safe_load((EXAMPLE_DIRECTORY / "prometheus.yml").read_text())
    config["rule_files"] = [str(EXAMPLE_DIRECTORY / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [
        {"targets": [f"{gateway.host.address}:{METRICS_PORT}"], "labels": {"sensor": name}}
        for name, gateway in fleet.gateways.items()
    ]
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    lab.station.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=metrics", cwd=directory)


def list_alerts(**labels: str) -> list[dict[str, str]]:
    """Return the labels of the firing alerts that have these label values."""
    alerts = urllib3.request("GET", f"http://127.0.0.1:{ALERTMANAGER_PORT}/api/v2/alerts").json()
    return [alert["labels"] for alert in alerts if labels.items() <= alert["labels"].items()]


def report_delay(description: str, start_time: float, condition: Callable[[], object]) -> None:
    wait_until(condition, ALERT_TIMEOUT_SECONDS, description)
    print(f"{time.monotonic() - start_time:6.1f} s  {description}", flush=True)


def measure_attack(lab: Lab, mailbox: Mailbox) -> None:
    def has_email(status: str) -> bool:
        return any(status in message["Subject"] and "spoof" in message["Subject"] for message in mailbox.messages)

    lab.gateway.ping(lab.monitor.address)
    start_time = time.monotonic()
    attack = lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.gateway.address, lab.monitor.address)
    report_delay("attack to first alert", start_time, lambda: list_alerts(sensor="ward-1", ip=lab.monitor.address))
    report_delay("attack to spoof alert", start_time, lambda: list_alerts(sensor="ward-1", kind="spoof"))
    report_delay("attack to spoof email", start_time, lambda: has_email("FIRING"))
    attack.terminate()
    end_time = time.monotonic()
    report_delay("end of attack to resolved alert", end_time, lambda: not list_alerts(ip=lab.monitor.address))
    report_delay("end of attack to resolved email", end_time, lambda: has_email("RESOLVED"))


def measure_failed_gateways(lab: Lab, fleet: Fleet) -> None:
    if alerts := list_alerts(alertname="ArpwardenSensorDown"):
        sys.exit(f"alerts for gateways that are running: {alerts}")
    start_time = time.monotonic()
    fleet.gateways["ward-2"].run("systemctl stop arpwarden")
    frozen_gateway = fleet.gateways["ward-3"]
    frozen_gateway.run("systemctl kill --signal=STOP arpwarden")
    # systemd is frozen too, or its watchdog would restart the agent.
    os.kill(int(frozen_gateway.init_pid), signal.SIGSTOP)
    lab.callback(os.kill, int(frozen_gateway.init_pid), signal.SIGCONT)
    report_delay("stopped agent to alert", start_time, lambda: list_alerts(sensor="ward-2", severity="high"))
    report_delay("frozen gateway to alert", start_time, lambda: list_alerts(sensor="ward-3", severity="high"))


def main() -> None:
    if os.geteuid() or not all(map(shutil.which, REQUIRED_PROGRAMS)):
        sys.exit(f"This benchmark requires root, and the programs {', '.join(REQUIRED_PROGRAMS)}.")
    with tempfile.TemporaryDirectory() as directory_name, Lab() as lab:
        directory = Path(directory_name)
        fleet = Fleet(lab, {"ward-1": lab.gateway, "ward-2": lab.add_host(2), "ward-3": lab.add_host(3)}, directory)
        write_site_files(fleet, lab)
        # From here on this process is on the station, where it receives email and queries Alertmanager.
        lab.station.run_ip("link set lo up")
        with Path("/run/netns", lab.station.name).open() as namespace:
            os.setns(namespace, os.CLONE_NEWNET)
        mailbox = lab.enter_context(Mailbox())
        start_alertmanager(lab, mailbox.port, directory)

        start_time = time.monotonic()
        fleet.deploy()
        report_delay(
            "ansible-playbook to three running agents",
            start_time,
            lambda: all(gateway.get_unit_property("ActiveState") == "active" for gateway in fleet.gateways.values()),
        )
        start_prometheus(lab, fleet, directory)
        measure_attack(lab, mailbox)
        measure_failed_gateways(lab, fleet)


if __name__ == "__main__":
    main()
