"""`make host-models`: trains the shipped models of the `hosts` extractor on simulation and lab recordings."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from arpwarden.files import write_atomically
from arpwarden_plugins.detectors import host_forest, rclnet
from arpwarden_training.data.labels import list_labelled_captures
from arpwarden_training.evaluation.text_report import format_results
from arpwarden_training.hosts.dataset import LabelledNetwork, concatenate_rows, load_recording, load_training_splits
from arpwarden_training.hosts.models import SETTINGS_BY_METHOD, train_host_model

MODEL_PATHS = {"sh-iorf": host_forest.SHIPPED_MODEL, "rclnet": rclnet.SHIPPED_MODEL}


def write_models(splits: Sequence[Sequence[LabelledNetwork]], methods: Sequence[str]) -> None:
    datasets = list(map(concatenate_rows, splits))
    for method in methods:
        model = train_host_model(datasets, SETTINGS_BY_METHOD[method])
        write_atomically(MODEL_PATHS[method], model.content)
        print(f"Wrote {MODEL_PATHS[method]}.", *format_results(model.card, model.results), sep="\n")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="directory with a labels.json")
    recordings = list(map(load_recording, list_labelled_captures([parser.parse_args().recordings])))
    write_models(load_training_splits(recordings), list(MODEL_PATHS))


if __name__ == "__main__":
    main()
