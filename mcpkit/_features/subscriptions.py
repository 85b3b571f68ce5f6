"""The methods by which a client subscribes to changes, or sets its log level."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from mcpkit._base.errors import INVALID_PARAMS, INVALID_REQUEST, ProtocolError
from mcpkit._base.json import JSON
from mcpkit._features.catalogue import VisibleCatalogue
from mcpkit._features.changes import LISTS, Listener
from mcpkit._features.service import Service
from mcpkit._protocol.dispatch import Method
from mcpkit._protocol.exchange import ClientLeft, Exchange, checked_level
from mcpkit._protocol.jsonrpc import message_text
from mcpkit._protocol.request import Request
from mcpkit._protocol.revisions import SUBSCRIPTION_KEY
from mcpkit._protocol.session import Session
from mcpkit._runtime.pending import Pending

MAX_SUBSCRIBED = 256
MAX_URI_LENGTH = 2048


async def listen(service: Service, exchange: Exchange) -> JSON:
    wanted = exchange.params.get("notifications")
    uris = wanted.get("resourceSubscriptions", []) if isinstance(wanted, dict) else None
    if not isinstance(wanted, dict) or not isinstance(uris, list):
        raise ProtocolError(INVALID_PARAMS, "notifications must say what to listen for")
    _check_uris(uris, len(uris))
    lists = [name for name in LISTS if wanted.get(f"{name}ListChanged") is True]
    agreed: JSON = {f"{name}ListChanged": True for name in lists}
    if uris:
        agreed["resourceSubscriptions"] = uris
    meta = {SUBSCRIPTION_KEY: exchange.id}
    admission, acknowledged = exchange.channel.admission, Pending()
    if not admission.set_aside("stream"):
        raise ProtocolError(INVALID_REQUEST, "Too many open subscriptions (max_pending)")

    def send(text: str) -> None:
        acknowledged.then(lambda: exchange.send(text))

    try:
        # Listen before acknowledging, but hold any notifications until the acknowledgement.
        listener = Listener(
            send, lambda: service.catalogue.seen_by(exchange), set(uris), lists, meta
        )
        service.changes.listen(exchange, listener)
        params = {"_meta": meta, "notifications": agreed}
        exchange.queue(message_text("notifications/subscriptions/acknowledged", params))
        acknowledged.settle()
        exchange.channel.flush()
        with suppress(ClientLeft):
            await exchange.wait_on_client(Pending())
        # There is no stream to close, so tell the client that the subscription has ended.
        if exchange.channel.stays_open:
            exchange.notify("notifications/cancelled", {"_meta": meta, "requestId": exchange.id})
    finally:
        service.changes.stop_listening(exchange)
        admission.take_back("stream")
    return {"_meta": meta}


def listen_in_session(
    service: Service, session: Session, send: Callable[[str], None], opener: Request
) -> None:
    """Notify a handshake client of changes. Filters get its last list or subscribe request."""

    def visible() -> VisibleCatalogue:
        return service.catalogue.seen_with(session.viewer or opener)

    service.changes.listen(session, Listener(send, visible, session.subscribed))


async def subscribe(service: Service, exchange: Exchange) -> JSON:
    subscribed, uri = _lasting_session(exchange).subscribed, exchange.text("uri")
    _check_uris([uri], len(subscribed) + (uri not in subscribed))
    exchange.session.viewer = exchange.view._without_params()
    subscribed.add(uri)
    return {}


async def unsubscribe(service: Service, exchange: Exchange) -> JSON:
    _lasting_session(exchange).subscribed.discard(exchange.text("uri"))
    return {}


async def set_log_level(service: Service, exchange: Exchange) -> JSON:
    _lasting_session(exchange).log_level = checked_level(exchange.params.get("level"))
    return {}


METHODS = {
    "subscriptions/listen": Method(listen, handshake=False),
    "resources/subscribe": Method(subscribe, handshake=True),
    "resources/unsubscribe": Method(unsubscribe, handshake=True),
    "logging/setLevel": Method(set_log_level, handshake=True),
}


def _lasting_session(exchange: Exchange) -> Session:
    if reason := exchange.session.cannot_remember:
        raise ProtocolError(INVALID_REQUEST, f"{exchange.method} is not available: {reason}")
    return exchange.session


def _check_uris(uris: list[object], total: int) -> None:
    if total > MAX_SUBSCRIBED or not all(
        isinstance(uri, str) and len(uri) <= MAX_URI_LENGTH for uri in uris
    ):
        limits = f"at most {MAX_SUBSCRIBED} URIs, of at most {MAX_URI_LENGTH} characters"
        raise ProtocolError(INVALID_PARAMS, f"A client may subscribe to {limits}")
