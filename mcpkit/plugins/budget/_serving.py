"""The plugin's two entry points: the hook that cuts results, and the tool `read_more`."""

from __future__ import annotations

import hashlib
import json
import logging
import secrets

from mcpkit import Content, Context, DefinitionError, Request, Result, Server, ToolError
from mcpkit.auth import Principal
from mcpkit.plugins._shared import JSON, run_in_own_thread
from mcpkit.plugins.budget._notes import Plan, cut
from mcpkit.plugins.budget._parts import fits
from mcpkit.plugins.budget._schemas import admits_note, with_room_for_note
from mcpkit.plugins.budget._store import Kept, Store

_READER = "read_more"
#: The key in `request.state` which shows that another budget has seen the result.
_SEEN = "mcpkit.plugins.budget"
_FIRST_STRUCTURED = "2025-06-18"
#: This key in a tool's `_meta` raises the size at which Claude Code cuts a result. Parts of the
#: default size do not need it.
_MAX_SIZE_KEY, _RAISED_CHARS, _UNCUT_CHARS = "anthropic/maxResultSizeChars", 500_000, 10_000
#: One message serves every cause, so that it reveals nothing about other callers' cursors.
_GONE = (
    "The rest of that result is not available: it has expired, the server has restarted or is "
    "another replica, or the cursor is wrong or not yours. What you have read is incomplete. "
    "If it is safe to repeat, call the original tool again, and ask for less if you can."
)

_logger = logging.getLogger("mcpkit")


class Budget:
    """The budget of one server."""

    def __init__(self, server: Server, chars: int, store: Store) -> None:
        self._server, self._chars, self._store = server, chars, store
        self._has_warned = False
        #: The names of `read_more` in each outermost server, which may have given it a prefix.
        self._readers: dict[Server, list[str]] = {}

    def register(self) -> None:
        server = self._server
        readers = (part.function for part in server.components() if part.name == _READER)
        if any(isinstance(getattr(reader, "__self__", None), Budget) for reader in readers):
            raise DefinitionError(
                'this server has a budget already; keep one use("budget") or --plugin budget, '
                "and give a prefix to an included server that has its own"
            )
        server.tool(self.read_more, read_only=True, idempotent=True, open_world=False)
        server.before_reply(self._cut)  # so that all middleware has seen the whole result
        server.lifespan(self._store.empty_at_shutdown)

    async def read_more(self, cursor: str, ctx: Context) -> Result:
        """Get the next part of a tool's result that was too large to send at once.

        Args:
            cursor: Exactly as the note on the previous part gives it.
        """
        key, _, digits = cursor.strip().partition("-")
        number = int(digits) if digits.isdecimal() and len(digits) < 12 else 0
        kept = self._store.get(key, _subject_of(ctx.request))
        if kept is None or not 2 <= number < len(kept.parts) + 2 or not _may_read(ctx, kept):
            raise ToolError(_GONE)
        blocks = json.loads(kept.parts[number - 2])
        return Result([Content(b.pop("type"), b.pop("annotations", None), **b) for b in blocks])

    async def _cut(self, request: Request, reply: JSON) -> JSON:
        if _SEEN in request.state:  # a second cut would bury the first one's note
            return reply
        request.state[_SEEN] = True
        if request.method == "tools/call":
            return await self._fit(request, reply)
        if request.method == "tasks/get" and isinstance(reply.get("result"), dict):
            reply["result"] = await self._fit(request, reply["result"], reply.get("taskId"))
        elif request.method == "tools/list" and request.client.protocol >= _FIRST_STRUCTURED:
            for definition in reply.get("tools", ()):
                self._amend(definition)
        return reply

    def _amend(self, definition: JSON) -> None:
        """Change a tool's definition to admit the note, and to let hosts show whole parts."""
        if "outputSchema" in definition:
            definition["outputSchema"] = with_room_for_note(definition["outputSchema"])
        meta = definition.get("_meta", {})
        is_raised = isinstance(meta.get(_MAX_SIZE_KEY), int) and meta[_MAX_SIZE_KEY] >= self._chars
        if self._chars > _UNCUT_CHARS and not is_raised:
            definition["_meta"] = {**meta, _MAX_SIZE_KEY: _RAISED_CHARS}

    async def _fit(self, request: Request, result: JSON, task: str | None = None) -> JSON:
        if result.get("isError") or result.get("resultType", "complete") != "complete":
            return result
        is_structured = request.client.protocol >= _FIRST_STRUCTURED
        if not is_structured:
            result.pop("structuredContent", None)
        if fits(result.get("content", []), result.get("structuredContent"), self._chars):
            return result
        served, tool = request.server, request.component
        schema = tool.definition.get("outputSchema") if tool and is_structured else None
        reader = self._find_reader(served, request)
        plan = Plan(
            chars=self._chars,
            schema=schema,
            # An included server's hook does not see `tools/list`, so cannot amend the schema.
            admits_note=admits_note(schema or {}, is_amended=served is self._server),
            reader=reader,
            key=_key_for(task, result) if task else secrets.token_hex(16),
            capacity=self._store.share,
        )
        first, later = await run_in_own_thread(cut, result, plan)
        if later and reader:
            subject = _subject_of(request)
            holder = ("address", request.address) if subject is None else ("subject", subject)
            name = reader.removesuffix(_READER) + tool.name if tool else None
            scopes = Principal("", tool.options.get("scopes", ()) if tool else ()).scopes
            # Copy the parts here, as malloc reuses freed memory only in the same thread's arena.
            later = [bytes(memoryview(part)) for part in later]
            self._store.put(plan.key, Kept(later, subject, holder, name, scopes, task))
        return first

    def _find_reader(self, served: Server, request: Request) -> str | None:
        """Give the name under which the caller sees `read_more`."""
        if served not in self._readers:
            own = (each for each in served.components() if each.function == self.read_more)
            self._readers[served] = [each.name for each in own]
        for name in self._readers[served]:
            if (found := served.find_tool(name, request)) and found.function == self.read_more:
                return name
        if not self._has_warned:
            self._has_warned = True
            _logger.warning(
                "budget: a caller cannot see read_more, so the rest of a large result is lost; "
                "let it through your filters, --only and --exclude"
            )
        return None


def _key_for(task: str, result: JSON) -> str:
    """Give each fetch of a task the same cursors, unless middleware has changed its result."""
    shown = json.dumps([task, result.get("content"), result.get("structuredContent")])
    return hashlib.sha256(shown.encode()).hexdigest()[:32]  # the key is as secret as the task's id


def _may_read(ctx: Context, kept: Kept) -> bool:
    """Tell whether the caller could still call the tool. Its token or the filters may change."""
    if ctx.principal and not kept.scopes <= ctx.principal.scopes:
        return False
    return kept.tool is None or ctx.server.find_tool(kept.tool, ctx.request) is not None


def _subject_of(request: Request) -> str | None:
    return request.principal.subject if request.principal else None
