"""Maps the available columns to those that a model requires, and counts each repair (SH-IORF 3.6.5)."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from arpwarden.errors import InputError
from arpwarden.packets import Column

MAX_MISSING_SHARE = 0.2  # of a model's columns
AS_TEXT = " (text)"  # suffix of a feature that encodes a column's text rather than its numeric value
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
ABBREVIATIONS = {
    "address": "addr ip",
    "average": "avg",
    "backward": "bwd",
    "bytes": "byts",
    "count": "cnt",
    "destination": "dst dest",
    "forward": "fwd",
    "length": "len",
    "magnitude": "magnitue",
    "packet": "packets pkt pkts",
    "segment": "seg",
    "source": "src",
    "total": "tot",
    "variance": "var",
}
EXPANSIONS = {short: word for word, shorts in ABBREVIATIONS.items() for short in shorts.split()}


def split_words(name: str) -> list[str]:
    return [EXPANSIONS.get(word, word) for word in map(str.lower, WORD.findall(name)) if word != "of"]


def get_heading(feature: str) -> str:
    return feature.removesuffix(AS_TEXT)


NORMALISERS: tuple[Callable[[str], Hashable], ...] = (
    lambda name: name,
    lambda name: re.sub(r"[\W_]", "", name.lower()),
    lambda name: tuple(sorted(split_words(name))),
)


def match_columns(required: Iterable[str], available: Sequence[str]) -> dict[str, str]:
    """Map each required name to the available one that matches it uniquely, trying closer spellings first."""
    matches: dict[str, str] = {}
    unmatched = list(required)
    unused = list(available)
    for normalise in NORMALISERS:
        by_spelling: dict[Hashable, list[str]] = {}
        for name in unused:
            by_spelling.setdefault(normalise(name), []).append(name)
        for name in unmatched:
            if len(candidates := by_spelling.pop(normalise(get_heading(name)), [])) == 1:
                matches[name] = candidates[0]
                unused.remove(candidates[0])
        unmatched = [name for name in unmatched if name not in matches]
    return matches


def require_enough_columns(missing: Sequence[str], required_count: int, model: str, origin: str) -> None:
    if len(missing) > MAX_MISSING_SHARE * required_count:
        raise InputError(
            f"{model} needs {len(missing)} of {required_count} columns that {origin} lacks: {format_headings(missing)}"
        )


def format_headings(features: Iterable[str]) -> str:
    return ", ".join(map(get_heading, features))


def count_column_repairs(required: Sequence[str], matches: dict[str, str], available: Sequence[str]) -> Counter[str]:
    order = [available.index(matches[name]) for name in required if name in matches]
    return +Counter(
        {
            "columns respelt": sum(get_heading(name) != column for name, column in matches.items()),
            "columns reordered": sum(index != expected for index, expected in zip(order, sorted(order), strict=True)),
            "columns missing": len(required) - len(matches),
        }
    )


def count_cell_repairs(features: Column) -> Counter[str]:
    """Count the cells that `Preprocessing` will impute or clip."""
    return +Counter({"cells missing": int(np.isnan(features).sum()), "cells infinite": int(np.isinf(features).sum())})
