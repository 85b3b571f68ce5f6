"""`Server.include`: selecting components, and serving one server as part of another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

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
from mcpkit._protocol.middleware import BeforeReply, Layer, compose, pass_on
from mcpkit._protocol.request import CallNext, Request
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import nearest
from mcpkit._schema.signature import Signature
from mcpkit._server.mistakes import refuse_method


def select(components: list[BaseComponent], only: frozenset[str]) -> list[BaseComponent]:
    """Pick the components that have one of these names, URIs or tags. Refuse an unknown label."""
    labels = [{c.name, c.key, *c.tags} for c in components]
    known = set().union(*labels)
    if unknown := only - known:
        raise DefinitionError(f"only names {min(unknown)!r}; choose from {sorted(known)}")
    return [c for c, own in zip(components, labels, strict=True) if own & only]


def named_methods(
    source: object, names: list[str], marked: list[BaseComponent], config: SchemaConfig
) -> list[BaseComponent]:
    """Make a tool of each unmarked method or function of `source` that `names` lists."""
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


def refuse_lost_guards(
    module: ModuleType,
    servers: dict[str, Any],
    taken: list[BaseComponent],
    parent: Service,
    are_named: bool,
) -> None:
    """Refuse to take a module's functions past the guards of the module's own server."""
    own = {k: v._service for k, v in servers.items() if v._namespace is vars(module)}
    for name, service in own.items():
        if service is parent or service.includes(parent):
            continue
        added = {id(each.signature.function): each for each in service.catalogue.all()}
        twins = {each: twin for each in taken if (twin := added.get(id(each.signature.function)))}
        # A parent in the same module has as much claim to the marked functions, unless the other
        # server already holds one that was not asked for by name.
        is_as_entitled = parent in own.values() and (are_named or not twins)
        is_weaker = any(_lacks_guards(each, twin) for each, twin in twins.items())
        skips_hooks = not is_as_entitled and _has_other_guards(service, parent)
        if is_weaker or skips_hooks or not (taken or are_named):
            server = f"{module.__name__}.{name}"
            only = f", only={[twins.get(each, each).name for each in taken]}" if taken else ""
            advice = f"include({server}{only})"
            if left := [each.name for each in taken if each not in twins]:
                advice = f"{server}.include({module.__name__}, only={left}), then {advice}"
            raise DefinitionError(f"that would skip the module's own server; write {advice}")


def _lacks_guards(component: BaseComponent, twin: BaseComponent) -> bool:
    """Tell whether the same function was added elsewhere with a guard that this one lacks."""
    guards = twin.options.keys() & {"confirm", "scopes"}
    return any(twin.options[name] != component.options.get(name) for name in guards)


def _has_other_guards(service: Service, parent: Service) -> bool:
    """Tell whether a server has auth, or a hook of its author's, that the parent lacks."""
    shared = _hooks_of(parent)
    return service.auth not in (None, parent.auth) or any(
        hook not in shared and not str(getattr(hook, "__module__", "")).startswith("mcpkit.")
        for hook in _hooks_of(service)
    )


def _hooks_of(service: Service) -> list[object]:
    return [
        *service.catalogue.filters,
        *(layer.function for layer in service.middleware.layers),
        *service.middleware.before_reply,
        *service.interceptors,
        *(around.signature.function for around in service.settings.arounds),
    ]


class Inclusion:
    """The link from a child server to the parent that includes it.

    The parent follows whatever the child gains or loses later. The child's hooks go on guarding the
    child's own components.
    """

    def __init__(
        self, parent: Service, child: Service, prefix: str | None, only: frozenset[str] | None
    ) -> None:
        self._parent, self._child, self._prefix, self._only = parent, child, prefix, only
        #: The parent's copies of the child's components, and the child's methods.
        self._own: set[BaseComponent] = set()
        self._methods: set[str] = set()
        self._copy_of: dict[BaseComponent | None, BaseComponent] = {}
        self._layer: Layer | None = None
        self._interceptors = self._before_reply_count = 0
        found = child.catalogue.all()
        found = found if only is None else select(found, only)
        if child.middleware.must_be_outermost:
            raise DefinitionError(
                "it has middleware that must be outermost, as the plugin search does; "
                "add that to the server that includes it"
            )
        if parent is child or child.includes(parent):
            raise DefinitionError("servers cannot include each other")
        self.check(found)  # first, so that a clash changes nothing
        self.take_hooks()
        parent.included.append(child)
        parent.catalogue.included.append(child.catalogue)
        child.parents.append(self)
        child.changes.parents.append(self._resource_changed)
        self.add(found)

    def check(self, components: list[BaseComponent]) -> None:
        self._parent.check(self._copies(components))

    def add(self, components: list[BaseComponent]) -> None:
        copies = self._copies(components)
        # First, so that the copies are guarded as soon as they can be found.
        self._own.update(copies)
        self._copy_of.update({copy.original: copy for copy in copies})
        self._parent.add(copies)

    def remove(self, component: BaseComponent) -> None:
        if copy := self._copy_of.pop(component, None):
            self._parent.remove(copy)

    def _copies(self, components: list[BaseComponent]) -> list[BaseComponent]:
        only, child = self._only, self._child
        taken = (c for c in components if only is None or only & {c.name, c.key, *c.tags})
        copies = [component.copy(self._prefix) for component in taken]
        for copy in copies:
            copy.inherited_filters = child.catalogue.filters
            copy.inherited_arounds = (child.settings.arounds, *copy.inherited_arounds)
            copy.inherited_options = {**child.settings.function_defaults, **copy.inherited_options}
        return copies

    def take_hooks(self) -> None:
        """Copy the child's new methods, routes, extensions, hooks and middleware to the parent."""
        parent, child, chain = self._parent, self._child, self._child.middleware
        new = child.methods.keys() - BUILT_IN.keys() - self._methods
        for name in new & parent.methods.keys():
            raise DefinitionError(f"both servers define the method {name!r}")
        for path in child.routes.keys() & parent.routes.keys():
            if child.routes[path] != parent.routes[path]:
                raise DefinitionError(f"both servers have the route {path!r}")
        self._methods |= new
        parent.methods.update({name: child.methods[name] for name in new})
        parent.routes.update(child.routes)
        parent.extensions.update(child.extensions)
        parent.has_method_that_logs |= child.has_method_that_logs
        parent.interceptors += map(self._confined, child.interceptors[self._interceptors :])
        parent.middleware.before_reply += map(
            self._confined_before_reply, chain.before_reply[self._before_reply_count :]
        )
        self._interceptors, self._before_reply_count = (
            len(child.interceptors),
            len(chain.before_reply),
        )
        if chain.layers:
            confined = ConfinedMiddleware(parent, child, self._own, self._methods)
            layer = Layer(confined, None if chain.covers_all else chain.named_methods)
            parent.middleware.add(layer, self._layer or "included")
            self._layer = layer
        parent.tell_parents()

    def _confined(self, interceptor: Interceptor) -> Interceptor:
        own = self._own
        return lambda tool: interceptor(tool.original) if tool in own and tool.original else None

    def _confined_before_reply(self, step: BeforeReply) -> BeforeReply:
        async def for_own_parts(request: Request, result: JSON) -> JSON:
            target = self._parent.catalogue.target_of(request)
            if target not in self._own and request.method not in self._methods:
                return result
            with _seen_from(self._child, request, _renamer(target, request, to_child=True)):
                return await step(request, result)

        return for_own_parts

    def _resource_changed(self, uri: str) -> None:
        """Report a change to the parent, unless it left out a resource that filters may hide."""
        catalogue = self._child.catalogue
        found = catalogue.unfiltered.find_resource(uri) if catalogue.is_filtered else None
        if not found or self._parent.catalogue.copy_of(found[0]):
            self._parent.changes.resource_changed(uri)


class ConfinedMiddleware:
    """An included server's middleware, run only for requests aimed at that server's own parts."""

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
            await self._fill_state_for_filters(request)
        target = self._parent.catalogue.target_of(request)
        if request.is_review and not target:  # a task outlives its tool
            target = self._parent.catalogue.removed.get(("tools", request.params["name"]))
        if not (target in self._own or request.method in self._methods or self._listens(request)):
            return await call_next(request)
        to_child, to_parent = (_renamer(target, request, inwards) for inwards in (True, False))

        async def back_in_parent(request: Request) -> JSON:
            with _seen_from(self._parent, request, to_parent):
                return await call_next(request)

        with _seen_from(self._child, request, to_child):
            return await compose(self._layers, back_in_parent)(request)

    async def _fill_state_for_filters(self, request: Request) -> None:
        """Run the child's middleware on a dummy `tools/list` that shares the request's `state`.

        The child's filters may need what its middleware leaves there, whatever the request is aimed
        at.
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
            # Leave the target visible: the middleware runs again for it, and can say why it
            # refuses.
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


def _renamer(
    target: BaseComponent | None, request: Request, to_child: bool
) -> Callable[[str], str] | None:
    """Make a function that strips or restores a prefix, as a child's hooks use unprefixed names."""
    if not (target and target.original and request.method in BUILT_IN) or target.kind == "resource":
        return None
    if not (prefix := target.name.removesuffix(target.original.name)):
        return None
    return lambda name: name.removeprefix(prefix) if to_child else prefix + name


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
