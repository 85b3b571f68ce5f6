"""Codecs for strings, numbers, booleans, null and fixed choices."""

from __future__ import annotations

from enum import Enum
from operator import index
from typing import Any

from mcpkit._base.json import encode_readable
from mcpkit._schema.codec import Codec, ConversionState, NoneType
from mcpkit._schema.foreign import family_of, is_missing
from mcpkit._schema.problems import mismatch

TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
NUMBERS: frozenset[type] = frozenset({int, float})


class Scalar(Codec):
    """A string, a boolean or null: the same value in Python and in JSON."""

    def __init__(self, cls: type, expected: str) -> None:
        self.schema = {"type": TYPE_NAMES[cls]}
        self.expected = expected
        self.kinds = frozenset({cls})
        self.exact = cls
        self.takes_text = cls is str

    def load(self, value: Any, state: ConversionState) -> Any:
        return value if type(value) is self.exact else self.repaired(value, state)

    def dump(self, value: Any, state: ConversionState) -> Any:
        if type(value) is self.exact:
            return value
        if self.takes_text and isinstance(value, str):
            return str.__str__(value)
        if self.exact is NoneType and is_missing(value):
            return None
        return self.dump_foreign(value, state)


class Integer(Scalar):
    """An `int`, which may come as 5.0."""

    def __init__(self) -> None:
        super().__init__(int, "an integer")
        self.kinds = NUMBERS  # to JSON Schema, 5.0 is an integer

    def load(self, value: Any, state: ConversionState) -> Any:
        if type(value) is int:
            return value
        if type(value) is float and value.is_integer():
            if abs(value) < 2**53:
                return int(value)
            from decimal import Decimal

            return int(Decimal(repr(value)))  # 1e23 as it was written, not its binary neighbour
        parsed = state.read_text(value)
        # Parsing the text has rounded the number.
        if type(parsed) is float and abs(parsed) >= 2**53:
            raise mismatch(self.expected, value)
        return self.repaired(value, state)

    def dump(self, value: Any, state: ConversionState) -> Any:
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return _as_integer(self, value, state)


class Number(Scalar):
    """A finite `float`, which may come as an integer."""

    def __init__(self) -> None:
        super().__init__(float, "a number")
        self.kinds = NUMBERS
        self.exact = None  # each float must be checked for NaN and infinity

    def leaves_unchanged(self, values: list[Any]) -> bool:
        return set(map(type, values)) <= {float} and sum(values) * 0 == 0

    def load(self, value: Any, state: ConversionState) -> Any:
        if type(value) is float:
            return value if value - value == 0 else self.dump(value, state)
        if type(value) is int:
            return float(value) if abs(value) <= 2**53 else value  # beyond, digits would be lost
        return self.repaired(value, state)

    def dump(self, value: Any, state: ConversionState) -> Any:
        if isinstance(value, float):
            if value - value == 0:
                return value
            raise mismatch("a finite number", value)
        return _as_integer(self, value, state)


class Choice(Codec):
    """Literal values or Enum members, all of one JSON type."""

    def __init__(self, members: dict[Any, Any]) -> None:
        self.members = members
        self.values = list(members)
        kind = type(self.values[0])
        self.kinds = NUMBERS if kind in NUMBERS else frozenset({kind})
        self.schema = {"type": TYPE_NAMES[kind], "enum": self.values}
        listed = ", ".join(map(encode_readable, self.values[:40]))
        self.expected = f"one of {listed}" if len(members) > 1 else listed

    def load(self, value: Any, state: ConversionState) -> Any:
        wire = value if type(value) in self.kinds else state.read_text(value)
        if type(wire) in self.kinds and wire in self.members:
            return self.members[wire]
        raise mismatch(self.expected, value, self.values)

    def dump(self, value: Any, state: ConversionState) -> Any:
        wire = wire_value(value)
        if type(wire) in self.kinds and wire in self.members:
            return wire
        return self.dump_foreign(value, state)


def _as_integer(codec: Codec, value: Any, state: ConversionState) -> Any:
    cls: type = type(value)
    if cls is int:
        return value
    if cls is bool or family_of(cls) or not hasattr(value, "__index__"):
        return codec.dump_foreign(value, state)
    return index(value)


def wire_value(value: Any) -> Any:
    """Return an Enum member's value, or its name if JSON cannot hold that. Leave others alone."""
    if not isinstance(value, Enum):
        return value
    return value.value if type(value.value) in TYPE_NAMES else value.name


STRING = Scalar(str, "a string")
BOOLEAN = Scalar(bool, "a boolean (true or false)")
NULL = Scalar(NoneType, "null")
INTEGER = Integer()
NUMBER = Number()
SCALARS: dict[Any, Codec] = {
    str: STRING,
    int: INTEGER,
    float: NUMBER,
    bool: BOOLEAN,
    NoneType: NULL,
}
