"""Loads tests/cases as captures with expected incidents. It shares no code with the product or its simulator."""

import json
import lzma
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support import wire
from tests.support.scenario.expected import Expectation
from tests.support.scenario.script import Scenario

CASES_DIRECTORY = Path(__file__).parents[2] / "cases"
VIEWS = ["mirror", "mirror-arp", "gateway", "gateway-arp"]


class Case(NamedTuple):
    name: str
    build_capture: Callable[[], bytes]
    config: str | None  # YAML
    expected: Expectation
    known_failure: str | None  # how the shipped model fails this case


def list_cases():
    """Yield a `Case` for each view of each entry."""
    for path in sorted(CASES_DIRECTORY.glob("*.yaml")):
        entries = yaml.load(path.read_text(), yaml.CSafeLoader)
        for title, entry in entries.items():
            if base_title := entry.pop("like", None):
                inherited = {key: value for key, value in entries[base_title].items() if key != "known_failure"}
                entry = entries[title] = inherited | entry
            yield from _expand_views(f"{path.stem}/{title}", **entry)


def _expand_views(
    name, spoof, other, config=None, views=VIEWS, since=0, flaws=(), recording=None, known_failure=None, **settings
):
    if recording:
        build_capture = partial(_read_recording, recording)
    else:
        run_scenario = cache(lambda: Scenario(name, **settings).run())

        def build_capture(view):
            return wire.build_pcap(run_scenario().get_captured_frames(view, since, flaws))

        empty_scenario = Scenario(name, hosts=settings.get("hosts"), seconds=0)
        spoof, other, config = _resolve_host_names([spoof, other, config], empty_scenario)
    for view in views:
        is_known_failure = known_failure and view in known_failure.get("views", views)
        yield Case(
            f"{name}/{view}",
            partial(build_capture, view),
            json.dumps(config) if config else None,
            Expectation(view, spoof, other),
            known_failure["reason"] if is_known_failure else None,
        )


def _read_recording(recording, view):
    position, _, arp_only = view.partition("-")
    capture = lzma.decompress((CASES_DIRECTORY / "recordings" / f"{recording}.{position}.pcap.xz").read_bytes())
    return wire.filter_pcap(capture, wire.is_resolution) if arp_only else capture


def _resolve_host_names(value, scenario, key=""):
    """Replace host names with addresses, under the keys that hold an IP or a MAC."""
    if isinstance(value, dict):
        return {key: _resolve_host_names(item, scenario, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolve_host_names(item, scenario, key) for item in value]
    if value and key.endswith("ip"):
        return scenario.resolve_ip(str(value))
    if value and key.endswith(("mac", "macs", "src")):
        return scenario.resolve_mac(value)
    return value
