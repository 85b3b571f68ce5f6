"""The exceptions and JSON-RPC error codes that every layer shares, and a check for extras."""

from __future__ import annotations

from typing import Any

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022


class ToolError(Exception):
    """A failure whose text is meant for the model. It is never masked."""


class ProtocolError(Exception):
    """A JSON-RPC error, sent in place of a result."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class DefinitionError(Exception):
    """A mistake in how a server, or one of its parts, is defined."""


class UnresolvedName(DefinitionError):
    """A type hint names something that does not exist, or not yet."""


class LeftOut(DefinitionError):
    """A hint asks to be left out of the schema. This is an error only if the value is required."""


class MissingScopes(ProtocolError):
    """The caller's token does not cover the tool."""

    def __init__(self, message: str, scopes: frozenset[str]) -> None:
        super().__init__(INVALID_REQUEST, message, {"scopes": sorted(scopes)})
        self.scopes = scopes


class Cancelled(BaseException):
    """The request was cancelled, so nobody waits for its result any more."""


def refuse_text_as_switch(**switches: object) -> None:
    """Refuse text for a switch. From a variable, "false" would count as true."""
    for name, value in switches.items():
        if isinstance(value, str):
            raise DefinitionError(f"{name} must be True or False, not {value!r}")


def require_extra(extra: str, module: str, package: str | None = None) -> None:
    """Raise an error that says what to install, if an optional dependency is missing."""
    from importlib.util import find_spec

    if find_spec(module) is None:
        raise DefinitionError(f"this needs the extra '{extra}': pip install {package or module}")


class MissingSettings(DefinitionError):
    """A settings class has required fields that nothing has set."""
