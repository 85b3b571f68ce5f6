"""Editing JSON with comments and trailing commas, so that every other character stays."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_TOKEN = re.compile(rf"{_COMMENT}|({_STRING}|[][{{}}:,])", re.DOTALL)


class _Member(NamedTuple):
    """The position of an object's member in the text. `comma` is the comma after it, if any."""

    start: int
    value_start: int
    end: int
    comma: int | None


def without_comments(text: str) -> str:
    """Replace comments with spaces, so that every position in the text stays the same."""
    return _TOKEN.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def parse(text: str) -> Any:
    bare = without_comments(text)
    plain = re.sub(rf"({_STRING}|[\[{{]\s*,)|,(?=\s*[]}}])", lambda found: found[1] or " ", bare)
    return json.loads(plain) if plain.strip() else {}


def _object_at(bare: str, opening: int) -> tuple[list[tuple[str, _Member]], int]:
    """List the members of the object at `opening`, and find its end. The text must be valid."""
    members, depth, key, colon = [], 0, None, 0
    for token in _TOKEN.finditer(bare, opening + 1):
        sign, at = token[0], token.start()
        if depth == 0 and sign in ",}":
            if key:
                value = bare[colon:at]
                first, end = at - len(value.lstrip()), colon + len(value.rstrip())
                comma = at if sign == "," else None
                members.append((json.loads(key[0]), _Member(key.start(), first, end, comma)))
            if sign == "}":
                break
            key = None
        elif depth == 0 and not key:
            key = token
        elif depth == 0 and sign == ":":
            colon = at + 1
        else:
            depth += (sign in "[{") - (sign in "]}")
    return members, at


def _indent_at(text: str, position: int) -> str:
    line = text[max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _find(bare: str, keys: Sequence[str]) -> tuple[int, Sequence[str]]:
    """Find the deepest object on the way to the last key. Return its position and the keys left."""
    opening = bare.index("{")
    while len(keys) > 1:
        found = [member for key, member in _object_at(bare, opening)[0] if key == keys[0]]
        if len(found) > 1:
            raise ValueError(f"the key {keys[0]} appears twice")
        if not found or bare[found[0].value_start] != "{":
            break
        opening, keys = found[0].value_start, keys[1:]
    return opening, keys


def put(text: str, keys: Sequence[str], value: Any) -> str:
    newline = (re.findall(r"\r\n?|\n", text) or ["\n"])[0]
    if not without_comments(text).strip():
        text += newline * (text[-1:] not in "\r\n") + "{}" + newline
    bare = without_comments(text)
    opening, (key, *inner) = _find(bare, keys)
    for name in reversed(inner):
        value = {name: value}
    members, closing = _object_at(bare, opening)
    unit = (re.findall(r'[\r\n]([ \t]+)"', bare[:10_000]) or ["  "])[0]
    is_one_line = bool(members) and not re.search(r"[\r\n]", text[opening:closing])
    has_own_line = members and re.search(r"[\r\n]", text[opening : members[-1][1].start])
    outer = _indent_at(text, opening)
    indent = _indent_at(text, members[-1][1].start) if has_own_line else outer + unit
    written = json.dumps(value, indent=None if is_one_line else unit, ensure_ascii=False)
    written = written.replace("\n", newline + indent)
    if old := dict(members).get(key):
        return text[: old.value_start] + written + text[old.end :]
    written = f"{json.dumps(key, ensure_ascii=False)}: {written}"
    at = len(text[:closing].rstrip())  # after any comment on the last member
    if re.search(r"[\r\n]", text[at:closing]):
        at += len(re.split(r"[\r\n]", text[at:closing])[0])
    ahead, behind = text[:at], text[at:]
    if not members and not re.search(r"[\r\n]", text[opening:closing]):
        behind = newline + outer + behind
    if members and (last := members[-1][1]).comma is None:
        ahead = f"{ahead[: last.end]},{ahead[last.end :]}"
    elif members:
        written += ","
    return ahead + (" " if is_one_line else newline + indent) + written + behind


def remove(text: str, keys: Sequence[str]) -> str:
    bare = without_comments(text)
    opening, (key,) = _find(bare, keys)
    members = _object_at(bare, opening)[0]
    index = max(index for index, (name, _) in enumerate(members) if name == key)
    member = members[index][1]
    end, rest = member.end, text[member.end :]
    if member.comma is not None:
        rest = text[end : member.comma] + text[member.comma + 1 :]
    ahead = text[: member.start].rstrip(" \t")
    if re.match(r"[ \t]*[\r\n]", rest):
        if ahead[-1] in "\r\n":  # drop the member's line, and the newline `put` wrote before it
            ahead, rest = ahead.removesuffix("\n").removesuffix("\r"), rest.lstrip(" \t")
    elif ahead[-1] in "\r\n":
        ahead, rest = text[: member.start], rest.lstrip(" \t")
    if member.comma is None and index and (comma := members[index - 1][1].comma):
        ahead = ahead[:comma] + ahead[comma + 1 :]
    return ahead + rest
