"""JSON as it goes over the wire: strict on the way in, safe for any client on the way out."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

JSON = dict[str, Any]

MAX_DEPTH = 128


class TooDeep(ValueError):
    """Valid JSON, nested beyond the limit."""


class NotJSON(ValueError):
    """NaN or Infinity, which Python's parser would let through."""


def _refuse_constant(name: str) -> None:
    raise NotJSON(f"{name} is not JSON")


_decoder = json.JSONDecoder(parse_constant=_refuse_constant)


def _encoder(ensure_ascii: bool) -> Callable[[Any], str]:
    """Build a compact JSON encoder once. `JSONEncoder.encode` rebuilds its C encoder each call."""
    plain = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=ensure_ascii)
    make = getattr(json.encoder, "c_make_encoder", None)
    if make is None:
        return plain.encode
    quote = json.encoder.encode_basestring_ascii if ensure_ascii else json.encoder.encode_basestring
    pieces = make(None, plain.default, quote, None, ":", ",", False, False, False)
    return lambda value: "".join(pieces(value, 0))


encode = _encoder(ensure_ascii=True)
encode_readable = _encoder(ensure_ascii=False)


def encode_table(columns: dict[str, list[Any]]) -> str:
    """Encode columns as a JSON array of row objects, in half the time of `encode_readable`.

    `encode_readable` gives the same text, but encodes each key again for each row. All the values
    in a column must be of one type.
    """
    quote = json.encoder.encode_basestring
    count = len(next(iter(columns.values())))
    cells: list[Any] = [None] * (count * len(columns))
    for place, column in enumerate(columns.values()):
        write = quote if type(column[0]) is str else encode_readable
        is_number = type(column[0]) in (int, float)  # Python writes these as JSON does
        cells[place :: len(columns)] = column if is_number else map(write, column)
    row = ",".join(f"{quote(key).replace('%', '%%')}:%s" for key in columns)
    return "[" + ",".join([f"{{{row}}}"] * count) % tuple(cells) + "]"


def decode(text: str, max_depth: int = MAX_DEPTH) -> Any:
    try:
        # This is `JSONDecoder.decode`, without its two searches for white space.
        text = text.strip(" \t\r\n")
        value, end = _decoder.raw_decode(text)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except RecursionError:
        raise TooDeep from None
    is_long = len(text) > 2 * max_depth
    if is_long and _may_be_deeper(text, max_depth) and _is_deeper(value, max_depth):
        raise TooDeep
    return value


def _may_be_deeper(text: str, limit: int) -> bool:
    """Tell whether JSON text could be nested beyond `limit`, more cheaply than by walking it.

    Each opening bracket can add a level, unless it follows a sibling object.
    """
    levels = text.count("[") + text.count("{")
    for sibling in ("},{", "}, {"):
        if levels > limit:
            levels -= text.count(sibling)
    return levels > limit


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limit):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)


def rounded_numbers(message: bytes) -> set[float]:
    """Find the numbers in a message that lose digits when parsed, and return them as floats."""
    from decimal import Decimal

    numbers = re.findall(rb"(?<![\d.])\d+(?:\.\d+)?(?:[eE][+-]?\d{1,4})?", message)
    long = (text.decode() for text in numbers if len(text) > 15 or b"e" in text.lower())
    return {float(text) for text in long if Decimal(text) != Decimal(repr(float(text)))}


def mend_surrogates(encoded: str) -> str:
    """Replace each lone surrogate with U+FFFD: the official Python client cannot parse one."""
    if "\\ud" not in encoded:
        return encoded
    return re.sub(
        r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..",
        lambda match: match[1] or "\\ufffd",
        encoded,
    )


def copy(value: Any) -> Any:
    return json.loads(json.dumps(value))


def without_none(**fields: Any) -> JSON:
    return {key: value for key, value in fields.items() if value is not None}
