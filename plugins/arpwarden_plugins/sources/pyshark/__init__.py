"""The `pyshark` source."""

from collections.abc import Callable, Iterator, Sequence

from arpwarden import Frames, InputError, Options, Source, hookimpl
from arpwarden_plugins.sources.pyshark.files import read_files
from arpwarden_plugins.sources.pyshark.live import capture_interfaces
from arpwarden_plugins.sources.pyshark.tshark import Tshark
from arpwarden_plugins.sources.pyshark.wifi_keys import WifiNetwork


class PysharkOptions(Options):
    interfaces: tuple[str, ...] = ()
    promiscuous: bool = True
    wifi: tuple[WifiNetwork, ...] = ()


class PysharkSource(Source):
    """Uses Wireshark to read other file formats and link types and to decrypt Wi-Fi, from files or live."""

    options: PysharkOptions

    def __init__(self, options: PysharkOptions) -> None:
        super().__init__(options)
        self._tshark = Tshark([network.read_key() for network in options.wifi])

    def read(
        self, inputs: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
    ) -> Iterator[Frames]:
        return read_files(self._tshark, inputs, warn, progress)

    def listen(self, interfaces: Sequence[str], warn: Callable[[str], None]) -> Iterator[Frames]:
        names = list(dict.fromkeys(interfaces or self.options.interfaces))
        if not names:
            raise InputError("the pyshark source has no interface to listen on; set its option 'interfaces'")
        return capture_interfaces(self._tshark, names, self.options.promiscuous, warn)


@hookimpl
def arpwarden_source() -> type[Source]:
    return PysharkSource
