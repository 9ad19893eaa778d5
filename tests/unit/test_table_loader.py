from arpwarden_training.data.table_loader import LabelOptions, load_tables
from tests.support.tables import build_table, write_csv


def test_label_comes_from_file_name_without_label_column(tmp_path):
    table = build_table(9).drop("Label")
    paths = [write_csv(table, tmp_path / name) for name in ("Benign_test.pcap.csv", "abnormal.csv")]
    benign_file, attack_file = load_tables(paths, LabelOptions()).files
    assert not benign_file.classes.any()
    assert attack_file.classes.all()


def test_label_options_select_column_and_benign_values(tmp_path):
    table = build_table()
    (file,) = load_tables([write_csv(table, tmp_path / "a.csv")], LabelOptions("state", ["Fine"])).files
    assert (file.classes > 0).tolist() == (table["State"] == "reset").to_list()
