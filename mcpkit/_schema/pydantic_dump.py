"""Dumping a pydantic value as its own settings say. Imported only once pydantic is in use."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache
from typing import Any

import pydantic
from pydantic_core import PydanticSerializationError, to_jsonable_python

from mcpkit._schema.classes import excluded_fields
from mcpkit._schema.foreign import is_missing
from mcpkit._schema.libraries import is_orm_model, never_whole, reload_expired
from mcpkit._schema.metadata import dump_secret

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
        token = dump_secret.set(fallback)
        try:
            if self._needs_text:
                dumped = json.loads(self._serializer.to_json(value, **options))
            else:
                dumped = self._serializer.to_python(value, mode="json", **options)
        finally:
            dump_secret.reset(token)
        _drop_excluded(value, dumped)
        return dumped


def _drop_excluded(value: Any, dumped: Any) -> None:
    """Remove the fields that a value's own class excludes. Pydantic goes by the hint's class."""
    cls: Any = type(value)
    # Pydantic dumps a row by itself only if the row's class is a dataclass too.
    if type(dumped) is dict and is_orm_model(cls) and hasattr(cls, "__dataclass_fields__"):
        raise never_whole(value)
    if getattr(cls, "__pydantic_root_model__", False):
        pairs = [(value.root, dumped)]
    elif type(dumped) is dict and (fields := _fields_by_key(cls)):
        pairs = []
        for key, (name, is_excluded) in fields.items():
            if is_excluded:
                dumped.pop(key, None)
            elif type(dumped.get(key)) in (list, dict):
                pairs.append((getattr(value, name, None), dumped[key]))
    elif type(dumped) is dict and isinstance(value, dict):
        pairs = [(item, dumped.get(key, dumped.get(str(key)))) for key, item in value.items()]
    elif type(dumped) is list and isinstance(value, (list, tuple, set, frozenset, deque)):
        pairs = list(zip(value, dumped, strict=False))
    else:
        return
    for inner, its_dump in pairs:
        if type(its_dump) in (list, dict):
            _drop_excluded(inner, its_dump)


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
