"""Inference with onnxruntime."""

import math
import os

import numpy as np

from arpwarden.errors import InputError
from arpwarden.packets import Column

# onnxruntime sends telemetry unless this is set before its first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# Inference memory grows with the batch size.
MAX_WINDOWS_PER_BATCH = 256
MAX_VALUES_PER_BATCH = 1 << 18


class Graph:
    """An onnxruntime session for the classifier in the ONNX file `content`. It does not validate the file."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # additional threads spin while idle
        options.log_severity_level = 4  # errors are raised as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the ORT format is not validated
        # Both would retain the memory of the largest batch.
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        # The provider fallback prints to stdout, and is the only user of the session's reference to `content`.
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
        self._session._model_bytes = None
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def score(self, prepared: Column) -> Column:
        """Return a score from 0 to 1 for each row of the preprocessed inputs `prepared`."""
        batch_size = get_batch_size(prepared)
        if len(prepared) <= batch_size:
            return self._score_batch(prepared)
        starts = range(0, len(prepared), batch_size)
        return np.concatenate([self._score_batch(prepared[start : start + batch_size]) for start in starts])

    def _score_batch(self, batch: Column) -> Column:
        try:
            (probabilities,) = self._session.run(["probabilities"], {"features": batch})
            scores = np.asarray(probabilities[:, -1], np.float64)
        except Exception as error:  # onnxruntime's exceptions have no narrower base class
            raise InputError(f"inference failed for input shape {batch.shape}: {error}") from None
        if scores.shape != (len(batch),) or not np.isfinite(scores).all():
            raise InputError(f"inference did not return one finite score per row for input shape {batch.shape}")
        # Rounding keeps a score that equals the threshold independent of the summation order.
        return np.asarray(scores.clip(0, 1).round(6))


def get_batch_size(prepared: Column) -> int:
    """Return the number of rows of `prepared` that one inference call receives."""
    values_per_row = max(math.prod(prepared.shape[1:]), 1)
    row_count = max(MAX_VALUES_PER_BATCH // values_per_row, 1)
    has_windows = prepared.ndim > 2
    return min(row_count, MAX_WINDOWS_PER_BATCH) if has_windows else row_count
