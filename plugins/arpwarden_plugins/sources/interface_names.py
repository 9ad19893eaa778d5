"""The names of the interfaces in a capture file."""

import re

# Wireshark's programs write these for a pipe, a converted file and an imported hex dump.
PLACEHOLDER_PATTERN = re.compile(r"-|/dev/(stdin|fd/\d+)|Unknown/not available .*|Fake IF, .*")


def get_interface_name(recorded_name: str, index: int) -> str | None:
    """Return `recorded_name`, or `index` as text if it is empty.

    A placeholder gives None, as in a pcap file. Such interfaces share a segment, since a capture from a pipe can record
    each direction of one link as an interface.
    """
    return None if PLACEHOLDER_PATTERN.fullmatch(recorded_name) else recorded_name or str(index)
