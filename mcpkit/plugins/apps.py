"""MCP Apps, the extension `io.modelcontextprotocol/ui`: an HTML page as a tool's view.

`@view` only marks a function. Whenever a client looks, the plugin gives each marked tool a
`ui://` resource, and names that resource in the tool's `_meta` if the host can show it.
"""

from __future__ import annotations

import copy
import inspect
import logging
import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from mcpkit import CallNext, Component, Context, DefinitionError, Request, Server

__all__ = ["setup", "view"]

_F = TypeVar("_F", bound=Callable[..., Any])
_JSON = dict[str, Any]

_EXTENSION = "io.modelcontextprotocol/ui"
_MIME_TYPE = "text/html;profile=mcp-app"
_MARK = "__mcpkit_view__"
#: The key in `request.state` which shows that the middleware has seen this request.
_SEEN = "mcpkit.plugins.apps"
#: The methods by which a host learns what the server offers.
_DISCOVERY = ("initialize", "server/discover", "tools/list", "resources/list")
_CALLERS = ("model", "app")
_DISPLAY_MODES, _ENTRYPOINTS = ("inline", "fullscreen", "pip"), ("global", "thread")
_PERMISSIONS = ("camera", "microphone", "geolocation", "clipboardWrite")
#: Hosts paste origins into a Content Security Policy, where a space or `;` would start a new rule.
_ORIGIN = re.compile(r"(?:https?|wss?)://(?:\*\.)?[\w-]+(?:\.[\w-]+)*(?::(\d{1,5}))?", re.ASCII)


class _Mark(NamedTuple):
    """What `@view` leaves on a function. `sandbox` is the `_meta.ui` of the view's resource."""

    file: Path | None
    visibility: list[str]
    sandbox: _JSON
    entrypoints: list[str]


def view(
    file: str | os.PathLike[str] | None = None,
    /,
    *,
    visibility: Collection[str] = _CALLERS,
    connect_domains: Collection[str] = (),
    resource_domains: Collection[str] = (),
    frame_domains: Collection[str] = (),
    base_uri_domains: Collection[str] = (),
    permissions: Collection[str] = (),
    domain: str | None = None,
    prefers_border: bool | None = None,
    available_display_modes: Collection[str] = (),
    preferred_display_mode: str | None = None,
    entrypoints: Collection[str] = (),
) -> Callable[[_F], _F]:
    """Give a tool a view, or say who may call it. The function is returned unchanged.

    Args:
        file: An HTML file in UTF-8, relative to the Python file in which this is written.
        visibility: Who is offered the tool: "model", "app" (this server's views), or both.
        connect_domains: Origins that the page may reach with fetch or a WebSocket.
        resource_domains: Origins of its scripts, styles, images, fonts and media.
        frame_domains: Origins of its own iframes.
        base_uri_domains: Origins that its `<base>` may name.
        permissions: Of "camera", "microphone", "geolocation" and "clipboardWrite".
        domain: A dedicated origin for the page, in the form that its host asks for.
        prefers_border: Whether the host should draw a border. By default the host decides.
        available_display_modes: Of "inline", "fullscreen" and "pip".
        preferred_display_mode: The one of those in which to show it first.
        entrypoints: Where a user may open it from the host's own interface: "global", "thread".
    """
    if file is not None and not isinstance(file, (str, os.PathLike)):
        raise DefinitionError('give the HTML file: @view("table.html"), or @view(visibility="app")')
    callers = _chosen("visibility", visibility, _CALLERS)
    if not callers:
        raise DefinitionError('visibility is empty; give "model", "app" or both')
    origins = {
        "connectDomains": _origins("connect_domains", connect_domains),
        "resourceDomains": _origins("resource_domains", resource_domains),
        "frameDomains": _origins("frame_domains", frame_domains),
        "baseUriDomains": _origins("base_uri_domains", base_uri_domains),
    }
    asked: _JSON = {name: {} for name in _chosen("permissions", permissions, _PERMISSIONS)}
    modes = _chosen("available_display_modes", available_display_modes, _DISPLAY_MODES)
    _chosen("preferred_display_mode", preferred_display_mode or (), (*modes,) or _DISPLAY_MODES)
    if not isinstance(domain or "", str) or not isinstance(prefers_border, (bool, type(None))):
        raise DefinitionError("domain must be a string, and prefers_border True or False")
    sandbox = _without_empty(
        {
            "csp": _without_empty(origins),
            "permissions": asked,
            "domain": domain,
            "prefersBorder": prefers_border,
            "availableDisplayModes": modes,
            "preferredDisplayMode": preferred_display_mode,
        }
    )
    ways_in = _chosen("entrypoints", entrypoints, _ENTRYPOINTS)
    if file is None and (sandbox or ways_in or len(callers) == len(_CALLERS)):
        raise DefinitionError('with no HTML file, @view takes only visibility="app" or "model"')
    frame = inspect.currentframe()
    source = frame.f_back.f_globals.get("__file__") if frame and frame.f_back else None
    path = None if file is None else _checked_file(file, source)
    return partial(_leave_mark, _Mark(path, callers, sandbox, ways_in))


def setup(server: Server) -> None:
    """Serve the views of the tools marked `@view`, including tools that are added later."""
    views = _Views(server)
    server.extension(_EXTENSION)
    server.filter(views.is_offered)
    server.middleware(views.around, methods=[*_DISCOVERY, "resources/read"])
    server.needs_files(
        lambda: [mark.file for mark in map(_mark_of, server.components()) if mark and mark.file]
    )


def _leave_mark(mark: _Mark, function: _F) -> _F:
    marked: Any = function
    if isinstance(marked, (staticmethod, classmethod)):
        marked = marked.__func__
    inherited = getattr(getattr(marked, "__wrapped__", None), _MARK, None)
    if getattr(marked, _MARK, None) not in (None, mark, inherited):
        raise DefinitionError(f"{marked!r} has @view twice; give all the options to one")
    try:
        setattr(marked, _MARK, mark)
    except AttributeError:
        raise DefinitionError(f"{marked!r} cannot be marked @view; wrap it in a def") from None
    return function


def _mark_of(component: Component) -> _Mark | None:
    function = component.function
    while isinstance(function, partial) and not hasattr(function, _MARK):
        function = function.func
    mark = getattr(function, _MARK, None) or getattr(type(function).__call__, _MARK, None)
    return mark if component.kind == "tool" and isinstance(mark, _Mark) else None


def _strings(option: str, given: object) -> list[str]:
    """Check that an option is a list of strings, and sort it. One string counts as a list."""
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    strings = [value for value in values if isinstance(value, str)]
    if len(strings) < len(values) or isinstance(given, dict):
        raise DefinitionError(f"{option} must be a list of strings, not {given!r}")
    return sorted(set(strings))


def _chosen(option: str, given: object, choices: tuple[str, ...]) -> list[str]:
    names = _strings(option, given)
    if unknown := [name for name in names if name not in choices]:
        raise DefinitionError(f"{option} has no {unknown[0]!r}; choose from {', '.join(choices)}")
    return [choice for choice in choices if choice in names]


def _origins(option: str, given: object) -> list[str]:
    origins = _strings(option, given)
    for origin in origins:
        found = _ORIGIN.fullmatch(origin)
        if not found or int(found[1] or 0) > 65535:
            raise DefinitionError(
                f"{option}: {origin!r} is no origin; write a scheme and a host with no path, "
                "as in https://example.com, https://*.example.com or wss://example.com:8443"
            )
    return origins


def _without_empty(fields: _JSON) -> _JSON:
    return {name: value for name, value in fields.items() if value or value is False}


def _checked_file(file: str | os.PathLike[str], source: str | None) -> Path:
    if os.fspath(file).lstrip().startswith("<"):
        raise DefinitionError("@view takes the path of a file; save this HTML in one")
    folder = Path(source).resolve().parent if source else Path.cwd()
    path = folder / file
    try:
        path.read_text("utf-8-sig")
    except UnicodeError:
        raise DefinitionError(f"the view {path} is not UTF-8; save it as UTF-8") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DefinitionError(
            f"cannot read the view {path}: {reason}; give an HTML file's path from {folder}"
        ) from None
    return path


class _Page:
    """The function behind a view's resource. It reads the file each time, so that edits show."""

    def __init__(self, tool: Component, file: Path) -> None:
        self.tool, self._file = tool, file

    def __call__(self, ctx: Context) -> str | None:
        if not _exists_for(ctx.request, "tools/call", name=self.tool.name):
            return None
        return self._file.read_text("utf-8-sig")


class _Views:
    """One server's views. Only the server's catalogue stores them, so a second `use` adds none."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._has_warned = False

    def is_offered(self, component: Component, request: Request) -> bool:
        """Tell whether to list a component for this client.

        This is no access check, and narrows only lists, since a client may claim any capability.
        """
        if request.method not in _DISCOVERY:
            return True
        if isinstance(component.function, _Page):
            return _shows_views(request)
        mark = _mark_of(component)
        if mark is None:
            return True
        if _SEEN not in request.state:
            self._warn_of_including(component)
        return "model" in mark.visibility or (_SEEN in request.state and _shows_views(request))

    async def around(self, request: Request, call_next: CallNext) -> _JSON:
        method = request.method
        if method == "resources/read" and not str(request.params.get("uri")).startswith("ui://"):
            return await call_next(request)
        request.state[_SEEN] = True
        if method == "tools/list" and isinstance(names := request.params.get("cursor"), tuple):
            # A page of named tools, as `search` asks for, must not cost a walk of the catalogue.
            for tool in filter(None, map(self._server.find_tool, names)):
                self._add_resource(tool)
        else:
            self._update_resources()
        result = await call_next(request)
        if not _shows_views(request):
            return result
        # Filters are asked only now, as they may need what inner middleware left in the state.
        if method == "tools/list":
            self._link_tools(result["tools"], request)
        elif method == "resources/list":
            hidden = {
                uri
                for uri, page in self._pages().items()
                if not _exists_for(request, "tools/call", name=page.tool.name)
            }
            result["resources"] = [r for r in result["resources"] if r["uri"] not in hidden]
        elif (resource := request.component) and (meta := resource.options.get("meta")):
            # Revisions before 2025-06-18 omit `_meta` here, but a host with the extension reads it.
            for part in result.get("contents", ()):
                part.setdefault("_meta", copy.deepcopy(meta))
        return result

    def _uri(self, tool: Component) -> str:
        return f"ui://{quote(self._server.name, safe='')}/{quote(tool.name, safe='')}"

    def _pages(self) -> dict[str, _Page]:
        components = self._server.components()
        return {c.options["uri"]: c.function for c in components if isinstance(c.function, _Page)}

    def _update_resources(self) -> None:
        """Add and remove view resources to match the tools. Another thread may be doing so too."""
        tools = {self._uri(c): c for c in self._server.components() if _mark_of(c)}
        for uri, page in self._pages().items():
            if tools.get(uri) is page.tool:
                del tools[uri]
            else:
                with suppress(KeyError):
                    self._server.remove(uri, kind="resource")
        for tool in tools.values():
            self._add_resource(tool)

    def _add_resource(self, tool: Component) -> None:
        if (mark := _mark_of(tool)) and mark.file:
            # The view has its tool's name and tags, so whatever selects the tool selects both.
            options: _JSON = {"name": tool.name, "tags": tool.tags, "mime_type": _MIME_TYPE}
            options["description"] = f"The view of the tool {tool.name}."
            options["meta"] = {"ui": mark.sandbox} if mark.sandbox else None
            with suppress(DefinitionError):  # the URI is served already
                self._server.resource(self._uri(tool), **options)(_Page(tool, mark.file))

    def _link_tools(self, definitions: list[_JSON], request: Request) -> None:
        for definition in definitions:
            if (tool := self._server.find_tool(definition["name"])) and (mark := _mark_of(tool)):
                meta = definition.setdefault("_meta", {})
                ui = meta["ui"] = meta["ui"] if isinstance(meta.get("ui"), dict) else {}
                ui["visibility"] = list(mark.visibility)
                if mark.file and _exists_for(request, "resources/read", uri=self._uri(tool)):
                    ui["resourceUri"] = self._uri(tool)
                    ui |= _without_empty({"entrypoints": [{"type": e} for e in mark.entrypoints]})

    def _warn_of_including(self, tool: Component) -> None:
        """Warn once that the parent of this included server does not use the plugin.

        An included server's filters see its parent's list requests, but its middleware does not.
        """
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("mcpkit").warning(
                "tool %s is marked @view, but the server that includes %s shows no views; "
                'call use("apps") on that one too',
                tool.name,
                self._server.name,
            )


def _shows_views(request: Request) -> bool:
    extensions = request.client.capabilities.get("extensions")
    match extensions.get(_EXTENSION) if isinstance(extensions, dict) else None:
        case {"mimeTypes": list(types)}:
            return _MIME_TYPE in types
    return False


def _exists_for(request: Request, method: str, **params: str) -> bool:
    """Tell whether the server's filters would let the sender of `request` make another request."""
    other = copy.copy(request)
    other.method, other.params = method, params
    return other.component is not None
