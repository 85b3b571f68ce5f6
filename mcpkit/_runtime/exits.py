"""Ending the process even if a function or thread is stuck, with all possible clean-up."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import threading
from contextlib import ExitStack, suppress
from functools import cache, partial
from time import monotonic, sleep

from mcpkit._base.log import WARNING, announce, flush_log
from mcpkit._runtime import files, interrupts
from mcpkit._runtime.executor import SECONDS_TO_FINISH
from mcpkit._runtime.lifecycle import SECONDS_TO_UNWIND, Runtime, left_running, serving
from mcpkit._runtime.pending import run_to_end

#: Hosts kill a server half a second after their signal, and nothing can be logged then.
_SECONDS_UNTIL_NOTICE = 0.4
_SECONDS_TO_CLOSE = 1.0

_exit_handlers_began = threading.Event()
#: Taken by the first call of `exit_soon`.
_deadline = threading.Lock()
_open_at_end: set[files.OpenFile] = set()


def exit_soon(status: int) -> None:
    """End the process in 3 s, unless data would be lost. A signal handler may call this."""
    if _deadline.acquire(blocking=False):
        _thread.start_new_thread(_enforce_deadline, (status,))


def _enforce_deadline(status: int) -> None:
    give_up_at, runtimes = monotonic() + SECONDS_TO_FINISH, list(serving.copy())
    sleep(_SECONDS_UNTIL_NOTICE)
    if names := _unfinished_work():
        announce(f"the stop is waiting for {names}; a host may cut that short", level=WARNING)

    def wait(seconds: float) -> None:
        """Sleep for `seconds` from the last moment at which data was in danger."""
        deadline = monotonic() + seconds
        while monotonic() < deadline:
            sleep(0.2)
            if monotonic() < give_up_at and any(r.executor.must_finish() for r in runtimes):
                deadline = monotonic() + seconds

    wait(SECONDS_TO_UNWIND - _SECONDS_UNTIL_NOTICE)
    for runtime in serving.copy():
        _thread.start_new_thread(_stop_from_here, (runtime,))
    wait(_SECONDS_TO_CLOSE)
    if not _exit_handlers_began.is_set():
        names = _unfinished_work() or "what the program does after serving"
        announce(f"the stop has cut short: {names}", level=WARNING)
        exit_now(status)


def _unfinished_work() -> str:
    return ", ".join(filter(None, (runtime.unfinished_work() for runtime in serving.copy())))


def _stop_from_here(runtime: Runtime) -> None:
    """Close the shared providers from this thread, as the main thread is still busy."""
    runtime.has_lost_turn = True
    run_to_end(runtime.stop(on_loop=False))


def exit_now(status: int, runs_handlers: bool = True) -> None:
    """End the process from this thread, without Python's own shutdown."""
    _exit_handlers_began.set()
    with suppress(RuntimeError):  # some versions start no thread once the script has ended
        _thread.start_new_thread(_exit_if_log_is_stuck, (status,))
    flush_log()
    atexit.unregister(_begin_exit)
    if runs_handlers:
        atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    os._exit(status)


def _exit_if_log_is_stuck(status: int) -> None:
    """End the process if the log is stuck: Python flushes it as it exits, and would wait there."""
    while flush_log():
        sleep(_SECONDS_TO_CLOSE)
    sleep(_SECONDS_TO_CLOSE)
    os._exit(status)


def exit_despite_threads(status: int) -> None:
    """Make sure that the process ends when its script does. Call this once serving is over."""
    atexit.unregister(_begin_exit)
    atexit.register(_begin_exit, status)  # the last to be registered is the first to run
    if _threads_left() or not flush_log():
        _open_at_end.update(files.open_now())
        _watch_exit(status)


def exit_at_end(status: int) -> None:
    """Make the process exit with this status, once its script has ended."""
    atexit.unregister(_begin_exit)
    atexit.register(_begin_exit, status, is_forced=True)


def _begin_exit(status: int, is_forced: bool = False) -> None:
    _exit_handlers_began.set()
    # What is still running may hold a lock that Python needs in order to shut down.
    if is_forced or any(not run.has_ended for run in left_running) or not flush_log():
        exit_now(status)


def _threads_left() -> list[str]:
    main = threading.main_thread()
    return [t.name for t in threading.enumerate() if not t.daemon and t is not main]


@cache
def _watch_exit(status: int) -> None:
    """Cut short Python's wait for other threads, which begins once the script has ended."""
    script_ended, handler, report = threading.Event(), ExitStack(), sys.unraisablehook

    def stop_waiting(_frame: object) -> None:
        if not _exit_handlers_began.is_set():
            sys.unraisablehook = id  # or Python would print this SystemExit
            raise SystemExit

    def on_script_end() -> None:
        handler.enter_context(interrupts.handled_by(stop_waiting))
        atexit.register(partial(setattr, sys, "unraisablehook", report))
        atexit.register(handler.close)
        atexit.register(_exit_handlers_began.set)
        script_ended.set()

    def watch() -> None:
        # Python flushes stderr before that wait, and hangs there if the log is stuck.
        while not script_ended.wait(_SECONDS_TO_CLOSE if not flush_log() else None):
            if threading.main_thread().ident not in sys._current_frames():
                exit_now(status)
        give_up_at = monotonic() + SECONDS_TO_FINISH
        while not _exit_handlers_began.wait(SECONDS_TO_UNWIND):
            if monotonic() > give_up_at or not files.being_rewritten(_open_at_end):
                names = ", ".join(_threads_left())
                announce(f"exiting without waiting for these threads: {names}", level=WARNING)
                flush_log()
                interrupts.send()
                if not _exit_handlers_began.wait(_SECONDS_TO_CLOSE):  # as on Windows
                    exit_now(status)
        _exit_if_log_is_stuck(status)

    threading._register_atexit(on_script_end)  # type: ignore[attr-defined]
    _thread.start_new_thread(watch, ())
