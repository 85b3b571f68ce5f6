"""The components of one server, and the filters that decide which exist for each caller."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import INVALID_PARAMS, DefinitionError, ProtocolError, ToolError
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._features.component import BaseComponent
from mcpkit._protocol.exchange import Exchange, exchange_of
from mcpkit._protocol.request import Component, Request, Served
from mcpkit._schema.problems import nearest, preview

if TYPE_CHECKING:
    from mcpkit._server.server import Server

_MAX_REMOVED = 256

Filter = Callable[[Component, Request], object]

#: True while a filter runs, so that its own use of `request.component` does not run filters again.
is_filtering: ContextVar[bool] = ContextVar("is_filtering", default=False)


class Catalogue:
    """A server's tools, resources and prompts. They may change while requests read them."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.filters: list[Filter] = []
        #: The catalogues of the servers that this server includes.
        self.included: list[Catalogue] = []
        #: The filters that ignore the request, such as `--read-only`, and so apply without one.
        self.selection: list[Callable[[Component, Any], object]] = []
        #: While this server is served as part of other servers: each outermost server's catalogue.
        self.served_in: list[Catalogue] = []
        self.unfiltered = VisibleCatalogue(self, None, is_filtered=False)
        self._copies: dict[BaseComponent, BaseComponent] = {}
        # Typed as `Any`, since each feature knows the class of the entries in its own table.
        self.tools: dict[str, Any] = {}
        self.resources: dict[str, Any] = {}
        self.templates: dict[str, Any] = {}
        self.prompts: dict[str, Any] = {}
        #: The entries of `resources`, by their normalised URIs.
        self.normalised: dict[str, Any] = {}
        #: Recently removed components, by table and key, since a cursor may still name one.
        self.removed: dict[tuple[str, str], BaseComponent] = {}
        self.last_position = 0
        self._lock = threading.Lock()

    def all(self) -> list[BaseComponent]:
        with self._lock:
            tables = (self.tools, self.resources, self.templates, self.prompts)
            return [component for table in tables for component in table.values()]

    def listed(self, table: str) -> list[BaseComponent]:
        with self._lock:
            return list(getattr(self, table).values())

    def check(self, components: list[BaseComponent]) -> None:
        new: dict[tuple[str, str], BaseComponent] = {}
        for component in components:
            kind, key = component.kind, component.key
            if other := self._table(component).get(key) or new.get((kind, key)):
                raise DefinitionError(
                    f"two {kind}s are called {key!r}: {other.signature} and "
                    f"{component.signature}; rename one, or include it with a prefix"
                )
            new[kind, key] = component

    def add(self, components: list[BaseComponent]) -> None:
        """Add all the components, or none if any name is taken."""
        with self._lock:
            self.check(components)
            for component in components:
                component.position = self.last_position = self.last_position + 1
                former = self.removed.get((component.table, component.key))
                component.generation = former.generation + 1 if former else 0
                self._table(component)[component.key] = component
                if component.original:
                    self._copies[component.original] = component
                if component.table == "resources":
                    self.normalised.setdefault(normalise(component.key), component)

    def remove(self, component: BaseComponent) -> None:
        with self._lock:
            self._table(component).pop(component.key, None)
            if component.original and self._copies.get(component.original) is component:
                del self._copies[component.original]
            self.removed[component.table, component.key] = component
            if len(self.removed) > _MAX_REMOVED:
                del self.removed[next(iter(self.removed))]
            if self.normalised.get(normalise(component.key)) is component:
                del self.normalised[normalise(component.key)]

    @property
    def is_filtered(self) -> bool:
        """Tell whether this server, or any that it includes, has a filter."""
        if self.filters or not self.included:
            return bool(self.filters)
        return any(child.is_filtered for child in self.included)

    def select(self, accepts: Callable[[Component, Any], object]) -> None:
        """Add a filter that ignores the request, and so also applies when there is no request."""
        self.filters.append(accepts)
        self.selection.append(accepts)

    def copy_of(self, component: BaseComponent) -> BaseComponent | None:
        """Find this catalogue's copy of an included server's component."""
        if direct := self._copies.get(component):
            return direct
        nearer = filter(None, (child.copy_of(component) for child in self.included))
        return next(filter(None, map(self._copies.get, nearer)), None)

    def seen_by(self, exchange: Exchange) -> VisibleCatalogue:
        """Give the components visible to a request. A submitted request gets its caller's view."""
        channel = exchange.channel
        if not channel.from_client:
            return self.seen_with(channel.caller)
        return VisibleCatalogue(self, exchange.view) if self.is_filtered else self.unfiltered

    def seen_with(self, request: Request | None) -> VisibleCatalogue:
        """Apply this server's filters, and those of the servers that it is served as part of."""
        if self.is_filtered or any(outer.is_filtered for outer in self.served_in):
            return VisibleCatalogue(self, request, outer=self.served_in[:])
        return self.unfiltered

    def target_of(self, request: Request, filtered: bool = True) -> BaseComponent | None:
        """Find the component that a request is aimed at, for `request.component`."""
        exchange = exchange_of(request)
        filtered = filtered and not is_filtering.get()
        # A plugin's method has named the tool.
        if exchange and isinstance(tool := exchange.tool, BaseComponent):
            # This catalogue's filters include all the others.
            outermost = exchange.service.catalogue
            assert isinstance(outermost, Catalogue)
            is_visible = not filtered or outermost.seen_with(request).has(tool)
            named = (c for c in tool.lineage() if self.tools.get(c.name) is c)
            return next(named, None) if is_visible else None
        if not filtered:
            visible = self.unfiltered
        elif exchange and not exchange.channel.from_client:
            visible = self.seen_by(exchange)
        else:
            visible = VisibleCatalogue(self, request, self.is_filtered)
        found = visible.target(request.method, request.params)
        if not found and (hidden := self.unfiltered.target(request.method, request.params)):
            request._hide([hidden])
        return found

    def _table(self, component: BaseComponent) -> dict[str, BaseComponent]:
        table: dict[str, BaseComponent] = getattr(self, component.table)
        return table


class VisibleCatalogue:
    """The components that the sender of `request` may see. With None, only `selection` applies."""

    def __init__(
        self,
        catalogue: Catalogue,
        request: Request | None,
        is_filtered: bool = True,
        outer: Sequence[Catalogue] = (),
    ) -> None:
        self._catalogue, self._request, self._is_filtered = catalogue, request, is_filtered
        self._outer = [VisibleCatalogue(each, request) for each in outer]
        self._has_logged = False

    def has(self, component: BaseComponent) -> bool:
        if not self._is_filtered:
            return True
        for outer in self._outer:
            if not outer.has(outer._catalogue.copy_of(component) or component):
                return False
        if (request := self._request) is None:
            return all(accepts(component.view, None) for accepts in self._catalogue.selection)
        filters: Sequence[Filter] = self._catalogue.filters
        token = is_filtering.set(True)
        try:
            # Each server's filters get the component under its name in that server.
            for named in component.lineage():
                if not all(_verdict(accepts(named.view, request)) for accepts in filters):
                    return False
                filters = named.inherited_filters
            return not (request._hidden and self._was_hidden(component, request._hidden))
        except (Exception, SystemExit) as error:
            if not self._has_logged and not isinstance(error, (ToolError, ProtocolError)):
                self._has_logged = True
                log(f"a filter failed, so {component.kind} {component.name} is hidden", error)
            return False
        finally:
            is_filtering.reset(token)

    def _was_hidden(self, component: BaseComponent, hidden: set[Served]) -> bool:
        """Keep a component hidden for the rest of the request: middleware has not checked it."""
        if hidden.isdisjoint(component.lineage()):
            return False
        if not self._has_logged:
            self._has_logged = True
            log(
                f"{component.kind} {component.name} stays hidden, as it was to earlier middleware; "
                "the middleware that fills request.state must come first, and must succeed"
            )
        return True

    def all(self) -> list[BaseComponent]:
        return list(filter(self.has, self._catalogue.all()))

    def get(self, key: object, *tables: str) -> Any:
        for table in tables if isinstance(key, str) else ():
            if (component := getattr(self._catalogue, table).get(key)) and self.has(component):
                return component
        return None

    def require(self, kind: str, key: str, *tables: str) -> Any:
        """Find a component as `get` does, or raise an error that suggests the nearest name."""
        if component := self.get(key, *tables):
            return component
        known = [c.key for table in tables for c in self._catalogue.listed(table) if self.has(c)]
        raise ProtocolError(INVALID_PARAMS, f"Unknown {kind} {preview(key)}{nearest(key, known)}")

    def find_resource(self, uri: str) -> tuple[Any, dict[str, list[str]]] | None:
        """Find the resource at a URI, with the values of its template's variables."""
        if resource := self.get(uri, "resources"):
            return resource, {}
        fixed = self.get(normalise(uri), "normalised")
        # A variable in the host's place keeps its case, so users://ME is not users://me.
        if fixed and normalise(uri, host=False) == normalise(fixed.key, host=False):
            return fixed, {}
        for resource in self._catalogue.templates.copy().values():
            if (matched := resource.template.match(uri)) is not None and self.has(resource):
                return (
                    (fixed, {})
                    if fixed and resource.template.has_fixed_host
                    else (resource, matched)
                )
        return (fixed, {}) if fixed else None

    def may_hear_of(self, uri: str) -> bool:
        """Tell whether the caller may be notified about a URI: not if its resource is hidden."""
        found = self._is_filtered and self._catalogue.unfiltered.find_resource(uri)
        resource = found[0] if found else self._catalogue.removed.get(("resources", uri))
        return not resource or self.has(resource)

    def target(self, method: str, params: JSON) -> BaseComponent | None:
        """Find the component that a request of a built-in method is aimed at."""
        found = None
        match method, params:
            case "tools/call", {"name": name}:
                found = self.get(name, "tools")
            case ("prompts/get", {"name": name}) | (
                "completion/complete",
                {"ref": {"type": "ref/prompt", "name": name}},
            ):
                found = self.get(name, "prompts")
            case "completion/complete", {"ref": {"uri": uri}}:
                found = self.get(uri, "resources", "templates")
            case _, {"uri": str(uri)} if not method.endswith("/list"):
                found = (self.find_resource(uri) or [None])[0]
        return found

    def page(self, table: str, cursor: object, size: int | None) -> tuple[list[BaseComponent], str]:
        """Return one page of a list, and the next page's cursor, or "" after the last page.

        A cursor names the last entry sent, so a removal skips nothing, and a cursor does not reveal
        how many entries are hidden. Middleware may pass a tuple of keys as the cursor, to get a
        page of just those entries.
        """
        if type(cursor) is tuple:
            return list(filter(None, (self.get(key, table) for key in cursor))), ""
        after = self._position_of(table, cursor)
        rest = (c for c in self._catalogue.listed(table) if c.position > after and self.has(c))
        page = list(islice(rest, size))
        return page, _cursor_of(page[-1]) if next(rest, None) else ""

    def _position_of(self, table: str, cursor: object) -> int:
        if cursor is None or cursor == "":
            return 0
        key = str(cursor).partition(">")[2]
        for last in (self.get(key, table), self._catalogue.removed.get((table, key))):
            if last and cursor == _cursor_of(last) and self.has(last):
                return int(last.position)
        raise ProtocolError(INVALID_PARAMS, "Invalid cursor; list again from the start")


def normalise(uri: str, host: bool = True) -> str:
    """Give a URI's normal spelling. A server without resources need not import the code for it."""
    from mcpkit._features import uri_template

    return uri_template.normalise(uri, host)


def _cursor_of(component: BaseComponent) -> str:
    return f"{component.table}{component.generation or ''}>{component.key}"


def _verdict(answer: object) -> bool:
    if answer is True:
        return True
    # An awaitable or an iterator is truthy, and would count as a yes.
    if isinstance(answer, Awaitable):
        getattr(answer, "close", lambda: None)()
        raise TypeError("a filter must be sync; await in middleware, and use request.state")
    if isinstance(answer, Iterator):
        raise TypeError("a filter gave an iterator; pass it to all() or any()")
    return bool(answer)
