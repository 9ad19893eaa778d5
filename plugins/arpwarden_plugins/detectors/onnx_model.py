"""The `flow_forest` detector, which ships no model."""

from arpwarden import Detector, hookimpl
from arpwarden.model import ModelDetector


class OnnxModelDetector(ModelDetector):
    """Scores flows or table rows with a model from `arpwarden train`."""


@hookimpl
def arpwarden_detector() -> type[Detector]:
    return OnnxModelDetector
