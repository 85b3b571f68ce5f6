"""One request in progress, the channel that carries its reply, and its progress reports."""

from __future__ import annotations

import threading
from _thread import allocate_lock
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context, ContextVar
from time import monotonic
from typing import Any

from mcpkit._base.errors import INVALID_PARAMS, Cancelled, ProtocolError, ToolError
from mcpkit._base.json import JSON, decode, without_none
from mcpkit._protocol import revisions
from mcpkit._protocol.jsonrpc import is_id, message_text
from mcpkit._protocol.request import ClientInfo, Principal, Request, Served
from mcpkit._protocol.runtime import Offering, ServerRuntime
from mcpkit._protocol.session import Session
from mcpkit._runtime.lifecycle import Admission
from mcpkit._runtime.pending import Pending
from mcpkit._runtime.threads import Job, Timers

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
#: The key under which a parsed request holds its own bytes. No client can send it.
SOURCE: Any = object()
_WITH_ARGUMENTS = ("tools/call", "prompts/get")

#: The request that a function or middleware runs for. `Server.submit` finds its caller here.
current_exchange: ContextVar[Exchange | None] = ContextVar("current_exchange", default=None)


class ClientLeft(ToolError):
    """The request waited for a client that will send no more messages."""

    def __str__(self) -> str:
        return "The client left before it answered."


class Channel:
    """A transport's side of a message: where it came from, and how to reply. Thread-safe."""

    runtime: ServerRuntime
    #: The count of held messages. The transport adds the message, and releases it after the reply.
    admission: Admission
    #: Whether the caller is not trusted as the local user is.
    is_remote = False
    headers: Mapping[str, str] = {}
    address: str | None = None
    principal: Principal | None = None
    #: Why the client cannot be sent a request here, if it cannot.
    cannot_ask: str | None = None
    #: Why a function cannot be kept waiting for this client's answer, if it cannot.
    cannot_pause: str | None = None
    #: Whether the channel stays open after the reply, and so can carry change notifications.
    stays_open = False
    #: False for a request that was submitted from inside, and so skips the middleware.
    from_client = True
    #: For a submitted request, the client's request that led to it, if there is one.
    caller: Request | None = None

    def queue(self, text: str) -> None:
        """Queue a message, ahead of the reply. This must not block, or run a user's code."""
        raise NotImplementedError

    def flush(self) -> None:
        """Send the queued messages. The caller holds no lock."""
        raise NotImplementedError

    def send(self, text: str) -> None:
        self.queue(text)
        self.flush()

    def finish(self, reply: str | None, error: ProtocolError | None = None) -> None:
        """End an incoming message, with its reply if it has one. Called once for each message."""
        raise NotImplementedError

    def new_request(self, service: Offering, client: ClientInfo) -> Request:
        """Build a `Request` with all that the channel knows. The caller fills in the rest."""
        request = Request()
        request.client, request.principal, request.state = client, self.principal, {}
        request.headers, request.address = dict(self.headers), self.address
        request.is_remote, request._catalogue = self.is_remote, service.catalogue
        request._server = self.runtime.service.catalogue.server
        return request

    def check(self, exchange: Exchange) -> None:
        """Refuse a request that disagrees with its transport, such as with its HTTP headers."""


class Exchange:
    """All that is known of a request, in one form for every revision.

    A result, an error, a cancellation and a shutdown may race to end the request: the first to call
    `finish` wins. Users never see an `Exchange`. They get its `view`, a `Request`.
    """

    revision = revisions.NEWEST_HANDSHAKE
    meta: JSON
    client: ClientInfo
    is_cancelled = False
    progress: Progress | None = None
    #: The context variables for the request's functions. A replay starts from another thread.
    variables: Context | None = None
    #: The outcome of the middleware chain, if the request goes through middleware.
    middleware_outcome: Pending | None = None
    #: For a plugin's method, the tool that the request has turned out to be about.
    tool: Served | None = None
    #: An error to raise only once the tool is known to be visible to this caller.
    held_error: ProtocolError | None = None
    _view: Request | None = None
    #: The view's `state`, kept for a function that is still running after the reply.
    _state: dict[Any, Any] | None = None
    #: Called once, just before the reply is sent, with the error if the reply is an error.
    on_finish: Callable[[ProtocolError | None], object] | None = None
    _is_finished = _has_client_left = False
    _on_client: Pending | None = None
    _stateless_level: str | None = None

    def __init__(
        self, service: Offering, message: JSON, session: Session, channel: Channel
    ) -> None:
        self.service = service
        self.session, self.channel, self.runtime = session, channel, channel.runtime
        self.id: str | int = int(message["id"]) if type(message["id"]) is float else message["id"]
        self.method: str = message["method"]
        self.params: JSON = message.get("params")  # type: ignore[assignment]
        #: The message's raw bytes, whose numbers may have more digits than a float keeps.
        self.source: bytes = message.get(SOURCE, b"")
        self.headers, self.principal = channel.headers, channel.principal
        #: What the request is waiting for. A cancellation fails each of these steps.
        self.steps: list[Pending] = []
        self._lock = allocate_lock()
        session.requests[self] = None
        session.requests_by_id[self.id] = self

    # Reading the request

    def normalise(self) -> None:
        """Check the request's params, and find out which protocol revision it uses."""
        if self.params is None:
            self.params = {}
        params = self.params
        if type(params) is not dict:
            raise ProtocolError(INVALID_PARAMS, "params must be an object")
        self.meta = meta = params.get("_meta") or {}
        if type(meta) is not dict:
            raise ProtocolError(INVALID_PARAMS, "_meta must be an object")
        if revisions.VERSION_KEY in meta or revisions.CAPABILITIES_KEY in meta:
            self._read_stateless(meta)
        else:
            self.revision, self.client = self.session.revision, self.session.client
        if meta and is_id(meta.get("progressToken")):
            token, timers = meta["progressToken"], self.runtime.executor.timers
            self.progress = Progress(token, self._queue_progress, self.channel.flush, timers)
        if type(params.get("arguments", params)) is not dict and self.method in _WITH_ARGUMENTS:
            params["arguments"] = _repair_arguments(params["arguments"])
        self.channel.check(self)
        if self.client.protocol not in revisions.REVISIONS:
            raise revisions.unsupported_version(self.client.protocol)

    def _read_stateless(self, meta: JSON) -> None:
        date, capabilities = meta.get(revisions.VERSION_KEY), meta.get(revisions.CAPABILITIES_KEY)
        self.revision = revisions.NEWEST
        if type(date) is not str or type(capabilities) is not dict:
            raise revisions.incomplete_meta()
        self.client = client_info(date, capabilities, meta.get(revisions.CLIENT_KEY))
        if date in revisions.REVISIONS:
            self.revision = revisions.REVISIONS[date]
        self.session.null_ids = "null_ids" in self.revision.has
        level = meta.get(revisions.LOG_LEVEL_KEY)
        self._stateless_level = None if level is None else checked_level(level)

    def shake_hands(self) -> revisions.Revision:
        """Agree on a revision, as an `initialize` request asks."""
        params, newest = self.params, revisions.NEWEST_HANDSHAKE
        revision = revisions.REVISIONS.get(str(params.get("protocolVersion")), newest)
        revision = revision if revision.handshake else newest
        client = client_info(revision.date, params.get("capabilities"), params.get("clientInfo"))
        self.session.on_initialize(revision, client)
        self.client = self.view.client = client  # filters need it for the handshake's reply
        return revision

    def text(self, name: str) -> str:
        """Return a param that must be a string, or raise `ProtocolError`."""
        value = self.params.get(name)
        if type(value) is not str:
            raise ProtocolError(INVALID_PARAMS, f"{self.method} needs the string param {name!r}")
        return value

    @property
    def log_level(self) -> str | None:
        if not self.revision.handshake:
            return self._stateless_level
        return self.session.log_level if self.session.takes_logs else None

    @property
    def masks_errors(self) -> bool:
        setting = self.runtime.service.settings.mask_errors
        return self.channel.is_remote if setting is None else setting

    # The request as users see it

    @property
    def view(self) -> Request:
        if (view := self._view) is None:
            view = self.channel.new_request(self.service, self.client)
            view.id, view.method, view.params = self.id, self.method, self.params
            view.meta, view._exchange = self.meta, self
            view.headers, view.principal = self.headers, self.principal
            view.state = self._state or view.state
            self._view = view
        return view

    def take_changes(self, view: Request) -> None:
        """Go on with the request as middleware has left it."""
        if not isinstance(view.params, dict) or not isinstance(view.method, str):
            raise TypeError("middleware must leave request.params a dict, and its method a str")
        self.method, self.params, self.meta = view.method, view.params, view.meta
        self.client, self.headers, self.principal = view.client, view.headers, view.principal
        self._view = view

    # Talking to the client

    def notify(self, method: str, params: JSON) -> None:
        self.send(message_text(method, params))

    def send(self, text: str) -> None:
        self.queue(text)
        self.channel.flush()

    def queue(self, text: str) -> None:
        with self._lock:  # so that nothing follows the reply
            if not self._is_finished:
                self.channel.queue(text)

    def _queue_progress(self, params: JSON) -> None:
        if "progress_message" not in self.revision.has:
            params.pop("message", None)
        self.queue(message_text("notifications/progress", params))

    def finish(self, reply: str | None, error: ProtocolError | None = None) -> None:
        with self._lock:
            if self._is_finished:
                return
            self._is_finished = True
        if self.on_finish:
            self.on_finish(error)
        self._state = self._view.state if self._view else None
        # These refer back to the exchange, and a cycle would wait for the garbage collector.
        self.progress = self.variables = self._view = self.on_finish = None
        del self.session.requests[self]
        if self.session.requests_by_id.get(self.id) is self:
            self.session.requests_by_id.pop(self.id, None)
        self.channel.finish(reply, error)

    # Waiting, and being cancelled

    async def wait(self, step: Pending, start: Callable[[], object] | None = None) -> Any:
        """Call `start` and await `step`. A cancellation ends the wait, or skips `start`."""
        self.steps.append(step)
        if self.is_cancelled:
            step.fail(Cancelled())
        elif start:
            start()
        try:
            return await step
        finally:
            self.steps.remove(step)

    async def wait_on_client(
        self, pending: Pending, start: Callable[[], object] | None = None
    ) -> Any:
        """Wait for what only the client can end: an answer, or the end of a subscription."""
        self._on_client = pending
        if self._has_client_left:
            pending.fail(ClientLeft())
        return await self.wait(pending, start)

    def on_client_left(self) -> None:
        self._has_client_left = True
        if self._on_client:
            self._on_client.fail(ClientLeft())

    def cancel(self, reply: str | None = None) -> None:
        self.is_cancelled = True
        if self._on_client:  # first, while the question can still be withdrawn
            self._on_client.fail(Cancelled())
        self.finish(reply)
        if self.middleware_outcome:
            self.middleware_outcome.fail(Cancelled())
        self.interrupt()

    def interrupt(self) -> None:
        for step in self.steps[:]:
            step.fail(Cancelled())


def exchange_of(request: Request) -> Exchange | None:
    """Give the exchange that a request is a view of, unless the request is a copy that was kept."""
    exchange = getattr(request, "_exchange", None)
    return exchange if isinstance(exchange, Exchange) else None


def _repair_arguments(arguments: Any) -> Any:
    if type(arguments) is str:
        try:
            parsed = decode(arguments) if arguments.strip() else None
        except ValueError:
            return arguments
        arguments = parsed if parsed is None or type(parsed) is dict else arguments
    return {} if arguments is None else arguments


def client_info(date: str, capabilities: Any, described: Any) -> ClientInfo:
    about = described if isinstance(described, dict) else {}
    name, version = (about.get(field) for field in ("name", "version"))
    return ClientInfo(
        date,
        capabilities if isinstance(capabilities, dict) else {},
        name if isinstance(name, str) else "",
        version if isinstance(version, str) else "",
    )


def checked_level(level: Any) -> str:
    if level not in LOG_LEVELS:
        raise ProtocolError(INVALID_PARAMS, f"A log level is one of: {', '.join(LOG_LEVELS)}")
    return str(level)


_INFINITY = float("inf")
_SENT_AT_ONCE = 10
_INTERVAL = 0.05


class Progress:
    """One request's progress reports, throttled: a few at once, then one an interval, and the last.

    `queue` adds a report to the outgoing messages, which keeps reports in order. `flush` sends
    them, and is called outside the lock, since it may block or run a plugin's callback.
    """

    def __init__(
        self, token: str | int, queue: Callable[[JSON], object], flush: Job, timers: Timers
    ) -> None:
        self._token, self._queue, self._flush, self._timers = token, queue, flush, timers
        self._lock = threading.Lock()
        self._highest = -_INFINITY
        self._sent = 0
        self._next_at = 0.0
        self._held: tuple[float, float | None, str | None] | None = None

    def report(self, progress: float, total: float | None, message: str | None) -> None:
        # Converted here, so that a bad value fails in the function that gave it.
        progress = _plain(progress)
        total = _plain(total) if total is not None and abs(total) < _INFINITY else None
        message = None if message is None else str(message)
        with self._lock:
            if not self._highest < progress < _INFINITY:  # progress must rise, across replays too
                return
            self._highest = progress
            is_scheduled, self._held = self._held is not None, (progress, total, message)
            if is_scheduled:
                return
            delay = self._next_at - monotonic() if self._sent >= _SENT_AT_ONCE else 0
        if delay > 0:
            with suppress(RuntimeError):  # the timer thread could not be started
                self._timers.call_later(delay, self.send_held)
                return
        self.send_held()

    def send_held(self) -> None:
        with self._lock:
            if self._held is None:
                return
            (progress, total, message), self._held = self._held, None
            self._sent += 1
            self._next_at = monotonic() + _INTERVAL
            self._queue(
                without_none(
                    progressToken=self._token, progress=progress, total=total, message=message
                )
            )
        self._flush()


def _plain(number: float) -> float:
    return number if type(number) is int else float(number)
