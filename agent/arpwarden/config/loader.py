"""Loads and merges the configuration files: the core's keys, and the options of each plugin."""

import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from arpwarden.config.inventory import Inventory
from arpwarden.config.inventory_loader import InventorySetting, load_inventory
from arpwarden.config.policy import MAX_RULES, AuthorisedMacRule, Policy, SharedAddressRule, Suppression
from arpwarden.config.switches import MAX_SWITCHES, Switch
from arpwarden.config.validation import ConfigLocation, convert
from arpwarden.errors import InputError
from arpwarden.incident_kinds import require_known_kinds
from arpwarden.packets import SECOND
from arpwarden.plugin.base import PacketAnalyser, Responder
from arpwarden.plugin.registry import PluginConfig, get_plugin_classes, list_built_in_inspectors

VERSION = 1
RULE_LIMIT = msgspec.Meta(max_length=MAX_RULES)
SERVICE_CONFIG = Path("/etc/arpwarden/config.yaml")
STATE_DIR = Path("/var/lib/arpwarden")
DEFAULT_METRICS_ADDRESS = "127.0.0.1"
HOSTS_EXTRACTOR = "hosts"
HOSTS_DETECTOR = "host_forest"  # runs beside the configured detectors, unless it or its extractor is turned off
CONCATENATED_KEYS = ("shared", "authorised", "suppress")  # across files, like the inventory; other lists are replaced


class Health(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """An interval of 0 disables the heartbeat or the silence alarm."""

    heartbeat_seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 900
    silence_seconds: Annotated[float, msgspec.Meta(ge=0, le=604_800)] = 600
    metrics_file: Path | None = None
    metrics_port: Annotated[int, msgspec.Meta(ge=1, le=65_535)] | None = None
    metrics_address: str = DEFAULT_METRICS_ADDRESS

    def __post_init__(self) -> None:
        try:
            ip_address(self.metrics_address)
        except ValueError:
            raise ValueError(f"'metrics_address' must be an IP address, got '{self.metrics_address}'") from None
        if self.metrics_address != DEFAULT_METRICS_ADDRESS and not self.metrics_port:
            raise ValueError("'metrics_address' needs a 'metrics_port'")


class ConfigSchema(msgspec.Struct, forbid_unknown_fields=True):
    """A key whose value is null counts as absent."""

    version: int = VERSION
    sensor: str | None = None
    state_dir: Path = STATE_DIR
    trust_after_hours: Annotated[float, msgspec.Meta(ge=0, le=8760)] = 24
    quiet_seconds: Annotated[float, msgspec.Meta(ge=1, le=86_400)] = 600
    source: dict[str, Any] | None = None
    extractors: dict[str, Any] | None = None
    detectors: dict[str, Any] | None = None
    inspectors: dict[str, Any] | None = None
    responders: dict[str, Any] | None = None
    inventory: InventorySetting | None = None
    shared: Annotated[list[SharedAddressRule], RULE_LIMIT] | None = None
    authorised: Annotated[list[AuthorisedMacRule], RULE_LIMIT] | None = None
    suppress: Annotated[list[Suppression], RULE_LIMIT] | None = None
    switches: Annotated[list[Switch], msgspec.Meta(max_length=MAX_SWITCHES)] | None = None
    health: Health = Health()


KEYS = ConfigSchema.__struct_fields__


class ConfigFile(NamedTuple):
    location: ConfigLocation
    content: dict[str, Any]  # as written
    settings: ConfigSchema


@dataclass
class Config:
    """The validated configuration. Durations are microseconds, and plugins are listed by instance name."""

    sensor: str
    state_dir: Path
    trust_after: int
    idle_timeout: int
    source: PluginConfig | None
    extractors: dict[str, PluginConfig]
    detectors: list[PluginConfig]
    inspectors: dict[str, PluginConfig]
    responders: dict[str, PluginConfig]
    disabled_extractors: set[str]
    is_log_disabled: bool
    inventory: Inventory
    policy: Policy
    switches: list[Switch]
    health: Health

    @property
    def live_source(self) -> PluginConfig:
        return self.source or PluginConfig("source", "live")

    @property
    def live_responders(self) -> dict[str, PluginConfig]:
        """The configured responders, with `log` unless it is turned off and another responder sends notifications."""
        has_notifier = any(issubclass(responder.factory, Responder) for responder in self.responders.values())
        if "log" in self.responders or (self.is_log_disabled and has_notifier):
            return self.responders
        return {"log": PluginConfig("responder", "log")} | self.responders

    @property
    def live_plugins(self) -> list[PluginConfig]:
        return [self.live_source, *self.inspectors.values(), *self.live_responders.values()]

    def source_named(self, name: str) -> PluginConfig:
        return self.source if self.source and self.source.name == name else PluginConfig("source", name)

    def responder_named(self, name: str) -> PluginConfig:
        return self.responders.get(name) or PluginConfig("responder", name)

    def select_extractors(self, scored_names: Iterable[str]) -> list[PluginConfig]:
        """Return the extractors to run: configured ones that raise alerts, and those that a detector scores."""
        selected = {
            name: extractor
            for name, extractor in self.extractors.items()
            if issubclass(extractor.factory, PacketAnalyser) and extractor.factory.kinds
        }
        for name in scored_names:
            if name in self.disabled_extractors:
                raise InputError(f"extractors.{name}: is turned off, but a detector scores its rows")
            selected[name] = self.extractors.get(name) or PluginConfig("extractor", name)
        return list(selected.values())


def load_config(path: Path | None) -> Config:
    """Read and validate the file `path` and those that override it. If `path` is None, return the defaults."""
    base_directory = path.parent if path else Path()
    files = [_read_file(file, base_directory) for file in list_config_files(path)]
    content: dict[str, Any] = reduce(_merge_files, (file.content for file in files), {})
    settings = convert(content, ConfigSchema, ConfigLocation(str(path), "", base_directory))

    def locate(key: str, name: str = "") -> ConfigLocation:
        """Options may come from several files, so an error in them names each."""
        paths = [
            file.location.file for file in files if key in file.content and (not name or name in file.content[key])
        ]
        return ConfigLocation(
            " and ".join(paths) or "the default configuration", f"{key}.{name}".rstrip("."), base_directory
        )

    def configure_plugins(
        role: str, entries: dict[str, Any] | None, defaults: Sequence[str] = ()
    ) -> dict[str, PluginConfig]:
        """YAML reads `off` as False and `on` as True."""
        for name in defaults:
            get_plugin_classes(name)  # its incident kinds stay valid even if it is turned off
        return {
            name: PluginConfig(role, name, None if options is True else options, locate(f"{role}s", name))
            for name, options in (dict.fromkeys(defaults) | (entries or {})).items()
            if options is not False
        }

    get_plugin_classes(HOSTS_EXTRACTOR)  # its incident kinds stay valid even if it is turned off
    detector_entries = dict(settings.detectors or {"forest": None})
    detector_entries.setdefault(HOSTS_DETECTOR, (settings.extractors or {}).get(HOSTS_EXTRACTOR) is not False)
    detectors = configure_plugins("detector", detector_entries)
    if not detectors:
        raise locate("detectors").build_error("every detector is turned off")
    config = Config(
        sensor=settings.sensor or platform.node(),
        state_dir=settings.state_dir,
        trust_after=round(settings.trust_after_hours * 3600 * SECOND),
        idle_timeout=round(settings.quiet_seconds * SECOND),
        source=_configure_source(settings.source, locate("source")) if settings.source else None,
        extractors=configure_plugins("extractor", settings.extractors, ["claims"]),
        detectors=list(detectors.values()),
        inspectors=configure_plugins("inspector", settings.inspectors, list_built_in_inspectors()),
        responders=configure_plugins("responder", settings.responders),
        disabled_extractors={name for name, options in (settings.extractors or {}).items() if options is False},
        is_log_disabled=(settings.responders or {}).get("log") is False,
        inventory=load_inventory(
            (file.settings.inventory or [], file.location.get_child("inventory")) for file in files
        ),
        policy=Policy(settings.shared or (), settings.authorised or (), settings.suppress or ()),
        switches=settings.switches or [],
        health=settings.health,
    )
    # Incident kinds can be validated only now that all plugins are loaded.
    for name, responder in config.responders.items():
        location = locate("responders", name)
        require_known_kinds(responder.options.kinds or (), f"{location.file}: {location.keys}.kinds")
    for file in files:
        for index, rule in enumerate(file.settings.suppress or ()):
            require_known_kinds(rule.kinds or (), f"{file.location.file}: suppress[{index}].kinds")
    return config


def list_config_files(path: Path | None) -> list[Path]:
    """Return `path`, then its overrides sorted by name. Those of config.yaml are in config.d."""
    if path is None:
        return []
    try:
        candidates = sorted(get_override_directory(path).iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return [path]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    overrides = [file for file in candidates if file.suffix.lower() in (".yaml", ".yml")]
    return [path, *(file for file in overrides if not file.name.startswith("."))]


def get_override_directory(path: Path) -> Path:
    return path.parent / f"{path.stem}.d"


def find_service_config(path: Path | None) -> Path | None:
    return path or (SERVICE_CONFIG if SERVICE_CONFIG.exists() else None)


def read_state_dir(path: Path | None) -> Path:
    """Read `state_dir` even from files that are otherwise invalid, because actions must be undone in any case."""
    if path is None:
        return STATE_DIR
    from arpwarden.config.yaml_loader import read_key

    state_dir = read_key(path, "state_dir")
    for file in list_config_files(path)[1:]:
        with suppress(OSError):
            state_dir = read_key(file, "state_dir") or state_dir
    return convert(state_dir or str(STATE_DIR), Path, ConfigLocation(str(path), "state_dir", path.parent))


def _read_file(path: Path, base_directory: Path) -> ConfigFile:
    from arpwarden.config.yaml_loader import read_yaml  # a replay without a configuration does not import PyYAML

    location = ConfigLocation(str(path), "", base_directory)
    document = read_yaml(path)
    content = convert({} if document is None else document, dict[str, Any], location)
    content = {key: value for key, value in content.items() if value is not None or key not in KEYS}
    settings = convert(content, ConfigSchema, location)
    if settings.version != VERSION:
        raise location.get_child("version").build_error(f"this release reads version {VERSION}, not {settings.version}")
    content.pop("inventory", None)  # a list or a file name, so it is concatenated after it has been read
    return ConfigFile(location, content, settings)


def _merge_files(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    source = base.get("source", {})
    if override.get("source", {}).get("plugin") not in (None, source.get("plugin")) and "plugin" in source:
        base = base | {"source": {}}  # the options of one source do not apply to another
    lists = {key: base[key] + override[key] for key in CONCATENATED_KEYS if key in base and key in override}
    return _merge_mappings(base, override) | lists


def _merge_mappings(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in override.items():
        if not isinstance(base.get(key), dict):
            result[key] = value
        elif isinstance(value, dict):
            result[key] = _merge_mappings(base[key], value)
        elif value is not None and value is not True:  # naming a plugin again keeps its options
            result[key] = value
    return result


def _configure_source(settings: dict[str, Any], location: ConfigLocation) -> PluginConfig:
    name = settings.get("plugin")
    if not isinstance(name, str):
        raise location.build_error("needs the key 'plugin', with the name of a source")
    return PluginConfig("source", name, {key: value for key, value in settings.items() if key != "plugin"}, location)
