"""A request as middleware and plugins see it: who sent it, and what it is aimed at."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Protocol

from mcpkit._base.json import JSON, copy
from mcpkit._runtime.threads import ThreadPool
from mcpkit._schema.signature import Signature

if TYPE_CHECKING:
    from mcpkit._server.server import Server


class ClientInfo:
    """What the client says of itself. None of it is verified."""

    __slots__ = ("capabilities", "name", "protocol", "version")

    def __init__(
        self, protocol: str, capabilities: JSON, name: str = "", version: str = ""
    ) -> None:
        self.protocol = protocol
        """The date of the protocol revision that it speaks."""
        self.capabilities = capabilities
        """The capabilities that it declares, such as `elicitation`."""
        self.name = name
        self.version = version


class Principal:
    """Whom a verified token stands for.

    Args:
        subject: The user or client. Sessions, question state and tasks belong to it.
        scopes: What the token allows, as a collection or as one string with spaces.
        claims: All else that is known of the token.
    """

    __slots__ = ("claims", "scopes", "subject")

    def __init__(
        self, subject: str, scopes: Iterable[str] = (), claims: Mapping[str, Any] | None = None
    ) -> None:
        self.subject = subject
        self.scopes = scope_set(scopes)
        self.claims: Mapping[str, Any] = claims or {}

    def __repr__(self) -> str:
        return f"Principal({self.subject!r}, {sorted(self.scopes)})"


def scope_set(scopes: Iterable[str]) -> frozenset[str]:
    """Scopes from a collection, or from one string as OAuth writes them."""
    return frozenset(scopes.split() if isinstance(scopes, str) else scopes)


class Served(Protocol):
    """What this layer needs of a tool, a resource or a prompt, which the features define."""

    name: str
    definition: JSON
    tags: frozenset[str]
    options: JSON
    signature: Signature
    view: Component

    @property
    def kind(self) -> Literal["tool", "resource", "prompt"]: ...
    @property
    def key(self) -> str: ...
    def prepare(self, final: bool) -> None: ...
    def lineage(self) -> Iterator[Served]: ...


class Directory(Protocol):
    """What this layer needs of a server's catalogue."""

    server: Server

    @property
    def is_filtered(self) -> bool: ...
    def target_of(self, request: Request, filtered: bool = True) -> Served | None: ...


class Component:
    """A tool, a resource or a prompt of a server. It is read-only."""

    __slots__ = ("_served",)

    def __init__(self, served: Served) -> None:
        self._served = served

    @property
    def kind(self) -> Literal["tool", "resource", "prompt"]:
        """A resource template is a resource."""
        return self._served.kind

    @property
    def name(self) -> str:
        """With its prefix, if it was included with one."""
        return self._served.name

    @property
    def definition(self) -> JSON:
        """A copy of its entry in a list."""
        self._served.prepare(final=True)
        return dict(copy(self._served.definition))

    @property
    def tags(self) -> frozenset[str]:
        """Its option `tags`, as a set."""
        return self._served.tags

    @property
    def options(self) -> Mapping[str, Any]:
        """The options that it was given, such as `read_only`, `scopes` or a resource's `uri`."""
        return MappingProxyType(self._served.options)

    @property
    def function(self) -> Callable[..., Any]:
        """The function that serves it."""
        return self._served.signature.function

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class Request:
    """One JSON-RPC request. What middleware changes on it takes effect in `call_next`."""

    id: str | int
    """The JSON-RPC id. The reply always has the one that the client sent."""
    method: str
    """Such as `tools/call`."""
    params: JSON
    """The JSON-RPC params, such as `name` and `arguments`."""
    meta: JSON
    """The `_meta` of the params."""
    client: ClientInfo
    """What the client says of itself."""
    headers: Mapping[str, str]
    """HTTP headers, by their names in lower case. Empty on stdio."""
    principal: Principal | None
    """The authenticated caller, if there is one."""

    address: str | None
    """The client's IP address, as the ASGI server reports it. None on stdio."""
    is_remote: bool
    """Whether it came over HTTP, where scopes are enforced and errors are masked."""
    state: dict[str, Any]
    """For this request alone. Middleware can leave things here for filters and functions."""
    is_review: bool = False
    """Whether this call was made earlier, as a task, and comes again only to show its result."""

    _review: Callable[[JSON, JSON], Awaitable[JSON]] | None = None
    #: The `Exchange` that this is a view of, unless that has ended. `exchange_of` gives it.
    _exchange: object = None
    #: The catalogue whose names it uses. In an included server's middleware, that server's.
    _catalogue: Directory
    _server: Server
    #: Components that stay hidden from it, whatever the filters say by now.
    _hidden: set[Served] | None = None

    @property
    def component(self) -> Component | None:
        """What it is aimed at. None if that does not exist for this caller, or as for a list."""
        found = self._catalogue.target_of(self)
        return found.view if found else None

    @property
    def server(self) -> Server:
        """The `Server` that is being served. Under `include`, that is the outermost."""
        return self._server

    async def review(self, params: JSON, result: JSON) -> JSON:
        """Pass the result of a deferred `tools/call` through all middleware, and give what is left.

        It is for the middleware of a plugin whose method delivers such a result.
        """
        if self._review is None:
            raise RuntimeError("only middleware can call request.review()")
        return await self._review(params, result)

    def _hide(self, components: Iterable[Served]) -> None:
        if self._hidden is None:
            self._hidden = set()
        self._hidden.update(components)

    def _without_params(self) -> Request:
        """Copy it for filters to judge by later. The params are left out, as they may be large."""
        kept = Request()
        vars(kept).update(vars(self), params={}, meta={}, _exchange=None, _review=None)
        return kept


CallNext = Callable[[Request], Awaitable[JSON]]
"""What middleware awaits in order to pass a request on. It gives the result, a dict."""


class Authenticator:
    """Decides who may call over HTTP. Make a `mcpkit.auth.Auth`."""

    # All of this is underscored, since whatever `Auth` inherits would be public.
    #: What every request needs.
    _scopes: frozenset[str]
    #: This server's public URL, and those of the authorization servers.
    _resource: str | None
    _issuer_urls: list[str]
    #: Whether a token may also come as a key, in the header `X-API-Key`. A JWT may not.
    _takes_keys: bool

    def _advertised(self, scope: str) -> str:
        """What a client must ask its authorization server for, in order to be granted `scope`.

        "" stands for no scope in particular. The result may be several, with spaces between.
        """
        return scope

    async def _start(self) -> None:
        """Raise `DefinitionError` if it is unfit to serve."""
        raise NotImplementedError

    async def _verify(self, token: str, threads: ThreadPool, is_key: bool) -> Principal | None:
        """Whom the token stands for. Whatever blocks runs on `threads`."""
        raise NotImplementedError
