"""Interrupting a function on the main thread as Ctrl-C does, when safe, and rolling back after.

Another thread sends the main thread a signal. Python runs the handler between two steps of
whatever that thread is doing, and wakes it from a sleep or a wait to do so. The handler looks at
the stack, and raises `Interrupted` only in the user's own function.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType, TracebackType
from typing import Any

#: Few programs use SIGURG, and a late SIGURG is ignored. Windows wakes a sleep only for Ctrl-C.
_SIGNAL = signal.SIGINT if sys.platform == "win32" else signal.SIGURG
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PLUGINS_FOLDER = f"{_OUR_FOLDER}plugins{os.sep}"

_sending = threading.Lock()
_handlers = 0
_is_sent = False


class Interrupted(KeyboardInterrupt):
    """The call was cancelled, has timed out, or its server is stopping."""


@contextmanager
def handled_by(handler: Callable[[FrameType], None]) -> Iterator[None]:
    """Have `send` call `handler` on the main thread, with the frame that is running there."""
    global _handlers

    def on_signal(number: int, frame: Any) -> None:
        global _is_sent
        was_sent, _is_sent = _is_sent, False
        if was_sent:
            handler(frame)
        elif callable(previous):
            previous(number, frame)

    previous = signal.getsignal(_SIGNAL)
    signal.signal(_SIGNAL, on_signal)
    _handlers += 1
    try:
        yield
    finally:
        with _sending:
            _handlers -= 1
        signal.signal(_SIGNAL, signal.SIG_DFL if previous is None else previous)


def send() -> None:
    """Signal the main thread, if it has a handler. A signal may be missed, so callers repeat it."""
    global _is_sent
    with _sending:
        # On Windows, a second signal could be taken for a real Ctrl-C.
        if _handlers and not (_is_sent and sys.platform == "win32"):
            _is_sent = True
            if sys.platform == "win32":
                signal.raise_signal(_SIGNAL)
            else:
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)


def frames_above(frame: FrameType | None, bottom: CodeType) -> Iterator[FrameType]:
    """Yield a stack's frames from the top, stopping before the first frame that runs `bottom`."""
    while frame and frame.f_code is not bottom:
        yield frame
        frame = frame.f_back


def is_users_code(frame: FrameType, caller: CodeType) -> bool:
    """Tell whether `frame` runs in a function that `caller` has called, and in none of ours."""
    files = [each.f_code.co_filename for each in frames_above(frame, caller)]
    return bool(files) and not any(
        file.startswith(_OUR_FOLDER) and not file.startswith(_PLUGINS_FOLDER) for file in files
    )


def is_importing(frames: list[FrameType]) -> bool:
    return any(frame.f_code.co_filename.startswith("<frozen importlib") for frame in frames)


def skip_wait_for_child(frames: list[FrameType]) -> None:
    """Make `subprocess.run` kill its child at once, not wait for the child to act on Ctrl-C."""
    for frame in frames:
        if frame.f_globals.get("__name__") == "subprocess":
            process = frame.f_locals.get("self")
            if hasattr(process, "_sigint_wait_secs"):
                process._sigint_wait_secs = 0  # type: ignore[union-attr]


def roll_back(trace: TracebackType | None) -> None:
    """Roll back what interrupted code was about to commit, on connections that outlive the call.

    The connections are looked for in that code's globals and the tool's arguments. Without a
    rollback, the next call would commit half of the interrupted work.
    """
    frames = []
    while trace := trace and trace.tb_next:
        frames.append(trace.tb_frame)
    if not any("commit" in frame.f_code.co_names for frame in frames):
        return
    code, local = frames[0].f_code, frames[0].f_locals
    given = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] + code.co_freevars
    values = [frame.f_globals.get(name) for frame in frames for name in frame.f_code.co_names]
    for value in (*values, *map(local.get, given)):
        if all(hasattr(type(value), name) for name in ("cursor", "commit", "rollback")):
            with suppress(Exception):  # the connection is closed, or has no transaction
                value.rollback()  # type: ignore[union-attr]
