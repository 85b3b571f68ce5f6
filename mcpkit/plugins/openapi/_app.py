"""Calling a FastAPI app in this process, in place of a remote server."""

import asyncio
import logging
import os
import pkgutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

import httpx

from mcpkit import DefinitionError
from mcpkit.plugins.openapi._document import JSON


class TooLarge(Exception):
    """Raised when a response grows beyond `max_bytes`."""


class App:
    """An ASGI wrapper that gives the user's app its lifespan's state, and limits its responses."""

    def __init__(self, app: Any, max_bytes: int, runs_lifespan: bool) -> None:
        if isinstance(app, str) and not {"", os.getcwd()} & set(sys.path):
            # `python -m mcpkit` imports from the current folder, but the `mcpkit` script does not.
            sys.path.append(os.getcwd())
        self._app = pkgutil.resolve_name(app) if isinstance(app, str) else app
        if not callable(self._app) or isinstance(self._app, type):
            raise DefinitionError(f"app must be a FastAPI app or its module:name, not {app!r}")
        self._max_bytes, self._runs_lifespan = max_bytes, runs_lifespan
        self._state: JSON = {}
        self._requests: set[asyncio.Task[None]] = set()
        self._add_tools: Callable[[JSON], None] | None = None
        self._routes_seen = -1

    def watch(self, add_tools: Callable[[JSON], None]) -> None:
        """Pass the app's document to `add_tools` now, and at each start if it has new routes."""
        if not hasattr(self._app, "openapi"):
            raise DefinitionError("this app has no openapi(), so give its 'document' too")
        self._add_tools = add_tools
        # A route that is added later may resolve the error. If none does, the start raises it.
        with suppress(DefinitionError):
            self._add_new_tools()

    def _add_new_tools(self) -> None:
        if self._add_tools and (count := len(self._routes())) != self._routes_seen:
            is_cached = getattr(self._app, "openapi_schema", True)
            document = self._app.openapi()
            # Clear FastAPI's cache, or later routes would be missing, from the app's own docs too.
            if not is_cached:
                self._app.openapi_schema = None
            self._add_tools(document)
            self._routes_seen = count

    def _routes(self) -> list[Any]:
        # Newer versions of FastAPI keep an included router's routes inside that router.
        each = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
        return list(each(getattr(self._app, "routes", ())))

    def routes_for(self, method: str, path: str) -> list[str]:
        """List the paths of all matching routes, even hidden ones, in the order the app tries."""
        return [
            route.path_format
            for route in self._routes()
            if method in (getattr(route, "methods", None) or ()) and route.path_regex.match(path)
        ]

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Run one request, and return once its response is sent. Background tasks go on."""
        size, is_sent, ended = 0, False, asyncio.Event()

        async def count(message: JSON) -> None:
            nonlocal size, is_sent
            size += len(message.get("body", b""))
            if size > self._max_bytes:
                raise TooLarge
            await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                is_sent = True
                ended.set()
            else:
                await asyncio.sleep(0)  # or an endless stream could never time out

        async def run() -> None:
            try:
                await self._app({**scope, "state": {**self._state}}, receive, count)
            except Exception:
                if size <= self._max_bytes:
                    logging.getLogger("mcpkit").exception("openapi: the app failed")
            finally:
                ended.set()

        self._requests.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._requests.discard)
        try:
            await ended.wait()
        finally:
            if not is_sent:
                task.cancel()
        if size > self._max_bytes:
            raise TooLarge
        if not is_sent:
            raise httpx.ReadError("the app did not finish its response")

    @asynccontextmanager
    async def running(self, timeout: float) -> AsyncIterator[None]:
        """Run the app. At the end, background tasks have `timeout` seconds to finish."""
        async with self._lifespan() if self._runs_lifespan else nullcontext():
            self._add_new_tools()
            try:
                yield
            finally:
                if self._requests:
                    await asyncio.wait(self._requests, timeout=timeout)
                for task in self._requests:
                    task.cancel()

    @asynccontextmanager
    async def _lifespan(self) -> AsyncIterator[None]:
        self._state = {}
        events: asyncio.Queue[JSON] = asyncio.Queue()
        replies: asyncio.Queue[JSON] = asyncio.Queue()

        async def run() -> None:
            scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": self._state}
            # An app reports a failure in a reply. If it raises without one, it has no lifespan.
            with suppress(Exception):
                await self._app(scope, events.get, replies.put)
            replies.put_nowait({"type": ""})

        async def announce(event: str) -> None:
            events.put_nowait({"type": f"lifespan.{event}"})
            if (reply := await replies.get())["type"].endswith(".failed"):
                raise RuntimeError(f"the app's {event} failed:\n{reply.get('message', '')}")

        task = asyncio.create_task(run())
        try:
            await announce("startup")
            try:
                yield
            finally:
                if not task.done():
                    await announce("shutdown")
        finally:
            task.cancel()
