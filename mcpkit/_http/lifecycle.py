"""Starting and stopping a server under ASGI, with or without lifespan events."""

from __future__ import annotations

import asyncio
import atexit
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, NamedTuple

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import ERROR, announce
from mcpkit._features.service import Service
from mcpkit._http.asgi import Receive, Send
from mcpkit._http.reply import Reply
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._runtime import executor
from mcpkit._runtime.executor import Turns
from mcpkit._runtime.pending import Pending, run_to_end
from mcpkit._runtime.signals import SECONDS_OF_ONE_STOP, StopSignals


class Runner(NamedTuple):
    """What `run` and `run_async` pass to the app, since they handle the signals for it."""

    #: Settled, by any thread, when the server is to stop.
    stopping: Pending
    #: The main thread's turns, or None if that thread runs the event loop.
    turns: Turns | None = None


runner: ContextVar[Runner | None] = ContextVar("runner", default=None)


class Lifecycle:
    """Starts and stops an app's server. That may happen many times, each on another event loop."""

    def __init__(self, service: Service) -> None:
        self._service = service
        #: The current runtime, or None while the server is stopped.
        self.runtime: ServerRuntime | None = None
        self.is_stopping = False
        #: How many POST requests are being answered.
        self.open_posts = 0
        #: Replies that have been open for a while.
        self.streams: set[Reply] = set()
        self.gets_events = False
        self._signals: StopSignals | None = None
        self._closing: asyncio.Task[None] | None = None
        self._last_change = Pending()
        self._last_change.settle()

    async def follow_events(self, receive: Receive, send: Send) -> None:
        await receive()
        self.gets_events = True
        try:
            await self.start()
        except Exception as error:
            if not isinstance(error, DefinitionError):
                announce("the server failed to start", error, ERROR)
            message = str(error) if runner.get() else f"mcpkit: {error}"  # our log has that prefix
            await send({"type": "lifespan.startup.failed", "message": message})
            return
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self._stop()
        self.gets_events = self.is_stopping = False
        await send({"type": "lifespan.shutdown.complete"})

    async def start(self) -> ServerRuntime:
        """Start the server if needed. A mounted app has no lifespan, so a request calls this."""
        async with self._changing():
            if self.runtime is None:
                if self._service.auth:
                    await self._service.auth._start()
                ours = runner.get()
                runtime = self._service.new_runtime(True, ours.turns if ours else None)
                loop = runtime.executor.loop = asyncio.get_running_loop()
                await self._service.start(runtime, on_loop=True)
                self.runtime = runtime
                atexit.register(self._stop_at_exit)
                if ours:
                    ours.stopping.then(
                        lambda: loop.call_soon_threadsafe(self._begin_stopping, True)
                    )
                elif not self.is_stopping:
                    self._chain_signals()
            return self.runtime

    async def health(self) -> str:
        if self.is_stopping:
            return "stopping"
        try:
            runtime = await self.start()
        except Exception as error:
            announce("the server failed to start", error, ERROR)
            return "failed"
        return "stuck" if runtime.executor.turns.stuck else "ok"

    def track_stream(self, reply: Reply) -> None:
        self.streams.add(reply)
        if self.is_stopping and reply.is_endless:
            reply.end()

    def _begin_stopping(self, runner_is_ours: bool = False) -> None:
        """End open streams and questions, as ASGI sends shutdown only after every response ends."""
        self.is_stopping = True
        if self.runtime:
            self.runtime.withdraw_questions()
            if runner_is_ours:
                loop = asyncio.get_running_loop()
                loop.call_later(executor.SECONDS_TO_FINISH, self.runtime.interrupt)
        for reply in list(self.streams):
            reply.end()
        self._closing = asyncio.create_task(self.stop_if_due())

    async def stop_if_due(self) -> None:
        """Stop an app that gets no lifespan events, once a signal has come and no POST is open."""
        if self.is_stopping and not self.gets_events and not self.open_posts:
            await self._stop()

    async def _stop(self) -> None:
        async with self._changing():
            runtime, self.runtime = self.runtime, None
            atexit.unregister(self._stop_at_exit)
            if runtime:
                await runtime.stop(on_loop=True)
            if self._signals:
                self._signals.restore()

    def _stop_at_exit(self) -> None:
        if self.runtime and (loop := self.runtime.executor.loop) and loop.is_closed():
            run_to_end(self.runtime.stop(on_loop=False))

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """Hold the lock for a start or a stop. Unlike `asyncio.Lock`, it works across loops."""
        previous = self._last_change
        mine = self._last_change = Pending()
        try:
            await previous.in_task()
            yield
        finally:
            previous.then(mine.settle)

    def _chain_signals(self) -> None:
        """Catch the signals that stop the ASGI server, begin stopping, and pass each signal on."""
        loop, first_at = asyncio.get_running_loop(), None

        def on_signal(number: int, frame: Any) -> None:
            nonlocal first_at
            if first_at is not None and monotonic() - first_at < SECONDS_OF_ONE_STOP:
                return
            first_at = monotonic()
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._begin_stopping)
            signals.previous[number](number, frame)

        signals = self._signals = StopSignals(on_signal)
        signals.take(replaces=callable)
