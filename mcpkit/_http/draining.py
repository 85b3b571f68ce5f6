"""Uvicorn's server, made to lose no request and wait for no stalled reader at shutdown."""

from __future__ import annotations

import asyncio
import errno
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from mcpkit._base.log import ERROR, announce
from mcpkit._http.connections import open_sockets


class DrainingServer(uvicorn.Server):
    """The uvicorn server that `run` and `run_async` start. They handle the signals, not uvicorn."""

    #: Called with the port number, once the port is bound.
    on_started: Callable[[int], object] | None = None

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    def run(self, sockets: Any = None) -> None:
        """Serve on a new loop. Avoid `asyncio.run`, as nest_asyncio's replacement does less."""
        loop = (self.config.get_loop_factory() or asyncio.new_event_loop)()
        asyncio.set_event_loop(loop)
        try:
            loop.run_until_complete(self.serve(sockets))
        finally:
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
            loop.run_until_complete(loop.shutdown_asyncgens())
            asyncio.set_event_loop(None)
            loop.close()

    async def startup(self, sockets: Any = None) -> None:
        try:
            await super().startup(sockets)
        except SystemExit as stop:
            if getattr(stop.__context__, "errno", None) == errno.EADDRINUSE:
                advice = "choose another with --port or port="
                announce(f"port {self.config.port} is in use; {advice}", level=ERROR)
            raise
        if self.started and self.on_started:
            open_sockets.update(s.fileno() for server in self.servers for s in server.sockets)
            self.on_started(self.servers[0].sockets[0].getsockname()[1])

    async def shutdown(self, sockets: Any = None) -> None:
        # Uvicorn drops a connection whose request it has not read yet, so read the requests first.
        for listener in self.servers:
            for _ in range(1000):
                if not select.select(listener.sockets, [], [], 0)[0]:
                    break
                await asyncio.sleep(0)
            open_sockets.difference_update(s.fileno() for s in listener.sockets)
            listener.close()
        await asyncio.sleep(0.2)
        watcher = asyncio.create_task(self._drop_stalled_readers())
        try:
            await super().shutdown(sockets)
        finally:
            watcher.cancel()

    async def _drop_stalled_readers(self) -> None:
        before: dict[Any, int] = {}
        while True:
            connections: Any = self.server_state.connections
            unsent = {c.transport: c.transport.get_write_buffer_size() for c in connections}
            for transport, size in unsent.items():
                if size and size == before.get(transport):
                    transport.abort()
            before = unsent
            await asyncio.sleep(2)
