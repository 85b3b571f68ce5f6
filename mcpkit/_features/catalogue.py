"""The components of one server, and the filters that decide which exist for each caller."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import INVALID_PARAMS, DefinitionError, ProtocolError, ToolError
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._features.component import BaseComponent
from mcpkit._features.uri_template import normalise
from mcpkit._protocol.exchange import Exchange, exchange_of
from mcpkit._protocol.request import Component, Request, Served
from mcpkit._schema.problems import nearest, preview

if TYPE_CHECKING:
    from mcpkit._server.server import Server

_MAX_REMOVED = 256

Filter = Callable[[Component, Request], object]

#: Set inside a filter, whose own look at `request.component` must not run the filters again.
is_filtering: ContextVar[bool] = ContextVar("is_filtering", default=False)


class Catalogue:
    """What a server offers. It may change while requests read it."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.filters: list[Filter] = []
        #: Those of the servers that it includes.
        self.included: list[Catalogue] = []
        #: Those of the filters that hold whoever asks, such as `--read-only`.
        self.selection: list[Callable[[Component, Any], object]] = []
        #: While this one is served as a part of others: the outermost of each.
        self.served_in: list[Catalogue] = []
        self.unfiltered = VisibleCatalogue(self, None, is_filtered=False)
        self._copies: dict[BaseComponent, BaseComponent] = {}
        # Each feature knows the class of what is in its own table.
        self.tools: dict[str, Any] = {}
        self.resources: dict[str, Any] = {}
        self.templates: dict[str, Any] = {}
        self.prompts: dict[str, Any] = {}
        #: `resources` again, by the normal spelling of their URIs.
        self.normalised: dict[str, Any] = {}
        #: The latest that were removed, by table and key, since a cursor may still name one.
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
        """Add all of them, or none if a name is taken."""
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
        """Whether what exists depends on who asks."""
        if self.filters or not self.included:
            return bool(self.filters)
        return any(child.is_filtered for child in self.included)

    def select(self, accepts: Callable[[Component, Any], object]) -> None:
        """Add a filter that does not look at the request, and so holds where there is none too."""
        self.filters.append(accepts)
        self.selection.append(accepts)

    def copy_of(self, component: BaseComponent) -> BaseComponent | None:
        """Find what a component of an included server is here."""
        if direct := self._copies.get(component):
            return direct
        nearer = filter(None, (child.copy_of(component) for child in self.included))
        return next(filter(None, map(self._copies.get, nearer)), None)

    def seen_by(self, exchange: Exchange) -> VisibleCatalogue:
        """Apply the filters. A submitted request sees what its caller does."""
        channel = exchange.channel
        if not channel.from_client:
            return self.seen_with(channel.caller)
        return VisibleCatalogue(self, exchange.view) if self.is_filtered else self.unfiltered

    def seen_with(self, request: Request | None) -> VisibleCatalogue:
        """Apply the filters, and those of the servers that this one is being served in."""
        if self.is_filtered or any(outer.is_filtered for outer in self.served_in):
            return VisibleCatalogue(self, request, outer=self.served_in[:])
        return self.unfiltered

    def target_of(self, request: Request, filtered: bool = True) -> BaseComponent | None:
        """Find what `request.component` is a view of."""
        exchange = exchange_of(request)
        filtered = filtered and not is_filtering.get()
        if exchange and isinstance(tool := exchange.tool, BaseComponent):  # a plugin has named it
            outermost = exchange.service.catalogue  # its filters include all the others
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
    """The components that exist for the sender of `request`. With None, for the process."""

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
            for named in component.lineage():  # each server's filters know it by their own name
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
        """As `get`, but what is missing is an error that suggests the nearest name."""
        if component := self.get(key, *tables):
            return component
        known = [c.key for table in tables for c in self._catalogue.listed(table) if self.has(c)]
        raise ProtocolError(INVALID_PARAMS, f"Unknown {kind} {preview(key)}{nearest(key, known)}")

    def find_resource(self, uri: str) -> tuple[Any, dict[str, list[str]]] | None:
        """The resource at a URI, with the values of its template's variables."""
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
        """Whether news of this URI would tell of nothing that is hidden."""
        found = self._is_filtered and self._catalogue.unfiltered.find_resource(uri)
        resource = found[0] if found else self._catalogue.removed.get(("resources", uri))
        return not resource or self.has(resource)

    def target(self, method: str, params: JSON) -> BaseComponent | None:
        """What a request of one of the protocol's own methods is aimed at."""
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
        """Some of a list, and the cursor of the next page if there is one.

        A cursor names the last entry. So a removal skips nothing, and it counts nothing hidden.
        Middleware may give a tuple of keys in its place, for a page of just those.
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


def _cursor_of(component: BaseComponent) -> str:
    return f"{component.table}{component.generation or ''}>{component.key}"


def _verdict(answer: object) -> bool:
    if answer is not True and isinstance(answer, Awaitable):  # which would count as a yes
        getattr(answer, "close", lambda: None)()
        raise TypeError("a filter must be sync; await in middleware, and use request.state")
    return bool(answer)
