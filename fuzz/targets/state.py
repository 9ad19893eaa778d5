"""The state database and the action journal. State that loads must be usable and savable. No action is undone."""

import shutil
import sqlite3
from contextlib import closing

from arpwarden import SECOND, Event, Segment, ip_text, mac_text
from arpwarden.bindings.table import BindingTable
from arpwarden.config.inventory import Inventory
from arpwarden.plugin.base import Action
from arpwarden.response.journal import Journal
from arpwarden.service.state_store import StateStore

EVENT = Event(kind="spoof", severity="high", time="2027-01-01T00:00:00.000000Z", frame=1, incident="abc")


def build_seeds(directory):
    clear_directory(directory)
    with closing(sqlite3.connect(directory / "db")) as connection:
        connection.executescript("PRAGMA page_size = 512; VACUUM")  # small pages, so that most mutations hit used bytes
    table = BindingTable(Inventory(), SECOND)
    store = StateStore(directory / "db", table, print)
    for key in (Segment("eth0", vlans=(7,)), 0xC0000201), (Segment(None, "VXLAN 1"), 0xFE80 << 112 | 1):
        table.bind(key, 0x5E005301, 0, 1)
        table.bind(key, 0x5E005366, 2 * SECOND, 2)
        table.record_conflict(key, 2 * SECOND, 0x5E005366)
        table.record_device((key[0], 0x5E005301), 3)
        table.accepted[key] = 0x5E005301
    store.save(3 * SECOND, [EVENT], everything=True)
    store.close()
    Journal(directory, "arp_pin", {"max_actions": 3}).add(Action("pin 192.0.2.1", {"ip": "192.0.2.1"}))
    return [(directory / "db").read_bytes(), (directory / "journal/arp_pin.json").read_bytes()]


def run_input(data, directory):
    clear_directory(directory)
    if not data.startswith(b"SQL"):
        (directory / "journal").mkdir()
        (directory / "journal/arp_pin.json").write_bytes(data)
        Journal(directory, "arp_pin")
        return
    (directory / "db").write_bytes(data)
    table = BindingTable(Inventory(), SECOND)
    with closing(StateStore(directory / "db", table, warn=lambda _: None)) as store:
        for event in (*store.list_latest_incidents(9), *store.get_history("a"), *store.list_unclosed_incidents()):
            event.to_json()
        for key, binding in table.bindings.items():
            macs = binding.mac, table.get_learned_owner(key, 0) or 0, *binding.former, *binding.barred
            assert ip_text(key[1])
            assert all(map(mac_text, macs))
            assert isinstance(binding.last_seen, int | float)
            assert binding.retention_rank
        for (_, mac), device in table.devices.items():
            assert mac_text(mac)
            assert device.retention_rank
        assert all(map(mac_text, table.accepted.values()))
        store.save(SECOND, [EVENT], everything=True)


def clear_directory(directory):
    shutil.rmtree(directory)
    directory.mkdir()
