"""Replays cases through the pipeline, with a model that is loaded once."""

import msgspec

from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig


class CaseRunner:
    def __init__(self, output_directory, model_path=None):
        self._output_directory = output_directory
        self._source = PluginConfig("source", "pcap").start()
        settings = {"model": str(model_path.resolve())} if model_path else None
        self._forest = PluginConfig("detector", "forest", settings).start()

    def find_failures(self, case):
        stem = self._output_directory / case.name.replace("/", "_")
        capture_path = stem.with_suffix(".pcap")
        capture_path.write_bytes(case.build_capture())
        config_path = None
        if case.config:
            config_path = stem.with_suffix(".yaml")
            config_path.write_text(case.config)
        pipeline = Pipeline(load_config(config_path), [self._forest])
        warnings = []
        events = list(pipeline.run(self._source.read([str(capture_path)], warnings.append, lambda _: None)))
        assert warnings == []
        assert events, f"{case.name} produced no event"
        return case.expected.find_failures(msgspec.to_builtins(events))
