"""From labelled captures, through flows, to `anomaly` incidents in a replay and in the live agent."""

import json
import struct
import subprocess
import sys
from importlib.util import find_spec
from random import Random

import pytest

from arpwarden import InputError
from arpwarden.cli import main
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from lab.agent import wait_until
from tests.support.environment import require
from tests.support.wire import (
    ATTACK,
    GATEWAY,
    GATEWAY_IP,
    LAPTOP,
    LAPTOP_IP,
    MONITOR,
    MONITOR_IP,
    build_packet,
    build_pcap,
    merge_timelines,
)

FIN = 1
SYN = 2
RST = 4
PUSH = 8
ACK = 16
AT_GATEWAY = (GATEWAY, GATEWAY_IP)
AT_LAPTOP = (LAPTOP, LAPTOP_IP)
AT_MONITOR = (MONITOR, MONITOR_IP)


def build_conversation(random, start, client, server, steps):
    """Each step is whether the client sends it, its flags, and the size of its payload."""
    ports = random.randrange(30000, 60000), random.randrange(1, 1024)
    for is_forward, flags, size in steps:
        (source, target), port_pair = ((client, server), ports) if is_forward else ((server, client), ports[::-1])
        segment = struct.pack("!HH8xBB6x", *port_pair, 0x50, flags) + bytes(size)
        start += 10 ** random.uniform(-5, -2)
        yield start, build_packet(source[0], target[0], source[1], target[1], protocol=6, body=segment)


def build_traffic(seed, targets=(AT_GATEWAY,)):
    """The monitor uploads readings, while the laptop scans the targets' ports."""
    random = Random(seed)
    timelines = []
    for second in range(100):
        data = [(True, PUSH | ACK, random.randrange(50, 900)), (False, ACK, 0)] * random.randrange(1, 4)
        steps = [(True, SYN, 0), (False, SYN | ACK, 0), *data, (True, FIN | ACK, 0), (False, FIN | ACK, 0)]
        timelines.append(build_conversation(random, second, AT_MONITOR, AT_GATEWAY, steps))
        for target in targets:
            timelines.append(
                build_conversation(random, second, AT_LAPTOP, target, [(True, SYN, 0), (False, RST | ACK, 0)])
            )
    return merge_timelines(*timelines)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scans")
    for seed in range(4):
        (directory / f"{seed}.pcap").write_bytes(build_pcap(build_traffic(seed)))
    labels = [{"file": f"{seed}.pcap", "kind": "attack", "attacker_macs": [LAPTOP.upper()]} for seed in range(4)]
    (directory / "labels.json").write_text(json.dumps(labels))
    return directory


@pytest.fixture(scope="module")
def forest(directory):
    assert main(["train", str(directory), "--extractor", "flows", "-o", str(directory / "forest.onnx")]) == 0
    return directory / "forest.onnx"


@pytest.fixture(scope="module")
def network(directory):
    require(find_spec("torch"), "PyTorch")
    assert main(["train", str(directory), "--method", "rclnet", "-o", str(directory / "rclnet.onnx")]) == 0
    return directory / "rclnet.onnx"


def build_config(model, extra_settings=""):
    return f"{{detectors: {{forest: , flow_forest: {{model: {model}}}}}, {extra_settings}}}"


def test_scan_is_one_anomaly_for_each_pair_of_hosts(replay, forest):
    result = replay(merge_timelines(build_traffic(9, [AT_GATEWAY, AT_MONITOR]), ATTACK), config=build_config(forest))
    scans = {item["hosts"][1]: item for item in result.get_incidents("anomaly") if item["hosts"][0] == LAPTOP_IP}
    assert sorted(scans) == [GATEWAY_IP, MONITOR_IP]
    assert "highest of 100 scores" in scans[GATEWAY_IP]["reasons"][1]
    assert [item["event"] for item in result.get_events("anomaly") if LAPTOP_IP in item["hosts"]] == [
        *["open"] * 2,
        *["close"] * 2,
    ]
    assert result.summary["incidents"]["spoof"] == 1
    benign_result = replay(build_traffic(9, []), config=build_config(forest))
    assert benign_result.get_events("anomaly") == []
    assert benign_result.summary["rows"] == 100


def test_events_do_not_depend_on_batch_boundaries(replay, forest):
    capture = merge_timelines(build_traffic(9)[:150], build_traffic(9)[400:500], ATTACK)
    configs = (
        build_config(forest, f"quiet_seconds: 3, source: {{plugin: pcap, batch_bytes: {n}}}") for n in (700, 1 << 20)
    )
    small, whole = (replay(capture, config=config) for config in configs)
    assert small.out == whole.out
    assert len(whole.get_incidents("anomaly")) >= 2


def test_failing_detector_is_reported_while_others_continue(forest, tmp_path):
    (tmp_path / "a.pcap").write_bytes(build_pcap(merge_timelines(build_traffic(9)[:50], ATTACK)))
    detectors = [
        PluginConfig("detector", "forest").start(),
        PluginConfig("detector", "forest", {"model": str(forest)}).start(),
    ]
    detectors[1].score = lambda features: 1 / 0
    faults = {}
    pipeline = Pipeline(load_config(None), detectors)
    pipeline.faults.warn = faults.__setitem__
    source = PluginConfig("source", "pcap").start()
    events = pipeline.replay(source, [str(tmp_path / "a.pcap")], print, bool)
    assert "spoof" in {event.kind for event in events}
    assert "ZeroDivisionError" in faults[f"detector {detectors[1].model}"]
    with pytest.raises(InputError, match="failed on some traffic: ZeroDivisionError"):
        list(Pipeline(load_config(None), detectors).replay(source, [str(tmp_path / "a.pcap")], print, bool))


def test_evaluate_labels_flows_by_attacker_mac(run, forest, directory):
    test = run("evaluate", forest, directory, "--json").summary["test"]
    assert test["attacks"] == 400
    assert test["honest"] == 400
    assert test["f1"] == 1


def test_rclnet_runs_without_pytorch_and_reports_unchecked_kinds(network, tmp_path):
    (tmp_path / "a.pcap").write_bytes(build_pcap(merge_timelines(build_traffic(9), ATTACK)))
    (tmp_path / "a.yaml").write_text(f"detectors: {{rclnet: {{model: {network}}}}}")
    script = "import sys; sys.modules.update(torch=None, sklearn=None); import arpwarden.cli as cli; cli.main()"
    out = subprocess.check_output(
        [sys.executable, "-c", script, "replay", "a.pcap", "--config", "a.yaml"], cwd=tmp_path
    )
    expected = (
        f"between {LAPTOP_IP} and {GATEWAY_IP}",
        "Not checked: ARP spoofing (no detector scores claims)",
        "CONFLICT",
    )
    assert [item for item in expected if item not in out.decode()] == []


def test_live_agent_raises_anomaly_on_real_scan(lab, start_agent, forest, network):
    agent = start_agent(
        responders={},
        detectors={"forest": None, "flow_forest": {"model": str(forest)}, "rclnet": {"model": str(network)}},
    )
    scan = f"import socket\nfor port in range(1, 40): socket.socket().connect_ex(('{lab.gateway.address}', port))"
    lab.laptop.run(sys.executable, "-c", scan)
    wait_until(lambda: agent.get_events(kind="anomaly"))  # on a quiet wire, so by the clock alone
    assert agent.stop() == 0
    hosts = [lab.laptop.address, lab.gateway.address]
    assert [(item["event"], item["hosts"]) for item in agent.get_events(kind="anomaly")] == [
        ("open", hosts),
        ("close", hosts),
    ]
