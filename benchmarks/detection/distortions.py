"""Verdicts on directories of labelled real captures, as they are and with each distortion that sensors introduce."""

import argparse
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec import json

from arpwarden import mac_text
from arpwarden.decode import Decoder
from arpwarden_training.data.extraction import decode_batches, read_frames
from arpwarden_training.data.labels import Label
from arpwarden_training.parallel import run_jobs
from benchmarks.detection.outcomes import evaluate_detector, load_forest

CLOCK_OFFSET_SECONDS = "0.7"
RESOLUTION_FILTER = "arp || icmpv6.type in {133..137}"

Distortion = Callable[[Path, Label, Path], None]  # reads the first path and writes the second


def run_tool(*arguments: str | Path) -> None:
    subprocess.run(arguments, check=True, capture_output=True)


def filter_frames(source: Path, display_filter: str, target: Path) -> None:
    run_tool("tshark", "-nr", source, "-Y", display_filter, "-w", target)


def build_sender_filter(source: Path, label: Label) -> str:
    """Return a display filter for the frames of the busiest host that is not an attacker."""
    counts: Counter[str] = Counter()
    for packets in decode_batches(read_frames(source, log_warnings=False), Decoder(), str(source)):
        counts.update(map(mac_text, packets.src_mac.tolist()))
    macs = [mac for mac, _ in counts.most_common() if mac not in label.attacker_macs]
    return f"eth.src == {macs[0]}" if macs else "frame.number == 0"


def merge_with_offset(first: Path, second: Path, offset: str, target: Path) -> None:
    shifted = target.with_suffix(".shifted")
    run_tool("editcap", "-t", offset, second, shifted)
    run_tool("mergecap", "-w", target, first, shifted)


def split_between_sensors(source: Path, label: Label, target: Path) -> None:
    sender_filter = build_sender_filter(source, label)
    filter_frames(source, sender_filter, target.with_suffix(".sent"))
    filter_frames(source, f"!({sender_filter})", target.with_suffix(".others"))
    merge_with_offset(target.with_suffix(".others"), target.with_suffix(".sent"), CLOCK_OFFSET_SECONDS, target)


def truncate_timestamps(source: Path, _label: Label, target: Path) -> None:
    """Write a pcap file, and set the microseconds of each record header to zero."""
    run_tool("editcap", "-F", "pcap", source, target)
    content = bytearray(target.read_bytes())
    offset = 24
    while offset < len(content):
        content[offset + 4 : offset + 8] = bytes(4)
        offset += 16 + int.from_bytes(content[offset + 8 : offset + 12], "little")
    target.write_bytes(content)


DISTORTIONS: dict[str, Distortion] = {
    "none": lambda source, _, target: target.symlink_to(source.resolve()),
    "duplicates": lambda source, _, target: merge_with_offset(source, source, "0.00002", target),
    "overlapping_sensors": lambda source, _, target: merge_with_offset(source, source, CLOCK_OFFSET_SECONDS, target),
    "split_sensors": split_between_sensors,
    "whole_seconds": truncate_timestamps,
    "arp_only": lambda source, _, target: filter_frames(source, RESOLUTION_FILTER, target),
    "one_direction": lambda source, label, target: filter_frames(
        source, f"!({build_sender_filter(source, label)})", target
    ),
}


def get_verdict(directory: Path, label: Label, distortion: str, cache_directory: Path, model_path: Path | None) -> str:
    target = cache_directory / distortion / directory.name / f"{label.file}.capture"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            DISTORTIONS[distortion](directory / label.file, label, target)
        except subprocess.CalledProcessError:  # such as several link types, which pcap cannot hold
            target.unlink(missing_ok=True)
            return "not converted"
    outcome = evaluate_detector(label, target, load_forest(model_path))
    if outcome.false_alarms:
        return "false suspect"
    if label.kind != "spoof":
        return "quiet"
    return "identified" if outcome.is_identified else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="each has a labels.json")
    parser.add_argument("--cache-directory", type=Path, default=Path("build/distorted"))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--distortions", nargs="+", choices=DISTORTIONS, default=list(DISTORTIONS))
    args = parser.parse_args()
    captures = [
        (directory, label)
        for directory in args.directories
        for label in json.decode((directory / "labels.json").read_bytes(), type=list[Label])
        if label.kind not in ("format", "attack") and not label.undecidable
    ]
    for distortion in args.distortions:
        jobs = [(directory, label, distortion, args.cache_directory, args.model) for directory, label in captures]
        verdicts = run_jobs(get_verdict, jobs, distortion)
        print(f"{distortion}:", ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(verdicts).items())))
        for (_, label), verdict in zip(captures, verdicts, strict=True):
            if verdict not in ("quiet", "identified"):
                print(f"  {verdict}: {label.file}", flush=True)


if __name__ == "__main__":
    main()
