"""The `host_forest` detector."""

from pathlib import Path

from arpwarden import Detector, hookimpl
from arpwarden.model import ModelDetector, ModelOptions

SHIPPED_MODEL = Path(__file__).with_name("hosts.onnx")


class HostForestOptions(ModelOptions):
    model: Path = SHIPPED_MODEL


class HostForest(ModelDetector):
    """Detects port scans, host sweeps and floods with a cost-sensitive random forest (SH-IORF)."""

    options: HostForestOptions
    shipped = SHIPPED_MODEL


@hookimpl
def arpwarden_detector() -> type[Detector]:
    return HostForest
