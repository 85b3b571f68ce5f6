"""Reading any callable's parameters, hints, name and docstring.

Importing `inspect` takes a tenth of a server's start. So a plain function is read from its code
object, and `inspect` is used only for partials, methods, decorators and the like.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._schema.hints import Scope, local_names

#: Stands for a default or a hint that was not written.
EMPTY: Any = type("Empty", (), {"__repr__": lambda self: "EMPTY"})()
#: The kinds of parameter, under the names that `inspect` has for them.
POSITIONAL_ONLY, ORDINARY = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"
KEYWORD_ONLY, VAR_POSITIONAL, VAR_KEYWORD = "KEYWORD_ONLY", "VAR_POSITIONAL", "VAR_KEYWORD"
#: Flags of a code object.
_VARIADIC, GENERATOR, COROUTINE, ASYNC_GENERATOR = 0xC, 0x20, 0x80, 0x200


class Parameter:
    """One parameter of a callable."""

    __slots__ = ("annotation", "default", "kind", "name")

    def __init__(self, name: str, kind: str, default: Any, annotation: Any) -> None:
        self.name, self.kind, self.default, self.annotation = name, kind, default, annotation


class Signature:
    """A callable's parameters, hints, name and docstring, seen through whatever wraps it."""

    parameters: list[Parameter]
    #: Raises if a decorator was put above `@server.tool`, where it would never run.
    check_decorators: Callable[[], None] | None = None

    def __init__(
        self, function: Callable[..., Any], names: Mapping[str, Any] | None = None
    ) -> None:
        if not callable(function):
            raise DefinitionError(f"expected a function, got {function!r}")
        self.function = function
        self.core, bound = _core(function)
        named: Any = function
        while isinstance(named, partial) and not hasattr(named, "__name__"):
            named = named.func
        self.name: str = getattr(named, "__name__", type(named).__name__)
        self.docstring = named.__doc__ or self.core.__doc__
        if getattr(self.core, "__name__", "") == "__call__":
            self.docstring = self.core.__doc__ or named.__doc__
        if not self._read_plain_function():
            self._inspect(named)
        self.all_names = {*(parameter.name for parameter in self.parameters), *bound}
        if function is not self.core and hasattr(self.core, "__code__"):
            code = self.core.__code__
            self.all_names.update(code.co_varnames[: code.co_argcount])
        self.parameters = [p for p in self.parameters if p.name not in bound]
        self.scope = Scope(getattr(self.core, "__globals__", {}), self._visible_names(names))

    def _read_plain_function(self) -> bool:
        """Read a function that nothing wraps or marks. Give False for any other callable."""
        function = self.function
        if type(function) is not FunctionType or function.__dict__ or self.has_flag(_VARIADIC):
            return False
        try:
            hints, code = function.__annotations__, function.__code__
        except Exception:  # from Python 3.14 hints are evaluated here, and may use undefined names
            return False
        names, count = code.co_varnames, code.co_argcount
        given = zip(names[:count][::-1], (function.__defaults__ or ())[::-1], strict=False)
        defaults = dict(given) | (function.__kwdefaults__ or {})
        kinds = [POSITIONAL_ONLY] * code.co_posonlyargcount
        kinds += [ORDINARY] * (count - len(kinds)) + [KEYWORD_ONLY] * code.co_kwonlyargcount
        self.parameters = [
            Parameter(name, kind, defaults.get(name, EMPTY), hints.get(name, EMPTY))
            for name, kind in zip(names, kinds, strict=False)
        ]
        self.returns, self.is_async = hints.get("return", EMPTY), self.has_flag(COROUTINE)
        return True

    def _inspect(self, named: Any) -> None:
        import inspect

        def written(value: Any) -> Any:
            return EMPTY if value is inspect.Parameter.empty else value

        function = self.function
        try:
            if sys.version_info >= (3, 14):
                from annotationlib import Format

                signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
            else:
                signature = inspect.signature(function)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"{self.name}: {error}; wrap it in a def") from None
        self.parameters = [
            Parameter(each.name, each.kind.name, written(each.default), written(each.annotation))
            for each in signature.parameters.values()
        ]
        self.returns = written(signature.return_annotation)
        while isinstance(function, partial):
            function = function.func
        self.is_async = inspect.iscoroutinefunction(function) or (
            not inspect.isroutine(function) and inspect.iscoroutinefunction(type(function).__call__)
        )
        if self.docstring is None and inspect.ismethod(named):
            self.docstring = inspect.getdoc(named)  # an override inherits its docstring

    def _visible_names(self, known: Mapping[str, Any] | None) -> dict[str, Any]:
        names = {p.__name__: p for p in getattr(self.core, "__type_params__", ())}
        if type(self.core) is not FunctionType:
            return names
        cells = zip(self.core.__code__.co_freevars, self.core.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # the closure variable is not assigned yet
                names[name] = cell.cell_contents
        return {**local_names(self.core), **(known or {}), **names}

    def has_flag(self, flag: int) -> bool:
        """Tell whether the innermost function's code has a flag, such as `GENERATOR`."""
        return type(self.core) is FunctionType and bool(self.core.__code__.co_flags & flag)

    def takes(self, count: int) -> bool:
        """Tell whether the callable can be called with `count` positional arguments alone."""
        kinds = (POSITIONAL_ONLY, ORDINARY)
        filled = [each for each in self.parameters if each.kind in kinds][:count]
        rest = [each for each in self.parameters if each not in filled]
        is_whole = all(each.default is not EMPTY or each.kind.startswith("VAR") for each in rest)
        return is_whole and (len(filled) == count or any(p.kind == VAR_POSITIONAL for p in rest))

    def forget_receiver(self) -> None:
        """Drop `self` or `cls` from a function that is still to become a method."""
        if self.parameters and self.parameters[0].name in ("self", "cls"):
            del self.parameters[0]

    @property
    def location(self) -> tuple[str, int]:
        code = getattr(self.core, "__code__", None)
        return (code.co_filename, code.co_firstlineno) if code else ("<built-in>", 0)

    def __str__(self) -> str:
        return "{} ({}:{})".format(self.name, *self.location)


def _core(function: Any) -> tuple[Any, set[str]]:
    """Find the plain function under partials, methods and decorators, and the names they bind."""
    bound: set[str] = set()
    while True:
        if type(function) is FunctionType and "__wrapped__" not in function.__dict__:
            return function, bound
        if isinstance(function, partial):
            bound.update(function.keywords)
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif isinstance(function, type) and type(function.__init__) is FunctionType:  # type: ignore[misc]
            function = function.__init__  # type: ignore[misc]
        elif type(type(function).__call__) is FunctionType:
            function = type(function).__call__
        else:
            return function, bound
