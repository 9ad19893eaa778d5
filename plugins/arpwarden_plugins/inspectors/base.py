"""The base class of the inspectors that examine protocol messages one by one."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from arpwarden import SECOND, Alert, IncidentKind, Inspector, Moment, Options, Packets, Segment
from arpwarden_plugins.inspectors.messages import Message, iterate_messages
from arpwarden_plugins.inspectors.tables import BoundedDict, RateWindows

ALERT_INTERVAL = SECOND  # between the alerts of one incident, unless its severity or victims change
UNLIMITED_ALERTS = 1000  # the first ones of an incident, so that a short attack is reported to its end
SUSPECT_LIMIT = 8  # new suspects of one kind on one segment in SUSPECT_WINDOW; further ones share an incident
SUSPECT_WINDOW = 600 * SECOND
SUSPECT_BURST_LIMIT = 2  # likewise in one second
MIN_ALERTS_DURING_FLOOD = 3  # forged MACs rarely repeat, so one that does gets its own incident even then
MAX_VICTIMS = 64
CAPACITY = 20_000

SuspectClass = tuple[str, Segment, bool]  # kind, segment, and whether the suspect is a known device


@dataclass(slots=True)
class AlertHistory:
    count: int = 0
    has_own_incident: bool = False
    last_clock: int = -ALERT_INTERVAL
    last_severity: str | None = None
    suspect_ip: int | None = None  # kept when a later frame of the suspect has a forged source IP
    victims: set[int] = field(default_factory=set)


class MessageInspector(Inspector):
    """Passes each message to `inspect_message`, and bounds the rate of alerts and the number of incidents."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._histories: BoundedDict[object, AlertHistory] = BoundedDict(CAPACITY, lambda history: history.count)
        self._suspect_rates: RateWindows[SuspectClass] = RateWindows(SUSPECT_LIMIT + 1, SUSPECT_WINDOW)
        self._suspect_bursts: RateWindows[SuspectClass] = RateWindows(SUSPECT_BURST_LIMIT + 1, SECOND)

    @abstractmethod
    def select_tables(self, packets: Packets) -> Sequence[Any]:
        """Return the message tables to examine."""

    @abstractmethod
    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        """Yield the alerts for `message`. Yield `message.at` before reading `network`."""

    def inspect(self, packets: Packets) -> Iterator[Alert | Moment]:
        for message in iterate_messages(packets, *self.select_tables(packets)):
            for result in self.inspect_message(message):
                if isinstance(result, Moment):
                    yield result
                else:
                    yield from self._limit_alert(result)

    def _limit_alert(self, alert: Alert) -> Iterator[Alert | Moment]:
        clock = alert.at.clock
        history = self._get_history(alert)
        history.count += 1
        if alert.key is not None and not history.has_own_incident:
            is_repeated = history.count >= MIN_ALERTS_DURING_FLOOD
            yield alert.at
            # Hosts that have claimed an address have their own limit, which forged MACs do not exhaust.
            rate_key = (
                alert.kind.name,
                alert.segment,
                self.network.is_known_device(alert.segment, alert.suspect_mac or 0),
            )
            is_flood = self._suspect_rates.record(rate_key, clock) | self._suspect_bursts.record(rate_key, clock)
            history.has_own_incident = is_repeated or not is_flood
            if not history.has_own_incident:
                reasons = [*alert.reasons, "Many senders do this, so their MACs may be forged."]
                alert = replace(alert, key=None, suspect_mac=None, suspect_ip=None, reasons=reasons)
                history = self._get_history(alert)
                history.count += 1

        if clock - history.last_clock > SUSPECT_WINDOW:
            history.victims.clear()
            history.suspect_ip = None
        history.suspect_ip = alert.suspect_ip or history.suspect_ip
        victim_count = len(history.victims)
        history.victims.update(alert.victims[: MAX_VICTIMS - victim_count])
        has_changed = alert.severity != history.last_severity or len(history.victims) > victim_count
        if has_changed or history.count <= UNLIMITED_ALERTS or clock - history.last_clock >= ALERT_INTERVAL:
            history.last_clock = clock
            history.last_severity = alert.severity
            yield replace(alert, suspect_ip=history.suspect_ip, victims=sorted(history.victims))

    def _get_history(self, alert: Alert) -> AlertHistory:
        key = alert.kind.name, alert.segment, alert.key
        return self._histories.get(key) or self._histories.add(key, AlertHistory())


def build_alert(kind: IncidentKind, message: Message, **details: Any) -> Alert:
    """Return an alert at `message`. There is one incident for each `suspect_mac`, or else `suspect_ip`."""
    key = details.get("suspect_mac") or details.get("suspect_ip")
    return Alert(kind=kind, at=message.at, segment=message.segment, key=key, **details)


def cite_frame(frame: int) -> str:
    """Return a reference to `frame` for the end of a sentence; nothing for 0, which stands for before a restart."""
    return f" (frame {frame})" if frame else ""
