"""Bounds, lengths and patterns: each is written into the schema and checked by the same rule."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, encode
from mcpkit._schema.codec import Codec, ConversionState, Wrapper
from mcpkit._schema.metadata import PydanticPattern
from mcpkit._schema.problems import mismatch
from mcpkit._schema.unions import Union

BOUNDS = {
    "ge": ("minimum", operator.ge, "at least"),
    "gt": ("exclusiveMinimum", operator.gt, "above"),
    "le": ("maximum", operator.le, "at most"),
    "lt": ("exclusiveMaximum", operator.lt, "below"),
}
_TO_INCLUSIVE: dict[str, tuple[str, Callable[[Any], int]]] = {
    "ge": ("ge", math.ceil),
    "gt": ("ge", lambda bound: math.floor(bound) + 1),
    "le": ("le", math.floor),
    "lt": ("le", lambda bound: math.ceil(bound) - 1),
}
_SIZES = {
    "string": ("Length", "characters"),
    "array": ("Items", "items"),
    "object": ("Properties", "keys"),
}

#: A test that takes the Python value and its JSON form, and the words for what the test expects.
Rule = tuple[Callable[[Any, Any], Any], str]


def constrain(codec: Codec, limits: JSON, output: bool) -> Codec:
    """Apply each limit to the branches that it suits. Raise if a limit suits no branch."""
    if not limits:
        return codec
    unused = set(limits)
    constrained = constrain_where_suited(codec, limits, output, unused)
    if unused:
        raise DefinitionError(
            f"{' and '.join(sorted(unused))} cannot apply to {codec.expected}; use bounds on "
            "numbers and dates, lengths on strings and collections, and patterns on strings"
        )
    return constrained


def constrain_where_suited(codec: Codec, limits: JSON, output: bool, unused: set[str]) -> Codec:
    if isinstance(codec, Union):
        branches = [constrain_where_suited(b, limits, output, unused) for b in codec.branches]
        beside = {k: v for k, v in codec.schema.items() if k in ("description", "examples")}
        return Union(branches).annotated(beside)
    constrained = Constrained(codec)
    for name, limit in limits.items():
        if constrained.add(name, limit, output):
            unused.discard(name)
    return constrained if constrained.rules else codec


class Constrained(Wrapper):
    """A codec whose values must also pass rules, such as a minimum or a pattern."""

    def __init__(self, inner: Codec) -> None:
        super().__init__(inner)
        self.schema = dict(inner.schema)
        self.rules: list[Rule] = []

    def load(self, value: Any, state: ConversionState) -> Any:
        loaded = self.inner.load(value, state)
        self._check(loaded, value if type(value) in self.kinds else state.read_text(value))
        return loaded

    def dump(self, value: Any, state: ConversionState) -> Any:
        dumped = self.inner.dump(value, state)
        self._check(dumped if isinstance(dumped, list) else value, dumped)
        return dumped

    def _check(self, value: Any, wire: Any) -> None:
        for holds, wanted in self.rules:
            try:
                if holds(value, wire):
                    continue
            except (TypeError, ValueError, ArithmeticError):  # such as naive vs aware times
                pass
            raise mismatch(f"{self.expected}, {wanted}", wire)

    def add(self, name: str, limit: Any, output: bool) -> bool:
        """Add one limit, if it suits this type."""
        kind = self.schema.get("type")
        is_number = kind in ("integer", "number")
        is_ordered = getattr(self.inner, "ordered", False)
        if name == "checks" and kind != "null":
            self.rules += [_predicate(check) for check in limit]
        elif name in BOUNDS and (is_number or is_ordered):
            self._add_bound(name, limit, is_number)
        elif name == "multiple_of" and (is_number or is_ordered):
            if not limit > 0:
                raise DefinitionError("multiple_of must be above 0")
            self.rules.append(
                (
                    lambda value, wire: divides(limit, wire if is_number else value),
                    f"a multiple of {limit}",
                )
            )
            # Validators divide in binary, and would refuse a result of 0.3 for steps of 0.1.
            if is_number and (not output or type(limit) is int):
                self._narrow("multipleOf", _as_json_number(limit))
        elif name in ("min_length", "max_length") and kind in _SIZES:
            self._add_length(name[:3], limit, *_SIZES[kind])
        elif name == "pattern" and kind == "string":
            self._add_pattern(limit, output)
        else:
            return False
        return True

    def _add_bound(self, name: str, bound: Any, is_number: bool) -> None:
        if is_number:
            bound = _as_json_number(bound)
            if math.isinf(bound):
                return
            if self.schema["type"] == "integer":  # some hosts refuse exclusive bounds
                name, to_inclusive = _TO_INCLUSIVE[name]
                bound = to_inclusive(bound)
        keyword, compare, words = BOUNDS[name]
        if is_number:
            self._narrow(keyword, bound)
        else:  # JSON Schema cannot bound a string, so the model is told in words
            cls = getattr(self.inner, "cls", object)
            is_decimal = cls.__name__ == "Decimal" and isinstance(bound, (int, float))
            if not isinstance(bound, cls) and not is_decimal:
                raise DefinitionError(f"{bound!r} cannot bound it; use a {cls.__name__}")
            said = f"{self.schema.get('description', '')} Must be {words} {bound}."
            self.schema["description"] = said.strip()
            if isinstance(bound, float):
                bound = _fraction(bound)
        self.rules.append(
            (lambda value, wire: compare(wire if is_number else value, bound), f"{words} {bound}")
        )

    def _add_length(self, side: str, length: int, suffix: str, unit: str) -> None:
        _, compare, words = BOUNDS["ge" if side == "min" else "le"]
        if type(length) is not int or length < 0:
            raise DefinitionError(f"{side}_length must be a whole number, not {length!r}")
        keyword_length = length
        if self.schema.get("contentEncoding") == "base64":
            unit, keyword_length = "bytes", (length + 2) // 3 * 4
        self._narrow(side + suffix, keyword_length)

        def holds(value: Any, wire: Any) -> Any:
            sized = value if isinstance(value, (set, frozenset, bytes, bytearray)) else wire
            return compare(len(sized), length)

        self.rules.append((holds, f"{words} {length} {unit[:-1] if length == 1 else unit}"))

    def _add_pattern(self, pattern: str, output: bool) -> None:
        try:
            search = searcher(pattern)
        except re.error as error:
            raise DefinitionError(f"the pattern {pattern!r} does not compile: {error}") from None
        if not output:  # a client that cannot compile a result's pattern may drop every tool
            self._narrow("pattern", str.__str__(pattern))
        self.rules.append((lambda _, wire: search(wire), f"matching {encode(pattern)}"))

    def _narrow(self, keyword: str, limit: Any) -> None:
        """Write a keyword into the schema, without loosening a limit that is already there."""
        before = self.schema.get(keyword, limit)
        if keyword in ("pattern", "multipleOf"):
            if before != limit:
                self.schema["allOf"] = [*self.schema.get("allOf", ()), {keyword: before}]
            self.schema[keyword] = limit
        else:
            self.schema[keyword] = (max if "min" in keyword.lower() else min)(before, limit)


def searcher(pattern: str) -> Callable[[str], object]:
    return _linear_searcher(pattern) or re.compile(_with_strict_ends(pattern)).search


def runs_on_re(pattern: str | None) -> bool:
    return isinstance(pattern, str) and not _linear_searcher(pattern)


def _linear_searcher(pattern: str) -> Callable[[str], object] | None:
    if isinstance(pattern, PydanticPattern):
        from pydantic_core import SchemaError, SchemaValidator

        with suppress(SchemaError):  # pydantic's engine has no lookaround; `re` does
            return SchemaValidator({"type": "str", "pattern": str(pattern)}).isinstance_python
    return None


def _with_strict_ends(pattern: str) -> str:
    """Make `$` match only at the very end, as in JSON Schema. Python's allows a last newline."""
    if re.compile(pattern).flags & re.MULTILINE:
        return pattern
    escape_or_set_or_end = r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\$"
    return re.sub(escape_or_set_or_end, lambda m: r"\Z" if m[0] == "$" else m[0], pattern)


def _predicate(check: Callable[[Any], Any]) -> Rule:
    return (lambda value, _: check(value)), f"passing {getattr(check, '__name__', 'its check')}"


def _as_json_number(limit: Any) -> int | float:
    try:
        return limit if type(limit) is int else float(limit)
    except (TypeError, ValueError):
        raise DefinitionError(f"{limit!r} cannot bound a number; use a number") from None


def _fraction(number: Any) -> Any:
    from fractions import Fraction

    return Fraction(str(number))


def divides(step: Any, value: Any) -> bool:
    if _fraction(value) % _fraction(step) == 0:
        return True
    if type(step) is int:
        return bool(value % step == 0)
    return type(value) in (int, float) and (value / float(step)).is_integer()
