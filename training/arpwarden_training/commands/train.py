"""`arpwarden train`"""

import os
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, stdev

import msgspec

from arpwarden import InputError
from arpwarden.errors import escape_control_characters, missing_extra
from arpwarden.events import encode_json
from arpwarden.files import write_atomically
from arpwarden.model import MAX_BYTES, MAX_WINDOW
from arpwarden.replay.cluster import use_dask_cluster
from arpwarden_training.data.claim_dataset import CLAIMS_EXTRACTOR, ClaimDataset, load_networks
from arpwarden_training.data.flow_loader import get_flow_columns, load_flows
from arpwarden_training.data.inputs import classify_inputs, separate_unlabelled_captures
from arpwarden_training.data.row_dataset import FLOWS_EXTRACTOR, RowDataset
from arpwarden_training.data.table_loader import LabelOptions, load_tables
from arpwarden_training.evaluation.results import TrainedModel
from arpwarden_training.evaluation.text_report import METRIC_NAMES, format_results
from arpwarden_training.parallel import run_jobs
from arpwarden_training.pipeline import train
from arpwarden_training.settings import TrainingSettings
from arpwarden_training.site.comparison import SiteComparison, compare_with_shipped_model, format_comparison
from arpwarden_training.site.dataset import load_site_dataset

CLAIMS_FALSE_ALARM_BUDGET = 0.0003
OPTION_MAXIMA = {"seeds": 100, "window": MAX_WINDOW, "epochs": 10_000}
# An existing output file with such a suffix is probably an input, as after the shell expands `-o *.csv`.
DATA_SUFFIXES = ".csv", ".gz", ".json", ".parquet", ".pcap", ".pcapng"

SeedStatistics = dict[str, dict[str, float]]  # "mean" and "deviation" by metric name


def run(args: Namespace) -> int:
    site_captures, labelled_inputs = separate_unlabelled_captures(args.inputs)
    directories, tables = classify_inputs(labelled_inputs)
    default_extractor = CLAIMS_EXTRACTOR if not tables and args.method == "sh-iorf" else FLOWS_EXTRACTOR
    uses_claims = (args.extractor or default_extractor) == CLAIMS_EXTRACTOR
    # Validate first, since training can take long.
    _validate_output_paths(args, [*site_captures, *tables])
    _validate_options(args, site_captures, bool(tables), uses_claims)
    settings_by_seed = _build_settings(args, uses_claims)
    with use_dask_cluster(args.scheduler):
        site = load_site_dataset(site_captures, directories, args.networks, args.seed) if uses_claims else None
        data: RowDataset | Sequence[ClaimDataset]
        if site:
            data = site.other_networks
        elif tables:
            allowed_columns = get_flow_columns() if args.extractor else None
            data = load_tables(tables, LabelOptions(args.label, args.benign), allowed_columns)
        else:
            data = load_networks(directories) if uses_claims else load_flows(directories)
        site_splits = site.splits if site else ()
        models = run_jobs(train, [(data, settings, site_splits) for settings in settings_by_seed], "seeds")
    model = models[0]
    if len(model.content) > MAX_BYTES:
        raise InputError(f"the model exceeds the limit of {MAX_BYTES >> 20} MiB; try --forest small")
    write_atomically(args.output, model.content)
    seed_statistics = _compute_seed_statistics(models)
    if args.html:
        from arpwarden_training.evaluation.html_report import render_report  # matplotlib is slow to import

        write_atomically(args.html, render_report(model, args.output, args.inputs, seed_statistics).encode())
    comparison = compare_with_shipped_model(site, args.output, args.seed) if site else None
    print_report = _print_json if args.json else _print_text
    print_report(args, model, seed_statistics, comparison)
    return 0


def _validate_output_paths(args: Namespace, input_paths: Sequence[Path]) -> None:
    used_paths = {path.resolve() for path in input_paths}
    for path, description in (args.output, "model"), (args.html, "report"):
        if path is None:
            continue
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: cannot write the {description}: not a regular file")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write the {description}: {path.parent} is not a writable directory")
        if path.resolve() in used_paths or (path.exists() and path.suffix.lower() in DATA_SUFFIXES):
            raise InputError(f"{path}: the {description} would overwrite a data file or the other output")
        used_paths.add(path.resolve())


def _validate_options(args: Namespace, site_captures: Sequence[Path], has_tables: bool, uses_claims: bool) -> None:
    is_rclnet = args.method == "rclnet"
    if site_captures and not uses_claims:
        raise InputError(
            f"{site_captures[0]}: a capture without labels needs --extractor claims and --method sh-iorf, and no tables"
        )
    if uses_claims and (has_tables or is_rclnet):
        raise InputError("--extractor claims needs directories of captures and --method sh-iorf")
    for scope, is_in_scope, names in (
        ("tables", has_tables, ("label", "benign")),
        ("tables and flows", not uses_claims, ("split", "keep", "drop", "descriptors")),
        ("--extractor claims", uses_claims, ("networks",)),
        ("--method sh-iorf", not is_rclnet, ("forest", "descriptors")),
        ("--method rclnet", is_rclnet, ("window", "epochs")),
    ):
        for name in names:
            if getattr(args, name) and not is_in_scope:
                raise InputError(f"--{name} is only for {scope}")
    for name, maximum in OPTION_MAXIMA.items():
        value = getattr(args, name)
        if value is not None and not 1 <= value <= maximum:
            raise InputError(f"--{name} must be from 1 to {maximum:,}, got {value}")
    if is_rclnet:
        for package in ("torch", "onnxscript"):
            if not find_spec(package):
                raise missing_extra(ModuleNotFoundError(name=package))


def _build_settings(args: Namespace, uses_claims: bool) -> list[TrainingSettings]:
    """Return the settings for each seed."""
    options = {name: getattr(args, name, None) for name in TrainingSettings.__struct_fields__}
    fields = {name: value for name, value in options.items() if value is not None}
    if uses_claims and args.protocol != "paper":
        fields.setdefault("false_alarm_budget", CLAIMS_FALSE_ALARM_BUDGET)
    seeds = [(args.seed + offset) % (1 << 32) for offset in range(args.seeds)]
    return [msgspec.convert(fields | {"seed": seed}, TrainingSettings) for seed in seeds]


def _compute_seed_statistics(models: Sequence[TrainedModel]) -> SeedStatistics:
    if len(models) < 2:
        return {}
    values_by_metric = {name: [model.results.test[name] for model in models] for name in METRIC_NAMES}
    return {name: {"mean": mean(values), "deviation": stdev(values)} for name, values in values_by_metric.items()}


def _print_json(
    args: Namespace, model: TrainedModel, seed_statistics: SeedStatistics, comparison: SiteComparison | None
) -> None:
    report = {
        "model": escape_control_characters(str(args.output)),
        "bytes": len(model.content),
        "threshold": model.card.threshold,
        "method": model.card.method,
        "protocol": model.card.protocol,
        "features": model.card.features,
        "leaks": [],
        "repairs": {},
        **model.card.training,
    }
    if seed_statistics:
        report["seeds"] = seed_statistics
    if comparison:
        report["site"] = comparison
    print(encode_json(report))


def _print_text(
    args: Namespace, model: TrainedModel, seed_statistics: SeedStatistics, comparison: SiteComparison | None
) -> None:
    lines = [f"Wrote {args.output} ({len(model.content) / 1e6:.1f} MB).", *format_results(model.card, model.results)]
    if seed_statistics:
        summary = ", ".join(
            f"{name} {values['mean']:.4f} ± {values['deviation']:.4f}" for name, values in seed_statistics.items()
        )
        lines.append(f"Over {args.seeds} seeds (the model file is from the first): {summary}.")
    if comparison:
        lines += format_comparison(comparison)
    print(*map(escape_control_characters, lines), sep="\n")
