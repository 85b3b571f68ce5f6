"""mcpkit's own threads: starting a thread, a thread pool, and the timer thread."""

from __future__ import annotations

import threading
from _queue import SimpleQueue  # `queue` itself would bring heapq
from _thread import allocate_lock
from collections import OrderedDict
from collections.abc import Callable
from contextvars import copy_context
from time import monotonic
from typing import Any

from mcpkit._base.log import log
from mcpkit._runtime.pending import Pending

Job = Callable[[], object]

_LONGEST_SLEEP = 3600
_SECONDS_BETWEEN_LOOKS = 0.005


def spawn(target: Job, name: str) -> threading.Thread:
    """Start a daemon thread, so that a stuck tool cannot keep the process alive."""
    thread = threading.Thread(target=target, name=f"mcpkit-{name}", daemon=True)
    thread.start()
    return thread


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class ThreadPool:
    """A pool that runs at most `limit` jobs at once, in order. Threads start on first need.

    Only one thread is woken or started at a time. If more jobs are waiting, that thread wakes the
    next before it runs its own. So slow jobs get a thread each, and quick ones share a few.
    """

    def __init__(self, limit: int, name: str) -> None:
        self._limit, self._name = limit, name
        self._lock = allocate_lock()
        self._waiting: OrderedDict[Job, None] = OrderedDict()
        self._threads = self._asleep = 0
        self._alarms: SimpleQueue[None] = SimpleQueue()
        self._is_closed = self._is_thread_waking = False

    @property
    def is_wanted(self) -> bool:
        """Tell whether some job has to wait for another to end."""
        with self._lock:
            return bool(self._waiting) and not self._is_thread_waking

    def submit(self, job: Job) -> None:
        """Queue a job. If the system refuses it a thread, this raises and the job is dropped."""
        with self._lock:
            self._waiting[job] = None
            try:
                self._wake_thread()
            except RuntimeError:
                del self._waiting[job]
                raise

    async def call(self, function: Callable[[], Any]) -> Any:
        """Await a function on this pool. Users' tools can fill the pool of `asyncio.to_thread`."""
        outcome, variables = Pending(), copy_context()

        def job() -> None:
            try:
                outcome.settle(variables.run(function))
            except BaseException as error:
                outcome.fail(error)

        try:
            self.submit(job)
            return await outcome.in_task()
        finally:
            self.withdraw(job)

    def withdraw(self, job: Job) -> None:
        """Forget a job that has not begun, so that nothing piles up behind stuck threads."""
        with self._lock:
            self._waiting.pop(job, None)

    def close(self) -> None:
        """Let each thread end once it has nothing to do. Jobs are still run."""
        with self._lock:
            self._is_closed = True
            asleep, self._asleep = self._asleep, 0
        for _ in range(asleep):
            self._alarms.put(None)

    def _wake_thread(self) -> None:
        """Wake or start one thread, if a job needs it. The caller holds the lock."""
        if self._is_thread_waking or not self._waiting:
            return
        if self._asleep:
            self._asleep -= 1
            self._alarms.put(None)
        elif self._threads < self._limit:
            spawn(self._work, self._name)
            self._threads += 1
        else:
            return
        self._is_thread_waking = True

    def _work(self) -> None:
        job = self._next_job(was_called=True)
        while job:
            try:
                job()
            except BaseException as error:
                log("internal error", error)
            del job  # or the job's arguments would stay in memory while this thread sleeps
            job = self._next_job(was_called=False)

    def _next_job(self, was_called: bool) -> Job | None:
        while True:
            with self._lock:
                if was_called:
                    self._is_thread_waking = False
                if self._waiting:
                    job = self._waiting.popitem(last=False)[0]
                    try:
                        self._wake_thread()
                    except RuntimeError as error:  # this thread must still run the job that it took
                        log(f"cannot add a {self._name} thread: {error}")
                    return job
                if self._is_closed:
                    self._threads -= 1
                    return None
                self._asleep += 1
            self._alarms.get()
            was_called = True


class Timers:
    """A timer thread. It hands each due job to a pool, so that no job makes others late."""

    def __init__(self, max_jobs: int) -> None:
        self._pool = ThreadPool(max_jobs, "timeout")
        self._due: dict[object, tuple[float, Job]] = {}
        self._changed = threading.Condition(threading.Lock())
        self._wakes_at = 0.0
        self._has_thread, self._is_closed = True, False
        spawn(self._keep_time, "timer")

    def call_later(self, seconds: float, job: Job) -> Job:
        """Schedule a job, and return a function that cancels it."""
        token, when = object(), monotonic() + seconds
        with self._changed:
            if not self._has_thread:  # a function has outlasted its server
                spawn(self._keep_time, "timer")
                self._has_thread = True
            self._due[token] = (when, job)
            if when < self._wakes_at:
                self._changed.notify()
        return lambda: self._cancel(token)

    def until(self, condition: Callable[[], object], seconds: float) -> Pending:
        """Return a `Pending` that settles once `condition` holds or the time is up.

        This polls, and is meant for a server's stop.
        """
        reached, deadline = Pending(), monotonic() + seconds

        def look() -> None:
            if condition() or monotonic() > deadline:
                reached.settle()
            else:
                self.call_later(_SECONDS_BETWEEN_LOOKS, look)

        look()
        return reached

    def close(self) -> None:
        """Let the threads end once nothing is scheduled."""
        self._pool.close()
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _cancel(self, token: object) -> None:
        with self._changed:
            self._due.pop(token, None)
            if self._is_closed:
                self._changed.notify()

    def _keep_time(self) -> None:
        while jobs := self._wait_for_due():
            while jobs:
                try:
                    self._pool.submit(jobs.pop())
                except RuntimeError as error:
                    log("a timeout was lost, as the system refused a thread", error)

    def _wait_for_due(self) -> list[Job]:
        """Give the jobs that are due, or none when it is time for the thread to end."""
        with self._changed:
            while self._due or not self._is_closed:
                now = monotonic()
                if due := [token for token, (when, _) in self._due.items() if when <= now]:
                    return [self._due.pop(token)[1] for token in reversed(due)]
                self._wakes_at = min([now + _LONGEST_SLEEP, *(t for t, _ in self._due.values())])
                self._changed.wait(self._wakes_at - now)
            self._has_thread = False
            return []
