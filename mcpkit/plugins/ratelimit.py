"""A limit on how often each caller may ask for work, built on the library `limits`.

A caller's window opens with its first request, and a count is kept until that window ends. The
counts are in memory, or in Redis so that replicas share them. While Redis fails, each process
counts in its own memory: an outage neither stops the server nor lifts the limit.
"""

from __future__ import annotations

import asyncio
import hashlib
import ipaddress
import json
import logging
import math
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from mcpkit import CallNext, DefinitionError, ProtocolError, Request, Server, ToolError

try:
    from limits import RateLimitItem, parse_many
    from limits.storage import RedisStorage, Storage
    from limits.strategies import FixedWindowRateLimiter
except ImportError:
    raise DefinitionError("this needs the extra 'ratelimit': pip install limits redis") from None

__all__ = ["setup"]

T = TypeVar("T")

_LIMITED_METHODS = ("tools/call", "resources/read", "prompts/get", "completion/complete")
#: The same code as in HTTP. JSON-RPC leaves the codes outside -32768 to -32000 to applications.
_TOO_MANY_REQUESTS = 429
_MAX_KEYS = 50_000
_SECONDS_TO_ANSWER = 600
#: A request gives up once Redis has answered nobody for `_SECONDS_FOR_REDIS`, or once the request
#: has waited for `_SECONDS_IN_LINE` in all.
_SECONDS_FOR_REDIS = 1
_SECONDS_IN_LINE = 10
_SECONDS_BETWEEN_TRIES = 5
_REDIS_THREADS = 8

_logger = logging.getLogger("mcpkit")


def setup(server: Server, rate: str = "100/minute", store: str | None = None) -> None:
    """Limit the tool calls, reads, prompts and completions of each principal, else each address.

    Args:
        rate: Such as "100/minute" or "5/10 seconds". Several are joined by ";", and all apply.
        store: A Redis URL. Servers of one name and rate share their counts there. By default
            each process counts in its own memory.
    """
    rates = _parse_rates(rate)
    counts = _LocalCounts() if store is None else _SharedCounts(store)
    if isinstance(counts, _SharedCounts):
        server.lifespan(counts.close_at_shutdown)
    limit = [server.name, store is None, *map(str, rates)]

    @server.middleware(methods=_LIMITED_METHODS)
    async def limited(request: Request, call_next: CallNext) -> dict[str, Any]:
        caller = _digest(limit, _caller_of(request))
        counted = request.state.setdefault(__name__, set())
        # Count a request only once, or loading the same limit twice would halve a shared allowance.
        if caller in counted or request.is_review:
            return await call_next(request)
        counted.add(caller)

        # A client answers a question by repeating the request, and a refusal would lose the answer.
        # But a client can invent a `requestState`, so only one that we issued is free, and once.
        state = request.params.get("requestState")
        ticket = _digest(caller, request.method, state) if isinstance(state, str) else None
        if seconds := await counts.run(lambda storage: _admit(storage, rates, caller, ticket)):
            raise _refusal(request.method, seconds)
        result = await call_next(request)
        if result.get("resultType") == "input_required" and "requestState" in result:
            issued = _digest(caller, request.method, result["requestState"])
            await counts.run(lambda storage: storage.incr(issued, _SECONDS_TO_ANSWER))
        return result


def _parse_rates(text: str) -> list[RateLimitItem]:
    """Parse rates, shortest window first, so that what it refuses does not use up a longer one."""
    with suppress(ValueError):
        rates = set(parse_many(text))
        if not re.search(r"(?<!\d)0+(?!\d)", text):  # `limits` reads "5/0 hours" as "5/hour"
            return sorted(rates, key=lambda rate: (rate.get_expiry(), rate.amount, str(rate)))
    raise DefinitionError(
        f"cannot read the rate {text!r}; write numbers above 0 and second, minute, hour or day, "
        'as in "100/minute", "5/10 seconds" or "10/second;1000/day"'
    )


def _caller_of(request: Request) -> tuple[str, str | None]:
    if request.principal:
        return "subject", str(request.principal.subject)
    with suppress(ValueError):
        address = ipaddress.IPv6Address(request.address)
        # One IPv6 host may choose any address of its /64.
        network = ipaddress.IPv6Network((int(address), 64), strict=False)
        return "address", str(address.ipv4_mapped or network)
    return "address", request.address


def _digest(*parts: object) -> str:
    """Hash the parts into a key of fixed size. JSON keeps them apart, where joining would not."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _admit(storage: Storage, rates: list[RateLimitItem], caller: str, ticket: str | None) -> int:
    """Count a request. Return 0 if it may run, or else the seconds to wait."""
    # An issued ticket has a count of 1. Read before counting, so an invented ticket is not stored.
    if ticket and storage.get(ticket) == 1 and storage.incr(ticket, _SECONDS_TO_ANSWER) == 2:
        return 0
    limiter = FixedWindowRateLimiter(storage)
    if all(limiter.hit(rate, caller) for rate in rates):
        return 0
    seconds = 1
    for rate in rates:
        window = limiter.get_window_stats(rate, caller)
        if not window.remaining:
            left = window.reset_time - time.time() + 0.5  # Redis rounds to the nearest second
            seconds = max(seconds, min(math.ceil(left), rate.get_expiry()))
    return seconds


def _refusal(method: str, seconds: int) -> Exception:
    message = f"Rate limit reached. Try again in {seconds} second{'s' * (seconds != 1)}."
    if method == "tools/call":
        return ToolError(message)
    return ProtocolError(_TOO_MANY_REQUESTS, message, {"retryAfterSeconds": seconds})


class _BoundedMemory(Storage):
    """Counts for fixed windows, in memory. When full, it forgets the least recently used key.

    The `MemoryStorage` of `limits` has no bound, and starts a thread every 10 ms to scan all keys.
    """

    STORAGE_SCHEME = None
    base_exceptions = ()

    def __init__(self) -> None:
        super().__init__()
        #: Each key's count, and when its window ends.
        self._windows: OrderedDict[str, tuple[int, float]] = OrderedDict()

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        count = self.get(key)
        ends = self._windows[key][1] if count else time.monotonic() + expiry
        self._windows[key] = count + amount, ends
        self._windows.move_to_end(key)
        if len(self._windows) > _MAX_KEYS:
            self._windows.popitem(last=False)
        return count + amount

    def get(self, key: str) -> int:
        count, ends = self._windows.get(key, (0, 0))
        return count if time.monotonic() < ends else 0

    def get_expiry(self, key: str) -> float:
        return time.time() + self._windows.get(key, (0, 0))[1] - time.monotonic()

    def check(self) -> bool:
        return True

    def clear(self, key: str) -> None:
        self._windows.pop(key, None)

    def reset(self) -> None:
        self._windows.clear()


class _LocalCounts:
    """The counts of this process alone."""

    def __init__(self) -> None:
        self._memory = _BoundedMemory()
        self._lock = threading.Lock()  # one server can be served on several event loops

    async def run(self, step: Callable[[Storage], T]) -> T:
        with self._lock:
            return step(self._memory)


class _SharedCounts:
    """The counts in Redis, or this process's own while Redis fails.

    It has threads of its own. An async client would look up Redis's host name on asyncio's
    default executor, which tools can fill.
    """

    def __init__(self, url: str) -> None:
        self._redis, self._connections, self._place = _open_redis(url)
        self._fallback = _LocalCounts()
        self._threads: ThreadPoolExecutor | None = None
        #: While Redis is failing, when to try it again.
        self._next_try: float | None = None
        self._answered_at = float("-inf")

    def close_at_shutdown(self) -> Iterator[None]:
        yield
        threads, self._threads = self._threads, None
        if threads:
            threads.shutdown(wait=False)
        self._connections.disconnect(inuse_connections=False)

    async def run(self, step: Callable[[Storage], T]) -> T:
        was_failing = self._next_try is not None
        if self._next_try is not None:
            if time.monotonic() < self._next_try:
                return await self._fallback.run(step)
            self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES  # only this request tries
        try:
            result = await self._run_in_thread(step)
        except Exception as error:
            self._note_failure(error)
            return await self._fallback.run(step)
        if was_failing:
            self._next_try = None
            _logger.warning("ratelimit: Redis at %s answers again", self._place)
        return result

    async def _run_in_thread(self, step: Callable[[Storage], T]) -> T:
        """Run a step against Redis in a thread, and time out if Redis has gone silent.

        Waiting behind other requests does not count as an outage. If it did, a burst would earn a
        second allowance from the local counts.
        """

        def ask() -> T:
            answer = step(self._redis)
            self._answered_at = time.monotonic()
            return answer

        self._threads = self._threads or ThreadPoolExecutor(_REDIS_THREADS, "mcpkit-ratelimit")
        began, job = time.monotonic(), self._threads.submit(ask)
        waiting = asyncio.wrap_future(job)
        try:
            while not job.done():  # not `waiting`, which lags if the event loop was held up
                silent_at = max(began, self._answered_at) + _SECONDS_FOR_REDIS
                left = min(silent_at, began + _SECONDS_IN_LINE) - time.monotonic()
                if left <= 0:
                    raise TimeoutError
                await asyncio.wait([waiting], timeout=left)
            return await waiting
        finally:
            waiting.cancel()

    def _note_failure(self, error: Exception) -> None:
        is_news = self._next_try is None
        self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
        if is_news:
            # Leave out the error's text, since Redis may quote a command that held the password.
            _logger.error(
                "ratelimit: Redis at %s failed (%s); this process counts alone until it answers",
                self._place,
                type(error).__name__,
            )


def _open_redis(url: str) -> tuple[Storage, Any, str]:
    """Return the storage, its connection pool and its name for the log, without connecting."""
    try:
        from redis import ConnectionPool
    except ImportError:
        raise DefinitionError("store needs the extra 'ratelimit': pip install redis") from None
    with suppress(Exception):  # the exception's text may quote a part of the password
        parts = urlsplit(url)
        place = parts.path if parts.scheme == "unix" else parts.netloc.rpartition("@")[2]
        # A bare "/", "?" or "#" in a password cuts the URL there, and leaves the "@" behind it.
        is_cut = parts.fragment or "@" in parts.query
        if place and not is_cut and (parts.scheme == "unix" or re.fullmatch(r"/?\d*", parts.path)):
            pool = ConnectionPool.from_url(
                url, socket_timeout=_SECONDS_FOR_REDIS, socket_connect_timeout=_SECONDS_FOR_REDIS
            )
            pool.connection_class(**pool.connection_kwargs)  # refuses an unknown option
            return RedisStorage(url, pool, key_prefix="mcpkit.ratelimit"), pool, place
    raise DefinitionError(
        "store must be a Redis URL: redis://:PASSWORD@HOST:6379/0, rediss://... or unix:///PATH, "
        "with the password percent-encoded; leave it out to count in memory"
    )
