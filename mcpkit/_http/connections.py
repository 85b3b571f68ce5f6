"""Uvicorn's connections, with limits that an ASGI app cannot enforce: on idle time and headers."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.auto import AutoHTTPProtocol

from mcpkit._http import asgi
from mcpkit._runtime.forks import disown

#: A Python that was built against old headers, as conda's is, lacks the name of Linux's option.
_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25 if sys.platform == "linux" else None)
_SECONDS_TO_LINGER = 2
#: The descriptors of connections and listeners, which a forked child must not keep open.
open_sockets: set[int] = set()


class WatchedProtocol(AutoHTTPProtocol):  # type: ignore[valid-type, misc]
    """Drops a client that never finishes its headers, or leaves the end of a reply unread."""

    #: The bytes received since the last request ended, until the next request's headers are
    #: complete.
    _head_bytes = 0
    _is_in_body = _is_refused = False

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        cycle, was_in_body = self.cycle, self._is_in_body
        super().data_received(data)
        if hasattr(self, "conn"):  # h11, which keeps a head in its buffer
            is_between = self.conn.their_state.__name__ == "IDLE"
            self._head_bytes = len(self.conn.trailing_data[0]) if is_between else 0
        else:
            is_all_head = self.cycle is cycle and not was_in_body
            self._head_bytes = self._head_bytes + len(data) if is_all_head else 0
        if self._head_bytes > asgi.MAX_HEAD_BYTES:
            self._refuse_head()

    def on_headers_complete(self) -> None:
        self._is_in_body = True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_in_body = False
        super().on_message_complete()

    def _refuse_head(self) -> None:
        """Send a 431 and keep reading briefly, as closing at once could discard the reply."""
        self._is_refused = True
        body = asgi.Refusal(431, asgi.HEAD_TOO_LARGE).body.encode()
        head = "HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
        head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self.transport.write(head.encode() + body)
        self.transport.write_eof()
        asyncio.get_running_loop().call_later(_SECONDS_TO_LINGER, self.transport.abort)

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        connection = transport.get_extra_info("socket")
        # Limit the kernel's buffer. It would take megabytes, and a slow reader would look stalled.
        with suppress(OSError):
            if _NOTSENT_LOWAT:
                connection.setsockopt(socket.IPPROTO_TCP, _NOTSENT_LOWAT, 1 << 16)
        self._descriptor = connection.fileno()
        open_sockets.add(self._descriptor)
        self._quiet_ticks = 0
        self._schedule_stall_check()

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        open_sockets.discard(self._descriptor)
        super().connection_lost(error)

    def resume_writing(self) -> None:
        self._quiet_ticks = 0
        super().resume_writing()

    def _schedule_stall_check(self) -> None:
        # Expire before the app's deadline, which can only ask for a close and wait for the client.
        delay = 0.9 * asgi.SILENCE_SECONDS / (asgi.TICKS + 1)
        before = self.cycle, self.transport.get_write_buffer_size()
        self._timer = asyncio.get_running_loop().call_later(delay, self._check_stalled, *before)

    def _check_stalled(self, cycle_before: object, unsent_before: int) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_answered = self.cycle and self.cycle.response_complete
        # A connection that is idle between two requests is left to uvicorn's keep-alive.
        is_idle = is_answered and self.timeout_keep_alive_task is not None
        waits_for_client = unsent or self.cycle is None or (is_answered and not is_idle)
        has_moved = self.cycle is not cycle_before or unsent < unsent_before
        self._quiet_ticks = self._quiet_ticks + 1 if waits_for_client and not has_moved else 0
        if self._quiet_ticks > asgi.TICKS:
            self.transport.abort()
        else:
            self._schedule_stall_check()


def _disown_sockets() -> None:
    while open_sockets:
        disown(open_sockets.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_sockets)
