"""Codecs for unions and fixed choices. A value's branch is found in time linear in its size."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from mcpkit._base.json import JSON, encode
from mcpkit._schema.codec import ALL_KINDS, MISSING, Codec, ConversionState, NoneType
from mcpkit._schema.foreign import is_missing
from mcpkit._schema.libraries import is_orm_model
from mcpkit._schema.problems import Invalid, mismatch, rejected
from mcpkit._schema.scalars import NULL, Choice, wire_value


def any_of(schemas: Iterable[JSON]) -> JSON:
    distinct = {
        encode(branch): branch
        for schema in schemas
        for branch in (schema["anyOf"] if schema.keys() == {"anyOf"} else [schema])
    }
    if "{}" in distinct:
        return {}
    branches = list(distinct.values())
    return branches[0] if len(branches) == 1 else {"anyOf": branches}


def without_null(schema: JSON) -> JSON:
    if NULL.schema not in schema.get("anyOf", ()):
        return schema
    beside = {key: value for key, value in schema.items() if key != "anyOf"}
    branches = [branch for branch in schema["anyOf"] if branch != NULL.schema]
    return {**(branches[0] if len(branches) == 1 else {"anyOf": branches}), **beside}


def union(branches: list[Codec]) -> Codec:
    return branches[0] if len(branches) == 1 else Union(branches)


def choices(members: Iterable[Any]) -> Codec:
    """Build a codec for fixed values, with a branch per JSON type, as hosts refuse type arrays."""
    by_kind: dict[type, dict[Any, Any]] = {}
    for member in members:
        wire = wire_value(member)
        by_kind.setdefault(type(wire), {})[wire] = member
    return union([NULL if group == {None: None} else Choice(group) for group in by_kind.values()])


class Union(Codec):
    """A value of one of several types."""

    def __init__(self, branches: list[Codec]) -> None:
        self.branches = branches
        self.kinds = frozenset().union(*[branch.kinds for branch in branches])
        self.takes_text = any(branch.takes_text for branch in branches)
        self.hashable = all(branch.hashable for branch in branches)
        self.expected = " or ".join(dict.fromkeys([branch.expected for branch in branches]))
        others = [branch for branch in branches if branch is not NULL]
        #: The X of `X | None`, the commonest union, which needs no search. None for other unions.
        self.optional = others[0] if len(others) == 1 else None
        if self.optional and "type" in self.optional.schema:
            self.schema = {"anyOf": [self.optional.schema, NULL.schema]}
        else:
            self.schema = any_of(branch.schema for branch in branches)
        self._by_kind: dict[type, list[Codec]] = {}
        self._tag: Any = MISSING

    def load(self, value: Any, state: ConversionState) -> Any:
        candidates = self._candidates(value)
        try:
            if len(candidates) == 1:
                return candidates[0].load(value, state)
            return self._once(self._search, state.repair, value, state, candidates)
        except Invalid:
            if self.takes_text if type(value) is str else type(value) in self.kinds:
                raise
            parsed = state.read_text(value)
            if type(parsed) not in self.kinds:
                raise
        return self.load(parsed, state)

    def dump(self, value: Any, state: ConversionState) -> Any:
        if self.optional:
            if type(value) is self.optional.exact:
                return value
            return None if is_missing(value) else self.optional.dump(value, state)
        if NoneType in self.kinds and type(value) not in (str, int) and is_missing(value):
            value = None
        dropped, dumped = self._once(self._dump_best, "dump", value, state, self.branches)
        state.dropped += dropped
        return dumped

    def _once(
        self,
        search: Callable[..., Any],
        mode: Any,
        value: Any,
        state: ConversionState,
        branches: list[Codec],
    ) -> Any:
        """Run `search` once for a value, however many branches of outer unions lead to it."""
        if type(value) in ALL_KINDS and type(value) not in (list, dict):
            return search(value, state, branches)
        key = (id(self.branches), mode, id(value))
        if key not in state.memo:
            try:
                state.memo[key] = (value, search(value, state, branches), ())
            except Invalid as invalid:
                state.memo[key] = (value, None, invalid.problems)
        _, converted, problems = state.memo[key]
        if problems:
            raise Invalid(*problems)
        return converted

    def _candidates(self, value: Any) -> list[Codec]:
        kind = type(value)
        if kind not in self._by_kind:
            fitting = [branch for branch in self.branches if kind in branch.kinds]
            self._by_kind[kind] = sorted(fitting, key=lambda branch: _rank(branch, kind))
        candidates = self._by_kind[kind]
        if kind is dict and len(candidates) > 1:
            return self._by_tag(value, candidates)
        return candidates

    def _by_tag(self, value: JSON, candidates: list[Codec]) -> list[Codec]:
        if self._tag is MISSING:  # found on first use: a recursive branch is complete only then
            tags = [branch.tags() for branch in candidates]
            key = next((key for key in tags[0] if all(key in other for other in tags)), None)
            self._tag = None if key is None else (key, [other[key] for other in tags])
        if self._tag is None:
            return candidates
        key, allowed = self._tag
        tag = value.get(key)
        tagged = [b for b, values in zip(candidates, allowed, strict=True) if tag in values]
        if not tagged and tag is not None:
            try:
                choices(v for values in allowed for v in values).load(tag, ConversionState())
            except Invalid as invalid:
                raise Invalid(*invalid.under(key)) from None
        return tagged or candidates

    def _search(self, value: Any, state: ConversionState, candidates: list[Codec]) -> Any:
        """Load by the first branch that fits without repair, or else by an unambiguous repair."""
        failures = []
        as_it_is = state.without_repair()
        for branch in candidates:
            try:
                return branch.load(value, as_it_is)
            except Invalid as invalid:
                failures.append(invalid)
        if state.repair and type(value) in (list, dict):
            failures, readings = [], []
            for branch in candidates:
                try:
                    readings.append(branch.load(value, state))
                except Invalid as invalid:
                    failures.append(invalid)
            if any(reading != readings[0] for reading in readings[1:]):
                raise rejected("this can be read in several ways; use the schema's types", value)
            if readings:
                return readings[0]
        raise self._closest(value, failures)

    def _dump_best(
        self, value: Any, state: ConversionState, branches: list[Codec]
    ) -> tuple[int, Any]:
        """Dump by the branch that drops the fewest keys at any depth. Return the count and dump.

        A branch that takes any keys, such as `dict`, is a fallback for the branches with named
        fields.
        """
        fitting: list[tuple[int, Any]] = []
        failures, before = [], state.dropped
        is_open = self._open_branches.__contains__
        for branch in sorted(branches, key=lambda b: (is_open(b), _fields_lost(b, value))):
            if is_open(branch) and any(dumped for _, dumped in fitting):
                break
            try:
                dumped = branch.dump(value, state)
                at_top = _fields_lost(branch, value) if type(value) is dict else 0
                if not (dropped := max(state.dropped - before, at_top)):
                    return 0, dumped
                fitting.append((dropped, dumped))
            except Invalid as invalid:
                failures.append(invalid)
            finally:
                state.dropped = before
        if not fitting:
            raise self._closest(value, failures)
        return min(fitting, key=lambda each: each[0])

    @cached_property
    def _open_branches(self) -> list[Codec]:
        named = [b for b in self.branches if re.search('"(properties|[$]ref)"', encode(b.schema))]
        return [b for b in self.branches if named and b not in named and b.kinds & {list, dict}]

    def _closest(self, value: Any, failures: list[Invalid]) -> Invalid:
        inside = [failure for failure in failures if failure.problems[0].path]
        if inside:
            return min(inside, key=lambda failure: len(failure.problems))
        names = [name for failure in failures for name in failure.problems[0].choices]
        return mismatch(self.expected, value, names)


def _rank(branch: Codec, kind: type) -> int:
    """Rank first the branch that keeps a value's type: `str` in `date | str`, `int` for 5."""
    own_type = {str: "string", int: "integer", float: "number"}.get(kind)
    if own_type is None:
        return 0
    if branch.exact is kind:
        return 0
    return 1 if branch.schema.get("type") == own_type else 2


def _fields_lost(branch: Codec, value: Any) -> int:
    """Count the keys of a dict that a branch would leave out. A base class loses at least one."""
    if type(value) is dict:
        return len(value.keys() - branch.schema.get("properties", value).keys())
    if is_orm_model(cls := type(value)):  # prefer the branch with most of its fields
        return -sum(hasattr(cls, name) for name in branch.schema.get("properties", ()))
    return int(getattr(branch, "cls", branch.exact) is not type(value))
