"""The `evidence` responder."""

import logging
import time
from collections import OrderedDict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from arpwarden import SECOND, Context, Event, Excerpt, Options, Responder, Summary, hookimpl, parse_time
from arpwarden.files import require_writable_directory
from arpwarden_plugins.responders.evidence.incident_capture import IncidentCapture, MatchKey, list_match_keys
from arpwarden_plugins.responders.evidence.storage import EvidenceStore, StorageFullError
from arpwarden_plugins.responders.formats.common import is_alert

logger = logging.getLogger(__name__)

KINDS_WITHOUT_EVIDENCE = ("new_device", "anomaly", "sensor")
REPLAY_DIRECTORY = Path("arpwarden-evidence")
MAX_RECENT_FRAMES = 10_000
MAX_OPEN_CAPTURES = 256
MAX_EVENT_DELAY_MICROSECONDS = 60 * SECOND  # an event can be emitted this long after its `time`
WRITE_INTERVAL_SECONDS = 5  # limits wear on flash memory
MAX_BUFFER_BYTES = 1 << 14  # per capture


class EvidenceOptions(Options):
    path: Path | None = None
    before_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 300
    max_megabytes: Annotated[float, Meta(ge=1, le=100_000)] = 50


class EvidenceResponder(Responder):
    """Saves the frames of each incident as a pcapng file, without payload."""

    options: EvidenceOptions
    wants_cited_frames = True

    def __init__(self, options: EvidenceOptions) -> None:
        super().__init__(options)
        if options.path:
            require_writable_directory(options.path)
        # A batch of frames arrives before its events and can span hours, so frames are queued until events reach them.
        self._pending_frames: deque[Excerpt] = deque()
        self._recent_frames: deque[Excerpt] = deque(maxlen=MAX_RECENT_FRAMES)
        self._cited_frames: OrderedDict[int, Excerpt] = OrderedDict()  # by frame number
        self._captures: dict[str, IncidentCapture] = {}  # by incident id
        self._captures_by_key: dict[MatchKey, set[IncidentCapture]] = {}
        self._saved_file_count = 0
        self._next_write_time = 0.0

    def start(self, context: Context) -> None:
        self._warn = context.warn
        self._is_live = context.folder is not None
        directory = self.options.path or context.folder or REPLAY_DIRECTORY
        self._store = EvidenceStore(directory, round(self.options.max_megabytes * 1e6))

    def observe(self, frames: Sequence[Excerpt]) -> None:
        if frames[0].is_cited:
            self._cited_frames.update((frame.number, frame) for frame in frames)
            while len(self._cited_frames) > MAX_RECENT_FRAMES:
                self._cited_frames.popitem(last=False)
            return
        self._process_pending_frames()
        if not self._is_live and self._recent_frames and frames[0].number <= self._recent_frames[-1].number:
            self._finish_input()  # the previous input failed before its summary
        self._pending_frames.extend(frames)

    def handle(self, event: Event) -> None:
        if event.kind in KINDS_WITHOUT_EVIDENCE or event.test or event.event == "action":
            return
        self._process_pending_frames(until=event)
        cited_numbers = set(event.cited_frames)
        cited_frames = [self._cited_frames[number] for number in cited_numbers if number in self._cited_frames]
        if capture := self._captures.get(event.incident):
            self._unregister_capture(capture)
            capture.update(event)
            capture.add_earlier_frames(cited_frames)
        elif is_alert(event) and self._reserve_capture_slot(event):
            capture = IncidentCapture(event)
            start_time = parse_time(event.time) - self.options.before_seconds * SECOND
            earlier_frames = [
                frame
                for frame in self._recent_frames
                if frame.time >= start_time and (frame.number in cited_numbers or capture.matches_frame(frame))
            ]
            capture.add_earlier_frames(earlier_frames + cited_frames)
        else:
            return
        if is_alert(event):
            self._register_capture(capture)
        self._write_capture(capture)

    def tick(self) -> None:
        if self._is_live and time.monotonic() >= self._next_write_time:
            self._next_write_time = time.monotonic() + WRITE_INTERVAL_SECONDS
            self._write_all_captures()

    def summarise(self, summary: Summary) -> None:
        self._finish_input()

    def close(self) -> None:
        self._write_all_captures()
        if self._saved_file_count and not self._is_live:
            logger.warning("evidence files saved in %r: %d", str(self._store.directory), self._saved_file_count)

    def _finish_input(self) -> None:
        """Reset the state between replayed inputs, whose frame numbers and times are unrelated."""
        self._write_all_captures()
        self._recent_frames.clear()
        self._cited_frames.clear()
        self._captures.clear()
        self._captures_by_key.clear()

    def _process_pending_frames(self, until: Event | None = None) -> None:
        """Add the pending frames up to the time or frame of `until`, or all of them, to the captures they match."""
        end_time = parse_time(until.time) if until else 0
        history_microseconds = self.options.before_seconds * SECOND + MAX_EVENT_DELAY_MICROSECONDS
        while self._pending_frames:
            frame = self._pending_frames[0]
            if until and frame.time > end_time and frame.number > until.frame:
                return
            self._recent_frames.append(self._pending_frames.popleft())
            while self._recent_frames[0].time < frame.time - history_microseconds:
                self._recent_frames.popleft()
            if self._captures_by_key:
                self._add_to_matching_captures(frame)

    def _add_to_matching_captures(self, frame: Excerpt) -> None:
        for capture in {capture for key in list_match_keys(frame) for capture in self._captures_by_key.get(key, ())}:
            capture.add_frame(frame)
            if len(capture.buffer) > MAX_BUFFER_BYTES:
                self._write_capture(capture)

    def _reserve_capture_slot(self, event: Event) -> bool:
        """At the limit, end a capture of a lower retention rank than `event`. Return False if there is none."""
        if len(self._captures) < MAX_OPEN_CAPTURES:
            return True
        lowest = min(self._captures.values(), key=lambda capture: capture.event.retention_rank)
        if lowest.event.retention_rank >= event.retention_rank:
            self._warn(f"more than {MAX_OPEN_CAPTURES} incidents are open at once, so some have no evidence file")
            return False
        self._write_capture(lowest)
        self._unregister_capture(lowest)
        return True

    def _register_capture(self, capture: IncidentCapture) -> None:
        self._captures[capture.event.incident] = capture
        for key in capture.match_keys:
            self._captures_by_key.setdefault(key, set()).add(capture)

    def _unregister_capture(self, capture: IncidentCapture) -> None:
        if self._captures.pop(capture.event.incident, None):
            for key in capture.match_keys:
                self._captures_by_key[key].remove(capture)
                if not self._captures_by_key[key]:
                    del self._captures_by_key[key]

    def _write_all_captures(self) -> None:
        self._process_pending_frames()
        for capture in list(self._captures.values()):
            self._write_capture(capture)

    def _write_capture(self, capture: IncidentCapture) -> None:
        """A capture ends at its first failed write, since continuing would leave an unmarked gap in the file."""
        if capture.is_empty:
            return
        rank = capture.event.retention_rank
        try:
            if capture.saved_name is None:
                self._store.create_file(capture.file_name, rank, bytes(capture.buffer))
                self._saved_file_count += 1
            else:
                if capture.saved_name != capture.file_name or capture.saved_rank != rank:
                    self._store.rename_file(capture.saved_name, capture.file_name, rank)
                if capture.buffer:
                    self._store.append_to_file(capture.file_name, rank, bytes(capture.buffer))
        except StorageFullError:
            self._unregister_capture(capture)
            self._warn(f"{self._store.directory} is full of higher-priority evidence; move it or raise 'max_megabytes'")
        except OSError as error:
            self._unregister_capture(capture)
            was_moved_or_evicted = capture.saved_name and isinstance(error, FileNotFoundError)
            if not was_moved_or_evicted:
                self._warn(f"cannot write to {self._store.directory}: {error.strerror}")
        else:
            capture.saved_name = capture.file_name
            capture.saved_rank = rank
            capture.buffer = bytearray()


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return EvidenceResponder
