"""SIGINT and SIGTERM, which stop a server: under `run`, under `run_async`, and around a fork."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcpkit._base.log import log
from mcpkit._runtime.exits import exit_despite_threads, exit_soon
from mcpkit._runtime.threads import Job, is_main_thread, spawn

if TYPE_CHECKING:
    from asyncio import Task

#: A signal this soon after the first is part of a host's usual stop, not an impatient person's.
SECONDS_OF_ONE_STOP = 1
_SECONDS_BETWEEN_WAKES = 0.05
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
#: What `MainThread` writes to its pipe, beside the numbers of signals.
_END, _IMPATIENT = 0, 255


class StopSignals:
    """Our handler for the two signals that stop a server, from `take` until `restore`."""

    def __init__(self, on_signal: Callable[[int, Any], object]) -> None:
        self._on_signal = on_signal
        #: The handlers that `take` has replaced, by signal number.
        self.previous: dict[int, Any] = {}

    def take(self, replaces: Callable[[Any], bool] = lambda handler: True) -> None:
        """Install the handler, if this is the main thread. Elsewhere, signals are not ours."""
        if is_main_thread():
            _serving.add(self)
            for number in _STOP_SIGNALS:
                if (handler := signal.getsignal(number)) is not self and replaces(handler):
                    self.previous[number] = signal.SIG_DFL if handler is None else handler
                    signal.signal(number, self)

    def restore(self) -> None:
        _serving.discard(self)
        if is_main_thread():
            for number in self.previous:
                handler = current = signal.getsignal(number)
                # Several apps in one process may stop in any order.
                while isinstance(handler, StopSignals) and handler not in _serving:
                    handler = handler.previous[number]
                if handler is not current:
                    signal.signal(number, handler)

    def __call__(self, number: int, frame: Any) -> None:
        handler = self._on_signal if self in _serving else self.previous[number]
        if callable(handler):
            handler(number, frame)


class MainThread:
    """A context manager that handles stop signals during `run`, and exits at its end if one came.

    The main thread may be deep in a tool, even in C code, where no handler runs. So a signal's
    number goes into a pipe, and a thread of our own reads it and calls `on_signal(status)`.
    `on_impatience` is called for a signal that comes well after the first.
    """

    def __init__(self, on_signal: Callable[[int], object], on_impatience: Job = bool) -> None:
        self._on_signal, self._on_impatience = on_signal, on_impatience
        self.signals = StopSignals(self._handle)
        self.status = 0
        self._exit_of_handler: SystemExit | None = None
        self._first_at = 0.0
        self._authors_handler: object = None
        self._pipe: int | None = None
        self._previous_wakeup = -1

    def __enter__(self) -> MainThread:
        if is_main_thread():
            source, self._pipe = os.pipe()
            spawn(lambda: self._listen(source), "signals")
            if sys.platform != "win32":
                os.set_blocking(self._pipe, False)
                self._previous_wakeup = signal.set_wakeup_fd(self._pipe)
            self.signals.take()
        return self

    def __exit__(self, *_: object) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is None:
            return
        if sys.platform != "win32":
            signal.set_wakeup_fd(self._previous_wakeup)
        os.write(pipe, bytes([_END]))  # a forked child may keep the pipe open
        os.close(pipe)
        if not self.status:  # else a host's second signal would cut the exit handlers short
            self.signals.restore()
        exit_despite_threads(self.status)
        if self.status:
            raise self._exit_of_handler or SystemExit(self.status) from None

    def _handle(self, number: int, frame: Any) -> None:
        """Pass a signal on to the listener, and to the handler that the author had set."""
        now, previous = time.monotonic(), self.signals.previous[number]
        self._first_at = self._first_at or now
        is_impatient = now > self._first_at + SECONDS_OF_ONE_STOP
        self.status = self.status or 128 + number
        if self._pipe is not None:
            os.write(self._pipe, bytes([_IMPATIENT if is_impatient else number]))
        elif is_impatient:
            self.signals.restore()
            return signal.raise_signal(number)
        # A host sends SIGINT and then SIGTERM. A handler that was set for both runs once.
        has_run = previous is self._authors_handler and not is_impatient
        if callable(previous) and not _is_default(previous) and not has_run:
            self._authors_handler = previous
            try:
                previous(number, frame)
            except SystemExit as stop:
                # This must not be raised in whatever the main thread is running.
                self._exit_of_handler = stop
            except KeyboardInterrupt:
                pass
            except Exception as error:
                log("a signal handler failed", error)

    def _listen(self, source: int) -> None:
        has_heard = False
        while (number := os.read(source, 1)[0]) != _END:
            if number in _STOP_SIGNALS and not has_heard:
                has_heard, self.status = True, self.status or 128 + number
                self._on_signal(self.status)
            elif number == _IMPATIENT:
                self._on_impatience()
        os.close(source)


class _AsyncServers:
    """The `run_async` calls on the main thread. A signal stops them all, and then they exit."""

    def __init__(self) -> None:
        #: Each server's task, and whether that server has a host that will not wait long.
        self.tasks: dict[Task[None], bool] = {}
        self.status, self._signalled_at = 0, 0.0
        self.signals = StopSignals(self._on_signal)

    def _on_signal(self, number: int, _frame: Any) -> None:
        if not self.status:
            self.status, self._signalled_at = 128 + number, time.monotonic()
            for task in self.tasks:
                if not task.get_loop().is_closed():
                    task.get_loop().call_soon_threadsafe(task.cancel)
        if any(self.tasks.values()) or time.monotonic() > self._signalled_at + SECONDS_OF_ONE_STOP:
            exit_soon(self.status)


_async_servers: _AsyncServers | None = None


async def serve_until_signal(serving: Coroutine[Any, Any, None], has_deadline: bool) -> None:
    """Cancel `serving` at a signal, then raise `SystemExit`, so that the caller cleans up too.

    A handler that the application has set stays. With `has_deadline`, the process ends soon after.
    """
    import asyncio

    global _async_servers
    if not is_main_thread():
        return await serving
    if _async_servers is None or not _async_servers.tasks:
        if _async_servers:
            _async_servers.signals.restore()
        _async_servers = _AsyncServers()
        _async_servers.signals.take(_is_default)
    servers, task = _async_servers, asyncio.ensure_future(serving)
    servers.tasks[task] = has_deadline
    _keep_waking(task)
    try:
        await task
    except asyncio.CancelledError:
        if not servers.status:
            raise
        await asyncio.wait(list(servers.tasks))  # `SystemExit` would end the loop under the others
    finally:
        del servers.tasks[task]
        # A host's second signal would cut the caller's clean-up short.
        if not servers.tasks and not (servers.status and has_deadline):
            servers.signals.restore()
        if servers.status or not task.cancelled():  # else the program cancelled it, and goes on
            exit_despite_threads(servers.status)
    if servers.status:
        raise SystemExit(servers.status)


def _keep_waking(task: Task[None]) -> None:
    """Wake the loop regularly until `task` is done, so that a signal's handler gets to run.

    The system may hand a signal to any thread. That does not wake the main one, which alone runs
    handlers. The wake-up descriptor cannot be used here, as it belongs to the application's loop.
    """
    if not task.done():
        task.get_loop().call_later(_SECONDS_BETWEEN_WAKES, _keep_waking, task)


async def despite_cancellation(work: Coroutine[Any, Any, Any]) -> None:
    """Run `work` to its end, even if the calling task is cancelled meanwhile."""
    import asyncio

    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    task.result()
    if cancelled:
        raise cancelled


def _is_default(handler: Any) -> bool:
    """Tell whether a handler is Python's own, or the one that `asyncio.run` puts in its place."""
    is_asyncios = getattr(getattr(handler, "func", None), "__module__", "") == "asyncio.runners"
    return is_asyncios or handler in (signal.SIG_DFL, signal.default_int_handler)


_serving: set[StopSignals] = set()
_forking = threading.local()


def _before_fork() -> None:
    """Block the stop signals, or one sent early to the child would be lost in our handler."""
    if _serving:
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)


def _after_fork() -> None:
    if (mask := vars(_forking).pop("mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    if _serving:
        _serving.clear()
        with suppress(ValueError):
            signal.set_wakeup_fd(-1)  # or the parent's event loop would hear the child's signals
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _after_fork()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
