"""The fields of a TypedDict, a dataclass, a NamedTuple, an attrs class or a msgspec struct."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args, get_origin

from mcpkit._base.errors import DefinitionError
from mcpkit._schema.codec import MISSING
from mcpkit._schema.hints import Scope, peel, peel_optional, special_name
from mcpkit._schema.metadata import Field, is_field

#: A field's name, hint, scope, default (or MISSING) and whether it must be given.
Declared = tuple[str, Any, Scope, Any, bool]
Hints = dict[str, tuple[Any, Scope]]
_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__")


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
    if hasattr(cls, "__attrs_attrs__"):
        return list(_attrs_fields(cls, hints, scope, output))
    if hasattr(cls, "__struct_fields__"):
        return list(_struct_fields(cls, hints, scope))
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


def _attrs_fields(cls: Any, hints: Hints, scope: Scope, output: bool) -> Iterator[Declared]:
    for field in (field for field in cls.__attrs_attrs__ if output or field.init):
        is_required = repr(field.default) == "NOTHING"
        default = MISSING if is_required or hasattr(field.default, "takes_self") else field.default
        hint, home = hints.get(field.name, (field.type or Any, scope))
        key = getattr(field, "alias", None) or field.name.lstrip("_")  # as `__init__` calls it
        name = field.name if output else key
        yield name, _sent_as(key, name, hint), home, default, is_required


def _struct_fields(cls: Any, hints: Hints, scope: Scope) -> Iterator[Declared]:
    for name, tag in tag_of(cls).items():
        yield name, Literal[tag], scope, MISSING, True
    defaults = dict(zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False))
    for name, key in zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True):
        kind, (hint, home) = type(defaults.get(name)).__name__, hints[name]
        is_required = name not in defaults or kind == "NoDefaultType"
        default = MISSING if is_required or kind in ("Factory", "UnsetType") else defaults[name]
        yield name, _sent_as(key, name, hint), home, default, is_required


def _sent_as(key: str, name: str, hint: Any) -> Any:
    return hint if key == name else Annotated[hint, Field(alias=key)]


def tag_of(cls: Any) -> dict[str, Any]:
    """Give the key and the value that mark a tagged msgspec struct. Other classes have none."""
    config: Any = getattr(cls, "__struct_config__", None)
    return {config.tag_field: config.tag} if getattr(config, "tag", None) is not None else {}


def is_set(value: Any) -> bool:
    return value is not MISSING and type(value).__name__ != "UnsetType"


@lru_cache(256)
def shown_fields(cls: Any) -> dict[str, str]:
    """Map each field's name to its JSON key, for an instance that is dumped with no hint."""
    if hasattr(cls, "__attrs_attrs__"):
        keys = {f.name: getattr(f, "alias", None) or f.name for f in cls.__attrs_attrs__}
    elif hasattr(cls, "__struct_fields__"):
        keys = dict(zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True))
    else:
        from dataclasses import fields

        keys = {field.name: field.name for field in fields(cls)}
    return {name: key for name, key in keys.items() if name not in excluded_fields(cls)}


@lru_cache(256)
def excluded_fields(cls: Any) -> frozenset[str]:
    """Name the fields of a class that are marked to stay out of results."""
    if hasattr(cls, "model_fields"):
        return frozenset(name for name, field in cls.model_fields.items() if field.exclude is True)
    if not has_fields(cls):
        return frozenset()
    fields = (
        *getattr(cls, "__dataclass_fields__", {}).values(),
        *getattr(cls, "__attrs_attrs__", ()),
    )
    names = {field.name for field in fields if field.metadata.get("exclude") is True}
    private = (field for field in getattr(cls, "__attrs_attrs__", ()) if field.name[0] == "_")
    names |= {field.name for field in private if not (field.init and field.repr)}
    for name, hint, scope, default, _ in declared_fields(cls, Scope({}, {}).inside(cls, ()), True):
        try:
            markers = peel_optional(hint, scope)[2]
        except DefinitionError:  # the field's type is imported only for type checkers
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
        or any(hasattr(cls, mark) for mark in _MARKS)
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def is_typeddict(cls: Any) -> bool:
    """Tell whether a class is a TypedDict, from `typing` or from `typing_extensions`."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _own_annotations(cls: Any) -> dict[str, Any]:
    if sys.version_info < (3, 14):  # typing_extensions would only cost import time here
        own = vars(cls).get("__annotations__")
        return own if isinstance(own, dict) else {}
    from typing_extensions import Format, get_annotations

    return get_annotations(cls, format=Format.FORWARDREF)


def _hints(cls: Any, scope: Scope) -> dict[str, tuple[Any, Scope]]:
    """Collect each field's hint, with the scope of the class that declared the field."""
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
    """Return a class's own docstring, or None if it has none or Python generated it."""
    text = vars(cls).get("__doc__")
    if (
        not isinstance(text, str)
        or text.startswith(f"{cls.__name__}(")
        or text == "An enumeration."
    ):
        return None
    return text
