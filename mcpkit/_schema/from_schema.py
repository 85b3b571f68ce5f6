"""Building a codec from a JSON Schema that pydantic or a user wrote. It loads plain JSON values.

The codec repairs values and words the common errors. Pydantic or a `Validator` has the final say.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Protocol

from mcpkit._base.json import JSON, encode
from mcpkit._schema.codec import MISSING, Codec, ConversionState, NoneType
from mcpkit._schema.constraints import BOUNDS, constrain_where_suited
from mcpkit._schema.containers import Array, Dictionary, FixedArray
from mcpkit._schema.docstrings import split_docstring
from mcpkit._schema.metadata import Confinement
from mcpkit._schema.records import Member, Record
from mcpkit._schema.scalars import NUMBER, SCALARS, STRING, TYPE_NAMES, Number
from mcpkit._schema.unions import choices, union

_LIMITS = {
    **{keyword: name for name, (keyword, _, _) in BOUNDS.items()},
    **dict.fromkeys(("minLength", "minItems", "minProperties"), "min_length"),
    **dict.fromkeys(("maxLength", "maxItems", "maxProperties"), "max_length"),
    "multipleOf": "multiple_of",
    "pattern": "pattern",
}
#: mcpkit's own schema keyword, for keys that are accepted but not published. Each entry lists a
#: key, the property that the key stands for, and whether the property's value is nested inside the
#: key's.
OTHER_KEYS = "$otherKeys"
#: The keywords that the reader interprets, or that mcpkit's schemas omit. Any other keyword is an
#: annotation, and is passed on.
_NOT_PASSED_ON = {
    *_LIMITS,
    *("type", "enum", "const", "anyOf", "oneOf", "allOf", "discriminator", "title", "default"),
    *("items", "prefixItems", "properties", "required", "additionalProperties"),
    *("patternProperties", "contentSchema"),
}
_ONLY_FOR_INPUT = {"format", "uniqueItems", "propertyNames", "contentEncoding", "contentMediaType"}


class DerivedTitle(str):
    """A title that pydantic made from a field's name, and nobody wrote."""


class _NumberAsItIs(Number):
    """A number that no hint asks to be a float, so an integer stays one."""

    def load(self, value: Any, state: ConversionState) -> Any:
        return value if type(value) is int else super().load(value, state)


_BY_TYPE_NAME = {
    TYPE_NAMES[cls]: _NumberAsItIs() if codec is NUMBER else codec for cls, codec in SCALARS.items()
}


class CodecBuilder(Protocol):
    """The part of `Compiler` that `SchemaReader` needs. Importing it would make a cycle."""

    output: bool
    titles: bool
    has_keywords: bool
    has_records: bool
    anything: Codec
    confinements: list[Confinement]

    def field(
        self, name: str, codec: Codec, default: Any, required: bool, text: str | None = None
    ) -> Member: ...

    def check_secret(self, is_field: bool) -> None: ...

    def named(self, key: Any, name: str, is_object: bool, build: Callable[[], Codec]) -> Codec: ...


class SchemaReader:
    """A reader that builds codecs from the parts of one JSON Schema.

    With `from_pydantic`, pydantic checks the patterns, and an input refuses undeclared keys.
    """

    def __init__(self, compiler: CodecBuilder, root: JSON, from_pydantic: bool = False) -> None:
        self.compiler, self.root, self.from_pydantic = compiler, root, from_pydantic
        self.closed = from_pydantic and not compiler.output
        self.anything = compiler.anything

    def read(self, schema: Any) -> Codec:
        if not isinstance(schema, dict):
            return self.anything
        codec, output = self._shape(schema), self.compiler.output
        limits: JSON = {
            _LIMITS[key]: int(limit) if _LIMITS[key].endswith("length") else limit
            for key, limit in schema.items()
            if key in _LIMITS and type(limit) in ((str,) if key == "pattern" else (int, float))
        }
        keywords = {
            key: value
            for key, value in schema.items()
            if not (key in _NOT_PASSED_ON or key[:1] == "$" or (output and key in _ONLY_FOR_INPUT))
        }
        if "pattern" in limits and (self.from_pydantic or not _compiles(limits["pattern"])):
            pattern = limits.pop("pattern")
            keywords.update({} if output else {"pattern": pattern})
        if "properties" in schema and "description" in codec.schema:
            keywords.pop("description", None)  # the codec has it, minus the attribute list
        if self.from_pydantic and keywords:
            keywords = self._self_contained(keywords)
        if limits:
            codec = constrain_where_suited(codec, limits, self.compiler.output, set())
        codec = codec.annotated(keywords)
        if keywords and keywords.get("format", "path") not in ("path", "password", "binary"):
            codec.takes_text = False  # a URL or a date, for which "null" means null
        return codec

    def _self_contained(self, keywords: JSON) -> JSON:
        """Make keywords plain JSON, with no reference to pydantic's `$defs`, which we omit."""
        if "$ref" in keywords.get("propertyNames", ()):
            keywords["propertyNames"] = self.read(keywords["propertyNames"]).schema
        keywords = self.anything.dump(keywords, ConversionState())
        return {key: value for key, value in keywords.items() if '"#/$defs/' not in encode(value)}

    def _shape(self, schema: JSON) -> Codec:
        if "$ref" in schema:
            return self._follow(schema["$ref"])
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if values and all(type(value) in TYPE_NAMES for value in values):
            return choices(values)
        kind, branches = schema.get("type"), schema.get("anyOf") or schema.get("oneOf")
        if isinstance(kind, list):
            return union([self._shape({**schema, "type": one}) for one in kind])
        if kind == "object":
            return self._object(schema)
        if kind == "array":
            return self._array(schema)
        if branches:
            typed = [{"type": kind, **b} if kind and isinstance(b, dict) else b for b in branches]
            codecs = list(map(self.read, typed))
            if self.closed and (tag := schema.get("discriminator", {}).get("propertyName")):
                codecs = [_requiring(codec, tag) for codec in codecs]
            return union(codecs)
        if len(schema.get("allOf", ())) == 1 and kind is None:
            return self.read(schema["allOf"][0])
        return _BY_TYPE_NAME.get(kind or "", self.anything)

    def _follow(self, pointer: str) -> Codec:
        if not isinstance(target := resolve(self.root, pointer), dict):
            return self.anything
        name, is_object = pointer.rpartition("/")[2], target.get("type") == "object"
        # Models that refer to each other each bring the same definitions.
        key = (self.root.get("$defs") if self.from_pydantic else self, pointer)
        return self.compiler.named(key, name, is_object, lambda: self.read(target))

    def _array(self, schema: JSON) -> Codec:
        prefix = schema.get("prefixItems")
        if prefix is None:
            return Array(self.read(schema.get("items")))
        if schema.get("minItems") == schema.get("maxItems") == len(prefix):
            return FixedArray([self.read(item) for item in prefix], list)
        return Array(self.anything)

    def _object(self, schema: JSON) -> Codec:
        others = schema.get("additionalProperties", not self.closed or "properties" not in schema)
        if "patternProperties" in schema:
            others = True
        required = schema.get("required", [])
        if "properties" not in schema and not required and others is not False:
            return Dictionary(STRING, self.read(others))
        properties = {**schema.get("properties", {})}
        properties.update({name: {} for name in required if name not in properties})
        text, described = split_docstring(schema.get("description"), properties, of_class=True)
        members = [
            self._member(name, member, name in required, described.get(name))
            for name, member in properties.items()
        ]
        by_key, holders = {member.key: member for member in members}, set()
        for key, stands_for, is_holder in schema.get(OTHER_KEYS, ()) if self.from_pydantic else ():
            member = by_key[stands_for]
            member.other_keys += (key,)
            if is_holder and by_key.get(key, member) is member:
                holders.add(key)
        record = Record(
            members, others=None if others is False else self.read(others), keeps_keys=True
        )
        if self.closed and others is not False:
            record.schema.setdefault("additionalProperties", True)
        for key in holders:
            record.take_as_it_is(key, self.anything)
        return record.annotated({"description": text} if text else {})

    def _member(self, name: str, schema: Any, required: bool, text: str | None) -> Member:
        codec, output = self.read(schema), self.compiler.output
        default = schema.get("default", MISSING) if self.from_pydantic else MISSING
        if self.compiler.titles and self.from_pydantic and type(schema.get("title")) is str:
            codec = codec.annotated({"title": schema["title"]})
        if default is None and not output and NoneType not in codec.kinds:
            # As in `n: int = None`: pydantic takes no null there, so the default is omitted.
            default = MISSING
        return self.compiler.field(name, codec, default, required, text)


def _requiring(codec: Codec, key: str) -> Codec:
    """Mark a discriminated union's tag as required even if it has a default, as pydantic does."""

    def require(schema: JSON) -> JSON:
        if "anyOf" in schema:
            return {**schema, "anyOf": list(map(require, schema["anyOf"]))}
        if schema.get("type") == "null" or key in schema.get("required", ()):
            return schema
        return {**schema, "required": [key, *schema.get("required", ())]}

    return codec.with_schema(require(codec.schema))


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:  # another regex dialect: the pattern is published, but not checked here
        return False
    return True


def resolve(root: JSON, pointer: Any) -> Any:
    """Return the part of a schema that a local `$ref` points to, or None."""
    if not isinstance(pointer, str) or not (pointer == "#" or pointer.startswith("#/")):
        return None
    if "%" in pointer:
        from urllib.parse import unquote

        pointer = unquote(pointer)
    target: Any = root
    for step in pointer.split("/")[1:]:
        parts = {str(at): p for at, p in enumerate(target)} if isinstance(target, list) else target
        name = step.replace("~1", "/").replace("~0", "~")
        target = parts.get(name) if isinstance(parts, dict) else None
    return target
