"""The agent's persistent state, in SQLite. Ages count observed time only, so downtime and clock steps add nothing."""

import json
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from arpwarden.bindings.table import CAPACITY, BindingTable
from arpwarden.errors import InputError
from arpwarden.events import Event
from arpwarden.packets import SECOND
from arpwarden.service import state_schema as schema

# Everything is read once and then kept in memory, so the page cache is small. So is the write-ahead log.
PRAGMAS = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = 64;
PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 524288;
"""
LATEST_EVENT_NUMBERS = "SELECT max(number) FROM events WHERE step != 'action' GROUP BY incident"
MAX_EVENTS = 20_000
CHANGE_SAVE_INTERVAL = 30 * SECOND
COMPONENT_SAVE_INTERVAL = 300 * SECOND
FULL_SAVE_INTERVAL = 3600 * SECOND
RETRY_INTERVAL = 5 * SECOND


class StateStore:
    """If the file cannot be used, the agent continues, and queries still return the events that were not written."""

    def __init__(
        self,
        path: Path,
        table: BindingTable,
        warn: Callable[[str], None],
        export_states: Callable[[], Mapping[str, bytes]] = dict,
    ) -> None:
        """Load `path` into `table`. `export_states` returns the inspectors' current states by name."""
        self.previously_observed = 0  # microseconds, by earlier processes
        self.component_states: dict[str, bytes] = {}
        self._path = path
        self._table = table
        self._warn = warn
        self._export_states = export_states
        self._connection: sqlite3.Connection | None = None
        self._unsaved_events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._unsaved_states: set[str] = set()
        self._next_change_save = 0
        self._next_component_save = COMPONENT_SAVE_INTERVAL
        self._next_full_save = FULL_SAVE_INTERVAL
        self._retry_at: int | None = None  # set while the last write has failed
        try:
            self._load_or_replace()
        except (sqlite3.Error, OSError) as error:
            self.close()  # and never reopen it: that would overwrite what was not loaded
            warn(f"{path} cannot be used ({error}); nothing is stored until a restart")

    @property
    def is_writable(self) -> bool:
        return self._connection is not None and self._retry_at is None

    def set_component_state(self, name: str, state: bytes) -> None:
        """The next `save` writes it, if it has changed."""
        if self.component_states.get(name) != state:
            self.component_states[name] = state
            self._unsaved_states.add(name)

    def save(self, clock: int, events: Iterable[Event] = (), everything: bool = False) -> None:
        """Write `events` at once, and anything else when its interval has passed or if `everything` is set."""
        self._unsaved_events.extend(event for event in events if event.kind != "new_device")
        if not self._connection or (not everything and self._retry_at is not None and clock < self._retry_at):
            return
        everything = everything or clock >= self._next_full_save
        if everything or clock >= self._next_component_save:
            self._next_component_save = clock + COMPONENT_SAVE_INTERVAL
            for name, state in self._export_states().items():
                self.set_component_state(name, state)
        has_changes = bool(self._table.unsaved_bindings or self._table.unsaved_devices)
        are_changes_due = has_changes and clock >= self._next_change_save
        if everything or are_changes_due or self._unsaved_events or self._unsaved_states:
            self._commit_changes(self._connection, clock, everything)

    def list_latest_incidents(
        self, limit: int, is_match: Callable[[Event | schema.EventHeader], bool] = lambda _: True
    ) -> list[Event]:
        """Return the last event, other than an action, of the `limit` latest matching incidents, oldest first."""
        return list(islice(self._iterate_latest_events(is_match), limit))[::-1]

    def list_events(self, incident_ids: Collection[str], actions_only: bool) -> list[Event]:
        """Return the events of the incidents `incident_ids`, in order."""
        condition = "incident IN (SELECT value FROM json_each(?)) AND (step = 'action' OR NOT ?) ORDER BY number"
        stored = self._select_events(condition, json.dumps(list(incident_ids)), actions_only)
        unsaved = [event for event in self._unsaved_events if event.event == "action" or not actions_only]
        return stored + [event for event in unsaved if event.incident in incident_ids]

    def get_history(self, id_prefix: str) -> list[Event]:
        """Return the events of the incidents whose ids start with `id_prefix`, in order."""
        stored = self._select_events("substr(incident, 1, ?) = ? ORDER BY number", len(id_prefix), id_prefix)
        return stored + [event for event in self._unsaved_events if event.incident.startswith(id_prefix)]

    def list_unclosed_incidents(self) -> list[Event]:
        """Return the last event of each stored incident that has no `close`."""
        return self._select_events(f"step != 'close' AND number IN ({LATEST_EVENT_NUMBERS})")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _iterate_latest_events(self, is_match: Callable[[Event | schema.EventHeader], bool]) -> Iterator[Event]:
        """Scan from the newest event, so that a query that finds its matches early reads few rows."""
        seen_ids = set()
        for event in reversed(self._unsaved_events):
            if event.event != "action" and event.incident not in seen_ids:
                seen_ids.add(event.incident)
                if is_match(event):
                    yield event
        for incident_id, text in self._select_rows("step != 'action' ORDER BY number DESC"):
            if incident_id not in seen_ids:
                seen_ids.add(incident_id)
                if is_match(schema.decode_header(text)):
                    yield schema.decode_event(text)

    def _select_events(self, condition: str, *parameters: object) -> list[Event]:
        return [schema.decode_event(text) for _, text in self._select_rows(condition, *parameters)]

    def _select_rows(self, condition: str, *parameters: object) -> Iterable[tuple[str, str]]:
        if not self._connection:
            return []
        return self._connection.execute(f"SELECT incident, event FROM events WHERE {condition}", parameters)

    def _load_or_replace(self) -> None:
        try:
            self._load()
        except (sqlite3.DatabaseError, ValueError, TypeError, RecursionError) as error:
            error_name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")  # absent for text that is not UTF-8
            if isinstance(error, sqlite3.OperationalError) and error_name != "SQLITE_ERROR":
                raise  # the disk has failed, not the file
            self._rename_corrupt_file(error)
            self._load()

    def _load(self) -> None:
        connection = self._connection = sqlite3.connect(_get_uri(self._path), uri=True, check_same_thread=False)
        # An exclusive lock needs no shared-memory file, which a full disk could not hold.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > schema.FORMAT_VERSION:
            self.close()
            raise InputError(f"{self._path}: was written by a newer release (format {version}); it is not modified")
        (check_result,) = connection.execute("PRAGMA quick_check").fetchone()
        if check_result != "ok":
            raise sqlite3.DatabaseError(check_result)
        connection.executescript(PRAGMAS)
        if version == 0:
            connection.executescript(schema.SCHEMA)
        ((observed,),) = schema.read_rows(connection, "agent")
        bindings = schema.read_bindings(connection)
        devices = schema.read_devices(connection)
        accepted = schema.read_accepted(connection)
        component_states = schema.read_component_states(connection)
        for (text,) in connection.execute("SELECT event FROM events"):
            schema.decode_event(text)
        self.list_unclosed_incidents()  # validates the columns that the queries use

        self.previously_observed = observed
        self.component_states = component_states
        self._table.bindings = bindings
        self._table.devices = devices
        self._table.accepted = accepted

    def _rename_corrupt_file(self, error: Exception) -> None:
        new_path = f"{self._path}.damaged-{time.time_ns()}"
        for suffix in ("", "-wal"):  # before closing, which would merge the log into the corrupt file
            if (path := Path(f"{self._path}{suffix}")).exists():
                path.rename(new_path + suffix)
        self.close()
        self._warn(f"{self._path} was corrupt ({error}); it is kept as {new_path}, and learning restarts")

    def _commit_changes(self, connection: sqlite3.Connection, clock: int, everything: bool) -> None:
        try:
            with connection:
                self._write_table(connection, clock, everything)
                self._write_events(connection)
                self._write_component_states(connection)
                connection.execute("UPDATE agent SET observed = ?", (self.previously_observed + clock,))
        except sqlite3.Error as error:
            self._retry_at = clock + RETRY_INTERVAL
            self._warn(f"{self._path} cannot be written ({error}); detection continues")
            return
        self._retry_at = None
        self._unsaved_events.clear()
        self._unsaved_states.clear()
        self._table.unsaved_bindings.clear()
        self._table.unsaved_devices.clear()
        self._next_change_save = clock + CHANGE_SAVE_INTERVAL
        if everything:
            self._next_full_save = clock + FULL_SAVE_INTERVAL

    def _write_table(self, connection: sqlite3.Connection, clock: int, everything: bool) -> None:
        table = self._table
        binding_keys = table.unsaved_bindings & table.bindings.keys()
        device_keys = table.unsaved_devices
        (stored_count,) = connection.execute("SELECT count(*) FROM holdings").fetchone()
        if everything or stored_count > CAPACITY:  # a rewrite also deletes the rows that the table has evicted
            binding_keys = set(table.bindings)
            device_keys = set(table.devices)
            for name in ("holdings", "devices", "accepted"):
                connection.execute(f"DELETE FROM {name}")
            accepted_rows = ((*schema.encode_key(key), mac) for key, mac in table.accepted.items())
            connection.executemany("INSERT INTO accepted VALUES (?, ?, ?)", accepted_rows)
        binding_rows = (
            schema.encode_binding(key, table.bindings[key], table.get_learned_owner(key, clock), clock)
            for key in binding_keys
        )
        connection.executemany("REPLACE INTO holdings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", binding_rows)
        device_rows = (schema.encode_device(key, table.devices[key]) for key in device_keys)
        connection.executemany("REPLACE INTO devices VALUES (?, ?, ?, ?, ?)", device_rows)

    def _write_events(self, connection: sqlite3.Connection) -> None:
        rows = ((event.incident, event.event, schema.encode_event(event)) for event in self._unsaved_events)
        connection.executemany("INSERT INTO events (incident, step, event) VALUES (?, ?, ?)", rows)
        connection.execute("DELETE FROM events WHERE number <= (SELECT max(number) FROM events) - ?", (MAX_EVENTS,))

    def _write_component_states(self, connection: sqlite3.Connection) -> None:
        if self._unsaved_states:
            connection.execute(schema.COMPONENT_STATES_SCHEMA)
            rows = ((name, self.component_states[name]) for name in self._unsaved_states)
            connection.executemany("REPLACE INTO component_states VALUES (?, ?)", rows)


def _get_uri(path: Path) -> str:
    """On a read-only disk, SQLite can neither lock the file nor create a log, but the content is still valid."""
    uri = path.absolute().as_uri()
    if os.access(path.parent, os.W_OK):
        return uri
    return uri + ("?mode=ro&vfs=unix-none" if Path(f"{path}-wal").exists() else "?immutable=1")
