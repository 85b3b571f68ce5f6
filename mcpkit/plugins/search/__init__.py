"""Three tools that stand in for a catalogue that is larger than hosts accept.

They are not registered as components, so a filter that picks tools by name or tag cannot hide them.
The outermost middleware turns a call through them into a direct call. For a search it ranks the
tools, and asks `tools/list` for a page of just the best ones, so that filters and middleware decide
what the caller finds.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mcpkit import CallNext, DefinitionError, Request, Server, ToolError
from mcpkit.plugins._shared import JSON, run_in_own_thread
from mcpkit.plugins.search._definitions import (
    CALL,
    CALL_READ_ONLY,
    DEFAULT_LIMIT,
    MAX_LIMIT,
    SEARCH,
    definitions,
)
from mcpkit.plugins.search._index import Index

__all__ = ["setup"]

_OWN_NAMES = (SEARCH, CALL_READ_ONLY, CALL)
_CLASH = "the server and the plugin search both have a tool {!r}; rename the server's"
#: Keys that hosts add to the arguments of every call.
_FROM_GEMINI_CLI = "wait_for_previous"
_FROM_N8N = {"toolCallId", "sessionId", "action", "chatInput", "tool"}


def setup(server: Server, keep: str | Sequence[str] = ()) -> None:
    """List `search_tools`, `call_read_only_tool` and `call_tool` in place of the server's tools.

    Args:
        keep: Names of tools that stay in the list too. As text, with commas between them.
    """
    names = keep.replace(",", " ").split() if isinstance(keep, str) else keep
    search = _Search(server, {*names, "read_more"})  # the notes of `budget` refer to it
    server.middleware(search.around, methods=["tools/list", "tools/call"], outermost=True)

    @server.lifespan
    def refuse_a_name_clash() -> None:
        for name in filter(server.find_tool, _OWN_NAMES):
            raise DefinitionError(_CLASH.format(name))


class _Search:
    """The outermost middleware. Other middleware, filters and scopes see only lists and calls."""

    def __init__(self, server: Server, keep: set[str]) -> None:
        self._server, self._keep, self._index = server, keep - set(_OWN_NAMES), Index()
        #: The names of the tools that middleware has added to a whole list, and to an empty page.
        self._added_to_list: set[str] = set()
        self._added_to_empty: set[str] = set()
        self._has_seen_list = False

    async def around(self, request: Request, call_next: CallNext) -> JSON:
        if request.method == "tools/list":
            return self._shorten(await self._whole_list(request, call_next))
        if (name := request.params.get("name")) not in _OWN_NAMES:
            return await call_next(request)
        # A tool with one of our names may have been added after the start.
        if name in self._added_to_list or self._server.find_tool(name):
            raise ToolError(_CLASH.format(name))
        arguments = request.params.get("arguments") or {}
        if not isinstance(arguments, dict):
            raise ToolError(f"Invalid arguments for {name}:\nexpected an object")
        if name == SEARCH:
            return await self._search(request, call_next, arguments)
        return await self._call(request, call_next, arguments, name == CALL_READ_ONLY)

    def _shorten(self, listed: JSON) -> JSON:
        tools = _for_the_model(listed).values()
        ours = definitions(len(tools))[: 2 if all(map(_is_read_only, tools)) else 3]
        # A tool with a view stays listed, or a host would neither show the view nor let it call.
        kept = [t for t in listed["tools"] if t["name"] in self._keep or "ui" in t.get("_meta", ())]
        return {**listed, "tools": ours + kept}

    async def _search(self, request: Request, call_next: CallNext, arguments: JSON) -> JSON:
        query, limit = arguments.get("query"), _read_as_json(arguments.get("limit"))
        limit = DEFAULT_LIMIT if limit is None else limit
        if not isinstance(query, str):
            raise ToolError(f"Invalid arguments for {SEARCH}:\nquery: expected a string")
        if type(limit) is bool or limit not in range(1, MAX_LIMIT + 1):
            raise ToolError(f"Invalid arguments for {SEARCH}:\nlimit: expected 1 to {MAX_LIMIT}")
        added = await self._added_tools(request, call_next)
        own = {each.name: each for each in self._server.components() if each.kind == "tool"}
        ranked = await run_in_own_thread(self._index.rank, query, own | added)
        tools: list[JSON] = []
        size = limit = int(limit)
        # If some of the best matches are hidden from this caller, go on to the next best.
        while ranked and len(tools) < limit:
            best, ranked, size = tuple(ranked[:size]), ranked[size:], 2 * size
            shown = added | _for_the_model(await _list(request, call_next, cursor=best))
            tools += [shown[name] for name in best if name in shown]
        found = {"tools": tools[:limit]}
        text = json.dumps(found, ensure_ascii=False, separators=(",", ":"))
        return {"content": [{"type": "text", "text": text}], "structuredContent": found}

    async def _call(
        self, request: Request, call_next: CallNext, arguments: JSON, only_reading: bool
    ) -> JSON:
        name, inner = arguments.get("name"), _read_as_json(arguments.get("arguments") or {})
        # Refuse keys beside `arguments`. Ignoring them would run the tool with its defaults.
        beside = arguments.keys() - {"name", "arguments", _FROM_GEMINI_CLI}
        beside -= _FROM_N8N if "toolCallId" in beside else set()
        if type(name) is not str or type(inner) is not dict or beside:
            raise ToolError("Give the tool's `name`, and its `arguments` as one object.")
        # Look the tool up in the caller's own list, where other plugins may hide or mark it.
        shown = _for_the_model(await _list(request, call_next, cursor=(name,)))
        tool = shown.get(name) or (await self._added_tools(request, call_next)).get(name)
        if tool is None:
            raise ToolError(f"No tool is called {name[:200]!r}. Find one with {SEARCH}.")
        if only_reading and not _is_read_only(tool):
            raise ToolError(f"{name} is not read-only. Call it with {CALL}.")
        request.params = {**request.params, "name": name, "arguments": inner}
        return await call_next(request)

    async def _added_tools(self, request: Request, call_next: CallNext) -> dict[str, JSON]:
        """Find the tools that middleware adds to this caller's list.

        An empty page is enough, unless middleware has added a tool only to the whole list.
        """
        added = self._added_in(await _list(request, call_next, cursor=()))
        self._added_to_empty.update(added)
        if self._has_seen_list and self._added_to_list <= self._added_to_empty:
            return added
        return self._added_in(await self._whole_list(request, call_next))

    async def _whole_list(self, request: Request, call_next: CallNext) -> JSON:
        """Join all the pages of this caller's `tools/list`."""
        page = await _list(request, call_next)
        tools = list(page["tools"])
        while page.get("nextCursor"):
            page = await _list(request, call_next, cursor=page["nextCursor"])
            tools += page["tools"]
        listed = {**page, "tools": tools}
        self._added_to_list.update(self._added_in(listed))
        self._has_seen_list = True
        return listed

    def _added_in(self, listed: JSON) -> dict[str, JSON]:
        tools = _for_the_model(listed)
        return {name: tools[name] for name in tools if not self._server.find_tool(name)}


async def _list(request: Request, call_next: CallNext, **page: object) -> JSON:
    """Send this request down the middleware chain as a `tools/list`, and then restore it."""
    method, params = request.method, request.params
    meta = {key: params[key] for key in params.keys() & {"_meta"}}
    request.method, request.params = "tools/list", {**meta, **page}
    try:
        return await call_next(request)
    finally:
        request.method, request.params = method, params


def _for_the_model(listed: JSON) -> dict[str, JSON]:
    """Give a list's tools by name, without those that only a view may call."""
    return {
        tool["name"]: tool
        for tool in listed["tools"]
        if "model" in tool.get("_meta", {}).get("ui", {}).get("visibility", ["model"])
    }


def _is_read_only(tool: JSON) -> bool:
    return tool.get("annotations", {}).get("readOnlyHint") is True


def _read_as_json(value: Any) -> Any:
    """Parse a string, since models and some hosts send a number or an object inside one."""
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(value, parse_constant=int)  # `int` refuses NaN and Infinity
    return value
