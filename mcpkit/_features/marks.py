"""`@tool`, `@resource` and `@prompt`: they mark a function, for a server to find later."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from mcpkit._base.errors import DefinitionError
from mcpkit._features.component import BaseComponent
from mcpkit._features.tools import Tool, ToolOptions
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.signature import Signature

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from mcpkit._features.completion import CompletableOptions
    from mcpkit._features.resources import ResourceOptions

F = TypeVar("F", bound=Callable[..., Any])

_MARKS = "__mcpkit__"
_GUARDS = ("confirm", "scopes", "tags", "timeout", "cancellable", "main_thread")
_PLAIN = SchemaConfig()


def decorator(function: Any, kind: str, take: Callable[[Any], None]) -> Any:
    """Apply `take` to a function given as `@name`, `@name(...)` or `name(function, ...)`."""
    if isinstance(function, str):
        raise DefinitionError(f"give the name by keyword: @{kind}(name={function!r})")

    def decorate(decorated: F) -> F:
        take(decorated)
        return decorated

    return decorate if function is None else decorate(function)


def with_uri(uri: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(uri, str):
        raise DefinitionError('a resource needs its URI: @resource("notes://all")')
    return {**options, "uri": uri}


def _mark(cls: type[BaseComponent], options: Mapping[str, Any], function: Any) -> Any:
    def take(marked: Any) -> None:
        if isinstance(marked, (staticmethod, classmethod)):
            marked = marked.__func__
        signature = Signature(marked)
        if "." in getattr(marked, "__qualname__", "").rpartition("<locals>.")[2]:
            signature.forget_receiver()
        component = cls(signature, options, _PLAIN)
        try:
            setattr(marked, _MARKS, (*getattr(marked, _MARKS, ()), component))
        except AttributeError:
            raise DefinitionError(
                f"{signature.name} cannot be marked; pass it to server.{cls.kind}(...)"
            ) from None

    return decorator(function, cls.kind, take)


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Mark a function as a tool, for a server to find later, and return it unchanged."""
    return _mark(Tool, options, function)


def resource(uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
    """Mark a function as the resource at `uri`, which may be a template."""
    from mcpkit._features.resources import Resource

    return _mark(Resource, with_uri(uri, options), None)  # type: ignore[no-any-return]


@overload
def prompt(function: F, /, **options: Unpack[CompletableOptions]) -> F: ...
@overload
def prompt(**options: Unpack[CompletableOptions]) -> Callable[[F], F]: ...
def prompt(function: Any = None, /, **options: Unpack[CompletableOptions]) -> Any:
    """Mark a function as a prompt, for a server to find later, and return it unchanged."""
    from mcpkit._features.prompts import Prompt

    return _mark(Prompt, options, function)


def marks_of(value: Any) -> tuple[BaseComponent, ...]:
    """Read a value's marks without running its code, since a proxy may answer to any attribute."""
    while type(value) in (staticmethod, classmethod, MethodType):
        value = value.__func__
    if not callable(value):
        return ()
    holders = value.__mro__ if issubclass(type(value), type) else (value, *type(value).__mro__)
    marks: object = next(filter(None, map(_own_marks, holders)), ())
    return marks if isinstance(marks, tuple) else ()


def marked_options(signature: Signature, kind: str) -> dict[str, Any]:
    """Collect the options that `@tool` or its like gave a function, apart from its name.

    A `partial` gets only the guards, since a claim such as `read_only` may not hold for it.
    """
    is_partial = isinstance(signature.function, partial)
    own, of_core = marks_of(signature.function), marks_of(signature.core)
    # `update_wrapper` copies a function's marks to its partial.
    borrowed = of_core if is_partial or not own else ()
    return {
        name: value
        for mark in own or of_core
        for name, value in mark.options.items()
        if mark.kind == kind and (name in _GUARDS if mark in borrowed else name != "name")
    }


def _own_marks(value: object) -> object:
    base: Any = type if issubclass(type(value), type) else object
    try:
        return base.__getattribute__(value, "__dict__").get(_MARKS)
    except Exception:  # the value has no `__dict__`, or is a proxy that is not bound yet
        return None


def marked_in(source: Any, config: SchemaConfig) -> Iterator[BaseComponent]:
    """Yield the components marked on a function, or in a module, a namespace or an object."""
    if marks_of(source):
        found = [source]
    elif isinstance(source, (ModuleType, dict)):
        values = source.values() if isinstance(source, dict) else vars(source).values()
        found = list({id(value): value for value in values if marks_of(value)}.values())
    else:
        owner = source if isinstance(source, type) else type(source)
        members = {k: v for cls in reversed(owner.__mro__) for k, v in vars(cls).items()}
        members.update({} if owner is source else getattr(source, "__dict__", {}))
        marked = {name: member for name, member in members.items() if marks_of(member)}
        if owner is source and FunctionType in map(type, marked.values()):
            raise DefinitionError(f"{owner.__name__} is a class; give an instance of it")
        found = [getattr(source, name) for name in marked]
    for function in found:
        for mark in marks_of(function):
            yield mark.rebound(function, config)
