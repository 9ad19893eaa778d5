"""Compares a site's model with the shipped one. The result identifies hosts, so it is not stored in the model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from arpwarden.errors import escape_control_characters
from arpwarden.model import Model
from arpwarden_training.data.claim_dataset import ClaimDataset
from arpwarden_training.data.splits import TEST, split_networks
from arpwarden_training.evaluation.metrics import LabelledScores, Metrics, compute_metrics
from arpwarden_training.evaluation.text_report import format_metrics_table
from arpwarden_training.site.dataset import SiteDataset
from arpwarden_training.site.shipped_model import load_shipped_model, score_claims

MAX_PRINTED_SUSPECTS = 10


class ModelComparison(msgspec.Struct):
    new: Metrics
    shipped: Metrics
    better: Literal["new", "shipped", "neither"]  # by F1


class Suspect(msgspec.Struct):
    file: str
    frame: int
    ip: str
    suspect_mac: str


class SiteComparison(msgspec.Struct):
    """The `site` object of `train --json`."""

    split: str
    held_out: ModelComparison
    other_networks: ModelComparison
    suspects: list[Suspect]


def compare_with_shipped_model(site: SiteDataset, model_path: Path, seed: int) -> SiteComparison:
    model = Model(model_path)
    return SiteComparison(
        split=site.split_method,
        held_out=_compare_models(model, site.splits[TEST]),
        other_networks=_compare_models(model, split_networks(site.other_networks, seed)[TEST]),
        suspects=[
            Suspect(escape_control_characters(str(claim.file)), claim.frame, claim.ip, claim.suspect_mac)
            for claim in site.flagged_claims
        ],
    )


def _compare_models(new_model: Model, dataset: ClaimDataset) -> ModelComparison:
    new = _evaluate_model(new_model, dataset)
    shipped = _evaluate_model(load_shipped_model(), dataset)
    if new.f1 > shipped.f1:
        return ModelComparison(new, shipped, "new")
    return ModelComparison(new, shipped, "shipped" if shipped.f1 > new.f1 else "neither")


def _evaluate_model(model: Model, dataset: ClaimDataset) -> Metrics:
    scores = dataset.score_cases(score_claims(model, dataset.features))
    return compute_metrics(model.card.threshold, LabelledScores(scores, dataset.is_spoofed))


def format_comparison(comparison: SiteComparison) -> Iterator[str]:
    held_out = comparison.held_out
    for title, models in ("Site, held out", held_out), ("Other networks", comparison.other_networks):
        yield ""
        metrics_by_model = {"new model": models.new, "shipped model": models.shipped}
        yield from format_metrics_table(title, load_shipped_model().card, metrics_by_model)
    yield ""
    conclusion = {
        "new": "the new model has the higher F1.",
        "shipped": "the shipped model has the higher F1: keep it.",
        "neither": "neither model has a higher F1: keep the shipped one.",
    }[held_out.better]
    yield f"On the site's data that was held out {comparison.split}, {conclusion}"
    if held_out.better == "new" and held_out.new.false_alarms > held_out.shipped.false_alarms:
        yield "However, it flags more benign claims there than the shipped model."
    if comparison.other_networks.better == "shipped":
        yield "On other networks the shipped model has the higher F1; a larger --networks may reduce the difference."
    for suspect in comparison.suspects[:MAX_PRINTED_SUSPECTS]:
        yield (
            f"WARNING: {suspect.file}, frame {suspect.frame}:"
            f" the shipped model flags {suspect.suspect_mac} as spoofing {suspect.ip}."
        )
    if comparison.suspects:
        yield (
            f"Flagged claims ({len(comparison.suspects):,}) were labelled benign."
            " Replay the capture, and exclude it if it contains an attack."
        )
