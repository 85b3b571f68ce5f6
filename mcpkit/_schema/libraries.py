"""The objects of ORMs and database drivers, known by their classes' names and never imported."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mcpkit._schema.classes import excluded_fields
from mcpkit._schema.foreign import as_plain, family_of
from mcpkit._schema.problems import Invalid, rejected


def is_orm_model(cls: Any) -> bool:
    """Tell whether a class is mapped to a table. Its columns are not all meant for the client."""
    return hasattr(cls, "_sa_class_manager") or family_of(cls) == "django model"


def named_items(value: Any) -> dict[Any, Any] | None:
    """Read a mapping or a database row as a dict. Give None for anything else."""
    cls: Any = type(value)
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(value, Mapping):
        pairs = getattr(cls, "lists", cls.items)(value)  # a `QueryDict` has many values per key
    elif family_of(cls) == "row":
        pairs = zip(value.keys(), value.values() if hasattr(cls, "values") else value, strict=True)
    elif family_of(cls) == "sqlalchemy row":
        pairs = zip(value._fields, value, strict=True)
    elif isinstance(value, tuple) and hasattr(cls, "_asdict"):
        hidden = excluded_fields(cls) if hasattr(cls, "_field_defaults") else frozenset()
        pairs = (pair for pair in value._asdict().items() if pair[0] not in hidden)  # type: ignore[attr-defined]
    else:
        return None
    items = {}
    for name, item in pairs:
        if name in items:
            raise rejected(f"two columns or keys are called {name!r}; rename one", value)
        items[name] = item
    return items


def for_a_view(value: Any) -> Any:
    """Prepare a value for pydantic to read a model from, by its keys or its attributes."""
    cls: type = type(value := as_plain(value))
    if cls in (list, tuple):
        return cls(map(for_a_view, value))
    if family_of(cls) == "django model":
        return _DjangoProxy(value)
    if (fields := named_items(value)) is not None and not hasattr(cls, "_field_defaults"):
        return {name: for_a_view(item) for name, item in fields.items()}
    return value


class _DjangoProxy:
    """A proxy for a Django model, whose related managers read as lists."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return for_a_view(getattr(self._model, name))


def never_whole(value: Any) -> Invalid:
    problem = f"the model {type(value).__name__} is never sent whole"
    return rejected(f"{problem}; hint a dataclass that names its public fields", value)


def table_rows_in(value: Any) -> Iterator[Any]:
    """Find the SQLModel rows in a value, which pydantic mishandles as ordinary models."""
    waiting, seen = [value] * ("sqlmodel" in sys.modules), set()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, (list, tuple, dict)):
            waiting += value.values() if isinstance(value, dict) else value
        elif names := getattr(type(value), "__pydantic_fields__", None) or getattr(
            type(value), "__dataclass_fields__", None
        ):
            if is_orm_model(type(value)):
                yield value
            else:
                waiting += (getattr(value, name, None) for name in names)


def reload_expired(value: Any) -> None:
    """Have each SQLModel row in a value load the fields that a commit has expired."""
    for row in table_rows_in(value):
        state, fields = row._sa_instance_state, getattr(type(row), "model_fields", {})
        # A field with a loader of its own was left out by the query, so it stays unloaded.
        for name in (fields.keys() & state.expired_attributes) - {*state.callables}:
            try:
                getattr(row, name)
            except Exception:  # the row's session is closed, or is async
                problem = f"a commit has expired this {type(row).__name__}"
                raise rejected(f"{problem}; call session.refresh() on it", row) from None


def validate_rows(value: Any) -> None:
    """Validate each SQLModel row in an argument, as its constructor does not."""
    for row in table_rows_in(value):
        fields, given = type(row).model_fields, row.model_fields_set
        keys = {name: fields[name].validation_alias or fields[name].alias or name for name in given}
        valid = type(row).model_validate({keys[name]: getattr(row, name) for name in given})
        for name in keys:
            setattr(row, name, getattr(valid, name))
