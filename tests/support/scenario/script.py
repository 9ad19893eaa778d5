"""Runs a case's script on top of the shared background traffic. tests/cases/README.md describes the notation."""

import hashlib
import inspect
import re
from functools import cache

from tests.support.scenario.host import ScriptedHost
from tests.support.scenario.lan import ScenarioLan
from tests.support.scenario.stack import REMOTE_IPS, get_ip_version

SUBNET = "192.168.7"
PREFIX = "2001:db8:7"
DEFAULT_HOSTS = {
    "gateway": {"number": 1, "role": "router"},
    "monitor": 10,
    "pump": {"number": 11, "system": "embedded"},
    "station": {"number": 20, "system": "windows"},
    "printer": {"number": 30, "system": "embedded"},
    "desk": {"number": 40, "system": "windows"},
    "laptop": 66,
}
# Sender, destination and mean interval in seconds.
BACKGROUND_TRAFFIC = [
    ("monitor", "station", 3),
    ("monitor", "remote", 5),
    ("pump", "remote", 11),
    ("station", "remote", 7),
    ("desk", "remote", 13),
    ("desk", "printer", 70),
    ("printer", "remote", 90),
    ("laptop", "remote", 17),
]
ADDRESS_SUFFIXES = {4: [""], 6: ["/link", "/6"]}


class Scenario:
    def __init__(self, seed, script="", hosts=None, families=(4,), router=None, seconds=400):
        self.lan = ScenarioLan(seed)
        self._families = families
        self._seconds = seconds
        self._groups = {}
        self._routers = {4: f"{SUBNET}.1", 6: "fe80::1"}
        if router:
            router_ip = self.resolve_ip(router)
            self._routers[get_ip_version(router_ip)] = router_ip
        for name, settings in (DEFAULT_HOSTS | (hosts or {})).items():
            self._add_hosts(name, **settings if isinstance(settings, dict) else {"number": settings})
        self._schedule_background_traffic()
        for line in script.splitlines():
            if words := line.partition("#")[0].split():
                self._schedule_line(*words)

    def run(self):
        self.lan.run(self._seconds)
        return self.lan

    def resolve_ip(self, word):
        name, _, form = word.partition("/")
        if name == "remote":
            return REMOTE_IPS[int(form or 4)]
        if number := self._groups.get(name, {}).get(name):
            return {"": f"{SUBNET}.{number}", "6": f"{PREFIX}::{number}", "link": f"fe80::{number}"}[form]
        return re.sub(r"(?<![\w:])(?=::\w)", PREFIX, re.sub(r"(?<!\d)(?=\.\d)", SUBNET, word))

    def resolve_mac(self, word):
        """Derive a MAC from any name, a host's or not. `name+1` is the next MAC of the same vendor."""
        if word == "random":
            return (b"\x02" + self.lan.random.randbytes(5)).hex(":")
        if ":" in word:
            return word
        name, _, offset = word.partition("+")
        digest = hashlib.sha256(name.encode()).digest()
        return (bytes([digest[0] & 0xFC]) + digest[1:5] + bytes([digest[5] // 2 + int(offset or 0)])).hex(":")

    def _add_hosts(self, name, number, count=None, mac=None, ip=None, absent=False, **settings):
        members = {f"{name}{index + 1}": number + index for index in range(count)} if count else {name: number}
        self._groups |= {name: members} | {member: {member: number} for member, number in members.items()}
        suffixes = [suffix for version in self._families for suffix in ADDRESS_SUFFIXES[version]]
        for member in members:
            words = [member + suffix for suffix in suffixes] if ip is None else ip
            addresses = list(map(self.resolve_ip, words))
            self.lan.hosts[member] = ScriptedHost(
                self.lan, self.resolve_mac(mac or member), addresses, self._routers, is_on=not absent, **settings
            )

    def _schedule_background_traffic(self):
        for version in self._families:
            for sender, destination, interval in BACKGROUND_TRAFFIC:
                ip = self.resolve_ip(f"{destination}/6" if version == 6 else destination)
                self._schedule_repeatedly(interval, self.lan.hosts[sender].send_packet, ip)
        if 6 in self._families and self._routers[6] == "fe80::1":
            self.lan.call_later(0, self.lan.hosts["gateway"].advertise_router)
            self._schedule_repeatedly(150, self.lan.hosts["gateway"].advertise_router)

    def _schedule_repeatedly(self, interval, action, *arguments):
        time = self.lan.random.uniform(0.1, interval)
        while time < self._seconds:
            self.lan.call_later(time, action, *arguments)
            time += interval * self.lan.random.uniform(0.8, 1.2)

    def _schedule_line(self, times, hosts, method_name, *words):
        calls = self._expand_arguments(method_name, words)
        steps = [(name, call) for name in self._expand_list(hosts) for call in calls]
        for start in self._expand_times(times):
            for index, (name, call) in enumerate(steps):
                action = getattr(self.lan.hosts[name], method_name)
                arguments = {key: self._convert_argument(key, text) for key, text in call.items()}
                self.lan.call_later(start + index * 0.003 + self.lan.random.uniform(0, 0.0001), action, **arguments)

    def _expand_arguments(self, method_name, words):
        """Return one mapping of parameter names to words for each combination of the listed values."""
        parameters = _get_parameter_names(method_name)
        calls = [{}]
        for index, word in enumerate(words):
            key, text = word.split("=") if "=" in word else (parameters[index], word)
            values = [text] if key in ("macs", "repeats") else self._expand_list(text)
            calls = [call | {key: value} for call in calls for value in values]
        return calls

    def _expand_times(self, text):
        for part in text.split(","):
            if periodic := re.fullmatch(r"([\d.]+)-([\d.]*)/([\d.]+)", part):
                start, end, step = (float(group or self._seconds) for group in periodic.groups())
                yield from (start + index * step for index in range(int((end - start) / step + 1e-6) + 1))
            else:
                start, _, count = part.partition("x")
                yield from (float(start) + index * 0.0001 for index in range(int(count or 1)))

    def _expand_list(self, text):
        items = []
        for part in text.split(","):
            if span := re.fullmatch(r"(.*\.)(\d+)-(\d+)", part):
                items += [f"{span[1]}{number}" for number in range(int(span[2]), int(span[3]) + 1)]
            else:
                items += self._groups.get(part, [part])
        return items

    def _convert_argument(self, key, text):
        match key:
            case "ip" | "claim" | "origin":
                return self.resolve_ip(text)
            case "mac" | "src":
                return self.resolve_mac(text)
            case "macs":
                return list(map(self.resolve_mac, text.split(",")))
            case "to" | "client":
                return self.lan.hosts[text]
            case "repeats":
                return tuple(map(float, text.split(",")))
            case "delay":
                return float(text)
        return int(text) if text.isdigit() else text


@cache
def _get_parameter_names(method_name):
    return tuple(inspect.signature(getattr(ScriptedHost, method_name)).parameters)[1:]
