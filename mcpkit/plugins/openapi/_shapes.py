"""Reading the top level of a document's schema, with its `$ref` and `allOf` merged in."""

from typing import Any, Literal

from mcpkit.plugins.openapi._document import JSON, Document, Unreadable, is_true, warn

#: How a value is sent. Only `json` can hold a null, only `multipart` a file, and `either` both.
Use = Literal["text", "json", "multipart", "either", "result"]

_ANYTHING: JSON = {}
#: The keywords that a union may state once for all its alternatives.
_INHERITED = {"type", "enum", "items", "default", "minimum", "maximum", "minLength", "maxLength"}
_TYPES = ("string", "integer", "number", "boolean", "array", "object")
_TYPE_OF = {str: "string", bool: "boolean", int: "integer"}


def is_file(schema: JSON) -> bool:
    is_raw = "contentMediaType" in schema and "contentEncoding" not in schema
    is_binary = schema.get("format") == "binary" or (is_raw and "contentSchema" not in schema)
    return schema.get("type") == "file" or (is_binary and "items" not in schema)


def branches_of(schema: JSON) -> list[Any]:
    listed = schema.get("oneOf") or schema.get("anyOf")
    return listed if isinstance(listed, list) else []


def required_in(schema: JSON) -> list[str]:
    return list(map(str, listed)) if isinstance(listed := schema.get("required"), list) else []


def types_of(schema: JSON) -> list[str]:
    """List the types that a schema names or implies. An empty list means any type."""
    said = schema.get("type", [])
    names = [str(name).lower() for name in (said if isinstance(said, list) else [said])]
    if known := [name for name in names if name in _TYPES]:
        return known
    if "properties" in schema or "additionalProperties" in schema:
        return ["object"]
    if "items" in schema:
        return ["array"]
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    scalars = (
        [v for v in values if isinstance(v, (str, int, float))] if type(values) is list else []
    )
    return list(dict.fromkeys(_TYPE_OF.get(type(value), "number") for value in scalars))


def is_null(schema: JSON) -> bool:
    """Tell whether a schema admits null and nothing else."""
    is_typed_so = schema.get("type") in ("null", ["null"]) or schema == {"type": None}
    return is_typed_so or schema.get("enum") == [None] or schema.get("const", "") is None


def admits_null(schema: JSON) -> bool:
    said = schema.get("type", "")
    if any(name in ("null", None) for name in (said if isinstance(said, list) else [said])):
        return True
    is_listed = not said and isinstance(schema.get("enum"), list) and None in schema["enum"]
    return is_listed or is_true(schema.get("nullable")) or is_true(schema.get("x-nullable"))


class Shapes:
    """Reads the schemas of one document.

    The caches are keyed by `id`, so each entry also holds its schema, to keep that id from reuse.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._flat: dict[int, tuple[Any, JSON]] = {}
        self._alternatives: dict[int, tuple[JSON, list[JSON]]] = {}
        self._reported: set[str] = set()

    def flat(self, schema: Any) -> JSON:
        """Return a schema with its `$ref` and its `allOf` merged in."""
        if not isinstance(schema, dict):
            schema = _ANYTHING
        if id(schema) not in self._flat:
            # A placeholder ends the recursion if the schema includes itself.
            self._flat[id(schema)] = schema, _ANYTHING
            self._flat[id(schema)] = schema, self._merge(schema)
        return self._flat[id(schema)][1]

    def _merge(self, schema: JSON) -> JSON:
        parts = schema["allOf"] if isinstance(schema.get("allOf"), list) else []
        if "$ref" in schema:
            parts = [self._target_of(schema["$ref"]), *parts]
        if not parts:
            return schema
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        if len(parts) == 1 and not own:
            return self.flat(parts[0])
        return _merged([*map(self.flat, parts), own])

    def _target_of(self, reference: Any) -> Any:
        try:
            return self._document.target_of(reference)
        except Unreadable as error:
            if str(error) not in self._reported:
                self._reported.add(str(error))
                warn(f"{error}, so any value is admitted there")
            return None

    def fields_of(self, schema: JSON, use: Use) -> tuple[dict[str, JSON], list[str]]:
        """Give an object's properties, and the names of the required ones.

        A request leaves out those that are `readOnly`, and a result those that are `writeOnly`.
        """
        properties = schema.get("properties")
        other_way = "writeOnly" if use == "result" else "readOnly"
        fields = {
            name: flat
            for name, field in (properties.items() if isinstance(properties, dict) else ())
            if not is_true((flat := self.flat(field)).get(other_way)) and field is not False
        }
        listed = [] if use == "result" else required_in(schema)
        return fields, [name for name in dict.fromkeys(listed) if name in fields]

    def description_of(self, schema: JSON) -> str:
        """Give a schema's description, or an alternative's, and the titles of numeric choices."""
        branches = [self.flat(branch) for branch in branches_of(schema)]
        choices = [branch for branch in branches if "const" in branch]
        texts = [each.get("description") for each in (schema, *branches) if "const" not in each]
        text = str(next(filter(None, texts), schema.get("description") or ""))
        names = [f"{c['const']}: {c['title']}" for c in choices if _is_named_number(c)]
        return f"{text} {', '.join(names)}".strip()

    def alternatives(self, schema: JSON) -> list[JSON]:
        """List a union's alternatives, each with the keywords that it inherits from the union."""
        if id(listed := branches_of(schema)) not in self._alternatives:
            common = {key: schema[key] for key in schema.keys() & _INHERITED}
            flats = [self.flat(branch) for branch in listed]
            found = [flat if common.keys() <= flat.keys() else {**common, **flat} for flat in flats]
            self._alternatives[id(listed)] = schema, found
        return self._alternatives[id(listed)][1]


def _is_named_number(choice: JSON) -> bool:
    return type(choice["const"]) is int and "title" in choice


def _merged(parts: list[JSON]) -> JSON:
    """Merge schemas. A later one wins, except that properties and required names add up."""
    merged: JSON = {}
    properties: JSON = {}
    for part in parts:
        merged.update(part)
        for name, field in part["properties"].items() if part.get("properties") else ():
            properties[name] = {"allOf": [properties[name], field]} if name in properties else field
    unions = {id(branches) for branches in map(branches_of, parts) if branches}
    if len(unions) > 1:
        # Only the last union is kept, so admit the fields of the others as unlisted ones.
        merged["unevaluatedProperties"] = True
    is_closed = merged.get("additionalProperties") is False
    if is_closed and sum("properties" in part for part in parts) > 1:
        # Authors forbid extra fields in each part, but mean that for the whole.
        del merged["additionalProperties"]
    if properties:
        merged["properties"] = properties
    return {**merged, "required": [name for part in parts for name in required_in(part)]}
