"""ASGI helpers: reading a request, sending a response or refusal, and timing out each wait."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from mcpkit._base.errors import INVALID_REQUEST, ProtocolError
from mcpkit._protocol.jsonrpc import error_text
from mcpkit._runtime.loops import running_task

#: How long a client may go without sending more of its request, or reading more of its reply.
SILENCE_SECONDS = 20.0
#: A deadline is counted in ticks, so that time when the loop was blocked is not held against a
#: client.
TICKS = 5
MAX_HEAD_BYTES = 1 << 16
HEAD_TOO_LARGE = f"The request's URL and headers are larger than {MAX_HEAD_BYTES} bytes"
_SLICE = 1 << 16

T = TypeVar("T")
Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]


class Refusal(Exception):
    """An HTTP error, raised before any request has reached the dispatcher."""

    #: Who was refused, for the access log, once that is known.
    subject: str | None = None

    def __init__(
        self,
        status: int,
        error: str | ProtocolError,
        headers: Mapping[str, str] | None = None,
        id: Any = None,
    ) -> None:
        self.status, self.headers = status, headers or {}
        error = ProtocolError(INVALID_REQUEST, error) if isinstance(error, str) else error
        self.reason, self.body = error.message, error_text(id, error, null_id=False)


class Disconnected(OSError):
    """The client left. Some ASGI servers report that with an `OSError` of their own."""


class Silent(Disconnected):
    """The client has sent nothing, or read nothing, for too long."""


async def unless_silent(waiting: Awaitable[T], seconds: float) -> T:
    loop, task, ticks_left = asyncio.get_running_loop(), running_task(), TICKS
    timer: asyncio.TimerHandle

    def tick() -> None:
        nonlocal timer, ticks_left
        ticks_left -= 1
        if ticks_left:
            timer = loop.call_later(seconds / TICKS, tick)
        else:
            task.cancel()

    timer = loop.call_later(seconds / TICKS, tick)
    try:
        return await waiting
    except asyncio.CancelledError:
        if ticks_left or (sys.version_info >= (3, 11) and task.uncancel()):
            raise
        raise Silent from None
    finally:
        timer.cancel()


def path_below_mount(scope: Event) -> str:
    """Return the request's path below the app's mount point.

    `root_path` may hold both a proxy's prefix and a mount point, and `path` repeats some of that.
    """
    path, parts = scope["path"], scope.get("root_path", "").rstrip("/").split("/")
    for first in range(1, len(parts)):
        repeated = "/" + "/".join(parts[first:])
        if path == repeated or path.startswith(f"{repeated}/"):
            return str(path.removeprefix(repeated))
    return str(path)


def head_size(scope: Event) -> int:
    lines = sum(len(name) + len(value) + len(": \r\n") for name, value in scope["headers"])
    return lines + len(scope["path"]) + len(scope.get("query_string", b""))


def read_headers(scope: Event) -> dict[str, str]:
    """Decode the headers. Join repeated headers as HTTP says, so that none hides behind another."""
    values: dict[str, list[str]] = {}
    for name, value in scope["headers"]:
        text = value.decode("latin-1").strip(" \t")
        values.setdefault(name.decode("latin-1").lower(), []).append(text)
    return {name: ", ".join(texts) for name, texts in values.items()}


async def read_body(receive: Receive, declared_length: str, limit: int, patience: float) -> bytes:
    size = int(declared_length[:20]) if declared_length.isdecimal() else 0
    chunks, received = [], 0
    while max(size, received) <= limit:
        event = await unless_silent(receive(), patience)
        if event["type"] != "http.request":
            raise Disconnected
        chunks.append(event.get("body", b""))
        received += len(chunks[-1])
        if received <= limit and not event.get("more_body"):
            return b"".join(chunks)
    reason = f"The message is larger than {limit} bytes (max_message_bytes)"
    raise Refusal(413, reason, {"connection": "close"})


async def send_head(send: Send, status: int, headers: Mapping[str, str]) -> None:
    encoded = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    event = {"type": "http.response.start", "status": status, "headers": encoded}
    await unless_silent(send(event), SILENCE_SECONDS)


async def send_body(send: Send, pieces: Iterable[str], is_last: bool) -> None:
    """Send a body in slices, so that this returns only once the client has read nearly all."""
    text = ""
    for piece in pieces:
        for start in range(0, len(piece), _SLICE):
            if len(text) >= _SLICE:
                await _send_slice(send, text, is_last=False)
                text = ""
            text += piece[start : start + _SLICE]
    await _send_slice(send, text, is_last)


def _send_slice(send: Send, text: str, is_last: bool) -> Awaitable[None]:
    event = {"type": "http.response.body", "body": text.encode(), "more_body": not is_last}
    return unless_silent(send(event), SILENCE_SECONDS)


async def respond(send: Send, status: int, headers: Mapping[str, str], body: str = "") -> None:
    """Send a whole response. The body, if any, must be JSON in ASCII."""
    headers = dict(headers)
    if status != 204:
        headers["content-length"] = str(len(body))
    if body:
        headers["content-type"] = "application/json"
    await send_head(send, status, headers)
    await send_body(send, (body,), is_last=True)
