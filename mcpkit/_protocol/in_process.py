"""The channel of a request that comes from inside the process: a plugin's, or a test's."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Callable

from mcpkit._base.errors import Cancelled, ProtocolError
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._protocol.exchange import Channel
from mcpkit._protocol.request import Principal
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._runtime.lifecycle import Admission
from mcpkit._runtime.pending import Pending


class InProcessChannel(Channel):
    """A channel that parses the server's JSON text, as a client would.

    Messages reach `on_message` one at a time and in order, and then `result` is settled.
    """

    def __init__(
        self,
        runtime: ServerRuntime,
        admission: Admission,
        principal: Principal | None,
        on_message: Callable[[JSON], object] | None,
    ) -> None:
        self.runtime, self.admission, self.principal = runtime, admission, principal
        self.result = Pending()
        self._on_message = on_message
        self._deliveries: deque[tuple[Callable[[str], None], str]] = deque()
        #: No thread waits for this lock. If it is taken, its holder delivers the new message too.
        self._delivering = threading.Lock()
        admission.hold()

    def queue(self, text: str) -> None:
        self._deliveries.append((self._deliver_message, text))

    def finish(self, reply: str | None, error: ProtocolError | None = None) -> None:
        self.admission.release()
        self._deliveries.append((self._deliver_reply, reply or ""))
        self.flush()

    def flush(self) -> None:
        while self._deliveries and self._delivering.acquire(blocking=False):
            try:
                while self._deliveries:
                    deliver, text = self._deliveries.popleft()
                    deliver(text)
            finally:
                self._delivering.release()

    def _deliver_message(self, text: str) -> None:
        try:
            if self._on_message:
                self._on_message(json.loads(text))
        except (Exception, SystemExit) as error:
            log("on_notification failed", error)

    def _deliver_reply(self, text: str) -> None:
        try:
            message = json.loads(text) if text else {}
        except (MemoryError, RecursionError) as error:
            return self.result.fail(error)
        if "error" in message:
            self.result.fail(ProtocolError(**message["error"]))
        else:
            self.result.settle(message.get("result"), None if text else Cancelled())
