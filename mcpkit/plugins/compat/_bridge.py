"""The mcpkit server that serves a framework's tools, resources and prompts (its "parts").

mcpkit is given loose schemas, so that it lets through whatever pydantic would accept. Middleware
puts the real schemas into the lists.
"""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from inspect import Parameter
from typing import Annotated, Any

import mcpkit
from mcpkit import CallNext, Request
from mcpkit.plugins.compat._context import RequestContext
from mcpkit.plugins.compat._parts import Part, PromptPart, ResourcePart, ToolPart, failure
from mcpkit.plugins.compat._types import JSON, on_the_wire
from mcpkit.plugins.compat._values import MCPError

#: Parts by their kind, and the name or URI under which they are served.
Parts = Mapping[tuple[str, str], Part]

_RESHAPED = (
    "initialize",
    "tools/list",
    "tools/call",
    "resources/templates/list",
    "resources/read",
    "prompts/get",
)
_ABSENT = object()


class Bridge:
    """An mcpkit server that mirrors `owner`, the framework's server, and reports its `identity`."""

    def __init__(self, owner: Any, identity: JSON) -> None:
        self._owner = owner
        self._served: dict[tuple[str, str], Part] = {}
        self._more_identity = {
            key: value for key in ("description", "websiteUrl") if (value := identity.pop(key))
        }
        server = self.server = mcpkit.Server(identity.pop("name"), **identity)
        server.intercept(_answer, when=lambda function: True)
        for layer in owner._layers():
            RequestContext._check_use(layer, next(iter(inspect.signature(layer).parameters)))
            server.middleware(partial(self._around, layer))
        server.middleware(self._imitate_framework, methods=_RESHAPED)

    def update(self, parts: Parts) -> None:
        for (kind, key), part in list(self._served.items()):
            if parts.get((kind, key)) is not part:
                del self._served[kind, key]
                self.server.remove(_as_rfc_6570(key), kind=kind)  # type: ignore[arg-type]
        for (kind, key), part in parts.items():
            if (kind, key) not in self._served:
                self._served[kind, key] = part
                self._add(key, part)

    def _add(self, key: str, part: Part) -> None:
        if isinstance(part, ToolPart):

            async def call(_context: mcpkit.Context, **_: Any) -> JSON:
                return await part.call(_context, key)

            loose: JSON = {"input_schema": {"type": "object"}, "structured_output": False}
            if part.results.schema is not None:
                loose = {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}
            options = dict(part.options)
            if part.framework.is_fastmcp(4) and not options["title"]:
                options["title"] = re.sub("[_-]", " ", key).title()
            self.server.tool(call, name=key, **loose, **options)
        elif isinstance(part, ResourcePart):
            names = re.findall(r"\w+", " ".join(re.findall(r"\{.*?\}", key)))
            read = _with_parameters(part.read, {name: {} for name in names}, required=[])
            self.server.resource(_as_rfc_6570(key), name=part.name, **part.options)(read)
        elif isinstance(part, PromptPart):
            schema = part.input_schema
            get = _with_parameters(
                part.get, schema.get("properties", {}), schema.get("required", [])
            )
            self.server.prompt(get, name=key, **part.options)

    async def _imitate_framework(self, request: Request, call_next: CallNext) -> JSON:
        name, is_quoted = request.params.get("name"), self._owner._framework.is_fastmcp(3)
        if request.method == "tools/call" and type(name) is str and request.component is None:
            return failure(f"Unknown tool: {repr(name) if is_quoted else name}")
        if request.method == "prompts/get":
            self._drop_unknown_arguments(request.params)
        result = await call_next(request)
        if request.method == "initialize":
            result["serverInfo"] |= self._more_identity
        for tool in result["tools"] if request.method == "tools/list" else ():
            part = self._served.get(("tool", tool["name"]))
            if isinstance(part, ToolPart):
                tool["inputSchema"] = part.input_schema
                if "outputSchema" in tool:
                    tool["outputSchema"] = part.results.schema
        for contents in result.get("contents", ()):
            for tags in ("fastmcp", "_fastmcp"):  # the frameworks send tags only in lists
                contents.get("_meta", {}).pop(tags, None)
        for template in result.get("resourceTemplates", ()):
            written = (
                key for _, key in self._served if _as_rfc_6570(key) == template["uriTemplate"]
            )
            template["uriTemplate"] = next(written, template["uriTemplate"])
        return result

    def _drop_unknown_arguments(self, params: JSON) -> None:
        part, given = self._served.get(("prompt", str(params.get("name")))), params.get("arguments")
        if part and part.framework.is_fastmcp(3) and isinstance(given, dict):
            params["arguments"] = {k: v for k, v in given.items() if k in part.parameters.given}

    async def _around(
        self, layer: Callable[..., Any], request: Request, call_next: CallNext
    ) -> JSON:
        """Run one of SDK 2's middleware functions around a request."""

        async def pass_on(context: RequestContext) -> JSON:
            request.method, request.params = context.method, dict(context.params or {})
            try:
                return await call_next(request)
            except mcpkit.ProtocolError as error:
                raise MCPError(error.code, error.message, error.data) from None

        try:
            result = await layer(RequestContext.of(request, self._owner), pass_on)
            return dict(on_the_wire(result, self._owner._framework))
        except MCPError as error:
            raise mcpkit.ProtocolError(error.code, error.message, error.data) from None


async def _answer(ctx: mcpkit.Context, call: Callable[..., Awaitable[JSON]], _: JSON) -> JSON:
    """Call a tool as an interceptor, so that its finished result is sent unchanged."""
    return await call(ctx)


def _as_rfc_6570(template: str) -> str:
    """Rewrite FastMCP's `{path*}`, a variable that may hold slashes, as RFC 6570's `{+path}`."""
    return re.sub(r"\{(\w+)\*\}", r"{+\1}", template)


def _with_parameters(
    serve: Callable[[mcpkit.Context, JSON], Awaitable[Any]], fields: JSON, required: list[str]
) -> Callable[..., Any]:
    """Make a function with these parameters, of any type, that passes its arguments to `serve`."""

    async def function(_context: mcpkit.Context, **given: Any) -> Any:
        return await serve(_context, {k: v for k, v in given.items() if v is not _ABSENT})

    parameters = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=Parameter.empty if name in required else _ABSENT,
            annotation=Annotated[Any, mcpkit.Field(_described(field))],
        )
        for name, field in fields.items()
    ]
    context = Parameter("_context", Parameter.KEYWORD_ONLY, annotation=mcpkit.Context)
    function.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    return function


def _described(field: JSON) -> str | None:
    """Describe a prompt's argument. Prompts have no schemas, so say a JSON shape in words."""
    text = field.get("description")
    if field.get("type") not in ("array", "object"):
        return text
    shape = json.dumps({key: value for key, value in field.items() if key != "description"})
    return f"{text or ''}\n\nJSON that fits {shape}".strip()
