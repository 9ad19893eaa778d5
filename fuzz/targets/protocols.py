"""The decoder of each protocol that inspectors read, and the reassembly of IPv6 fragments.

The first byte of an input selects a sample frame. The rest replaces that frame from the start of its message, so every
mutation reaches the protocol's decoder. The result must not depend on the bytes around the frame.
"""

from tests.support import wire6
from tests.support.decoding import decode_frames, list_messages
from tests.support.ndp_variants import build_advertisement
from tests.support.protocol_samples import SAMPLES

FRAGMENTS = wire6.split_into_fragments(build_advertisement("fe80::3", extensions=[60] * 3), 16)
SEED_FRAMES = [*(sample.frame for sample in SAMPLES.values()), FRAGMENTS[1]]
IP_HEADERS = {b"\x08\x00": (20, 16, 23), b"\x86\xdd": (40, 18, 20)}  # size, offsets of length and protocol


def get_message_offset(frame):
    if frame[12:14] not in IP_HEADERS:
        return 14
    header_size, _, protocol_offset = IP_HEADERS[frame[12:14]]
    return 14 + header_size + (8 if frame[protocol_offset] == 17 else 0)


def build_seeds(directory):
    for index, frame in enumerate(SEED_FRAMES):
        yield bytes([index]) + frame[get_message_offset(frame) :]


def run_input(data, directory):
    if not data:
        return
    seed_frame = SEED_FRAMES[data[0] % len(SEED_FRAMES)]
    frame = bytearray(seed_frame[: get_message_offset(seed_frame)] + data[1:])
    if seed_frame[12:14] in IP_HEADERS:
        _, length_offset, _ = IP_HEADERS[seed_frame[12:14]]
        frame[length_offset : length_offset + 2] = bytes(2)  # the decoder then takes the captured length
    at_buffer_end = list_messages(decode_frames([FRAGMENTS[0], frame])[1])[1]
    before_other_bytes = list_messages(decode_frames([FRAGMENTS[0], frame, b"\1" * 64])[1])[1]
    assert at_buffer_end == before_other_bytes
