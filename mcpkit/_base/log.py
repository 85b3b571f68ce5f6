"""mcpkit's own messages. They go to the logger `mcpkit`, or to stderr if nothing handles that.

A handler can block for ever, for example on a stderr that nobody reads. So records wait in a
bounded queue, and handlers run on a thread of their own. `logging` is slow to import, so it is not
imported until there is a message.
"""

from __future__ import annotations

import atexit
import io
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import Context, copy_context
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Handler, Logger, LogRecord

DEBUG, INFO, WARNING, ERROR = 10, 20, 30, 40
LOGGER, ACCESS_LOGGER = "mcpkit", "mcpkit.access"

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SECONDS_UNTIL_STUCK = 1
_SECONDS_TO_LINGER = 0.5
_MAX_BACKLOG = 1024


def log(message: str, error: BaseException | None = None) -> None:
    """Log a warning or, with the exception that caused it, an error."""
    logger, level = _logger(LOGGER), WARNING if error is None else ERROR
    # `dictConfig` and `fileConfig` disable existing loggers as a side effect. A disabled logger's
    # records go to stderr instead.
    if logger.isEnabledFor(level) or (logger.disabled and level >= logger.level):
        log_record(logger, _record(logger, level, message, error))


def log_debug(message: str) -> None:
    if (logger := _logger(LOGGER)).isEnabledFor(DEBUG):
        log_record(logger, _record(logger, DEBUG, message, None))


def announce(message: str, error: BaseException | None = None, level: int = INFO) -> None:
    """Log a message about starting or stopping, and make sure that it also shows on stderr."""
    logger = _logger(LOGGER)
    if level >= logger.level:
        log_record(logger, _record(logger, level, message, error), on_stderr=True)


def wants_access_log() -> bool:
    """Tell whether the access log is on. Its logger needs its own level, as `--access-log` sets."""
    root = getattr(sys.modules.get("logging"), "root", None)
    logger = root and root.manager.loggerDict.get(ACCESS_LOGGER)
    return 0 < getattr(logger, "level", 0) <= INFO


def log_access(line: str, fields: dict[str, object]) -> None:
    """Log a request. `fields` become attributes of the record, for a formatter that writes JSON."""
    logger = _logger(ACCESS_LOGGER)
    if logger.isEnabledFor(INFO):
        record = _record(logger, INFO, line, None)
        vars(record).update(fields)
        log_record(logger, record)


def log_record(logger: Logger, record: LogRecord, on_stderr: bool = False) -> None:
    """Queue a record for a logger's handlers. If the queue is full, wait unless they are stuck."""
    # The sender's context variables go along, as filters look there for a request or trace id.
    _writer.put((logger, record, on_stderr, copy_context()))


def flush_log() -> bool:
    """Wait until every queued record is written. Return False if a handler is stuck."""
    return _writer.flush()


def print_at_once() -> None:
    """Stop Python from holding back what is printed to a file or a pipe, as in a container."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
        with suppress(OSError):  # `reconfigure` ends with a seek, if stdout began as a file
            sys.stdout.reconfigure(errors="backslashreplace")


def _logger(name: str) -> Logger:
    import logging

    return logging.getLogger(name)


def _record(logger: Logger, level: int, message: str, error: BaseException | None) -> LogRecord:
    exc_info = None
    if error is not None:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FOLDER):
            frames = frames.tb_next  # start the traceback at the user's code
        exc_info = (type(error), error, frames or error.__traceback__)
    sender = sys._getframe(2)
    file, function = sender.f_code.co_filename, sender.f_code.co_name
    line = sender.f_lineno
    return logger.makeRecord(logger.name, level, file, line, message, (), exc_info, function)


def _traceback_text(record: LogRecord) -> str | None:
    import logging

    if record.exc_info and not record.exc_text:
        return logging.Formatter().formatException(record.exc_info)
    return record.exc_text


def _handlers_of(logger: Logger | None) -> Iterator[Handler]:
    while logger:
        yield from logger.handlers
        logger = logger.parent if logger.propagate else None


def _emit(logger: Logger, record: LogRecord, on_stderr: bool) -> None:
    handlers = list(_handlers_of(logger))
    if getattr(secrets := sys.modules.get("mcpkit._base.secrets"), "declared", None):
        _hide(record, secrets.hide_secrets)  # type: ignore[union-attr]
    if handlers and not logger.disabled and (not on_stderr or logger.isEnabledFor(record.levelno)):
        # Half a surrogate pair, as a client may send, would make a handler lose the record.
        record.msg = _encodable(record.msg) if isinstance(record.msg, str) else record.msg
        if (text := _traceback_text(record)) and _encodable(text) != text:
            record.exc_text = _encodable(text)
        with suppress(Exception):  # if a filter or a handler raises, write to stderr instead
            logger.handle(record)
            shown = (h.level <= record.levelno and _is_on_stderr(h) for h in handlers)
            if not on_stderr or any(shown):
                return
    elif not logger.filter(record):
        return
    sender = ACCESS_LOGGER if record.name == ACCESS_LOGGER else LOGGER
    lines = filter(None, (f"{sender}: {record.getMessage()}", _traceback_text(record)))
    sys.stderr.write("\n".join(lines) + "\n")
    sys.stderr.flush()


def _hide(record: LogRecord, hide_secrets: Callable[[str], str]) -> None:
    if (text := _traceback_text(record)) and (shown := hide_secrets(text)) != text:
        record.exc_info, record.exc_text = None, shown
    record.msg, record.args = hide_secrets(record.getMessage()), ()


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _is_on_stderr(handler: Handler) -> bool:
    return getattr(handler, "stream", None) is sys.stderr


class _Writer:
    """A queue of records, emitted in order by a thread that lives only while there are some."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start afresh: a forked child has neither the parent's thread nor use for its backlog."""
        #: A record stays in the backlog until it has been emitted.
        self._backlog: deque[tuple[Logger, LogRecord, bool, Context]] = deque()
        self._changed = threading.Condition()
        self._has_thread = False
        self._dropped, self._last_progress = 0, 0.0

    def put(self, entry: tuple[Logger, LogRecord, bool, Context]) -> None:
        with self._changed:
            if not self._wait_for_backlog_below(_MAX_BACKLOG):
                self._dropped += 1
                return
            if not self._backlog:
                self._last_progress = monotonic()
            self._backlog.append(entry)
            self._changed.notify_all()
            if not self._has_thread:
                # The record stays queued, and the next `put` tries again.
                with suppress(RuntimeError):
                    threading.Thread(target=self._drain, name="mcpkit-log", daemon=True).start()
                    self._has_thread = True

    def flush(self) -> bool:
        with self._changed:
            return self._wait_for_backlog_below(1)

    def _wait_for_backlog_below(self, size: int) -> bool:
        while len(self._backlog) >= size:
            patience = self._last_progress + _SECONDS_UNTIL_STUCK - monotonic()
            if patience <= 0:
                return False
            self._changed.wait(patience)
        return True

    def _drain(self) -> None:
        while self._wait_for_record():
            with suppress(BaseException):  # stderr may be closed or absent; a handler may fail
                self._backlog[0][3].run(_emit, *self._backlog[0][:3])
            with self._changed:
                self._backlog.popleft()
                self._last_progress = monotonic()
                if self._dropped and not self._backlog:
                    dropped, self._dropped = self._dropped, 0
                    log(f"{dropped} messages were dropped, as the log could not keep up")
                self._changed.notify_all()

    def _wait_for_record(self) -> bool:
        with self._changed:
            self._has_thread = bool(
                self._changed.wait_for(lambda: self._backlog, _SECONDS_TO_LINGER)
            )
            return self._has_thread


_writer = _Writer()
atexit.register(flush_log)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_writer.reset)
