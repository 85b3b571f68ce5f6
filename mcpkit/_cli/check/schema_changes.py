"""Checks whether one JSON Schema accepts all that another does. In doubt, the answer is no.

Callers write arguments by the old schema, and the new one must take them. The server writes results
by the new schema, and callers expect the old. So both are one question, with the sides swapped.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from mcpkit._base.json import JSON, encode_readable
from mcpkit._cli.check.schema_options import Option, options_of
from mcpkit._schema.constraints import divides
from mcpkit._schema.from_schema import resolve

_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
#: Keywords for which any new value may refuse something, by the type they apply to ("" for all).
_ONLY_IF_EQUAL = {
    "string": ("pattern", "format", "contentEncoding"),
    "array": ("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
    "object": (
        *("patternProperties", "dependencies", "dependentRequired", "dependentSchemas"),
        "unevaluatedProperties",
    ),
    "": ("not", "if", "then", "else"),
}
_PROSE = ("title", "description", "$comment")
_TEXT = {"type": "string"}
#: A range of integers up to this long is compared value by value with an enum.
_SHORT_RANGE = 256
_MAX_MISFITS = 20


def narrower_input(old: JSON, new: JSON) -> Iterator[str]:
    return _Comparison(old, new, is_input=True).misfits("")


def looser_output(old: JSON, new: JSON) -> Iterator[str]:
    return _Comparison(new, old, is_input=False).misfits("output")


def _normalized_schema(value: Any, root: JSON, seen: tuple[str, ...] = ()) -> Any:
    """Strip a schema's prose and expand its references, so that two schemas can be compared."""
    if isinstance(value, list):
        return [_normalized_schema(each, root, seen) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {k: v for k, v in value.items() if not (k in _PROSE and isinstance(v, str))}
    if (target := resolve(root, pointer := value.get("$ref", ""))) and pointer not in seen:
        kept["$ref"], seen = target, (*seen, pointer)
    return {key: _normalized_schema(each, root, seen) for key, each in kept.items()}


def _admits(option: Option, value: Any, written: Option) -> bool:
    """Tell whether `option` accepts a value. Formats go unchecked, so a new one refuses text."""
    is_unclear = isinstance(value, str) and {*option.said("format")} - {*written.said("format")}
    return not is_unclear and option.admits(value)


def _short_range(option: Option) -> list[int] | None:
    low, high = option.bound("Minimum", option.kind)[0], -option.bound("Maximum", option.kind)[0]
    if option.kind != "integer" or high - low > _SHORT_RANGE:
        return None
    return list(filter(option.admits, range(int(low), int(high) + 1)))


class _Comparison:
    """A search for values that the `written` schema allows and the `read` schema refuses."""

    def __init__(self, written: JSON, read: JSON, is_input: bool) -> None:
        self._written_root, self._read_root, self._is_input = written, read, is_input
        self._verb = "no longer takes" if is_input else "may now be"
        self._known: dict[tuple[frozenset[int], ...], list[str]] = {}

    def misfits(self, path: str) -> Iterator[str]:
        for each in self._misfits([self._written_root], [self._read_root]):
            yield (path + each).lstrip(". ") if path or each[0] == "." else f"it{each}"

    def _misfits(self, written: list[Any], read: list[Any]) -> list[str]:
        """Describe each way in which the `written` schemas allow more than the `read` schemas.

        Each description begins with a relative path, so the list can be reused when the same pair
        of schemas comes up again.
        """
        if all(schema is True or schema == {} for schema in read):
            return []
        if (key := (frozenset(map(id, written)), frozenset(map(id, read)))) in self._known:
            return self._known[key]
        earlier = len(self._known)
        self._known[key] = []  # a recursive type fits if the rest of it does
        readers, found = options_of(read, self._read_root), []
        for option in options_of(written, self._written_root):
            found += self._best_fit(option, readers)
        self._known[key] = list(dict.fromkeys(found))[:_MAX_MISFITS]
        if found:  # pairs that passed in the meantime may have assumed that this pair fits
            for later in [k for k in list(self._known)[earlier:] if not self._known[k]]:
                del self._known[later]
        return self._known[key]

    def _best_fit(self, option: Option, readers: list[Option]) -> list[str]:
        kind, values = option.kind, option.values
        fitting = [r for r in readers if r.kind in (kind, kind == "integer" and "number")]
        if values is None and any(reader.values is not None for reader in fitting):
            values = _short_range(option)
        if values is not None:
            lost = [v for v in values if not any(_admits(r, v, option) for r in readers)]
            return [f" {self._verb} {encode_readable(value)}" for value in lost]
        tries = [(r, list(self._same_type(option, r))) for r in fitting if r.values is None]
        branches = {reader.branch for reader, found in tries if reader.branch and not found}
        if len(branches) > 1 and not option.branch:
            return [f" {self._verb} what fits two branches of oneOf"]
        none = [f" {self._verb} {'any' if fitting else 'the type'} {kind}"]
        return min((found for _, found in tries), key=len, default=none)

    def _same_type(self, written: Option, read: Option) -> Iterator[str]:
        for key in self._stricter_keywords(written, read):
            yield f" has a {'stricter' if self._is_input else 'looser'} {key}"
        if written.kind == "array":
            yield from self._items(written, read)
        if written.kind == "object":
            yield from self._other_members(written, read)
            yield from self._members(written, read)

    def _stricter_keywords(self, written: Option, read: Option) -> Iterator[str]:
        kind = written.kind
        for key in (*_ONLY_IF_EQUAL.get(kind, ()), *_ONLY_IF_EQUAL[""]):
            kept, needed = (
                _normalized_schema(each.said(key), each.root) for each in (written, read)
            )
            if any(each not in kept for each in needed if each or key != "uniqueItems"):
                yield key
        if size := _SIZES.get(kind):
            for key, strictest, default in ((f"min{size}", max, 0), (f"max{size}", min, math.inf)):
                limit = strictest([default, *written.said(key)])
                if strictest([limit, *read.said(key)]) != limit:
                    yield key
        if kind in ("integer", "number"):
            for side in ("Minimum", "Maximum"):
                if read.bound(side, kind) > written.bound(side, kind):
                    yield side.lower()
            steps = written.said("multipleOf") + [1] * (kind == "integer")
            if not all(any(divides(n, step) for step in steps) for n in read.said("multipleOf")):
                yield "multipleOf"
        keys = [_TEXT, *written.said("propertyNames")]
        if kind == "object" and self._misfits(keys, read.said("propertyNames")):
            yield "propertyNames"

    def _items(self, written: Option, read: Option) -> Iterator[str]:
        fixed = max(written.prefix_length, read.prefix_length)
        for index in range(int(min([fixed + 1, *written.said("maxItems")]))):
            found = self._misfits(written.item(index), read.item(index))
            yield from (f"[{index if fixed else ''}]{each}" for each in found)

    def _members(self, written: Option, read: Option) -> Iterator[str]:
        sent, known = written.names("properties"), read.names("properties")
        old, new = (sent, known) if self._is_input else (known, sent)
        gone = [name for name in old if name not in new]
        if self._is_input and self._is_dict(read):
            gone = []
        yield from (f".{name} is gone" for name in gone)
        for name in read.names("required"):
            if name not in written.names("required") and name not in gone:
                yield f".{name} {'is now required' if self._is_input else 'may now be missing'}"
        # A new field harms nobody, unless it takes the place of a dict's entry.
        for name in dict.fromkeys([*sent, *known * self._is_dict(written)]):
            needed = read.member(name)
            is_new_output = not self._is_input and name not in known and False in needed
            if name in gone or is_new_output:
                continue
            found = self._misfits(written.member(name), needed)
            if self._is_input and name in known and name not in read.names("required"):
                # The server reads null as "left out", though the schema does not say so.
                found = [each for each in found if each != f" {self._verb} null"]
            yield from (f".{name}{each}" for each in found)

    def _other_members(self, written: Option, read: Option) -> Iterator[str]:
        others, allowed = (each.said("additionalProperties") for each in (written, read))
        kinds = [] if False in others else [others]
        if not (self._is_input or others or self._is_dict(written)):
            kinds = []  # a result has only the fields that are listed
        for patterns in written.said("patternProperties"):
            kinds += [[patterns[p]] for p in patterns if p not in read.names("patternProperties")]
        for schemas in kinds:
            if False not in allowed:
                yield from (f".*{each}" for each in self._misfits(schemas, allowed))
            elif self._is_input:
                yield " no longer takes other keys"

    def _is_dict(self, option: Option) -> bool:
        """Tell whether an object's keys are data. A tool's parameters never are, even if empty."""
        is_parameters = self._is_input and any(part is option.root for part in option.parts)
        is_closed = False in option.said("additionalProperties")
        return not (is_parameters or is_closed or option.said("properties"))
