"""Codecs for lists, sets, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Set, ValuesView
from itertools import repeat
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, encode, encode_table
from mcpkit._schema.codec import Codec, ConversionState
from mcpkit._schema.foreign import Labelled, as_items, as_labelled, label_text
from mcpkit._schema.libraries import named_items
from mcpkit._schema.problems import MAX_PROBLEMS, Invalid, Problem, mismatch
from mcpkit._schema.scalars import Choice, Integer
from mcpkit._schema.unions import any_of

_WORTH_CHECKING_IN_BULK = 8
_COLLECTIONS = (Sequence, Set, Iterator, ValuesView)

Convert = Callable[[Any, ConversionState], Any]


def _convert_all(
    steps: Iterable[Any],
    converters: Iterable[Convert],
    items: Iterable[Any],
    state: ConversionState,
) -> list[Any]:
    converted = []
    problems: list[Problem] = []
    for step, convert, item in zip(steps, converters, items, strict=False):
        try:
            converted.append(convert(item, state))
        except Invalid as invalid:
            problems += invalid.under(step)
            if len(problems) > MAX_PROBLEMS:
                break
    if problems:
        raise Invalid(*problems[: MAX_PROBLEMS + 1])
    return converted


def as_sequence(value: Any, state: ConversionState) -> Sequence[Any] | None:
    """Return the items of a collection or iterator, or else None. Being iterable is not enough."""
    if type(value) in (list, tuple):
        return value  # type: ignore[no-any-return]
    if (plain := as_items(value)) is not value:
        return plain if type(plain) is list else None
    if not isinstance(value, _COLLECTIONS) or isinstance(value, (str, bytes, bytearray)):
        return None
    if id(value) not in state.memo:  # an iterator runs once, and a union may look at it twice
        items = list(value)
        if isinstance(value, (set, frozenset)):
            kinds = set(map(type, items))
            items.sort(key=None if kinds <= {int, float} or kinds == {str} else repr)
        state.memo[id(value)] = (value, items)
    return state.memo[id(value)][1]  # type: ignore[no-any-return]


def as_mapping(value: Any) -> Any:
    """Give a mapping, a row or a series as a dict, and any other value in its plain form."""
    if type(value) is dict or type(value := as_labelled(value)) in (dict, Labelled):
        return value
    return value if (items := named_items(value)) is None else items


class Array(Codec):
    """A list, set or other collection of one type of item."""

    kinds = frozenset({list})
    expected = "an array"

    def __init__(self, item: Codec, build: Callable[[Any], Any] = list) -> None:
        self.item, self.build = item, build
        self.schema = {"type": "array", "items": item.schema}
        self.hashable = build in (tuple, frozenset) and item.hashable

    def load(self, value: Any, state: ConversionState) -> Any:
        if type(value) is not list:
            return self.repaired(value, state)
        if len(value) < _WORTH_CHECKING_IN_BULK or not self.item.leaves_unchanged(value):
            value = _convert_all(range(len(value)), repeat(self.item.load), value, state)
        return self.build(value)

    def dump(self, value: Any, state: ConversionState) -> Any:
        items = as_sequence(value, state)
        if items is None:
            raise mismatch(self.expected, value)
        items = list(items)
        if len(items) >= _WORTH_CHECKING_IN_BULK and self.item.leaves_unchanged(items):
            return items
        return _convert_all(range(len(items)), repeat(self.item.dump), items, state)

    def encode_in_bulk(self, value: Any) -> str | None:
        is_long = type(value) is list and len(value) >= _WORTH_CHECKING_IN_BULK
        columns_of = getattr(self.item, "columns_of", None) if is_long else None
        return encode_table(columns) if columns_of and (columns := columns_of(value)) else None


class FixedArray(Codec):
    """A tuple: a set number of items, each of its own type."""

    kinds = frozenset({list})

    def __init__(self, items: list[Codec], build: Callable[[Any], Any] = tuple) -> None:
        self.items, self.build = items, build
        self.expected = f"an array of {len(items)} items"
        self.hashable = all(item.hashable for item in items)
        schemas = [item.schema for item in items]
        self.schema = {
            "type": "array",
            "items": any_of(schemas) if schemas else {},
            "minItems": len(items),
            "maxItems": len(items),
        }
        if any(encode(schema) != encode(schemas[0]) for schema in schemas):
            self.schema["prefixItems"] = schemas

    def load(self, value: Any, state: ConversionState) -> Any:
        if type(value) is not list or len(value) != len(self.items):
            return self.repaired(value, state)
        loaders = [item.load for item in self.items]
        return self.build(_convert_all(range(len(value)), loaders, value, state))

    def dump(self, value: Any, state: ConversionState) -> Any:
        items = as_sequence(value, state)
        if items is None or len(items) != len(self.items):
            raise mismatch(self.expected, value)
        return _convert_all(range(len(items)), [item.dump for item in self.items], items, state)


class Dictionary(Codec):
    """A mapping with any keys, which are sent as text."""

    kinds = frozenset({dict})
    expected = "an object"
    hashable = False

    def __init__(self, key: Codec, item: Codec, build: Callable[[Any], Any] = dict) -> None:
        self.key, self.item, self.build = key, item, build
        self.schema = {"type": "object"}
        if names := _key_schema(key):
            self.schema["propertyNames"] = names
        # Without this keyword, some hosts allow no keys at all.
        self.schema["additionalProperties"] = item.schema or True

    def load(self, value: Any, state: ConversionState) -> Any:
        if type(value) is not dict:
            return self.repaired(value, state)
        # A key is always a string, so reading it as a number is no repair.
        keys = _convert_all(value, repeat(self.key.load), value, ConversionState())
        items = _convert_all(value, repeat(self.item.load), value.values(), state)
        loaded = dict(zip(keys, items, strict=True))
        if len(loaded) < len(value) and not self.key.takes_text:
            raise mismatch("an object that names no key twice", value)
        return self.build(loaded)

    def dump(self, value: Any, state: ConversionState) -> Any:
        value = as_mapping(value)
        if not isinstance(value, dict):
            raise mismatch(self.expected, value)
        as_text = type(value) is Labelled and self.key.exact is str
        labels = map(label_text, value) if as_text else value
        keys = _convert_all(value, repeat(self.key.dump), labels, state)
        items = _convert_all(value, repeat(self.item.dump), value.values(), state)
        return join_object(keys, items, value)


def join_object(keys: Iterable[Any], items: list[Any], source: Any) -> JSON:
    names = (key if type(key) is str else encode(key) for key in keys)
    joined = dict(zip(names, items, strict=True))
    if len(joined) < len(items):
        raise mismatch("keys that still differ when written as text", source)
    return joined


def _key_schema(key: Codec) -> JSON:
    branches = key.schema.get("anyOf", [key.schema])
    takes_any_text = any(
        branch.keys() <= {"type", "description"}
        for branch in branches
        if branch.get("type", "string") == "string"
    )
    if takes_any_text:
        return {}
    if all(branch.get("type") == "string" for branch in branches):
        return key.schema
    if type(key) is Integer:
        return {"pattern": "^(0|-?[1-9][0-9]*)$"}
    if isinstance(key, Choice):
        return {"enum": [encode(value) for value in key.values]}
    raise DefinitionError(
        "JSON keys are text, so a dict's key must be a string type, a plain int, a Literal or "
        "an Enum; for other keys use a list of dataclasses"
    )
