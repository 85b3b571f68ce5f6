"""The threads that run this process's tasks, from the server's start to its stop."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from contextvars import copy_context

from mcpkit import Server
from mcpkit.plugins.tasks._backend import UNREADABLE, Backend, decode, log_outage, logger
from mcpkit.plugins.tasks._running import run_task
from mcpkit.plugins.tasks._store import FINAL, Store

#: The longest pause between sweeps, whatever the lease: an exiting process can lose a message.
_SWEEP_EVERY_SECONDS = 5
_EXPIRE_EVERY_SECONDS = 60
#: While the queue is empty, the pause between polls grows from the shortest to the longest.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.1
_STOP_SECONDS = 1.5
#: Deletion waits this long after expiry, so that nothing is still writing to the task.
_GRACE_SECONDS = 2


class Workers:
    """One thread that sweeps, one that reads the queue, and one for each running task."""

    def __init__(self, server: Server, store: Store, count: int) -> None:
        self._server, self._store, self._count = server, store, count
        self._free = threading.Semaphore(count)
        self._stopping = threading.Event()
        #: A token for each thread that has taken a task from the queue.
        self._busy: set[object] = set()

    def lifespan(self) -> Iterator[None] | AsyncIterator[None]:
        """Return a sync or async lifespan, so that waiting at the stop never blocks a loop."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self._off_loop()
        return self._on_loop()

    def _off_loop(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            for pause in self._stop():
                time.sleep(pause)

    async def _on_loop(self) -> AsyncIterator[None]:
        self._start()
        try:
            yield
        finally:
            for pause in self._stop():
                await asyncio.sleep(pause)

    def _start(self) -> None:
        _spawn(self._sweep)
        if self._count:
            _spawn(self._consume)

    def _stop(self) -> Iterator[float]:
        """Signal the stop, and yield pauses to sleep for while running tasks are handed back."""
        self._stopping.set()
        self._free.release()  # so that the queue's reader wakes, and ends
        deadline = time.monotonic() + _STOP_SECONDS
        while self._busy and time.monotonic() < deadline:
            yield 0.01

    def _consume(self) -> None:
        pause, own = _SHORTEST_PAUSE, self._store.own_queue
        while self._free.acquire() and not self._stopping.is_set():
            try:
                if id := own.popleft() if own else self._store.backend.dequeue():
                    _spawn(self._work, id)
                    pause = _SHORTEST_PAUSE
                    continue
                pause = min(pause * 1.5, _LONGEST_PAUSE)
            except Exception:  # the sweeper reports an outage, and queues again what was lost
                pause = 1
            self._free.release()
            self._stopping.wait(pause)

    def _work(self, id: str) -> None:
        self._busy.add(token := object())
        try:
            with suppress(*self._store.faults):
                run_task(self._server, self._store, id, self._stopping)
        except Exception:
            logger.exception("a task could not be run")
        finally:
            self._busy.discard(token)
            self._free.release()

    def _sweep(self) -> None:
        store, was_down, next_expiry = self._store, False, 0.0
        while not self._stopping.is_set():
            try:
                sweep_unfinished(store)
                if time.monotonic() >= next_expiry:
                    sweep_expired(store)
                    next_expiry = time.monotonic() + min(store.ttl, _EXPIRE_EVERY_SECONDS)
                was_down = False
            except Exception as error:
                if not was_down:
                    log_outage(error)
                was_down = True
            self._stopping.wait(min(store.lease / 3, store.ttl, _SWEEP_EVERY_SECONDS))


def sweep_unfinished(store: Store) -> None:
    """Recover tasks from dead workers, and queue again those whose message was lost."""
    backend = store.backend
    ids = set(backend.items("unfinished"))
    for id in ids - backend.enqueued() - set(store.own_queue.copy()) if ids else ():
        with suppress(*UNREADABLE):  # one bad record must not keep the others from being swept
            if (task := store.read(id)) is None:
                continue
            if task.status in FINAL:
                backend.delete("unfinished", id)
            elif task.status != "queued":
                store.recover(task)
            elif store.may_run(task) and time.time() - task.state["at"] > 1:
                store.enqueue(task)


def sweep_expired(store: Store) -> None:
    for id, entry in store.backend.items("expiries").items():
        with suppress(*UNREADABLE):
            if decode(entry)["expires"] + _GRACE_SECONDS < time.time():
                _delete(store.backend, id)


def _delete(backend: Backend, id: str) -> None:
    states = 0
    while backend.has("tasks", f"{id}:{states + 1}"):
        states += 1
    # Highest first, so that a sweep which is cut short can be finished.
    for key in (id, f"{id}:beat", *(f"{id}:{n}" for n in range(states, 0, -1))):
        backend.delete("tasks", key)
    backend.delete("unfinished", id)
    backend.delete("expiries", id)


def _spawn(job: Callable[..., None], *arguments: object) -> None:
    run = copy_context().run  # the context tells `submit` which transport started the server
    threading.Thread(target=run, args=(job, *arguments), name="mcpkit-tasks", daemon=True).start()
