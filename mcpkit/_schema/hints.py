"""Resolving a type hint, one at a time, in the place where it was written."""

from __future__ import annotations

import sys
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ForwardRef, TypeVar, get_args, get_origin

from mcpkit._base.errors import DefinitionError, UnresolvedName

_OWNER = "<Self>"
_QUALIFIERS = {"Required", "NotRequired", "ReadOnly", "Final", "ClassVar"}


class Scope:
    """The names and type variables that a hint can see."""

    def __init__(
        self,
        module: dict[str, Any],
        names: Mapping[str, Any],
        variables: Mapping[Any, tuple[Any, Scope]] = types.MappingProxyType({}),
    ) -> None:
        self.module, self.names, self.variables = module, names, variables

    def evaluate(self, hint: str | ForwardRef) -> Any:
        module = self.module
        if isinstance(hint, ForwardRef):
            if hasattr(hint, "evaluate"):  # from 3.14 a ForwardRef knows its closure
                try:
                    return hint.evaluate()
                except NameError:
                    pass
            home = sys.modules.get(getattr(hint, "__forward_module__", None) or "")
            module = vars(home) if home else module
            hint = hint.__forward_arg__
        try:
            return eval(hint, module, dict(self.names))
        except NameError as error:
            raise UnresolvedName(
                f"{error}; define or import it at run time, outside `if TYPE_CHECKING`"
            ) from error
        except Exception as error:
            raise DefinitionError(f"the hint {hint!r} is no type: {error}") from None

    def inside(self, owner: Any, arguments: tuple[Any, ...] = ()) -> Scope:
        """Build the scope inside a class or alias that is used here with these type arguments."""
        home = sys.modules.get(owner.__module__)
        same_module = home is None or self.module.get("__name__") == owner.__module__
        declared = getattr(owner, "__type_params__", ())
        names = dict(self.names) if same_module else {}
        names.update(
            {k: v for k, v in getattr(owner, "__dict__", {}).items() if _is_nested(v, owner)}
        )
        names.update({owner.__name__: owner, _OWNER: owner}, **{p.__name__: p for p in declared})
        parameters = getattr(owner, "__parameters__", None) or declared
        bound = [
            self.variables.get(a, (a, self)) if is_variable(a) else (a, self) for a in arguments
        ]
        module = self.module if same_module else vars(home)
        return Scope(module, names, dict(zip(parameters, bound, strict=False)))


def _is_nested(value: Any, owner: Any) -> bool:
    return isinstance(value, type) and value.__qualname__.startswith(f"{owner.__name__}.")


def local_names(function: Any) -> dict[str, Any]:
    """Collect the names of the enclosing function or class body, which string hints may use."""
    enclosing = getattr(function, "__qualname__", "").split(".")[:-1]
    names: dict[str, Any] = {}
    frame: types.FrameType | None = sys._getframe(1) if enclosing else None
    while frame is not None:
        if frame.f_code.co_name in enclosing and frame.f_globals is function.__globals__:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


def special_name(hint: Any) -> str | None:
    """Return the name of a special form such as `Required`, from `typing` or its backport."""
    if getattr(hint, "__module__", None) in ("typing", "typing_extensions"):
        return getattr(hint, "_name", None) or getattr(hint, "__name__", None)
    return None


def is_variable(hint: Any) -> bool:
    return isinstance(hint, TypeVar)


def is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType"


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (typing.Union, types.UnionType)


def is_built_in(hint: Any) -> bool:
    """Tell whether a hint is made of scalars, lists and unions alone, as `list[str] | None` is."""
    if type(hint) is types.GenericAlias or type(hint) is types.UnionType:
        return getattr(hint, "__origin__", list) is list and all(map(is_built_in, hint.__args__))
    return type(hint) is type and hint in (str, int, float, bool, types.NoneType)


def peel(hint: Any, scope: Scope) -> tuple[Any, Scope, list[Any]]:
    """Unwrap string hints, aliases, qualifiers and `Annotated`, down to the bare type.

    Return that type, its scope, and its markers: the `Annotated` metadata and the qualifiers.
    """
    markers: list[Any] = []
    for _ in range(100):
        if type(hint) is type or type(hint) is types.UnionType:
            return hint, scope, markers
        origin = get_origin(hint)
        if isinstance(hint, (str, ForwardRef)):
            hint = scope.evaluate(hint)
        elif origin is Annotated:
            hint, markers = hint.__origin__, [*hint.__metadata__, *markers]
        elif origin is not None and special_name(origin) in _QUALIFIERS:
            hint, markers = get_args(hint)[0], [origin, *markers]
        elif is_alias(origin or hint):
            alias = origin or hint
            try:
                hint, scope = alias.__value__, scope.inside(alias, get_args(hint))
            except NameError as error:
                raise UnresolvedName(f"{error}; define or import it at run time") from error
        elif is_variable(hint) and hint in scope.variables:
            hint, scope = scope.variables[hint]
        elif special_name(hint) == "Self" and _OWNER in scope.names:
            hint = scope.names[_OWNER]
        elif hasattr(hint, "__supertype__"):
            hint = hint.__supertype__
        elif type(hint).__name__ == "InitVar":
            hint = hint.type
        else:
            return (type(None) if hint is None else hint), scope, markers
    raise DefinitionError("the hint is an alias of itself")


def peel_optional(hint: Any, scope: Scope) -> tuple[Any, Scope, list[Any], bool]:
    """Unwrap as `peel` does, and `X | None` too. The last item says whether None was there."""
    hint, scope, markers = peel(hint, scope)
    if is_union(hint):
        others = [branch for branch in get_args(hint) if branch is not type(None)]
        if len(others) == 1:
            hint, scope, inner = peel(others[0], scope)
            return hint, scope, inner + markers, True
    return hint, scope, markers, False
