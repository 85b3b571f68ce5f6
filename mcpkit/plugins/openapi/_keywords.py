"""Translating a schema's constraints from any dialect of OpenAPI into plain JSON Schema.

A keyword that hosts refuse is loosened or left out. The API checks every value anyway.
"""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mcpkit.plugins.openapi._document import JSON, is_true

_COUNTS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}
#: A larger bound only reflects the width of the API's integers, and is left out.
_LARGE = 2**31 - 1
_MAX_EXAMPLE = 80

_ESCAPE = r"\\(?:[dDwWsStnr^$\\.*+?()\[\]{}|/]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})"
_ATOM = rf"[^\\^$*+?()\[\]{{}}|]|{_ESCAPE}|\[(?:[^\\\[\]]|{_ESCAPE}|\\-)+\]|\)"
#: Matches the patterns that Python, JavaScript (with its flag `u`) and RE2 all read alike.
_PORTABLE = re.compile(
    rf"(?:(?:{_ATOM})(?:(?:[*+?]|\{{\d+(?:,\d*)?\}})\??)?|\(\?:|\((?!\?)|[|^$]|\\[bB])*"
)


@lru_cache(maxsize=1024)
def is_portable(pattern: str) -> bool:
    """Tell whether every client can compile a pattern. A client that cannot may drop all tools."""
    if not _PORTABLE.fullmatch(pattern):
        return False
    with suppress(re.error, OverflowError, FutureWarning), warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        return bool(re.compile(pattern))
    return False


def constraints(schema: JSON, kind: str) -> JSON:
    """Give the keywords that apply to a value of this type."""
    found: JSON = {}
    for keyword in _COUNTS.get(kind, ()):
        if type(count := schema.get(keyword)) is int and 0 < count < _LARGE:
            found[keyword] = count
    if kind in ("integer", "number"):
        found.update(_bounds(schema, kind == "integer"))
    if kind == "array" and is_true(schema.get("uniqueItems")):
        found["uniqueItems"] = True
    if kind == "string":
        if isinstance(name := schema.get("format"), str) and name != "binary":
            found["format"] = name
        if isinstance(pattern := schema.get("pattern"), str) and is_portable(pattern):
            found["pattern"] = pattern
    listed = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(listed, list) and (choices := values_of_type(listed, kind)):
        found["enum"] = choices
    return found


def _bounds(schema: JSON, is_integer: bool) -> Iterator[tuple[str, float]]:
    """Give a number's bounds as inclusive ones, since Gemini refuses exclusive bounds."""
    for side, inward in (("Minimum", 1), ("Maximum", -1)):
        exclusive = schema.get(f"exclusive{side}")
        bounds = values_of_type([exclusive], "number")
        is_exclusive = bool(bounds) or is_true(exclusive)
        for bound in bounds or values_of_type([schema.get(side.lower())], "number"):
            if is_integer and is_exclusive and bound == int(bound):
                bound += inward
            if abs(bound) < _LARGE:
                yield side.lower(), bound


def samples(schema: JSON, kind: str, choices: list[Any] | None) -> JSON:
    """Give the default and one short example, if the schema admits them."""
    examples = schema.get("examples")
    example = schema.get("example", examples[0] if examples and type(examples) is list else None)
    found = {}
    for value in values_of_type([schema.get("default")], kind):
        if not choices or value in choices:
            found["default"] = value
    for value in values_of_type([example], kind) if kind == "string" and not choices else ():
        if len(value) <= _MAX_EXAMPLE:
            found["examples"] = [value]
    return found


def values_of_type(values: list[Any], kind: str) -> list[Any]:
    """Convert values to a type, and drop those that cannot be converted.

    Authors write `enum: [1, 2]` for strings, and `default: "30"` for integers.
    """
    found = []
    for value in values:
        if isinstance(value, (str, int, float)):
            with suppress(ValueError, OverflowError):
                found.append(_as_type(value, kind))
    return list(dict.fromkeys(found))


def _as_type(value: str | float, kind: str) -> Any:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if kind == "string":
        return text
    if kind == "boolean" and text.lower() in ("true", "yes", "on", "false", "no", "off"):
        return is_true(text)
    if kind in ("integer", "number") and math.isfinite(number := float(text)):
        if number.is_integer():
            return int(text) if text.lstrip("-").isdigit() else int(number)
        if kind == "number":
            return number
    raise ValueError(text)
