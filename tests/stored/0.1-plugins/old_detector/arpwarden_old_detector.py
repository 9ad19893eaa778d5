from typing import Annotated

import numpy as np
from arpwarden import Column, Detector, Options, hookimpl
from msgspec import Meta

ARPWARDEN_API = 1


class OldDetectorDetectorOptions(Options):
    """What the configuration may say under `detectors: {old_detector: ...}`."""

    threshold: Annotated[float, Meta(gt=0, le=1)] = 0.5


class OldDetectorDetector(Detector):
    """Scores a claim by its direct signs of forgery, if another MAC still holds the address."""

    options: OldDetectorDetectorOptions
    extractor = "claims"
    features = ("pressure", "rival_alive")  # `arpwarden features` shows them all
    model = "old_detector"

    def __init__(self, options: OldDetectorDetectorOptions) -> None:
        super().__init__(options)
        self.threshold = options.threshold

    def score(self, features: Column) -> Column:
        pressure, rival_alive = features.T
        return np.where(rival_alive > 0, np.tanh(pressure.clip(min=0)), 0)


@hookimpl
def arpwarden_detector() -> type[Detector]:
    return OldDetectorDetector
