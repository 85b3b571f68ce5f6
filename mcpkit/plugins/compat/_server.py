"""What the three frameworks' servers have in common."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar

from mcpkit.plugins.compat._bridge import Bridge
from mcpkit.plugins.compat._framework import Framework
from mcpkit.plugins.compat._parts import Part, PromptPart, ResourcePart, ToolPart
from mcpkit.plugins.compat._refusals import (
    Imitation,
    not_covered,
    refuse_if_any_was_caught,
    refuse_keywords,
)
from mcpkit.plugins.compat._types import JSON, Tool, on_the_wire

F = TypeVar("F", bound=Callable[..., Any])

#: Keywords that cannot change what is served, or to whom.
HARMLESS = {
    *("dependencies", "debug", "log_level", "show_banner", "subscriptions", "retry_interval"),
    *("json_response", "stateless_http", "stateless", "sse_path", "message_path", "mount_path"),
    *(f"warn_on_duplicate_{kind}s" for kind in ("tool", "resource", "prompt")),
}
SETTINGS = {"host": "127.0.0.1", "port": 8000, "streamable_http_path": "/mcp"}
#: Matches private attribute names, both the frameworks' and ours, by the words in them.
_PRIVATE = (
    r"_.*(tool|resource|prompt|template|component|server|mcp|auth|token|secur|middleware|lifespan|"
    r"session|state_|provider|transform|extension|handler|route|complet|subscri|event_|task|docket|"
    r"list_|version|target|mount|parent|mask|duplicate|logging|uvicorn|legacy|prefab|shared_con|"
    r"retry_int|normalize_path|request_imp|input_schema|deprecated).*"
    r"|_(started|worker|app|parts|bridge|transport|framework)"
)
#: Methods that the framework would or might call on a subclass, and that compat never calls.
_NEVER_CALLED = (
    r"_[^_].*|(list|get|call|read|render)_(tool|resource|prompt).*|(sse|http|streamable_http)_app"
    r"|add_(resource|template|prompt).*|get_context"
)


class _LiveTool(Tool):
    """A listed tool that refuses changes. FastMCP would serve such a change, and compat cannot."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise not_covered(f"setting Tool.{name}")


class Settings(SimpleNamespace):
    """A server's `settings`, which may be changed until it runs."""

    def __getattr__(self, name: str) -> Any:
        if name in HARMLESS or name in ("auth", "transport_security"):
            return None
        raise AttributeError(name) if name[:2] == "__" else not_covered(f"settings.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_keywords("settings", {name: value}, {*HARMLESS, *SETTINGS, "transport_security"})
        super().__setattr__(name, value)


class BaseServer(Imitation):
    """The base of the stand-in servers. It keeps the parts, and serves them through a `Bridge`."""

    _framework: ClassVar[Framework]
    #: A pattern for the original's public attributes that are not covered.
    _lacks: ClassVar[str]
    #: A lock that sync functions in threads take, if they must not overlap.
    _one_at_a_time: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        cls._refuse_overrides()

    @classmethod
    def _is_never_called(cls, name: str) -> bool:
        is_bypassed = name == "add_tool" and not cls._framework.is_sdk
        return is_bypassed or bool(re.fullmatch(_NEVER_CALLED, name))

    @classmethod
    def _refuse_overrides(cls) -> None:
        """Refuse overrides that compat never calls, in a subclass, a mixin or a patched class."""
        for base in cls.__mro__[: cls.__mro__.index(BaseServer)]:
            for name, member in vars(base).items():
                home = getattr(member, "__globals__", {}).get("__name__", base.__module__)
                is_ours = home.startswith(__package__) and base.__module__.startswith(__package__)
                if not is_ours and hasattr(member, "__get__") and cls._is_never_called(name):
                    raise not_covered(f"overriding {name}, in {base.__name__},")

    def __getattr__(self, name: str) -> Any:
        """Refuse an attribute that only the original has. Others are absent, for `hasattr`."""
        if re.fullmatch(f"{self._lacks}|{_PRIVATE}", name):
            return super().__getattr__(name)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        if caller and caller.f_globals.get("__package__") != __package__:  # the user's code
            if self._is_never_called(name) and callable(value) and name[0] != "_":
                raise not_covered(f"replacing {type(self).__name__}.{name}")
            is_lacked = name not in vars(self) and re.fullmatch(self._lacks, name)
            if (is_lacked and value) or re.fullmatch(_PRIVATE, name):
                raise not_covered(f"setting {type(self).__name__}.{name}")
        super().__setattr__(name, value)
        if name in ("include_tags", "exclude_tags") and "_parents" in vars(self):
            self._changed()

    def __init__(self, name: str, instructions: str | None, **options: Any) -> None:
        self.name, self.instructions = name, instructions
        for field in ("title", "description", "website_url", "icons", "version"):
            setattr(self, field, options.pop(field, None))
        self._lifespan = options.pop("lifespan", None)
        self._lifespan_value: Any = {}
        #: The server that runs: this one, or the outermost that it is mounted in.
        self._root_server = self
        self._masks_errors = options.pop("mask_error_details", None)
        self._parts: dict[tuple[str, str], Part] = {}
        self._routes: list[JSON] = []
        self._bridge: Bridge | None = None
        #: The servers that this one is mounted in.
        self._parents: list[BaseServer] = []
        self.dependencies = options.get("dependencies") or []
        tools = options.pop("tools", None) or ()
        refuse_keywords(type(self).__name__, options, {*HARMLESS, *SETTINGS, "transport_security"})
        given = {key: value for key, value in options.items() if value is not None}
        self.settings = Settings(**{**SETTINGS, "log_level": "INFO", **given})
        for tool in tools:
            self.add_tool(tool)

    def add_tool(self, fn: Any, name: str | None = None, **options: Any) -> None:
        if isinstance(fn, FunctionTool):
            fn, name, options = fn.fn, fn.name, fn.options
        self._register(ToolPart(self, fn, name=name, **options))

    def remove_tool(self, name: str) -> None:
        del self._parts["tool", name]
        self._changed()

    async def list_tools(self) -> list[Tool]:
        listed = Tool if self._framework.is_sdk else _LiveTool
        return [
            listed(
                name=key, input_schema=p.input_schema, output_schema=p.results.schema, **p.options
            )
            for (_, key), p in self._visible_parts().items()
            if isinstance(p, ToolPart)
        ]

    def resource(self, uri: str, **options: Any) -> Callable[[F], F]:
        return self._decorator(ResourcePart, {"uri": uri, **options})

    def prompt(self, name: Any = None, **options: Any) -> Any:
        if callable(name):
            return self.prompt(**options)(name)
        return self._decorator(PromptPart, {"name": name, **options})

    def _decorator(self, kind: type[Part], options: JSON) -> Callable[[F], F]:
        def decorate(function: Any) -> Any:
            self._register(kind(self, function, **options))
            gives_object = self._framework.is_fastmcp(2, 7) and not self._framework.is_fastmcp(3)
            return FunctionTool(function, **options) if gives_object else function

        return decorate

    def custom_route(
        self, path: str, methods: list[str], name: str | None = None, include_in_schema: bool = True
    ) -> Callable[[F], F]:
        def decorate(endpoint: F) -> F:
            self._routes.append(
                {"path": path, "endpoint": endpoint, "methods": methods, "name": name}
            )
            return endpoint

        return decorate

    def _register(self, part: Part) -> None:
        key = (part.kind, part.uri if isinstance(part, ResourcePart) else part.name)
        if key not in self._parts or self._replaces(*key):
            self._parts[key] = part
            self._changed()

    def _replaces(self, kind: str, key: str) -> bool:
        """Tell whether a second part of the same name replaces the first. A template does."""
        return kind == "resource" and "{" in key

    def _changed(self) -> None:
        if self._bridge:
            self._bridge.update(self._visible_parts())
        for parent in self._parents:
            parent._changed()

    def _visible_parts(self) -> dict[tuple[str, str], Part]:
        return self._parts

    def _family(self) -> Iterator[BaseServer]:
        """Yield this server, and the servers that are mounted in it."""
        yield self

    def _layers(self) -> list[Callable[..., Any]]:
        return []

    def _check_coverage(self) -> None:
        for server in self._family():
            server._refuse_overrides()
        self._visible_parts()  # raises if two names clash
        refuse_if_any_was_caught()

    def _mcpkit_server(self) -> Any:
        self._check_coverage()
        if self._bridge is None:
            identity = {
                "name": self.name,
                "version": self.version or "0.0.0",
                "title": self.title,
                "instructions": self.instructions,
                "icons": on_the_wire(self.icons, self._framework),
                "description": self.description,
                "websiteUrl": self.website_url,
            }
            self._bridge = Bridge(self, identity)
            self._changed()
        assert self._bridge
        return self._bridge.server

    @asynccontextmanager
    async def _lifespans(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for server in dict.fromkeys(self._family()):
                server._root_server = self
                if server._lifespan:
                    server._lifespan_value = await stack.enter_async_context(
                        server._lifespan(server)
                    )
            refuse_if_any_was_caught()
            yield

    async def run_stdio_async(self, **options: Any) -> None:
        refuse_keywords("run", options, {*HARMLESS, *SETTINGS})
        self._check_coverage()
        async with self._lifespans():
            await self._mcpkit_server().run_async()


class FunctionTool(Imitation):
    """A function with its options, as `add_tool` takes it and FastMCP 2's decorators gave it."""

    def __init__(self, fn: Callable[..., Any], name: str | None = None, **options: Any) -> None:
        vars(self).update(fn=fn, name=name or fn.__name__, options=options)

    def __setattr__(self, name: str, value: Any) -> None:
        raise not_covered(f"setting {type(self).__name__}.{name}")

    @classmethod
    def from_function(cls, fn: Callable[..., Any], name: str | None = None, **options: Any) -> Any:
        return cls(fn, name, **options)
