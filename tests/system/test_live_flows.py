"""The `flows` extractor on live capture."""

import json
import subprocess
import sys

LISTENER = """
import json, socket
from arpwarden import Options
from arpwarden.decode import Decoder
from arpwarden.decode.clock import SteadyClock
from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.extractors.flows import Flows

server = socket.create_server(("", 2575), family=socket.AF_INET6, dualstack_ipv6=True, backlog=9)
decoder = Decoder(SteadyClock())
decoder.wants_transport = True
extractor = Flows(Options())
for number, frames in enumerate(PluginConfig("source", "live").start().listen(["eth0"], print)):
    if not number:
        print("listening", flush=True)
    packets = decoder.decode(frames)
    for rows in [*extractor.extract(packets), *extractor.expire(decoder.clock.now)]:
        for ip, row in zip(rows.identities()["Source IP"], rows.features.tolist()):
            print(json.dumps({"Source IP": ip} | dict(zip(extractor.features, row))), flush=True)
"""
SENDER = """
import socket, struct, sys
for address in sys.argv[1:]:
    with socket.create_connection((address, 2575)) as connection:
        connection.sendall(bytes(1000))
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # closes with RST
"""


def test_live_flows_have_payload_lengths_with_header_only_capture(lab):
    for host in lab.gateway, lab.monitor:
        host.enable_ipv6()
    assert lab.monitor.ping(lab.gateway.address6, 2)
    listener = lab.gateway.start("timeout", 60, sys.executable, "-c", LISTENER, stdout=subprocess.PIPE)
    with listener.stdout:
        assert listener.stdout.readline() == "listening\n"
        lab.monitor.run(sys.executable, "-c", SENDER, lab.gateway.address, lab.gateway.address6)
        for address in lab.monitor.address, lab.monitor.address6:
            row = next(row for row in map(json.loads, listener.stdout) if row["Protocol"] == 6)
            assert row["Source IP"] == address
            assert row["Fwd Packet Length Max"] == 1000
            assert row["SYN Flag Count"] == 2
            assert row["RST Flag Count"] > 0
