"""`arpwarden evaluate`"""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from arpwarden import InputError
from arpwarden.engine.scoring import Scorer, ScoringStats
from arpwarden.engine.table_pipeline import TableScorer
from arpwarden.errors import escape_control_characters
from arpwarden.events import encode_json
from arpwarden.model import ModelDetector, ModelOptions
from arpwarden.reporting.progress import progress_bar
from arpwarden_plugins.sources.table.reader import read_table
from arpwarden_training.data.claim_dataset import CLAIMS_EXTRACTOR, get_feature_directions, load_capture
from arpwarden_training.data.flow_loader import extract_labelled_flows, get_flow_columns
from arpwarden_training.data.inputs import classify_inputs
from arpwarden_training.data.labels import list_labelled_captures
from arpwarden_training.data.row_dataset import FLOWS_EXTRACTOR
from arpwarden_training.data.table_loader import BENIGN_CLASS, NO_CLASS, LabelEncoder, LabelOptions, count_row_repairs
from arpwarden_training.evaluation import text_report
from arpwarden_training.evaluation.metrics import LabelledScores, ScoreHistogram
from arpwarden_training.parallel import iterate_jobs

PAPER_PROTOCOL_WARNING = "PAPER PROTOCOL: this model may depend on leaked labels, which inflate these metrics too."


def run(args: Namespace) -> int:
    if args.threshold == 0:
        raise InputError("--threshold must be above 0")
    detector = ModelDetector(ModelOptions(args.model, args.threshold))
    directories, tables = classify_inputs(args.inputs)
    stats = ScoringStats()
    notes: list[str] = []
    if tables:
        batches = _score_tables(detector, tables, LabelOptions(args.label, args.benign), stats, notes)
    elif detector.extractor == CLAIMS_EXTRACTOR:
        batches = _score_claims(detector, directories)
    else:
        batches = _score_flows(detector, directories, stats)
    histogram = ScoreHistogram()
    for batch in batches:
        histogram.add(batch)
    if not histogram:
        raise InputError(f"the input has no labelled rows for model {detector.model} to score")
    print_report = _print_json if args.json else _print_text
    print_report(detector, histogram, dict(sorted(stats.repairs.items())), notes)
    return 0


def _print_json(detector: ModelDetector, histogram: ScoreHistogram, repairs: dict[str, int], notes: list[str]) -> None:
    report = {
        "model": escape_control_characters(detector.model),
        "protocol": detector.card.protocol,
        "test": histogram.compute_metrics(detector.threshold).to_dict() | {"auc": histogram.compute_auc()},
        "repairs": repairs,
        "notes": list(map(escape_control_characters, notes)),
    }
    print(encode_json(report))


def _print_text(detector: ModelDetector, histogram: ScoreHistogram, repairs: dict[str, int], notes: list[str]) -> None:
    metrics = histogram.compute_metrics(detector.threshold)
    misses_title, false_alarms_title = text_report.get_error_titles(detector.card)
    lines = [f"Model {detector.model}, at threshold {detector.threshold:g}."]
    if detector.card.protocol == "paper":
        lines.append(PAPER_PROTOCOL_WARNING)
    lines += notes
    if repairs:
        lines.append(text_report.format_repairs(repairs))
    lines += [
        f"{misses_title.capitalize()}: {text_report.format_misses(metrics)}.",
        f"{false_alarms_title.capitalize()}: {text_report.format_false_alarms(metrics)}.",
        f"Metrics: {text_report.format_metrics(metrics.to_dict() | {'auc': histogram.compute_auc()})}.",
    ]
    print(*map(escape_control_characters, lines), sep="\n")


def _score_tables(
    detector: ModelDetector, paths: Sequence[Path], label_options: LabelOptions, stats: ScoringStats, notes: list[str]
) -> Iterator[LabelledScores]:
    """Yield the scores of each chunk. Add repairs to `stats`, and each file's label source to `notes`."""
    with progress_bar(list(map(str, paths))) as progress:
        for path in paths:
            for chunk in read_table(str(path), progress):
                if chunk.start == 0:
                    scorer = TableScorer(detector, chunk, stats)
                    encoder = LabelEncoder(chunk, label_options)
                classes = encoder.encode(chunk)
                stats.repairs += count_row_repairs(chunk, classes)
                has_label = classes != NO_CLASS
                yield LabelledScores(scorer.score(chunk).scores[has_label], classes[has_label] != BENIGN_CLASS)
            notes.append(encoder.describe_source())


def _score_claims(detector: ModelDetector, directories: Sequence[Path]) -> Iterator[LabelledScores]:
    scorer = Scorer(detector, list(get_feature_directions()), f"'{CLAIMS_EXTRACTOR}'", ScoringStats())
    jobs = [(capture,) for capture in list_labelled_captures(directories)]
    for dataset in iterate_jobs(load_capture, jobs, "reading"):
        row_scores = scorer.score(dataset.features[:, scorer.columns])
        yield LabelledScores(dataset.score_cases(row_scores), dataset.is_spoofed)


def _score_flows(detector: ModelDetector, directories: Sequence[Path], stats: ScoringStats) -> Iterator[LabelledScores]:
    scorer = Scorer(detector, get_flow_columns(), f"'{FLOWS_EXTRACTOR}'", stats)
    for capture in list_labelled_captures(directories):
        scorer.restart()
        for features, labels in extract_labelled_flows(capture):
            yield LabelledScores(scorer.score(features[:, scorer.columns]), labels)
