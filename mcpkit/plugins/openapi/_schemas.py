"""Converting a document's schemas to mcpkit's style: no references, and a limited depth.

Anything deeper is left unconstrained, so a cut schema admits all that the whole one does. Each part
is converted once for each depth and then shared, so recursion and large documents cost little.
"""

import json
from typing import Any, NamedTuple

from mcpkit.plugins.openapi._document import JSON, Document
from mcpkit.plugins.openapi._keywords import constraints, samples
from mcpkit.plugins.openapi._shapes import (
    Shapes,
    Use,
    admits_null,
    branches_of,
    is_file,
    is_null,
    types_of,
)

FILE: JSON = {
    "type": "object",
    "properties": {
        "filename": {"type": "string"},
        "text": {"type": "string", "description": "The file's content, if that is text."},
        "base64": {"type": "string", "description": "Otherwise its bytes."},
        "mime_type": {"type": "string"},
    },
    "additionalProperties": False,
}
NULL = {"type": "null"}

_MAX_INNER_DESCRIPTION = 200
#: At the deepest level, an enum with more choices than this is left out.
_MAX_LAST_CHOICES = 30
#: A larger schema is converted with less depth, since it could otherwise grow without end.
_MAX_BYTES = 20_000


class Converted(NamedTuple):
    """A schema, its size as JSON, and whether a greater depth would say more."""

    schema: JSON
    size: int
    is_cut: bool

    def as_final(self) -> "Converted":
        return Converted(self.schema, self.size, False)


def size_of(value: Any) -> int:
    return len(
        json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    )


def shortened(words: Any, limit: int) -> str:
    text = str(words or "").strip()
    return text if len(text) <= limit else text[:limit].rsplit(None, 1)[0][: limit - 1] + "…"


class Schemas(Shapes):
    """Converts the schemas of one document."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._converted: dict[tuple[int, int, Use], Converted] = {}

    def convert(self, schema: Any, depth: int, use: Use) -> Converted:
        """Convert a schema, with `depth` levels of properties, and without its own description."""
        flat = self.flat(schema)
        key = id(flat), depth, use
        if key not in self._converted:
            # A placeholder ends the recursion if a union is among its own alternatives.
            self._converted[key] = Converted({}, 2, False)
            converted, is_cut = self._convert(flat, depth, use)
            if (size := size_of(converted)) > _MAX_BYTES and depth:
                self._converted[key] = self.convert(flat, depth - 1, use).as_final()
            else:
                self._converted[key] = Converted(converted, size, is_cut)
        return self._converted[key]

    def _convert(self, schema: JSON, depth: int, use: Use) -> tuple[JSON, bool]:
        if is_null(schema):
            return NULL, False
        if use in ("multipart", "either") and is_file(schema):
            found = [(FILE, False)]
        elif branches_of(schema) and "properties" not in schema:
            found = [self.convert(b, depth, use)[::2] for b in self.alternatives(schema)]
        else:
            found = [self._typed(schema, kind, depth, use) for kind in types_of(schema)]
        options = _distinct([one for each, _ in found for one in each.get("anyOf", [each])])
        is_cut = any(is_cut for _, is_cut in found)
        for index, option in enumerate(options):
            if not depth and len(option.get("enum", ())) > _MAX_LAST_CHOICES:
                options[index], is_cut = {k: v for k, v in option.items() if k != "enum"}, True
        if {} in options or not options:
            return {}, False
        options = [option for option in options if option != NULL]
        may_be_null = admits_null(schema) or any(NULL in c.get("anyOf", [c]) for c, _ in found)
        if not options or use == "result" or (use in ("json", "either") and may_be_null):
            options.append(NULL)
        return options[0] if len(options) == 1 else {"anyOf": options}, is_cut

    def _typed(self, schema: JSON, kind: str, depth: int, use: Use) -> tuple[JSON, bool]:
        converted: JSON = {"type": kind}
        is_cut = False
        if use != "result":
            converted.update(constraints(schema, kind))
            converted.update(samples(schema, kind, converted.get("enum")))
        if kind == "array":
            items = None if "prefixItems" in schema else schema.get("items")
            converted["items"], _, is_cut = self.convert(items, depth, use)
        if kind == "object":
            is_cut = self._add_members(converted, schema, depth, use)
        return converted, is_cut

    def _add_members(self, converted: JSON, schema: JSON, depth: int, use: Use) -> bool:
        use = "text" if use == "multipart" else "json" if use == "either" else use
        fields, required = self.fields_of(schema, use)
        others = schema.get("additionalProperties")
        if branches_of(schema) or "patternProperties" in schema:
            others = None
        has_typed_others = isinstance(others, dict) and bool(others)
        if not depth or not (fields or has_typed_others):
            converted["additionalProperties"] = True
            return bool(fields) or has_typed_others
        is_cut, properties = False, {}
        for name, field in fields.items():
            inner = self.convert(field, depth - 1, use)
            text = shortened(self.description_of(field), _MAX_INNER_DESCRIPTION)
            properties[name] = {**inner.schema, "description": text} if text else inner.schema
            is_cut |= inner.is_cut
        converted.update({"properties": properties} if properties else {})
        converted.update({"required": required} if required else {})
        if has_typed_others:
            inner = self.convert(others, depth - 1, use)
            converted["additionalProperties"] = inner.schema or True
            is_cut |= inner.is_cut
        elif others is True or branches_of(schema):
            converted["additionalProperties"] = True
        elif others is False and use != "result":
            converted["additionalProperties"] = False
        return is_cut


def _distinct(options: list[JSON]) -> list[JSON]:
    """Drop repeated alternatives, and join neighbours that differ only in their `enum`."""
    kept: list[JSON] = []
    for option in options:
        if kept and "enum" in option and {**option, "enum": kept[-1].get("enum")} == kept[-1]:
            kept[-1] = {**option, "enum": list(dict.fromkeys(kept[-1]["enum"] + option["enum"]))}
        elif option not in kept:
            kept.append(option)
    return kept


def without_patterns(schema: Any) -> Any:
    """Leave out the patterns, which are in the API's dialect and could backtrack for ever."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key != "pattern"}
    for key in kept.keys() & {"items", "additionalProperties"}:
        kept[key] = without_patterns(kept[key])
    if "anyOf" in kept:
        kept["anyOf"] = list(map(without_patterns, kept["anyOf"]))
    if "properties" in kept:
        kept["properties"] = {k: without_patterns(v) for k, v in kept["properties"].items()}
    return kept
