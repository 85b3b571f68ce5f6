"""Reading lines from stdin for the service, and writing its replies to stdout.

Replies are written by whichever thread has them, except the reader thread. The reader never writes,
and never runs or waits for a function, so that a ping, a cancellation and the end of the input are
always heard.
"""

from __future__ import annotations

import os
import stat
import threading
from _queue import SimpleQueue
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from time import monotonic
from typing import Any

from mcpkit._base.errors import ProtocolError
from mcpkit._base.log import announce, log
from mcpkit._features.service import Service
from mcpkit._protocol.dispatch import parse, refuse
from mcpkit._protocol.exchange import Channel
from mcpkit._protocol.jsonrpc import Unreadable, count_requests, too_large
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._protocol.session import Session
from mcpkit._runtime.executor import SECONDS_TO_RETURN
from mcpkit._runtime.lifecycle import SHUTTING_DOWN
from mcpkit._runtime.pending import Pending, drive
from mcpkit._runtime.threads import Job, spawn

#: Once the host has left, the remaining calls are interrupted if none finishes for this many
#: seconds.
PATIENCE = 30.0
#: Seconds for calls to finish after a signal. Hosts kill a server half a second after signalling.
SECONDS_AFTER_SIGNAL = 0.3
_SECONDS_FOR_LAST_REPLIES = _SECONDS_BETWEEN_CHECKS = 0.5
_UNFINISHED = "The input ended, and this request did not finish"

_CHUNK = 1 << 16
_KEPT_OF_OVERSIZED = 512
#: White space, and the byte order marks and end-of-file marks that saved files bring.
_BLANK = b" \t\r\0\xef\xbb\xbf\x1a"
#: A longer line is written piece by piece, so that sending it needs no copy of it.
_SLICE = 1 << 20
#: Beyond these limits, a sender writes the waiting lines itself, and so waits for a slow host.
_MAX_WAITING_LINES = 256
_MAX_WAITING_LENGTH = 4096


class StdioTransport(Channel):
    """The channel to a stdio server's one client. `closed` is settled when all work is done.

    `on_giving_up` is called if a call had to be interrupted after the host left.
    """

    stays_open = True

    def __init__(
        self, service: Service, runtime: ServerRuntime, wire: Wire, on_giving_up: Job = bool
    ) -> None:
        self.runtime, self.admission = runtime, runtime.admission
        self.closed = Pending()
        self._service, self._wire, self._on_giving_up = service, wire, on_giving_up
        self._session, self._timers = Session(), runtime.executor.timers
        wire.on_write = service.trace.line_writer() if service.trace else None
        self._outbox = Outbox(wire, self.admission.release, on_broken=self.close)
        #: The context variables of whoever started the server, which the server's functions see.
        self._variables = copy_context()
        self._reader: int | None = None
        self._closing = threading.Lock()
        self._deadline = float("inf")
        self._cancel_check: Job = bool

    # Writing

    def queue(self, text: str) -> None:
        self._outbox.put(text, is_reply=False)

    def flush(self) -> None:
        if threading.get_ident() == self._reader or self._closing.locked():
            self._outbox.flush_later()
        else:
            self._outbox.flush(more_may_follow=self.admission.load > 2)

    def finish(self, reply: str | None, error: ProtocolError | None = None) -> None:
        if reply is None:
            self.admission.release()
        else:
            self._outbox.put(reply, is_reply=True)  # the outbox releases its count once written
            self.flush()

    # Reading

    def start_reading(self) -> None:
        if os.isatty(self._wire.source):
            announce("waiting for JSON-RPC on stdin, a message a line (Ctrl-C ends it)")
        spawn(lambda: self._variables.run(self._read), "reader")
        self._check_output_later()

    def _read(self) -> None:
        wire, limit = self._wire, self._service.settings.max_message_bytes
        self._reader = threading.get_ident()
        with wire.turn_to_read:
            while not self._closing.locked() and (line := wire.read_line(limit)) is not None:
                try:
                    self._receive(line)
                except Exception as error:
                    log("a message was lost", error)
                del line
        self._reader = None
        self.close()

    def _receive(self, line: bytes | Oversized) -> None:
        settings = self._service.settings
        if trace := self._service.trace:
            trace.add("in", line.head if isinstance(line, Oversized) else line)
        try:
            if isinstance(line, Oversized):
                raise too_large(settings.max_message_bytes, line.head, line.tail)
            message = parse(line, settings.max_depth)
        except Unreadable as error:
            message = error
        if not self._admit(message):
            self._wire.put_back(line)
        elif isinstance(message, Unreadable):
            refuse(message, self._session, self)
        else:
            self._service.receive(message, self._session, self)

    def _admit(self, message: Any) -> bool:
        """Wait for room, and count the message. Give False if the server has stopped meanwhile."""
        admission, is_closing = self.admission, self._closing.locked
        if type(message) is list or not admission.admit():
            is_ping = type(message) is dict and message.get("method") == "ping"
            requests = 0 if is_ping else min(count_requests(message), admission.limit)
            has_room = partial(admission.has_room, requests)
            fits = has_room if requests else admission.has_room_for_control_message
            while not admission.wait_until(lambda: is_closing() or fits(), PATIENCE):
                if self._wire.input_has_ended() and not self._outbox.is_writing:
                    self._session.abandon(_UNFINISHED)
            admission.hold()
        if is_closing():  # checked after counting, so that a stop either waits for it or is seen
            admission.release()
            return False
        return True

    # Ending

    def _check_output_later(self) -> None:
        def check() -> None:
            if self._wire.output_is_closed():
                self.close()
            elif not self._closing.locked():
                self._check_output_later()

        self._cancel_check = self._timers.call_later(_SECONDS_BETWEEN_CHECKS, check)

    def close(self, within: float = float("inf")) -> Pending:
        """Stop reading, let the calls finish, and interrupt those that take too long."""
        self._deadline = min(self._deadline, monotonic() + within)
        if self._closing.acquire(blocking=False):
            drive(self._close())
        return self.closed

    async def _close(self) -> None:
        admission, session = self.admission, self._session
        try:
            self._cancel_check()
            admission.wake()
            session.on_end_of_input()
            self.runtime.withdraw_questions()
            while (held := admission.held) and monotonic() < self._deadline:
                await self._timers.until(partial(self._has_changed, held), PATIENCE)
                if not (self._has_changed(held) or self._outbox.is_writing):
                    self._on_giving_up()
                    session.abandon(_UNFINISHED)
                    break
            await self._timers.until(self._cancelled_have_returned, SECONDS_TO_RETURN)
            self._service.changes.stop_listening(session)
            session.abandon(SHUTTING_DOWN)
            self.runtime.interrupt()
            await self._timers.until(self._has_written_all, _SECONDS_FOR_LAST_REPLIES)
        finally:
            self._outbox.close()
            self.closed.settle()

    def _has_written_all(self) -> bool:
        """Tell whether every reply is out, also one that a thread has yet to put in the outbox."""
        return not self.admission.held and self._outbox.is_empty

    def _cancelled_have_returned(self) -> bool:
        is_any_left = any(run.reason for run in self.runtime.executor.runs.copy())
        return not is_any_left or monotonic() >= self._deadline

    def _has_changed(self, held: int) -> bool:
        return self.admission.held != held or monotonic() >= self._deadline


class Oversized:
    """The two ends of a line that was too long to keep, where the request's id may be found."""

    def __init__(self, head: bytes, tail: bytes) -> None:
        self.head, self.tail = head, tail


class Wire:
    """The process's real input and output. It outlasts any one server that uses it."""

    def __init__(self, source: int, sink: int) -> None:
        self.source, self.sink = source, sink
        #: Held by the server that reads. A blocked read cannot be cancelled, so the reader of a
        #: stopped server keeps the lock until a line comes, and then puts that line back.
        self.turn_to_read = threading.Lock()
        self._lines: deque[bytes | Oversized] = deque()
        self._partial = bytearray()
        self._skipped: Oversized | None = None
        self._has_ended = False
        #: Called with all the data that is written, for a trace.
        self.on_write: Callable[[bytes], object] | None = None

    def read_line(self, limit: int) -> bytes | Oversized | None:
        """Return the next line that is not blank, or None at the end of the input."""
        while not self._lines:
            if self._has_ended:
                return None
            try:
                chunk = os.read(self.source, _CHUNK)
            except OSError:  # Windows reports a closed pipe as an error
                chunk = b""
            self._has_ended = not chunk
            *complete, rest = (chunk or b"\n").split(b"\n")
            for piece in complete:
                line = (
                    self._end_line(piece, limit) if self._partial or len(piece) > limit else piece
                )
                if not isinstance(line, bytes) or len(line) > 200 or line.strip(_BLANK):
                    self._lines.append(line)
            if rest:
                self._extend_line(rest, limit)
        return self._lines.popleft()

    def put_back(self, line: bytes | Oversized) -> None:
        self._lines.appendleft(line)

    def _extend_line(self, piece: bytes, limit: int) -> None:
        if not self._skipped and len(self._partial) + len(piece) <= limit:
            self._partial += piece
            return
        if not self._skipped:
            head = (self._partial[:_KEPT_OF_OVERSIZED] + piece)[:_KEPT_OF_OVERSIZED]
            self._skipped = Oversized(bytes(head), b"")
        self._partial = (self._partial[-_KEPT_OF_OVERSIZED:] + piece)[-_KEPT_OF_OVERSIZED:]

    def _end_line(self, piece: bytes, limit: int) -> bytes | Oversized:
        self._extend_line(piece, limit)
        line = bytes(self._partial)
        skipped, self._skipped, self._partial = self._skipped, None, bytearray()
        return Oversized(skipped.head, line) if skipped else line

    def write(self, data: bytes) -> None:
        if self.on_write:
            self.on_write(data)
        written = os.write(self.sink, data)
        while written < len(data):
            written += os.write(self.sink, memoryview(data)[written:])

    def input_has_ended(self) -> bool:
        """Tell whether no more input can arrive, though some may still be unread."""
        return stat.S_ISREG(os.fstat(self.source).st_mode) or _is_hung_up(self.source)

    def output_is_closed(self) -> bool:
        return _is_hung_up(self.sink)


class Outbox:
    """Lines on their way to the wire, from any thread, in order.

    A write releases the GIL to another thread, which costs more than a small call. So in a burst,
    short lines are left to a writer thread, which writes them together.
    """

    def __init__(self, wire: Wire, on_replied: Callable[[int], object], on_broken: Job) -> None:
        self._wire, self._on_replied, self._on_broken = wire, on_replied, on_broken
        #: A None follows each line that is a reply.
        self._lines: deque[str | None] = deque()
        self._writing = threading.Lock()
        self._is_due = self._has_long_line = False
        #: True when there is something to write, and False when the writer is to end.
        self._orders: SimpleQueue[bool] = SimpleQueue()
        spawn(self._write_when_due, "writer")

    @property
    def is_empty(self) -> bool:
        return not (self._lines or self._writing.locked())

    @property
    def is_writing(self) -> bool:
        return self._writing.locked()

    def put(self, text: str, is_reply: bool) -> None:
        self._lines.extend((text, None) if is_reply else (text,))
        if len(text) > _MAX_WAITING_LENGTH:
            self._has_long_line = True

    def flush(self, more_may_follow: bool) -> None:
        """Write the lines now or soon. If the host does not read, block rather than fill memory."""
        if self._has_long_line or len(self._lines) > _MAX_WAITING_LINES:
            self.write()
        elif more_may_follow or self._writing.locked():
            self.flush_later()
        else:
            self.write()

    def flush_later(self) -> None:
        """Leave the writing to the writer. This never blocks."""
        if not self._is_due:
            self._is_due = True
            self._orders.put(True)

    def close(self) -> None:
        self._orders.put(False)

    def _write_when_due(self) -> None:
        while self._orders.get():
            self._is_due = False
            self.write()

    def write(self) -> None:
        lines, text, replies = self._lines, "", 0
        try:
            with self._writing:
                self._has_long_line = False
                for _ in range(len(lines)):
                    line = lines.popleft()
                    if line is None:
                        replies += 1
                    elif len(line) <= _SLICE:
                        text += line + "\n"
                    else:
                        self._wire.write(text.encode())
                        for start in range(0, len(line), _SLICE):
                            self._wire.write(line[start : start + _SLICE].encode())
                        text = "\n"
                if text:
                    self._wire.write(text.encode())
        except OSError:
            self._on_broken()
        finally:
            if replies:
                self._on_replied(replies)


def _is_hung_up(descriptor: int) -> bool:
    import select

    if not hasattr(select, "poll"):  # Windows: the next read or write will tell
        return False
    poll = select.poll()
    poll.register(descriptor, 0)
    return any(events & (select.POLLHUP | select.POLLERR) for _, events in poll.poll(0))
