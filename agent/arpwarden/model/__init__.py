"""Trained models. A model is one ONNX file whose metadata holds everything that is needed to use it."""

from arpwarden.model.detector import ModelDetector, ModelOptions
from arpwarden.model.loader import MAX_BYTES, Model
from arpwarden.model.metadata import (
    FORMAT,
    MAX_WINDOW,
    METADATA_KEY,
    Card,
    Input,
    Preprocessing,
    Threshold,
    derived,
)
from arpwarden.model.session import MAX_WINDOWS_PER_BATCH, Graph

__all__ = [
    "FORMAT",
    "MAX_BYTES",
    "MAX_WINDOW",
    "MAX_WINDOWS_PER_BATCH",
    "METADATA_KEY",
    "Card",
    "Graph",
    "Input",
    "Model",
    "ModelDetector",
    "ModelOptions",
    "Preprocessing",
    "Threshold",
    "derived",
]
