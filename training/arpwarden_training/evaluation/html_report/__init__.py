"""`train --html`: a self-contained report without scripts or external resources."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from timeit import repeat

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from arpwarden import Column
from arpwarden.errors import escape_control_characters
from arpwarden.model import Model
from arpwarden_training.evaluation import text_report
from arpwarden_training.evaluation.html_report import charts
from arpwarden_training.evaluation.results import TrainedModel

LATENCY_SAMPLE_COUNT = 200


def render_report(
    trained: TrainedModel, model_path: Path, inputs: Sequence[Path], seed_statistics: Mapping[str, Mapping[str, float]]
) -> str:
    """`model_path` is the file of `trained`. `seed_statistics` is empty unless several seeds were trained."""
    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters.update(printable=escape_control_characters, thousands="{:,}".format, percent="{:.2%}".format)
    model = Model(model_path)
    row = np.ones((1, len(trained.card.features)))
    return environment.get_template("report.html").render(
        trained=trained,
        card=trained.card,
        results=trained.results,
        model_name=model.name,
        input_names=[path.name for path in inputs],
        seed_statistics=seed_statistics,
        inference_microseconds=_measure_latency_microseconds(model.graph.score, model.card.prepared(row)),
        total_microseconds=_measure_latency_microseconds(model.score, row),
        latency_sample_count=LATENCY_SAMPLE_COUNT,
        text_report=text_report,
        charts=charts,
    )


def _measure_latency_microseconds(score: Callable[[Column], Column], row: Column) -> int:
    return round(median(repeat(lambda: score(row), number=1, repeat=LATENCY_SAMPLE_COUNT)) * 1e6)
