"""Finding a plugin by its name, and checking its options against its `setup`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._schema.codec import ConversionState
from mcpkit._schema.compiler import Compiler, SchemaConfig
from mcpkit._schema.problems import Invalid, nearest
from mcpkit._schema.signature import (
    EMPTY,
    VAR_KEYWORD,
    VAR_POSITIONAL,
    Parameter,
    Signature,
)

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def installed() -> list[EntryPoint]:
    """List the installed plugins, sorted by name, without importing any."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group="mcpkit.plugins"), key=lambda point: point.name)


def load(name: str) -> Any:
    plugins = installed()
    found = [point for point in plugins if point.name == name]
    if not found:
        names = ", ".join(point.name for point in plugins) or "none"
        raise DefinitionError(f"it is not installed; these are: {names}")
    if len(found) > 1:
        packages = " and ".join(point.dist.name if point.dist else point.value for point in found)
        raise DefinitionError(f"{packages} both announce it; uninstall one")
    return found[0].load()


def checked_options(setup: Callable[..., Any], options: JSON) -> JSON:
    """Check options against the parameters of `setup`, and convert text to their types."""
    signature = Signature(setup)
    if signature.is_async:
        raise DefinitionError("setup must be a sync function; put async work in a lifespan")
    parameters = {parameter.name: parameter for parameter in signature.parameters[1:]}
    takes_any = any(p.kind == VAR_KEYWORD for p in parameters.values())
    for name in () if takes_any else options.keys() - parameters.keys():
        hint = nearest(name, parameters) or f"; its options: {', '.join(parameters) or 'none'}"
        raise DefinitionError(f"it has no option {name!r}{hint}")
    for name, parameter in parameters.items():
        is_variadic = parameter.kind in (VAR_POSITIONAL, VAR_KEYWORD)
        if name not in options and parameter.default is EMPTY and not is_variadic:
            raise DefinitionError(f"it needs the option {name!r}")
    return {
        name: _read(name, value, parameters[name], signature) if name in parameters else value
        for name, value in options.items()
    }


def _read(name: str, value: Any, parameter: Parameter, signature: Signature) -> Any:
    if not isinstance(value, str):
        return value
    hint = parameter.annotation
    if hint is EMPTY:
        hint = type(parameter.default) if type(parameter.default) in (int, float, bool) else str
    try:
        return (
            Compiler(SchemaConfig()).compile(hint, signature.scope).load(value, ConversionState())
        )
    except Invalid as invalid:
        raise DefinitionError(f"option {name!r}: {invalid}") from None
    except DefinitionError:  # a type that only `setup` understands
        return value
