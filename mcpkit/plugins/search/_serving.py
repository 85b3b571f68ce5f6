"""The middleware that answers for the three tools."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from typing import Any

from mcpkit import CallNext, Request, Server, ToolError
from mcpkit.plugins._shared import list_all_tools
from mcpkit.plugins.search._definitions import (
    CALL,
    CALL_READ_ONLY,
    DEFAULT_LIMIT,
    MAX_LIMIT,
    SEARCH,
    definitions,
)
from mcpkit.plugins.search._index import JSON, Index

#: The plugin `budget` tells the model to call it by this name.
_ALWAYS_LISTED = "read_more"
#: Keys that hosts add to the arguments of every call.
_FROM_GEMINI_CLI = "wait_for_previous"
_FROM_N8N = {"toolCallId", "sessionId", "action", "chatInput", "tool"}


class Search:
    """All other middleware, filters and scopes come after it, and see only ordinary requests."""

    def __init__(self, server: Server, keep: frozenset[str]) -> None:
        self._server, self._keep, self._index = server, keep | {_ALWAYS_LISTED}, Index()

    async def around(self, request: Request, call_next: CallNext) -> JSON:
        name = request.params.get("name")
        if request.method == "tools/call" and name not in (SEARCH, CALL_READ_ONLY, CALL):
            return await call_next(request)
        if request.method == "tools/list":
            return self._shorten(await _whole_list(request, call_next))
        arguments = request.params.get("arguments") or {}
        if not isinstance(arguments, dict):
            raise ToolError(f"Invalid arguments for {name}:\nexpected an object")
        if name == SEARCH:
            return await self._search(request, call_next, arguments)
        return await self._call(request, call_next, arguments, name == CALL_READ_ONLY)

    def _shorten(self, listed: JSON) -> JSON:
        tools = [tool for tool in listed["tools"] if _is_for_the_model(tool)]
        ours = definitions(len(tools))[: 2 if all(map(_is_read_only, tools)) else 3]
        # A host shows a view, and lets a view call, only for a tool that it has been told of.
        kept = [
            tool
            for tool in listed["tools"]
            if (tool["name"] in self._keep or "ui" in tool.get("_meta", ()))
            and tool["name"] not in (SEARCH, CALL_READ_ONLY, CALL)
        ]
        return {**listed, "tools": ours + kept}

    async def _search(self, request: Request, call_next: CallNext, arguments: JSON) -> JSON:
        query, limit = arguments.get("query"), _read_as_json(arguments.get("limit"))
        limit = DEFAULT_LIMIT if limit is None else limit
        if not isinstance(query, str):
            raise ToolError(f"Invalid arguments for {SEARCH}:\nquery: expected a string")
        if type(limit) is bool or limit not in range(1, MAX_LIMIT + 1):
            raise ToolError(f"Invalid arguments for {SEARCH}:\nlimit: expected 1 to {MAX_LIMIT}")
        listed = (await _whole_list(request, call_next))["tools"]
        visible = {tool["name"]: tool for tool in listed if _is_for_the_model(tool)}
        existing = {component.name for component in self._server.components()}
        find = self._index.find
        found = {"tools": await asyncio.to_thread(find, query, int(limit), visible, existing)}
        text = json.dumps(found, ensure_ascii=False, separators=(",", ":"))
        return {"content": [{"type": "text", "text": text}], "structuredContent": found}

    async def _call(
        self, request: Request, call_next: CallNext, arguments: JSON, only_reading: bool
    ) -> JSON:
        name, inner = arguments.get("name"), _read_as_json(arguments.get("arguments") or {})
        # Dropping these would run the tool with its defaults in their place.
        beside = arguments.keys() - {"name", "arguments", _FROM_GEMINI_CLI}
        beside -= _FROM_N8N if "toolCallId" in beside else set()
        if type(name) is not str or type(inner) is not dict or beside:
            raise ToolError("Give the tool's `name`, and its `arguments` as one object.")
        # The caller's own list decides, as other plugins may hide or mark a tool there.
        listed = (await _whole_list(request, call_next))["tools"]
        tool = next((t for t in listed if t["name"] == name and _is_for_the_model(t)), None)
        if tool is None:
            raise ToolError(f"No tool is called {name[:200]!r}. Find one with {SEARCH}.")
        if only_reading and not _is_read_only(tool):
            raise ToolError(f"{name} is not read-only. Call it with {CALL}.")
        request.params = {**request.params, "name": name, "arguments": inner}
        return await call_next(request)


async def _whole_list(request: Request, call_next: CallNext) -> JSON:
    """Ask what `tools/list` gives this caller, all pages in one."""
    method, params = request.method, request.params
    meta = {key: params[key] for key in params.keys() & {"_meta"}}

    async def get_page(page_params: JSON) -> JSON:
        request.method, request.params = "tools/list", {**meta, **page_params}
        return await call_next(request)

    try:
        return await list_all_tools(get_page)
    finally:
        request.method, request.params = method, params


def _is_read_only(tool: JSON) -> bool:
    return tool.get("annotations", {}).get("readOnlyHint") is True


def _is_for_the_model(tool: JSON) -> bool:
    return "model" in tool.get("_meta", {}).get("ui", {}).get("visibility", ["model"])


def _read_as_json(value: Any) -> Any:
    """Models, and some hosts, send a number or an object inside a string."""
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value, parse_constant=int)  # which refuses NaN and Infinity
    return value
