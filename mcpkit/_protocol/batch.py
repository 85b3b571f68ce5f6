"""A JSON-RPC batch, which only revision 2025-03-26 allows."""

from __future__ import annotations

import threading

from mcpkit._base.errors import ProtocolError
from mcpkit._protocol.exchange import Channel, Exchange


class Batch(Channel):
    """The channel of each message in a batch. It gathers their replies into one array."""

    def __init__(self, channel: Channel, size: int) -> None:
        self.runtime, self.admission = channel.runtime, channel.admission
        self.is_remote, self.stays_open = channel.is_remote, channel.stays_open
        self.headers, self.principal = channel.headers, channel.principal
        self.address, self.cannot_ask = channel.address, channel.cannot_ask
        self.cannot_pause = channel.cannot_pause
        self._channel, self._size, self._unfinished = channel, size, size
        self._replies: list[str] = []
        self._lock = threading.Lock()
        self.admission.hold(size - 1)  # the transport counted the batch as one message

    def queue(self, text: str) -> None:
        self._channel.queue(text)

    def flush(self) -> None:
        self._channel.flush()

    def check(self, exchange: Exchange) -> None:
        self._channel.check(exchange)

    def finish(self, reply: str | None, error: ProtocolError | None = None) -> None:
        with self._lock:
            self._replies += [reply] if reply else []
            self._unfinished -= 1
            if self._unfinished:
                return
        replies, self._replies = self._replies, []
        reply = f"[{','.join(replies)}]" if replies else None
        self.admission.release(self._size - 1)
        self._channel.finish(reply)
