"""The one count of what clients make a server hold, against `max_pending`.

A message is held from its first byte to the last of its reply. While it waits for something
that only a client can end, it is set aside: it is then no load, but has a limit of its own.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Literal

#: A request that waits for an answer; an open stream; an upload that came when there was no
#: room, and is read in case it is a cancellation or an answer, which makes room.
Aside = Literal["question", "stream", "overflow"]


class Admission:
    """Any thread may call it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._limits: dict[Aside, int] = {"question": 2 * limit, "stream": limit, "overflow": limit}
        self._aside = dict.fromkeys(self._limits, 0)
        self.held = self.load = 0
        self._lock = threading.Lock()
        self._relieved: threading.Event | None = None

    def has_room(self, requests: int) -> bool:
        return self.load + requests <= self.limit

    def has_room_for_control_message(self) -> bool:
        """Tell whether a ping, a cancellation or an answer fits. They cost little, or make room."""
        return self.load < 2 * self.limit

    def admit(self) -> bool:
        """Hold one more message, if there is room for a request."""
        with self._lock:
            if self.load + 1 > self.limit:
                return False
            self.held += 1
            self.load += 1
            return True

    def hold(self, count: int = 1) -> None:
        """Hold more messages, room or no room."""
        with self._lock:
            self.held += count
            self.load += count

    def release(self, count: int = 1) -> None:
        with self._lock:
            self.held -= count
            self.load -= count
        if self._relieved:
            self.wake()

    def has_room_aside(self, kind: Aside) -> bool:
        return self._aside[kind] < self._limits[kind]

    def set_aside(self, kind: Aside, of_this_client: int = 0) -> bool:
        """Stop counting a held message as load. False if there are too many of its kind."""
        with self._lock:
            if not self.has_room_aside(kind) or of_this_client >= self.limit:
                return False
            self._aside[kind] += 1
            self.load -= 1
        self.wake()
        return True

    def take_back(self, kind: Aside) -> None:
        with self._lock:
            self._aside[kind] -= 1
            self.load += 1

    def wake(self) -> None:
        """Have the thread in `wait_until` look again."""
        if relieved := self._relieved:
            relieved.set()

    def wait_until(self, condition: Callable[[], bool], patience: float) -> bool:
        """For one thread at a time. False if the load stood still for `patience` seconds."""
        relieved = self._relieved = threading.Event()
        try:
            while not condition():
                if not relieved.wait(patience):
                    return False
                relieved.clear()
            return True
        finally:
            self._relieved = None


class Ticket:
    """The place in the count of a message that is counted before it has been read."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.is_admitted = admission.admit()
        self._aside: Aside | None = None
        if not self.is_admitted:
            admission.hold()
            self._aside = "overflow" if admission.set_aside("overflow") else None

    @property
    def may_be_read(self) -> bool:
        return self.is_admitted or self._aside is not None

    def admit(self, requests: int) -> bool:
        """Now that it has been read: whether there is room for its one or more requests."""
        if not self.is_admitted and self._admission.has_room(requests):
            self._take_back()
            self.is_admitted = True
            return True
        return self.is_admitted and (requests == 1 or self._admission.has_room(requests - 1))

    def become_stream(self) -> bool:
        self._take_back()
        self._aside = "stream" if self._admission.set_aside("stream") else None
        return self._aside is not None

    def release(self) -> None:
        self._take_back()
        self._admission.release()

    def _take_back(self) -> None:
        if self._aside:
            self._admission.take_back(self._aside)
            self._aside = None
