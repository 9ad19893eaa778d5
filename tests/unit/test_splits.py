import numpy as np

from arpwarden.model import Input
from arpwarden_training.data.claim_dataset import ClaimDataset
from arpwarden_training.data.splits import split_networks, split_rows
from arpwarden_training.data.table_loader import LabelOptions, load_tables
from arpwarden_training.settings import TrainingSettings
from tests.support.tables import build_table, write_csv


def split_table(table, directory):
    return split_rows(load_tables([write_csv(table, directory / "a.csv")], LabelOptions()), TrainingSettings())


def test_network_split_keeps_networks_whole_and_stratifies_attacks():
    networks = [
        ClaimDataset(np.full((3, 1), index), np.array([0, 1, 1]), np.array([index < 20, False])) for index in range(100)
    ]
    splits = split_networks(networks, seed=0)
    assert [len(np.unique(split.features)) for split in splits] == [70, 15, 15]
    assert [split.is_spoofed.sum() for split in splits] == [14, 3, 3]
    assert len(np.unique(ClaimDataset.concatenate(splits).features)) == 100


def test_no_window_crosses_time_split(tmp_path):
    table = build_table()
    splits, _ = split_table(table, tmp_path)
    inputs = [Input("Load"), Input("Load", "gap_mean"), Input("Load", "median_shift_3")]
    rows_by_split = [split.compute_inputs(inputs) for split in splits]
    assert np.concatenate(rows_by_split)[:, 0].tolist() == table["Load"].to_list()
    assert [len(split.labels) for split in splits] == [1050, 225, 225]
    for rows in rows_by_split:
        value, rolling_mean, shift = rows[0]
        assert rolling_mean == value
        assert shift == 0


def test_table_sorted_by_label_is_split_within_each_label(tmp_path):
    splits, method = split_table(build_table().sort("Label"), tmp_path)
    assert method == "by time within each label"
    assert [split.labels.sum() for split in splits] == [210, 45, 45]
