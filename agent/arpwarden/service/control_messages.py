"""Requests and responses of the control socket. The responses' field names are the keys of the `--json` output."""

from typing import Annotated, Any, Generic, TypeVar, get_args

import msgspec

from arpwarden.bindings.device_list import DeviceRow
from arpwarden.bindings.inventory_export import InventoryExport
from arpwarden.events import Conclusion, Event
from arpwarden.incident_kinds import IncidentKind, Severity
from arpwarden.reporting.incident_record import IncidentRecord
from arpwarden.response.tracked_action import ActionStatus

Response = TypeVar("Response")


class ResponderStatus(msgspec.Struct, frozen=True):
    """The counts are of events, since the responder was started."""

    name: str
    delivered: int
    queued: int
    dropped: int
    failures: int
    last_error: str | None = msgspec.field(name="problem")


class UnobservedDevice(msgspec.Struct, frozen=True):
    ip: str | None
    mac: str
    name: str | None


class AgentStatus(msgspec.Struct, frozen=True, kw_only=True):
    """A snapshot for `arpwarden status`, the metrics, the heartbeat and systemd. Counts are since the start."""

    sensor: str
    started: str
    interfaces: list[str | None]
    packets: int
    arp_packets: int
    dropped: int
    devices: int
    learning: bool
    open_incidents: int
    faults: list[str] = msgspec.field(name="troubles")  # the reasons of the open `sensor` incidents
    pins: int  # the active actions of all actors
    sees_others_unicast: bool
    unobserved_critical_devices: list[UnobservedDevice] = msgspec.field(name="critical_never_heard")
    inventory_warnings: list[str]
    responders: list[ResponderStatus]
    idle_seconds: dict[str, float]  # since a frame arrived, by interface
    open_incidents_by_kind: dict[str, int]
    reports_by_kind: dict[str, int]  # `open` and `update` events
    actions_by_responder: dict[str, int]  # the active actions of each actor that is not in dry-run mode
    failed_undos: list[ActionStatus]


class AcceptResponse(msgspec.Struct, frozen=True, omit_defaults=True):
    """Has either `action` or `refused`."""

    evidence: list[str]
    action: str | None = None
    refused: str | None = None


class IncidentsResponse(msgspec.Struct, frozen=True):
    sensor: str
    records: list[IncidentRecord]  # oldest first
    kinds: list[IncidentKind]  # the agent's registry
    has_more: bool  # the limit excluded older incidents


class Request(msgspec.Struct, Generic[Response], frozen=True, tag_field="command"):
    """The type parameter is the type of the response."""

    @classmethod
    def get_response_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class StatusRequest(Request[AgentStatus], frozen=True, tag="status"):
    pass


class DevicesRequest(Request[list[DeviceRow]], frozen=True, tag="devices"):
    pass


class ExportRequest(Request[InventoryExport], frozen=True, tag="export"):
    include: list[str]


class IncidentsRequest(Request[IncidentsResponse], frozen=True, tag="incidents", kw_only=True):
    incident: str | None = None  # a prefix of an id; None selects by the other fields
    open_only: bool = False
    since: str = ""  # in the format of `Event.time`
    kinds: list[str] = []  # empty for all
    min_severity: Severity = "info"
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100  # older incidents that are still open are added
    with_history: bool = False  # otherwise a listed incident has only its latest event and its actions


class AckRequest(Request[list[Event]], frozen=True, tag="ack"):
    """The response is the incident's history, which ends with the audit event."""

    incident: str  # a prefix of an id
    conclusion: Conclusion
    note: str | None = None
    operator: str | None = None  # as the client states it; the Unix user is recorded too


class AcceptRequest(Request[AcceptResponse], frozen=True, tag="accept"):
    ip: str
    mac: str
    interface: str | None = None
    vlan: int | None = None
    force: bool = False
    undo: bool = False


class ActionsRequest(Request[list[ActionStatus]], frozen=True, tag="actions"):
    pass


class UndoRequest(Request[list[ActionStatus]], frozen=True, tag="undo"):
    """The response lists the actions that were undone."""

    action_id: str | None = None  # a unique prefix; None selects all actions


class ReloadRequest(Request[None], frozen=True, tag="reload"):
    pass


class HandoverRequest(Request[None], frozen=True, tag="handover"):
    """Announces a restart, so that the next process resumes the open incidents."""


AnyRequest = (
    StatusRequest
    | DevicesRequest
    | ExportRequest
    | IncidentsRequest
    | AckRequest
    | AcceptRequest
    | ActionsRequest
    | UndoRequest
    | ReloadRequest
    | HandoverRequest
)


class Reply(msgspec.Struct, omit_defaults=True):
    """The envelope of a response."""

    result: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None
