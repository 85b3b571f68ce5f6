"""Finding and flushing the files open for writing, which a stop or an interrupt could damage."""

from __future__ import annotations

import atexit
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, starmap
from typing import Any

_DESCRIPTORS_AT_START = range(64)

#: An open file, by its descriptor and its inode.
OpenFile = tuple[int, int]

_has_served = False


def open_now() -> set[OpenFile]:
    """List the files that are open at a start, such as a log, for `being_rewritten` to overlook."""
    global _has_served
    _has_served = True
    return set(filter(None, map(_stored_file, _DESCRIPTORS_AT_START)))


def being_rewritten(open_at_start: set[OpenFile]) -> str:
    """Name a file that the process has open to write, and not to append, if there is one.

    Python's file objects are found by searching the heap, so a normal call pays nothing. A C
    library's files are found by descriptor, except read-write ones, which a database keeps open.
    """
    writers: dict[int, io.FileIO | None] = dict.fromkeys(_write_only_descriptors())
    temporary = set()
    wrapper = getattr(sys.modules.get("tempfile"), "_TemporaryFileWrapper", None)
    for found in _instances_of(io.FileIO, wrapper):
        with suppress(ValueError, AttributeError):  # the file is closed, or not yet open
            if type(found) is wrapper:
                temporary.add(found.file.fileno())
            elif found.writable() and "a" not in found.mode:
                writers[found.fileno()] = found
    for descriptor, writer in writers.items():
        file = None if descriptor in temporary else _stored_file(descriptor)
        if file and (file not in open_at_start or (writer and "+" in writer.mode)):
            name = getattr(writer, "name", descriptor)
            return "a file" if isinstance(name, int) else repr(name)
    return ""


@atexit.register  # at import, so that it runs after the author's handlers
def _flush_all() -> None:
    """Flush open files. Python does so by freeing them, which it may skip if threads are left."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for found in _instances_of(*kinds) if _has_served else ():
        with suppress(Exception):
            if found.fileno() > 2 and _stored_file(found.fileno()):  # a pipe could block
                found.flush()


def _instances_of(*kinds: type | None) -> list[Any]:
    """Find all objects of these types within one call into C, so that no other thread runs.

    A thread that ran meanwhile could fail in `tuple(generator)`, as Python cannot resize a tuple
    that our list of all objects refers to.
    """
    import gc

    heap: list[Any] = []
    fill: Iterator[Any] = filter(None, map(heap.extend, starmap(gc.get_objects, [()])))
    is_wanted = map(set(map(id, filter(None, kinds))).__contains__, map(id, map(type, heap)))
    return list(chain(fill, compress(heap, is_wanted), iter(heap.clear, None)))


def _stored_file(descriptor: int) -> OpenFile | None:
    """Identify a regular file. A pipe, a socket or an unnamed temporary file gives None."""
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    is_stored = stat.S_ISREG(status.st_mode) and status.st_nlink
    return (descriptor, status.st_ino) if is_stored else None


def _write_only_descriptors() -> Iterator[int]:
    if sys.platform != "win32":
        import fcntl

        for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
            with suppress(OSError):  # the descriptor of the listing itself is closed by now
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
                if flags & os.O_WRONLY and not flags & os.O_APPEND:
                    yield descriptor
