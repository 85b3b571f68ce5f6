"""The protocol methods that plugins add with `@server.method`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from mcpkit._base.errors import ProtocolError
from mcpkit._base.json import JSON
from mcpkit._features.service import Service
from mcpkit._features.tools import Tool
from mcpkit._functions.calling import call_function
from mcpkit._functions.function import Function
from mcpkit._protocol.dispatch import Method
from mcpkit._protocol.exchange import Exchange


class PluginMethod(Method):
    """A plugin's method. `about` gives the name of the `owner`'s tool that a request concerns."""

    def __init__(
        self,
        owner: Service,
        handler: Callable[..., Any],
        named_by: str | None,
        about: Callable[..., Any] | None,
    ) -> None:
        super().__init__(self._handle, named_by=named_by)
        self._owner = owner
        self._function = Function.for_callback(handler, 1)
        self.about = Function.for_callback(about, 1) if about else None
        owner.has_method_that_logs |= self._function.takes_context

    async def _handle(self, service: Service, exchange: Exchange) -> JSON:
        tool = await self.find_tool(service, exchange)
        if tool and tool.scopes and service.catalogue.seen_by(exchange).has(tool):
            tool.authorize(exchange)
        return dict(await _call(self._function, exchange) or {})

    async def before_middleware(self, dispatcher: Service, exchange: Exchange) -> None:
        with suppress(ProtocolError):  # `_handle` raises the error again, where middleware sees it
            await self.find_tool(dispatcher, exchange)

    async def find_tool(self, service: Service, exchange: Exchange) -> Tool | None:
        """Find the request's tool in `service`, which may have included `owner` with a prefix."""
        found = exchange.tool = None
        if self.about and (
            own := self._owner.catalogue.tools.get(await _call(self.about, exchange))
        ):
            tools = [own] if service is self._owner else service.catalogue.listed("tools")
            found = exchange.tool = next((tool for tool in tools if own in tool.lineage()), None)
        return cast("Tool | None", found)


async def _call(function: Function, exchange: Exchange) -> Any:
    name = function.signature.name
    return await call_function(
        exchange, name, function, lambda _: function.by_position(exchange.view), place="plugin"
    )
