"""Working out what an output schema lets a cut leave out, and making room in it for the note.

Nothing is validated here. The whole value is valid, so a cut is valid if it keeps whatever any
branch of the schema could require. Where that is unclear, the value is kept whole.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from mcpkit.plugins._shared import JSON, resolve_pointer

#: The key of the note in structured content.
NOTE_KEY = "_incomplete"

_TYPE_NAMES: dict[type, str] = {dict: "object", list: "array", str: "string"}
#: A value under one of these keywords may become invalid by any cut.
_FORBID_CUTS = frozenset(
    {"const", "enum", "not", "if", "contains", "$dynamicRef", "$recursiveRef"}
    | {"dependencies", "dependentRequired", "dependentSchemas"}
    | {"pattern", "format", "contentEncoding", "contentMediaType"}
)
_MINIMUMS: dict[type, str] = {dict: "minProperties", list: "minItems", str: "minLength"}
_FOR_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties")


class Rules:
    """The constraints of all schemas that may apply to one value. `$ref` points into `root`."""

    def __init__(self, value: Any, schemas: list[Any], root: JSON) -> None:
        self._root, self._type = root, _TYPE_NAMES.get(type(value))
        self.allows_cut = self._type is not None
        self.schemas: list[JSON] = []
        for schema in schemas:
            self._gather(schema)
        #: The fewest elements, keys or characters that the value must keep.
        self.minimum = 0
        self.required: set[str] = set()
        for schema in self.schemas if self.allows_cut else ():
            self.minimum = max(self.minimum, int(schema.get(_MINIMUMS[type(value)], 0)))
            self.required.update(schema.get("required", ()))
            if tag := _tag_of(schema):
                self.required.add(tag)

    def of_member(self, key: str | int, member: Any) -> Rules:
        find = _schemas_of_key if isinstance(key, str) else _schemas_of_index
        rules = Rules(member, [s for own in self.schemas for s in find(own, key)], self._root)
        if any(schema.get("uniqueItems") for schema in self.schemas):
            rules.allows_cut = False  # two elements might become equal
        return rules

    def _gather(self, schema: Any) -> None:
        if not self._may_apply(schema) or any(schema is known for known in self.schemas):
            return
        self.schemas.append(schema)
        branches = [branch for branch in schema.get("oneOf", ()) if self._may_apply(branch)]
        may_match_two = len(branches) > 1 and not _tag_of(schema)
        moves_references = "$id" in schema and schema is not self._root
        if may_match_two or moves_references or not _FORBID_CUTS.isdisjoint(schema):
            self.allows_cut = False
        if "$ref" in schema:
            # With "#" as the first step, a reference to another document is not found.
            try:
                branches.append(resolve_pointer({"#": self._root}, f"/{schema['$ref']}"))
            except LookupError:
                self.allows_cut = False
        for branch in (*branches, *schema.get("allOf", ()), *schema.get("anyOf", ())):
            self._gather(branch)

    def _may_apply(self, schema: Any) -> bool:
        if not isinstance(schema, dict):
            return False
        types = schema.get("type", [self._type])
        return self._type in ([types] if isinstance(types, str) else types)


def _tag_of(schema: JSON) -> str | None:
    """Give the key that tells the branches of a `oneOf` apart, whether or not they require it."""
    match schema:
        case {"discriminator": {"propertyName": str(key)}}:
            return key
    return None


def _schemas_of_key(schema: JSON, key: Any) -> Iterator[Any]:
    yield from schema.get("patternProperties", {}).values()
    if key in schema.get("properties", ()):
        yield schema["properties"][key]
    else:
        yield from map(schema.get, _FOR_OTHER_KEYS)


def _schemas_of_index(schema: JSON, index: Any) -> Iterator[Any]:
    items = schema.get("items")
    leading = items if isinstance(items, list) else schema.get("prefixItems", ())
    if index < len(leading):
        yield leading[index]
    else:
        yield from (items, schema.get("additionalItems"), schema.get("unevaluatedItems"))


def with_room_for_note(schema: JSON) -> JSON:
    """Return a schema that also admits the note. If it does already, return the same object."""
    declared = schema.get("properties", {})
    if NOTE_KEY in declared:
        return schema
    if _restricts_other_keys(schema):
        note = {"type": "string", "description": "Present if this is only a part of the result."}
        schema = {**schema, "properties": {**declared, NOTE_KEY: note}}
    if "propertyNames" in schema:
        names = {"anyOf": [schema["propertyNames"], {"const": NOTE_KEY}]}
        schema = {**schema, "propertyNames": names}
    return schema


def admits_note(schema: JSON, is_amended: bool) -> bool:
    """Tell whether the note is a valid key at the root of the schema, as that is published."""
    rules = Rules({}, [schema], schema)
    if not rules.allows_cut:
        return False  # a schema that any cut may break may also refuse one more key
    for each in rules.schemas:
        if "maxProperties" in each or NOTE_KEY in each.get("properties", ()):
            return False
        if any(_may_match(pattern) for pattern in each.get("patternProperties", ())):
            return False
        is_closed = _restricts_other_keys(each) or "propertyNames" in each
        if is_closed and not (is_amended and each is schema):
            return False
    return True


def _restricts_other_keys(schema: JSON) -> bool:
    return any(schema.get(keyword, True) not in (True, {}) for keyword in _FOR_OTHER_KEYS)


def _may_match(pattern: str) -> bool:
    try:
        return re.search(pattern, NOTE_KEY) is not None
    except re.error:
        return True
