"""The `rclnet` detector."""

from pathlib import Path

from arpwarden import Detector, hookimpl
from arpwarden.model import ModelDetector, ModelOptions

SHIPPED_MODEL = Path(__file__).with_name("hosts-rclnet.onnx")


class RclNetOptions(ModelOptions):
    model: Path = SHIPPED_MODEL


class RclNetDetector(ModelDetector):
    """Scores rows with an RCLNet network. The shipped one detects port scans, host sweeps and floods."""

    options: RclNetOptions
    shipped = SHIPPED_MODEL


@hookimpl
def arpwarden_detector() -> type[Detector]:
    return RclNetDetector
