"""Builds the snapshot of the agent's status."""

from collections import Counter

from arpwarden.bindings.table import BindingTable
from arpwarden.engine.pipeline import Pipeline
from arpwarden.events import format_current_time
from arpwarden.response.worker import ResponderWorker
from arpwarden.service.control_messages import AgentStatus, ResponderStatus, UnobservedDevice
from arpwarden.service.health import CaptureMonitor
from arpwarden.service.publisher import EventPublisher


class StatusBuilder:
    def __init__(self, pipeline: Pipeline, publisher: EventPublisher, capture: CaptureMonitor) -> None:
        self._pipeline = pipeline
        self._publisher = publisher
        self._capture = capture
        self._started = format_current_time()

    def build_status(self, with_devices: bool = False) -> AgentStatus:
        """`with_devices` fills in the fields that take a pass over all devices or the whole inventory."""
        decoder = self._pipeline.decoder
        table = self._pipeline.network
        dispatcher = self._publisher.dispatcher
        open_events = self._publisher.list_open_incidents()
        active_actions = {
            worker.config.name: [action for action in worker.manager.list_actions() if action.is_active]
            for worker in dispatcher.actor_workers
        }
        return AgentStatus(
            sensor=self._pipeline.incidents.sensor,
            started=self._started,
            interfaces=list(self._capture.interfaces),
            packets=decoder.packets,
            arp_packets=decoder.arp_packets,
            dropped=self._capture.dropped_count,
            devices=len(table.devices),
            learning=self._publisher.is_learning,
            open_incidents=len(open_events),
            faults=[event.reasons[0] for event in open_events if event.kind == "sensor"],
            pins=sum(map(len, active_actions.values())),
            sees_others_unicast=self._capture.sees_foreign_unicast(decoder.packets),
            unobserved_critical_devices=_list_unobserved_critical_devices(table) if with_devices else [],
            inventory_warnings=table.inventory.list_warnings(self._capture.interfaces) if with_devices else [],
            responders=[_get_responder_status(worker) for worker in dispatcher.workers.values()],
            idle_seconds=self._capture.idle_seconds,
            open_incidents_by_kind=dict(Counter(event.kind for event in open_events)),
            reports_by_kind=dict(self._publisher.report_counts),
            actions_by_responder={name: len(actions) for name, actions in active_actions.items()},
            failed_undos=[
                action for actions in active_actions.values() for action in actions if action.state == "undo failed"
            ],
        )


def _list_unobserved_critical_devices(table: BindingTable) -> list[UnobservedDevice]:
    observed_macs = {mac for _, mac in table.devices}
    return [
        UnobservedDevice(record.entry.ip, record.entry.mac, record.entry.name)
        for record in table.inventory.critical_records
        if record.mac not in observed_macs
    ]


def _get_responder_status(worker: ResponderWorker) -> ResponderStatus:
    return ResponderStatus(
        name=worker.config.name,
        delivered=worker.delivered_count,
        queued=worker.queued_count + worker.responder.pending_count,
        dropped=worker.dropped_count,
        failures=worker.failure_count,
        last_error=worker.last_error,
    )
