"""Where a user's function runs, and how it is stopped.

A `Run` is one call of one function. Plain functions queue in `Turns`, which runs them one at a time
on one thread: the function that is running "holds the turn". The `Executor` has the other places
where a server runs functions: its thread pools and its event loop.
"""

from __future__ import annotations

import signal
import sys
from _queue import Empty, SimpleQueue
from _thread import allocate_lock, get_ident
from collections import OrderedDict
from collections.abc import Callable, Collection, Coroutine
from contextlib import nullcontext
from contextvars import Context, ContextVar
from time import monotonic
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from mcpkit._base.errors import ToolError
from mcpkit._base.log import log
from mcpkit._runtime import files, forks, interrupts, loops
from mcpkit._runtime.pending import Pending
from mcpkit._runtime.threads import Job, ThreadPool, Timers, is_main_thread, spawn

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

#: "main" is a turn that must be on the main thread. "plugin" is a pool that tools cannot fill.
Place = Literal["turn", "main", "parallel", "plugin", "loop"]
Work = Callable[["Run"], Coroutine[Any, Any, Any]]

#: Seconds from a cancellation until the function is interrupted.
SECONDS_TO_RETURN = 1.0
#: Seconds from a cancellation until the interrupt no longer waits for a safe moment.
SECONDS_TO_FINISH = 30.0
#: Seconds that a call waits for its turn before the log reports the delay.
SECONDS_UNTIL_NOTICE = 5.0
#: Seconds that a function may wait at a question while another call needs its thread.
SECONDS_TO_ANSWER = 45.0
MAX_NESTING = 32
_TICK, _SLOW_TICK = 0.05, 0.5
_NEVER = float("inf")

_current_run: ContextVar[Run | None] = ContextVar("current_run", default=None)
_outcomes: ContextVar[tuple[Pending, ...]] = ContextVar("outcomes", default=())


def work_towards(outcome: Pending) -> None:
    """Mark the runs that start from this context as needed for `outcome`.

    A function that holds the turn while it waits for `outcome` lets those runs go ahead.
    """
    _outcomes.set((*(each for each in _outcomes.get() if not each.done), outcome))


class Run(Pending):
    """One run of a function, settled with its outcome. Until it commits, it can be stopped.

    `work` is a coroutine function. Off the event loop it blocks where it must, and never
    suspends, so that one piece of code serves sync and async functions.
    """

    #: Why the run was told to stop. This error is then its outcome, whatever the function does.
    reason: BaseException | None = None
    #: Whether the function has returned, so that only the providers' clean-up is left.
    is_closing = False
    is_opening_shared_provider = has_ended = False
    #: The sync runs that submitted this run, and may be blocking their threads to wait for it.
    callers: tuple[Run, ...] = ()
    #: What is delaying the run's interrupt, such as an import or an open file.
    held_off_by = ""
    _is_committed = _is_interrupted = _has_logged_delay = False
    _pool: ThreadPool | None = None
    _stopped_at = _interrupt_at = _expires_at = _NEVER
    _questions, _paused_at = 0, 0.0

    def __init__(
        self,
        executor: Executor,
        name: str,
        work: Work,
        place: Place,
        variables: Context,
        cancellable: bool = True,
    ) -> None:
        Pending.__init__(self)
        self.executor, self.name, self.place, self.cancellable = executor, name, place, cancellable
        #: Settled once the run has been told to stop, or has ended.
        self.halted = Pending()
        #: The outcomes that need this run, and that the holder of the turn might be waiting for.
        self.outcomes = variables.get(_outcomes, ())
        if caller := variables.get(_current_run):
            lineage = (*caller.callers, caller)
            self.callers = tuple(c for c in lineage if c.place != "loop" and not c.has_ended)
        #: The work, until one thread takes it, either to run it or to withdraw it.
        self._work: tuple[Work, Context] | None = (work, variables)
        self._generation = forks.generation
        executor.runs[self] = None

    # Running

    def start(self) -> None:
        executor = self.executor
        try:
            if len(self.callers) > MAX_NESTING:
                raise RuntimeError("requests are nested too deeply; does a tool submit itself?")
            if self.place == "turn" or self.place == "main":
                executor.turns.add(self)
            elif self.place != "loop":
                self._pool = executor.pool_for(self)
                self._pool.submit(self.run_here)
            elif waiting := self._work:
                waiting[1].copy().run(executor.start_task, self._run_on_loop, Pending())
        except RuntimeError as error:  # also if no thread can start, or there is no loop
            self.fail(error)

    def run_here(self) -> None:
        """Run a sync function on this thread, and then the callbacks that wait for its outcome."""
        if not (taken := self._take_work()):
            return
        try:
            value = taken[1].run(self._step_through, taken[0])
        except BaseException as error:
            self._end(None, error)
            # Under the test client Python's own handler is in place, and Ctrl-C should end the
            # test.
            is_ctrl_c = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if type(error) is KeyboardInterrupt and is_ctrl_c and is_main_thread():
                raise
            return
        self._end(value, None)

    def _step_through(self, work: Work) -> Any:
        _current_run.set(self)
        try:
            work(self).send(None)
        except StopIteration as finished:
            return finished.value
        raise RuntimeError("a sync function's work waited for an event loop")

    async def _run_on_loop(self) -> None:
        if not (taken := self._take_work()):
            return
        _current_run.set(self)
        if self.cancellable:
            loops.cancel_task_at(self.halted, is_spared=lambda: self.is_closing)
        try:
            value = await taken[0](self)
        except BaseException as error:
            self._end(None, error)
        else:
            self._end(value, None)

    def call(self, function: Callable[..., Any], /, *leading: Any, **named: Any) -> Any:
        """Call a user's function. An interrupt is raised only in code that is called from here."""
        try:
            return function(*leading, **named)
        except interrupts.Interrupted as interrupt:
            if self._is_interrupted:
                interrupts.roll_back(interrupt.__traceback__)
            raise

    def commit(self) -> None:
        """Mark the run as past rolling back, so that no timeout reports finished work as failed."""
        with self._lock:
            if self.reason and self.cancellable:
                raise self.reason
            self._is_committed = True

    @property
    def is_in_forked_child(self) -> bool:
        return self._generation != forks.generation

    def _take_work(self) -> tuple[Work, Context] | None:
        with self._lock:
            taken, self._work = self._work, None
        return taken

    def _end(self, value: Any, error: BaseException | None) -> None:
        self.has_ended = self.is_closing = True
        self.callers = ()
        self.halted.settle()
        if self.reason and isinstance(error, Exception) and error is not self.reason:
            log(f"{self.name} failed while it was being stopped", error)
        self.executor.runs.pop(self, None)
        self.settle(value, self.reason or error)

    # Stopping

    def withdraw(self, reason: BaseException) -> bool:
        """End the run if it has not begun. Return False if it has."""
        if not self._take_work():
            return False
        if self._pool:
            self._pool.withdraw(self.run_here)
        self.executor.turns.remove(self)
        self._end(None, reason)
        return True

    def stop(self, reason: BaseException) -> bool:
        """Tell the function to stop, and interrupt it if it does not. False if it is too late."""
        if self.withdraw(reason):
            return True
        with self._lock:
            if self._is_committed or self.has_ended:
                return False
            if self.reason:
                return True
            self.reason, self._stopped_at = reason, monotonic()
            if self.cancellable:
                self._interrupt_at = self._stopped_at + SECONDS_TO_RETURN
        self.halted.settle()
        if self.place == "turn" or self.place == "main":
            self._watch_until_return()
        return True

    def fail(self, error: BaseException) -> None:
        """Stop the run, and settle it at once, though the function may still be running."""
        self.stop(error)
        self.settle(None, error)

    def interrupt_now(self) -> None:
        """Cut short the time that a stopped function has to return, as the server is stopping."""
        self._interrupt_at = monotonic() + (0 if self.cancellable else SECONDS_TO_FINISH)
        if self._is_due and self.executor.turns.is_on_main_thread:
            interrupts.send()

    @property
    def _is_due(self) -> bool:
        is_running = not (self._is_interrupted or self.is_closing)
        return is_running and self.reason is not None and monotonic() >= self._interrupt_at

    def _watch_until_return(self) -> None:
        """Poll a stopped function that holds the turn until it returns, interrupting when due."""
        turns, waited = self.executor.turns, monotonic() - self._stopped_at
        if self.has_ended:
            return
        if self._is_due:
            for nested in turns.nested_in(self):
                nested.fail(ToolError(f"{self.name}, which had called {nested.name}, was stopped."))
            if turns.is_on_main_thread:
                interrupts.send()
        if self.held_off_by and waited > SECONDS_UNTIL_NOTICE and not self._has_logged_delay:
            self._has_logged_delay = True
            log(f"{self.name} was stopped, but its interrupt waits for {self.held_off_by}")
        is_stuck = waited > SECONDS_TO_FINISH + _SLOW_TICK  # any interrupt has acted by now
        if is_stuck:
            turns.give_up_on(self)
        self.executor.timers.call_later(_SLOW_TICK if is_stuck else _TICK, self._watch_until_return)

    def interrupt_if_due(self, frame: FrameType) -> None:
        """Raise `Interrupted` on the function's own thread, unless that could lose data."""
        if not self._is_due:
            return
        began, executor = monotonic(), self.executor
        frames = list(interrupts.frames_above(frame, Run.run_here.__code__))
        if began >= self._stopped_at + SECONDS_TO_FINISH:
            self.held_off_by = ""
        elif self.is_opening_shared_provider and not executor.is_stopping:
            self.held_off_by = "a shared provider to open"
        elif interrupts.is_importing(frames):
            self.held_off_by = "an import"
        else:
            file = files.being_rewritten(executor.open_at_start)
            self.held_off_by = file and f"{file}, which is open to be rewritten"
        if self.held_off_by:
            # The check is slow in a big heap.
            self._interrupt_at = began + 5 * (monotonic() - began)
        else:
            interrupts.skip_wait_for_child(frames)
            raise self.interruption()

    def interruption(self) -> BaseException:
        """Create the exception that interrupts the run: only once, so that `finally` can run."""
        self._is_interrupted |= self.executor.turns.is_held_here
        return interrupts.Interrupted()

    # Timeouts and questions

    def expire_after(self, seconds: float, error: Callable[[bool], Exception]) -> None:
        """Fail the run after `seconds`, not counting questions, with `error(has_begun)`."""
        self._expires_at, self._timeout_error = monotonic() + seconds, error
        self._expire_if_due()

    def _expire_if_due(self) -> None:
        if self._questions or self.done or self._expires_at == _NEVER:
            return
        if (left := self._expires_at - monotonic()) > 0:
            self.then(self.executor.timers.call_later(left, self._expire_if_due))
        elif not self.withdraw(self._timeout_error(False)) and self.stop(self._timeout_error(True)):
            self.settle(None, self.reason)

    def pause_until(self, answered: Pending, withdrawn: Exception) -> None:
        """Pause the timeout during a question. Fail with `withdrawn` if the thread is needed."""
        timers = self.executor.timers

        def resume() -> None:
            with self._lock:
                self._questions -= 1
                if not self._questions:
                    self._expires_at += monotonic() - self._paused_at
            self._expire_if_due()

        def make_way() -> None:
            if not answered.done:
                if (self._pool or self.executor.turns).is_wanted:
                    self.fail(withdrawn)
                else:
                    timers.call_later(_SLOW_TICK, make_way)

        with self._lock:
            self._paused_at = self._paused_at if self._questions else monotonic()
            self._questions += 1
        answered.then(resume)
        if self.place != "loop":
            answered.then(timers.call_later(SECONDS_TO_ANSWER, make_way))


class Turns:
    """A queue that runs functions one at a time, in the order of their arrival.

    `taker` is the thread that will call `take_until`. If it is None, a thread is started for that.
    """

    def __init__(self, taker: int | None = None) -> None:
        self.taker = taker
        #: The run that holds the turn, then the runs that it waits for, each nested in the last.
        self.holders: list[Run] = []
        #: A holder that was stopped long ago but has not returned. Other calls fail meanwhile.
        self.stuck: Run | None = None
        #: Whether the holder's thread is the one that a signal can interrupt.
        self.is_on_main_thread = False
        self._thread: int | None = None
        self._lock = allocate_lock()
        #: The runs that wait for the turn, each with the time of its arrival.
        self._waiting: OrderedDict[Run, float] = OrderedDict()
        self._asleep: set[SimpleQueue[None]] = set()
        self._servers = 0
        self._end_of_own_thread: Pending | None = None
        self._cancel_notice: Job | None = None
        self._named_in_log: set[str] = set()

    @property
    def is_held_here(self) -> bool:
        return self._thread == get_ident()

    @property
    def is_wanted(self) -> bool:
        return bool(self._waiting)

    def nested_in(self, run: Run) -> list[Run]:
        holders = self.holders[:]
        return holders[holders.index(run) + 1 :] if run in holders else []

    def open(self) -> None:
        with self._lock:
            self._servers += 1

    def close(self) -> None:
        """Let our own thread end, if the last server that used it has stopped."""
        with self._lock:
            self._servers -= 1
            if self._servers:
                return
            end, self._end_of_own_thread = self._end_of_own_thread, None
            call_off, self._cancel_notice = self._cancel_notice, None
        if end:
            end.settle()
        if call_off:
            call_off()

    def add(self, run: Run) -> None:
        if (stuck := self.stuck) and stuck not in run.callers:
            return self._refuse(run, stuck)
        with self._lock:
            if self.taker is None and self._end_of_own_thread is None:
                end = Pending()
                spawn(lambda: self.take_until(end), "turns")
                self._end_of_own_thread = end
            if (self.holders or self._waiting) and not self._cancel_notice:
                timers = run.executor.timers
                self._cancel_notice = timers.call_later(SECONDS_UNTIL_NOTICE, self._log_delay)
            self._waiting[run] = monotonic()
            while self._asleep:
                self._asleep.pop().put(None)

    def remove(self, run: Run) -> None:
        with self._lock:
            self._waiting.pop(run, None)

    def take_until(self, done: Pending, awaited: Collection[Pending] = ()) -> None:
        """Run functions on this thread until `done` is settled.

        If this thread holds the turn already, it runs only the functions that `awaited` needs.
        """
        holder = self.holders[-1] if self.is_held_here else None
        alarm: SimpleQueue[None] = SimpleQueue()
        done.then(lambda: alarm.put(None))
        on_main = is_main_thread()
        with interrupts.handled_by(self._on_signal) if on_main and not holder else nullcontext():
            try:
                while not done.done:
                    if run := self._take(alarm, awaited if holder else None, on_main):
                        self._run(run)
                        del run
                    else:
                        try:  # noqa: SIM105, as `suppress` would slow every call
                            alarm.get(timeout=_TICK if holder else _SLOW_TICK)
                        except Empty:  # on Windows, only a timeout lets Ctrl-C in
                            pass
                    if holder:
                        holder.interrupt_if_due(sys._getframe())
            finally:
                with self._lock:  # another thread may be waiting to take over
                    while self._asleep:
                        self._asleep.pop().put(None)

    def take_waiting(self) -> None:
        """Run the functions that are waiting now, unless the turn is taken."""
        with self._lock:
            last = next(reversed(self._waiting), None) if not self.holders else None
        if last:
            self.take_until(last)

    def _take(
        self, alarm: SimpleQueue[None], awaited: Collection[Pending] | None, on_main: bool
    ) -> Run | None:
        with self._lock:
            if awaited is None:
                run = next(iter(self._waiting)) if self._waiting and not self.holders else None
            else:
                needed = (r for r in self._waiting if any(each in awaited for each in r.outcomes))
                run = next(needed, None)
            if run is None:
                self._asleep.add(alarm)
            else:
                del self._waiting[run]
                self.holders.append(run)
                self._thread, self.is_on_main_thread = get_ident(), on_main
            return run

    def _run(self, run: Run) -> None:
        try:
            if run.place == "main" and self.taker is None and not loops.running_loop():
                self._run_on_loop(run)
            else:
                run.run_here()
        finally:
            with self._lock:
                self.holders.pop()
                self._thread = get_ident() if self.holders else None
                if self.stuck is run:
                    self.stuck = None

    def _run_on_loop(self, run: Run) -> None:
        """Lend the turn to the event loop's thread, as that is the main thread."""
        returned = Pending()

        def run_there() -> None:
            self._thread = get_ident()
            try:
                run.run_here()
            finally:
                self._thread = None
                returned.settle()

        try:
            run.executor.event_loop.call_soon_threadsafe(run_there)
        except RuntimeError as error:  # the loop has closed
            return run.fail(error)
        returned.wait()

    def _on_signal(self, frame: FrameType) -> None:
        if self.is_held_here and self.holders and interrupts.is_users_code(frame, _CALL):
            self.holders[-1].interrupt_if_due(frame)

    def give_up_on(self, holder: Run) -> None:
        with self._lock:
            if self.stuck or holder not in self.holders:
                return
            self.stuck, waiting = holder, list(self._waiting)
        log(f"{holder.name} was stopped but has not returned; until it does, other calls fail")
        for run in waiting:
            if holder not in run.callers:
                self._refuse(run, holder)

    @staticmethod
    def _refuse(run: Run, stuck: Run) -> None:
        cause = f"{stuck.name} was cancelled over {SECONDS_TO_FINISH:g} s ago, and is still running"
        run.withdraw(ToolError(f"{run.name} was not started: {cause}."))

    def _log_delay(self) -> None:
        with self._lock:
            self._cancel_notice = None
            if not self._waiting:
                return
            first, arrived = next(iter(self._waiting.items()))
            left = arrived + SECONDS_UNTIL_NOTICE - monotonic()
            delay = max(left, _SLOW_TICK)
            self._cancel_notice = first.executor.timers.call_later(delay, self._log_delay)
            if left > 0 or not self.holders or (name := self.holders[0].name) in self._named_in_log:
                return
            self._named_in_log.add(name)
        log(
            f"{first.name} has waited {SECONDS_UNTIL_NOTICE:g} s for its turn, which {name} holds; "
            f"if {name} is safe to overlap with other functions, give it parallel=True"
        )


_CALL = Run.call.__code__


class Executor:
    """The places where one server's functions run, while it is served."""

    def __init__(self, turns: Turns, max_threads: int, max_pending: int) -> None:
        self.timers = Timers(max_threads + max_pending)
        self.turns = turns
        turns.open()
        #: The transport's own event loop, if it has one.
        self.loop: AbstractEventLoop | None = None
        #: The thread that has claimed the shared loop, and runs it whenever it waits.
        self.loop_runner: int | None = None
        #: The runs that are waiting or running.
        self.runs: dict[Run, None] = {}
        self.open_at_start: set[files.OpenFile] = set()
        self.is_stopping = False
        self.auth_pool = ThreadPool(max_threads, "auth")
        self._pools: dict[object, ThreadPool] = {"auth": self.auth_pool}
        self._max_threads = max_threads

    @property
    def event_loop(self) -> AbstractEventLoop:
        return self.loop or loops.shared_loop.get()

    def pool_for(self, run: Run) -> ThreadPool:
        """Choose a pool that the run's callers cannot have filled while they wait for it."""
        key = (run.place, bool(run.outcomes), *(caller.place for caller in run.callers))
        pool = self._pools.get(key)
        return pool or self._pools.setdefault(key, ThreadPool(self._max_threads, run.place))

    def start_task(self, work: Callable[[], Any], outcome: Pending) -> None:
        loops.start_task(self.event_loop, work, outcome)

    def block(self, done: Pending, awaited: Collection[Pending] = ()) -> Any:
        """Wait for a result on this thread, which meanwhile does the work that only it can do."""
        turns = self.turns
        if done.done:
            pass
        elif turns.is_held_here or turns.taker == get_ident():
            turns.take_until(done, awaited or (done,))
        elif self.loop and self.loop_runner == get_ident() and not self.loop.is_running():
            loops.run_until(self.loop, done)
        else:
            done.wait()
        return done.result()

    async def wait(self, done: Pending, on_loop: bool) -> Any:
        """Wait without leaving this thread, since a function and its providers must share one."""
        return await done.in_task() if on_loop else self.block(done)

    def stop_runs(self, reason: BaseException) -> None:
        """Interrupt every run, except submitted requests that do not need the turn."""
        if not self.is_stopping:
            self.is_stopping = True
            # Newest first, so that no waiting run starts when an older one ends.
            for run in list(self.runs.copy())[::-1]:
                if not run.outcomes or run.place == "turn" or run.place == "main":
                    run.fail(reason)
                    run.interrupt_now()

    def must_finish(self) -> bool:
        """Tell whether ending the process now could lose data."""
        stopped = [run for run in self.runs.copy() if run.reason]
        is_spared = any(run.held_off_by or not run.cancellable for run in stopped)
        return is_spared or bool(files.being_rewritten(self.open_at_start))

    def close(self) -> None:
        for pool in self._pools.copy().values():
            pool.close()
        self.turns.close()
        self.timers.close()
        if self.loop_runner:
            loops.shared_loop.release()
