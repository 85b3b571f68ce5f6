"""Tasks as records, and the transitions between their states.

The one atomic step that Huey offers on every backend is "put if empty". So a task is a row of
numbered states, and whoever writes the next number first has made the transition.

    ID         the request, which never changes
    ID:1, ...  its states, of which the highest holds
    ID:beat    the latest sign of life from its worker
"""

from __future__ import annotations

import hashlib
import json
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from mcpkit import DefinitionError, ProtocolError, Server
from mcpkit.plugins._shared import JSON
from mcpkit.plugins.tasks._backend import LOCK_TIMEOUT_SECONDS, Backend, NewerFormat, is_redis
from mcpkit.plugins.tasks._entry import Entry

FINAL = ("completed", "failed", "cancelled")
MAX_RESTARTS = 3
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

#: At most this many requests use the store at once. Others wait, unless it has stalled.
_MAX_REQUESTS = 16
_STALLED_SECONDS = 2
#: How long to wait for the store when declaring a worker dead. A store that is slower may be
#: delaying that worker's heartbeat too.
_RECOVERY_TIMEOUT_SECONDS = 0.25


class Task:
    """A stored request, with the state that it was in when it was read."""

    def __init__(self, request: JSON, number: int, state: JSON) -> None:
        self.id: str = request["id"]
        self.request, self.number, self.state = request, number, state
        #: One of queued, running, input_required, completed, failed and cancelled.
        self.status: str = state["status"]


class Store:
    """One server's tasks, in SQLite or Redis."""

    def __init__(self, location: str, name: str, ttl: float, lease: float, entry: Entry) -> None:
        if location == ":memory:" or ("://" in location and not is_redis(location)):
            raise DefinitionError("store is a redis://, rediss:// or unix:// URL, or a file's path")
        self.backend, self.ttl, self.lease = Backend(location, name), ttl, lease
        self._entry = entry
        #: This entry's queued tasks, since other entries drop them from the shared queue.
        self.own_queue: deque[str] = deque(maxlen=1000)
        #: The tasks that this process runs. They are alive, however old their last heartbeat is.
        self.running_here: set[str] = set()
        #: The errors that mean the store cannot be used now.
        self.faults: tuple[type[Exception], ...] = (*self.backend.faults, NewerFormat)
        self._slots = threading.Semaphore(_MAX_REQUESTS)
        self._full_since = 0.0

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        """Limit the requests in the store, so that one that hangs cannot hold every thread."""
        while not self._slots.acquire(timeout=0.02):
            since = self._full_since = self._full_since or time.time()
            if time.time() - max(since, self.backend.wrote_at) > _STALLED_SECONDS:
                raise TimeoutError("it does not answer, or is locked")
        try:
            yield
        except ProtocolError:  # an error such as an unknown id shows that the store answers
            self._full_since = 0.0
            raise
        else:
            self._full_since = 0.0
        finally:
            self._slots.release()

    def create(self, request: JSON, answers: JSON) -> Task:
        backend, id, now = self.backend, secrets.token_hex(16), time.time()
        request = {**request, "id": id, "created": now, "expires": now + self.ttl}
        state = {"status": "queued", "at": now, "answers": answers, "restarts": 0, "rounds": 0}
        # Write the indexes first, so that the sweeper finds whatever a crash leaves behind.
        backend.put("expiries", id, {"expires": request["expires"]})
        backend.put("unfinished", id, {})
        backend.put("tasks", f"{id}:1", state)
        backend.put("tasks", id, request)
        return self._update_indexes(Task(request, 1, state))

    def read_request(self, id: object) -> JSON | None:
        if not isinstance(id, str) or not re.fullmatch("[0-9a-f]{32}", id):
            return None
        request = self.backend.get("tasks", id)
        return request if request and request["expires"] > time.time() else None

    def read(self, id: object) -> Task | None:
        request = self.read_request(id)
        return self.latest(Task(request, 0, {"status": "queued"})) if request else None

    def latest(self, task: Task) -> Task:
        while task.status not in FINAL:
            if not (state := self.backend.get("tasks", f"{task.id}:{task.number + 1}")):
                break
            task = Task(task.request, task.number + 1, state)
        return task

    def advance(
        self, task: Task, status: str, timeout: float = LOCK_TIMEOUT_SECONDS, **fields: Any
    ) -> Task | None:
        """Write the next state. Return None if another writer was first, or the task is over."""
        if task.status in FINAL or task.request["expires"] <= time.time():
            return None
        carried = () if status in FINAL else ("answers", "restarts", "rounds")
        state = {**{key: task.state[key] for key in carried}, **fields, "status": status}
        written = self.backend.put_stamped(
            "tasks", f"{task.id}:{task.number + 1}", state, if_empty=True, timeout=timeout
        )
        return (
            self._update_indexes(Task(task.request, task.number + 1, written)) if written else None
        )

    def _update_indexes(self, task: Task) -> Task:
        """Queue or unlist a task after its new state. If this fails, the sweeper does it later."""
        with suppress(*self.faults):
            if task.status in FINAL:
                self.backend.delete("unfinished", task.id)
            elif task.status == "queued":
                self.enqueue(task)
        return task

    def may_run(self, task: Task) -> bool:
        entry = task.request.get("entry")
        return entry is None or self._entry.is_worker or entry == self._entry.digest

    def enqueue(self, task: Task) -> None:
        """Offer a task to the workers. A duplicate is harmless: only one of them can claim it."""
        if "entry" in task.request and self.may_run(task):
            self.own_queue.append(task.id)
        self.backend.enqueue(task.id)

    def fail(self, task: Task, error: ProtocolError, timeout: float = LOCK_TIMEOUT_SECONDS) -> None:
        data = {} if error.data is None else {"data": error.data}
        self.advance(
            task, "failed", timeout, error={"code": error.code, "message": error.message, **data}
        )

    def requeue_or_fail(self, task: Task, timeout: float = LOCK_TIMEOUT_SECONDS) -> None:
        if task.request["idempotent"] and task.state["restarts"] < MAX_RESTARTS:
            self.advance(task, "queued", timeout, restarts=task.state["restarts"] + 1)
        else:
            reason = "The worker stopped while this task ran; part of its work may be done."
            self.fail(task, ProtocolError(INTERNAL_ERROR, reason), timeout)

    def beat(self, task: Task, message: str | None) -> None:
        beat = {"number": task.number, "message": message}
        self.backend.put_stamped("tasks", f"{task.id}:beat", beat)

    def last_beat(self, task: Task) -> JSON:
        beat = self.backend.get("tasks", f"{task.id}:beat")
        return beat if beat and beat["number"] == task.number else task.state

    def recover(self, task: Task) -> Task:
        """Requeue or fail a task if its worker has died, and return its latest state.

        A missing heartbeat alone proves nothing, since the store may have been down. So whoever
        notices it first stores a note, which shows that the store works, and the worker then has a
        while to answer.
        """
        if task.status != "running" or task.id in self.running_here:
            return task
        backend, lease, now = self.backend, task.state.get("lease", self.lease), time.time()
        heard = self.last_beat(task)["at"]
        if now - heard <= lease / 2:
            return task
        note = backend.get("unfinished", task.id) or {}
        with suppress(*backend.faults):
            if note.get("silent_since") != heard or note["at"] < backend.failed_at:
                backend.put_stamped(
                    "unfinished",
                    task.id,
                    {"silent_since": heard},
                    timeout=_RECOVERY_TIMEOUT_SECONDS,
                )
            elif now - heard > lease and now - note["at"] > min(max(lease / 3, 1), 10):
                self.requeue_or_fail(task, _RECOVERY_TIMEOUT_SECONDS)
        return self.latest(task)


class Stores:
    """Chooses a server's store. Under the test client, the default store is a different file."""

    def __init__(self, server: Server, location: str | None, ttl: float, lease: float) -> None:
        self._server, self.entry = server, Entry()
        self._new = partial(Store, name=server.name, ttl=ttl, lease=lease, entry=self.entry)
        self.named = self._new(location) if location else None
        self._by_path: dict[str, Store] = {}
        identity = hashlib.sha256(json.dumps([server.name, server.source]).encode()).hexdigest()
        readable = re.sub("[^A-Za-z0-9]+", "-", server.name)[:40]
        self._file = f"tasks-{readable}-{identity[:12]}.sqlite3"

    def current(self) -> Store:
        """Give the store for the calling lifespan or request, without opening it."""
        if self.named:
            return self.named
        path = str(self._server.data_folder() / self._file)
        return self._by_path.get(path) or self._by_path.setdefault(path, self._new(path))
