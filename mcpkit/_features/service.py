"""`Service`: all that a transport needs in order to serve a server."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, Any, Protocol, cast

from mcpkit._base.errors import DefinitionError, MissingSettings
from mcpkit._base.json import JSON, encode_readable
from mcpkit._base.log import announce, log, wants_access_log
from mcpkit._features.catalogue import Catalogue
from mcpkit._features.changes import Changes
from mcpkit._features.component import BaseComponent
from mcpkit._functions.function import Function, Provider
from mcpkit._protocol.dispatch import LARGE_RESULT, Dispatcher, Method
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.request import Authenticator
from mcpkit._protocol.runtime import ServerRuntime, Settings, starting_runtime
from mcpkit._protocol.signing import Signer
from mcpkit._runtime import files
from mcpkit._runtime.executor import Turns
from mcpkit._runtime.loops import shared_loop
from mcpkit._runtime.pending import Pending
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import nearest

if TYPE_CHECKING:
    import os
    from asyncio import AbstractEventLoop

    from mcpkit._protocol.trace import Trace
    from mcpkit._server.server import Server

#: A decorator sets this attribute on a function that must not be served without its interceptor.
#: The value is the error message for the author.
NEEDS_INTERCEPTOR = "__mcpkit_needs_interceptor__"
#: Like `NEEDS_INTERCEPTOR`, but the function is still served, and only `check` reports the message.
WANTS_INTERCEPTOR = "__mcpkit_wants_interceptor__"


class Hook:
    """An interceptor's function, which may answer in a tool's place, and that tool's definition."""

    def __init__(self, function: Function, definition: JSON, in_turn: bool) -> None:
        self.function, self.definition, self.in_turn = function, definition, in_turn


class Parent(Protocol):
    """A server that includes this one, and follows its changes."""

    def check(self, components: list[BaseComponent]) -> None: ...
    def add(self, components: list[BaseComponent]) -> None: ...
    def remove(self, component: BaseComponent) -> None: ...
    def take_hooks(self) -> None: ...


Interceptor = Callable[[BaseComponent], Hook | None]


class Service(Dispatcher):
    """One server's catalogue, settings and methods. `Server` is its public face.

    Transports are given this, and each method's handler gets it as its first argument.
    """

    catalogue: Catalogue

    def __init__(
        self,
        server: Server,
        settings: Settings,
        config: SchemaConfig,
        signer: Signer,
        methods: dict[str, Method],
    ) -> None:
        super().__init__(settings, signer, methods)
        self.config, self.catalogue = config, Catalogue(server)
        self.changes = Changes()
        #: ASGI apps beside the endpoint, by path, and whether each is public.
        self.routes: dict[str, tuple[Any, bool]] = {}
        #: Whether a plugin's method or an `around` takes a `Context`, and so may send log messages.
        self.has_method_that_logs = False
        self.auth: Authenticator | None = None
        self.extensions: JSON = {}
        self.interceptors: list[Interceptor] = []
        self.lifespans: list[Provider] = []
        self.included: list[Service] = []
        self.parents: list[Parent] = []
        #: Checks to run when serving starts. Each raises `DefinitionError` if it finds a mistake.
        self.start_checks: list[Callable[[], None]] = []
        #: Whether the command line's flags or the environment variables have been applied.
        self.is_configured = False
        #: Whether a command only inspects the server, and may skip lifespans that lack their
        #: settings.
        self.allows_missing_settings = False
        self._settings_read: dict[type, Any] = {}
        #: Functions that list the files which a bundle must hold.
        self.file_listers: list[Callable[[], Iterable[str | os.PathLike[str]]]] = []
        self.trace: Trace | None = None
        #: The event loop of a program whose `run_async` a command has taken over.
        self.program_loop: AbstractEventLoop | None = None
        #: The runtimes that are serving this server now, alone or as part of another server.
        self.runtimes: list[ServerRuntime] = []
        #: Shared by all runtimes whose main thread has other work, so sync functions never overlap.
        self._turns_on_own_thread = Turns()

    def check(self, components: list[BaseComponent]) -> None:
        """Refuse components whose names are taken, here or in a server that includes this one."""
        self.catalogue.check(components)
        for parent in self.parents:
            parent.check(components)

    def add(self, components: list[BaseComponent]) -> None:
        for component in components if self.runtimes else ():
            component.prepare(final=True)
        for parent in self.parents:
            parent.check(components)
        self.catalogue.add(components)
        if self.runtimes:
            self.changes.list_changed(components)
        for parent in self.parents:
            parent.add(components)

    def remove(self, component: BaseComponent) -> None:
        self.catalogue.remove(component)
        self.changes.list_changed([component])
        for parent in self.parents:
            parent.remove(component)

    def tell_parents(self) -> None:
        """Pass a new method, route, extension or hook on to the servers that include this one."""
        for parent in self.parents:
            parent.take_hooks()

    def includes(self, other: Service) -> bool:
        return any(child is other or child.includes(other) for child in self.included)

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

    @property
    def needs_turns(self) -> bool:
        """Tell whether any function takes turns, or might: a lifespan may fill an empty server."""
        components, defaults = self.catalogue.all(), self.settings.function_defaults
        places = (place for component in components for place in component.places(defaults))
        return not components or any(place in ("turn", "main") for place in places)

    def new_runtime(self, is_remote: bool, turns: Turns | None = None) -> ServerRuntime:
        """Make a runtime, which a transport configures, passes to `start`, and finally stops."""
        runtime = ServerRuntime(self, turns or self._turns_on_own_thread, is_remote)
        runtime.executor.loop = self.program_loop
        return runtime

    def new_runtime_on_this_thread(self, is_remote: bool) -> ServerRuntime:
        """Make a runtime that runs sync functions on this thread, whenever the thread waits.

        If no function takes turns and some are async, this thread runs the event loop instead.
        """
        self.prepare()
        has_async = (component.signature.is_async for component in self.catalogue.all())
        if self.needs_turns or not any(has_async) or not (loop := shared_loop.claim()):
            return self.new_runtime(is_remote, Turns(get_ident()))
        runtime = self.new_runtime(is_remote)
        runtime.executor.loop, runtime.executor.loop_runner = loop, get_ident()
        return runtime

    def prepare(self) -> None:
        """Build every definition. From here on, each hint must resolve."""
        for component in self.catalogue.all():
            component.prepare(final=True)

    async def start(self, runtime: ServerRuntime, on_loop: bool) -> None:
        """Begin serving. If that fails, what had started is stopped again."""
        token = starting_runtime.set(runtime)
        try:
            self.prepare()
            # If no function takes turns, lifespans open on this thread, for the async functions.
            in_turn = runtime.executor.turns.taker is not None or self.needs_turns
            self._share_settings(runtime)
            await self._start(runtime, on_loop, in_turn)
            self._share_settings(runtime)  # again, for the functions that lifespans have added
            self._check_guards()
            runtime.logs_access = wants_access_log()
            runtime.executor.open_at_start = files.open_now()
        except BaseException:
            await runtime.stop(on_loop)
            raise
        finally:
            starting_runtime.reset(token)

    def settings_classes(self) -> list[type]:
        """List the settings classes that the functions and lifespans take. Call `prepare` first."""
        functions = [each.function for each in self.catalogue.all()]
        functions += [each.function for service in self.family() for each in service.lifespans]
        return list(dict.fromkeys(cls for function in functions for cls in function.settings))

    def needed_files(self) -> list[str | os.PathLike[str]]:
        return [path for each in self.family() for lister in each.file_listers for path in lister()]

    def family(self) -> list[Service]:
        """List this server and all the servers that it includes, at any depth."""
        return [self, *(each for child in self.included for each in child.family())]

    def read_settings_ahead(self) -> None:
        """Read the settings before the start, so that a mistake shows before anything is opened."""
        self.prepare()
        self._settings_read = self._read_settings(self.settings_classes())

    def _read_settings(self, classes: list[type]) -> dict[type, Any]:
        values = {}
        for cls in classes:
            from mcpkit._functions.settings import read

            try:
                values[cls] = read(cls)
            except MissingSettings:
                if not self.allows_missing_settings:
                    raise
        return values

    def _share_settings(self, runtime: ServerRuntime) -> None:
        """Store each settings instance as a ready shared value, so no function waits for it."""
        values, self._settings_read = self._settings_read, {}
        wanted = [cls for cls in self.settings_classes() if cls not in runtime.shared]
        values |= self._read_settings(
            [c for c in wanted if c not in {**values, **runtime.overrides}]
        )
        values |= {c: v for c, v in runtime.overrides.items() if c in wanted and not callable(v)}
        for cls, value in values.items():
            runtime.shared[cls] = opened = Pending()
            opened.settle((value,))

    def _check_guards(self) -> None:
        """Refuse to serve if something that was meant to guard a function would not run."""
        for name in sorted(self.middleware.named_methods - self.methods.keys()):
            hint = nearest(name, self.methods)
            raise DefinitionError(f"middleware names a method that nothing serves: {name!r}{hint}")
        for tool in self.catalogue.listed("tools"):
            if cause := self.missing_interceptor(tool, NEEDS_INTERCEPTOR):
                raise DefinitionError(f"{tool.signature}: {cause}")
        for component in self.catalogue.all():
            if check_decorators := component.signature.check_decorators:
                check_decorators()
        for service in self.family():
            for check in service.start_checks:
                check()

    def missing_interceptor(self, tool: BaseComponent, mark: str) -> str | None:
        """Give the text of a tool's mark, if it has one and no interceptor takes the tool."""
        for layer in tool.function.layers:
            cause = getattr(layer, mark, None)
            if type(cause) is str and not any(hook(tool) for hook in self.interceptors):
                return cause
        return None

    async def _start(self, runtime: ServerRuntime, on_loop: bool, in_turn: bool) -> None:
        self.runtimes.append(runtime)
        runtime.closers.append(("", lambda: self.runtimes.remove(runtime)))
        if (outermost := cast(Catalogue, runtime.service.catalogue)) is not self.catalogue:
            self.catalogue.served_in.append(outermost)
            runtime.closers.append(("", partial(self.catalogue.served_in.remove, outermost)))
        for service in self.included:
            service.prepare()
            await service._start(runtime, on_loop, in_turn)
        for lifespan in self.lifespans:
            from mcpkit._functions.dependencies import Injector

            lacks_settings = not runtime.shared.keys() >= {*lifespan.function.settings}
            if lacks_settings and cast(Service, runtime.service).allows_missing_settings:
                name = lifespan.function.signature.name
                announce(f"skipped the lifespan {name}, whose settings are missing")
            else:
                await Injector(runtime, on_loop).shared(lifespan, in_turn)
