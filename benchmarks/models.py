"""Inference latency against scikit-learn's, and how the cost of three commands scales with the row count."""

import tempfile
import time
from pathlib import Path
from timeit import repeat

from benchmarks.timing import ARPWARDEN, call_in_subprocess, measure_command

TRAINING_ROW_COUNTS = 3000, 30_000
SCORING_ROW_COUNTS = 100_000, 1_000_000


def write_tables(directory: Path) -> None:
    import numpy as np
    import polars as pl

    for row_count in (*TRAINING_ROW_COUNTS, *SCORING_ROW_COUNTS):
        rng = np.random.default_rng(row_count)
        is_attack = np.arange(row_count) % 200 >= 190
        attack_shift = np.where(is_attack, 3, 0)
        columns = {f"f{number}": rng.normal(attack_shift / number).round(5) for number in range(1, 21)}
        pl.DataFrame(columns | {"Label": is_attack}).write_csv(directory / f"{row_count}.csv")


def print_inference_latency(directory: Path) -> None:
    from arpwarden.model import Model
    from arpwarden_training.data.table_loader import LabelOptions, load_tables
    from arpwarden_training.models.onnx_export import serialise_model
    from arpwarden_training.pipeline import fit_row_model
    from arpwarden_training.planning import plan_training
    from arpwarden_training.settings import TrainingSettings

    settings = TrainingSettings(descriptors="none")
    dataset = load_tables([directory / f"{TRAINING_ROW_COUNTS[0]}.csv"], LabelOptions())
    classifier, card = fit_row_model(plan_training(dataset, settings), settings)
    (directory / "forest.onnx").write_bytes(serialise_model(classifier.export(), card))
    model = Model(directory / "forest.onnx")
    single_row_batches = dataset.files[0].features[:, None]
    classifier.predict.__self__.estimator.n_jobs = 1  # threads would slow scikit-learn down on one row

    def measure_seconds_per_row(score, row_count: int) -> float:
        batches = single_row_batches[:row_count]
        return min(repeat(lambda: list(map(score, batches)), timer=time.process_time, number=1, repeat=3)) / row_count

    onnx_seconds = measure_seconds_per_row(model.score, 1000)
    sklearn_seconds = measure_seconds_per_row(lambda row: classifier.predict(card.prepared(row)), 20)
    print(
        f"One row through 300 trees: {onnx_seconds * 1e6:.0f} µs; scikit-learn {sklearn_seconds * 1e3:.1f} ms;"
        f" {sklearn_seconds / onnx_seconds:.0f} times"
    )


def main(directory: Path) -> None:
    call_in_subprocess(write_tables, directory)
    call_in_subprocess(print_inference_latency, directory)
    model_path = directory / "model.onnx"
    config_path = directory / "config.yaml"
    config_path.write_text("detectors: {flow_forest: {model: model.onnx}}")
    for command, row_counts, arguments in (
        ("train", TRAINING_ROW_COUNTS, ["-o", model_path, "--forest", "small"]),
        ("evaluate", SCORING_ROW_COUNTS, [model_path]),
        ("replay", SCORING_ROW_COUNTS, ["--source", "table", "--config", config_path]),
    ):
        for row_count in row_counts:
            cost = measure_command([ARPWARDEN, command, *arguments, directory / f"{row_count}.csv"])
            print(f"{command}, {row_count:,} rows: {cost}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
