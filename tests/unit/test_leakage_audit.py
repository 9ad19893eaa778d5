import numpy as np
import polars as pl
import pytest

from arpwarden_training.data.leakage_audit import audit_columns, is_shuffled_within_labels
from arpwarden_training.data.splits import TRAINING, split_rows
from arpwarden_training.data.table_loader import LabelOptions, load_tables
from arpwarden_training.planning import plan_training
from arpwarden_training.settings import TrainingSettings
from tests.support.environment import require_public_data
from tests.support.tables import build_table, get_labels, write_csv


def find_excluded_columns(paths, **settings):
    """Return the kind of leak by column name."""
    dataset = load_tables(paths, LabelOptions())
    splits, _ = split_rows(dataset, TrainingSettings())
    _, leaks = audit_columns(dataset, splits[TRAINING], TrainingSettings(**settings))
    return {leak.column: leak.kind for leak in leaks if not leak.kept}


def test_audit_finds_leaks_by_value_and_keeps_good_features(tmp_path):
    table = build_table(3000)
    rng = np.random.default_rng(0)
    is_attack = get_labels(table)
    row_numbers = np.arange(3000)
    table = table.with_columns(
        a=np.where(is_attack, "x", "y"),
        b=np.where(is_attack, 7, 0),
        c=rng.normal(is_attack, 0.01),
        d=(row_numbers * 7) % 5000,
        e=np.where(row_numbers % 2, 1.7e8 + rng.random(3000) * 1e4, rng.random(3000)),
        f=rng.permutation(row_numbers),
        g=pl.Series(f"patient {number % 300}" for number in row_numbers),
        good=rng.normal(np.where(is_attack, 4, 0)),
        drifting=rng.normal(size=3000).cumsum(),
    )
    paths = [write_csv(table, tmp_path / "a.csv")]
    expected = dict.fromkeys(["SrcAddr", "DstAddr", "g"], "identifier") | dict.fromkeys("def", "clock")
    expected |= {"a": "label copy", "b": "label copy", "c": "giveaway"}
    assert find_excluded_columns(paths) == expected
    assert set(expected) - set(find_excluded_columns(paths, keep=("C", "src_addr"))) == {"c", "SrcAddr"}
    assert set(find_excluded_columns(paths, protocol="paper")) == {"a", "b"}


def test_perfect_feature_is_kept_if_other_columns_also_predict_label(tmp_path):
    table = build_table(3000).drop("SrcAddr", "DstAddr")
    rng = np.random.default_rng(0)
    is_attack = get_labels(table)
    good_columns = {f"good {name}": rng.normal(np.where(is_attack, 4, 0)) for name in "abcdef"}
    table = table.with_columns(perfect=rng.normal(np.where(is_attack, 20, 0)), **good_columns)
    assert find_excluded_columns([write_csv(table, tmp_path / "a.csv")]) == {}


@pytest.mark.parametrize(
    ("dataset_name", "expected"),
    [
        ("wustl-ehms-2020", {"SrcAddr", "DstAddr", "Sport", "SrcMac", "DstMac", "Packet_num", "Attack Category"}),
        ("ciciomt2024-45col", {"IAT"}),
    ],
)
def test_audit_finds_known_leaks_in_renamed_columns(tmp_path, dataset_name, expected):
    for path in require_public_data(f"tables/{dataset_name}").iterdir():
        header, _, body = path.read_text().partition("\n")
        headings = header.split(",")
        aliases = [name if name == "Label" else f"c{index}" for index, name in enumerate(headings)]
        (tmp_path / path.name).write_text(",".join(aliases) + "\n" + body)
    assert {headings[aliases.index(alias)] for alias in find_excluded_columns(sorted(tmp_path.iterdir()))} == expected


def test_table_sorted_by_label_is_detected_as_shuffled(tmp_path):
    dataset = load_tables([write_csv(build_table().sort("Label"), tmp_path / "a.csv")], LabelOptions())
    splits, _ = split_rows(dataset, TrainingSettings())
    assert is_shuffled_within_labels(splits[TRAINING], ["Load", "Loss"])


def test_duplicates_of_training_rows_are_excluded_from_test_set(tmp_path):
    table = build_table(1400)
    dataset = load_tables([write_csv(pl.concat([table, table[50:150]]), tmp_path / "a.csv")], LabelOptions())
    result_fields = plan_training(dataset, TrainingSettings(descriptors="none")).result_fields
    assert result_fields["duplicates"] == 100
    assert result_fields["rows"]["test"] == 125
