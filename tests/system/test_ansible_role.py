"""The Ansible role, over SSH to two minimal Debian systems with no network access."""

import json
import shutil

import pytest

from lab import Lab
from lab.agent import wait_until
from tests.support.containers import DIST, RELEASE, get_later_package, require_container_support
from tests.support.environment import require_programs
from tests.support.fleet import Fleet

pytestmark = [pytest.mark.ordered, pytest.mark.xdist_group("packages")]

SHARED = "arpwarden/shared"
WARD_4 = "arpwarden/hosts/ward-4"
LIMIT_TO_WARD_4 = "--limit", "ward-4"
CHECKSUM_FILES = "find /etc/arpwarden /usr/local/src /usr/local/lib/arpwarden -type f -exec md5sum {} + | sort"
PLUGIN = """
from arpwarden import Responder, hookimpl

class Bell(Responder):
    def start(self, context):
        print("bell version VERSION", flush=True)

    def handle(self, event):
        pass

@hookimpl
def arpwarden_responder():
    return Bell
"""


@pytest.fixture(scope="module")
def lab():
    require_container_support()
    require_programs("ansible-playbook", "ssh")
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def fleet(lab, tmp_path_factory):
    fleet = Fleet(lab, {"ward-4": lab.gateway, "ward-5": lab.add_host(2)}, tmp_path_factory.mktemp("site"))
    fleet.write_file(f"{SHARED}/config.d/site.yaml", "sensor: unnamed")
    fleet.write_file(f"{WARD_4}/config.d/site.yaml", "{sensor: ward-4, inventory: devices.csv}")
    fleet.write_file(f"{WARD_4}/devices.csv", "ip,mac,name\n192.0.2.10,00:00:5e:00:53:0a,bedside monitor\n")
    fleet.write_file(f"{WARD_4}/config.d/bell.yaml", "responders: {bell: {}}")
    fleet.write_file(f"{SHARED}/plugins/bell.py", PLUGIN.replace("VERSION", "1"))
    return fleet


@pytest.fixture
def gateway(fleet):
    return fleet.gateways["ward-4"]


def get_sensor_name(gateway):
    return json.loads(gateway.run("arpwarden status --json"))["sensor"]


def test_first_run_installs_and_configures_each_gateway(fleet, gateway):
    fleet.deploy()
    assert get_sensor_name(gateway) == "ward-4"
    assert get_sensor_name(fleet.gateways["ward-5"]) == "unnamed"
    assert "bedside monitor" in gateway.run("arpwarden devices --csv")
    assert gateway.run("stat -c '%U:%G %a' /etc/arpwarden/devices.csv") == "root:arpwarden 640"
    wait_until(lambda: "bell version 1" in gateway.read_journal())


def test_second_run_changes_nothing(fleet, gateway):
    main_pid = gateway.get_unit_property("MainPID")
    assert fleet.deploy(*LIMIT_TO_WARD_4) == {"ward-4": 0}
    assert gateway.get_unit_property("MainPID") == main_pid
    assert gateway.get_events(event="action") == []


def test_invalid_configuration_is_rolled_back_without_touching_agent(fleet, gateway):
    main_pid = gateway.get_unit_property("MainPID")
    checksums = gateway.run(CHECKSUM_FILES)
    fleet.write_file(f"{WARD_4}/config.d/name.yaml", "sensr: ward-4-east")
    fleet.write_file(f"{SHARED}/plugins/bell.py", PLUGIN.replace("VERSION", "2"))
    process = fleet.run_playbook(*LIMIT_TO_WARD_4)
    assert process.returncode == 2, process.stdout
    assert "did you mean 'sensor'" in process.stdout
    assert gateway.run(CHECKSUM_FILES) == checksums
    assert gateway.get_unit_property("MainPID") == main_pid
    assert gateway.get_events(event="action") == []


def test_upgrade_with_new_plugin_version_and_pinning(fleet, gateway, tmp_path):
    (fleet.site / WARD_4 / "config.d/name.yaml").unlink()
    shutil.copy(DIST / "install.sh", tmp_path)
    (tmp_path / f"debian-{RELEASE}").mkdir()
    shutil.copy(get_later_package(), tmp_path / f"debian-{RELEASE}")
    fleet.write_file("group_vars/gateways.yml", f"arpwarden_dist_directory: {tmp_path}\narpwarden_pinning: on\n")
    fleet.deploy(*LIMIT_TO_WARD_4)
    assert gateway.run("dpkg-query --show arpwarden") == "arpwarden\t99"
    assert "arp_pin" in gateway.run("arpwarden status")
    wait_until(lambda: "bell version 2" in gateway.read_journal())


def test_removed_files_are_deleted_with_a_reload(fleet, gateway):
    main_pid = gateway.get_unit_property("MainPID")
    gateway.write_file("/etc/arpwarden/config.d/local.yaml", "quiet_seconds: 900")
    shutil.rmtree(fleet.site / WARD_4)
    fleet.deploy(*LIMIT_TO_WARD_4)
    assert get_sensor_name(gateway) == "unnamed"
    assert gateway.run("ls /etc/arpwarden/config.d").split() == ["local.yaml", "site.yaml", "zz-pinning.yaml"]
    assert gateway.get_unit_property("MainPID") == main_pid
