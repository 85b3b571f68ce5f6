"""Running one task: claiming it, monitoring it, and storing its outcome."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar

from mcpkit import Component, ProtocolError, Server
from mcpkit.auth import Principal
from mcpkit.plugins._shared import JSON
from mcpkit.plugins.tasks._backend import logger
from mcpkit.plugins.tasks._store import INTERNAL_ERROR, INVALID_PARAMS, Store, Task

_POLL_SECONDS = 0.25
#: A task fails once the store has refused its outcome this often in a row, yet took heartbeats.
_MAX_REFUSALS = 3

#: In a task's context, a set that holds a token while the task's function runs.
_running_tokens: ContextVar[set[object] | None] = ContextVar("at_work", default=None)


def hold_worker() -> Iterator[None]:
    """Keep a task's worker busy until its function returns, even if the task was cancelled."""
    if (tokens := _running_tokens.get()) is None:
        return (yield)
    _running_tokens.set(None)  # requests that the function submits are not part of the task
    try:
        tokens.add(object())
        yield
    finally:
        tokens.clear()


def find_tool(server: Server, name: str) -> Component | None:
    return next((c for c in server.components() if c.kind == "tool" and c.name == name), None)


def run_task(server: Server, store: Store, id: str, stopping: threading.Event) -> None:
    queued = store.read(id)
    if queued is None or queued.status != "queued" or not store.may_run(queued):
        return
    name = queued.request["name"]
    if not server.find_tool(name) and find_tool(server, name):
        # A flag such as --read-only hides the tool, so leave the task to a process that serves it.
        return
    if stopping.is_set():
        store.backend.enqueue(id)
    elif task := store.advance(queued, "running", lease=store.lease):
        store.running_here.add(id)
        _running_tokens.set(tokens := set[object]())
        try:
            TaskMonitor(server, store, task, stopping).run()
        finally:
            store.running_here.discard(id)
            while tokens and not stopping.is_set():
                stopping.wait(_POLL_SECONDS)


class TaskMonitor:
    """Watches a running task: stores its progress and heartbeats, and notices a cancellation."""

    def __init__(self, server: Server, store: Store, task: Task, stopping: threading.Event) -> None:
        self._server, self._store, self._task, self._stopping = server, store, task, stopping

    def run(self) -> None:
        store, task = self._store, self._task
        if self._stopping.is_set():  # the shutdown began while the claim waited for the store
            store.advance(task, "queued")
            return
        reports: deque[str | None] = deque([None], maxlen=1)
        future = self._submit(reports.append)
        stored_report, beat_at = None, time.time()
        while not wait([future], min(_POLL_SECONDS, store.lease / 4)).done:
            with suppress(*store.faults):  # the work goes on while the store is down
                if task.request["expires"] <= time.time() or store.latest(task) is not task:
                    future.cancel()
                    return
                if self._stopping.is_set() and future.cancel():
                    store.requeue_or_fail(task)
                    return
                if (
                    report := reports[0]
                ) != stored_report or time.time() - beat_at > store.lease / 4:
                    store.beat(task, report)
                    stored_report, beat_at = report, time.time()
        if self._stopping.is_set() and (future.cancelled() or future.exception()):
            store.requeue_or_fail(task)  # the shutdown has cut it off
        else:
            self._store_with_retries(future, stored_report)

    def _submit(self, on_progress: Callable[[str], object]) -> Future[JSON]:
        def on_notification(notification: JSON) -> None:
            if notification["method"] == "notifications/progress":
                params = notification["params"]
                count = "/".join(
                    f"{params[key]:.15g}" for key in ("progress", "total") if key in params
                )
                on_progress(params.get("message", count))

        request = self._task.request
        params = {
            "name": request["name"],
            "arguments": request["arguments"],
            "inputResponses": self._task.state["answers"],
            "_meta": {**request["meta"], "progressToken": 0},
        }
        principal = Principal(**request["principal"]) if request["principal"] else None
        return self._server.submit(
            "tools/call",
            params,
            principal=principal,
            on_notification=on_notification,
            # `is_remote` is optional in a record. Without it, a principal implies a remote caller.
            is_remote=request.get("is_remote", True if principal else None),
        )

    def _store_with_retries(self, future: Future[JSON], message: str | None) -> None:
        """Store the outcome, retrying through an outage.

        If the store takes a heartbeat but not the outcome, it is not down, and the task fails.
        """
        store, task, refusals = self._store, self._task, 0
        while True:
            try:
                return self._store_outcome(future)
            except Exception as error:
                refusal = error
            try:
                store.beat(task, message)
                refusals += 1
                if refusals >= _MAX_REFUSALS:
                    reason = "The tool ran, but its result could not be stored; is it too large?"
                    store.fail(task, ProtocolError(INTERNAL_ERROR, reason))
                    logger.error("cannot store the result of %s: %r", task.request["name"], refusal)
                    return
            except store.faults:
                refusals = 0
            if self._stopping.wait(_POLL_SECONDS):
                return

    def _store_outcome(self, future: Future[JSON]) -> None:
        store, task = self._store, self._task
        name, rounds = task.request["name"], task.state["rounds"] + 1
        try:
            result = future.result()
        except ProtocolError as error:
            # The server's own error would suggest other tools, even those that filters hide.
            is_gone = error.code == INVALID_PARAMS and not find_tool(self._server, name)
            gone = ProtocolError(INVALID_PARAMS, f"Unknown tool {name!r}; it has been removed")
            store.fail(task, gone if is_gone else error)
            return
        if result["resultType"] != "input_required":
            store.advance(task, "completed", result=result)
        else:
            questions, answers = result["inputRequests"], result["inputResponses"]
            store.advance(
                task, "input_required", questions=questions, answers=answers, rounds=rounds
            )
