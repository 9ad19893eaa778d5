"""The metadata of a model file, and the input preparation that it specifies."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from arpwarden import temporal
from arpwarden.errors import InputError
from arpwarden.packets import Column

FORMAT = 1
METADATA_KEY = "arpwarden"  # of the ONNX metadata entry that holds the `Card` as JSON
MAX_WINDOW = 128  # rows
MAX_SCALED_VALUE = 1e9

Threshold = Annotated[float, msgspec.Meta(gt=0, le=1)]


class Preprocessing(msgspec.Struct, frozen=True):
    """Median imputation, robust scaling and clipping. Training and scoring share it, so they agree bit for bit.

    `medians` and `spreads` hold one value per input.
    """

    medians: list[float]
    spreads: list[Annotated[float, msgspec.Meta(gt=0)]]

    def apply(self, features: Column) -> Column:
        """Return `(features - medians) / spreads` as finite float32 values."""
        with np.errstate(over="ignore"):
            scaled = (features.astype(np.float64) - self.medians) / self.spreads
        scaled[np.isnan(scaled)] = 0  # the scaled median
        return np.asarray(scaled.clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE), np.float32)


class Input(NamedTuple):
    """One classifier input: the feature `column` itself or, if `descriptor` is set, that temporal descriptor of it."""

    column: str
    descriptor: str = ""

    def __str__(self) -> str:
        return f"{self.column}: {self.descriptor.replace('_', ' ')}" if self.descriptor else self.column


def derived(rows: Column, columns: Sequence[str], inputs: Sequence[Input]) -> Column:
    """Return one column per item of `inputs`, from the `rows` of one timeline, whose column names are `columns`."""
    values = {}
    for name in {item.column for item in inputs}:
        column = rows[:, columns.index(name)]
        values[name] = {"": column}
        if descriptors := [item.descriptor for item in inputs if item.column == name and item.descriptor]:
            values[name] |= temporal.described(column, descriptors)
    return np.column_stack([values[name][descriptor] for name, descriptor in inputs])


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """The model card that `arpwarden train` stores in a model file."""

    format: int = FORMAT
    method: str  # the training method, such as "sh-iorf"
    protocol: Literal["leak-free", "paper"] = "leak-free"
    extractor: str  # the plugin whose rows the model scores
    features: list[str]  # the required columns, in order
    inputs: list[Input] = []  # empty if the inputs are exactly `features`
    window: Annotated[int, msgspec.Meta(ge=0, le=MAX_WINDOW)] = 0  # rows per input sequence; 0 for single rows
    ignores: list[str] = []  # columns of the training data that the model does not use
    preprocessing: Preprocessing
    threshold: Threshold
    training: dict[str, Any] = {}  # settings and measured results

    @property
    def history(self) -> int:
        """The number of earlier rows on which a score depends."""
        descriptors = [item.descriptor for item in self.inputs if item.descriptor]
        return temporal.history(descriptors) + max(self.window - 1, 0)

    def prepared(self, features: Column) -> Column:
        """Convert the feature rows of one timeline to the input of `Graph.score`."""
        inputs = derived(features, self.features, self.inputs) if self.inputs else features
        scaled = self.preprocessing.apply(inputs)
        return temporal.windows(scaled, self.window, 0) if self.window else scaled


def parse_card(metadata: Mapping[str, str]) -> Card:
    """Return the card in an ONNX file's `metadata`. Raises `InputError` if it is absent or invalid."""
    try:
        fields = msgspec.json.decode(metadata[METADATA_KEY], type=dict)
        if fields["format"] != FORMAT:
            raise InputError(f"model format {fields['format']}, but this release reads format {FORMAT}")
        return msgspec.convert(fields, Card)
    except (KeyError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"lacks the metadata that `arpwarden train` writes: {error}") from None
