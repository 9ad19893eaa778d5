"""The configuration, with each built-in plugin's options. No plugin is started, so nothing is sent."""

import random
import re
from contextlib import suppress
from pathlib import Path

from arpwarden import InputError
from arpwarden.config.loader import load_config, read_state_dir

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "config"
SEEDS = b"""
inventory: [&a {ip: 192.0.2.1, mac: 0000.5e00.5301, vlan: 7}, {<<: *a, ip: "2001:db8::1", critical: yes}]
---
shared: [{ip: 192.0.2.0/28, macs: [00-00-5e-00-53-01], reason: routers}]
authorised: [{ip: 192.0.2.1-192.0.2.9, mac: 00005e005301, interface: eth0}]
---
suppress: [{kinds: [scan], reason: audit, from: 2027-03-01, until: 2027-03-02 06:00+01:00}]
---
quiet_seconds: 90.5
trust_after_hours: 2
health: {metrics_port: 9742, metrics_file: a.prom}
---
responders: {webhook: {url: "https://example.org:8/a"}, evidence: on, log: {format: cef, kinds: [spoof]}}
---
source: {plugin: pyshark}
detectors: {forest: off, rclnet: {model: a.onnx, threshold: 0.5}}
"""
YAML_TAGS = (
    "int",
    "float",
    "bool",
    "binary",
    "set",
    "omap",
    "pairs",
    "timestamp",
    "seq",
    "map",
    "null",
    "value",
    "merge",
)
EDGE_CASE_VALUES = [
    *(f"!!{tag} {value}" for tag in YAML_TAGS for value in ("''", "1", "[a]", "{a: b}")),
    *(".nan", ".inf", "1e999", "-1", "9" * 5000, "~", "~no-such-user/a", "on", "[]", "{}", "[[]]", "{[]: 1}", "="),
    *(
        '"\\0"',
        '"\\ud800"',
        '"\\U7fffffff"',
        '"\\Uffffffff"',
        "&b [*b]",
        "{<<: 1}",
        "{1.5: a}",
        "a" * 300,
        "0001-01-01",
    ),
]


def build_seeds(directory):
    (directory / "inventory.csv").write_bytes((EXAMPLE_DIRECTORY / "inventory.csv").read_bytes())
    examples = [re.sub(rb"\s*#.*", b"", path.read_bytes()) for path in sorted(EXAMPLE_DIRECTORY.glob("*.yaml"))]
    return examples + SEEDS.split(b"---")


def mutate_input(data, max_size, seed):
    """Replace a word with one of `EDGE_CASE_VALUES`."""
    random_source = random.Random(seed)
    words = list(re.finditer(rb"[\w./-]+", data))
    if not words or random_source.random() < 0.6:
        return None
    word = random_source.choice(words)
    return (data[: word.start()] + random_source.choice(EDGE_CASE_VALUES).encode() + data[word.end() :])[:max_size]


def run_input(data, directory):
    path = directory / "site.yaml"
    path.write_bytes(data)
    with suppress(InputError):
        read_state_dir(path)
    load_config(path)
