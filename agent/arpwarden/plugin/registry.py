"""Finds plugins by entry point, imports those that are configured, and validates their options."""

import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any, get_type_hints

import msgspec
from msgspec.structs import astuple

from arpwarden.config.validation import ConfigLocation, convert
from arpwarden.errors import InputError, suggest_spelling
from arpwarden.events import Event
from arpwarden.incident_kinds import SEVERITIES, Severity, register_kinds
from arpwarden.plugin import directory
from arpwarden.plugin.base import Actor, PacketAnalyser, Plugin, Responder
from arpwarden.plugin.validation import collect_plugin_classes, format_exception, list_unset_attributes

INSTANCE_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"  # it names files in the state directory

loaded: dict[str, dict[str, type[Plugin]]] = {}  # by plugin name, then by role


@cache
def list_environment_plugins() -> dict[str, EntryPoint]:
    """Return the plugins that are installed in the Python environment."""
    return {entry.name: entry for entry in entry_points(group="arpwarden")}


def list_built_in_inspectors() -> list[str]:
    entries = list_environment_plugins().values()
    return sorted(entry.name for entry in entries if entry.module.startswith("arpwarden_plugins.inspectors."))


def list_installed_plugins() -> dict[str, EntryPoint]:
    """The plugin directory is read on every call, so that a reload finds plugins added since the start."""
    packages = directory.list_added_packages().values()
    return {
        entry.name: entry for package in packages for entry in directory.get_entry_points(package)
    } | list_environment_plugins()


def get_plugin_classes(name: str) -> dict[str, type[Plugin]]:
    """Import the plugin `name` once, and return its classes by role."""
    if name not in loaded:
        if not (entry := list_environment_plugins().get(name)):
            try:
                directory.extend_import_path()
            except (InputError, OSError) as error:
                raise InputError(f"plugin '{name}' is not loaded: {error}") from None
            installed = list_installed_plugins()
            if not (entry := installed.get(name)):
                raise InputError(f"no plugin named '{name}' is installed; {suggest_spelling(name, installed)}")
        loaded[name] = load(name, entry.load)
    return loaded[name]


def load(name: str, import_module: Callable[[], object]) -> dict[str, type[Plugin]]:
    """Import and validate a plugin, and register its incident kinds."""
    try:
        classes = collect_plugin_classes(import_module())
        for cls in classes.values():
            if issubclass(cls, PacketAnalyser):
                register_kinds(cls.kinds)
    except (Exception, SystemExit) as error:
        raise InputError(f"plugin '{name}' failed to load: {format_exception(error)}") from error
    return classes


@cache
def _build_options_type(plugin: type[Plugin]) -> type:
    """Extend the plugin's options with those that the core gives to every responder."""
    fields: list[tuple[str, Any, Any]] = []
    if issubclass(plugin, Responder | Actor):
        fields += [("kinds", tuple[str, ...] | None, None), ("min_severity", Severity, "info")]
    if issubclass(plugin, Actor):
        fields += [("dry_run", bool, False), ("max_actions", Annotated[int, msgspec.Meta(ge=1, le=1000)], 64)]
        fields += [("until_released", bool, False)]
    declared = get_type_hints(plugin)["options"]
    return msgspec.defstruct(declared.__name__, fields, bases=(declared,), kw_only=True)


class PluginConfig:
    """One instance of a plugin, with validated options. The key `plugin` in `settings` defaults to `name`."""

    def __init__(self, role: str, name: str, settings: object = None, location: ConfigLocation | None = None) -> None:
        location = location or ConfigLocation(f"plugin '{name}'")
        self.name = name
        self.plugin = name
        self.settings: Any = {} if settings is None else settings  # as written, for the journal
        options = self.settings
        if isinstance(options, dict) and "plugin" in options:
            if not re.fullmatch(INSTANCE_NAME, name):
                raise location.build_error("the name of an instance may have only letters, digits, '_' and '-'")
            options = dict(options)
            self.plugin = convert(options.pop("plugin"), str, location.get_child(".plugin"))
        try:
            classes = get_plugin_classes(self.plugin)
        except InputError as error:
            raise location.build_error(str(error)) if location.keys else error from None
        if role not in classes:
            raise location.build_error(f"'{self.plugin}' has type {' and '.join(classes)}, expected {role}")
        self.factory = classes[role]
        options_type = _build_options_type(self.factory)  # type: ignore[arg-type]  # a class is hashable
        self.options: Any = convert(options, options_type, location)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PluginConfig):
            return NotImplemented
        is_same_instance = self.name == other.name and self.factory is other.factory
        return is_same_instance and astuple(self.options) == astuple(other.options)

    def accepts_event(self, event: Event) -> bool:
        """Return whether `event` passes the responder's `kinds` and `min_severity` and is not suppressed."""
        is_severe = SEVERITIES.index(event.severity) >= SEVERITIES.index(self.options.min_severity)
        has_kind = self.options.kinds is None or event.kind in self.options.kinds
        return is_severe and has_kind and not event.suppressed

    def start(self) -> Any:
        """Construct the plugin."""
        try:
            plugin = self.factory(self.options)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"plugin '{self.name}' failed to start: {format_exception(error)}") from error
        if missing := list_unset_attributes(plugin):
            raise InputError(f"plugin '{self.name}' failed to start: it must set {', '.join(missing)}")
        return plugin
