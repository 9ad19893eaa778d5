"""TCP and UDP frames for tests of the `flows` extractor."""

import struct

from tests.support import wire
from tests.support.reference_flows import ACK, FIN, PSH, SYN
from tests.support.wire import GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP

TCP = 6
UDP = 17
CLIENT = (MONITOR_IP, 40000)
SERVER = (GATEWAY_IP, 2575)


def build_frame(source, destination, protocol=TCP, flags=ACK, payload_bytes=0, option_bytes=0):
    ports = struct.pack("!HH", source[1], destination[1])
    header = {
        TCP: ports + struct.pack("!8xBBH4x", (20 + option_bytes) << 2, flags, 512) + b"\x01" * option_bytes,
        UDP: ports + struct.pack("!H2x", 8 + payload_bytes),
    }.get(protocol, b"")
    build = wire.build_packet6 if ":" in source[0] else wire.build_packet
    macs = (MONITOR, GATEWAY) if source == CLIENT else (GATEWAY, MONITOR)
    frame = build(*macs, source[0], destination[0], protocol=protocol, body=header + bytes(payload_bytes))
    return frame.ljust(60, b"\0")


TCP_CONNECTION = [
    (0, build_frame(CLIENT, SERVER, flags=SYN, option_bytes=20)),
    (0.001, build_frame(SERVER, CLIENT, flags=SYN | ACK, option_bytes=20)),
    (0.002, build_frame(CLIENT, SERVER, flags=PSH | ACK, payload_bytes=300)),
    (1, wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)),
    (8.002, build_frame(SERVER, CLIENT, flags=FIN | ACK, payload_bytes=60)),
    (8.003, build_frame(CLIENT, SERVER, flags=FIN | ACK)),
    (9, build_frame(SERVER, CLIENT)),
]
