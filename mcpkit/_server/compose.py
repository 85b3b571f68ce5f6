"""Serving one server's parts as part of another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mcpkit._base.errors import DefinitionError, ProtocolError, ToolError
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._features.component import BaseComponent
from mcpkit._features.marks import marks_of
from mcpkit._features.methods import BUILT_IN
from mcpkit._features.plugin_methods import PluginMethod
from mcpkit._features.service import Interceptor, Service
from mcpkit._features.subscriptions import MAX_SUBSCRIBED
from mcpkit._features.tools import Tool
from mcpkit._protocol.exchange import exchange_of
from mcpkit._protocol.middleware import Layer, compose, pass_on
from mcpkit._protocol.request import CallNext, Request
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import nearest
from mcpkit._schema.signature import Signature
from mcpkit._server.mistakes import refuse_method


def select(components: list[BaseComponent], only: frozenset[str]) -> list[BaseComponent]:
    """Those with one of these names, URIs or tags."""
    labels = [{c.name, c.key, *c.tags} for c in components]
    known = set().union(*labels)
    if unknown := only - known:
        raise DefinitionError(f"only names {min(unknown)!r}; choose from {sorted(known)}")
    return [c for c, own in zip(components, labels, strict=True) if own & only]


def named_methods(
    source: object, names: list[str], marked: list[BaseComponent], config: SchemaConfig
) -> list[BaseComponent]:
    """A tool for each name that is no label of a marked part, but a method or function."""
    labels = {label for c in marked for label in (c.name, c.key, *c.tags)}
    tools: list[BaseComponent] = []
    for name in (name for name in dict.fromkeys(names) if name not in labels):
        method = getattr(source, name, None)
        if callable(method) and not marks_of(method):
            refuse_method(method, "tool")
            tools.append(Tool(Signature(method), {"name": name}, config))
        elif not marked:
            hint = nearest(name, dir(source))
            raise DefinitionError(f"only names {name!r}, which is no method of it{hint}")
    return tools


def include_service(parent: Service, child: Service, copies: list[BaseComponent]) -> None:
    """Take over all but the components. The child's hooks go on guarding what is its own."""
    for name in (child.methods.keys() & parent.methods.keys()) - BUILT_IN.keys():
        raise DefinitionError(f"both servers define the method {name!r}")
    for path in child.routes.keys() & parent.routes.keys():
        if child.routes[path] != parent.routes[path]:
            raise DefinitionError(f"both servers have the route {path!r}")
    if child.middleware.must_be_outermost:
        raise DefinitionError(
            "it has middleware that must be outermost, as the plugin search does; "
            "add that to the server that includes it"
        )
    parent.catalogue.check(copies)  # first, so that a clash changes nothing
    parent.included.append(child)
    parent.catalogue.included.append(child.catalogue)
    child.is_included = True
    methods = {name: method for name, method in child.methods.items() if name not in BUILT_IN}
    parent.methods.update(methods)
    parent.routes.update(child.routes)
    parent.extensions.update(child.extensions)
    parent.has_method_that_logs |= child.has_method_that_logs
    for component in copies:
        component.inherited_filters = child.catalogue.filters
        defaults = child.settings.function_defaults
        component.inherited_options = {**defaults, **component.inherited_options}
    own, taken = set(copies), {component.original for component in copies}

    def tell_parent(uri: str) -> None:
        """Of what it has not taken, the parent cannot ask the child's filters."""
        found = (
            child.catalogue.seen_with(None).find_resource(uri)
            if child.catalogue.is_filtered
            else None
        )
        if not found or found[0] in taken:
            parent.changes.resource_changed(uri)

    child.changes.parents.append(tell_parent)

    def confine_interceptor(interceptor: Interceptor) -> Interceptor:
        return lambda tool: interceptor(tool.original) if tool in own and tool.original else None

    parent.interceptors += map(confine_interceptor, child.interceptors)
    if child.middleware.layers:
        covered = None if child.middleware.covers_all else child.middleware.named_methods
        confined = ConfinedMiddleware(parent, child, own, set(methods))
        parent.middleware.add(Layer(confined, covered), "included")


class ConfinedMiddleware:
    """An included server's middleware, around the requests that are aimed at its own parts."""

    def __init__(
        self, parent: Service, child: Service, own: set[BaseComponent], methods: set[str]
    ) -> None:
        self._parent, self._child, self._own, self._methods = parent, child, own, methods
        self._layers = child.middleware.layers

    async def __call__(self, request: Request, call_next: CallNext) -> JSON:
        exchange = exchange_of(request)
        served = exchange.service if exchange else None
        assert isinstance(served, Service)
        method = served.methods.get(request.method)
        if isinstance(method, PluginMethod) and method.about:
            await pass_on(request, partial(method.find_tool, served))
        if self._child.catalogue.is_filtered and request.method != "ping":
            await self._let_it_look_up(request)
        target = self._parent.catalogue.target_of(request)
        if not (target in self._own or request.method in self._methods or self._listens(request)):
            return await call_next(request)
        # The child's middleware knows its components by the names that they have there.
        prefix = ""
        if target and target.original and request.method in BUILT_IN and target.kind != "resource":
            prefix = target.name.removesuffix(target.original.name)

        async def back_in_parent(request: Request) -> JSON:
            with _seen_from(
                self._parent, request, (lambda name: prefix + name) if prefix else None
            ):
                return await call_next(request)

        with _seen_from(
            self._child, request, (lambda name: name.removeprefix(prefix)) if prefix else None
        ):
            return await compose(self._layers, back_in_parent)(request)

    async def _let_it_look_up(self, request: Request) -> None:
        """Its filters may need what its middleware leaves in `state`, whatever the request is for.

        So that middleware is first shown a list of its own, which shares only the state.
        """

        async def no_tools(_: Request) -> JSON:
            return {"tools": []}

        listing = Request()
        vars(listing).update(
            vars(request), method="tools/list", params={}, _catalogue=self._child.catalogue
        )
        try:
            await compose([each for each in self._layers if each.methods is None], no_tools)(
                listing
            )
        except Exception as error:
            if not isinstance(error, (ToolError, ProtocolError)):
                log("an included server's middleware failed, so its parts are hidden", error)
            # Around its target, the middleware will run again, and can then say why it refuses.
            target = self._parent.catalogue.target_of(request, filtered=False)
            request._hide(c for c in self._own if c is not target)

    def _listens(self, request: Request) -> bool:
        match request.method, request.params:
            case "subscriptions/listen", {"notifications": {"resourceSubscriptions": list(uris)}}:
                visible = self._parent.catalogue.seen_with(request)
                # A longer list is refused further on.
                found = (visible.find_resource(str(uri)) for uri in uris[:MAX_SUBSCRIBED])
                return any(each and each[0] in self._own for each in found)
        return False


@contextmanager
def _seen_from(
    service: Service, request: Request, rename: Callable[[str], str] | None
) -> Iterator[None]:
    before, catalogue_before = request.params, request._catalogue
    request._catalogue = service.catalogue
    if rename and request.method == "completion/complete":
        request.params = {**before, "ref": {**before["ref"], "name": rename(before["ref"]["name"])}}
    elif rename:
        request.params = {**before, "name": rename(before["name"])}
    try:
        yield
    finally:
        request._catalogue = catalogue_before
        if rename:
            request.params = before
