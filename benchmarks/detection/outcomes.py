"""Runs each detection tool on one simulated network, and compares its output with the label."""

import re
import subprocess
import tempfile
from bisect import bisect_right
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from arpwarden import SECOND, Column, Detector
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from arpwarden_training.data.claim_dataset import get_feature_directions
from arpwarden_training.data.extraction import read_frames
from arpwarden_training.data.labels import Label, LabelledCapture

SECONDS_PER_DAY = 86_400


class Outcome(NamedTuple):
    is_identified: bool  # the attacker is given as the suspect
    is_reported: bool  # some incident has the spoofed address or the attacker
    false_alarms: int  # reports whose suspect is not an attacker
    incident_count: int = 0  # above the severity `info`
    frames_to_identify: int | None = None  # spoofed frames
    days: float = 0  # the duration of the capture


class RuleBaseline(Detector):
    """The best terms from a search on the training networks. It uses the forest's features and the same pipeline."""

    extractor = "claims"
    threshold = 0.5
    model = "rule"
    features = tuple(get_feature_directions())

    def score(self, features: Column) -> Column:
        claim = SimpleNamespace(**dict(zip(self.features, features.T, strict=True)))
        is_frequent_new_claim = (claim.gap_mean > 0.3) & (claim.gap_mean < 3) & (claim.competitor_seniority > 2)
        is_spoofed = (
            ((claim.forgery_with_own_address >= 6) & (claim.sends_ip_packets == 0) & (claim.solicited_reply_count == 0))
            | ((claim.forgery_with_own_address >= 2) & (claim.unsolicited_reply_ratio > 0.9))
            | ((claim.forgery_signal_count >= 4) & (claim.forwarding_signal_count > 0))
            | (
                ((claim.unsolicited_lead_over_competitor >= 4) | (claim.unprompted_against_older_holder >= 10))
                & is_frequent_new_claim
            )
        )
        return is_spoofed.astype(float)


@cache
def load_forest(model_path: Path | None) -> Detector:
    return PluginConfig("detector", "forest", model_path and {"model": str(model_path)}).start()


def evaluate_network(capture: LabelledCapture, model_path: Path | None, include_peers: bool) -> dict[str, Outcome]:
    """Return the outcomes by tool name."""
    label = capture.label
    outcomes = {"forest": evaluate_detector(label, capture.path, load_forest(model_path))}
    if include_peers:
        outcomes["short rule"] = evaluate_detector(label, capture.path, RuleBaseline())
        outcomes["arpwatch"] = evaluate_suspects(label, run_arpwatch(capture.path))
        outcomes["tshark"] = evaluate_suspects(label, run_tshark(capture.path))
    return outcomes


def evaluate_detector(label: Label, capture_path: Path, detector: Detector) -> Outcome:
    pipeline = Pipeline(load_config(None), [detector])
    events = [event for event in pipeline.run(read_frames(capture_path)) if event.kind != "new_device"]
    spoofs = [event for event in events if event.kind == "spoof"]
    correct = [
        event
        for event in spoofs
        if event.suspect_mac in label.attacker_macs and (event.ip in label.spoofed_ips or not label.spoofed_ips)
    ]
    return Outcome(
        is_identified=bool(correct),
        is_reported=any(event.ip in label.spoofed_ips or event.suspect_mac in label.attacker_macs for event in events),
        false_alarms=len({event.incident for event in spoofs if event.suspect_mac not in label.attacker_macs}),
        incident_count=len({event.incident for event in events if event.severity != "info"}),
        frames_to_identify=bisect_right(label.forged_frames, correct[0].frame) if correct else None,
        days=pipeline.decoder.clock.now / SECOND / SECONDS_PER_DAY,
    )


def evaluate_suspects(label: Label, suspect_macs: set[str]) -> Outcome:
    """For a tool that can report either side of a conflict, the attacker is identified if no other MAC is reported."""
    false_suspects = suspect_macs - set(label.attacker_macs)
    return Outcome(
        is_identified=bool(suspect_macs) and not false_suspects,
        is_reported=bool(suspect_macs),
        false_alarms=len(false_suspects),
    )


def run_arpwatch(capture_path: Path) -> set[str]:
    """Return the new MAC of each reported change. arpwatch queries DNS, so it runs without a network."""
    with tempfile.TemporaryDirectory() as directory:
        state_path = Path(directory, "arp.dat")
        state_path.touch()
        command = "unshare", "-n", "arpwatch", "-d", "-N", "-a", "-f", state_path, "-r", capture_path.resolve()
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    changes = [report for report in output.split("Subject: ") if report.startswith(("changed ethernet", "flip flop"))]
    macs = [re.findall(r"ethernet address: (\S+)", report)[0] for report in changes]
    return {":".join(octet.zfill(2) for octet in mac.split(":")) for mac in macs}


def run_tshark(capture_path: Path) -> set[str]:
    """Return the sender MAC of each frame that tshark marks as a duplicate address."""
    options = "-Y", "arp.duplicate-address-detected", "-T", "fields", "-e", "arp.src.hw_mac"
    output = subprocess.run(["tshark", "-n", "-r", str(capture_path), *options], capture_output=True, text=True).stdout
    return set(output.split())
