"""Events, responders and actors for tests of the dispatcher, its workers and the action manager."""

from types import SimpleNamespace

from arpwarden import Action, Actor, Declined, Event, Options, Responder
from arpwarden.events import format_current_time
from arpwarden.plugin import registry


def build_event(kind="spoof", severity="high", **fields):
    return Event(**{"kind": kind, "severity": severity, "time": format_current_time(), "frame": 0} | fields)


class CollectingResponder(Responder):
    """Calls `before_handle` before it records each event."""

    def __init__(self, options=None, before_handle=lambda: None):
        self.events = []
        self.before_handle = before_handle

    def handle(self, event):
        self.before_handle()
        self.events.append(event)


class BlocklistOptions(Options):
    switch: str = "first"


class BlocklistActor(Actor):
    """Adds suspects to `network.blocked`. The other attributes of `network` make its calls fail."""

    options: BlocklistOptions
    network: SimpleNamespace

    def plan(self, event):
        return Action(f"block {event.suspect_mac}", {"mac": event.suspect_mac}) if event.suspect_mac else None

    def apply(self, action):
        self.network.on_apply(action)
        if action.details["mac"] in self.network.declined:
            raise Declined("not now")
        self.network.blocked[action.details["mac"]] = self.options.switch
        return "Blocked."

    def holds(self, action):
        return action.details["mac"] in self.network.blocked

    def undo(self, action):
        if action.details["mac"] in self.network.failing_undos:
            raise OSError("switch unreachable")
        if self.network.blocked.get(action.details["mac"]) == self.options.switch:
            del self.network.blocked[action.details["mac"]]


class ProbingActor(BlocklistActor):
    def check_preconditions(self, actions):
        self.network.batch_sizes.append(len(actions))
        return ["offline" if action.details["mac"] in self.network.offline else None for action in actions]


def register_responder(monkeypatch, name, responder_class):
    monkeypatch.setitem(registry.loaded, name, {"responder": responder_class})


def register_actors(monkeypatch):
    """Register the plugins `blocklist` and `probing`, and return the simulated network that they share."""
    network = SimpleNamespace(
        blocked={}, declined=set(), failing_undos=set(), offline=set(), batch_sizes=[], on_apply=lambda _: None
    )
    monkeypatch.setattr(BlocklistActor, "network", network, raising=False)
    register_responder(monkeypatch, "blocklist", BlocklistActor)
    register_responder(monkeypatch, "probing", ProbingActor)
    return network
