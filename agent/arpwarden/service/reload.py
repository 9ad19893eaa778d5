"""Applies a new configuration to the incidents and actions that the old one produced."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from arpwarden.addresses import parse_ip
from arpwarden.bindings.table import BindingKey
from arpwarden.engine.pipeline import Pipeline
from arpwarden.events import get_current_time
from arpwarden.service.publisher import EventPublisher


@contextmanager
def close_obsolete_incidents(pipeline: Pipeline, publisher: EventPublisher) -> Iterator[None]:
    """Wrap a reconfiguration of `pipeline`, and then end what its new inventory or exceptions contradict."""
    table = pipeline.network
    allowed_macs = {key: table.get_static_binding(key).macs for key in _list_disputed_keys(pipeline, publisher)}
    yield
    for key, macs in allowed_macs.items():
        if table.get_static_binding(key).macs != macs:
            publisher.close_address(key, "inventory changed")
    now = get_current_time()
    for incident in list(pipeline.incidents.open.values()):
        if not incident.state.suppressed and table.policy.is_exempt(replace(incident.state, time=now)):
            publisher.close_incident(incident.key, "exception added")


def _list_disputed_keys(pipeline: Pipeline, publisher: EventPublisher) -> list[BindingKey]:
    """Return the addresses that have an open incident, or an action that has outlasted its incident."""
    action_ips = {
        parse_ip(event.ip)
        for worker in publisher.dispatcher.actor_workers
        for event in worker.manager.list_action_events()
        if event.ip
    }
    return [key for key in pipeline.network.bindings if key in pipeline.incidents.open or key[1] in action_ips]
