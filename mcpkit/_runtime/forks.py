"""Helpers for a forked child, which has a copy of the server's state and must not act on it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import NoReturn

#: Rises in each forked child. Code that finds it changed has been copied into one.
generation = 0


def end_child(error: BaseException | None) -> NoReturn:
    """End a child that has left the function which forked it, as a script would end."""
    status = error.code if isinstance(error, SystemExit) else int(error is not None)
    with suppress(Exception):
        if error is not None and not isinstance(error, SystemExit):
            sys.excepthook(type(error), error, error.__traceback__)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status if isinstance(status, int) else int(status is not None))


def disown(descriptor: int) -> None:
    """Let go of a pipe or socket, so that its other end sees when the parent closes it."""
    with suppress(OSError):
        nothing = os.open(os.devnull, os.O_RDWR)
        try:
            os.dup2(nothing, descriptor, inheritable=False)  # the number stays taken
        finally:
            os.close(nothing)


def _count() -> None:
    global generation
    generation += 1


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_count)
