"""Prometheus metrics, in a file or over HTTP. No label holds an address or a device's name."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from arpwarden.config.loader import Health
from arpwarden.files import write_atomically
from arpwarden.incident_kinds import list_kinds
from arpwarden.service.control_messages import AgentStatus
from arpwarden.service.metrics_server import MetricsServer

EXPORT_INTERVAL_SECONDS = 10
RESPONDER_METRICS = (  # name, help text, and field of `ResponderStatus`
    ("responder_delivered_total", "Events handled.", "delivered"),
    ("responder_dropped_total", "Events dropped from a full queue.", "dropped"),
    ("responder_failures_total", "Errors raised or reported.", "failures"),
    ("responder_queued", "Events waiting.", "queued"),
)


class MetricsExporter(Collector):
    """A port that is in use or a file that cannot be written is reported through `warn`, and retried."""

    def __init__(self, settings: Health, warn: Callable[[str], None]) -> None:
        self.settings = settings
        self._warn = warn
        self._version = version("arpwarden")
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(namespace="arpwarden", registry=self._registry)  # node_exporter has the unprefixed names
        self._cleanup = ExitStack()
        self._is_serving = False
        self._next_export = 0.0

    def update(self, status: AgentStatus) -> None:
        self._status = status
        self._updated_at = time.time()
        if time.monotonic() >= self._next_export:
            self._next_export = time.monotonic() + EXPORT_INTERVAL_SECONDS
            self._write_file()
            self._start_server()

    def close(self) -> None:
        self._cleanup.close()
        if self.settings.metrics_file:
            with suppress(OSError):
                self.settings.metrics_file.unlink()  # so that node_exporter does not serve stale values

    def collect(self) -> Iterator[Metric]:
        status = self._status
        zeros = {kind.name: 0 for kind in list_kinds()}
        yield _build_metric("build_info", "The release.", {self._version: 1}, "version")
        yield _build_metric("loop_timestamp_seconds", "Time of the detection loop's last iteration.", self._updated_at)
        yield _build_metric("packets_total", "Frames captured.", status.packets)
        yield _build_metric("arp_packets_total", "ARP frames captured.", status.arp_packets)
        yield _build_metric("dropped_packets_total", "Frames that the kernel dropped.", status.dropped)
        yield _build_metric("last_packet_age_seconds", "Time since a frame arrived.", status.idle_seconds, "interface")
        yield _build_metric("devices", "Devices known.", status.devices)
        yield _build_metric("learning", "1 until new devices are reported.", status.learning)
        yield _build_metric("open_incidents", "Incidents open now.", zeros | status.open_incidents_by_kind, "kind")
        yield _build_metric("reports_total", "Incidents opened or updated.", zeros | status.reports_by_kind, "kind")
        yield _build_metric("actions", "Pins and other active actions.", status.actions_by_responder, "responder")
        for name, help_text, field in RESPONDER_METRICS:
            values = {responder.name: getattr(responder, field) for responder in status.responders}
            yield _build_metric(name, help_text, values, "responder")

    def _write_file(self) -> None:
        if path := self.settings.metrics_file:
            try:
                write_atomically(path, generate_latest(self._registry), mode=0o644)  # node_exporter is another user
            except OSError as error:
                self._warn(f"Metrics cannot be written to {path}: {error.strerror}.")

    def _start_server(self) -> None:
        port = self.settings.metrics_port
        if not port or self._is_serving:
            return
        address = self.settings.metrics_address
        try:
            server = MetricsServer(address, port, self._registry)
        except OSError as error:
            self._warn(f"Metrics cannot be served on port {port} of {address}: {error.strerror}.")
            return
        self._cleanup.callback(server.close)
        self._is_serving = True


def _build_metric(name: str, help_text: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    """`values` is one value, or a value for each value of `label`."""
    family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, Mapping):
        return family_type(f"arpwarden_{name}", help_text, value=values)
    family = family_type(f"arpwarden_{name}", help_text, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
