"""Frames, through the decoder, both extractors, the shipped model and the claim correlator.

An input is a sequence of frames, record preceded by `MARKER`, one byte for its link type and one for its time delta.
"""

from functools import cache

import numpy as np

from arpwarden import Frames
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from tests.support import wire, wire6
from tests.support.encapsulations import ENCAPSULATIONS
from tests.support.wire import GATEWAY, LAPTOP, MONITOR, MONITOR_IP, SPARE

MARKER = b"\xf0\x0f\xf0"
LINK_TYPES = (1, 0, 9, 101, 105, 108, 113, 127, 192, 228, 229, 276)


def build_seeds(directory):
    def encode_input(*frames, link=1):
        return b"".join(MARKER + bytes([LINK_TYPES.index(link), 100]) + frame for frame in frames)

    yield from (encode_input(frame, link=link) for link, frame, _ in ENCAPSULATIONS.values())
    yield encode_input(
        *(frame for _, frame in wire.merge_timelines(wire.build_benign_traffic(4), wire.build_poisoning(1.5, 4)))
    )
    dhcp_request = wire.build_packet(
        SPARE, wire.BROADCAST_MAC, "0.0.0.0", "255.255.255.255", protocol=17, body=wire.build_dhcp(3, SPARE, MONITOR_IP)
    )
    yield encode_input(
        dhcp_request, wire.build_dhcp_ack(SPARE, MONITOR_IP), wire.build_request(SPARE, MONITOR_IP, MONITOR_IP)
    )
    yield encode_input(
        wire.build_packet6(MONITOR, GATEWAY, "fe80::a", "fe80::1", protocol=6, body=bytes(12) + b"\x50\2" + bytes(6))
    )
    source_option = wire6.build_source_option(GATEWAY)
    for message in (
        wire6.build_router_advertisement(source_option),
        wire6.build_router_solicitation(source_option),
        wire6.build_solicitation("fe80::a", wire6.build_unknown_option() + source_option),
        wire6.build_redirect("fe80::2", "2001:db8::1", wire6.build_target_option(SPARE)),
    ):
        benign_frame = wire6.build_frame(GATEWAY, MONITOR, "fe80::1", "fe80::a", message, extensions=(0, 60))
        yield encode_input(
            benign_frame, *[wire6.build_spoofed_advertisement(LAPTOP, "fe80::1", MONITOR, "fe80::a")] * 2
        )


@cache
def load_plugins():
    config = load_config(None)
    return config, [detector.start() for detector in config.detectors], PluginConfig("extractor", "flows")


def run_input(data, directory):
    records = [record for record in data.split(MARKER) if len(record) >= 2]
    config, detectors, flows = load_plugins()
    pipeline = Pipeline(config, detectors)
    extractor = flows.start()
    pipeline.decoder.wants_excerpts = True
    if len(records) % 2:  # the decoder has a separate fast path without transport headers
        pipeline.decoder.wants_transport = True
        pipeline.on_packets = lambda packets: list(extractor.extract(packets))
    for event in pipeline.run([build_batch(records)]):
        event.to_json()
    list(extractor.expire(None))


def build_batch(records):
    lengths = np.array([len(record) - 2 for record in records], np.int64)
    return Frames(
        data=np.frombuffer(b"".join(record[2:] for record in records), np.uint8),
        start=lengths.cumsum() - lengths,
        length=lengths,
        number=np.arange(1, len(records) + 1),
        time=np.array([(record[1] - 20) ** 3 * 2 + (record[1] >> 7 << 30) for record in records], np.int64).cumsum(),
        link=np.array([LINK_TYPES[record[0] % len(LINK_TYPES)] for record in records], np.uint16),
        interface=np.zeros_like(lengths),
    )
