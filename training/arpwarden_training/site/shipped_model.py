"""The shipped claims model, which site training uses as its reference."""

from functools import cache

from arpwarden import Column
from arpwarden.model import Model
from arpwarden_plugins.detectors.forest import SHIPPED_MODEL
from arpwarden_training.data.claim_dataset import select_features


@cache
def load_shipped_model() -> Model:
    return Model(SHIPPED_MODEL)


def score_claims(model: Model, features: Column) -> Column:
    """Score rows that have all columns of the `claims` extractor."""
    return model.score(select_features(features, model.card.features))
