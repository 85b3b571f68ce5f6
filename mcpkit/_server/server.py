"""`Server`: the object that users and plugins hold."""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from mcpkit._base.errors import DefinitionError, refuse_text_as_switch
from mcpkit._base.json import JSON, MAX_DEPTH, without_none
from mcpkit._features.component import BaseComponent
from mcpkit._features.marks import decorator, marked_in, marked_options, marks_of, with_uri
from mcpkit._features.methods import BUILT_IN
from mcpkit._features.service import Hook, Service
from mcpkit._features.tools import Tool, ToolOptions
from mcpkit._functions.function import Depends, Function, Provider, blamed_on
from mcpkit._protocol.middleware import Layer
from mcpkit._protocol.request import Authenticator, CallNext, Component, Principal, Request
from mcpkit._protocol.runtime import Settings
from mcpkit._protocol.signing import Signer
from mcpkit._schema.compiler import RegisteredType, SchemaConfig
from mcpkit._schema.signature import (
    GENERATOR,
    Signature,
)
from mcpkit._server import running
from mcpkit._server.mistakes import (
    check_for_decorator_above,
    refuse_method,
    refuse_unknown_keywords,
)

if TYPE_CHECKING:
    from concurrent.futures import Future
    from pathlib import Path

    from typing_extensions import Unpack

    from mcpkit._features.completion import CompletableOptions
    from mcpkit._features.resources import ResourceOptions

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Callable[[Request, CallNext], Awaitable[JSON]])
R = TypeVar("R", bound=Callable[[Request, JSON], Awaitable[JSON]])
V = TypeVar("V", bound=Callable[[Component, Request], bool])
T = TypeVar("T")


#: Guards that other frameworks let a program assign later.
_ONLY_KEYWORDS = ("auth", "mask_errors", "timeout")


class Server:
    """An MCP server: its tools, resources and prompts, and the settings they are served under.

    Args:
        name: The server's name, as clients are told it.
        version: The server's version, as clients are told it.
        title: A name for people to read.
        instructions: Advice to the model on how to use the server.
        icons: The specification's `Icon` objects.
        auth: A `mcpkit.auth.Auth`, which decides who may call over HTTP.
        secret: The key that signs session ids and `requestState`. Replicas must share it.
        mask_errors: Hide the text of exceptions from clients. By default, only over HTTP.
        explicit_null: Publish `None` in input schemas, where it is otherwise left out.
        page_size: The most entries in a page of a list. By default there is one page.
        cache_ttl: Seconds for which clients may cache lists and resources.
        cache_scope: Whether a cache may share those results between users ("public") or not.
        max_message_bytes: The largest incoming message.
        max_depth: The deepest nesting in an incoming message.
        max_pending: The most requests in progress, each from its first byte to its reply's last.
        max_threads: The most parallel functions that run at once.
        question_timeout: Seconds that a client has to answer a question.
        timeout: Seconds until a call fails, for each tool that sets no `timeout` of its own.
        parallel: Let sync functions overlap, on a pool of threads. By default they take turns.
        replay: After a question, run a function again from the top. By default it pauses.
    """

    _check_last_added: Callable[..., None] | None = None

    @refuse_unknown_keywords
    def __init__(
        self,
        name: str,
        *,
        version: str = "0.0.0",
        title: str | None = None,
        instructions: str | None = None,
        icons: Sequence[Mapping[str, Any]] | None = None,
        auth: Authenticator | None = None,
        secret: str | bytes | None = None,
        mask_errors: bool | None = None,
        explicit_null: bool = False,
        page_size: int | None = None,
        cache_ttl: float = 0,
        cache_scope: Literal["private", "public"] = "private",
        max_message_bytes: int = 32 * 2**20,
        max_depth: int = MAX_DEPTH,
        max_pending: int = 1024,
        max_threads: int = 64,
        question_timeout: float = 600,
        timeout: float | None = None,
        parallel: bool | None = None,
        replay: bool | None = None,
    ) -> None:
        limits = without_none(
            page_size=page_size,
            max_message_bytes=max_message_bytes,
            max_depth=max_depth,
            max_pending=max_pending,
            max_threads=max_threads,
            question_timeout=question_timeout,
            timeout=timeout,
        )
        for setting, limit in limits.items():
            if not isinstance(limit, (int, float)) or not limit > 0:
                raise DefinitionError(f"{setting} must be a number above 0, not {limit!r}")
        for setting, switch in without_none(parallel=parallel, replay=replay).items():
            if not isinstance(switch, bool):
                raise DefinitionError(f"{setting} must be True or False, not {switch!r}")
        refuse_text_as_switch(mask_errors=mask_errors, explicit_null=explicit_null)
        if auth is not None and not isinstance(auth, Authenticator):
            raise DefinitionError(
                "auth must be an Auth, as in Auth(token_env=...) or Auth(verify=...)"
            )
        if cache_scope not in ("private", "public") or cache_ttl < 0:
            raise DefinitionError('cache_scope is "private" or "public", and cache_ttl at least 0')
        settings = Settings()
        settings.identity = without_none(name=name, version=str(version), title=title, icons=icons)
        settings.instructions, settings.mask_errors = instructions, mask_errors
        settings.arounds = []
        settings.cache_ttl, settings.cache_scope = cache_ttl, cache_scope
        settings.function_defaults = without_none(
            timeout=limits.pop("timeout", None), parallel=parallel, replay=replay
        )
        vars(settings).update({"page_size": None, **limits})
        self.name = name
        #: The file that defines this server, if any. It tells apart servers with the same name.
        self.source = file_of(namespace := sys._getframe(2).f_globals)
        #: The globals of that file, whose marked functions a command serves too.
        self._namespace = namespace
        config = SchemaConfig(explicit_null)
        self._service = Service(self, settings, config, Signer(secret), BUILT_IN)
        self._service.auth = auth

    def __setattr__(self, name: str, value: object) -> None:
        if name in _ONLY_KEYWORDS and type(self) is Server:  # a subclass may have its own use
            raise DefinitionError(f"that would have no effect; write Server(..., {name}=...)")
        super().__setattr__(name, value)

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Add a tool: `@server.tool`, `@server.tool(...)` or `server.tool(function, ...)`."""
        return self._adder(Tool, options, function)

    def resource(self, uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Add the decorated function as the resource at `uri`, which may be a URI template."""
        from mcpkit._features.resources import Resource

        return self._adder(Resource, with_uri(uri, options), None)  # type: ignore[no-any-return]

    @overload
    def prompt(self, function: F, /, **options: Unpack[CompletableOptions]) -> F: ...
    @overload
    def prompt(self, /, **options: Unpack[CompletableOptions]) -> Callable[[F], F]: ...
    def prompt(self, function: Any = None, /, **options: Unpack[CompletableOptions]) -> Any:
        """Add a prompt: `@server.prompt`, `@server.prompt(...)` or `server.prompt(function)`."""
        from mcpkit._features.prompts import Prompt

        return self._adder(Prompt, options, function)

    def include(
        self, source: object, *, prefix: str | None = None, only: Iterable[str] | None = None
    ) -> None:
        """Add the marked functions of a module or an object, or the contents of another server.

        Whatever an included server gains later is added too. `only` selects by name, URI or tag. It
        may also name unmarked methods, which become tools.
        """
        from mcpkit._server.compose import Inclusion, named_methods, refuse_lost_guards, select

        if isinstance(source, (str, os.PathLike)):
            raise DefinitionError(f"give the imported module, not its name or path: {source!r}")
        service = self._service
        names = None if only is None else [only] if isinstance(only, str) else list(only)
        if isinstance(source, Server):
            if source._service.auth not in (None, service.auth):
                raise DefinitionError(f"{source.name} has its own auth; give {self.name} the same")
            Inclusion(service, source._service, prefix, None if names is None else frozenset(names))
            return
        found = list(marked_in(source, service.config))
        found += named_methods(source, names or [], found, service.config)
        taken = select(found, frozenset(names)) if found and names is not None else found
        if isinstance(source, type(sys)):
            servers = {k: v for k, v in vars(source).items() if issubclass(type(v), Server)}
            refuse_lost_guards(source, servers, taken, service, are_named=names is not None)
        if not found:
            raise DefinitionError(
                f"nothing in {source!r} is marked @tool, @resource or @prompt; "
                "mark it, or name its methods with only=[...]"
            )
        service.add([component.copy(prefix) for component in taken])

    def use(self, plugin: object, /, **options: Any) -> None:
        """Load a plugin from its installed name, its `setup` function, or what `include` takes."""
        from mcpkit._server.plugins import checked_options, load

        name = plugin if isinstance(plugin, str) else getattr(plugin, "__name__", repr(plugin))
        try:
            loaded = load(plugin) if isinstance(plugin, str) else plugin
            setup = getattr(loaded, "setup", None) if isinstance(loaded, type(sys)) else loaded
            if callable(setup) and not marks_of(setup) and not isinstance(setup, type):
                setup(self, **checked_options(setup, options))
            else:
                self.include(loaded, **checked_options(self._include_options, options))
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, DefinitionError) else f"{type(error).__name__}: "
            raise DefinitionError(f"plugin {name!r}: {kind}{error}") from error

    @staticmethod
    def _include_options(_: Server, prefix: str = "", only: list[str] | None = None) -> None:
        """Declare, by this signature, the options of a plugin that has no `setup`."""

    def remove(
        self, name: str, *, kind: Literal["tool", "resource", "prompt"] | None = None
    ) -> None:
        """Remove a tool or prompt by its name, or a resource by its URI, and tell clients."""
        found = [
            c for c in self._service.catalogue.all() if c.key == name and kind in (None, c.kind)
        ]
        if not found:
            raise KeyError(name)
        if len(found) > 1:
            raise DefinitionError(f"{name!r} is a tool and a prompt; say which with kind=...")
        self._service.remove(found[0])

    def resource_changed(self, uri: str) -> None:
        """Notify the clients that subscribed to `uri` that the resource has changed."""
        self._service.changes.resource_changed(uri)

    def register_type(
        self, cls: type[T], wire: Any, *, load: Callable[[Any], T], dump: Callable[[T], Any]
    ) -> None:
        """Support `cls` in hints, by converting it from and to the type `wire`.

        `load` converts an argument and `dump` a result. A `ValueError` from `load` refuses the
        call.
        """
        self._service.config.types[cls] = RegisteredType(wire, load, dump)

    def components(self, request: Request | None = None) -> list[Component]:
        """List the tools, resources and prompts, without copying their definitions.

        With `request`, give only those that the filters let its sender see.
        """
        catalogue = self._service.catalogue
        found = catalogue.all() if request is None else catalogue.seen_with(request).all()
        return [component.view for component in found]

    def find_tool(self, name: str, request: Request | None = None) -> Component | None:
        """Return the tool of this name, or None if there is none that `request`'s sender may see.

        With no request, filters are skipped, but `--read-only`, `--only` and `--exclude` apply.
        """
        found = self._service.catalogue.seen_with(request).get(name, "tools")
        return found.view if found else None

    def filter(self, function: V, /) -> V:
        """Add a filter, a sync `(component, request) -> bool`, that hides components from callers.

        A rejected component does not exist for that caller. The filter must be quick, and must not
        block. If it raises, the component is hidden.
        """
        signature = Signature(function)
        if signature.is_async or not signature.takes(2):
            raise DefinitionError(f"{signature}: a filter is a sync `def (component, request)`")
        self._service.catalogue.filters.append(function)
        return function

    @overload
    def middleware(
        self, function: M, /, *, methods: Iterable[str] | None = None, outermost: bool = False
    ) -> M: ...
    @overload
    def middleware(
        self, /, *, methods: Iterable[str] | None = None, outermost: bool = False
    ) -> Callable[[M], M]: ...
    def middleware(
        self,
        function: Any = None,
        /,
        *,
        methods: Iterable[str] | None = None,
        outermost: bool = False,
    ) -> Any:
        """Add middleware, `async def (request, call_next)`. The first one added is outermost.

        With `methods`, such as `["tools/call"]`, other requests skip it at no cost. With
        `outermost`, it goes ahead of all middleware added so far, which then sees its changes to
        the request.
        """
        names = (
            None
            if methods is None
            else frozenset([methods] if isinstance(methods, str) else methods)
        )

        def decorate(function: M) -> M:
            signature = Signature(function)
            if not signature.is_async or len(signature.parameters) < 2:
                raise DefinitionError(
                    f"{signature}: middleware is `async def (request, call_next)`"
                )
            if names is not None and not names:
                raise DefinitionError(f"{signature}: with no methods it would never run")
            if outermost and self._service.parents:
                raise DefinitionError(f"{signature}: an included server's cannot be outermost")
            self._service.middleware.add(Layer(function, names), "first" if outermost else "own")
            self._service.tell_parents()
            return function

        return decorate if function is None else decorate(function)

    def around(self, generator: F, /) -> F:
        """Wrap each run of a tool, resource or prompt in a generator. The first one is outermost.

        The generator runs where the function does, outside the function's providers, and gets the
        function's exception at its `yield`. It may take a `Context`.
        """
        signature = Signature(generator)
        with blamed_on(signature):
            function = Function(signature, final=True)
            if not signature.has_flag(GENERATOR) or hasattr(generator, "__wrapped__"):
                raise DefinitionError("write it as a plain `def` that has one `yield`")
            if function.given or any(function.injected.values()):
                raise DefinitionError("it can take only `ctx: Context`")
        self._service.settings.arounds.append(function)
        self._service.has_method_that_logs |= function.takes_context
        self._service.tell_parents()
        return generator

    def before_reply(self, function: R, /) -> R:
        """Add `async def (request, result)`, which returns the result to send, after middleware.

        If this server is included in another, the function still runs after all middleware, but
        only for requests aimed at this server's parts.
        """
        signature = Signature(function)
        if not signature.is_async or not signature.takes(2):
            raise DefinitionError(f"{signature}: write it as `async def (request, result)`")
        self._service.middleware.before_reply.append(function)
        self._service.tell_parents()
        return function

    def route(
        self, path: str, app: Callable[[Any, Any, Any], Awaitable[None]], *, public: bool = False
    ) -> None:
        """Serve an ASGI app at and below `path`. It needs the server's token, unless `public`."""
        refuse_text_as_switch(public=public)
        path, routes = path.rstrip("/"), self._service.routes
        if not path.startswith("/") or path in ("/mcp", "/.well-known") or path in routes:
            raise DefinitionError(
                f"a route needs a free path such as /metrics, not {path or '/'!r}"
            )
        if not callable(app) or isinstance(app, type) or not Signature(app).takes(3):
            raise DefinitionError(
                f"route {path}: an ASGI app is `async def (scope, receive, send)`"
            )
        routes[path] = (app, public)
        self._service.tell_parents()

    def needs_files(self, lister: Callable[[], Iterable[str | os.PathLike[str]]], /) -> None:
        """Have `bundle` pack the files and folders from `lister()`, which nothing else calls."""
        self._service.file_listers.append(lister)

    def data_folder(self) -> Path:
        """Return the folder where a plugin keeps its files. The folder may not exist yet.

        Call this in a lifespan or later: under `mcpkit.testing.Client` the folder is then
        temporary.
        """
        from mcpkit._server.data_folder import data_folder

        return data_folder(self._service)

    def lifespan(self, provider: F, /) -> F:
        """Run a provider when serving starts, and close it at shutdown."""
        with blamed_on(Signature(provider)):
            self._service.lifespans.append(Provider(Depends(provider, shared=True), final=True))
        return provider

    def method(
        self,
        name: str,
        /,
        *,
        named_by: str | None = None,
        about: Callable[[Request], str | Awaitable[str | None] | None] | None = None,
    ) -> Callable[[F], F]:
        """Add a protocol method, as a function that takes the `Request` and returns a dict.

        Args:
            named_by: The param that the HTTP header `Mcp-Name` must repeat.
            about: A function that gives the name of the tool a request concerns. That tool's scopes
                are then enforced, and the tool is `request.component` unless a filter hides it.
        """

        def decorate(handler: F) -> F:
            from mcpkit._features.plugin_methods import PluginMethod

            if name in self._service.methods:
                raise DefinitionError(f"the method {name!r} exists; change it with middleware")
            self._service.methods[name] = PluginMethod(self._service, handler, named_by, about)
            self._service.tell_parents()
            return handler

        return decorate

    def extension(self, identifier: str, settings: Mapping[str, Any] | None = None, /) -> None:
        """Declare an extension among the server's capabilities."""
        self._service.extensions[identifier] = dict(settings or {})
        self._service.tell_parents()

    def intercept(
        self,
        hook: Callable[..., Any],
        /,
        *,
        when: Callable[[Callable[..., Any]], object],
        in_turn: bool = False,
    ) -> None:
        """Let `hook(ctx, function, definition)` answer for the tools whose function passes `when`.

        The hook runs once a call is authorized, valid and confirmed. If it returns None, the tool
        runs. A sync hook may overlap with the tools, or with `in_turn` takes turns as they do.
        """
        function = Function.for_callback(hook, 3)

        @wraps(hook)
        def hook_for(tool: BaseComponent) -> Hook | None:
            is_wanted = when(tool.signature.function)
            return Hook(function, tool.definition, in_turn) if is_wanted else None

        self._service.interceptors.append(hook_for)
        self._service.tell_parents()

    def submit(
        self,
        method: str,
        params: JSON,
        *,
        principal: Principal | None = None,
        on_notification: Callable[[JSON], object] | None = None,
        is_remote: bool | None = None,
    ) -> Future[JSON]:
        """Run a request that a plugin deferred, without middleware or interceptors.

        The future gives the result or raises `ProtocolError`. Cancelling it cancels the request.
        The new request counts as remote if the submitting request does, unless `is_remote` is
        given. It inherits no principal, and has only the `principal` given here.
        """
        from mcpkit._server.submit import submit

        return submit(self._service, method, params, principal, on_notification, is_remote)

    def run(
        self,
        transport: Literal["stdio", "http"] | None = None,
        **options: Unpack[running.RunOptions],
    ) -> None:
        """Serve until the input ends or a signal comes.

        Args:
            transport: "stdio" for a host that starts this process, or "http" for Streamable HTTP.
                The default is stdio, unless MCPKIT_HTTP is set.
        """
        running.run(self._service, transport, options)

    async def run_async(
        self,
        transport: Literal["stdio", "http"] | None = None,
        **options: Unpack[running.RunOptions],
    ) -> None:
        """Serve as `run` does, with async functions on the caller's event loop. Cancel to stop."""
        await running.run_async(self._service, transport, options)

    def main(self) -> None:
        """Run the command line for this server: serve it, or run a command such as `install`."""
        running.main(self)

    def asgi(
        self,
        *,
        allowed_origins: Iterable[str] = (),
        allowed_hosts: Iterable[str] = (),
        allow_unauthenticated: bool | None = None,
        sticky: bool = True,
    ) -> Callable[[Any, Any, Any], Awaitable[None]]:
        """Return the ASGI app that serves Streamable HTTP.

        With no `auth` it serves only this machine, unless `allow_unauthenticated` is set. Set
        `sticky=False` if the requests of one session may reach different processes.
        """
        refuse_text_as_switch(allow_unauthenticated=allow_unauthenticated, sticky=sticky)
        options = running.RunOptions(allowed_origins=allowed_origins, allowed_hosts=allowed_hosts)
        if allow_unauthenticated is not None:
            options["allow_unauthenticated"] = allow_unauthenticated
        return running.asgi(self._service, options, sticky)  # type: ignore[no-any-return]

    def _adder(self, cls: type[BaseComponent], options: Mapping[str, Any], function: Any) -> Any:
        def add(function: Any) -> None:
            refuse_method(function, cls.kind)
            signature = Signature(function)
            given = marked_options(signature, cls.kind) | without_none(**options)
            component = cls(signature, given, self._service.config)
            check = signature.check_decorators = check_for_decorator_above(component)
            self._service.add([component])
            # Check the previous function now, as this function may take over its name.
            previous, self._check_last_added = self._check_last_added, check
            if previous:
                previous(is_last_look=False)

        return decorator(function, cls.kind, add)


def file_of(namespace: Mapping[str, Any]) -> str | None:
    path = namespace.get("__file__")
    return os.path.realpath(path) if path else None
