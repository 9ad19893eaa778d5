"""The result of fitting, which is the same for every method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import onnx

from arpwarden import Column

Predictor = Callable[[Column], Column]  # from preprocessed inputs to scores


class FittedClassifier(NamedTuple):
    """A classifier whose threshold is not yet chosen."""

    export: Callable[[], onnx.ModelProto]
    predict: Predictor  # runs in the library that fitted it, not in onnxruntime
    importance: dict[str, float]  # Gini importance by input name
    result_fields: dict[str, Any]  # of `TrainingResults`
