"""A server's state from its start to its stop, and the count of the messages that it holds."""

from __future__ import annotations

import threading
from _weakrefset import WeakSet  # `weakref` itself is four times the size
from collections.abc import Callable
from time import monotonic
from typing import Any, Literal

from mcpkit._base.errors import INTERNAL_ERROR, ProtocolError
from mcpkit._base.log import ERROR, WARNING, announce, flush_log
from mcpkit._runtime.executor import SECONDS_TO_FINISH, Executor, Run, Turns
from mcpkit._runtime.pending import Pending

SHUTTING_DOWN = "The server is shutting down"
#: At a stop: the seconds allowed for `finally` blocks, and for a function that cannot be
#: interrupted to notice `ctx.cancelled`.
SECONDS_TO_UNWIND, _SECONDS_TO_NOTICE = 2.0, 0.1
_LAST_SECONDS = 0.4

#: The runtimes that have not finished stopping.
serving: WeakSet[Runtime] = WeakSet()
#: The functions that a stop did not wait for.
left_running: WeakSet[Run] = WeakSet()


class Runtime:
    """One period of serving on one transport: its threads, message count and shared values.

    Each start makes a new `Runtime`.
    """

    def __init__(self, turns: Turns, max_threads: int, max_pending: int) -> None:
        self.executor = Executor(turns, max_threads, max_pending)
        self.admission = Admission(max_pending)
        #: The opening of each shared provider, by its key.
        self.shared: dict[Any, Pending] = {}
        #: Called at the stop, newest first. Each has a name, and gives a `Pending` to wait for.
        self.closers: list[tuple[str, Callable[[], Pending | None]]] = []
        #: Called after the closers. Each ends a submitted request or a command that still runs.
        self.unfinished: set[Callable[[], object]] = set()
        #: Whether a function has kept the turn through the stop, so that closers cannot have it.
        self.has_lost_turn = False
        self._stopped: dict[None, Pending] = {}
        self._closing = ""
        serving.add(self)

    def interrupt(self) -> None:
        """Stop the functions that are running, with no time to return by themselves."""
        self.executor.stop_runs(ProtocolError(INTERNAL_ERROR, SHUTTING_DOWN))

    def unfinished_work(self) -> str:
        """Name the functions that are running and the providers that are open."""
        functions = [run.name for run in self.executor.runs.copy()]
        providers = [self._closing, *(name for name, _ in self.closers[::-1])]
        return ", ".join(dict.fromkeys(filter(None, functions + providers)))

    async def stop(self, on_loop: bool) -> None:
        """Stop the functions, close the shared values, and let the threads end."""
        executor, mine = self.executor, Pending()
        if (stopped := self._stopped.setdefault(None, mine)) is not mine:
            await executor.wait(stopped, on_loop)
            return
        try:
            self.interrupt()
            await self._let_functions_end(on_loop)
        finally:  # the closers must run even after a cancellation
            self.has_lost_turn |= any(not run.has_ended for run in executor.turns.holders[:1])
            given_up = {run for run in executor.runs.copy() if run.done}
            await self._close_providers(on_loop)
            for abandon in self.unfinished.copy():
                abandon()
            try:
                ended = executor.timers.until(
                    lambda: executor.runs.copy().keys() <= given_up, _LAST_SECONDS
                )
                await executor.wait(ended, on_loop)
            finally:
                self._finish()
                mine.settle()

    async def _let_functions_end(self, on_loop: bool) -> None:
        executor, began = self.executor, monotonic()

        def is_over() -> bool:
            return not any(run.done for run in executor.runs.copy())

        def unwinds() -> bool:
            is_interruptible = executor.turns.is_on_main_thread
            places = ("loop", "turn", "main") if is_interruptible else ("loop",)
            return any(run.done and run.place in places for run in executor.runs.copy())

        while not self.has_lost_turn:
            await executor.wait(executor.timers.until(is_over, _SECONDS_TO_NOTICE), on_loop)
            waited = monotonic() - began
            if is_over() or waited > SECONDS_TO_FINISH + SECONDS_TO_UNWIND:
                return
            if not (waited < SECONDS_TO_UNWIND and unwinds()) and not executor.must_finish():
                return

    async def _close_providers(self, on_loop: bool) -> None:
        while self.closers:
            self._closing, close = self.closers.pop()
            try:
                if closing := close():
                    await self.executor.wait(closing, on_loop)
            except BaseException as error:  # the other providers must still be closed
                announce(f"the shared provider {self._closing} failed to close", error, ERROR)
        self._closing = ""

    def _finish(self) -> None:
        if names := self.unfinished_work():
            left_running.update(self.executor.runs.copy())
            announce(f"stopped without waiting any longer for: {names}", level=WARNING)
        self.shared.clear()
        self.executor.close()
        serving.discard(self)
        flush_log()


#: Why a message is set aside. "question": a request waits for an answer. "stream": a stream is
#: open. "overflow": an upload came when there was no room, and is read in case it is a cancellation
#: or an answer, which makes room.
Aside = Literal["question", "stream", "overflow"]


class Admission:
    """The thread-safe count of the messages that a server holds, limited by `max_pending`.

    A message is held from its first byte to the last byte of its reply. While it waits for
    something that only a client can end, it is set aside: it then counts against a separate limit,
    not as load.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._limits: dict[Aside, int] = {"question": 2 * limit, "stream": limit, "overflow": limit}
        self._aside = dict.fromkeys(self._limits, 0)
        self.held = self.load = 0
        self._lock = threading.Lock()
        self._load_dropped: threading.Event | None = None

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
        """Hold more messages, even if there is no room."""
        with self._lock:
            self.held += count
            self.load += count

    def release(self, count: int = 1) -> None:
        with self._lock:
            self.held -= count
            self.load -= count
        if self._load_dropped:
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
        """Make the thread in `wait_until` check its condition again."""
        if relieved := self._load_dropped:
            relieved.set()

    def wait_until(self, condition: Callable[[], bool], patience: float) -> bool:
        """Wait for `condition`. Return False if the load stands still for `patience` seconds.

        Only one thread may wait at a time.
        """
        relieved = self._load_dropped = threading.Event()
        try:
            while not condition():
                if not relieved.wait(patience):
                    return False
                relieved.clear()
            return True
        finally:
            self._load_dropped = None


class Ticket:
    """One message's entry in the `Admission` count, taken before the message has been read."""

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
        """Admit the message once it has been read, if there is room for all its requests."""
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
