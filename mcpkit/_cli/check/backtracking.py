"""Telling whether a pattern can take Python's `re` exponential time.

That happens when a repeated group can divide the same text among its rounds in many ways.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

_parser = import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_SAMPLE = frozenset(map(chr, [*range(128), 0xE9, 0x4E2D]))
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
#: A repeat that allows more rounds than this counts as unbounded.
_FEW = 10

Item = tuple[Any, Any]


def backtracks_badly(pattern: str) -> bool:
    parsed = _parser.parse(pattern)
    if parsed.state.flags & re.IGNORECASE:
        with suppress(re.error):  # a range such as A-_ has no lower case
            parsed = _parser.parse(
                re.sub(r"(?<!\\)(?<!\(\?)[A-Z]", lambda m: m[0].lower(), pattern)
            )
    return any(
        _is_repeat(item) and _can_grow_far(item) and _is_ambiguous(_flat(item[1][2]))
        for item in _descendants(parsed)
    )


def _can_grow_far(repeat: Item) -> bool:
    """Tell whether a repeat has many rounds, or a few that can each end in many places."""
    rounds, body = repeat[1][1], repeat[1][2]
    shortest, longest = body.getwidth()
    return bool(rounds > _FEW or min(longest - shortest + 1, 1000) ** rounds > 10**6)


def _is_ambiguous(body: list[Item]) -> bool:
    """Tell whether a repeat's body can divide the same text among its rounds in several ways.

    That happens when a part of varying length also matches what must come between the rounds.
    """
    for at, item in enumerate(body):
        others = body[:at] + body[at + 1 :]
        before = body[at - 1]  # for the first part, this is the end of the previous round
        if (
            others
            and _is_open_ended(item)
            and _is_open_ended(before)
            and _overlap([item], [before])
        ):
            return True
        if item[0].name == "BRANCH":
            branches = [_flat(branch) for branch in item[1][1]]
            if any(_is_ambiguous(others + branch) for branch in branches):
                return True
            if any(_overlap(a, b) for n, a in enumerate(branches) for b in branches[:n]):
                return True
            varies = not all(branches)
        else:
            varies = _is_repeat(item) and item[1][0] != item[1][1]
        required = [other for other in others if not _is_optional(other)]
        is_alone_and_single = not others and _is_repeat(item) and item[1][1] == 1
        if varies and not is_alone_and_single and all(_overlap([item], [r]) for r in required):
            return True
    return False


def _overlap(first: list[Item], second: list[Item]) -> bool:
    """Tell whether every item of each list can match some character that the other list can."""
    pairs = ((first, second), (second, first))
    return bool(first and second) and all(
        _characters([item]) & _characters(other) for one, other in pairs for item in one
    )


def _is_repeat(item: Item) -> bool:
    return item[0].name in ("MAX_REPEAT", "MIN_REPEAT")


def _is_open_ended(item: Item) -> bool:
    return _is_repeat(item) and item[1][1] > _FEW and item[1][0] != item[1][1]


def _is_optional(item: Item) -> bool:
    return item[0].name in ("AT", "ASSERT", "ASSERT_NOT") or (_is_repeat(item) and not item[1][0])


def _flat(items: Any) -> list[Item]:
    """Replace each plain group with the items inside it."""
    return [p for i in items for p in (_flat(i[1][3]) if i[0].name == "SUBPATTERN" else [i])]


def _descendants(items: Any) -> Iterator[Item]:
    for item in _flat(items):
        yield item
        name, argument = item[0].name, item[1]
        inner = argument[1] if name == "BRANCH" else [argument[2]] if "REPEAT" in name else []
        for part in [argument[1]] if name.startswith("ASSERT") else inner:
            yield from _descendants(part)


def _characters(items: Any) -> set[str]:
    """Collect the sample characters that any of these items can match."""
    return {c for kind, argument in _descendants(items) for c in _matched(kind.name, argument)}


def _matched(kind: str, argument: Any) -> frozenset[str]:
    if kind in ("LITERAL", "NOT_LITERAL"):
        return frozenset(chr(argument)) if kind == "LITERAL" else _SAMPLE - {chr(argument)}
    if kind == "RANGE":
        return frozenset(
            c for c in {*_SAMPLE, chr(argument[0])} if argument[0] <= ord(c) <= argument[1]
        )
    if kind == "CATEGORY":
        pattern = _CATEGORIES[argument.name.rpartition("_")[2]]
        return frozenset(
            c for c in _SAMPLE if bool(re.match(pattern, c)) != ("NOT" in argument.name)
        )
    if kind == "IN":
        members = frozenset(c for part, value in argument for c in _matched(part.name, value))
        return _SAMPLE - members if argument[0][0].name == "NEGATE" else members
    return _SAMPLE if kind == "ANY" else frozenset()
