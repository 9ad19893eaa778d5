"""Sends frames repeatedly on a thread, at a bounded rate."""

import random
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock, Thread

# Attack tools repeat every 1 to 10 s, and the sensor may not see when. A victim is poisoned about 5% of the time.
REPEAT_INTERVAL_SECONDS = 0.1
JITTER = 0.25  # keeps the repetitions from locking to the attacker's phase


@dataclass
class Schedule:
    interface_name: str
    frames: list[bytes]
    expires_at: float  # monotonic seconds; after it, nothing is sent until it is renewed


class RepeatingSender:
    """The thread runs only while there is a schedule."""

    def __init__(self, max_frames_per_second: float) -> None:
        self._schedules: dict[str, Schedule] = {}
        self._min_interval = 1 / max_frames_per_second
        self._lock = Lock()
        self._is_running = False

    def add(self, key: str, schedule: Schedule) -> None:
        """Add a schedule, or renew the one with the same `key`."""
        with self._lock:
            if existing := self._schedules.get(key):
                vars(existing).update(vars(schedule))  # in place, because a round in progress refers to it
            else:
                self._schedules[key] = schedule
            if not self._is_running:
                packet_socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
                Thread(target=self._run, args=(packet_socket,), name="arp_restore sender", daemon=True).start()
                self._is_running = True

    def remove(self, key: str) -> None:
        """None of the schedule's frames is sent after this returns."""
        with self._lock:
            if schedule := self._schedules.pop(key, None):
                schedule.expires_at = 0

    def _run(self, packet_socket: socket.socket) -> None:
        with packet_socket:
            while schedules := self._list_schedules():
                round_end = time.monotonic() + REPEAT_INTERVAL_SECONDS * random.uniform(1 - JITTER, 1 + JITTER)
                for schedule in schedules:
                    for frame in schedule.frames:
                        if self._send_frame(packet_socket, schedule, frame):
                            time.sleep(self._min_interval)
                time.sleep(max(round_end - time.monotonic(), 0))

    def _list_schedules(self) -> list[Schedule]:
        with self._lock:
            self._is_running = bool(self._schedules)
            return list(self._schedules.values())

    def _send_frame(self, packet_socket: socket.socket, schedule: Schedule, frame: bytes) -> bool:
        with self._lock:
            if time.monotonic() >= schedule.expires_at:
                return False
            with suppress(OSError):  # the link is down, which the actor's next check reports
                packet_socket.sendto(frame, (schedule.interface_name, 0))
        return True
