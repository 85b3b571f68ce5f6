"""A framework's tools, resources and prompts: their definitions, and running their functions."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from pydantic import ValidationError

import mcpkit
from mcpkit.plugins.compat._arguments import Parameters, SdkParameters, inlined
from mcpkit.plugins.compat._context import Context, current
from mcpkit.plugins.compat._framework import Framework
from mcpkit.plugins.compat._refusals import (
    CallRefused,
    NotCovered,
    is_in_call,
    not_covered,
    refuse_keywords,
    refuse_leftover,
)
from mcpkit.plugins.compat._results import FastMcpResults, SdkResults, as_text
from mcpkit.plugins.compat._types import (
    JSON,
    Annotations,
    Block,
    Model,
    PromptMessage,
    ToolAnnotations,
    on_the_wire,
)
from mcpkit.plugins.compat._values import FrameworkError, MCPError, Message

_SECTION = re.compile(
    r"^((Arg(ument)?s|Param(eter)?s|Keyword Arg\w+|Returns?|Yields?|Raises?|Examples?|Notes?|"
    r"Warnings?|Important|Tip|See Also|References|Attributes)(:\n +\S|\n---)"
    r"|:(param|return|raise))",
    re.MULTILINE | re.IGNORECASE,
)
_log = logging.getLogger("mcpkit")


class Part:
    """A function, and the options that it was registered with on `server`."""

    kind: str
    parameters: Parameters

    def __init__(self, server: Any, function: Callable[..., Any], **options: Any) -> None:
        self.server, self.function = server, function
        self.framework: Framework = server._framework
        self.name: str = options.pop("name", None) or function.__name__
        self.tags = set(options.pop("tags", None) or ())
        self.is_enabled = options.pop("enabled", True) is not False
        self._in_thread = options.pop("run_in_thread", self.framework.uses_threads)
        description, self._described = self._read_docstring()
        meta = options.pop("meta", None)
        if not self.framework.is_sdk:
            key = "fastmcp" if self.framework.is_fastmcp(3) else "_fastmcp"
            meta = {**(meta or {}), key: {"tags": sorted(self.tags)}}
        #: The part's options, in the form that mcpkit takes.
        self.options: JSON = {
            "title": options.pop("title", None),
            "description": options.pop("description", None) or description,
            "icons": on_the_wire(options.pop("icons", None), self.framework),
            "meta": meta,
        }
        self._take_options(options)
        refuse_keywords(self.kind, {k: v for k, v in options.items() if v is not False})

    def _take_options(self, options: JSON) -> None:
        self.parameters = Parameters(self.function, self.framework)

    def _take_annotations(self, options: JSON, model: type[Model]) -> JSON:
        given = options.pop("annotations", None)
        given = model(**given) if isinstance(given, dict) else given
        self.options["annotations"] = on_the_wire(given, self.framework)
        return self.options["annotations"] or {}

    def _read_docstring(self) -> tuple[str, JSON]:
        """Return the docstring's description, and its text for each parameter."""
        if self.framework.is_sdk:
            return self.function.__doc__ or "", {}
        text = inspect.getdoc(self.function) or ""
        section = _SECTION.search(text)
        if not section or not self.framework.is_fastmcp(3, 2) or self.kind == "resource":
            return text, {}
        from docstring_parser import parse

        return text[: section.start()].strip(), {
            p.arg_name: p.description for p in parse(text).params
        }

    @property
    def input_schema(self) -> JSON:
        schema = self.parameters.schema
        for name, field in schema.get("properties", {}).items():
            if text := self._described.get(name):
                field.setdefault("description", text)
        return inlined(schema) if self.framework.is_fastmcp(2, 14) else schema

    async def _run(self, ctx: mcpkit.Context, arguments: JSON) -> Any:
        token = is_in_call.set(True)
        try:
            value = await self._call_function(ctx, arguments)
            for cls in set(map(type, value if isinstance(value, (list, tuple)) else [value])):
                refuse_leftover(cls)
            return value
        except CallRefused as refusal:
            raise NotCovered(str(refusal)) from refusal
        finally:
            is_in_call.reset(token)

    async def _call_function(self, ctx: mcpkit.Context, arguments: JSON) -> Any:
        context = Context(ctx, self.server)
        current.set(context)
        arguments |= dict.fromkeys(self.parameters.context_names, context)

        def in_thread() -> Any:
            with self.server._one_at_a_time or nullcontext():
                return self.function(**arguments)

        if self._in_thread and not inspect.iscoroutinefunction(self.function):
            from anyio import to_thread  # so that the function may use `anyio.from_thread`

            value = await to_thread.run_sync(in_thread)
        else:
            value = self.function(**arguments)
        value = await value if inspect.isawaitable(value) else value
        if inspect.isasyncgen(value):
            return [item async for item in value]
        return list(value) if inspect.isgenerator(value) else value

    def _explain(self, error: Exception, start: str) -> str:
        """Return what the client is told about an error, or raise it as a protocol error.

        SDK 2 hides the text of an unexpected exception, and so does FastMCP if asked to.
        """
        is_sdk_2 = self.framework.is_sdk and not self.framework.is_sdk_1
        if isinstance(error, MCPError) and (is_sdk_2 or self.kind != "tool"):
            raise mcpkit.ProtocolError(error.code, error.message, error.data)
        if isinstance(error, FrameworkError):
            return f"{start}: {error}" if self.framework.is_sdk else str(error)
        _log.error("%s %s failed", self.kind, self.name, exc_info=error)
        is_masked = (is_sdk_2 or self.server._masks_errors) and not isinstance(error, NotCovered)
        return start if is_masked else f"{start}: {error}"


class ToolPart(Part):
    """A tool."""

    kind = "tool"
    results: SdkResults | FastMcpResults

    def _take_options(self, options: JSON) -> None:
        framework = self.framework
        annotations = self._take_annotations(options, ToolAnnotations)
        self._timeout = options.pop("timeout", None)
        if framework.is_sdk:
            self.parameters = SdkParameters(self.function, framework)
            structured = options.pop("structured_output", None)
            self.results = SdkResults(self.parameters.returns, framework, structured)
            return
        hidden = options.pop("exclude_args", None) or ()
        self.parameters = Parameters(self.function, framework, hidden)
        schema = options.pop("output_schema", ...)
        self.results = FastMcpResults(self.parameters.returns, framework, schema)
        self.options["title"] = self.options["title"] or annotations.get("title")

    async def call(self, ctx: mcpkit.Context, name: str) -> JSON:
        is_sdk = self.framework.is_sdk
        start = f"Error executing tool {name}" if is_sdk else f"Error calling tool {self.name!r}"
        try:
            try:
                arguments = self.parameters.load(ctx.request.params.get("arguments") or {})
            except ValidationError as error:
                raise FrameworkError(error) from None
            running = self._run(ctx, arguments)
            value = await (asyncio.wait_for(running, self._timeout) if self._timeout else running)
            return self.results.render(value)
        except Exception as error:
            if isinstance(error, asyncio.TimeoutError) and self._timeout:
                error = FrameworkError(f"Tool {name!r} timed out after {self._timeout} s")
            elif isinstance(error, ValidationError) and not (
                is_sdk or self.framework.is_fastmcp(4)
            ):
                error = FrameworkError(error)
            return failure(self._explain(error, start))


def failure(text: str) -> JSON:
    return {"content": [{"type": "text", "text": text}], "isError": True}


class ResourcePart(Part):
    """A resource, or a template of them."""

    kind = "resource"

    def _take_options(self, options: JSON) -> None:
        self.parameters = Parameters(self.function, self.framework)
        self.uri = str(options.pop("uri"))
        if not re.match(r"[A-Za-z][\w+.-]*:", self.uri):
            raise not_covered(f"the resource {self.uri}, whose URI has no scheme,")
        self._mime_type = options.pop("mime_type", None)
        self.options["mime_type"] = self._mime_type or "text/plain"
        self._take_annotations(options, Annotations)

    async def read(self, ctx: mcpkit.Context, variables: JSON) -> mcpkit.EmbeddedResource | None:
        uri = ctx.request.params["uri"]
        if self.framework.is_sdk_1 and variables:  # SDK 1 decodes nothing, so %2F is no slash
            pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(self.uri))
            variables = match.groupdict() if (match := re.fullmatch(pattern, uri)) else {}
        elif self.framework.guards_paths and any(map(_leaves_its_folder, variables.values())):
            return None
        try:
            value = await self._run(ctx, self.parameters.load(variables))
            if not isinstance(value, (str, bytes)):
                is_plain = self.framework.is_fastmcp(3)
                value = json.dumps(value) if is_plain else as_text(value, self.framework)
        except Exception as error:
            text = self._explain(error, f"Error reading resource {uri}")
            raise mcpkit.ProtocolError(-32603, text) from None
        return mcpkit.EmbeddedResource(uri, value, self.options["mime_type"])


def _leaves_its_folder(value: str) -> bool:
    from posixpath import normpath

    path = normpath(value.replace("\\", "/"))
    return bool(re.match(r"/|[A-Za-z]:|\.\.(/|$)", path)) or "\0" in value


class PromptPart(Part):
    """A prompt."""

    kind = "prompt"

    async def get(self, ctx: mcpkit.Context, arguments: JSON) -> list[JSON]:
        fields = self.parameters.schema.get("properties", {})
        try:
            for name in () if self.framework.is_sdk else arguments:
                types = {each.get("type") for each in fields[name].get("anyOf", [fields[name]])}
                if types & {"array", "object"} and "string" not in types:
                    with suppress(TypeError):
                        arguments[name] = json.loads(arguments[name])
            value = await self._run(ctx, self.parameters.load(arguments))
            return list(map(self._message, value if isinstance(value, (list, tuple)) else [value]))
        except Exception as error:
            text = self._explain(error, f"Error rendering prompt {self.name}")
            raise mcpkit.ProtocolError(-32603, text) from None

    def _message(self, item: Any) -> Any:
        if isinstance(item, dict) and self.framework.is_sdk:
            item = Message(**item)
        elif not isinstance(item, PromptMessage):
            item = Message(item if isinstance(item, Block) else as_text(item, self.framework))
        return on_the_wire(item, self.framework)
