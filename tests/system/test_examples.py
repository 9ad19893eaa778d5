"""The example plugins, installed from their directories, against Mosquitto on loopback and a bridge in namespaces."""

import gc
import json
import runpy
import signal
import subprocess
from contextlib import ExitStack

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from arpwarden import Context, testing
from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.certificates import write_certificates, write_openssl_certificates
from tests.support.environment import COMMAND, ROOT, Result, require_programs
from tests.support.responders import find_free_port, is_port_open

EXAMPLES = ROOT / "plugins/examples"
PASSWORD = "correct horse"


def run_arpwarden(*arguments):
    process = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    return Result(process.returncode, process.stdout, process.stderr)


@pytest.fixture(scope="module", autouse=True)
def install_examples(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARPWARDEN_PLUGINS", str(tmp_path_factory.mktemp("plugins")))
        assert run_arpwarden("plugins", "add", EXAMPLES / "mqtt", EXAMPLES / "nftables").status == 0
        yield


@pytest.fixture
def replay_attack(tmp_path):
    def replay_attack(name, inventory=(), **options):
        (tmp_path / "attack.pcap").write_bytes(testing.pcap(testing.spoofing()))
        settings = {"sensor": "icu/+", "responders": {name: options}, "inventory": inventory}
        (tmp_path / "site.yaml").write_text(json.dumps(settings))
        return run_arpwarden(
            "replay", tmp_path / "attack.pcap", "--json", "--respond", name, "--config", tmp_path / "site.yaml"
        )

    return replay_attack


class Broker(ExitStack):
    """Mosquitto with one anonymous cleartext listener, and one that requires TLS and a password."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.plain_port = find_free_port()
        self.tls_port = find_free_port()
        self.messages = []
        write_certificates(directory)
        write_openssl_certificates(directory)
        subprocess.run(["mosquitto_passwd", "-c", "-b", directory / "passwords", "ward", PASSWORD], check=True)
        (directory / "password").write_text(PASSWORD + "\r\n")
        (directory / "mosquitto.conf").write_text(
            f"user root\nper_listener_settings true\npersistence true\npersistence_location {directory}/\n"
            f"listener {self.tls_port} 127.0.0.1\npassword_file passwords\ncertfile server.pem\nkeyfile server.key\n"
            f"listener {self.plain_port} 127.0.0.1\nallow_anonymous true\n"
        )
        self.login = {"host": "127.0.0.1", "port": self.tls_port, "username": "ward", "password_file": "password"}

    def start(self):
        """Start the broker and a subscriber whose session persists across restarts."""
        process = self.enter_context(subprocess.Popen(["mosquitto", "-c", "mosquitto.conf"], cwd=self.directory))
        self.callback(process.terminate)
        wait_until(lambda: is_port_open(self.plain_port), description="Mosquitto to listen")
        subscriber = Client(CallbackAPIVersion.VERSION2, "reader", clean_session=False)
        subscribed = []
        subscriber.on_message = lambda _, __, message: self.messages.append(message)
        subscriber.on_subscribe = lambda *_: subscribed.append(True)
        subscriber.connect("127.0.0.1", self.plain_port)
        subscriber.subscribe("#", qos=1)
        subscriber.loop_start()
        self.callback(subscriber.loop_stop)
        self.callback(subscriber.disconnect)
        wait_until(lambda: subscribed)

    def wait_for_events(self, count):
        wait_until(lambda: len(self.messages) >= count)
        return [json.loads(message.payload) for message in self.messages]


@pytest.fixture
def broker(tmp_path):
    require_programs("mosquitto", "mosquitto_passwd", "openssl")
    with Broker(tmp_path) as broker:
        broker.start()
        yield broker


@pytest.fixture
def start_publisher(broker):
    """Runs the responder in this process, so that a test can call it directly and override its constants."""
    module = runpy.run_path(EXAMPLES / "mqtt/arpwarden_mqtt.py")
    warnings = []

    def start_publisher(options, **constants):
        module["MqttResponder"].close.__globals__.update(constants)
        responder = module["MqttResponder"](module["MqttOptions"](**{"host": "127.0.0.1"} | options))
        responder.start(Context("test", None, warnings.append))
        return responder, warnings

    return start_publisher


def test_mqtt_publishes_every_event_over_tls(broker, replay_attack):
    result = replay_attack("mqtt", **broker.login, ca_file="ca.pem")
    assert result.status == 0
    assert result.err == ""
    assert broker.wait_for_events(len(result.lines) - 1) == result.lines[:-1]
    assert broker.messages[-1].topic == "arpwarden/icu__/spoof"


@pytest.mark.parametrize(
    ("ca_file", "password", "cause"),
    [("untrusted_ca.pem", PASSWORD, "CERTIFICATE_VERIFY_FAILED"), ("ca.pem", "wrong horse", "Not authorized")],
)
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket")  # paho-mqtt leaves it open if the handshake fails
def test_mqtt_reports_cause_of_delivery_failure(broker, start_publisher, tmp_path, ca_file, password, cause):
    (tmp_path / "password").write_text(password)
    files = {"ca_file": tmp_path / ca_file, "password_file": tmp_path / "password"}
    responder, warnings = start_publisher(broker.login | files, ACK_TIMEOUT_SECONDS=0)
    responder.handle(testing.event())
    assert cause in wait_until(lambda: warnings)[0]
    with pytest.raises(ConnectionError, match="1 events did not reach"):
        responder.close()
    assert "horse" not in str(warnings)
    assert broker.messages == []
    gc.collect()  # while the warning is filtered


def test_mqtt_queues_bounded_number_of_events_during_outage(broker, start_publisher):
    responder, warnings = start_publisher(
        {"port": broker.plain_port, "tls": False}, MAX_QUEUED_EVENTS=30, ACK_TIMEOUT_SECONDS=20
    )
    wait_until(responder._client.is_connected)
    broker.close()
    wait_until(lambda: warnings)
    for frame in range(30):
        responder.handle(testing.event(frame=frame))
    with pytest.raises(ConnectionError, match="dropped"):
        responder.handle(testing.event())
    broker.start()
    responder.close()
    assert [event["frame"] for event in broker.wait_for_events(30)] == list(range(30))


def test_mqtt_delivers_burst_larger_than_its_queue(broker, start_publisher):
    options = {"port": broker.plain_port, "tls": False}
    responder, _ = start_publisher(options, MAX_QUEUED_EVENTS=30, ACK_TIMEOUT_SECONDS=20)
    wait_until(responder._client.is_connected)
    for frame in range(200):
        responder.handle(testing.event(frame=frame))
    responder.close()
    assert [event["frame"] for event in broker.wait_for_events(200)] == list(range(200))


def test_mqtt_reports_missing_file_before_connecting(replay_attack):
    replay_attack("mqtt", host="127.0.0.1", port=find_free_port(), ca_file="absent.pem").assert_usage_error(
        "absent.pem"
    )


def test_nftables_is_dry_run_in_replay(replay_attack):
    require_programs("nft", "bridge")
    actions = [line["action"] for line in replay_attack("nftables", bridge="ward0").lines if line["event"] == "action"]
    assert actions == [f"Dry run: would quarantine {testing.ATTACKER.mac} on ward0."]


def test_nftables_does_not_block_critical_device(replay_attack):
    require_programs("nft", "bridge")
    result = replay_attack("nftables", [testing.ATTACKER._asdict() | {"critical": True}], bridge="ward0")
    assert result.get_incidents("spoof")[0]["attribution"] == "corroborated"
    assert [line for line in result.lines if line["event"] == "action"] == []


@pytest.mark.parametrize("changes", [{"attribution": "unverified"}, {"kind": "conflict"}, {"tunnel": "VXLAN 7"}])
def test_nftables_does_not_block_uncorroborated_or_tunnelled_suspect(changes):
    require_programs("nft", "bridge")
    module = runpy.run_path(EXAMPLES / "nftables/arpwarden_nftables.py")
    actor = module["QuarantineActor"](module["QuarantineOptions"]("ward0"))
    assert actor.plan(testing.event())
    assert actor.plan(testing.event(**changes)) is None


@pytest.fixture
def start_attack(lab, tmp_path):
    """Start an agent on the switch, then let the laptop poison the station and the monitor."""
    require_programs("nft", "bridge")

    def start_attack(**options):
        responders = {"nftables": {"bridge": "bridge0"} | options}
        lab.switch.run_ip("link set bridge0 promisc on")
        agent = Agent(lab.switch, tmp_path, responders=responders).start("-i", "bridge0")
        assert "listening on" in agent.stderr
        assert lab.station.ping(lab.monitor.address) == 1
        assert lab.laptop.ping(lab.monitor.address) == 1
        assert lab.laptop.ping(lab.station.address) == 1
        lab.station.start("ping", "-n", "-i0.2", lab.monitor.address)
        pairs = (lab.monitor, lab.station), (lab.station, lab.monitor)
        spoofed_replies = [
            wire.build_reply(lab.laptop.mac, owner.address, victim.mac, victim.address) for owner, victim in pairs
        ]
        lab.laptop.send(*spoofed_replies * 8, interval_seconds=0.1)
        return agent

    return start_attack


def list_nft_rules(lab):
    return lab.switch.run("nft", "list", "ruleset")


def test_nftables_blocks_only_attacker_until_undo(lab, start_attack):
    agent = start_attack(dry_run=True)
    wait_until(lambda: agent.get_actions(f"would quarantine {lab.laptop.mac}"))
    assert list_nft_rules(lab) == ""
    assert lab.laptop.ping(lab.gateway.address) == 1

    agent.write_config({"nftables": {"bridge": "bridge0"}})
    agent.process.send_signal(signal.SIGHUP)
    (action,) = wait_until(lambda: agent.get_actions("Quarantined"))
    assert f"{lab.laptop.mac}, on port {lab.laptop.port}" in action["action"]
    for victim in (lab.station, lab.monitor):
        victim.run_ip("neigh flush all")
    assert lab.laptop.ping(lab.gateway.address) == 0
    assert lab.station.ping(lab.monitor.address) == 1

    lab.switch.run("nft", "flush", "ruleset")
    wait_until(lambda: agent.get_actions("Repaired"))
    agent.process.kill()
    agent.process.wait()
    assert lab.laptop.mac in list_nft_rules(lab)
    assert [row["state"] for row in agent.query_json("pins", "--clear")] == ["undone"]
    assert list_nft_rules(lab) == ""
    wait_until(lambda: lab.laptop.ping(lab.gateway.address))


def test_nftables_quarantine_expires_while_agent_is_frozen(lab, start_attack):
    agent = start_attack(minutes=0.05)
    wait_until(lambda: agent.get_actions("Quarantined"))
    agent.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: lab.laptop.ping(lab.gateway.address))
    finally:
        agent.process.send_signal(signal.SIGCONT)
    wait_until(lambda: agent.get_actions("Undid quarantine"))
    assert agent.get_actions("the quarantine has expired")
    assert agent.stop() == 0
    assert list_nft_rules(lab) == ""
