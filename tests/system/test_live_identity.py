"""Device identity through the kernel filter, and across a restart."""

from lab.agent import wait_until
from tests.support.wire_protocols import build_cdp, build_lldp


def test_self_reports_are_captured_live_and_stored(lab, start_agent):
    def get_self_reports():
        return {row["ip"]: row["unverified"] for row in agent.query_json("devices") if row["unverified"]}

    expected = {lab.monitor.address: {"model": "MX450"}, lab.station.address: {"model": "AP 1700"}}
    agent = start_agent()
    lab.gateway.ping(lab.monitor.address)
    lab.gateway.ping(lab.station.address)
    # A switch does not forward LLDP, so the frames are sent from the gateway's own switch port.
    frames = build_lldp(lab.monitor.mac, b"MX450"), build_cdp(lab.station.mac, b"AP 1700")
    lab.switch.send(*frames, device=lab.gateway.port)
    wait_until(lambda: get_self_reports() == expected, description="the models")
    assert agent.stop() == 0
    agent.start()
    assert get_self_reports() == expected
