"""The model card's figures: full replays of a directory from `arpwarden simulate`, against other tools."""

import argparse
from collections.abc import Sequence
from math import inf, nan
from pathlib import Path
from statistics import median

from scipy.stats import binomtest, chi2

from arpwarden_training.data.labels import Label, list_labelled_captures
from arpwarden_training.parallel import run_jobs
from arpwarden_training.simulator import PROBER_TAG
from arpwarden_training.simulator.benign_scenarios import BENIGN_SCENARIOS
from benchmarks.detection.outcomes import Outcome, evaluate_network

MIN_REPEATED_FRAMES = 5  # spoofed frames of an attack that counts as repeating
MIN_LONG_CAPTURE_DAYS = 0.25

Results = Sequence[tuple[Label, Outcome]]


def format_proportion(flags: Sequence[bool]) -> str:
    """Format the fraction of true `flags` with its 95% confidence interval."""
    count = sum(flags)
    low, high = binomtest(count, len(flags)).proportion_ci()
    return f"{count:,} of {len(flags):,}, {count / len(flags):.1%} ({low:.1%} to {high:.1%})"


def format_poisson_rate(count: int, days: float) -> str:
    """Format the rate per 100 days with its exact 95% confidence interval."""
    low = chi2.ppf(0.025, 2 * count) / 2 if count else 0
    high = chi2.ppf(0.975, 2 * (count + 1)) / 2
    scale = 100 / days
    return f"{count} in {days:.0f} days, {count * scale:.1f} in 100 days ({low * scale:.1f} to {high * scale:.1f})"


def print_summary(results: Results) -> None:
    attacks = [outcome for label, outcome in results if label.attacker_macs]
    benign = [outcome for label, outcome in results if not label.attacker_macs]
    print("  attacker identified:", format_proportion([outcome.is_identified for outcome in attacks]))
    long_attacks = [outcome for label, outcome in results if len(label.forged_frames) >= 10]
    print("  with 10 or more spoofed frames:", format_proportion([outcome.is_identified for outcome in long_attacks]))
    print("  attacks without any incident:", format_proportion([not outcome.is_reported for outcome in attacks]))
    is_unreported = [not outcome.is_reported for label, outcome in results if len(label.forged_frames) >= 3]
    print("  with 3 or more spoofed frames:", format_proportion(is_unreported))
    print("  attacks with a false suspect:", format_proportion([outcome.false_alarms > 0 for outcome in attacks]))
    print("  benign networks with a false alarm:", format_proportion([outcome.false_alarms > 0 for outcome in benign]))
    benign_days = sum(outcome.days for outcome in benign)
    if not benign_days:  # the other tools' outcomes have no further figures
        return
    print("  false spoofs:", format_poisson_rate(sum(outcome.false_alarms for outcome in benign), benign_days))
    frame_counts = [
        inf if outcome.frames_to_identify is None else outcome.frames_to_identify
        for label, outcome in results
        if len(label.forged_frames) >= MIN_REPEATED_FRAMES
    ]
    print("  spoofed frames to identify a repeating attacker, median:", median(frame_counts))
    daily_counts = [outcome.incident_count / outcome.days for outcome in benign if outcome.days > MIN_LONG_CAPTURE_DAYS]
    daily_median = median(daily_counts or [nan])
    print(f"  incidents per day on {len(daily_counts)} benign networks of over six hours, median: {daily_median:.1f}")
    print("  incidents per benign network, median:", median(outcome.incident_count for outcome in benign))


def print_results_by_tag(results: Results) -> None:
    attacks = [(label, outcome) for label, outcome in results if label.attacker_macs]
    for tag in sorted({tag for label, _ in attacks for tag in label.tags} - BENIGN_SCENARIOS.keys()):
        is_identified = [outcome.is_identified for label, outcome in attacks if tag in label.tags]
        print(f"  {tag}: identified {format_proportion(is_identified)}")
    for tag in BENIGN_SCENARIOS:
        outcomes = [outcome for label, outcome in results if tag in label.tags and not label.attacker_macs]
        print(f"  {tag}: false alarm on {sum(outcome.false_alarms > 0 for outcome in outcomes)} of {len(outcomes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="simulated with another seed than the training data")
    parser.add_argument(
        "--peers", type=int, default=300, help="networks that the short rule, arpwatch and tshark also read; needs root"
    )
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    captures = list_labelled_captures([args.directory])
    jobs = [(capture, args.model, index < args.peers) for index, capture in enumerate(captures)]
    all_results = list(
        zip((capture.label for capture in captures), run_jobs(evaluate_network, jobs, "replaying"), strict=True)
    )
    passive_results = [(label, outcomes) for label, outcomes in all_results if PROBER_TAG not in label.tags]
    print(f"forest, on {len(passive_results):,} networks without arp_probe")
    print_summary([(label, outcomes["forest"]) for label, outcomes in passive_results])
    peer_results = [(label, outcomes) for label, outcomes in passive_results if len(outcomes) > 1]
    for tool in peer_results[0][1] if peer_results else ():
        print(f"{tool}, on {len(peer_results):,} of them")
        print_summary([(label, outcomes[tool]) for label, outcomes in peer_results])
    print("forest, by tag")
    print_results_by_tag([(label, outcomes["forest"]) for label, outcomes in all_results])


if __name__ == "__main__":
    main()
