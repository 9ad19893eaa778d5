"""The `flows` extractor: statistics of bidirectional IP flows."""

from arpwarden import Extractor, hookimpl
from arpwarden_plugins.extractors.flows.extractor import Flows

__all__ = ["Flows"]


@hookimpl
def arpwarden_extractor() -> type[Extractor]:
    return Flows
