"""The `claims` extractor: features of each claim that a MAC holds an IP address. See docs/detection.md."""

from arpwarden import Extractor, hookimpl
from arpwarden_plugins.extractors.claims.extractor import Claims

__all__ = ["Claims"]


@hookimpl
def arpwarden_extractor() -> type[Extractor]:
    return Claims
