"""The ASGI app: one MCP endpoint for all revisions, plus health, OAuth metadata and routes."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcpkit._base.errors import Cancelled, MissingScopes, ProtocolError
from mcpkit._base.json import encode
from mcpkit._features.service import Service
from mcpkit._features.subscriptions import listen_in_session
from mcpkit._http import asgi, bearer
from mcpkit._http.asgi import Disconnected, Event, Receive, Refusal, Send, Silent
from mcpkit._http.headers import VERSION_HEADER
from mcpkit._http.lifecycle import Lifecycle
from mcpkit._http.origins import Access, OriginGuard, is_from_this_machine, preflight
from mcpkit._http.reply import Reply
from mcpkit._http.request import HttpRequest
from mcpkit._http.sessions import NOT_STICKY, SESSION_HEADER, HttpSession, Sessions
from mcpkit._protocol.dispatch import parse
from mcpkit._protocol.in_process import InProcessChannel
from mcpkit._protocol.jsonrpc import Unreadable, count_requests, is_id
from mcpkit._protocol.request import Authenticator
from mcpkit._protocol.revisions import REVISIONS, unsupported_version
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._runtime.lifecycle import Ticket

_ENDPOINTS = ("/mcp", "/mcp/", "/", "")
#: How long to wait for a body when the server is at `max_pending`. An answer or a cancellation,
#: which would make room, is short and arrives at once.
_SECONDS_FOR_OVERFLOW = 2


class App:
    """Checks a request's origin, token and session, and hands its message to the service."""

    def __init__(self, service: Service, access: Access, sticky: bool) -> None:
        self._service, self._auth, self._sticky = service, service.auth, sticky
        self._guard = OriginGuard(access, self._auth._resource if self._auth else None)
        self._is_for_anyone = bool(self._auth or access.is_unauthenticated_allowed)
        self._sessions = Sessions(service.signer, sticky)
        self.lifecycle = Lifecycle(service)

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.lifecycle.follow_events(receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        request = HttpRequest(scope, receive, send)
        try:
            await self._route(request)
        except Refusal as refusal:
            request.log(refusal.status, refusal.subject)
            with suppress(Disconnected):
                await request.respond(refusal.status, refusal.headers, refusal.body)
        except Disconnected:
            pass

    async def _route(self, request: HttpRequest) -> None:
        if request.is_head_too_large:
            raise Refusal(431, asgi.HEAD_TOO_LARGE, {"connection": "close"})
        method, path, routes = request.method, request.path, self._service.routes
        route = max((r for r in routes if f"{path}/".startswith(f"{r}/")), default="")
        if path == "/health" and method in ("GET", "HEAD") and not route:
            return await self._report_health(request)
        request.cors = self._guard.check(request.scope, request.headers)
        if method == "OPTIONS" and not (route and routes[route][1]):
            return await request.respond(204, preflight(request.headers) if request.cors else {})
        is_for_metadata = path.removeprefix("/mcp").startswith(bearer.METADATA_PATH)
        if method == "GET" and (is_for_metadata or request.query == bearer.METADATA_QUERY):
            return await request.respond(200, {}, bearer.metadata(self._auth))
        if route:
            return await self._serve_route(request, route)
        if path not in _ENDPOINTS and not self._is_routed(request):
            endpoint = (self._auth and self._auth._resource) or f"{request.mount}/mcp"
            raise Refusal(404, f"The MCP endpoint is {endpoint}")
        await self._serve_endpoint(request)

    def _is_routed(self, request: HttpRequest) -> bool:
        """Tell whether an outer app has routed the request's exact path to this app."""
        if request.has_own_route:
            return True
        # A top-level app gets lifespan events, and a mounted app has a root path.
        is_below_another = not (self.lifecycle.gets_events or request.mount)
        return is_below_another and "/.well-known/" not in request.path

    def _metadata_url(self, auth: Authenticator, request: HttpRequest) -> str | None:
        if request.has_own_route or (request.path not in _ENDPOINTS and self._is_routed(request)):
            return bearer.metadata_url_at_endpoint(auth)
        return bearer.metadata_url_for(auth, request.mount, request.path)

    async def _report_health(self, request: HttpRequest) -> None:
        status = await self.lifecycle.health()
        body = encode({"status": status})
        await request.respond(200 if status == "ok" else 503, {"cache-control": "no-store"}, body)

    async def _admit(self, request: HttpRequest) -> tuple[ServerRuntime, Ticket]:
        """Count the request towards `max_pending`, and then check its token."""
        if not (self._is_for_anyone or is_from_this_machine(request.scope, request.headers)):
            raise Refusal(
                403,
                "This server has no auth, and so serves only its own machine. Give it auth, "
                "or allow_unauthenticated=True (--allow-unauthenticated)",
            )
        runtime, auth = self.lifecycle.runtime or await self.lifecycle.start(), self._auth
        runtime.executor.loop = asyncio.get_running_loop()
        ticket = Ticket(runtime.admission)
        try:
            if not ticket.may_be_read:
                raise _busy()
            if auth:
                url = self._metadata_url(auth, request)
                threads = runtime.executor.auth_pool
                request.principal = await bearer.authenticate(auth, request.headers, url, threads)
        except BaseException:
            ticket.release()
            raise
        return runtime, ticket

    async def _serve_route(self, request: HttpRequest, route: str) -> None:
        app, is_public = self._service.routes[route]
        if is_public:
            await self.lifecycle.start()
        else:
            (await self._admit(request))[1].release()
        await request.hand_to(app, route)

    async def _serve_endpoint(self, request: HttpRequest) -> None:
        lifecycle, method = self.lifecycle, request.method
        if self._service.trace:
            request.copy_to(self._service.trace)
        runtime, ticket = await self._admit(request)
        try:
            message = await self._read_message(request, ticket) if method == "POST" else None
            is_initialize = type(message) is dict and message.get("method") == "initialize"
            session = self._sessions.find(request.headers, request.principal, is_initialize)
            address = (request.scope.get("client") or [None])[0]
            reply = Reply(self._service, runtime, request.headers, request.principal, address)
            if method == "POST":
                self._post(message, session, reply, ticket)
            else:
                await self._get_or_delete(method, session, reply, ticket)
                request.log(204 if method == "DELETE" else 200)
        except BaseException:
            ticket.release()
            raise
        lifecycle.open_posts += method == "POST"
        try:
            if method == "DELETE":
                return await request.respond(204, {})
            await reply.deliver(
                request.receive,
                request.send,
                head=lambda: self._head(request, reply, session),
                on_slow=lambda: lifecycle.track_stream(reply),
            )
        finally:
            reply.finished.then(ticket.release)
            lifecycle.open_posts -= method == "POST"
            lifecycle.streams.discard(reply)
            if session.end_stream == reply.end:
                self._service.changes.stop_listening(session)
                session.end_stream = None
            if session.token:
                self._sessions.remember(session)
            if lifecycle.is_stopping:
                await lifecycle.stop_if_due()

    async def _read_message(self, request: HttpRequest, ticket: Ticket) -> Any:
        settings, length = self._service.settings, request.headers.get("content-length", "")
        patience = asgi.SILENCE_SECONDS if ticket.is_admitted else _SECONDS_FOR_OVERFLOW
        try:
            body = await asgi.read_body(
                request.receive, length, settings.max_message_bytes, patience
            )
            return parse(body, settings.max_depth)
        except Unreadable as error:
            raise Refusal(400, error, id=error.id) from None
        except Silent:
            reason = f"No more of the request came for {patience:g} s"
            refusal = Refusal(408, reason) if ticket.is_admitted else _busy()
            refusal.headers = {**refusal.headers, "connection": "close"}
            raise refusal from None

    def _post(self, message: Any, session: HttpSession, reply: Reply, ticket: Ticket) -> None:
        single = message if type(message) is dict else {}
        if type(message) is dict and not message.keys() >= {"method", "id"}:
            _check_version(reply.headers)  # a request is checked later, against its body too
        is_answer = "method" not in single and single.keys() & {"result", "error"}
        if is_answer and not session.awaits_answer(single.get("id")):
            reason = "No question here waits for this answer: it is over, or another replica "
            raise Refusal(400, reason + "asked it. Nothing more ran. Route by Mcp-Session-Id")
        # Answers and cancellations pass even under overload, since they reduce the load.
        if requests := count_requests(message):
            is_listen = single.get("method") == "subscriptions/listen"
            if is_listen and not reply.admission.has_room_aside("stream"):
                raise _too_many_streams()
            if not ticket.admit(requests):
                raise _busy(single["id"] if is_id(single.get("id")) else None)
        date = reply.headers.get(VERSION_HEADER)
        reply.is_stateless = date is not None and not (
            date in REVISIONS and REVISIONS[date].handshake
        )
        if not self._sticky:
            reply.cannot_ask = NOT_STICKY
            reply.cannot_pause = "the answer may reach another process (--workers, or sticky=False)"
        self._service.receive(message, session, reply)

    async def _get_or_delete(
        self, verb: str, session: HttpSession, reply: Reply, ticket: Ticket
    ) -> None:
        _check_version(reply.headers)
        if verb == "DELETE" and session.token:
            self._sessions.end(session)
            return reply.finish(None)
        if not (verb == "GET" and session.token and self._sticky):
            reason = (
                "This is an MCP endpoint: give its URL to an MCP client, or POST JSON-RPC to it"
            )
            raise Refusal(405, reason, {"allow": "POST"})
        if not reply.takes_stream:
            raise Refusal(406, "Accept must allow text/event-stream")
        if self._service.catalogue.is_filtered:
            await self._list_tools_for_filters(session, reply)
        if not ticket.become_stream():
            raise _too_many_streams()
        if session.end_stream:  # a session has one GET stream, so the newest replaces the old
            session.end_stream()
        reply.is_endless, session.end_stream = True, reply.end
        opener = reply.new_request(self._service, session.client)
        opener.id, opener.method, opener.params, opener.meta = "", "resources/subscribe", {}, {}
        listen_in_session(self._service, session, reply.send, opener)

    async def _list_tools_for_filters(self, session: HttpSession, reply: Reply) -> None:
        """Run `tools/list` for a GET, as filters need a request that has passed the middleware."""
        channel = InProcessChannel(reply.runtime, reply.admission, reply.principal, None)
        channel.headers, channel.address, channel.is_remote = reply.headers, reply.address, True
        self._service.receive(
            {"jsonrpc": "2.0", "id": "GET", "method": "tools/list"}, session, channel
        )
        try:
            await channel.result.in_task()
        except (ProtocolError, Cancelled):
            raise Refusal(403, "This caller may not list tools, and so gets no stream") from None

    def _head(
        self, request: HttpRequest, reply: Reply, session: HttpSession
    ) -> tuple[int, Mapping[str, str]]:
        auth, headers = self._auth, dict(request.cors)
        if isinstance(reply.error, MissingScopes):
            if auth and request.principal:
                url = self._metadata_url(auth, request)
                scopes = reply.error.scopes | request.principal.scopes
                headers.update(bearer.challenge(auth, url, "insufficient_scope", scopes))
            return 403, headers
        if session.is_new and not reply.error:
            headers[SESSION_HEADER] = session.issue_token()
        return reply.status(), headers


def _check_version(headers: Mapping[str, str]) -> None:
    if (date := headers.get(VERSION_HEADER)) and date not in REVISIONS:
        raise Refusal(400, unsupported_version(date))


def _busy(id: Any = None) -> Refusal:
    return Refusal(503, "The server is busy (max_pending)", {"retry-after": "1"}, id)


def _too_many_streams() -> Refusal:
    return Refusal(503, "Too many open streams (max_pending)", {"retry-after": "5"})
