"""The thread and the bounded queues of a responder."""

import threading

import pytest

from arpwarden import Context, Excerpt, Segment
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response import worker as worker_module
from arpwarden.response.worker import ResponderWorker
from lab.agent import wait_until
from tests.support.dispatching import CollectingResponder, build_event

QUEUE_SIZE = 200


class ObservingResponder(CollectingResponder):
    def observe(self, frames):
        self.before_handle()
        self.events.append(frames[0])


@pytest.fixture(autouse=True)
def use_small_queues(monkeypatch):
    monkeypatch.setattr(worker_module, "MAX_QUEUED_EVENTS", QUEUE_SIZE)
    monkeypatch.setattr(worker_module, "MAX_QUEUED_FRAMES", 100)


def start_worker(responder, warnings, **settings):
    config = PluginConfig("responder", "log", settings)
    return ResponderWorker(config, responder, Context("test", None, warnings.append))


def stop_workers(*workers):
    for worker in workers:
        worker.request_stop()
        assert worker.wait_for_exit(10)


def test_blocked_or_failing_responder_delays_no_other_and_spoofs_are_dropped_last(monkeypatch):
    monkeypatch.setattr(worker_module, "BLOCKED_TIMEOUT_SECONDS", 0)
    release = threading.Event()
    warnings = []
    blocked = start_worker(CollectingResponder(before_handle=release.wait), warnings)
    failing = start_worker(CollectingResponder(before_handle=lambda: 1 / 0), warnings)
    healthy = start_worker(CollectingResponder(), warnings)
    event_count = 3 * QUEUE_SIZE
    for number in range(event_count):
        for worker in (blocked, failing, healthy):
            worker.submit_event(build_event("spoof" if number % 20 == 0 else "conflict", frame=number))
    wait_until(lambda: healthy.responder.events and healthy.responder.events[-1].frame == event_count - 1)
    wait_until(blocked.get_event_in_progress)
    blocked.check_blocked()
    assert blocked.responder.events == []
    assert blocked.queued_count <= QUEUE_SIZE
    assert "blocked" in blocked.last_error

    release.set()
    stop_workers(blocked, failing, healthy)
    frames = [event.frame for event in blocked.responder.events]
    assert frames == sorted(frames)
    assert sum(event.kind == "spoof" for event in blocked.responder.events) == 30
    assert len(frames) + blocked.dropped_count == event_count
    assert "responder 'log': ZeroDivisionError: division by zero" in warnings


def test_events_are_filtered_by_kind_and_severity():
    worker = start_worker(CollectingResponder(), [], kinds=["spoof", "changed"], min_severity="medium")
    for event in (build_event(), build_event("changed", "low"), build_event("changed"), build_event("flood")):
        worker.submit_event(event)
    stop_workers(worker)
    assert [(event.kind, event.severity) for event in worker.responder.events] == [
        ("spoof", "high"),
        ("changed", "high"),
    ]


def test_frames_stay_in_order_with_events_and_never_displace_one():
    release = threading.Event()
    warnings = []
    observing = start_worker(ObservingResponder(before_handle=release.wait), warnings)
    plain = start_worker(CollectingResponder(), warnings)
    for number in range(QUEUE_SIZE):
        excerpt = Excerpt(number, number, 1, Segment(), 0, bytes(42), 60, 1, (1, 0))
        for worker in (observing, plain):
            worker.submit_frames([excerpt] * 10)
            worker.submit_event(build_event("scan", "low", frame=number))
    release.set()
    stop_workers(observing, plain)

    received = observing.responder.events
    positions = [2 * item.number if isinstance(item, Excerpt) else 2 * item.frame + 1 for item in received]
    assert positions == sorted(positions)
    assert observing.delivered_count == QUEUE_SIZE
    assert observing.dropped_count == 0
    assert not plain.observes_frames
    assert 10 <= len(received) - observing.delivered_count <= 11
    assert set(warnings) == {"responder 'log': its queue of 100 frames is full; frames are being dropped"}
