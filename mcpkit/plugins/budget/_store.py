"""Keeping the unread parts in this process, in bounded memory and for a limited time."""

from __future__ import annotations

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

#: Python's overhead in memory beyond the text itself, rounded up.
BYTES_PER_PART = 64
BYTES_PER_RESULT = 2048


class Kept(NamedTuple):
    """The later parts of one result, and who may read them."""

    parts: list[bytes]
    subject: str | None
    #: The caller whose share of the memory it takes: the subject, or else the IP address.
    holder: tuple[str, str | None]
    #: The name under which the tool is served, or None if it had been removed already.
    tool: str | None
    scopes: frozenset[str]
    #: The id of the task that gave this result, if any.
    task: str | None = None

    @property
    def size(self) -> int:
        return BYTES_PER_RESULT + sum(len(part) + BYTES_PER_PART for part in self.parts)


class Store:
    """The stored results. When full, it evicts the least recently used of its largest holder."""

    def __init__(self, memory: int, ttl: float) -> None:
        self._memory, self._ttl = memory, ttl
        #: The most bytes that one caller may hold.
        self.share = memory // 2
        #: Each result with its time of expiry, the soonest first.
        self._results: OrderedDict[str, tuple[Kept, float]] = OrderedDict()
        self._keys_of: dict[object, OrderedDict[str, None]] = {}
        self._key_of_task: dict[str | None, str] = {}
        self._bytes_of: Counter[object] = Counter()
        self._total = self._times_served = 0
        self._lock = threading.Lock()  # one server can be served on several event loops

    def empty_at_shutdown(self) -> Iterator[None]:
        with self._lock:
            self._times_served += 1
        try:
            yield
        finally:
            with self._lock:
                self._times_served -= 1
                while self._results and not self._times_served:
                    self._drop(next(iter(self._results)))

    def put(self, key: str, kept: Kept) -> None:
        """Store a result of at most `share` bytes, replacing any earlier copy for its task."""
        size, held = kept.size, self._bytes_of
        with self._lock:
            self._drop_expired()
            if earlier := self._key_of_task.get(kept.task):
                self._drop(earlier)
            while held[kept.holder] + size > self.share:
                self._drop_oldest_of(kept.holder)
            while self._total + size > self._memory:
                self._drop_oldest_of(max(held, key=held.__getitem__))
            self._results[key] = kept, time.monotonic() + self._ttl
            self._keys_of.setdefault(kept.holder, OrderedDict())[key] = None
            if kept.task:
                self._key_of_task[kept.task] = key
            held[kept.holder] += size
            self._total += size

    def get(self, key: str, subject: str | None) -> Kept | None:
        with self._lock:
            self._drop_expired()
            kept, _ = self._results.get(key, (None, 0))
            if kept is None or kept.subject != subject:
                return None
            self._results[key] = kept, time.monotonic() + self._ttl
            self._results.move_to_end(key)
            self._keys_of[kept.holder].move_to_end(key)
            return kept

    def _drop_expired(self) -> None:
        while self._results:
            key, (_, expiry) = next(iter(self._results.items()))
            if time.monotonic() < expiry:
                return
            self._drop(key)

    def _drop_oldest_of(self, holder: object) -> None:
        self._drop(next(iter(self._keys_of[holder])))

    def _drop(self, key: str) -> None:
        kept, _ = self._results.pop(key)
        self._key_of_task.pop(kept.task, None)
        size = kept.size
        self._total -= size
        self._bytes_of[kept.holder] -= size
        del self._keys_of[kept.holder][key]
        if not self._keys_of[kept.holder]:
            del self._keys_of[kept.holder], self._bytes_of[kept.holder]
