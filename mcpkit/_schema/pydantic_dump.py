"""Dumping a pydantic value as its own settings say. Imported only once pydantic is in use."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from typing import Any

import pydantic
from pydantic_core import PydanticSerializationError, to_jsonable_python

from mcpkit._schema.classes import excluded_fields
from mcpkit._schema.foreign import is_missing
from mcpkit._schema.libraries import is_orm_model, never_whole, reload_expired
from mcpkit._schema.metadata import Secret

_TAKES_FALLBACK = tuple(map(int, pydantic.VERSION.split(".")[:2])) >= (2, 11)


def nodes_of(core_schema: Any) -> Iterator[dict[str, Any]]:
    """Yield each dict in a core schema once. Skip fields' defaults, which are data."""
    stack, seen = [core_schema], set()
    while stack:
        node = stack.pop()
        if isinstance(node, (dict, list, tuple)) and id(node) not in seen:
            seen.add(id(node))
            if isinstance(node, dict):
                yield node
                node = [node["schema"]] if node.get("type") == "default" else node.values()
            stack += node


class Dumper:
    """Dumps the values of one pydantic type as JSON values."""

    def __init__(self, core_schema: Any, serializer: Any) -> None:
        configs = [n["config"] for n in nodes_of(core_schema) if type(n.get("config")) is dict]
        #: Whether any model sets `serialize_by_alias`. If so, each model's own setting holds; if
        #: not, aliases are always sent.
        self.each_decides = any(c.get("serialize_by_alias") is not None for c in configs)
        # Pydantic applies `ser_json_inf_nan` only when it dumps to JSON text.
        self._needs_text = any(c.get("ser_json_inf_nan") for c in configs)
        self._serializer = serializer

    def dump(self, value: Any, fallback: Callable[[Any], Any], warnings: bool | str) -> Any:
        """Dump a value. `fallback` converts what pydantic cannot, such as numpy in `Any`."""
        reload_expired(value)
        options = {"by_alias": None if self.each_decides else True, "warnings": warnings}
        options |= {"fallback": fallback} if _TAKES_FALLBACK else {}  # type: ignore[dict-item]
        if self._needs_text:
            dumped = json.loads(self._serializer.to_json(value, **options))
        else:
            dumped = self._serializer.to_python(value, mode="json", **options)
        return _conceal(value, dumped, fallback)


def _conceal(value: Any, dumped: Any, hide: Callable[[Any], Any]) -> Any:
    """Take out of a dump each `Secret`, and the fields that a value's own class excludes.

    Pydantic goes by the hint's class, and under `Any` it takes a `Secret` for plain text.
    """
    cls: Any = type(value)
    if cls is Secret:
        return hide(value) if dumped in (value, "***") else dumped
    if getattr(cls, "__pydantic_root_model__", False):
        return _conceal(value.root, dumped, hide)
    parts: Iterable[tuple[Any, Any]] = ()
    if type(dumped) is list and isinstance(value, (list, tuple, set, frozenset, deque)):
        parts = zip(range(len(dumped)), value, strict=False)
    elif type(dumped) is dict and isinstance(value, dict):
        has_other_keys = len(value) == len(dumped) and value.keys() != dumped.keys()
        items = value.values() if has_other_keys else map(value.get, dumped)
        parts = zip(dumped, items, strict=True)
    elif type(dumped) is dict:
        parts = _without_excluded(value, dumped).items()
    for key, part in parts:
        if type(part) is Secret or type(dumped[key]) in (list, dict):
            dumped[key] = _conceal(part, dumped[key], hide)
    return dumped


def _without_excluded(value: Any, dumped: dict[str, Any]) -> dict[str, Any]:
    """Drop an object's excluded fields from its dump, and give the value behind each key left."""
    cls: Any = type(value)
    is_model = hasattr(cls, "__pydantic_root_model__")
    if is_orm_model(cls) and not is_model:
        raise never_whole(value)
    # Reading a model's deprecated field as an attribute would warn.
    held = vars(value) if is_model else {}
    extra = getattr(value, "__pydantic_extra__", None) if is_model else None
    parts = {key: part for key, part in extra.items() if key in dumped} if extra else {}
    for key, (name, is_excluded) in _fields_by_key(cls).items():
        if is_excluded:
            dumped.pop(key, None)
            parts.pop(key, None)
        elif key in dumped:
            parts[key] = held.get(name) if is_model else getattr(value, name, None)
    return parts


@lru_cache(256)
def _fields_by_key(cls: Any) -> dict[str, tuple[str, bool]]:
    """Map each key of a model or a dataclass to its field's name and whether it is excluded."""
    if not issubclass(cls, pydantic.BaseModel):
        names = getattr(cls, "__dataclass_fields__", ())
        return {name: (name, name in excluded_fields(cls)) for name in names}
    fields = sorted(cls.model_fields.items(), key=lambda field: not field[1].exclude)
    return {
        key: (name, field.exclude is True)
        for name, field in fields
        for key in (name, field.serialization_alias or name)
    }


def dump_by_own_class(value: Any, fallback: Callable[[Any], Any]) -> Any:
    cls: type = type(value)
    if not hasattr(cls, "__pydantic_core_schema__"):
        return to_jsonable_python(value, by_alias=True)
    try:
        return _dumper_of(cls).dump(value, fallback, warnings=False)
    except (TypeError, PydanticSerializationError):
        return _dumper_of(cls).dump(with_gaps_as_none(value), fallback, warnings=False)


def with_gaps_as_none(value: Any) -> Any:
    """Copy a value with None for `NaT` and NaN, which pydantic takes for a date and a number."""
    if is_missing(value):
        return None
    if type(value) is dict:
        return {key: with_gaps_as_none(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(with_gaps_as_none, value))
    has_fields = isinstance(value, pydantic.BaseModel) or hasattr(value, "__dataclass_fields__")
    if has_fields and hasattr(value, "__dict__"):
        value = copy(value)
        vars(value).update(with_gaps_as_none(vars(value)))
    return value


@lru_cache(256)
def _dumper_of(cls: Any) -> Dumper:
    return Dumper(cls.__pydantic_core_schema__, cls.__pydantic_serializer__)
