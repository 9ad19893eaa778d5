"""The addresses of the sensor's own host, kept up to date from the kernel."""

from arpwarden.addresses import parse_mac
from arpwarden.bindings.table import BindingKey
from arpwarden.links import Links


class HostAddresses:
    def __init__(self) -> None:
        self._links = Links()
        self._read_addresses()

    def refresh(self) -> None:
        """Cheap enough for every batch, so that an address that has just failed over no longer counts as local."""
        if self._links.refresh():
            self._read_addresses()

    def close(self) -> None:
        self._links.close()

    def _read_addresses(self) -> None:
        self.macs = [parse_mac(link.mac) for link in self._links.all]
        self.bindings: dict[BindingKey, int] = {
            (segment, int(address)): parse_mac(link.mac)
            for link in self._links.all
            for address in link.addresses
            for segment in link.segments
        }
