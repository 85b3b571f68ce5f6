"""The official SDK's server: `FastMCP` in version 1, and `MCPServer` in version 2."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from mcpkit.plugins.compat._context import get_context
from mcpkit.plugins.compat._fastmcp import environment
from mcpkit.plugins.compat._framework import LAST, Framework
from mcpkit.plugins.compat._refusals import not_covered
from mcpkit.plugins.compat._security import sdk_default
from mcpkit.plugins.compat._server import SETTINGS, BaseServer, F


class SdkServer(BaseServer):
    """What the servers of both SDK versions share."""

    _lacks = r"(add|remove|get|list|call|read)_.*|completion|extensions|run_sse_async|sse_app"

    def __init__(self, name: str, instructions: str | None, **options: Any) -> None:
        super().__init__(name, instructions, **options)
        self._app: Any = None
        logging.basicConfig(level=self.settings.log_level, format="%(message)s")

    def tool(self, name: str | None = None, *more: Any, **options: Any) -> Callable[[F], F]:
        if callable(name):
            raise TypeError("write @tool(), with its parentheses")
        order = ["title", "description", "annotations"][not self._framework.has_structured_output :]

        def decorate(function: F) -> F:
            self.add_tool(function, name=name, **dict(zip(order, more, strict=False)), **options)
            return function

        return decorate

    def run(self, transport: str = "stdio", **options: Any) -> None:
        if transport == "stdio":
            asyncio.run(self.run_stdio_async())
        elif transport == "streamable-http":
            asyncio.run(self.run_streamable_http_async(**options))
        else:
            raise not_covered(f"the transport {transport}")

    async def run_streamable_http_async(self, **options: Any) -> None:
        from mcpkit.plugins.compat._http import serve

        await serve(self, options)

    def streamable_http_app(self, **options: Any) -> Any:
        from mcpkit.plugins.compat._http import starlette_app

        self._app = starlette_app(self, options)
        return self._app

    @property
    def session_manager(self) -> Any:
        """Give an object whose `run()` runs this app's lifespan, for an app that mounts it."""
        if self._app is None:
            raise RuntimeError("call streamable_http_app() first")
        return SimpleNamespace(run=lambda: self._app.lifespan(self._app))


class FastMCP1(SdkServer):
    """A stand-in for `mcp.server.fastmcp.FastMCP`. Its sync tools run one at a time."""

    _framework = Framework("mcp", (1, LAST))

    def __init__(self, name: str | None = None, instructions: str | None = None, **options: Any):
        if self._framework.version < (1, 12, 3):  # later, the SDK's defaults hide the variables
            options = {k: v for k, v in environment().items() if k in SETTINGS} | options
        super().__init__(name or "FastMCP", instructions, **options)
        if self._framework.guards_hosts and self.settings.transport_security is None:
            self.settings.transport_security = sdk_default(self.settings.host)

    get_context = staticmethod(get_context)


class MCPServer(SdkServer):
    """A stand-in for `mcp.server.mcpserver.MCPServer`."""

    _framework = Framework("mcp", (2, LAST))

    def __init__(
        self,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        instructions: str | None = None,
        *,
        middleware: Any = None,
        **options: Any,
    ) -> None:
        self.middleware: list[Callable[..., Any]] = []
        self.middleware += middleware or ()
        options |= {"title": title, "description": description}
        super().__init__(name or "mcp-server", instructions, **options)

    def _layers(self) -> list[Callable[..., Any]]:
        return self.middleware
