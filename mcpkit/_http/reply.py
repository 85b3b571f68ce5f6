"""The response to one HTTP request: JSON, or a stream once there is something to stream."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from mcpkit._base.errors import INTERNAL_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, ProtocolError
from mcpkit._features.service import Service
from mcpkit._http.asgi import Receive, Send, respond, send_body, send_head
from mcpkit._http.headers import check_mirrored
from mcpkit._protocol.exchange import Channel, Exchange
from mcpkit._protocol.jsonrpc import is_request_text
from mcpkit._protocol.request import Principal
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._runtime.pending import Pending

KEEP_ALIVE_SECONDS = 15
MAX_UNREAD_BYTES = 1 << 20
#: Only a reply that takes longer than this gets a task that watches for a disconnect.
_WATCH_AFTER_SECONDS = 0.05
_STREAM_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache, no-transform",
    "x-accel-buffering": "no",
}

#: A function that gives a reply's status and extra headers, just before the reply is sent.
Head = Callable[[], tuple[int, Mapping[str, str]]]


class Reply(Channel):
    """The channel of one HTTP request. Any thread may queue messages, which `deliver` sends."""

    is_remote = True
    #: True for a GET stream or a subscription, which lasts until one side ends it.
    is_endless = False
    is_stateless = False
    error: ProtocolError | None = None
    _text: str | None = None
    _is_gone = _is_asleep = False
    _waiter: asyncio.Future[None] | None = None

    def __init__(
        self,
        service: Service,
        runtime: ServerRuntime,
        headers: Mapping[str, str],
        principal: Principal | None,
        address: str | None,
    ) -> None:
        self._service, self.runtime, self.admission = service, runtime, runtime.admission
        self.headers, self.principal, self.address = headers, principal, address
        #: Settled when the request is over, which may be long after its client has left.
        self.finished = Pending()
        accept = headers.get("accept", "*/*").lower()
        self.takes_stream = "text/event-stream" in accept or "*/*" in accept or "text/*" in accept
        self._takes_json = "application/" in accept or "*/*" in accept or not self.takes_stream
        if not self.takes_stream:
            self.cannot_ask = "it does not accept text/event-stream"
        self.exchanges: list[Exchange] = []
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._outbox: list[str] = []
        self._unread = 0

    def check(self, exchange: Exchange) -> None:
        self.exchanges.append(exchange)
        self.is_stateless |= not exchange.revision.handshake
        check_mirrored(self._service, exchange)
        if exchange.method == "subscriptions/listen":
            self.is_endless = True
            if not self.takes_stream:
                raise ProtocolError(INVALID_REQUEST, "Accept must allow text/event-stream")

    def queue(self, text: str) -> None:
        if not self.takes_stream or self._is_gone:
            return
        with self._lock:
            if self._unread <= MAX_UNREAD_BYTES or is_request_text(text):
                self._outbox.append(text)
                self._unread += len(text)
                return
        # Close the stream, which the client reopens, as a gap in the changes would mislead.
        if self.is_endless:
            self._is_gone = True
            self._soon(self.end)

    def flush(self) -> None:
        if self._is_asleep and (self._outbox or self.finished.done):
            self._is_asleep = False
            self._soon(self._wake)

    def finish(self, reply: str | None, error: ProtocolError | None = None) -> None:
        self._text, self.error = reply, error
        self.finished.settle()
        self.flush()

    def end(self) -> None:
        """Stop waiting for this client: end its stream, and withdraw its questions."""
        if not self.exchanges:
            self.finish(None)
        for exchange in self.exchanges[:]:
            exchange.on_client_left()

    def status(self) -> int:
        if self.error is None:
            return 200 if self._text or self.is_endless else 202
        if self.is_stateless and self.error.code == METHOD_NOT_FOUND:
            return 404
        is_about_the_request = (
            -32768 <= self.error.code <= -32000 and self.error.code != INTERNAL_ERROR
        )
        return 400 if is_about_the_request and (self.is_stateless or not self.exchanges) else 200

    async def deliver(
        self, receive: Receive, send: Send, head: Head, on_slow: Callable[[], object]
    ) -> None:
        """Send the response. `on_slow` is called if it is not ready at once."""
        watcher = None
        try:
            if not self.finished.done:
                await self._sleep(_WATCH_AFTER_SECONDS)
            if not self.finished.done:
                watcher = self._loop.create_task(self._watch(receive))
                on_slow()
            while not (self.finished.done or self._outbox or self.is_endless):
                if not await self._sleep(KEEP_ALIVE_SECONDS) and self.takes_stream:
                    break  # stream after all, so that no proxy gives up on a long call
            is_whole = self.finished.done and not self._outbox
            status, headers = head()
            if is_whole and (status != 200 or (self._takes_json and not self.is_endless)):
                await respond(send, status, headers, self._text or "")
            else:
                await self._stream(send, headers)
        except OSError:  # the client has gone, or has stopped reading
            pass
        finally:
            if watcher:
                watcher.cancel()
            if not self.finished.done:
                self._disconnect()
            # Each exchange points back here, and a cycle would wait for the garbage collector.
            self.exchanges.clear()

    async def _stream(self, send: Send, headers: Mapping[str, str]) -> None:
        await send_head(send, 200, {**headers, **_STREAM_HEADERS})
        while True:
            is_last = self.finished.done
            with self._lock:
                messages, self._outbox, self._unread = self._outbox, [], 0
            if is_last and self._text:
                messages.append(self._text)
            pieces = [p for text in messages for p in ("event: message\ndata: ", text, "\n\n")]
            await send_body(send, pieces or ([] if is_last else [": keep-alive\n\n"]), is_last)
            if is_last:
                return
            await self._sleep(KEEP_ALIVE_SECONDS)

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            await asyncio.sleep(_WATCH_AFTER_SECONDS)
        self._disconnect()

    def _disconnect(self) -> None:
        """Handle a disconnect. It cancels a stateless request; others need a notification."""
        self._is_gone = True
        for exchange in self.exchanges[:] if self.is_stateless else ():
            exchange.cancel()
        self.end()

    async def _sleep(self, seconds: float) -> bool:
        """Wait up to `seconds` for something to send, and tell whether anything is ready."""
        self._waiter = self._loop.create_future()
        self._is_asleep = True
        if not self.finished.done and not self._outbox:
            timer = self._loop.call_later(seconds, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        self._is_asleep = False
        return self.finished.done or bool(self._outbox)

    def _soon(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
