"""The frameworks' `Context`, built on mcpkit's. It has no `elicit` or `sample`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import mcpkit
from mcpkit.plugins.compat._refusals import Scanned

_NEAREST_LEVEL = {"notice": "info", "critical": "error", "alert": "error", "emergency": "error"}
_TRANSPORTS_HEADERS = (
    *("host", "content-length", "content-type", "connection", "transfer-encoding", "upgrade"),
    *("te", "keep-alive", "expect", "accept", "mcp-session-id"),
)

#: The Origin header is renamed to this, so that mcpkit's own check of origins does not see it.
HIDDEN_ORIGIN = ":origin"

current: ContextVar[Context] = ContextVar("current")


class Headers(Mapping[str, str]):
    """HTTP headers, with case-insensitive names."""

    def __init__(self, lowered: Mapping[str, str]) -> None:
        self._lowered = {"origin" if k == HIDDEN_ORIGIN else k: v for k, v in lowered.items()}

    def __getitem__(self, name: str) -> str:
        return self._lowered[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lowered)

    def __len__(self) -> int:
        return len(self._lowered)


@dataclass
class HttpRequest(Scanned):
    """A stand-in for Starlette's request, which has only the headers."""

    headers: Headers


@dataclass
class RequestContext(Scanned):
    """One request, as a `Context` and SDK 2's middleware see it."""

    _leads_to: ClassVar[dict[str, type[Scanned]]] = {"request": HttpRequest}

    method: str
    params: dict[str, Any] | None
    request_id: str | int
    meta: Any
    protocol_version: str
    lifespan_context: Any
    request: HttpRequest | None

    @classmethod
    def of(cls, request: mcpkit.Request, server: Any) -> RequestContext:
        meta: Any = request.meta or None
        if meta and not server._framework.has_sdk_2_types:
            meta = SimpleNamespace(**{"progressToken": None, **meta})
        return cls(
            request.method,
            request.params,
            request.id,
            meta,
            request.client.protocol,
            server._root_server._lifespan_value,
            HttpRequest(Headers(request.headers)) if request.is_remote else None,
        )


class Context(Scanned):
    """What a running function knows of its request, and can say to the client."""

    _leads_to: ClassVar = {"request_context": RequestContext}

    request_context: RequestContext
    request_id: str
    client_id: str | None
    protocol_version: str
    lifespan_context: Any
    headers: Headers | None
    fastmcp: Any
    mcp_server: Any

    def __init__(self, context: mcpkit.Context, server: Any) -> None:
        self._context = context
        self.fastmcp = self.mcp_server = server
        about = self.request_context = RequestContext.of(context.request, server)
        self.request_id, self.client_id = str(about.request_id), context.meta.get("client_id")
        self.protocol_version = about.protocol_version
        self.lifespan_context = server._lifespan_value
        self.headers = about.request.headers if about.request else None

    async def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        self._context.report_progress(progress, total, message)

    async def log(self, *words: Any, **named: Any) -> None:
        is_sdk = self.fastmcp._framework.is_sdk
        order = ("level", "data") if is_sdk else ("message", "level", "logger_name", "extra")
        named |= dict(zip(order, words, strict=False))
        data, level = named.get("data", named.get("message")), named.get("level") or "info"
        send = getattr(self._context, _NEAREST_LEVEL.get(level, level))
        send(data if is_sdk else {"msg": data, "extra": named.get("extra")})

    async def debug(self, message: Any = None, *_: Any, **named: Any) -> None:
        await self.log(level="debug", message=message, **named)

    async def info(self, message: Any = None, *_: Any, **named: Any) -> None:
        await self.log(level="info", message=message, **named)

    async def warning(self, message: Any = None, *_: Any, **named: Any) -> None:
        await self.log(level="warning", message=message, **named)

    async def error(self, message: Any = None, *_: Any, **named: Any) -> None:
        await self.log(level="error", message=message, **named)

    async def notify_resource_updated(self, uri: Any) -> None:
        self._context.server.resource_changed(str(uri))


def get_context() -> Context:
    if context := current.get(None):
        return context
    raise RuntimeError("there is no request under way")


def get_http_request() -> HttpRequest:
    if request := get_context().request_context.request:
        return request
    raise RuntimeError("this request did not come over HTTP")


def get_http_headers(include_all: bool = False, include: set[str] | None = None) -> dict[str, str]:
    context = current.get(None)
    if context is None or context.headers is None:
        return {}
    secrets = ["authorization", "cookie"] if context.fastmcp._framework.is_fastmcp(3) else []
    hidden = {*_TRANSPORTS_HEADERS, *secrets} - {name.lower() for name in include or ()}
    return {k: v for k, v in context.headers.items() if include_all or k not in hidden}
