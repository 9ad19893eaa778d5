"""`arpwarden simulate`"""

from argparse import Namespace
from pathlib import Path

from arpwarden import InputError
from arpwarden_training.data.labels import Label, write_labels
from arpwarden_training.parallel import run_jobs
from arpwarden_training.simulator import simulate


def run(args: Namespace) -> int:
    directory: Path = args.output_directory
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise InputError(f"{directory}: output directory is not empty")
    jobs = [(directory, args.seed, network_index) for network_index in range(args.networks)]
    labels = run_jobs(_write_capture, jobs, "simulating")
    write_labels(directory, labels)
    attack_count = sum(label.kind == "spoof" for label in labels)
    print(f"Wrote {len(labels):,} captures to {directory}; {attack_count:,} contain an attack.")
    return 0


def _write_capture(directory: Path, seed: int, network_index: int) -> Label:
    label, content = simulate(seed, network_index)
    (directory / label.file).write_bytes(content)
    return label
