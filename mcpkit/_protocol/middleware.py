"""Running a request through the user's middleware, which lives on the event loop."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Literal, TypeVar

from mcpkit._base.errors import ToolError
from mcpkit._base.json import JSON, copy
from mcpkit._protocol.exchange import Exchange, current_exchange, exchange_of
from mcpkit._protocol.failures import explain
from mcpkit._protocol.jsonrpc import StructuredResult
from mcpkit._protocol.request import CallNext, Request
from mcpkit._runtime.loops import cancel_task_at
from mcpkit._runtime.pending import Pending, deliver, drive

Middleware = Callable[[Request, CallNext], Awaitable[JSON]]
BeforeReply = Callable[[Request, JSON], Awaitable[JSON]]
T = TypeVar("T")


class Layer:
    """One middleware, and the methods that it applies to. `methods` is None for all methods."""

    def __init__(self, function: Middleware, methods: frozenset[str] | None) -> None:
        self.function, self.methods = function, methods


class MiddlewareChain:
    """A server's middleware, wrapped around `route`, which calls the method's handler."""

    def __init__(self, route: Callable[[Exchange], Awaitable[JSON]]) -> None:
        self._route = route
        #: Outermost first.
        self.layers: list[Layer] = []
        #: The functions that may change each result after all middleware, in order.
        self.before_reply: list[BeforeReply] = []
        self.named_methods: frozenset[str] = frozenset()
        self.covers_all = self.must_be_outermost = False
        self._own = 0
        self._outermost: CallNext = self._innermost

    def add(self, layer: Layer, place: Literal["first", "own", "included"] | Layer) -> None:
        """Add a layer, or put it in another's place.

        An included server's layer goes last, so that it cannot answer before this server's guards.
        """
        layers = self.layers[:]
        if isinstance(place, Layer):
            layers[layers.index(place)] = layer
        else:
            layers.insert({"first": 0, "own": self._own, "included": len(layers)}[place], layer)
            self.must_be_outermost |= place == "first"
            self._own += place != "included"
        self._outermost, self.layers = compose(layers, self._innermost), layers
        self.named_methods |= layer.methods or frozenset()
        self.covers_all |= layer.methods is None

    def covers(self, method: str) -> bool:
        return self.covers_all or method in self.named_methods or bool(self.before_reply)

    async def run(self, exchange: Exchange) -> JSON:
        outcome = exchange.middleware_outcome = Pending()
        if exchange.method == "initialize":  # pipelined requests rely on the handshake
            exchange.shake_hands()

        async def enter() -> JSON:
            current_exchange.set(exchange)
            cancel_task_at(outcome)
            result = await _run_layers(self._outermost, view, exchange)
            for step in self.before_reply:
                result = await step(view, result)
            if result.get("resultType", "complete") != "complete" and not result.get("content"):
                result.pop("content", None)
            return result

        view = exchange.view
        view._review = partial(self._review, exchange)
        try:
            exchange.runtime.executor.start_task(enter, outcome)
            return dict(await outcome)
        finally:
            view._review = None
            if view.method != exchange.method:  # middleware sent another method on the way
                exchange.method, exchange.params = view.method, view.params

    async def _review(self, exchange: Exchange, params: JSON, result: JSON) -> JSON:
        """Pass an earlier `tools/call` through the middleware again, now with its result."""

        async def give_result(_: Request) -> JSON:
            return dict(copy(result))

        call = Request()
        vars(call).update(vars(exchange.view), method="tools/call", is_review=True)
        call.params = {**params, "name": exchange.tool.name} if exchange.tool else params
        call.state, call._catalogue = dict(call.state), exchange.service.catalogue
        return await _run_layers(compose(self.layers, give_result), call, exchange)

    def _innermost(self, request: Request) -> Awaitable[JSON]:
        return pass_on(request, self._route_and_copy)

    async def _route_and_copy(self, exchange: Exchange) -> JSON:
        """Route the request, and copy the result so that middleware may edit it.

        The original shares parts with definitions and with the user's data.
        """
        result = await self._route(exchange)
        if type(result) is StructuredResult:
            return result.editable()
        # A question or a task has no content, but middleware may read the content of every call.
        lacks_content = exchange.method == "tools/call" and "content" not in result
        return {**copy(result), "content": []} if lacks_content else dict(copy(result))


async def _run_layers(layers: CallNext, request: Request, exchange: Exchange) -> JSON:
    is_tool_call = request.method == "tools/call"
    try:
        result = await layers(request)
    except ToolError as error:
        if not is_tool_call:
            raise
        text = explain(error, exchange, "middleware")
        return {"content": [{"type": "text", "text": text}], "isError": True}
    if not isinstance(result, dict):
        raise TypeError("middleware must return the result: `return await call_next(request)`")
    return result


async def pass_on(request: Request, work: Callable[[Exchange], Coroutine[Any, Any, T]]) -> T:
    """Run `work`, which is written for `drive`, from middleware on the event loop."""
    if not (exchange := exchange_of(request)):
        raise TypeError("call_next takes the request that the middleware was given")
    exchange.take_changes(request)
    exchange.variables = None  # so that the function sees the middleware's context variables
    routed = Pending()
    drive(deliver(work(exchange), routed))
    try:
        result: T = await routed.in_task()
        return result
    finally:
        if not routed.done:  # the middleware gave up waiting
            exchange.interrupt()


def compose(layers: list[Layer], innermost: CallNext) -> CallNext:
    """Wrap `innermost` in the layers, with the first layer outermost."""

    def around(layer: Layer, call_next: CallNext) -> CallNext:
        function, methods = layer.function, layer.methods

        def enter(request: Request) -> Awaitable[JSON]:
            is_for_it = methods is None or request.method in methods
            return function(request, call_next) if is_for_it else call_next(request)

        return enter

    for layer in reversed(layers):
        innermost = around(layer, innermost)
    return innermost
