"""The `labels.json` file of a directory of captures."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from arpwarden import InputError
from arpwarden.addresses import parse_ip, parse_mac
from arpwarden.files import read_text

LABELS_FILE = "labels.json"


class Label(msgspec.Struct, omit_defaults=True):
    """One entry of the file. The field names are its keys."""

    file: str
    kind: str  # "spoof", or "attack" if no address is spoofed; any other value is benign
    attacker_macs: list[str] = []
    spoofed_ips: list[str] = []
    network: str | None = None  # captures with the same value stay in the same split
    undecidable: bool = False  # excludes the capture
    tags: list[str] = []  # the simulated scenarios and attack parameters
    forged_frames: list[int] = []  # numbers of the first spoofed frames


class LabelledCapture(NamedTuple):
    directory: Path
    label: Label

    @property
    def path(self) -> Path:
        return self.directory / self.label.file

    @property
    def network(self) -> Hashable:
        """The key that groups captures for a split. A capture without `label.network` is its own group."""
        return self.label.network or self.path.resolve()

    def parse_attacker_macs(self) -> set[int]:
        return self._parse_addresses(parse_mac, self.label.attacker_macs)

    def parse_spoofed_ips(self) -> set[int]:
        return self._parse_addresses(parse_ip, self.label.spoofed_ips)

    def _parse_addresses(self, parse: Callable[[str], int], addresses: list[str]) -> set[int]:
        try:
            return set(map(parse, addresses))
        except ValueError as error:
            raise InputError(f"{self.directory / LABELS_FILE}: {self.label.file}: {error}") from None


def list_labelled_captures(directories: Iterable[Path]) -> list[LabelledCapture]:
    """Return the captures of `directories`, except those that are undecidable or of the kind "format"."""
    return [LabelledCapture(directory, label) for directory in directories for label in _read_labels(directory)]


def _read_labels(directory: Path) -> list[Label]:
    path = directory / LABELS_FILE
    try:
        labels = msgspec.json.decode(read_text(path), type=list[Label])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None
    for label in labels:
        label.kind = label.kind.strip().lower()
        if (label.kind in ("spoof", "attack")) != bool(label.attacker_macs):
            raise InputError(
                f"{path}: {label.file}: attacker_macs is required for kind 'spoof' or 'attack', and invalid otherwise"
            )
    return [label for label in labels if not label.undecidable and label.kind != "format"]


def write_labels(directory: Path, labels: list[Label]) -> None:
    (directory / LABELS_FILE).write_bytes(b"[\n" + b",\n".join(map(msgspec.json.encode, labels)) + b"\n]\n")
