"""The extension's handlers: making a task of a call, and `tasks/get`, `update` and `cancel`."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

from mcpkit import CallNext, Context, ProtocolError, Request, Server
from mcpkit.auth import Principal
from mcpkit.plugins._shared import JSON
from mcpkit.plugins.tasks import mark_of
from mcpkit.plugins.tasks._backend import NewerFormat, log_outage
from mcpkit.plugins.tasks._running import find_tool
from mcpkit.plugins.tasks._store import FINAL, INTERNAL_ERROR, INVALID_PARAMS, Store, Stores, Task

EXTENSION = "io.modelcontextprotocol/tasks"
_INVALID_REQUEST = -32600
_MISSING_CAPABILITY = -32021
_POLL_INTERVAL_MS = 500
#: The key in `request.state` for the params of the call that made the task.
_CALL = "mcpkit.plugins.tasks"
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_WAITS_FOR_ENTRY = (
    "It waits for a server with the folder, arguments and variables of the one that made it, "
    "or for `mcpkit worker`."
)


class Methods:
    """The handlers of the extension's methods, for one server."""

    def __init__(self, server: Server, stores: Stores) -> None:
        self._server, self._stores = server, stores

    def register(self) -> None:
        server = self._server
        server.extension(EXTENSION)
        server.middleware(_guard_subscriptions, methods=["subscriptions/listen"])
        server.middleware(_review_result, methods=["tasks/get"])
        server.intercept(_run_before, when=_has_before, in_turn=True)
        server.intercept(self.create, when=mark_of)
        for name, handler in (("get", self.get), ("update", self.update), ("cancel", self.cancel)):
            server.method(f"tasks/{name}", named_by="taskId", about=self.tool_name)(handler)

    def create(self, ctx: Context, function: Callable[..., Any], definition: JSON) -> JSON | None:
        request, mark, principal = ctx.request, mark_of(function), ctx.principal
        assert mark is not None
        if not mark.required and not _takes_tasks(request):
            return None
        _require_extension(request)
        record = {
            "name": definition["name"],
            "arguments": request.params.get("arguments", {}),
            "meta": request.meta,
            "idempotent": bool(definition.get("annotations", {}).get("idempotentHint")),
            "is_remote": request.is_remote,
            "principal": principal
            and {
                "subject": principal.subject,
                "scopes": sorted(principal.scopes),
                "claims": dict(principal.claims),
            },
        }
        if tool := request.component:
            record["scopes"] = sorted(Principal("", tool.options.get("scopes", ())).scopes)
        if not request.is_remote and not self._stores.named:  # a named store is shared on purpose
            record["entry"] = self._stores.entry.digest
        with self._open_store() as store:
            task = store.create(record, request.params.get("inputResponses", {}))
            return {"resultType": "task", **self._describe(store, task)}

    def tool_name(self, request: Request) -> str | None:
        """Give the name of a task's tool, but only to the task's owner.

        The server checks that tool's scopes, and its refusal would show others that the task
        exists.
        """
        _require_extension(request)
        with self._open_store() as store:
            record = store.read_request(request.params.get("taskId"))
        return record["name"] if record and _is_owner(request, record) else None

    def get(self, request: Request) -> JSON:
        with self._open_store() as store:
            task = store.recover(self._find(store, request))
            request.state[_CALL] = {key: task.request[key] for key in ("name", "arguments")}
            return self._describe(store, task)

    def update(self, request: Request) -> JSON:
        with self._open_store() as store:
            task, given = self._find(store, request), request.params.get("inputResponses")
            if not isinstance(given, dict):
                raise ProtocolError(INVALID_PARAMS, "inputResponses must be an object")
            while task.status == "input_required":
                asked = task.state["questions"]
                new = {key: answer for key, answer in given.items() if key in asked}
                if not all(isinstance(answer, dict) for answer in new.values()):
                    raise ProtocolError(INVALID_PARAMS, "Each answer must be an object")
                left = {key: question for key, question in asked.items() if key not in new}
                answers = {**task.state["answers"], **new}
                status = "input_required" if left else "queued"
                if not new or store.advance(task, status, answers=answers, questions=left):
                    break
                task = self._find(store, request)
        return {}

    def cancel(self, request: Request) -> JSON:
        with self._open_store() as store:
            task = self._find(store, request)
            while task.status not in FINAL:
                task = store.advance(task, "cancelled") or self._find(store, request)
        return {}

    def _find(self, store: Store, request: Request) -> Task:
        """Find the caller's task, or raise as if it did not exist.

        If the caller can see its tool, the server has checked the scopes already.
        """
        task = store.read(request.params.get("taskId"))
        if task and _is_owner(request, task.request):
            if request.component:
                return task
            if not find_tool(self._server, task.request["name"]):  # removed, not just hidden
                _require_stored_scopes(request, task.request)
                return task
        raise ProtocolError(INVALID_PARAMS, "No such task; it may have expired")

    def _describe(self, store: Store, task: Task) -> JSON:
        request, state = task.request, task.state
        latest = store.last_beat(task) if task.status == "running" else state
        message = state["error"]["message"] if task.status == "failed" else latest.get("message")
        if task.status == "queued" and not store.may_run(task):
            message = _WAITS_FOR_ENTRY
        described = {
            "taskId": task.id,
            "status": "working" if task.status in ("queued", "running") else task.status,
            "statusMessage": message,
            "createdAt": _timestamp(request["created"]),
            "lastUpdatedAt": _timestamp(latest["at"]),
            "ttlMs": round((request["expires"] - request["created"]) * 1000),
            "pollIntervalMs": _POLL_INTERVAL_MS,
            "inputRequests": state.get("questions") or None,
            "result": state.get("result"),
            "error": state.get("error"),
        }
        return {field: value for field, value in described.items() if value is not None}

    @contextmanager
    def _open_store(self) -> Iterator[Store]:
        store = self._stores.current()
        try:
            with store.request_slot():
                yield store
        except NewerFormat as error:
            raise ProtocolError(INTERNAL_ERROR, str(error)) from None
        except store.faults as error:
            log_outage(error)
            message = "The task store is unavailable; the server's log says why. Try again later."
            raise ProtocolError(INTERNAL_ERROR, message) from None


def _has_before(function: Callable[..., Any]) -> bool:
    mark = mark_of(function)
    return bool(mark and mark.before)


def _run_before(ctx: Context, function: Callable[..., Any], _definition: JSON) -> None:
    mark = mark_of(function)
    if mark and mark.required:
        _require_extension(ctx.request)
    if mark and mark.before and isinstance(started := mark.before(ctx), Coroutine):
        started.close()
        raise TypeError("before must be a sync function")


async def _review_result(request: Request, call_next: CallNext) -> JSON:
    """Pass a task's result through the middleware on `tools/call`, which has not yet seen it."""
    task = await call_next(request)
    if "result" in task and _CALL in request.state:
        reviewed = await request.review(request.state[_CALL], task["result"])
        task["result"] = {"resultType": "complete", **reviewed}
    return task


async def _guard_subscriptions(request: Request, call_next: CallNext) -> JSON:
    """Refuse a subscription to tasks without the extension, although no update is ever sent."""
    wanted = request.params.get("notifications")
    if isinstance(wanted, dict) and "taskIds" in wanted:
        _require_extension(request)
    return await call_next(request)


def _is_owner(request: Request, record: JSON) -> bool:
    owner = record["principal"] and record["principal"]["subject"]
    return bool(owner == (request.principal and request.principal.subject))


def _require_stored_scopes(request: Request, record: JSON) -> None:
    """Check the caller against the stored scopes of a tool that has been removed.

    If the record has none, use those of the task's creator, which included the tool's.
    """
    principal = request.principal
    if principal is None and not request.is_remote:
        return
    scopes = record.get("scopes", (record["principal"] or {}).get("scopes", []))
    if not set(scopes) <= (principal.scopes if principal else set()):
        message = f"{record['name']} needs a token with scope: {' '.join(scopes)}"
        raise ProtocolError(_INVALID_REQUEST, message, {"scopes": scopes})


def _takes_tasks(request: Request) -> bool:
    """Tell whether the client has the extension. Only a stateless client (2026-07-28) can."""
    extensions = request.client.capabilities.get("extensions")
    return _VERSION_KEY in request.meta and isinstance(extensions, dict) and EXTENSION in extensions


def _require_extension(request: Request) -> None:
    if not _takes_tasks(request):
        needed: JSON = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
        raise ProtocolError(_MISSING_CAPABILITY, f"This needs a client with {EXTENSION}", needed)


def _timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
