"""The names that the manual of release 0.1 made public stay importable."""

from importlib import import_module

import pytest

PUBLIC_NAMES = {
    "arpwarden": """BROADCAST ROUTER_ADVERT SECOND Action Actor Arp Claim Column Context Declined Detector Event Excerpt
        Extractor Findings Frames InputError Leases Moment Observation Options Packets Responder Rows Segment Source
        Summary Transport as_ipv6 hookimpl ip_text is_ipv6 is_link_local is_station mac_text whole_ip""",
    "arpwarden.headers": "at_every_byte gather layout mac_of prefetch",
    "arpwarden.links": "Link Links",
    "arpwarden.model": "Card Graph Input Model ModelDetector ModelOptions Preprocessing derived",
    "arpwarden.tables": "AS_TEXT MAX_HEADER SEPARATORS Table TableSource missing_extra",
    "arpwarden.temporal": "NAMES WINDOW describe described history shifts windows",
    "arpwarden.testing": "ATTACKER GATEWAY MONITOR Host PluginError event ordinary pcap replay scanning spoofing",
}


@pytest.mark.parametrize("module_name", PUBLIC_NAMES)
def test_released_names_are_exported(module_name):
    assert set(PUBLIC_NAMES[module_name].split()) - set(import_module(module_name).__all__) == set()
