"""Test support for plugin authors: sample events, sample traffic, and a replay through the real pipeline."""

from arpwarden.testing.harness import PluginError, replay
from arpwarden.testing.samples import ATTACKER, GATEWAY, MONITOR, Host, event, ordinary, pcap, scanning, spoofing

__all__ = [
    "ATTACKER",
    "GATEWAY",
    "MONITOR",
    "Host",
    "PluginError",
    "event",
    "ordinary",
    "pcap",
    "replay",
    "scanning",
    "spoofing",
]
