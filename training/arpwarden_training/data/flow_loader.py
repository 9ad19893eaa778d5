"""Loads labelled captures as rows of the `flows` extractor."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from arpwarden import Column, Rows, mac_text
from arpwarden_training.data.extraction import create_extractor, create_source, extract_from_files
from arpwarden_training.data.labels import LabelledCapture, list_labelled_captures
from arpwarden_training.data.row_dataset import FLOWS_EXTRACTOR, RowDataset, RowSequence
from arpwarden_training.parallel import run_jobs

MAC_COLUMNS = "Source MAC", "Destination MAC"


def get_flow_columns() -> list[str]:
    return list(create_extractor(FLOWS_EXTRACTOR).features)


def load_flows(directories: Sequence[Path]) -> RowDataset:
    jobs = [(capture,) for capture in list_labelled_captures(directories)]
    return RowDataset(get_flow_columns(), run_jobs(_load_sequence, jobs, "reading"), is_from_captures=True)


def extract_labelled_flows(capture: LabelledCapture) -> Iterator[tuple[Column, Column]]:
    """Yield batches of features and labels. A flow is an attack if its first frame is from or to an attacker's MAC."""
    attacker_macs = list(map(mac_text, capture.parse_attacker_macs()))
    for rows in extract_from_files([str(capture.path)], create_source(), create_extractor(FLOWS_EXTRACTOR)):
        assert isinstance(rows, Rows)
        labels = np.zeros(len(rows.features), bool)
        if attacker_macs:
            identities = rows.identities()
            labels |= np.isin([identities[name] for name in MAC_COLUMNS], attacker_macs).any(axis=0)
        yield rows.features, labels


def _load_sequence(capture: LabelledCapture) -> RowSequence:
    empty_batch = np.zeros((0, len(get_flow_columns()))), np.zeros(0, bool)
    features, labels = map(np.concatenate, zip(empty_batch, *extract_labelled_flows(capture), strict=True))
    return RowSequence.from_rows(features, labels.astype(np.int8), capture.network)
