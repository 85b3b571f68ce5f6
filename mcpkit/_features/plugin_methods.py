"""The protocol methods that plugins add with `@server.method`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcpkit._base.errors import ProtocolError
from mcpkit._base.json import JSON
from mcpkit._features.service import Service
from mcpkit._functions.calling import call_function
from mcpkit._functions.function import Function
from mcpkit._protocol.dispatch import Method
from mcpkit._protocol.exchange import Exchange


class PluginMethod(Method):
    """A plugin's handler. `about` names the tool of `owner` that a request concerns, if any."""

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
        await self.find_tool(exchange)
        if exchange.tool and exchange.tool.scopes and service.seen_by(exchange).has(exchange.tool):
            exchange.tool.authorize(exchange)
        return dict(await _call(self._function, exchange) or {})

    async def before_middleware(self, exchange: Exchange) -> None:
        with suppress(ProtocolError):  # it comes again inside, where the middleware sees it
            await self.find_tool(exchange)

    async def find_tool(self, exchange: Exchange) -> None:
        """As it is served, which is under another name if `owner` was included with a prefix."""
        exchange.tool = None
        if self.about and (
            own := self._owner.catalogue.tools.get(await _call(self.about, exchange))
        ):
            service: Service = exchange.service
            tools = [own] if service is self._owner else service.catalogue.listed("tools")
            exchange.tool = next((tool for tool in tools if own in tool.lineage()), None)


async def _call(function: Function, exchange: Exchange) -> Any:
    return await call_function(
        exchange, function, lambda _: function.by_position(exchange.view), place="plugin"
    )
