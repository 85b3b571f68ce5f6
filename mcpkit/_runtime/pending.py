"""Waiting without an event loop.

A request is served by an `async def` coroutine, but not on asyncio. `drive` runs the coroutine
until it awaits a `Pending`, and whichever thread settles that `Pending` resumes it. So a server of
sync tools never imports asyncio, and a request that waits holds no thread.
"""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from functools import partial
from typing import Any

from mcpkit._base.log import log


class Pending:
    """A future: a value or an error that some thread will supply. The first to `settle` it wins."""

    __slots__ = ("_callbacks", "_error", "_lock", "_value", "done")

    def __init__(self) -> None:
        self.done = False
        self._lock = allocate_lock()
        self._callbacks: list[Callable[[], object]] = []

    def settle(self, value: Any = None, error: BaseException | None = None) -> None:
        if isinstance(error, GeneratorExit):  # to a waiting coroutine, it would mean "close"
            error = RuntimeError("GeneratorExit").with_traceback(error.__traceback__)
        with self._lock:
            if self.done:
                return
            self._value, self._error, self.done = value, error, True
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            try:
                callback()
            except Exception as fault:  # the settler and the later callbacks must go on
                log("internal error", fault)

    def fail(self, error: BaseException) -> None:
        """Settle with an error. This is also how a wait is cancelled."""
        self.settle(None, error)

    def then(self, callback: Callable[[], object]) -> None:
        """Call `callback` on the thread that settles the outcome, or now if it is settled."""
        with self._lock:
            if not self.done:
                self._callbacks.append(callback)
                return
        callback()

    def result(self) -> Any:
        """Return the settled value, or raise the settled error."""
        if self._error is not None:
            raise self._error
        return self._value

    def __await__(self) -> Generator[Pending, None, Any]:
        """Wait in a coroutine under `drive`."""
        if not self.done:
            yield self
        return self.result()

    def wait(self, seconds: float | None = None) -> None:
        """Block this thread until the outcome is settled, or for at most `seconds`."""
        gate = allocate_lock()
        gate.acquire()
        self.then(gate.release)
        gate.acquire(timeout=-1 if seconds is None else max(seconds, 0))

    async def in_task(self) -> Any:
        """Wait in an asyncio task."""
        if not self.done:
            import asyncio

            loop = asyncio.get_running_loop()
            settled = loop.create_future()

            def resume() -> None:
                if not settled.done():
                    settled.set_result(None)

            def wake() -> None:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(resume)

            self.then(wake)
            await settled
        return self.result()


def drive(coroutine: Coroutine[Any, Any, None]) -> None:
    """Start or resume a coroutine that awaits only `Pending` objects and handles its own errors."""
    try:
        pending: Pending = coroutine.send(None)
    except StopIteration:
        return
    pending.then(partial(drive, coroutine))


async def deliver(coroutine: Coroutine[Any, Any, Any], outcome: Pending) -> None:
    """Settle `outcome` with whatever the coroutine returns or raises."""
    try:
        value = await coroutine
    except BaseException as error:
        outcome.fail(error)
    else:
        outcome.settle(value)


def run_to_end(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Run a coroutine that blocks its thread where it must, and so never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    raise RuntimeError("this coroutine needs an event loop")
