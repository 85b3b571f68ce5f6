"""`Server.submit`: a request from inside the process, with a future for its result."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Event
from typing import Any
from weakref import ref

from mcpkit._base.json import JSON, copy
from mcpkit._features.service import Service
from mcpkit._protocol.exchange import Exchange, current_exchange
from mcpkit._protocol.in_process import InProcessChannel
from mcpkit._protocol.request import Principal
from mcpkit._protocol.runtime import ServerRuntime, starting_runtime
from mcpkit._protocol.session import Session
from mcpkit._runtime.executor import Executor, Run, work_towards
from mcpkit._runtime.interrupts import Interrupted
from mcpkit._runtime.lifecycle import SHUTTING_DOWN, Admission
from mcpkit._runtime.loops import running_loop
from mcpkit._runtime.pending import Pending


class SubmittedRequest(Future[JSON]):
    """The future of a submitted request, which runs within the turn of a function that waits."""

    def __init__(self, executor: Executor, outcome: Pending) -> None:
        super().__init__()
        self.executor, self.outcome = executor, outcome
        self._waiters = _Waiters(self)

    def result(self, timeout: float | None = None) -> JSON:
        self._wait(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception(0)

    def add_done_callback(self, fn: Callable[[Future[JSON]], object]) -> None:
        super().add_done_callback(fn)
        # With `wrap_future` under `asyncio.run`, the function keeps the turn while it awaits. So
        # wait on its loop, which lets the request run.
        loop = running_loop()
        if loop and loop is not self.executor.loop and self.executor.turns.is_held_here:
            loop.call_soon(wait, [self])

    def _wait(self, timeout: float | None) -> None:
        if self.done():
            return
        if (
            timeout is None
            and running_loop()
            and any(map(self._needs_this_loop, self.executor.runs.copy()))
        ):
            raise RuntimeError(
                "the submitted request needs the very thread that would wait for it; "
                "in an async function, use `await asyncio.wrap_future(future)`"
            )
        wait([self], timeout)

    def _needs_this_loop(self, run: Run) -> bool:
        turns = self.executor.turns
        is_lent = run.place == "main" and turns.taker is None and not turns.is_held_here
        needs_loop = self.outcome in run.outcomes and (run.place == "loop" or is_lent)
        return needs_loop and running_loop() is self.executor.event_loop


class _Waiters(list[Any]):
    """The list in which `concurrent.futures.wait` and `as_completed` put their waiters.

    It replaces each waiter's event with a `_TurnTakingEvent`.
    """

    def __init__(self, future: SubmittedRequest) -> None:
        self._future = ref(future)

    def append(self, waiter: Any) -> None:
        if type(waiter.event) is Event:
            waiter.event = _TurnTakingEvent()
        waiter.event.futures.append(self._future())
        super().append(waiter)


class _TurnTakingEvent:
    """A `threading.Event` whose `wait` lets this thread run the requests that it waits for."""

    def __init__(self) -> None:
        self.futures: list[SubmittedRequest] = []
        self._is_set = Pending()

    def set(self) -> None:
        self._is_set.settle()

    def clear(self) -> None:
        self._is_set = Pending()

    def wait(self, timeout: float | None = None) -> bool:
        executor, over = self.futures[0].executor, Pending()
        self._is_set.then(over.settle)
        if timeout is not None and not over.done:
            over.then(executor.timers.call_later(timeout, over.settle))
        try:
            executor.block(over, {future.outcome for future in self.futures})
        except Interrupted:
            for future in self.futures:
                future.cancel()
            raise
        return self._is_set.done


def submit(
    service: Service,
    method: str,
    params: JSON,
    principal: Principal | None,
    on_notification: Callable[[JSON], object] | None,
    is_remote: bool | None,
) -> Future[JSON]:
    caller = current_exchange.get()
    runtime, session = _runtime_for(service, caller), Session()
    request = copy({"jsonrpc": "2.0", "id": 0, "method": method, "params": params})
    # Count the request separately, as its caller may hold the last place under `max_pending`.
    admission = Admission(service.settings.max_pending)
    channel = InProcessChannel(runtime, admission, principal, on_notification)
    channel.from_client = False
    channel.cannot_ask = channel.cannot_pause = "it runs as a task, or was submitted by a plugin"
    if caller and caller.runtime is runtime:
        channel.is_remote = caller.channel.is_remote
    else:
        channel.is_remote = runtime.is_remote or bool(caller and caller.channel.is_remote)
    if is_remote is not None:
        channel.is_remote = is_remote
    if caller:
        channel.caller = caller.channel.caller or caller.view
    future = SubmittedRequest(runtime.executor, channel.result)

    def abandon() -> None:
        session.abandon(SHUTTING_DOWN)

    def report() -> None:
        runtime.unfinished.discard(abandon)
        with suppress(InvalidStateError):  # the future was cancelled meanwhile
            try:
                result = channel.result.result()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)

    def on_done(_: object) -> None:
        if future.cancelled():
            future.set_running_or_notify_cancel()  # which `concurrent.futures.wait` relies on
            session.abandon("Cancelled")

    runtime.unfinished.add(abandon)
    channel.result.then(report)
    Future.add_done_callback(future, on_done)
    variables = copy_context()
    variables.run(work_towards, channel.result)
    variables.run(service.receive, request, session, channel)
    if runtime not in service.runtimes:  # the runtime has stopped meanwhile
        abandon()
    return future


def _runtime_for(service: Service, caller: Exchange | None) -> ServerRuntime:
    """Choose the caller's runtime. If that is unknown, prefer a remote one, which trusts least."""
    runtimes = service.runtimes[::-1]
    if not runtimes:
        raise RuntimeError("the server is not being served; submit from a lifespan or later")
    for known in (caller and caller.runtime, starting_runtime.get()):
        if known is not None and known in runtimes:
            return known
    return max(runtimes, key=lambda runtime: runtime.is_remote)
