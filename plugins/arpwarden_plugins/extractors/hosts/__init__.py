"""The `hosts` extractor: header statistics for each source and target, to detect scans and floods."""

from arpwarden import Extractor, hookimpl
from arpwarden_plugins.extractors.hosts.extractor import Hosts

__all__ = ["Hosts"]


@hookimpl
def arpwarden_extractor() -> type[Extractor]:
    return Hosts
