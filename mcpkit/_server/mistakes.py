"""Checks for mistakes that habits from other frameworks lead to. Each error names the remedy."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar, cast

from mcpkit._base.errors import DefinitionError
from mcpkit._features.component import BaseComponent
from mcpkit._features.marks import marks_of
from mcpkit._schema.problems import nearest

F = TypeVar("F", bound=Callable[..., Any])

_MAX_FRAMES, _MAX_REFERENCES_DEEP, _MAX_REFERENCES_WIDE = 8, 10, 1000
_INSTEAD = {
    "lifespan": "@server.lifespan",
    "middleware": "@server.middleware",
    "tools": "server.tool(function) for each",
    "description": "instructions=",
    "mask_error_details": "mask_errors=",
    "list_page_size": "page_size=",
    "dependencies": "your project's own list of dependencies",
    **dict.fromkeys(("host", "port"), 'server.run("http", host=..., port=...)'),
    **dict.fromkeys(("log_level", "debug"), '--log-level, or logging.getLogger("mcpkit")'),
    **dict.fromkeys(("token_verifier", "auth_server_provider"), "auth=Auth(...)"),
    **dict.fromkeys(("include_tags", "exclude_tags"), "@server.filter, --only or --exclude"),
    **dict.fromkeys(("stateless_http", "json_response"), "nothing: it is chosen for each request"),
    "streamable_http_path": "server.asgi(), mounted at that path",
    "transport_security": 'server.run("http", allowed_hosts=..., allowed_origins=...)',
}


class UnknownKeyword(DefinitionError, TypeError):
    """An unknown keyword argument. It is also a `TypeError`, as Python itself would raise."""


def refuse_unknown_keywords(initialiser: F) -> F:
    code = initialiser.__code__
    known = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]

    @wraps(initialiser)
    def checked(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        for name in sorted(keywords.keys() - set(known)):
            hint = f"; use {_INSTEAD[name]}" if name in _INSTEAD else nearest(name, known)
            hint = hint or f"; its keywords: {', '.join(known)}"
            raise UnknownKeyword(f"Server has no keyword {name!r}{hint}")
        initialiser(self, *arguments, **keywords)

    return cast(F, checked)


def refuse_method(function: Any, kind: str) -> None:
    """Refuse an unbound method. With no instance, `self` would become an argument for the model."""
    is_method = isinstance(function, classmethod)
    plain = function
    while hasattr(plain, "__wrapped__") and not isinstance(plain, MethodType):
        plain = plain.__wrapped__
    if type(plain) is FunctionType and "." in plain.__qualname__.rpartition("<locals>.")[2]:
        code = plain.__code__
        is_method |= code.co_argcount > 0 and code.co_varnames[0] in ("self", "cls")
    if is_method:
        raise DefinitionError(
            f"{function.__qualname__} is a method; mark it with mcpkit's own @{kind} and call "
            f"server.include(instance), or give server.{kind} the bound method"
        )


def check_for_decorator_above(component: BaseComponent) -> Callable[..., None] | None:
    """Return a check that refuses a decorator above `@server.tool`, if there may be one.

    That decorator has not been applied yet, so the check runs later: at the start, and at a call.
    """
    kind, function = component.kind, component.signature.function
    if not (code := getattr(component.signature.core, "__code__", None)):
        return None
    # A function's first line is its top decorator's. A plain call comes after its last line.
    first, last = code.co_firstlineno, max(line or 0 for *_, line in code.co_lines())
    frame: Any = sys._getframe(1)
    # Look past mcpkit's frames, and those of the author's own decorator.
    for _ in range(_MAX_FRAMES):
        if frame.f_code.co_filename == code.co_filename and first <= frame.f_lineno <= last:
            break
        frame = frame.f_back or frame
    else:
        return None
    if frame.f_lineno == first:
        return None
    where, marks_before = str(component.signature), len(marks_of(function))

    def check(is_last_look: bool = True) -> None:
        nonlocal frame
        if (defining := frame) is None:  # the last look found nothing
            return
        bound = defining.f_locals.get(code.co_name, function)
        # In a loop, the name may by now be bound to a later function with the same layers.
        if _layers(bound) != _layers(function) and _refers_to(bound, code):
            raise DefinitionError(
                f"{where}: a decorator above @server.{kind} would never run for a "
                f"client; put @server.{kind} on top"
            )
        marks = marks_of(function)[marks_before:]
        if late := [name for mark in marks if mark.kind == kind for name in mark.options]:
            raise DefinitionError(
                f"{where}: @{kind} comes after @server.{kind} has added the function; "
                f"give {min(late)}= to @server.{kind}"
            )
        if is_last_look:
            frame = None

    return check


def _layers(function: Any) -> list[object]:
    inner = _layers(function.__wrapped__) if hasattr(function, "__wrapped__") else []
    return [getattr(function, "__code__", type(function)), *inner]


def _refers_to(wrapper: object, code: CodeType) -> bool:
    """Tell whether an object holds a function with this code: in a closure, or as an attribute."""
    import gc

    level = [wrapper]
    for _ in range(_MAX_REFERENCES_DEEP):
        if any(type(each) is FunctionType and each.__code__ is code for each in level):
            return True
        level = [
            inner
            for inner in gc.get_referents(*level)[:_MAX_REFERENCES_WIDE]
            if not issubclass(type(inner), (type, ModuleType))
            and not (type(inner) is dict and inner.keys() & {"__builtins__", "__build_class__"})
        ]
    return False
