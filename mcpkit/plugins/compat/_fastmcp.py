"""FastMCP's server, with mounting and the settings that it takes from the environment."""

from __future__ import annotations

import asyncio
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from mcpkit.plugins.compat._framework import LAST, Framework
from mcpkit.plugins.compat._parts import Part, ToolPart
from mcpkit.plugins.compat._refusals import not_covered, refuse_keywords
from mcpkit.plugins.compat._server import BaseServer

_FROM_ENVIRONMENT = ("transport", "host", "port", "streamable_http_path", "mask_error_details")
_NOT_FROM_ENVIRONMENT = re.compile(
    r"server_auth.*|(auth|transport_security)(__.*)?|(in|ex)clude_tags|strict_.*|http_(host|allow).*"
)


def environment() -> dict[str, Any]:
    """Read the FASTMCP_* variables from the environment and, as FastMCP does, from `.env`."""
    lines = ""
    with (
        suppress(OSError),
        open(os.getenv("FASTMCP_ENV_FILE", ".env"), encoding="utf-8-sig") as file,
    ):
        lines = file.read()
    pairs = re.findall(r"""(?m)^\s*(?:export\s+)?(\w+)\s*=[ \t]*["']?([^"'#\s]*)""", lines)
    found: dict[str, Any] = {}
    for variable, value in [*pairs, *os.environ.items()]:
        prefix, _, name = variable.lower().partition("_")
        is_on = value.lower() not in ("", "0", "false", "no", "off")
        if prefix == "fastmcp" and is_on and _NOT_FROM_ENVIRONMENT.fullmatch(name):
            raise not_covered(f"the variable {variable}")
        if prefix == "fastmcp" and name in _FROM_ENVIRONMENT:
            found[name] = is_on if name == "mask_error_details" else value
    return found


class FastMCP(BaseServer):
    """A stand-in for `fastmcp.FastMCP`. Sync tools run one at a time, as FastMCP 2 promised."""

    _framework = Framework("fastmcp", (4, LAST))
    _lacks = (
        r"(add|remove|get|list|call|read|render|notify|run|from|as|import|include|sampling)_.*|"
        r".*(provider|transform|extension|lifespan|middleware).*|auth|completion|enable|disable|"
        r"docket|sse_app|generate_name|client_log_level|strict_input_validation|experimental_.*"
    )
    _one_at_a_time: ClassVar[Any] = threading.Lock()

    def __init__(self, name: str | None = None, instructions: str | None = None, **options: Any):
        options = environment() | {k: v for k, v in options.items() if v is not None}
        self._transport = options.pop("transport", "stdio")
        self._mounted: list[tuple[FastMCP, str | None]] = []
        self.include_tags = options.pop("include_tags", None)
        self.exclude_tags = options.pop("exclude_tags", None)
        self._on_duplicate = options.pop("on_duplicate", None)
        self._on_duplicate_tools = options.pop("on_duplicate_tools", self._on_duplicate)
        for off in ("strict_input_validation", "tasks"):
            options[off] = options.get(off) or None
        super().__init__(name or "FastMCP", instructions, **options)

    def tool(self, name_or_fn: Any = None, **options: Any) -> Any:
        if callable(name_or_fn):
            return self.tool(**options)(name_or_fn)

        return self._decorator(ToolPart, {"name": name_or_fn, **options})

    def mount(self, server: Any, namespace: Any = None, prefix: Any = None, **options: Any) -> None:
        refuse_keywords("mount", options, ["as_proxy"])
        if isinstance(server, str):  # FastMCP 2.8 took the prefix first
            server, namespace = namespace, server
        if not isinstance(server, FastMCP):
            raise not_covered(f"mounting a {type(server).__name__}")
        self._mounted.append((server, namespace or prefix))
        server._parents.append(self)
        self._changed()

    def _replaces(self, kind: str, key: str) -> bool:
        rule = self._on_duplicate_tools if kind == "tool" else self._on_duplicate
        if rule == "error":
            raise ValueError(f"{key} is there already")
        return bool(rule != "ignore")

    def _family(self) -> Iterator[BaseServer]:
        yield self
        for child, _ in self._mounted:
            yield from child._family()

    def _visible_parts(self) -> dict[tuple[str, str], Part]:
        parts = dict(self._parts)
        for child, prefix in self._mounted:
            for (kind, key), part in child._visible_parts().items():
                if prefix and kind == "resource":
                    key = key.replace("://", f"://{prefix}/", 1)
                elif prefix:
                    key = f"{prefix}_{key}"
                if parts.setdefault((kind, key), part) is not part:
                    raise not_covered(f"mounting a second {kind} called {key}")
        return {key: part for key, part in parts.items() if self._shows(part)}

    def _shows(self, part: Part) -> bool:
        is_wanted = self.include_tags is None or not part.tags.isdisjoint(self.include_tags)
        return part.is_enabled and is_wanted and part.tags.isdisjoint(self.exclude_tags or ())

    def run(self, transport: str | None = None, show_banner: Any = None, **options: Any) -> None:
        asyncio.run(self.run_async(transport, **options))

    async def run_async(
        self, transport: str | None = None, show_banner: Any = None, **options: Any
    ) -> None:
        if (transport or self._transport) == "stdio":
            await self.run_stdio_async(**options)
        else:
            await self.run_http_async(transport=transport or self._transport, **options)

    async def run_http_async(self, transport: str = "http", **options: Any) -> None:
        from mcpkit.plugins.compat._http import serve

        await serve(self, {"transport": transport, **options})

    def http_app(self, path: str | None = None, middleware: Any = None, **options: Any) -> Any:
        from mcpkit.plugins.compat._http import starlette_app

        return starlette_app(self, {"path": path, "middleware": middleware, **options})

    run_streamable_http_async, streamable_http_app = run_http_async, http_app
