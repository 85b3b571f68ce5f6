"""A JSON Schema as a flat list of alternatives, with references and combinations taken apart."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcpkit._base.json import JSON
from mcpkit._schema.from_schema import resolve
from mcpkit._schema.scalars import TYPE_NAMES
from mcpkit._schema.validation import Validator

_TYPES = ("object", "array", "string", "number", "boolean", "null")
_TYPE_OF = {**TYPE_NAMES, list: "array", dict: "object"}
_COMBINATIONS = ("$ref", "allOf", "anyOf", "oneOf")


@dataclass
class Option:
    """One alternative of a schema: the values of one type that fit all of `parts`.

    `options_of` has already expanded the references and combinations in those parts.
    """

    kind: str
    parts: list[JSON]
    root: JSON
    #: The `id` of the `oneOf` branch that this option comes from.
    branch: int | None = None

    def said(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def names(self, keyword: str) -> list[str]:
        return list(dict.fromkeys(name for each in self.said(keyword) for name in each))

    def admits(self, value: Any) -> bool:
        return not self._validator.problems(value)

    @cached_property
    def _validator(self) -> Validator:
        parts = [{k: v for k, v in part.items() if k not in _COMBINATIONS} for part in self.parts]
        named = {k: v for k, v in self.root.items() if k in ("$defs", "definitions")}
        return Validator({**named, "type": self.kind, "allOf": parts})

    @cached_property
    def values(self) -> list[Any] | None:
        """List the allowed values, if the schema lists them or the type has few. Else give None."""
        few: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
        lists = [*([value] for value in self.said("const")), *self.said("enum"), few.get(self.kind)]
        return None if lists[0] is None else list(filter(self.admits, lists[0]))

    def bound(self, side: str, kind: str) -> tuple[float, bool]:
        """Return the "Minimum" or "Maximum" bound, and whether it is exclusive.

        A maximum is negated, so that on either side the greater of two bounds is the stricter.
        """
        bounds, sign = [(-math.inf, False)], 1 if side == "Minimum" else -1
        for part in self.parts:
            is_draft_4_exclusive = part.get(f"exclusive{side}") is True
            for key, is_exclusive in ((side.lower(), False), (f"exclusive{side}", True)):
                if type(part.get(key)) in (int, float):
                    bounds.append((sign * part[key], is_exclusive or is_draft_4_exclusive))
        value, is_exclusive = max(bounds)
        if kind == "integer" and math.isfinite(value):
            return math.floor(value) + 1 if is_exclusive else math.ceil(value), False
        return value, is_exclusive

    @property
    def prefix_length(self) -> int:
        return max((len(_prefix_and_rest(part)[0]) for part in self.parts), default=0)

    def item(self, index: int) -> list[Any]:
        """List the schemas that an array's item at this index must fit."""
        split = map(_prefix_and_rest, self.parts)
        return [prefix[index] if index < len(prefix) else rest for prefix, rest in split]

    def member(self, name: str) -> list[Any]:
        """List the schemas that an object's member of this name must fit."""
        found = []
        for part in self.parts:
            own = [part["properties"][name]] if name in part.get("properties", ()) else []
            for pattern, schema in part.get("patternProperties", {}).items():
                with suppress(re.error):
                    own += [schema] * bool(re.search(pattern, name))
            found += own or [part.get("additionalProperties", True)]
        return found


def options_of(schemas: Sequence[Any], root: JSON, seen: tuple[int, ...] = ()) -> list[Option]:
    """List the alternatives for a value that fits all these schemas."""
    found = [Option(kind, [], root) for kind in _TYPES]
    for schema in schemas:
        if schema is False or id(schema) in seen:
            return []
        if not isinstance(schema, dict):
            continue
        inside = (*seen, id(schema))
        found = _intersect_options(found, [Option(kind, [schema], root) for kind in _kinds(schema)])
        required = [resolve(root, schema.get("$ref")), *schema.get("allOf", ())]
        found = _intersect_options(found, options_of(required, root, inside))
        for keyword in filter(schema.__contains__, ("anyOf", "oneOf")):
            branches = [
                Option(each.kind, each.parts, root, id(part) if keyword == "oneOf" else each.branch)
                for part in schema[keyword]
                for each in options_of([part], root, inside)
            ]
            found = _intersect_options(found, branches)
    return found


def _kinds(schema: JSON) -> Sequence[str]:
    listed = [schema["const"]] if "const" in schema else schema.get("enum")
    implied = _TYPES if listed is None else list(dict.fromkeys(_TYPE_OF[type(v)] for v in listed))
    said = schema.get("type", implied)
    return [said] if isinstance(said, str) else said


def _intersect_options(some: list[Option], others: list[Option]) -> list[Option]:
    return [
        Option(min(kinds), [*one.parts, *other.parts], one.root, one.branch or other.branch)
        for one in some
        for other in others
        if len(kinds := {one.kind, other.kind}) == 1 or kinds == {"integer", "number"}
    ]


def _prefix_and_rest(schema: JSON) -> tuple[list[Any], Any]:
    if isinstance(schema.get("items"), list):  # before draft 2020-12
        return schema["items"], schema.get("additionalItems", True)
    return schema.get("prefixItems", []), schema.get("items", True)
