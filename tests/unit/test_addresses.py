"""IPv6 addresses with 64 leading zeros must not pass for IPv4."""

import pytest

from arpwarden import Detector, ip_text
from arpwarden.addresses import parse_host, parse_ip
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from tests.support import wire


class FlagAllDetector(Detector):
    extractor = "flows"
    features = ("Flow Duration",)
    threshold = 0.5
    model = "flag-all"

    def score(self, features):
        return features[:, 0] * 0 + 1


@pytest.mark.parametrize("source", ["::", "::1", "::1:0:1"])
def test_low_ipv6_address_is_not_treated_as_ipv4(tmp_path, source):
    (tmp_path / "a.pcap").write_bytes(
        wire.build_pcap([(0, wire.build_packet6(wire.LAPTOP, wire.BROADCAST_MAC, source, "ff02::16"))])
    )
    (tmp_path / "site.yaml").write_text("suppress: [{ip: 0.0.0.0/0, reason: all of IPv4, until: 2099-01-01}]")
    pipeline = Pipeline(load_config(tmp_path / "site.yaml"), [FlagAllDetector()])
    reader = PluginConfig("source", "pcap").start()
    events = pipeline.replay(reader, [str(tmp_path / "a.pcap")], pytest.fail, lambda _: None)
    assert {(event.hosts, event.suppressed) for event in events if event.kind == "anomaly"} == {
        ((source, "ff02::16"), None)
    }
    assert ip_text(parse_host(source)) == source
    with pytest.raises(ValueError, match="not an IP address"):
        parse_ip(source)
