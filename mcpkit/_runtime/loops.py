"""A shared event loop for transports that bring none, and helpers to start and cancel tasks.

Nothing here imports asyncio until it is needed.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcpkit._base.log import log
from mcpkit._runtime.pending import Pending
from mcpkit._runtime.threads import spawn

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

_SECONDS_BETWEEN_CANCELLATIONS = 0.1

#: Strong references to our running tasks, since a loop holds its tasks only weakly.
_tasks: set[Task[Any]] = set()
#: The loops on which `_cancel_anyio_again` is scheduled.
_watched: set[AbstractEventLoop] = set()


def running_loop() -> AbstractEventLoop | None:
    """Give the event loop that is running on this thread, if there is one."""
    find = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return find() if find else None


def running_task() -> Task[Any]:
    """Give the task that is running. From Python 3.14, nest_asyncio's are tracked apart."""
    import asyncio

    return asyncio.current_task() or asyncio.tasks._py_current_task()  # type: ignore[attr-defined]


class SharedLoop:
    """One loop for the whole process. A thread is started for it, unless a server has claimed it.

    The loop outlasts a server's stop, because a user's lock or HTTP client at module level belongs
    to the loop that it was first used on.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._loop: AbstractEventLoop | None = None
        self._is_run = False
        self._lock = threading.Lock()

    def get(self) -> AbstractEventLoop:
        with self._lock:
            loop = self._get_or_create()
            if not self._is_run:
                spawn(lambda: run_until(loop, Pending()), "loop")
                self._is_run = True
            return loop

    def claim(self) -> AbstractEventLoop | None:
        """Give the loop for this thread to run until `release`, if no other thread runs it."""
        with self._lock:
            if self._is_run or running_loop():
                return None
            self._is_run = True
            return self._get_or_create()

    def release(self) -> None:
        self._is_run = False

    def _get_or_create(self) -> AbstractEventLoop:
        if self._loop is None:
            import asyncio

            self._loop = asyncio.new_event_loop()
        return self._loop


shared_loop = SharedLoop()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=shared_loop.reset)


def run_until(loop: AbstractEventLoop, done: Pending) -> None:
    """Run a loop on this thread until `done` is settled."""
    done.then(lambda: loop.call_soon_threadsafe(loop.stop))
    while not done.done:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these out of any task
            log("a task tried to end the event loop", error)


def start_task(
    loop: AbstractEventLoop, work: Callable[[], Awaitable[Any]], outcome: Pending
) -> None:
    """Run `work` in a task, from any thread, with this thread's context variables."""

    async def run() -> None:
        task = running_task()
        _tasks.add(task)
        try:
            value = await work()
        except BaseException as error:
            _tasks.discard(task)
            outcome.fail(error)
        else:
            _tasks.discard(task)
            outcome.settle(value)

    loop.call_soon_threadsafe(lambda: loop.create_task(run()))


def cancel_task_at(event: Pending, is_spared: Callable[[], bool] = bool) -> None:
    """Cancel the running task, one of `start_task`'s, once any thread settles `event`."""
    task = running_task()
    loop = task.get_loop()

    def cancel() -> None:
        if task in _tasks and not is_spared():
            task.cancel()
            if "anyio" in sys.modules and loop not in _watched:
                _watched.add(loop)
                loop.call_later(_SECONDS_BETWEEN_CANCELLATIONS, _cancel_anyio_again, loop)

    def cancel_soon() -> None:
        if task in _tasks and not is_spared():
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(cancel)

    event.then(cancel_soon)


def _cancel_anyio_again(loop: AbstractEventLoop) -> None:
    """Cancel once more each task that a cancellation has left closing one of anyio's resources.

    anyio expects a cancellation to repeat until the task ends: after the first, `run_process` only
    waits for its child. Cancelling every task again would cut short an `await` in `finally`.
    """
    import asyncio

    _watched.discard(loop)
    resource = getattr(sys.modules.get("anyio.abc"), "AsyncResource", None)
    for task in asyncio.all_tasks(loop) if resource else ():
        for frame in _frames_awaited_by(task.get_coro()):
            if frame.f_code is resource.__aexit__.__code__ and any(  # type: ignore[union-attr]
                isinstance(value, asyncio.CancelledError) for value in frame.f_locals.values()
            ):
                task.cancel()


def _frames_awaited_by(coroutine: Any) -> Iterator[Any]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
