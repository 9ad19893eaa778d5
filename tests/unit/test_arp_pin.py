"""The incidents for which `arp_pin` plans a pin."""

import pytest
from msgspec.structs import replace

from arpwarden.plugin.registry import PluginConfig
from tests.support.dispatching import build_event
from tests.support.wire import GATEWAY, GATEWAY_IP


@pytest.mark.parametrize(
    "fields",
    [
        {"owner_trust": None},
        {"owner_trust": "own"},
        {"owner_trust": "shared"},
        {"owner_trust": "learned", "kind": "conflict"},
        {"tunnel": "VXLAN 42"},
        {"ip": "169.254.0.9"},
    ],
    ids=str,
)
def test_no_pin_is_planned(fields):
    actor = PluginConfig("responder", "arp_pin").start()
    event = build_event(ip=GATEWAY_IP, owner_mac=GATEWAY, owner_trust="inventory")
    assert actor.plan(event)
    assert actor.plan(replace(event, **fields)) is None
