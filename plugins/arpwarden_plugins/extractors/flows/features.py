"""Flow features, named as in CICIDS2017. Times are in microseconds and lengths in payload bytes."""

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.flows.flow_record import FLOW_DTYPE, TCP_FLAGS


def compute_features(flows: Column) -> Column:
    """Return one row per flow record, with the columns `FEATURE_NAMES`."""
    return np.array(list(_compute_columns(flows).values()), np.float64).T


def _compute_columns(flows: Column) -> dict[str, Column]:
    forward = flows["forward"]
    backward = flows["backward"]
    sizes = _merge_stats(forward["sizes"], backward["sizes"])
    duration = flows["gaps"]["total"]
    return {
        "Protocol": flows["key"]["protocol"],
        "Flow Duration": duration,
        **_select_statistics("Flow IAT", flows["gaps"], "Mean", "Std", "Max", "Min"),
        "Total Fwd Packets": forward["sizes"]["count"],
        "Total Length of Fwd Packets": forward["sizes"]["total"],
        **_select_statistics("Fwd Packet Length", forward["sizes"], "Max", "Min", "Mean", "Std"),
        "Total Backward Packets": backward["sizes"]["count"],
        "Total Length of Bwd Packets": backward["sizes"]["total"],
        **_select_statistics("Bwd Packet Length", backward["sizes"], "Max", "Min", "Mean", "Std"),
        **_select_statistics("Fwd IAT", forward["gaps"], "Total", "Mean", "Std"),
        **_select_statistics("Bwd IAT", backward["gaps"], "Total", "Mean", "Std"),
        "Max Packet Length": sizes["maximum"],
        "Min Packet Length": sizes["minimum"],
        **_select_statistics("Packet Length", sizes, "Mean", "Std"),
        "Average Packet Size": _compute_mean(sizes),
        "Flow Bytes/s": _divide_or_zero(sizes["total"], duration / SECOND),
        "Flow Packets/s": _divide_or_zero(sizes["count"], duration / SECOND),
        "Down/Up Ratio": backward["sizes"]["count"] // forward["sizes"]["count"],
        **{f"{flag} Flag Count": counts for flag, counts in zip(TCP_FLAGS, flows["flag_counts"].T, strict=True)},
        "Fwd Header Length": forward["header_bytes"],
        "Bwd Header Length": backward["header_bytes"],
        **_select_statistics("Active", flows["active"], "Mean", "Std"),
        **_select_statistics("Idle", flows["idle"], "Mean", "Std"),
    }


def _select_statistics(prefix: str, stats: Column, *names: str) -> dict[str, Column]:
    available = {
        "Total": stats["total"],
        "Max": stats["maximum"],
        "Min": stats["minimum"],
        "Mean": _compute_mean(stats),
        "Std": _compute_std(stats),
    }
    return {f"{prefix} {name}": available[name] for name in names}


def _merge_stats(forward: Column, backward: Column) -> Column:
    """Combine the statistics of both directions. Only `backward` can be empty."""
    merged = forward.copy()
    for field in "count", "total", "squares":
        merged[field] += backward[field]
    has_backward = backward["count"] > 0
    np.maximum(merged["maximum"], backward["maximum"], out=merged["maximum"], where=has_backward)
    np.minimum(merged["minimum"], backward["minimum"], out=merged["minimum"], where=has_backward)
    return merged


def _compute_mean(stats: Column) -> Column:
    return _divide_or_zero(stats["total"], stats["count"])


def _compute_std(stats: Column) -> Column:
    """Return the sample standard deviation. Centring on the mean's integer part, in integers, avoids cancellation."""
    count = stats["count"].clip(1)
    total = stats["total"]
    quotient, remainder = np.divmod(total, count)
    centred_squares = stats["squares"] - quotient * (total + remainder) - remainder * remainder / count
    return np.sqrt(_divide_or_zero(centred_squares, count - 1))


def _divide_or_zero(numerator: Column, denominator: Column) -> Column:
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)


FEATURE_NAMES = tuple(_compute_columns(np.zeros(0, FLOW_DTYPE)))
