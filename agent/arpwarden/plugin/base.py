"""The base classes of the five kinds of plugin, and the hooks that provide them to the core."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import msgspec
import pluggy

from arpwarden.errors import InputError
from arpwarden.events import Event, Summary
from arpwarden.findings import Alert, Findings, Moment, Rows
from arpwarden.incident_kinds import IncidentKind
from arpwarden.packets import Column, Excerpt, Frames, Packets
from arpwarden.plugin.network_view import NetworkView

API_VERSION = 1

hookspec = pluggy.HookspecMarker("arpwarden")
hookimpl = pluggy.HookimplMarker("arpwarden")


class Options(msgspec.Struct, forbid_unknown_fields=True):
    """Subclass this to declare a plugin's settings, and annotate the plugin's `options` with the subclass."""


NO_OPTIONS = Options()


class Plugin:
    options: Options
    capabilities: ClassVar[Sequence[Literal["CAP_NET_RAW", "CAP_NET_ADMIN"]]] = ()  # required by the live agent

    def __init__(self, options: Options = NO_OPTIONS) -> None:
        self.options = options


class Source(Plugin):
    """Provides raw frames. Implements `read`, `listen` or both."""

    network: NetworkView = NetworkView()
    """In the live agent, the bindings as of the last batch, by which `listen` can tell which frames are urgent."""

    is_flush_requested: Callable[[], bool] = staticmethod(lambda: False)
    """In the live agent, returns whether a command is waiting for the frames that `listen` has not yet yielded."""

    is_in_child_process: bool = False
    """Whether `read` runs in a child process, whose death by a signal the core reports as an error."""

    def prefers_child_process(self, inputs: Sequence[str]) -> bool:
        """Return whether to call `read` for `inputs` in a forked process, which also decodes, on a second core."""
        return False

    def read(
        self, inputs: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
    ) -> Iterator[Frames]:
        """Yield the frames of the files `inputs` as one timeline.

        Call `warn` with a message if part of a file is unreadable, and `progress` with each further count of bytes.
        """
        raise InputError("this source cannot read files")

    def listen(self, interfaces: Sequence[str], warn: Callable[[str], None]) -> Iterator[Frames]:
        """Yield live traffic from `interfaces`, or else from the configured ones, until the generator is closed.

        Yield a batch as soon as capture has started and then at least once a second, empty if necessary, with the
        interfaces named. Raise `InputError` if capture cannot start; call `warn` for later errors.
        """
        raise InputError("this source cannot capture live")


class PacketAnalyser(Plugin):
    """What extractors and inspectors have in common."""

    kinds: ClassVar[Sequence[IncidentKind]] = ()
    """The kinds of the alerts that it yields."""

    wants_transport: ClassVar[bool] = False
    """Whether it reads `Packets.transport`. Detection always decodes it; `arpwarden features` only if this is set."""

    network: NetworkView = NetworkView()
    """The binding table and the inventory. The core sets it after the constructor and before the first batch."""


class Extractor(PacketAnalyser, ABC):
    """Computes the feature rows that detectors score."""

    features: ClassVar[Mapping[str, int]]
    """Column names, each with 1 if a higher value may only raise a score, -1 if only lower it, else 0."""

    renamed_features: ClassVar[Mapping[str, str]] = {}
    """The current name for each former column name, so that existing models and detectors keep working."""

    @abstractmethod
    def extract(self, packets: Packets) -> Iterator[Findings | Rows]:
        """Yield the feature rows of `packets`, computed from this batch and earlier ones alone."""

    def expire(self, clock: int | None) -> Iterator[Findings | Rows]:
        """Yield the rows that time out by `clock` (microseconds) without a packet; all of them if `clock` is None."""
        return iter(())


class Inspector(PacketAnalyser, ABC):
    """Detects attacks by protocol rules, with no model."""

    @abstractmethod
    def inspect(self, packets: Packets) -> Iterator[Alert | Moment]:
        """Yield the alerts that `packets` cause, in frame order.

        `network` is updated while the generator is suspended. To read it as of one frame, whatever the batch
        boundaries, first yield that frame's `Moment`.
        """

    def expire(self, clock: int | None) -> Iterator[Alert]:
        """Yield the alerts that are due by `clock` (microseconds) without a packet; None means the input has ended."""
        return iter(())

    def export_state(self) -> object:
        """Return what it has learned, as a value that msgspec can encode as JSON. `clock` restarts at 0."""
        return None

    def restore_state(self, state: Any) -> None:
        """Load the result of an earlier `export_state`, decoded to lists and dictionaries, before the first batch."""


class Detector(Plugin, ABC):
    """Scores the feature rows of one extractor."""

    extractor: str  # name of the plugin whose rows it scores
    features: Sequence[str]  # the columns that it requires, in order
    threshold: float  # a score of at least this is a detection
    model: str  # identifies the model in events
    history: int = 0  # number of earlier rows that a score depends on; the core prepends them to each batch
    ignores: Sequence[str] = ()  # columns that it was trained without, so that dropping them is not a repair

    @abstractmethod
    def score(self, features: Column) -> Column:
        """Return a score from 0 to 1 for each row of `features`."""


class Context(NamedTuple):
    """What the core provides to a responder."""

    sensor: str
    folder: Path | None  # its state directory, kept across restarts and not yet created; None in a replay or a test
    warn: Callable[[str], None]  # raises a `sensor` incident; thread-safe
    # Returns the last event of each open incident that passes the responder's filter; thread-safe. None in a replay.
    get_open_incidents: Callable[[], Sequence[Event]] | None = None


class Responder(Plugin, ABC):
    """Delivers notifications. After the constructor, all methods are called from one dedicated thread."""

    wants_cited_frames: ClassVar[bool] = False
    """If true, `observe` also gets the headers of other frames that an alert cites, marked with `is_cited`."""

    pending_count = 0
    """Events that it has accepted but not yet delivered. `arpwarden status` and the metrics count them as queued."""

    def start(self, context: Context) -> None:
        """Called once, first. Connect here rather than in the constructor, which `check` runs too."""

    @abstractmethod
    def handle(self, event: Event) -> None:
        """Called for each event, in order."""

    def observe(self, frames: Sequence[Excerpt]) -> None:
        """If overridden, called with the ARP and NDP frames, each before the events that it causes."""

    def tick(self) -> None:
        """Called about once a second between events."""

    def summarise(self, summary: Summary) -> None:
        """Called at the end of each replayed capture."""

    def close(self) -> None:
        """Called once, last."""


class Action(msgspec.Struct, frozen=True):
    """A change to a network. It is journalled, so it must hold all that `undo` needs after a crash."""

    description: str  # in the imperative: "pin 192.0.2.1 to ..."
    details: dict[str, str]


class Declined(Exception):
    """An action is not safe now; the message gives the reason."""


class Actor(Plugin, ABC):
    """A responder that changes a network. The core journals, repairs, limits and undoes its actions."""

    @abstractmethod
    def plan(self, event: Event) -> Action | None:
        """Return the action for the incident's current state, without side effects."""

    def check_preconditions(self, actions: Sequence[Action]) -> Sequence[str | None]:
        """Return, for each of `actions`, why it is not safe now, or None.

        Called before `apply`, and every second for the applied actions, so that slow checks can run concurrently.
        A reason has the effect of `Declined`.
        """
        return [None] * len(actions)

    @abstractmethod
    def apply(self, action: Action) -> str:
        """Apply `action` and describe its effect, or raise `Declined` to be retried later."""

    @abstractmethod
    def holds(self, action: Action) -> bool:
        """Called every second. Return False to have `action` reapplied; raise `Declined` to have it undone."""

    @abstractmethod
    def undo(self, action: Action) -> None:
        """Revert `action`. It may never have been applied, or only by a process that has since exited."""


class Hooks(Protocol):
    """A module under the `arpwarden` entry point group implements one or more of these with `@hookimpl`."""

    @hookspec
    def arpwarden_source(self) -> type[Source]:
        """Return the class that reads frames."""

    @hookspec
    def arpwarden_extractor(self) -> type[Extractor]:
        """Return the class that turns packets into feature rows."""

    @hookspec
    def arpwarden_detector(self) -> type[Detector]:
        """Return the class that scores feature rows."""

    @hookspec
    def arpwarden_inspector(self) -> type[Inspector]:
        """Return the class that turns packets into alerts."""

    @hookspec
    def arpwarden_responder(self) -> type[Responder | Actor]:
        """Return the class that delivers events, or acts on them."""
