"""A request as middleware and plugins see it: its sender, its target, and the base of `Auth`."""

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
        """The date of the protocol revision that the client speaks."""
        self.capabilities = capabilities
        """The capabilities that the client declares, such as `elicitation`."""
        self.name = name
        self.version = version


class Principal:
    """The caller that a verified token identifies.

    Args:
        subject: The user or client. Sessions, question state and tasks belong to it.
        scopes: What the token allows, as a collection or as one string with spaces.
        claims: All else that is known of the token.
    """

    __slots__ = ("claims", "scopes", "subject")

    def __init__(
        self, subject: str, scopes: Iterable[str] = (), claims: Mapping[str, Any] | None = None
    ) -> None:
        if subject is None:  # as from a lookup of an unknown token
            raise TypeError("a Principal needs a subject; to refuse a token, return None")
        if isinstance(scopes, Mapping):
            raise TypeError("scopes must be a list; give a dict as claims=")
        self.subject = subject
        self.scopes = scope_set(scopes)
        self.claims: Mapping[str, Any] = claims or {}

    def __repr__(self) -> str:
        return f"Principal({self.subject!r}, {sorted(self.scopes)})"


def scope_set(scopes: Iterable[str]) -> frozenset[str]:
    """Make a set of scopes from a collection, or from OAuth's space-separated string."""
    return frozenset(scopes.split() if isinstance(scopes, str) else scopes)


class Served(Protocol):
    """The interface of a tool, a resource or a prompt. `mcpkit._features` implements it."""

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
    """The interface of a server's catalogue, as far as the protocol layer needs it."""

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
        """Give the kind of component. A resource template counts as a resource."""
        return self._served.kind

    @property
    def name(self) -> str:
        """Give the component's name, with its prefix if it was included with one."""
        return self._served.name

    @property
    def definition(self) -> JSON:
        """Give a copy of the component's entry in a list result, such as that of `tools/list`."""
        self._served.prepare(final=True)
        return dict(copy(self._served.definition))

    @property
    def tags(self) -> frozenset[str]:
        """Give the component's `tags` option, as a set."""
        return self._served.tags

    @property
    def options(self) -> Mapping[str, Any]:
        """Give the component's options, such as `read_only`, `scopes` or a resource's `uri`."""
        return MappingProxyType(self._served.options)

    @property
    def function(self) -> Callable[..., Any]:
        """Give the function that serves the component."""
        return self._served.signature.function

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class Request:
    """One JSON-RPC request. What middleware changes on it takes effect in `call_next`."""

    id: str | int
    """The JSON-RPC id. The reply always has the one that the client sent."""
    method: str
    """The JSON-RPC method, such as `tools/call`."""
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
    """Whether the request came over HTTP, where scopes are enforced and errors are masked."""
    state: dict[str, Any]
    """A dict for this request alone, where middleware leaves values for filters and functions."""
    is_review: bool = False
    """Whether this call was made earlier, as a task, and comes again only to show its result."""

    _review: Callable[[JSON, JSON], Awaitable[JSON]] | None = None
    #: The `Exchange` that this is a view of, unless that has ended. `exchange_of` gives it.
    _exchange: object = None
    #: The catalogue whose names the request uses: in an included server's middleware, that
    #: server's.
    _catalogue: Directory
    _server: Server
    #: Components that stay hidden from this request, even if the filters would now show them.
    _hidden: set[Served] | None = None

    @property
    def component(self) -> Component | None:
        """Give the request's target. None if this caller sees no such component, or for a list."""
        found = self._catalogue.target_of(self)
        return found.view if found else None

    @property
    def server(self) -> Server:
        """Give the `Server` that is being served. Under `include`, that is the outermost one."""
        return self._server

    async def review(self, params: JSON, result: JSON) -> JSON:
        """Pass the result of a deferred `tools/call` through all middleware, and give what is left.

        Call this from the middleware of a plugin whose method delivers such a result.
        """
        if self._review is None:
            raise RuntimeError("only middleware can call request.review()")
        return await self._review(params, result)

    def _hide(self, components: Iterable[Served]) -> None:
        if self._hidden is None:
            self._hidden = set()
        self._hidden.update(components)

    def _without_params(self) -> Request:
        """Copy the request for filters to use later, without the params, which may be large."""
        kept = Request()
        vars(kept).update(vars(self), params={}, meta={}, _exchange=None, _review=None)
        return kept


CallNext = Callable[[Request], Awaitable[JSON]]
"""What middleware awaits in order to pass a request on. It gives the result, a dict."""


class Authenticator:
    """The base class of `mcpkit.auth.Auth`, which decides who may call over HTTP. Use `Auth`."""

    # Every member is private, since whatever `Auth` inherits would otherwise be public.
    #: The scopes that every request needs.
    _scopes: frozenset[str]
    #: This server's public URL, and those of the authorization servers.
    _resource: str | None
    _issuer_urls: list[str]
    #: Whether a token may also come as a key, in the header `X-API-Key`. A JWT may not.
    _takes_keys: bool

    def _advertised(self, scope: str) -> str:
        """Return what a client must ask its authorization server for, to be granted `scope`.

        An empty `scope` means no scope in particular. The result may be several scopes, with
        spaces.
        """
        return scope

    async def _start(self) -> None:
        """Prepare to serve, or raise `DefinitionError` if the configuration is unusable."""
        raise NotImplementedError

    async def _verify(self, token: str, threads: ThreadPool, is_key: bool) -> Principal | None:
        """Return the token's principal, or None if invalid. Blocking work runs on `threads`."""
        raise NotImplementedError
