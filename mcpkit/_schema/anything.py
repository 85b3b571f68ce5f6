"""The codec for `Any`, which dumps a value by its class, and a lookup of the standard codecs."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from typing import Any

from mcpkit._schema.classes import has_fields, is_set, shown_fields, tag_of
from mcpkit._schema.codec import ALL_KINDS, Codec, ConversionState, NoneType
from mcpkit._schema.containers import as_sequence, join_object
from mcpkit._schema.foreign import as_plain, family_of, is_attachment, is_missing
from mcpkit._schema.libraries import is_orm_model, named_items, never_whole
from mcpkit._schema.metadata import Secret
from mcpkit._schema.problems import Invalid, rejected
from mcpkit._schema.scalars import NUMBER, STRING, wire_value

_AS_THEY_ARE = frozenset({str, int, bool, NoneType})
_FORMATTED = {
    "datetime": {"datetime", "date", "time", "timedelta"},
    "uuid": {"UUID"},
    "decimal": {"Decimal"},
    "pathlib": {"PurePath"},
    "ipaddress": {"_IPAddressBase"},
    "builtins": {"bytes", "bytearray"},
}


@lru_cache(256)
def standard_codec(cls: type) -> Codec | None:
    """Find the codec for a date, UUID, path or the like, by class name so as to import none."""
    for base in cls.__mro__:
        if base.__name__ in _FORMATTED.get(base.__module__.partition(".")[0], ()):
            from mcpkit._schema.formats import formatted

            return formatted(cls, base.__name__)
    return None


class Anything(Codec):
    """The codec for a value with no hint. It loads any JSON, and dumps by the value's own type."""

    kinds = ALL_KINDS
    expected = "any value"
    exact = str
    takes_text = True
    hashable = False

    def __init__(self, registered: Mapping[type, Any]) -> None:
        self.schema = {}
        self.registered = registered

    def load(self, value: Any, state: ConversionState) -> Any:
        return value

    def dump(self, value: Any, state: ConversionState) -> Any:
        kind = type(value)
        if kind in _AS_THEY_ARE:
            return value
        if kind is float:
            return NUMBER.dump(value, state) if value == value else None
        if kind is not dict and kind is not list:
            return self.dump(self._simplify(value, state), state)
        items = []
        for step, item in value.items() if kind is dict else enumerate(value):
            try:
                items.append(item if type(item) in _AS_THEY_ARE else self.dump(item, state))
            except Invalid as invalid:
                raise Invalid(*invalid.under(step)) from None
        if kind is list:
            return items
        return join_object([self.dump(key, state) for key in value], items, value)

    def _simplify(self, value: Any, state: ConversionState) -> Any:
        cls: type = type(value)
        for base in cls.__mro__:
            if base in self.registered:
                return self.registered[base].dump(value)
        if is_missing(value):
            return None
        if is_attachment(cls):
            return _add_attachment(value, state)
        if (plain := as_plain(value)) is not value:
            return plain
        if isinstance(value, Enum):
            return wire_value(value)
        if isinstance(value, Secret):
            state.has_hidden = True
            return "***"
        if isinstance(value, str):
            return STRING.dump(value, state)
        if isinstance(value, (int, float)):
            return float(value) if isinstance(value, float) else int(value)
        if codec := standard_codec(cls):
            return codec.dump(value, state)
        if hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_serializer__"):
            from mcpkit._schema.pydantic_dump import dump_by_own_class

            try:
                return dump_by_own_class(value, lambda part: self.dump(part, state))
            except ValueError as error:
                raise rejected(f"pydantic says: {error}", value) from None
        if hasattr(cls, "__exclude_fields__"):  # a model of pydantic 1
            return value.dict(by_alias=True)
        if is_orm_model(cls):
            raise never_whole(value)
        if has_fields(cls) and not isinstance(value, tuple):
            shown = ((key, getattr(value, name)) for name, key in shown_fields(cls).items())
            return tag_of(cls) | {key: item for key, item in shown if is_set(item)}
        if (fields := named_items(value)) is not None:
            return fields
        if (items := as_sequence(value, state)) is not None:
            return list(items)
        name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
        remedy = "return plain data or a dataclass, or call server.register_type()"
        if hasattr(cls, "collect"):
            remedy = "call its collect() first"
        raise rejected(f"expected a value that JSON can hold, not {name} ({remedy})", value)


def _add_attachment(value: Any, state: ConversionState) -> str:
    if state.attachments is None:
        raise rejected("content cannot go into JSON here; return it alone or in a list", value)
    cls: type = type(value)
    value = value.figure.figure if family_of(cls) == "figure" else value  # axes share one figure
    number, _ = state.attachments.setdefault(id(value), (len(state.attachments) + 1, value))
    return f"(attachment {number})"
