"""Base class of the detectors that run a model file."""

from pathlib import Path

from arpwarden.errors import InputError
from arpwarden.model.loader import Model
from arpwarden.model.metadata import Threshold
from arpwarden.packets import Column
from arpwarden.plugin.base import Detector, Options


class ModelOptions(Options):
    model: Path | None = None  # a file that `arpwarden train` wrote
    threshold: Threshold | None = None  # default: the threshold validated in training


class ModelDetector(Detector):
    """Scores rows with the model file `options.model`, whose card names the extractor and the features."""

    options: ModelOptions
    shipped: Path | None = None  # a model installed with the plugin, which is loaded without the sandbox

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        if options.model is None:
            raise InputError("a detector that ships no model needs the key 'model': a file from `arpwarden train`")
        self._model = Model(options.model, is_trusted=options.model == self.shipped)
        self.card = self._model.card
        self.extractor = self.card.extractor
        self.features = self.card.features
        self.ignores = self.card.ignores
        self.history = self.card.history
        self.threshold = options.threshold or self.card.threshold
        self.model = self._model.name

    def score(self, features: Column) -> Column:
        return self._model.score(features)
