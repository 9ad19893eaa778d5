"""Captures from third-party networks. They are not part of the repository; see `require_public_data`."""

import json

import pytest

from tests.support.environment import require_public_data

MAX_MISSED_ATTACKS = 1


@pytest.fixture(scope="module")
def labels():
    directory = require_public_data("captures")
    entries = json.loads((directory / "labels.json").read_text())
    assert entries
    return [entry | {"path": directory / entry["file"]} for entry in entries]


def test_counts_match_labels_and_no_benign_host_is_a_suspect(run, labels, subtests):
    for label in labels:
        with subtests.test(label["file"]):
            result = run("replay", "--json", label["path"])
            if "Frame Relay" in label["note"]:
                result.assert_usage_error("Frame Relay")
                continue
            assert result.summary["packets"] == label["packets"]
            assert result.summary["arp_packets"] == label["arp_packets"]
            if not label.get("undecidable"):
                suspects = {event["suspect_mac"] for event in result.get_events("spoof")}
                assert suspects <= set(label.get("attacker_macs", ()))


def test_spoofed_addresses_are_detected(run, labels):
    missed_files = []
    for label in labels:
        if label["kind"] == "spoof" and not label.get("undecidable"):
            detected_ips = {event["ip"] for event in run("replay", "--json", label["path"]).get_events("spoof")}
            if detected_ips.isdisjoint(label["spoofed_ips"]):
                missed_files.append(label["file"])
    assert len(missed_files) <= MAX_MISSED_ATTACKS, missed_files
