"""Write-ahead journal of actions, so that another process can undo them after a crash."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from arpwarden.errors import InputError
from arpwarden.events import Event
from arpwarden.files import write_atomically
from arpwarden.plugin.base import Action
from arpwarden.plugin.registry import PluginConfig

FORMAT_VERSION = 1
# `undo` needs none of these, and release 0.1 rejects some of their names and values.
CORE_OPTIONS = ("kinds", "min_severity", "dry_run", "max_actions", "until_released")

Settings = dict[str, Any]


class JournalEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """An `Action`, with optional fields that release 0.1 ignores."""

    description: str
    details: dict[str, str]
    settings: Settings | None = None  # stored only if they differ from the file's
    retained_event: Event | None = None  # the incident of an action that stays until it is released

    @property
    def action(self) -> Action:
        return Action(self.description, self.details)


class JournalFile(msgspec.Struct):
    version: int
    settings: Settings  # the actor's, because the configuration may be invalid or different at the time of the undo
    actions: list[JournalEntry]


class Journal:
    """One actor's file, which exists only while it has entries."""

    def __init__(self, state_directory: Path, name: str, settings: Settings | None = None) -> None:
        """Read the journal of the instance `name`, or raise `InputError`. `settings` are stored with new entries."""
        self.name = name
        self.settings = settings or {}
        self.is_writable = True
        self._path = state_directory / "journal" / f"{name}.json"
        self.entries = {entry.description: entry for entry in _read_entries(self._path)}

    @property
    def actions(self) -> list[Action]:
        return [entry.action for entry in self.entries.values()]

    def add(self, action: Action, retained_event: Event | None = None) -> None:
        entry = JournalEntry(action.description, action.details, self.settings, retained_event)
        if self.entries.get(action.description) != entry:
            self._write(self.entries | {action.description: entry})

    def remove(self, actions: Iterable[Action]) -> None:
        descriptions = {action.description for action in actions}
        if not descriptions.isdisjoint(self.entries):
            self._write({key: entry for key, entry in self.entries.items() if key not in descriptions})

    def get_plugin_config(self, entry: JournalEntry) -> PluginConfig:
        """Return the configuration of the actor that applied `entry`, or raise `InputError`."""
        return PluginConfig("responder", self.name, entry.settings)

    def _write(self, entries: dict[str, JournalEntry]) -> None:
        if not self.is_writable:
            raise OSError(f"{self._path} belongs to the responder's next instance")
        if entries:
            self._path.parent.mkdir(exist_ok=True)
            write_atomically(self._path, _encode_entries(entries), mode=0o600)
        else:
            self._path.unlink(missing_ok=True)
        self.entries = entries


def list_journals(state_directory: Path) -> list[str]:
    """Return the instance names of the actors that have a journal."""
    return sorted(path.stem for path in (state_directory / "journal").glob("*.json"))


def get_journal_settings(config: PluginConfig) -> Settings:
    """Return the settings that recreate the actor for an undo.

    Release 0.1 takes the file's name for the plugin's. It rejects the key `plugin`, so it reports the journal of a
    second instance and leaves it unmodified.
    """
    settings = {key: value for key, value in config.settings.items() if key not in (*CORE_OPTIONS, "plugin")}
    return settings if config.plugin == config.name else settings | {"plugin": config.plugin}


def _read_entries(path: Path) -> list[JournalEntry]:
    try:
        content = msgspec.json.decode(path.read_bytes(), type=JournalFile)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is corrupt ({error}); undo its actions manually, and move the file") from None
    if content.version != FORMAT_VERSION:
        raise InputError(f"{path}: has format version {content.version}, expected {FORMAT_VERSION}")
    return [replace(entry, settings=content.settings) if entry.settings is None else entry for entry in content.actions]


def _encode_entries(entries: Mapping[str, JournalEntry]) -> bytes:
    settings = next(iter(entries.values())).settings or {}
    stored = [replace(entry, settings=None) if entry.settings == settings else entry for entry in entries.values()]
    return msgspec.json.encode(JournalFile(FORMAT_VERSION, settings, stored))
