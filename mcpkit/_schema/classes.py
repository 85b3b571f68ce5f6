"""The fields of a TypedDict, a dataclass or a NamedTuple."""

from __future__ import annotations

import inspect
import re
import sys
from functools import lru_cache
from typing import Any, get_args, get_origin

from mcpkit._base.errors import DefinitionError
from mcpkit._schema.codec import MISSING
from mcpkit._schema.hints import Scope, peel, peel_optional, special_name
from mcpkit._schema.metadata import is_field

#: A field's name, hint, scope, default (or MISSING) and whether it must be given.
Declared = tuple[str, Any, Scope, Any, bool]


def declared_fields(cls: Any, scope: Scope, output: bool) -> list[Declared]:
    hints = _hints(cls, scope)
    if is_typeddict(cls):
        return [(n, *hint, MISSING, _is_required(cls, n, *hint)) for n, hint in hints.items()]
    if issubclass(cls, tuple):
        defaults = cls._field_defaults
        return [
            (
                name,
                *hints.get(name, (Any, scope)),
                defaults.get(name, MISSING),
                name not in defaults,
            )
            for name in cls._fields
        ]
    import dataclasses

    stored = dataclasses.fields(cls)
    accepted = [
        field
        for field in cls.__dataclass_fields__.values()
        if field.init and (field in stored or "InitVar" in str(field.type))
    ]
    absent = dataclasses.MISSING
    return [
        (
            field.name,
            *hints[field.name],
            MISSING if field.default is absent else field.default,
            field.default is absent and field.default_factory is absent,
        )
        for field in (stored if output else accepted)
    ]


@lru_cache(256)
def excluded_fields(cls: Any) -> frozenset[str]:
    """Name the fields of a dataclass or a NamedTuple that are marked to stay out of results."""
    fields = getattr(cls, "__dataclass_fields__", {})
    names = {name for name, field in fields.items() if field.metadata.get("exclude") is True}
    for name, hint, scope, default, _ in declared_fields(cls, Scope({}, {}).inside(cls, ()), True):
        try:
            markers = peel_optional(hint, scope)[2]
        except DefinitionError:  # its type is imported for checkers only
            markers = list(getattr(hint, "__metadata__", ()))
            names |= {name} if re.search(r"\bexclude\s*=\s*True", str(hint)) else set()
        if any(
            is_field(each) and getattr(each, "exclude", 0) is True for each in (*markers, default)
        ):
            names.add(name)
    return frozenset(names)


def has_fields(cls: Any) -> bool:
    return (
        is_typeddict(cls)
        or hasattr(cls, "__dataclass_fields__")
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def is_typeddict(cls: Any) -> bool:
    """Of `typing` or of its backport."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _own_annotations(cls: Any) -> dict[str, Any]:
    if sys.version_info < (3, 14):  # where typing_extensions adds only the time to import it
        return inspect.get_annotations(cls)
    from typing_extensions import Format, get_annotations

    return get_annotations(cls, format=Format.FORWARDREF)


def _hints(cls: Any, scope: Scope) -> dict[str, tuple[Any, Scope]]:
    """Each field's hint, with the scope of the class that declared it."""
    hints: dict[str, tuple[Any, Scope]] = {}
    for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
        parent = get_origin(base) or base
        if isinstance(parent, type) and parent.__module__ not in ("builtins", "typing"):
            hints.update(_hints(parent, scope.inside(parent, get_args(base))))
    for name, hint in _own_annotations(cls).items():
        # A TypedDict repeats its bases' annotations as if they were its own.
        if not (is_typeddict(cls) and name in hints and hints[name][0] == hint):
            hints[name] = (hint, scope)
    return hints


def _is_required(cls: Any, name: str, hint: Any, scope: Scope) -> bool:
    # `__required_keys__` cannot see a qualifier inside a string annotation.
    qualifiers = {special_name(marker) for marker in peel(hint, scope)[2]}
    return "Required" in qualifiers or (
        "NotRequired" not in qualifiers and name in cls.__required_keys__
    )


def own_docstring(cls: type) -> str | None:
    """A class's docstring, unless Python made it up."""
    text = vars(cls).get("__doc__")
    if (
        not isinstance(text, str)
        or text.startswith(f"{cls.__name__}(")
        or text == "An enumeration."
    ):
        return None
    return text
