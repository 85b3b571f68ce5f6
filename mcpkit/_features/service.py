"""`Service`: all that a transport needs in order to serve a server."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcpkit._base.json import JSON, encode_readable
from mcpkit._base.log import adopt_plugins_logger, log, wants_access_log
from mcpkit._features.catalogue import Catalogue
from mcpkit._features.changes import Changes
from mcpkit._features.component import BaseComponent
from mcpkit._features.visibility import Filter, VisibleCatalogue, is_filtering
from mcpkit._functions.dependencies import Injector
from mcpkit._functions.function import Function, Provider
from mcpkit._protocol.authenticator import Authenticator
from mcpkit._protocol.dispatch import LARGE_RESULT, Dispatcher, Method
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.request import Request
from mcpkit._protocol.settings import Settings
from mcpkit._protocol.signing import Signer
from mcpkit._runtime.lifecycle import Runtime, starting_runtime
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import nearest

#: Given a tool: the function that may answer in its place, and the definition to show it.
Interceptor = Callable[[BaseComponent], tuple[Function, JSON] | None]


class Service(Dispatcher):
    """One server's catalogue, settings and methods. `Server` is its public face.

    Transports are given this, and each method's handler gets it as its first argument.
    """

    def __init__(
        self,
        server: Any,
        settings: Settings,
        config: SchemaConfig,
        signer: Signer,
        methods: dict[str, Method],
    ) -> None:
        super().__init__(settings, signer, methods)
        self._server, self.config = server, config
        self.catalogue = Catalogue()
        self.filters: list[Filter] = []
        self._unfiltered = VisibleCatalogue(self.catalogue, (), None)
        self.changes = Changes()
        #: ASGI apps beside the endpoint, by path, and whether each is public.
        self.routes: dict[str, tuple[Any, bool]] = {}
        #: Whether a plugin's method takes a `Context`, and so may send log messages.
        self.has_method_that_logs = False
        self.auth: Authenticator | None = None
        self.extensions: JSON = {}
        self.interceptors: list[Interceptor] = []
        self.lifespans: list[Provider] = []
        self.included: list[Service] = []
        self.is_included = False
        #: Where it is being served now, be it as part of another server.
        self.runtimes: list[Runtime] = []

    def add(self, components: list[BaseComponent]) -> None:
        if not self.runtimes:
            return self.catalogue.add(components)
        for component in components:
            component.prepare(final=True)
        self.catalogue.add(components)
        self.changes.list_changed(components)

    def remove(self, component: BaseComponent) -> None:
        self.catalogue.remove(component)
        self.changes.list_changed([component])

    @property
    def is_filtered(self) -> bool:
        if self.filters or not self.included:
            return bool(self.filters)
        return any(child.is_filtered for child in self.included)

    def on_large_reply(self, exchange: Exchange, result: JSON) -> None:
        tools = self.catalogue.tools
        tool = (
            tools.get(str(exchange.params.get("name"))) if exchange.method == "tools/call" else None
        )
        if tool is None or tool.was_large or "read_more" in tools:
            return
        blocks = [b.get("resource", b) for b in result.get("content", ()) if isinstance(b, dict)]
        size = sum(len(block.get("text", "")) for block in blocks)
        if size <= LARGE_RESULT and "structuredContent" in result:
            size = len(encode_readable(result["structuredContent"]))
        if size > LARGE_RESULT:
            tool.was_large = True
            log(
                f"tool {tool.name} gave {size:,} characters, which most hosts cut or drop; "
                'the plugin budget sends such results in parts: server.use("budget")'
            )

    def seen_by(self, exchange: Exchange) -> VisibleCatalogue:
        """A submitted request sees what its caller does. One with no caller sees all."""
        if not self.is_filtered:
            return self._unfiltered
        return self.seen_with(
            exchange.view if exchange.channel.from_client else exchange.channel.caller
        )

    def seen_with(self, request: Request | None) -> VisibleCatalogue:
        if request is None or not self.is_filtered:
            return self._unfiltered
        return VisibleCatalogue(self.catalogue, self.filters, request)

    def target_of(self, request: Request, filtered: bool = True) -> BaseComponent | None:
        """What `request.component` is a view of."""
        exchange = request._exchange
        if not filtered or is_filtering.get():
            visible = self._unfiltered
        elif exchange and not exchange.channel.from_client:
            visible = self.seen_by(exchange)
        else:
            visible = self.seen_with(request)
        if exchange and exchange.tool:  # a plugin's method has named it
            named = (c for c in exchange.tool.lineage() if self.catalogue.tools.get(c.name) is c)
            if filtered and not is_filtering.get():  # by the outermost server's filters too
                visible = exchange.service.seen_with(request)
            return next(named, None) if visible.has(exchange.tool) else None
        found = visible.target(request.method, request.params)
        if not found and (hidden := self._unfiltered.target(request.method, request.params)):
            request._hide([hidden])
        return found

    def new_runtime(self, is_remote: bool) -> Runtime:
        """For a transport to fit out, give to `start`, and at last `stop`."""
        return Runtime(
            self._server,
            self.config,
            is_remote=is_remote,
            mask_errors=self.settings.mask_errors,
            timeout=self.settings.timeout,
            max_threads=self.settings.max_threads,
            max_pending=self.settings.max_pending,
        )

    async def start(self, runtime: Runtime, on_loop: bool) -> None:
        """Begin serving. If that fails, what had started is stopped again."""
        adopt_plugins_logger()
        token = starting_runtime.set(runtime)
        try:
            await self._start(runtime, on_loop)
            runtime.logs_access = wants_access_log()
            for name in self.middleware.named_methods - self.methods.keys():
                hint = nearest(name, self.methods)
                log(f"middleware names a method that this server lacks: {name!r}{hint}")
        except BaseException:
            await runtime.stop(on_loop)
            raise
        finally:
            starting_runtime.reset(token)

    async def _start(self, runtime: Runtime, on_loop: bool) -> None:
        for component in self.catalogue.all():
            component.prepare(final=True)  # from here on, every hint must resolve
        self.runtimes.append(runtime)
        runtime.closers.append(lambda: self.runtimes.remove(runtime))
        for service in self.included:
            await service._start(runtime, on_loop)
        for lifespan in self.lifespans:
            await Injector(runtime, on_loop).shared(lifespan)
