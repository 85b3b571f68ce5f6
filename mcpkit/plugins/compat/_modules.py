"""Stand-ins for the packages `mcp` and `fastmcp`, and putting them in place in this process."""

from __future__ import annotations

import logging
import re
import sys
from contextlib import suppress
from importlib import metadata
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Literal

from mcpkit.plugins.compat import _context, _refusals, _types, _values
from mcpkit.plugins.compat._fastmcp import FastMCP
from mcpkit.plugins.compat._framework import Framework
from mcpkit.plugins.compat._refusals import PACKAGES, Imitation, not_covered
from mcpkit.plugins.compat._sdk import FastMCP1, MCPServer
from mcpkit.plugins.compat._security import TransportSecuritySettings
from mcpkit.plugins.compat._server import FunctionTool
from mcpkit.plugins.compat._types import JSON


class OnlyForHints(Imitation):
    """A class that servers name in type hints, and that nothing here is an instance of."""

    def __init__(self, *_: Any, **__: Any) -> None:
        raise not_covered("making a session")


class StandIn(ModuleType):
    """A module with the names that are covered. It refuses the others."""

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":  # after `import *`, a name that we lack would fail only when used
            raise not_covered(f"from {self.__name__} import *")
        if name.startswith("__") or f"{self.__name__}.{name}" in _finder.absent:
            raise AttributeError(name)
        raise not_covered(f"{self.__name__}.{name}")


class _Finder:
    """Keeps the real packages from being imported."""

    #: Modules that the installed version lacks too. A server may import one to detect the version.
    absent: tuple[str, ...] = ()

    def find_spec(self, name: str, *_: Any) -> None:
        if name in self.absent:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name.partition(".")[0] in PACKAGES:
            raise not_covered(name)


_finder = _Finder()


def _installed(package: str) -> Framework | None:
    """Read the installed version, whose behaviour the server expects, without importing it."""
    with suppress(metadata.PackageNotFoundError):
        numbers = re.findall(r"\d+", metadata.version(package))[:3]
        return Framework(package, tuple(map(int, numbers)))
    return None


def _pick(module: ModuleType, names: str) -> JSON:
    return {name: getattr(module, name) for name in names.split()}


def _contents(sdk_1: type, fastmcp: type) -> dict[str, JSON]:
    types = {
        **{
            n: v for n, v in vars(_types).items() if getattr(v, "__module__", "") == _types.__name__
        },
        **_pick(_types, "ContentBlock Role"),
        "Content": _types.ContentBlock,
        "LoggingLevel": Literal["debug", "info", "notice", "warning", "error", "critical"],
    }
    types.update(PARSE_ERROR=-32700, INVALID_REQUEST=-32600, METHOD_NOT_FOUND=-32601)
    types.update(INVALID_PARAMS=-32602, INTERNAL_ERROR=-32603)
    dependencies = {
        **_pick(_context, "get_context get_http_headers get_http_request"),
        "CurrentContext": lambda: None,  # the parameter's `Context` hint is enough
        "get_access_token": lambda: None,  # auth is refused, so there is never a token
    }
    protocol_errors = {"McpError": _values.MCPError, "MCPError": _values.MCPError}
    errors = _pick(_values, "ToolError ResourceError PromptError")
    errors |= dict.fromkeys(("FastMCPError", "MCPServerError"), _values.FrameworkError)
    media, context = _pick(_values, "Image Audio"), _pick(_context, "Context")
    messages = _pick(_values, "Message UserMessage AssistantMessage") | _pick(
        _types, "PromptMessage"
    )
    tools = {"Tool": FunctionTool, "FunctionTool": FunctionTool}
    tools |= _pick(_types, "ContentBlock TextContent ToolAnnotations")
    hints: JSON = dict.fromkeys(("RequestContext", "ServerRequestContext"), _context.RequestContext)
    hints |= dict.fromkeys(("ServerSession", "CallNext", "HandlerResult"), OnlyForHints)
    modules: dict[str, JSON] = {
        "mcp": protocol_errors | _pick(_types, "ErrorData Tool") | {"ServerSession": OnlyForHints},
        "mcp.types": types,
        "mcp_types": types,
        "mcp.shared.exceptions": protocol_errors,
        "mcp.server.transport_security": {"TransportSecuritySettings": TransportSecuritySettings},
        **dict.fromkeys(("mcp.server.context", "mcp.server.session", "mcp.shared.context"), hints),
        "mcp.server": {"FastMCP": sdk_1, "MCPServer": MCPServer},
        "fastmcp.exceptions": errors | protocol_errors,
        **dict.fromkeys(("fastmcp.server.dependencies", "fastmcp.dependencies"), dependencies),
    }
    for root, name, cls in (
        ("mcp.server.fastmcp", "FastMCP", sdk_1),
        ("mcp.server.mcpserver", "MCPServer", MCPServer),
        ("fastmcp", "FastMCP", fastmcp),
    ):
        top = {name: cls, **context, **media, "Icon": _types.Icon}
        modules |= {root: top, f"{root}.server": top, f"{root}.context": context}
        modules.setdefault(f"{root}.exceptions", errors)
        modules[f"{root}.utilities.types"] = media
        modules[f"{root}.utilities.logging"] = {"get_logger": logging.getLogger}
        for ending in ("", ".base"):
            modules[f"{root}.prompts{ending}"] = messages
            modules[f"{root}.tools{ending}"] = tools | _pick(_values, "ToolResult")
    modules["fastmcp.server.server"] = modules["fastmcp.server.context"] = modules["fastmcp"]
    modules["fastmcp.tools.tool"] = modules["fastmcp.tools"]
    modules["fastmcp.prompts.prompt"] = messages | _pick(_types, "TextContent")
    return modules


def _module(name: str) -> ModuleType:
    if name not in sys.modules:
        module = sys.modules[name] = StandIn(name)
        module.__spec__, module.__path__ = ModuleSpec(name, None, is_package=True), []
        if "." in name:
            package, _, last = name.rpartition(".")
            setattr(_module(package), last, module)
    return sys.modules[name]


def stand_in() -> None:
    sdk, fastmcp = _installed("mcp"), _installed("fastmcp")
    habits = {"_framework": sdk} if sdk and sdk.is_sdk_1 else {}
    sdk_1 = type("FastMCP", (FastMCP1,), {"__module__": __name__, **habits})
    if habits:
        _finder.absent = ("mcp.server.mcpserver", "mcp.server.MCPServer", "mcp_types")
    habits = {"_framework": fastmcp, "_one_at_a_time": None} if fastmcp else {}  # type: ignore[dict-item]
    its_server = type("FastMCP", (FastMCP,), {"__module__": __name__, **habits})
    for name, contents in _contents(sdk_1, its_server).items():
        if not name.startswith(_finder.absent):
            names = {k: v for k, v in contents.items() if f"{name}.{k}" not in _finder.absent}
            vars(_module(name)).update(names)
    vars(_module("fastmcp"))["__version__"] = ".".join(
        map(str, fastmcp.version if fastmcp else [4])
    )
    sys.meta_path.insert(0, _finder)
    _refusals.noted = []
