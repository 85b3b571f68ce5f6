"""A codec is a type's schema, loader and dumper in one object, so that they cannot disagree."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mcpkit._base.json import JSON, decode, rounded_numbers
from mcpkit._schema.foreign import as_plain
from mcpkit._schema.problems import mismatch, rejected

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "MISSING"})()
NoneType = type(None)
ALL_KINDS: frozenset[type] = frozenset({str, int, float, bool, NoneType, list, dict})


class ConversionState:
    """The state of one load or dump."""

    repair = True
    #: The message that a load's values were parsed from.
    source = b""
    #: Where a dump collects images and the like, by their id. If None, such values are refused.
    attachments: dict[int, tuple[int, Any]] | None = None
    #: How many keys a dump has left out, as no hint declares them.
    dropped = 0
    #: Whether a dump has put `***` in place of a `Secret`.
    has_hidden = False
    _memo: dict[Any, Any] | None = None

    @property
    def memo(self) -> dict[Any, Any]:
        """Give this conversion's cache. Entries keyed by id() hold their value, to keep its id."""
        if self._memo is None:  # most conversions never need it
            self._memo = {}
        return self._memo

    def refuse_rounded(self, value: Any) -> None:
        """Refuse a value that holds a float which lost digits when the message was parsed."""
        if type(value) in (list, dict):
            for item in value.values() if type(value) is dict else value:
                self.refuse_rounded(item)
        elif type(value) is float:
            if "rounded" not in self.memo:
                self.memo["rounded"] = rounded_numbers(self.source)
            if abs(value) in self.memo["rounded"]:
                raise rejected("a JSON number this long loses digits; send it as a string", value)

    def without_repair(self) -> ConversionState:
        strict = ConversionState()
        strict.repair, strict._memo, strict.source = False, self.memo, self.source
        return strict

    def read_text(self, value: Any) -> Any:
        """Repair a value: parse a string as JSON, or write an int as text. Else return MISSING."""
        if type(value) is int and self.repair:  # beyond this size, a host may have rounded it
            return str(value) if abs(value) < 2**53 else MISSING
        if type(value) is not str or not self.repair:
            return MISSING
        if id(value) not in self.memo:
            try:
                parsed = decode(value.lower() if len(value) <= 5 and value.isalpha() else value)
            except ValueError:
                parsed = MISSING
            self.memo[id(value)] = (value, MISSING if type(parsed) is str else parsed)
        return self.memo[id(value)][1]


class Codec:
    """One type's JSON Schema, with the functions that convert its values from and to JSON."""

    schema: JSON
    expected: str
    #: The Python types of the JSON values that `load` takes without repair. To repair is to accept
    #: a value of the wrong JSON type, such as "5" for 5.
    kinds: frozenset[type]
    #: Values of exactly this type load and dump as themselves; containers skip the call.
    exact: type | None = None
    #: Whether this type takes a string as plain text, so that a string is never parsed as JSON.
    takes_text = False
    hashable = True

    def load(self, value: Any, state: ConversionState) -> Any:
        """Convert a JSON value to Python, or raise `Invalid`."""
        raise NotImplementedError

    def dump(self, value: Any, state: ConversionState) -> Any:
        """Convert a Python value to JSON, or raise `Invalid`."""
        raise NotImplementedError

    def leaves_unchanged(self, values: list[Any]) -> bool:
        """Tell whether all values surely load and dump as themselves, in bulk and at C speed."""
        return self.exact is not None and set(map(type, values)) <= {self.exact}

    def encode_in_bulk(self, value: Any) -> str | None:
        """Give the JSON text of a value that needs no conversion, if there is a quick way."""
        return None

    def tags(self) -> dict[str, list[Any]]:
        """List an object's keys that take fixed values, by which a union picks its branch."""
        return {}

    def repaired(self, value: Any, state: ConversionState) -> Any:
        """Load a value of the wrong kind, if it is the right kind written as JSON text."""
        parsed = state.read_text(value)
        if type(parsed) not in self.kinds:
            raise mismatch(self.expected, value)
        return self.load(parsed, state)

    def dump_foreign(self, value: Any, state: ConversionState) -> Any:
        """Dump a value of the wrong class, if it is another library's form of the right one."""
        plain = as_plain(value)
        if plain is value or plain is None:
            raise mismatch(self.expected, value)
        return self.dump(plain, state)

    def annotated(self, keywords: JSON) -> Codec:
        """Return this codec with more schema keywords, which describe and do not restrict."""
        return self.with_schema({**self.schema, **keywords}) if keywords else self

    def without(self, keyword: str) -> Codec:
        """Return a copy of this codec whose schema lacks `keyword`."""
        return self.with_schema({key: item for key, item in self.schema.items() if key != keyword})

    def with_schema(self, schema: JSON) -> Codec:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), schema=schema)
        return clone


class Wrapper(Codec):
    """A codec that adds a step to another."""

    def __init__(self, inner: Codec) -> None:
        self.inner = inner
        self.schema = inner.schema
        self.expected = inner.expected
        self.kinds = inner.kinds
        self.takes_text = inner.takes_text
        self.hashable = inner.hashable

    def tags(self) -> dict[str, list[Any]]:
        return self.inner.tags()


class Converted(Wrapper):
    """The codec for a class that is sent as some other type."""

    def __init__(
        self, cls: type, inner: Codec, load: Callable[[Any], Any], dump: Callable[[Any], Any]
    ) -> None:
        super().__init__(inner)
        self.cls, self.from_wire, self.to_wire = cls, load, dump
        self.hashable = cls.__hash__ is not None

    def load(self, value: Any, state: ConversionState) -> Any:
        loaded = self.inner.load(value, state)
        try:
            return self.from_wire(loaded)
        except (ValueError, TypeError) as error:
            raise rejected(error, value) from None

    def dump(self, value: Any, state: ConversionState) -> Any:
        if not isinstance(value, self.cls):
            raise mismatch(f"a {self.cls.__name__}", value)
        return self.inner.dump(self.to_wire(value), state)


class Reference(Codec):
    """A `$ref` to a type in `$defs`. Its target is set once the type is compiled."""

    def __init__(self, name: str, is_object: bool) -> None:
        self.name = name
        self.schema = {"$ref": f"#/$defs/{name}"}
        self.expected = "an object" if is_object else f"a {name}"
        self.kinds = frozenset({dict}) if is_object else ALL_KINDS
        self.target: list[Codec] = []  # a list, so that annotated copies share it

    @property
    def cls(self) -> Any:
        return getattr(self.target[0], "cls", None)

    def load(self, value: Any, state: ConversionState) -> Any:
        return self.target[0].load(value, state)

    def dump(self, value: Any, state: ConversionState) -> Any:
        return self.target[0].dump(value, state)

    def tags(self) -> dict[str, list[Any]]:
        return self.target[0].tags()
