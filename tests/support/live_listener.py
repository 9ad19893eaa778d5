"""Runs the `live` source in a lab host, and returns the bytes that the kernel filter has passed."""

import json
import subprocess
import sys

from tests.support import wire

END_MARKER = wire.build_request("02:00:00:00:00:ee", "192.0.2.238", "192.0.2.239")
FRAMES_PER_SEND = 100  # `Namespace.send` puts them on a command line
SCRIPT = """
import json, sys
from arpwarden_plugins.sources.live import Live, LiveOptions
options = LiveOptions(**json.loads(sys.argv[1]))
end_marker = bytes.fromhex(sys.argv[2])
captured = []
for index, frames in enumerate(Live(options).listen([], lambda _: None)):
    if index == 0:
        print("listening", flush=True)
    captured += [frames.data[start:][:length].tobytes() for start, length in zip(frames.start, frames.length)]
    if end_marker in captured:
        frames_hex = [frame.hex() for frame in captured[: captured.index(end_marker)]]
        print(json.dumps({"frames": frames_hex, "ring": frames.data.tobytes().replace(bytes(8), b"").hex()}))
        break
"""


class LiveListener:
    """Captures in `namespace` with the `live` source's `options`, until `END_MARKER` arrives."""

    def __init__(self, namespace, interfaces=("eth0",), **options):
        arguments = json.dumps({"interfaces": interfaces, **options}), END_MARKER.hex()
        self._process = namespace.start(sys.executable, "-c", SCRIPT, *arguments, stdout=subprocess.PIPE, stderr=None)
        assert self._process.stdout.readline() == "listening\n"
        self.ring_content = b""  # the whole ring after `capture_frames`, without its runs of zeros

    def capture_frames(self, sender, frames, device="eth0"):
        """Send `frames` and `END_MARKER` from the namespace `sender`, and return all that was captured before it."""
        frames = [*frames, END_MARKER]
        for start in range(0, len(frames), FRAMES_PER_SEND):
            sender.send(*frames[start : start + FRAMES_PER_SEND], device=device)
        result = json.loads(self._process.stdout.readline())
        self.ring_content = bytes.fromhex(result["ring"])
        return list(map(bytes.fromhex, result["frames"]))
