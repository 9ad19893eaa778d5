"""The package on a minimal Debian system under systemd, with no network access, from install to purge."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from lab import Lab
from lab.agent import wait_until
from tests.support import wire
from tests.support.containers import DIST, Container, get_later_package, get_package, require_container_support
from tests.support.environment import require_programs

pytestmark = [pytest.mark.ordered, pytest.mark.xdist_group("packages")]

DROP_IN_DIRECTORY = "/run/systemd/system/arpwarden.service.d"
CAP_NET_ADMIN = 1 << 12
CAP_NET_RAW = 1 << 13
STATE_PATH = "/var/lib/arpwarden/state.db"
INSTALL_COMMAND = "apt-get install -y --allow-downgrades --no-install-recommends"
SITE_PLUGIN = """
from arpwarden import Responder, hookimpl

class Bell(Responder):
    def handle(self, event):
        print("bell:", event.kind, event.suspect_mac, flush=True)

@hookimpl
def arpwarden_responder():
    return Bell
"""


@pytest.fixture(scope="module")
def lab():
    require_container_support()
    require_programs("arpspoof")
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def container(lab, tmp_path_factory):
    """The lab's gateway, with this release and a later one in /srv."""
    package = get_package("amd64")
    container = Container(lab, lab.gateway, tmp_path_factory.mktemp("gateway"))
    shutil.copytree(DIST, container.get_path("/srv/dist"))
    shutil.copy(package, container.get_path("/srv/this.deb"))
    shutil.copy(get_later_package(), container.get_path("/srv/later.deb"))
    container.run(f"mkdir {DROP_IN_DIRECTORY}")
    return container


def get_static_entries(lab):
    entries = json.loads(lab.gateway.run_ip("-json neigh show nud permanent"))
    return {entry["dst"]: entry["lladdr"] for entry in entries}


def is_pinned(lab):
    return get_static_entries(lab) == {lab.monitor.address: lab.monitor.mac}


def get_capability_sets(container):
    status = container.run(f"cat /proc/{container.get_unit_property('MainPID')}/status")
    return {int(bits, 16) for bits in re.findall(r"Cap(?:Eff|Prm|Bnd):\s*(\w+)", status)}


def append_to_drop_in(container, *lines):
    container.run(
        f"printf '%s\\n' '[Service]' {' '.join(lines)} >> {DROP_IN_DIRECTORY}/test.conf; systemctl daemon-reload"
    )


def get_exposure(container):
    return float(re.findall(r"exposure level for \S+ ([\d.]+)", container.run("systemd-analyze security arpwarden"))[0])


def test_offline_install_starts_sandboxed_alert_only_agent(container):
    assert "Failed to fetch" in container.run_unchecked("apt-get install -y -o Acquire::Retries=0 /srv/this.deb").stderr
    assert "ca-certificates is not installed" in container.run("/srv/dist/install.sh -y 2>&1")
    assert container.get_unit_property("ActiveState") == "active"
    assert container.get_unit_property("UnitFileState") == "enabled"
    assert re.fullmatch("Watching eth0; .* alert-only", container.get_unit_property("StatusText"))
    process = f"/proc/{container.get_unit_property('MainPID')}"
    assert container.run(f"stat -c %U {process}/net") == "arpwarden"
    assert re.search(r"core file size +0 +0 ", container.run(f"cat {process}/limits"))
    assert container.get_unit_property("WatchdogUSec") == "30s"
    assert container.get_unit_property("MemoryMax") == str(512 << 20)
    assert get_capability_sets(container) == {CAP_NET_RAW}
    assert get_exposure(container) <= 2.0
    assert container.run("systemd-analyze verify --man=no arpwarden.service 2>&1; dpkg --verify arpwarden") == ""
    container.run("cd /usr/share/arpwarden; PYTHONPATH=/usr/lib/arpwarden python3 -Bc 'import benchmarks.replay'")


def test_service_identifies_arpspoof(container, lab):
    lab.gateway.ping(lab.monitor.address)
    lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.gateway.address, lab.monitor.address)
    (spoof, *_) = wait_until(lambda: container.get_events(kind="spoof"), 60)
    assert spoof["ip"] == lab.monitor.address
    assert spoof["suspect_mac"] == lab.laptop.mac
    wait_until(lambda: "1 spoof" in container.get_unit_property("StatusText"))
    wait_until(lambda: lab.laptop.mac in container.run("journalctl -t arpwarden"))
    assert spoof["incident"] in container.run("arpwarden incidents")
    assert get_static_entries(lab) == {}


def test_check_runs_with_service_privileges(container):
    override = "/etc/arpwarden/config.d/test.yaml"
    container.write_file(override, "responders: {arp_pin: {}}")
    assert "run `sudo arpwarden pinning on`" in container.run_unchecked("arpwarden check").stderr
    container.write_file(override, "responders: {log: {path: /var/log/arpwarden/other.jsonl}}")
    assert container.run("arpwarden check >/dev/null; stat -c %U /var/log/arpwarden/other.jsonl") == "arpwarden"
    container.write_file(override, "responders: {log: {path: /var/log/elsewhere.jsonl}}")
    assert "Read-only file system" in container.run_unchecked("arpwarden check").stderr
    container.write_file(override, "responders: {webhook: {url: 'https://192.0.2.20/', secret: {credential: key}}}")
    container.run("mkdir -pm 700 /etc/credstore; head -c 24 /dev/urandom | base64 > /etc/credstore/key")
    assert container.run_unchecked("arpwarden check").returncode == 2
    append_to_drop_in(container, "LoadCredential=key:/etc/credstore/key")
    container.run("arpwarden check")
    container.get_path(override).chmod(0o600)
    assert "test.yaml: Permission denied" in container.run_unchecked("arpwarden check").stderr
    container.get_path(override).unlink()
    assert "is the service's" in container.run_unchecked("arpwarden run").stderr


def test_invalid_configuration_fails_reload_and_keeps_agent_running(container):
    main_pid = container.get_unit_property("MainPID")
    container.write_file("/etc/arpwarden/config.d/ward.yaml", "sensr: ward-4")
    assert container.run_unchecked("systemctl reload arpwarden").returncode
    assert "did you mean 'sensor'" in container.run_unchecked("arpwarden pinning on").stderr
    assert container.run("ls /etc/arpwarden/config.d") == "ward.yaml"
    assert container.get_unit_property("MainPID") == main_pid


def test_reload_applies_site_settings_plugin_and_model(container, lab):
    main_pid = container.get_unit_property("MainPID")
    container.write_file("/srv/bell.py", SITE_PLUGIN)
    container.run("arpwarden plugins add /srv/bell.py")
    container.run("cp /usr/lib/arpwarden/arpwarden_plugins/detectors/claims.onnx /etc/arpwarden/site.onnx")
    container.run("echo 'quiet_seconds: 900' >> /etc/arpwarden/config.yaml")
    settings = {
        "sensor": "ward-4",
        "inventory": [{"ip": lab.monitor.address, "mac": lab.monitor.mac}],
        "detectors": {"forest": {"model": "site.onnx"}},
        "responders": {"bell": {}},
        "health": {"metrics_file": "/run/arpwarden/arpwarden.prom", "metrics_port": 9742},
    }
    container.write_file("/etc/arpwarden/config.d/ward.yaml", json.dumps(settings))
    container.run("arpwarden check; systemctl reload arpwarden")
    assert json.loads(container.run("arpwarden status --json"))["sensor"] == "ward-4"
    assert container.get_unit_property("MainPID") == main_pid
    as_unprivileged_user = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
    wait_until(lambda: "127.0.0.1:9742" in lab.gateway.run("ss", "-Hltn"))
    wait_until(
        lambda: (
            "arpwarden_packets"
            in container.run_unchecked(f"{as_unprivileged_user} cat /run/arpwarden/arpwarden.prom").stdout
        )
    )


def test_pinning_on_grants_capability_and_pins(container, lab):
    append_to_drop_in(container, "WatchdogSec=10", "RestartSec=1")  # shortens the following tests
    # The inventory that the previous test added has closed the first incident.
    fields = {"ip": lab.monitor.address, "owner_trust": "inventory"}
    incident_id = wait_until(lambda: container.get_events(**fields), 60)[-1]["incident"]
    container.run("arpwarden pinning on")
    wait_until(lambda: is_pinned(lab), 60)
    assert wait_until(lambda: container.get_events(actor="arp_pin"))[0]["incident"] == incident_id
    assert get_capability_sets(container) == {CAP_NET_RAW | CAP_NET_ADMIN}
    assert get_exposure(container) <= 2.0
    wait_until(lambda: f"bell: spoof {lab.laptop.mac}" in container.read_journal(), 60)


def test_killed_agent_leaves_no_pin_despite_invalid_configuration(container, lab):
    container.write_file("/etc/arpwarden/config.d/broken.yaml", "state_dir: [")
    container.run("systemctl kill --signal=KILL arpwarden")
    wait_until(lambda: get_static_entries(lab) == {}, 60)
    container.get_path("/etc/arpwarden/config.d/broken.yaml").unlink()
    wait_until(lambda: is_pinned(lab), 90)


def test_watchdog_restarts_frozen_agent(container, lab):
    frozen_pid = container.get_unit_property("MainPID")
    container.run("systemctl kill --signal=STOP arpwarden")
    wait_until(lambda: container.get_unit_property("MainPID") not in (frozen_pid, "0") and is_pinned(lab), 90)
    assert "Watchdog timeout" in container.read_journal()
    assert re.search(r'agent.py", line \d+ in run', container.read_journal())


def test_logging_continues_after_rotation(container):
    container.run("logrotate --force /etc/logrotate.d/arpwarden; systemctl reload arpwarden")
    wait_until(lambda: container.get_events(actor="arpwarden reload"))
    assert "spoof" in container.get_path("/var/log/arpwarden/events.jsonl.1").read_text()


def test_upgrade_keeps_configuration_state_and_plugins(container, lab):
    container.run("arpwarden accept 192.0.2.77 00:00:5e:00:53:4d")
    main_pid = container.get_unit_property("MainPID")
    container.run(f"{INSTALL_COMMAND} /srv/later.deb")
    assert container.get_unit_property("MainPID") not in (main_pid, "0")
    status = json.loads(container.run("arpwarden status --json"))
    assert status["sensor"] == "ward-4"
    assert "bell" in str(status["responders"])
    assert re.search("192.0.2.77 .* accepted", container.run("arpwarden devices"))
    assert "quiet_seconds: 900" in container.get_path("/etc/arpwarden/config.yaml").read_text()
    wait_until(lambda: is_pinned(lab), 60)


def test_rollback_does_not_modify_state_from_newer_release(container, lab):
    container.run(f"systemctl stop arpwarden; cp -a {STATE_PATH} /srv")
    with closing(sqlite3.connect(container.get_path(STATE_PATH))) as state:
        state.execute("PRAGMA user_version = 99")
    newer_state = container.get_path(STATE_PATH).read_bytes()
    assert "did not start" in container.run(f"{INSTALL_COMMAND} /srv/this.deb 2>&1")
    assert "written by a newer release" in container.read_journal()
    container.run("systemctl stop arpwarden")
    assert container.get_path(STATE_PATH).read_bytes() == newer_state
    container.run(f"cp -a /srv/state.db {STATE_PATH}; systemctl start arpwarden")
    assert re.search("192.0.2.77 .* accepted", container.run("arpwarden devices"))


def test_pinning_off_removes_pins_and_capability(container, lab):
    wait_until(lambda: is_pinned(lab), 60)
    container.run("arpwarden pinning off")
    assert get_static_entries(lab) == {}
    assert get_capability_sets(container) == {CAP_NET_RAW}


def test_one_command_enables_containment_on_a_bridge(container, lab):
    require_programs("nft")
    lab.gateway.add_bridge()
    container.run("arpwarden pinning on bridge_filter arp_restore")
    lab.station.ping(lab.gateway.address)
    lab.laptop.send(wire.build_request(lab.laptop.mac, lab.monitor.address, lab.station.address))
    for actor, outcome in (("bridge_filter", "Dropping"), ("arp_restore", "Sending")):
        wait_until(lambda actor=actor, outcome=outcome: outcome in str(container.get_events(actor=actor)), 60)
    assert "arpwarden_" in lab.gateway.run("nft", "list", "tables")
    assert get_exposure(container) <= 2.0

    main_pid = container.get_unit_property("MainPID")
    container.run("arpwarden pinning dry-run arp_restore")
    assert container.get_unit_property("MainPID") == main_pid
    assert "is not an actor" in container.run_unchecked("arpwarden pinning on log").stderr
    container.run("arpwarden pinning off bridge_filter arp_restore")
    assert lab.gateway.run("nft", "list", "tables") == ""
    assert get_capability_sets(container) == {CAP_NET_RAW}


def test_removal_leaves_no_pin_and_keeps_state(container, lab):
    container.run("arpwarden pinning on")
    wait_until(lambda: is_pinned(lab), 60)
    container.run("apt-get remove -y arpwarden")
    assert get_static_entries(lab) == {}
    assert container.get_unit_property("ActiveState") == "inactive"
    assert not container.get_path("/usr/lib/arpwarden").exists()
    assert container.get_path(STATE_PATH).exists()


def test_purge_leaves_only_site_files(container):
    container.run("apt-get purge -y arpwarden")
    remaining_files = container.run("find /etc /var/lib /var/log /usr/lib /usr/share -path '*arpwarden*' ! -type d")
    assert sorted(remaining_files.split()) == ["/etc/arpwarden/config.d/ward.yaml", "/etc/arpwarden/site.onnx"]
    assert container.run("find /usr/local/lib/arpwarden/plugins -name '*bell.py'")
