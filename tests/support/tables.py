"""A synthetic labelled flow table."""

import numpy as np
import polars as pl

PULSE_COLUMN = "<i>Pulse</i>"  # patient data, under a heading with markup
ATTACK_SHIFTS = {"Flow Duration": 2, "Total Fwd Packets": 1.5, "Bwd IAT Mean": 1, "Load": 1, "Loss": 0.5, "Jitter": 0.5}


def build_table(row_count=1500, seed=0):
    """The last 30 of every 150 rows are attacks, whose numeric columns are `ATTACK_SHIFTS` deviations higher."""
    rng = np.random.default_rng(seed)
    is_attack = np.arange(row_count) % 150 >= 120
    numeric_columns = {
        name: (1000 + 10 * rng.normal(np.where(is_attack, shift, 0))).round(2) for name, shift in ATTACK_SHIFTS.items()
    }
    return pl.DataFrame(
        {
            "SrcAddr": np.where(is_attack, "2001:db8::66", "192.0.2.10"),
            "DstAddr": ["192.0.2.20"] * row_count,
            **numeric_columns,
            PULSE_COLUMN: rng.choice([71.4321, 88.8765], row_count),
            "State": np.where(rng.random(row_count) < np.where(is_attack, 0.4, 0.1), "reset", "fine"),
            "Label": np.where(is_attack, "Spoofing", "BENIGN"),
        }
    )


def get_labels(table):
    return (table["Label"] != "BENIGN").to_numpy()


def write_csv(table, path, **options):
    table.write_csv(path, **options)
    return path
