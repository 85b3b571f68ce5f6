"""`HttpRequest`: one HTTP request, apart from the JSON-RPC message that it may carry."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter
from typing import TYPE_CHECKING, Any

from mcpkit._base.log import wants_access_log
from mcpkit._http import asgi
from mcpkit._http.asgi import Event, Receive, Send, respond
from mcpkit._protocol.access import write_line
from mcpkit._protocol.request import Principal

#: Keys that Starlette leaves in a mounted app's scope. They would mislead a route's own app.
_OF_OUTER_ROUTER = ("router", "route", "endpoint", "path_params", "app_root_path")

if TYPE_CHECKING:
    from mcpkit._protocol.trace import Trace

_TOKEN_HEADERS = ("authorization", "x-api-key")


class HttpRequest:
    """A request's ASGI scope and callables, with its principal and CORS headers once known."""

    principal: Principal | None = None

    def __init__(self, scope: Event, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.method: str = scope["method"]
        self.mount: str = scope.get("root_path", "").rstrip("/")
        self.path, self.query = asgi.path_below_mount(scope), scope.get("query_string", b"")
        self.is_head_too_large = asgi.head_size(scope) > asgi.MAX_HEAD_BYTES
        self.headers = {} if self.is_head_too_large else asgi.read_headers(scope)
        self.cors: dict[str, str] = {}
        self.began = perf_counter()

    @property
    def has_own_route(self) -> bool:
        """Tell whether an outer router matched the whole path, by a Starlette or Channels route."""
        route, endpoint = self.scope.get("route"), self.scope.get("endpoint")
        if "url_route" in self.scope or (
            hasattr(route, "methods") and not hasattr(route, "routes")
        ):
            return True
        return endpoint is not None and _routes_to(self.scope.get("router"), endpoint)

    def copy_to(self, trace: Trace) -> None:
        """Write the request's and the response's bodies to a trace. Headers are left out."""
        receive, send, body = self.receive, self.send, []
        tokens = [self.headers.get(name, "").rpartition(" ")[2] for name in _TOKEN_HEADERS]
        write = trace.line_writer(tokens)

        async def traced_receive() -> Event:
            event = await receive()
            body.append(event.get("body", b""))
            if not event.get("more_body") and any(body):
                trace.add("in", b"".join(body), tokens)
                body.clear()
            return event

        async def traced_send(event: Event) -> None:
            write(event.get("body", b"") + (b"" if event.get("more_body") else b"\n"))
            await send(event)

        self.receive, self.send = traced_receive, traced_send

    def log(self, status: int, subject: str | None = None) -> None:
        """Write the access log's line for a request that was not dispatched as JSON-RPC."""
        if wants_access_log():
            subject = self.principal.subject if self.principal else subject
            write_line(self.method, self.path or "/", subject, str(status), self.began)

    async def respond(self, status: int, headers: Mapping[str, str], body: str = "") -> None:
        await respond(self.send, status, {**self.cors, **headers}, body)

    async def hand_to(
        self, app: Callable[[Event, Receive, Send], Awaitable[None]], route: str
    ) -> None:
        """Have another ASGI app answer, as if it were mounted at `route`."""
        scope = {key: value for key, value in self.scope.items() if key not in _OF_OUTER_ROUTER}
        scope.update(root_path=self.mount + route, path=self.mount + self.path)
        if self.principal:
            scope["user"] = self.principal
        status = 500

        async def send(event: Event) -> None:
            nonlocal status
            if event["type"] == "http.response.start":
                status, headers = event["status"], list(event.get("headers", ()))
                if b"access-control-allow-origin" not in (name.lower() for name, _ in headers):
                    headers += [(k.encode(), v.encode("latin-1")) for k, v in self.cors.items()]
                event = {**event, "headers": headers}
            await self.send(event)

        try:
            await app(scope, self.receive, send)
        finally:
            self.log(status)


def _routes_to(router: Any, endpoint: object) -> bool:
    """Search a router for a plain route, as FastAPI does not say which one has matched."""
    return any(
        getattr(route, "endpoint", None) is endpoint or _routes_to(route, endpoint)
        for route in getattr(router, "routes", ())
    )
