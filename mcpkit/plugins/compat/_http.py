"""Streamable HTTP as the frameworks offer it: a Starlette app, to which a server can add."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from mcpkit.plugins.compat._context import HIDDEN_ORIGIN
from mcpkit.plugins.compat._refusals import not_covered, refuse_keywords
from mcpkit.plugins.compat._security import listening_on, objection, sdk_default
from mcpkit.plugins.compat._server import HARMLESS, BaseServer
from mcpkit.plugins.compat._types import JSON


class _Guard:
    """An ASGI wrapper that lets through only the hosts and origins that `security` accepts."""

    def __init__(self, app: Any, security: Any) -> None:
        self._app, self._security = app, security

    async def __call__(self, scope: JSON, receive: Any, send: Any) -> None:
        refusal = scope["type"] == "http" and objection(self._security, Headers(scope=scope))
        await (PlainTextResponse(*refusal) if refusal else self._app)(scope, receive, send)


class _Endpoint:
    """mcpkit's app at one path. If `is_guarded`, a `_Guard` decides on hosts and origins for it."""

    def __init__(self, server: BaseServer, is_guarded: bool) -> None:
        self._server, self._is_guarded = server, is_guarded
        #: The Starlette app's middleware, which may let other origins in.
        self.middleware: list[Any] = []

    @cached_property
    def app(self) -> Any:
        """Make the app on first use, as a program or its lifespan may still change the server."""
        cors = [each.kwargs for each in self.middleware if each.cls is CORSMiddleware]
        origins = [origin for options in cors for origin in options.get("allow_origins", ())]
        return self._server._mcpkit_server().asgi(
            allowed_hosts=["*"] if self._is_guarded else [],
            allowed_origins=[] if self._is_guarded else origins,
            allow_unauthenticated=True,  # in these frameworks, the app's middleware checks tokens
        )

    async def __call__(self, scope: JSON, receive: Any, send: Any) -> None:
        hidden = {b"origin": HIDDEN_ORIGIN.encode()} if self._is_guarded else {}
        headers = [(hidden.get(name, name), value) for name, value in scope["headers"]]
        where = {"path": "/mcp", "raw_path": b"/mcp", "root_path": ""}
        await self.app({**scope, **where, "headers": headers}, receive, send)


@asynccontextmanager
async def _running(app: Any) -> AsyncIterator[None]:
    """Start and stop an ASGI app that gets no lifespan events from a web server."""
    events: asyncio.Queue[JSON] = asyncio.Queue()
    replies: asyncio.Queue[JSON] = asyncio.Queue()
    following = asyncio.ensure_future(app({"type": "lifespan"}, events.get, replies.put))
    events.put_nowait({"type": "lifespan.startup"})
    if (reply := await replies.get())["type"].endswith("failed"):
        raise RuntimeError(reply.get("message"))
    try:
        yield
    finally:
        events.put_nowait({"type": "lifespan.shutdown"})
        await following


def starlette_app(server: BaseServer, options: JSON) -> Starlette:
    given = {name: value for name, value in options.items() if value is not None}
    settings = vars(server.settings) | given
    if (transport := settings.pop("transport", "http")) not in ("http", "streamable-http"):
        raise not_covered(f"the transport {transport}")
    path = settings.pop("path", settings.pop("streamable_http_path"))
    middleware, security = (
        settings.pop("middleware", None),
        settings.pop("transport_security", None),
    )
    refuse_keywords("HTTP", settings, {*HARMLESS, "host", "port"})
    if server._framework.is_sdk and not server._framework.is_sdk_1:
        security = security or sdk_default(settings["host"])
    server._check_coverage()
    endpoint = _Endpoint(server, is_guarded=security is not None)

    @asynccontextmanager
    async def lifespan(_: Any) -> AsyncIterator[None]:
        async with server._lifespans(), _running(endpoint.app):
            yield

    routes = [Route(**route) for member in server._family() for route in member._routes]
    app = Starlette(
        routes=[Route(path, _Guard(endpoint, security)), *routes],
        middleware=middleware,
        lifespan=lifespan,
    )
    endpoint.middleware = app.user_middleware
    app.lifespan = lifespan  # type: ignore[attr-defined]
    return app


async def serve(server: BaseServer, options: JSON) -> None:
    from uvicorn import Config, Server

    config = {"log_level": "warning", "timeout_graceful_shutdown": 3}
    config |= options.pop("uvicorn_config", None) or {}
    host = options.get("host") or server.settings.host
    port = server.settings.port if options.get("port") is None else options["port"]
    app: Any = starlette_app(server, options)
    has_own_rule = options.get("transport_security") or server.settings.transport_security
    if not (has_own_rule or server._framework.guards_hosts):
        app = _Guard(app, listening_on(host))
    await Server(Config(app, host, int(port), **config)).serve()  # type: ignore[arg-type]
