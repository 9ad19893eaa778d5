"""`arpwarden train` on a site's benign captures."""

import gzip
import json

import pytest

from arpwarden.model import Model
from tests.support import wire
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP

SIMULATED_NETWORK_COUNT = 24
TRAIN_OPTIONS = "-o", "site.onnx", "--networks", SIMULATED_NETWORK_COUNT
BENIGN_TRAFFIC = [
    (time + 60 * minute, frame) for minute in range(8) for time, frame in wire.build_benign_traffic(until=30)
]


@pytest.fixture(autouse=True)
def capture_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("arpwarden_training.site.dataset.TOTAL_ATTACKS", 24)
    directory = tmp_path / "ward"
    directory.mkdir()
    (directory / "monday.pcap").write_bytes(wire.build_pcap(BENIGN_TRAFFIC))
    return directory


def test_new_model_is_compared_with_shipped_model(run, replay, tmp_path):
    (report,) = run("train", "ward/monday.pcap", *TRAIN_OPTIONS, "--json").lines
    site = report["site"]
    new = site["held_out"]["new"]
    shipped = site["held_out"]["shipped"]
    assert site["split"] == "by time"
    assert site["suspects"] == []
    assert new["threshold"] == Model(tmp_path / "site.onnx").card.threshold
    assert new["attacks"] == shipped["attacks"]
    assert new["honest"] == shipped["honest"]
    assert new["attacks"] > new["misses"]
    higher_f1 = "new" if new["f1"] > shipped["f1"] else "shipped"
    assert site["held_out"]["better"] == ("neither" if new["f1"] == shipped["f1"] else higher_f1)
    assert report["test"]["attacks"] == new["attacks"] + site["other_networks"]["new"]["attacks"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["monday.pcap", "site.onnx", "ward"]
    assert replay(BENIGN_TRAFFIC, config="detectors: {forest: {model: site.onnx}}").get_incidents("spoof") == []


def test_spoof_in_benign_capture_is_reported_but_model_stores_no_address(run, capture_directory, tmp_path):
    attacked_capture = wire.build_pcap(wire.merge_timelines(BENIGN_TRAFFIC, wire.build_poisoning()))
    (capture_directory / "Tuesday.PCAP.gz").write_bytes(gzip.compress(attacked_capture))
    (capture_directory / "._monday.pcap").write_bytes(b"macOS resource fork")
    output = run("train", capture_directory, *TRAIN_OPTIONS).out
    assert "On the site's data that was held out by time, " in output
    (warning,) = (line for line in output.splitlines() if line.startswith("WARNING"))
    for expected in ("Tuesday.PCAP.gz", LAPTOP, GATEWAY_IP):
        assert expected in warning
    model_content = (tmp_path / "site.onnx").read_bytes()
    for identifier in (LAPTOP, MONITOR, GATEWAY, GATEWAY_IP, MONITOR_IP, "Tuesday"):
        assert identifier.encode() not in model_content


def test_labelled_directory_with_few_attacks_is_site_data_split_by_capture(run, capture_directory):
    labels = [{"file": f"{day}.pcap", "kind": "benign"} for day in range(7)]
    for label in labels:
        (capture_directory / label["file"]).write_bytes(wire.build_pcap(BENIGN_TRAFFIC))
    (capture_directory / "drill.pcap").write_bytes(wire.build_pcap(wire.ATTACK))
    labels.append({"file": "drill.pcap", "kind": "spoof", "attacker_macs": [LAPTOP]})
    (capture_directory / "labels.json").write_text(json.dumps(labels))
    (report,) = run("train", capture_directory, *TRAIN_OPTIONS, "--json").lines
    assert report["site"]["split"] == "by capture"
    assert report["site"]["suspects"] == []
    assert sum(report["captures"].values()) == SIMULATED_NETWORK_COUNT + len(labels)
    result = run("train", capture_directory, capture_directory / "drill.pcap", *TRAIN_OPTIONS)
    result.assert_usage_error("drill.pcap", "labelled as an attack")


@pytest.mark.parametrize(
    ("content", "arguments", "expected_error"),
    [
        (wire.build_pcap(BENIGN_TRAFFIC[:1]), (), "too short"),
        (wire.build_pcap([]), (), "too short"),
        (b"This is text, not a capture.", (), "not a pcap"),
        (None, ("--networks", 3), "--networks must be"),
        (None, ("--extractor", "flows"), "without labels"),
        (None, ("-o", "ward/monday.pcap"), "overwrite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_site_input_is_rejected(run, capture_directory, content, arguments, expected_error):
    if content:
        (capture_directory / "monday.pcap").write_bytes(content)
    run("train", capture_directory, *TRAIN_OPTIONS, *arguments).assert_usage_error(expected_error)


def test_directory_with_captures_and_tables_is_rejected(run, capture_directory):
    (capture_directory / "labels.csv").write_text("file,kind\nmonday.pcap,spoof\n")
    run("train", capture_directory, *TRAIN_OPTIONS).assert_usage_error("both captures and tables")
