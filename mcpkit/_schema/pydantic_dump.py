"""Dumping a pydantic value as its own settings say. Imported only once there is one."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache
from typing import Any

import pydantic
from pydantic_core import PydanticSerializationError, to_jsonable_python

from mcpkit._schema.classes import excluded_fields
from mcpkit._schema.foreign import is_missing
from mcpkit._schema.libraries import is_orm_model, never_whole, reload_expired

_TAKES_FALLBACK = tuple(map(int, pydantic.VERSION.split(".")[:2])) >= (2, 11)


def nodes_of(core_schema: Any) -> Iterator[dict[str, Any]]:
    """Each dict in a core schema, once. A field's default is data, and no part of it."""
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
        #: Aliases are sent, unless some model says for itself: then each decides.
        self.each_decides = any(c.get("serialize_by_alias") is not None for c in configs)
        # Pydantic applies this setting only to text.
        self._needs_text = any(c.get("ser_json_inf_nan") for c in configs)
        self._serializer = serializer

    def dump(self, value: Any, fallback: Callable[[Any], Any], warnings: bool | str) -> Any:
        """`fallback` is for what pydantic does not know, such as numpy in an `Any` field."""
        reload_expired(value)
        options = {"by_alias": None if self.each_decides else True, "warnings": warnings}
        options |= {"fallback": fallback} if _TAKES_FALLBACK else {}  # type: ignore[dict-item]
        if self._needs_text:
            dumped = json.loads(self._serializer.to_json(value, **options))
        else:
            dumped = self._serializer.to_python(value, mode="json", **options)
        _drop_excluded(value, dumped)
        return dumped


def _drop_excluded(value: Any, dumped: Any) -> None:
    """Take out what a value's own class excludes. Pydantic goes by the class in the hint."""
    cls: Any = type(value)
    if type(dumped) is dict and is_orm_model(cls) and not issubclass(cls, pydantic.BaseModel):
        raise never_whole(value)
    if type(dumped) is dict and (fields := _fields_by_key(cls)):
        pairs = []
        for key, (name, is_excluded) in fields.items():
            if is_excluded:
                dumped.pop(key, None)
            elif type(dumped.get(key)) in (list, dict):
                pairs.append((getattr(value, name, None), dumped[key]))
    elif type(dumped) is dict and isinstance(value, dict):
        pairs = [(value.get(key), item) for key, item in dumped.items()]
    elif type(dumped) is list and isinstance(value, (list, tuple)):
        pairs = list(zip(value, dumped, strict=False))
    else:
        return
    for inner, its_dump in pairs:
        if type(its_dump) in (list, dict):
            _drop_excluded(inner, its_dump)


@lru_cache(256)
def _fields_by_key(cls: Any) -> dict[str, tuple[str, bool]]:
    """Give the name of each field of a model or a dataclass, and whether it is excluded."""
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
    """A copy that pydantic can read: it takes `NaT` for a date, and NaN for a number."""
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
