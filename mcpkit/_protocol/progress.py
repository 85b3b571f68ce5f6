"""Progress reports, thinned so that a tight loop does not flood the client."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from mcpkit._base.json import JSON, without_none
from mcpkit._runtime.threads import Job, Timers

_INFINITY = float("inf")
_SENT_AT_ONCE = 10
_INTERVAL = 0.05


class Progress:
    """One request's reports: a few go at once, then one an interval, and always the last.

    `queue` puts a report in line, which keeps them in order. `flush` sends what is in line,
    and is called outside the lock, since it may block or run a plugin's callback.
    """

    def __init__(
        self, token: str | int, queue: Callable[[JSON], object], flush: Job, timers: Timers
    ) -> None:
        self._token, self._queue, self._flush, self._timers = token, queue, flush, timers
        self._lock = threading.Lock()
        self._highest = -_INFINITY
        self._sent = 0
        self._next_at = 0.0
        self._held: tuple[float, float | None, str | None] | None = None

    def report(self, progress: float, total: float | None, message: str | None) -> None:
        # Converted here, so that a bad value fails in the function that gave it.
        progress = _plain(progress)
        total = _plain(total) if total is not None and abs(total) < _INFINITY else None
        message = None if message is None else str(message)
        with self._lock:
            if not self._highest < progress < _INFINITY:  # it must rise, also across replays
                return
            self._highest = progress
            is_scheduled, self._held = self._held is not None, (progress, total, message)
            if is_scheduled:
                return
            delay = self._next_at - monotonic() if self._sent >= _SENT_AT_ONCE else 0
        if delay > 0:
            with suppress(RuntimeError):  # there is no thread to keep the time
                self._timers.call_later(delay, self.send_held)
                return
        self.send_held()

    def send_held(self) -> None:
        with self._lock:
            if self._held is None:
                return
            (progress, total, message), self._held = self._held, None
            self._sent += 1
            self._next_at = monotonic() + _INTERVAL
            self._queue(
                without_none(
                    progressToken=self._token, progress=progress, total=total, message=message
                )
            )
        self._flush()


def _plain(number: float) -> float:
    return number if type(number) is int else float(number)
