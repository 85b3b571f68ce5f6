"""Cutting a JSON value into a head of the same shape, and pieces that complete it.

The head has some lists, mappings and strings shortened. What each lacks is a `Rest`. A piece is
`{"path": ..., "start": ..., "value": ...}`: more elements, entries or characters for the list,
mapping or string at that path, which had `start` of them so far.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mcpkit.plugins._shared import JSON
from mcpkit.plugins.budget._schemas import Rules
from mcpkit.plugins.budget._sizes import quoted_size

Path = tuple[str | int, ...]

_UNITS: dict[type, str] = {list: "elements", dict: "entries", str: "characters"}
#: A mapping with more keys, or more large members, than these does not count as a record.
_MAX_RECORD_KEYS = 50
_MAX_LARGE_MEMBERS = 4
_MIN_ROOM = 100


class Uncuttable(Exception):
    """Raised if no cut fits: the schema requires too much, or a key, number or path is too long."""


class Rest(NamedTuple):
    """The unsent remainder of the list, mapping or string `whole`."""

    path: Path
    whole: Any
    #: The indexes or keys of a list or mapping, in the order in which they are sent.
    keys: Sequence[Any]
    sent: int

    def describe(self, sent: int) -> str:
        place = "/" + "/".join(map(str, self.path)) if self.path else "the value"
        return f"{place} has {sent:,} of {len(self.whole):,} {_UNITS[type(self.whole)]} so far"


def end_of_text(text: str, start: int, room: int, measure: Callable[[str, int], int]) -> int:
    """Find the end of a piece that begins at `start`: after a line if one fits, else mid-line."""
    length = min(room, len(text) - start)
    while length and (used := measure(text[start : start + length], room)) > room:
        length = length * room // used
    end = start + length
    return end if end == len(text) else text.rfind("\n", start, end) + 1 or end


class Cutter:
    """Cuts one value into parts of at most `room` bytes. Call `head` first, and then `pieces`."""

    def __init__(self, room: int) -> None:
        self._room = room
        #: The remainders that the latest head or piece has left out, in order.
        self._rests: list[Rest] = []

    def head(self, value: Any, schema: JSON, room: int) -> tuple[Any, str]:
        """Return as much of a value as fits and is valid, and a description of what it lacks."""
        rules = Rules(value, [schema], schema)
        if self._min_size(value, rules, room) > room:
            raise Uncuttable
        head = self._shorten(value, rules, room, ())
        return head, self._describe_rests()

    def pieces(self) -> Iterator[tuple[JSON, str]]:
        waiting = self._rests[::-1]
        while waiting:
            rest, self._rests = waiting.pop(), []
            piece = {"path": list(rest.path), "start": rest.sent, "value": None}
            room = self._room - quoted_size(piece, self._room)
            if room < _MIN_ROOM:
                raise Uncuttable
            if isinstance(rest.whole, str):
                piece["value"] = self._take_text(rest, room)
            else:
                members = self._take_members(rest, Rules(rest.whole, [], {}), room - 2, room - 2)
                if not members:
                    raise Uncuttable
                piece["value"] = _same_type_as(rest.whole, members)
            waiting += self._rests[::-1]
            yield piece, self._describe_rests() or rest.describe(len(rest.whole))

    def _describe_rests(self) -> str:
        return "; ".join(rest.describe(rest.sent) for rest in self._rests)

    def _min_size(self, value: Any, rules: Rules, limit: int) -> int:
        """Measure the smallest valid head. Past `limit`, it may give any larger number."""
        if not rules.allows_cut:
            return quoted_size(value, limit)
        if isinstance(value, str):
            return quoted_size(value[: rules.minimum], limit)
        total = 2
        for key in _needed_keys(value, rules):
            total += _overhead(key, limit)
            if total > limit:
                break
            total += self._min_size(value[key], rules.of_member(key, value[key]), limit - total)
        return total

    def _shorten(self, value: Any, rules: Rules, room: int, path: Path) -> Any:
        """Cut a value down to `room`, which must be enough for its smallest valid head."""
        if quoted_size(value, room) <= room:
            return value
        if isinstance(value, str):
            return self._take_text(Rest(path, value, (), 0), room, rules.minimum)
        kept = _record_keys(value, room) or _needed_keys(value, rules)
        members = self._fit_members(value, kept, rules, room - 2, path)
        if members is None:
            kept = _needed_keys(value, rules)
            members = self._fit_members(value, kept, rules, room - 2, path)
            assert members is not None
        room -= 2 + sum(_overhead(k, room) + quoted_size(v, room) for k, v in members.items())
        keys: Sequence[Any] = range(len(value))
        if isinstance(value, dict):
            keys = [*members, *(key for key in value if key not in members)]
        members |= self._take_members(Rest(path, value, keys, len(kept)), rules, room, self._room)
        return _same_type_as(value, members)

    def _fit_members(
        self, value: Any, keys: Sequence[Any], rules: Rules, room: int, path: Path
    ) -> dict[Any, Any] | None:
        """Fit all these members into `room`, or give None if they cannot fit.

        Small members stay whole, and large ones share the remaining room equally.
        """
        own_rules = {key: rules.of_member(key, value[key]) for key in keys}
        least = {key: self._min_size(value[key], own_rules[key], room) for key in keys}
        spare = room - sum(_overhead(key, room) + least[key] for key in keys)
        if spare < 0:
            return None
        wanted = {key: max(0, quoted_size(value[key], room) - least[key]) for key in keys}
        given = {}
        for served, key in enumerate(sorted(keys, key=wanted.__getitem__)):
            given[key] = min(wanted[key], spare // (len(keys) - served))
            spare -= given[key]
        return {
            key: self._shorten(value[key], own_rules[key], least[key] + given[key], (*path, key))
            for key in keys
        }

    def _take_members(self, rest: Rest, rules: Rules, room: int, most: int) -> dict[Any, Any]:
        """Take whole members while they fit. Split only a first one that is larger than `most`."""
        members: dict[Any, Any] = {}
        for position in range(rest.sent, len(rest.keys)):
            key = rest.keys[position]
            member, overhead = rest.whole[key], _overhead(key, most)
            needed = overhead + quoted_size(member, most)
            if needed > room:
                if not members and needed > most:
                    room, own_rules = room - overhead, rules.of_member(key, member)
                    if room >= _MIN_ROOM and self._min_size(member, own_rules, room) <= room:
                        members[key] = self._shorten(member, own_rules, room, (*rest.path, key))
                break
            members[key] = member
            room -= needed
        self._record_rest(rest, rest.sent + len(members))
        return members

    def _take_text(self, rest: Rest, room: int, minimum: int = 0) -> str:
        text: str = rest.whole
        end = max(end_of_text(text, rest.sent, room, quoted_size), minimum)
        self._record_rest(rest, end)
        return text[rest.sent : end]

    def _record_rest(self, rest: Rest, sent: int) -> None:
        if sent < len(rest.whole):
            self._rests.append(Rest(rest.path, rest.whole, rest.keys, sent))


def _needed_keys(value: Any, rules: Rules) -> Sequence[Any]:
    """List the indexes or keys that a head must keep in order to satisfy the schema."""
    if isinstance(value, list):
        return range(min(rules.minimum, len(value)))
    required = [key for key in value if key in rules.required] if rules.required else []
    others = (key for key in value if key not in rules.required)
    return [*required, *islice(others, max(0, rules.minimum - len(required)))]


def _record_keys(value: Any, room: int) -> list[str]:
    """List all the keys of a mapping that has only a few large members, or else none.

    Such a mapping is a record, and its head keeps every key: a `total` belongs beside its `rows`.
    """
    if isinstance(value, list) or len(value) > _MAX_RECORD_KEYS:
        return []
    *others, largest = sorted(quoted_size(member, room) for member in value.values())
    small = [size for size in others if size <= room]
    is_record = len(value) - len(small) <= _MAX_LARGE_MEMBERS and sum(small) <= room // 2 < largest
    return list(value) if is_record else []


def _overhead(key: str | int, limit: int) -> int:
    """Measure a member's comma, and in a mapping also its key and colon."""
    return quoted_size(key, limit) + 2 if isinstance(key, str) else 1


def _same_type_as(whole: Any, members: dict[Any, Any]) -> Any:
    return members if isinstance(whole, dict) else list(members.values())
