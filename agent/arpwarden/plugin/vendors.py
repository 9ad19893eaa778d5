"""Vendor names from the copy of the IEEE OUI registry that netaddr bundles.

Its files are read directly: `netaddr.OUI` takes 0.1 s and 15 MB to load, which every incident would pay for.
"""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

LOCALLY_ADMINISTERED_BIT = 0x02_0000  # of an OUI
NO_MAC = "00:00:00:00:00:00"  # on a link that has no MAC addresses


def get_vendor(mac: str) -> str | None:
    """Return the organisation that registered the first three bytes of `mac` with the IEEE."""
    return None if mac == NO_MAC else _look_up_oui(int(mac[:8].replace(":", ""), 16))


@lru_cache(maxsize=4096)
def _look_up_oui(oui: int) -> str | None:
    index = _read_index()
    line_start = index.find(b"\n%d," % oui)
    if line_start < 0:
        return "locally administered" if oui & LOCALLY_ADMINISTERED_BIT else None
    offset = int(index[line_start : line_start + 32].split(b",")[1])
    with _get_registry_path("oui.txt").open("rb") as registry:
        registry.seek(offset)
        return registry.readline().decode().partition("(hex)")[2].strip()


@cache
def _read_index() -> bytes:
    """Each line has an OUI, and the offset and size of its record in oui.txt."""
    return b"\n" + _get_registry_path("oui.idx").read_bytes()


@cache
def _get_registry_path(name: str) -> Path:
    spec = find_spec("netaddr")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'netaddr'")
    return Path(spec.origin).parent / "eui" / name
