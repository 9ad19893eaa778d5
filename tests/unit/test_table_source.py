"""Reading of CSV and Parquet files, and matching of their columns."""

from contextlib import suppress

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from arpwarden import InputError
from arpwarden.engine.column_mapping import match_columns
from arpwarden_plugins.sources.table.reader import read_table
from tests.support.tables import write_csv

NUMBERS = st.floats(-1e12, 1e12)


@settings(max_examples=40)
@given(st.lists(st.tuples(NUMBERS, NUMBERS, st.text('a ,;"\n', max_size=4)), min_size=1), st.booleans())
def test_numbers_round_trip_next_to_any_text_column(tmp_path, rows, use_decimal_comma):
    table = pl.DataFrame([(0.5, 0.25, "a")] * 5 + rows, ["one", "two", "note"], orient="row")
    separator = ";" if use_decimal_comma else ","
    path = write_csv(table, tmp_path / "a.csv", separator=separator, decimal_comma=use_decimal_comma)
    (chunk,) = read_table(str(path))
    assert chunk.features({"one": "one", "two": "two"}).tolist() == table[:, :2].to_numpy().tolist()


@settings(max_examples=100)
@given(
    st.sampled_from([b"", b"a,b\n", b"PAR1", b"\x1f\x8b"]), st.lists(st.sampled_from(b'ab1.,;"\r\n\xff\0 ')).map(bytes)
)
def test_arbitrary_bytes_give_rows_or_input_error(tmp_path, prefix, body):
    (tmp_path / "a").write_bytes(prefix + body)
    with suppress(InputError):
        for chunk in read_table(str(tmp_path / "a")):
            assert chunk.features({name: name for name in chunk.headings}).shape == (len(chunk), len(chunk.headings))


def test_cells_are_unicode_normalised(tmp_path):
    (tmp_path / "a.csv").write_text("size,label\n1,bénin\n\uff12,be\u0301nin\n3,\uff42énin\n")
    (chunk,) = read_table(str(tmp_path / "a.csv"))
    assert chunk.normalise_text("label").to_list() == ["bénin"] * 3
    assert chunk.parse_numbers("size").to_list() == [1, 2, 3]


def test_columns_match_across_spellings_unless_ambiguous():
    required = [
        "Total Length of Fwd Packets",
        "Flow Bytes/s",
        "Average Packet Size",
        "Down/Up",
        "Up/Down",
        "Max",
        "Min",
    ]
    available = ["up_down", "TotLen Fwd Pkts", "flow_byts_s", "Pkt Size Avg", "MAX", "max", "Minimum"]
    assert match_columns(required, available) == {
        "Total Length of Fwd Packets": "TotLen Fwd Pkts",
        "Flow Bytes/s": "flow_byts_s",
        "Average Packet Size": "Pkt Size Avg",
        "Up/Down": "up_down",
    }
