"""JSON records and a queue in Huey's storage, which is a SQLite file or Redis.

Huey's own serializer is not used. It is pickle, which would let anyone who can write to the store
run code.
"""

from __future__ import annotations

import json
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from huey.constants import EmptyData
from huey.storage import RedisStorage, SqliteStorage

from mcpkit.plugins._shared import JSON

Namespace = Literal["tasks", "unfinished", "expiries"]
T = TypeVar("T")

FORMAT = 1
#: How long an operation waits for a SQLite file that is locked.
LOCK_TIMEOUT_SECONDS = 15.0
_RETRY_SECONDS = 0.001

logger = logging.getLogger("mcpkit")


class NewerFormat(Exception):
    """Raised for a record that a later release of mcpkit wrote."""


#: The errors that reading a damaged or foreign record raises.
UNREADABLE = (NewerFormat, ValueError, KeyError, TypeError, AttributeError)


def log_outage(error: BaseException) -> None:
    logger.error("the task store is unavailable: %s", error)


def is_redis(location: str) -> bool:
    return location.startswith(("redis://", "rediss://", "unix://"))


def _encode(record: JSON) -> bytes:
    return json.dumps({"format": FORMAT, **record}, separators=(",", ":")).encode()


def decode(data: bytes) -> JSON:
    record: JSON = json.loads(bytes(data))
    if (version := record.pop("format")) > FORMAT:
        raise NewerFormat(f"This task is stored in a newer format ({version}); upgrade mcpkit.")
    return record


class Backend:
    """One server's part of a store. It connects on first use, and again after a fault."""

    def __init__(self, location: str, name: str) -> None:
        self._location, self._name = location, name
        self._storages: dict[Namespace, Any] = {}
        #: Held by the one thread that writes to a SQLite file, or waits for its lock.
        self._write_lock = threading.Lock()
        self._pool: Any = None
        #: The errors that mean the store is down.
        self.faults: tuple[type[Exception], ...] = (OSError, sqlite3.Error)
        #: When this process last met such an error, and when it last stored a record.
        self.failed_at = self.wrote_at = 0.0
        if is_redis(location):
            import redis

            self.faults += (redis.RedisError,)
            # The pool needs no limit, since each thread uses one connection at a time.
            self._pool = redis.ConnectionPool.from_url(
                location, socket_timeout=5, socket_connect_timeout=2, max_connections=2**31
            )

    def get(self, namespace: Namespace, key: str) -> JSON | None:
        data = self._read(namespace, lambda storage: storage.peek_data(key))
        return None if data is EmptyData else decode(data)

    def has(self, namespace: Namespace, key: str) -> bool:
        return bool(self._read(namespace, lambda storage: storage.has_data_for_key(key)))

    def items(self, namespace: Namespace) -> dict[str, bytes]:
        """Give all records undecoded, so that one bad record does not hide the others."""
        return dict(self._read(namespace, lambda storage: storage.result_items()))

    def put(self, namespace: Namespace, key: str, record: JSON) -> None:
        data = _encode(record)
        self._write(namespace, lambda storage: storage.put_data(key, data))
        self.wrote_at = time.time()

    def put_stamped(
        self,
        namespace: Namespace,
        key: str,
        record: JSON,
        *,
        if_empty: bool = False,
        timeout: float = LOCK_TIMEOUT_SECONDS,
    ) -> JSON | None:
        """Store a record with the time of the write as `at`, and return it.

        With `if_empty`, store nothing and return None if the key is taken.
        """
        head = _encode(record).removesuffix(b"}")  # encoded once, as a result may be large

        def attempt(storage: Any) -> JSON | None:
            now = time.time()
            data = b'%b,"at":%r}' % (head, now)
            if not if_empty:
                storage.put_data(key, data)
            elif not storage.put_if_empty(key, data):
                return None
            self.wrote_at = time.time()
            return {**record, "at": now}

        return self._write(namespace, attempt, timeout)

    def delete(self, namespace: Namespace, key: str) -> None:
        self._write(namespace, lambda storage: storage.delete_data(key))

    def enqueue(self, id: str) -> None:
        self._write("tasks", lambda storage: storage.enqueue(_encode({"run": id})))

    def dequeue(self) -> str | None:
        """Take the next id from the queue, if there is one. Redis waits up to a second for it."""
        return _id_in(self._write("tasks", lambda storage: storage.dequeue()))

    def enqueued(self) -> set[str | None]:
        return set(map(_id_in, self._read("tasks", lambda storage: storage.enqueued_items())))

    def _read(self, namespace: Namespace, operation: Callable[[Any], T]) -> T:
        """Run a read without the write lock, since SQLite can be read while a writer works."""
        if namespace not in self._storages:
            return self._write(namespace, operation)
        return self._retry(namespace, operation, time.monotonic() + LOCK_TIMEOUT_SECONDS)

    def _write(
        self,
        namespace: Namespace,
        operation: Callable[[Any], T],
        timeout: float = LOCK_TIMEOUT_SECONDS,
    ) -> T:
        deadline = time.monotonic() + timeout
        if self._pool:
            return self._retry(namespace, operation, deadline)
        if not self._write_lock.acquire(timeout=timeout):
            self.failed_at = time.time()
            raise sqlite3.OperationalError("database is locked")
        try:
            return self._retry(namespace, operation, deadline)
        finally:
            self._write_lock.release()

    def _retry(self, namespace: Namespace, operation: Callable[[Any], T], deadline: float) -> T:
        """Run an operation, and retry it until the deadline while SQLite is locked.

        SQLite's own busy timeout polls so seldom that a busy writer keeps others out for seconds.
        """
        while True:
            began = time.thread_time()
            try:
                return operation(self._storage(namespace))
            except self.faults as error:
                is_locked = isinstance(error, sqlite3.OperationalError) and "locked" in str(error)
                if not is_locked or time.monotonic() >= deadline:
                    self.failed_at = time.time()
                    raise
            # Sleep longer after a costly attempt, to leave the processor to the tools.
            time.sleep(_RETRY_SECONDS + 4 * (time.thread_time() - began))

    def _storage(self, namespace: Namespace) -> Any:
        if namespace not in self._storages:
            self._storages[namespace] = self._open(f"mcpkit.{self._name}.{namespace}")
        return self._storages[namespace]

    def _open(self, name: str) -> Any:
        if self._pool:
            return RedisStorage(name, connection_pool=self._pool, clean_name=False)
        path = Path(self._location).expanduser()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing a descriptor would drop this process's SQLite locks
            path.touch(mode=0o600)
        return SqliteStorage(name, filename=str(path), timeout=0)


def _id_in(message: bytes | None) -> str | None:
    with suppress(*UNREADABLE):
        return str(decode(message)["run"]) if message else None
    return None
