"""Runs a plugin module through the replay pipeline, without installing it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import ModuleType
from unittest.mock import patch

from arpwarden.config.loader import Config, load_config
from arpwarden.events import Event
from arpwarden.plugin import registry
from arpwarden.plugin.base import Responder
from arpwarden.plugin.names import MODULE_PREFIX
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response.dispatcher import ResponderDispatcher
from arpwarden.testing.samples import pcap


class PluginError(Exception):
    """A responder raised an exception or a warning on its worker thread, or the plugin would never be called."""


class EventCollector(Responder):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []

    def handle(self, event: Event) -> None:
        self.events.append(event)


def replay(
    plugin: ModuleType,
    traffic: Iterable[tuple[float, bytes]] | Path | str,
    options: Mapping[str, object] | None = None,
    *,
    config: Path | None = None,
) -> list[Event]:
    """Replay `traffic` with the module `plugin`, and return all events once the plugin is closed.

    `traffic` is a path, or pairs of a time in seconds and an Ethernet frame. `options` are the plugin's options as
    they would be written in a configuration, and the file `config` gives all other settings.

    A source or detector replaces the default one, an inspector runs beside the built-in ones, and an actor runs in
    dry-run mode. An extractor runs if it declares `kinds`, or if the same module has a detector that scores it.
    """
    # Imported late, so that the samples alone do not load NumPy.
    from arpwarden.replay.replayer import Replayer
    from arpwarden.replay.session import replay_files

    name = plugin.__name__.rpartition(".")[2].removeprefix(MODULE_PREFIX)
    classes = registry.load(name, lambda: plugin)
    is_extractor_only = list(classes) == ["extractor"]
    if is_extractor_only and not getattr(classes["extractor"], "kinds", ()):
        raise PluginError(f"'{name}' has an extractor that declares no kinds, and no detector that scores its rows")
    # The module name does not show whether the plugin's name has underscores or hyphens.
    registrations = dict.fromkeys((name, name.replace("_", "-")), classes)
    collector = EventCollector()
    with patch.dict(registry.loaded, registrations), _get_capture_path(traffic) as capture_path:
        settings = load_config(config)
        # `options` apply to an extractor only if the module has no other class.
        roles = [role for role in classes if role != "extractor" or is_extractor_only]
        plugins = {role: PluginConfig(role, name, options) for role in roles}
        _enable_plugins(settings, plugins)
        source = plugins.get("source") or settings.source_named("pcap")
        detectors = [detector.start() for detector in settings.detectors]
        responders = [plugins["responder"]] if "responder" in plugins else []
        with closing(ResponderDispatcher(responders, settings.sensor, [collector])) as dispatcher:
            replay_files(Replayer(settings, source.start(), detectors), [capture_path], dispatcher)
    if dispatcher.errors:
        raise PluginError("; ".join(sorted(dispatcher.errors)))
    return collector.events


def _enable_plugins(settings: Config, plugins: dict[str, PluginConfig]) -> None:
    """Add the detection plugins in `plugins`, which is keyed by role, in place of any configured instance of them."""
    if detector := plugins.get("detector"):
        settings.detectors = [detector]
    for role, instances in (("inspector", settings.inspectors), ("extractor", settings.extractors)):
        if plugin := plugins.get(role):
            for name in [name for name, instance in instances.items() if instance.factory is plugin.factory]:
                del instances[name]
            instances[plugin.name] = plugin


@contextmanager
def _get_capture_path(traffic: Iterable[tuple[float, bytes]] | Path | str) -> Iterator[str]:
    """Yield `traffic` if it is a path, and otherwise the path of a temporary pcap file that contains it."""
    if isinstance(traffic, Path | str):
        yield str(traffic)
        return
    with NamedTemporaryFile(suffix=".pcap") as file:
        file.write(pcap(traffic))
        file.flush()
        yield file.name
