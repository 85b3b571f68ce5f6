"""What lives from a server's start to its stop. Each start makes a new one."""

from __future__ import annotations

from _weakrefset import WeakSet  # `weakref` itself is four times the size
from collections.abc import Callable
from time import monotonic
from typing import Any

from mcpkit._base.errors import INTERNAL_ERROR, ProtocolError
from mcpkit._base.log import ERROR, WARNING, announce, flush_log
from mcpkit._runtime.admission import Admission
from mcpkit._runtime.executor import SECONDS_TO_FINISH, Executor, Run, Turns
from mcpkit._runtime.pending import Pending

SHUTTING_DOWN = "The server is shutting down"
#: At a stop: the time for `finally` blocks, and for a function that can only see `ctx.cancelled`.
SECONDS_TO_UNWIND, _SECONDS_TO_NOTICE = 2.0, 0.1
_LAST_SECONDS = 0.4

#: The runtimes that have not finished stopping.
serving: WeakSet[Runtime] = WeakSet()
#: The functions that a stop did not wait for.
left_running: WeakSet[Run] = WeakSet()


class Runtime:
    """One spell of serving, over one transport: its threads, its count and its shared values."""

    def __init__(self, turns: Turns, max_threads: int, max_pending: int) -> None:
        self.executor = Executor(turns, max_threads, max_pending)
        self.admission = Admission(max_pending)
        #: The opening of each shared provider, by its key.
        self.shared: dict[Any, Pending] = {}
        #: Called at the stop, newest first. Each has a name, and gives a `Pending` to wait for.
        self.closers: list[tuple[str, Callable[[], Pending | None]]] = []
        #: Called after those. Each ends a submitted request or a command that is still running.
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
        finally:  # even a cancellation must not spare the closers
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
            except BaseException as error:  # it must not spare the others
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
