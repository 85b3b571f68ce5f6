"""Measuring a value as the strictest host does, by the bytes of its JSON in UTF-8."""

from __future__ import annotations

import json
from typing import Any

#: One host also cuts after 2,000 lines. Each line counts as at least this many bytes, so that a
#: part of the default size has fewer lines than that.
_LEAST_PER_LINE = 6

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def size(value: Any, limit: int, is_quoted: bool = False) -> int:
    """Measure a value's JSON. Past `limit`, it may stop early and give any larger number."""
    if _surely_exceeds(value, limit):
        return limit + 1
    text = encode(value)
    escapes = text.count('"') + text.count("\\") if is_quoted else 0
    return max(len(to_bytes(text)) + escapes, _LEAST_PER_LINE * text.count("\\n"))


def quoted_size(value: Any, limit: int) -> int:
    """Measure JSON inside a text block, where quotes and backslashes are escaped again."""
    return size(value, limit, is_quoted=True)


def _surely_exceeds(value: Any, limit: int) -> bool:
    """Tell whether a value's lengths alone add up to more than `limit`.

    This takes at most `limit` steps, so that a huge value is not encoded again for every part.
    """
    found = [value]
    for item in found:
        kind = type(item)
        if kind is str or kind is list or kind is dict:
            limit -= len(item)
            if limit < 0:
                return True
            if kind is dict:
                found += item.values()
            elif kind is list:
                found += item
    return False
