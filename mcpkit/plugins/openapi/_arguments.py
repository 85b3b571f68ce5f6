"""An operation's parameters and its body's fields, as the arguments of one flat schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mcpkit.plugins.openapi._document import JSON, Unreadable, is_true
from mcpkit.plugins.openapi._names import words_in
from mcpkit.plugins.openapi._operations import Operation
from mcpkit.plugins.openapi._schemas import FILE, Schemas, shortened, size_of
from mcpkit.plugins.openapi._shapes import Use, branches_of, is_file, is_null, required_in, types_of
from mcpkit.plugins.openapi._swagger import FORM, MULTIPART

#: Codex strips the descriptions from a larger schema.
MAX_SCHEMA_BYTES = 5000
MAX_DEPTH = 8
#: The arguments' descriptions are cut to the first of these lengths that lets the schema fit.
_DESCRIPTION_LIMITS = (1000, 300, 120, 60)
_MAX_UNIONS_IN_A_BODY = 3
_PLACES = ("path", "query", "header", "cookie")
_DATA_PLACES = ("path", "field")
_OPEN_KEYWORDS = (
    *("additionalProperties", "unevaluatedProperties", "patternProperties"),
    *("dependentSchemas", "then", "else"),
)
_BINARY = {"type": "string", "format": "binary"}
_TEXT = {"type": "string"}
_OBJECT = {"type": "object"}
_FILE_HINT = 'A file is {"filename": ..., "text": ...}, or has "base64".'


def is_json(media_type: str) -> bool:
    return bool(re.match(r"[^;]*[/+]json\s*(;|$)", media_type, re.IGNORECASE))


@dataclass(eq=False)
class Argument:
    """One argument of a tool. Its `place` is a parameter's, a `field` of the body, or `body`."""

    place: str
    name: str
    schema: JSON
    use: Use
    description: Any
    is_required: bool
    #: The parameter's object in the document, which has its `style`, `explode` and the like.
    encoding: JSON = field(default_factory=dict)


class Arguments:
    """The arguments of one operation, by the names that the model uses.

    Those for which `is_fixed` is true are hidden from the model, and the server fills them in.
    """

    def __init__(
        self, operation: Operation, schemas: Schemas, is_fixed: Callable[[str, str], bool]
    ) -> None:
        self._schemas = schemas
        parameters, body = operation.inputs()
        self.needs_body = is_true(body.get("required"))
        #: The body's media types, and the one that is used unless a call needs multipart.
        self.content: JSON = body.get("content") or {}
        self.media_type = min(self.content or [""], key=_preference)
        self.multipart_type = next((kind for kind in self.content if MULTIPART in kind.lower()), "")
        #: Whether the body has fields beyond those that it names.
        self.is_open = False
        self.has_fields = False
        #: For each of the body's alternatives, the fields that only it requires.
        self._choices: list[list[str]] = []
        #: The fields that take files, and those that only multipart has.
        self.file_fields: set[str] = set()
        self.multipart_fields: set[str] = set()
        #: The fields that both the preferred body and the multipart one have.
        self.shared_fields: set[str] = set()
        #: Each field's schema without its null, if the body can be a form or multipart.
        self.form_schemas: dict[str, JSON] = {}
        #: Whether a field that is left out keeps its stored value.
        self.is_partial = operation.method == "PATCH"
        found = [self._of_parameter(p, operation.document.content_of(p)) for p in parameters]
        found += self._of_body(body) if self.media_type else []
        self.field_names = {argument.name for argument in found if argument.place == "field"}
        filled = [argument for argument in found if is_fixed(argument.place, argument.name)]
        # If a secret goes in the query's `key`, then a `key` in the path or the body is ordinary
        # data, and stays an argument.
        carried = {argument.name for argument in filled if argument.place not in _DATA_PLACES}
        filled = [a for a in filled if a.place not in _DATA_PLACES or a.name not in carried]
        self.fixed = [
            argument
            for argument in found
            if argument in filled or (operation.security and _is_token(argument))
        ]
        self.by_name = _named([argument for argument in found if argument not in self.fixed])

    def _of_parameter(self, parameter: JSON, content: JSON) -> Argument:
        if parameter["in"] not in _PLACES:
            raise Unreadable(f"a parameter cannot be in {parameter['in']!r}")
        media_type, holder = next(iter((content or {"": parameter}).items()))
        schema = self._schemas.flat(holder.get("schema") or _TEXT)
        return Argument(
            parameter["in"],
            str(parameter["name"]),
            schema,
            "text",
            parameter.get("description") or self._schemas.description_of(schema),
            is_true(parameter.get("required")),
            {"contentType": media_type} if media_type else parameter,
        )

    def _schema_of(self, media_type: str) -> JSON:
        return self._schemas.flat(self.content[media_type].get("schema"))

    def _of_body(self, body: JSON) -> list[Argument]:
        schema, kind = self._schema_of(self.media_type), self.media_type.lower()
        has_shape = not is_file(schema) and types_of(schema) != ["string"]
        if "*" in kind and ((has_shape and schema) or is_json(kind)):
            self.media_type = kind = "application/json"
        use: Use = "json" if is_json(kind) else "multipart" if MULTIPART in kind else "text"
        description = body.get("description") or self._schemas.description_of(schema)
        if use == "text" and not kind.startswith(FORM):
            is_text = re.match(r"text/|.*(xml|yaml|json|graphql|sql)", kind)
            if is_text or (types_of(schema) == ["string"] and not is_file(schema)):
                description = f"{description or ''} Give it as {self.media_type}.".strip()
                return [Argument("body", "body", _TEXT, use, description, self.needs_body)]
            return [Argument("body", "body", _BINARY, "multipart", description, self.needs_body)]
        fields, required = self._fields_of(schema, use, set())
        if self.multipart_type and self._add_files(fields or {}, required, use) and not fields:
            self.media_type = self.multipart_type
            return self._of_body(body)
        if not fields and use == "multipart":
            description = f"{description or ''} Its parts by name. {_FILE_HINT}".strip()
            return [Argument("body", "body", _OBJECT, use, description, self.needs_body)]
        if not fields and (schema.get("additionalProperties") is not False or fields is None):
            whole = schema if use == "json" or fields is None else {"type": "object", **schema}
            return [Argument("body", "body", whole, use, description, self.needs_body)]
        self.has_fields = True
        for branch in map(self._schemas.flat, branches_of(schema)):
            self._choices.append([name for name in required_in(branch) if name not in required])
        self.is_open = self._has_unlisted_fields(schema, fields or {})
        found = []
        for name, member in (fields or {}).items():
            text = self._schemas.description_of(member)
            if name in required and not self.needs_body:
                text = f"Required if any field of the body is given. {text}"
            if self.multipart_type or use != "json":
                self.form_schemas[name] = self._schemas.convert(member, 0, "text").schema
            how: Use = use
            if name in self.file_fields:
                how = "either" if use == "json" else "multipart"
                if _admits(self._schemas.convert(member, 0, how).schema, {}):
                    text = f"{text} {_FILE_HINT}"
            is_required = name in required and self.needs_body
            found.append(Argument("field", name, member, how, text, is_required))
        return found

    def _add_files(self, fields: JSON, required: set[str], use: Use) -> bool:
        """Add the multipart body's fields to `fields` if any takes files, and tell if one does."""
        parts, needed = self._fields_of(self._schema_of(self.multipart_type), "multipart", set())
        encodings = self.content[self.multipart_type].get("encoding") or {}
        for name, part in (parts or {}).items():
            converted = self._schemas.convert(part, 0, "multipart").schema
            declared = str((encodings.get(name) or {}).get("contentType", ""))
            # An untyped part is a file, unless the JSON body has it too or it is declared as JSON.
            is_raw = not is_json(declared) if declared else use != "json" or name not in fields
            if _admits(converted, FILE) or (is_raw and _admits(converted, {})):
                self.file_fields.add(name)
        if parts and self.file_fields and use != "multipart":
            self.multipart_fields = parts.keys() - fields.keys()
            self.shared_fields = parts.keys() & fields.keys()
            required &= needed
            for name, part in parts.items():
                if fields.setdefault(name, part) != part and name in self.file_fields:
                    fields[name] = {"anyOf": [part, fields[name]]}
        return bool(self.file_fields)

    def _fields_of(
        self, schema: JSON, use: Use, around: set[int]
    ) -> tuple[dict[str, JSON] | None, set[str]]:
        """Collect the fields of a schema and its alternatives, and the names that all require.

        The fields are None if the body may be something other than an object, such as a list.
        """
        fields, listed = self._schemas.fields_of(schema, use)
        if types_of(schema) not in ([], ["object"]):
            return None, set()
        # A subtype inherits its parent's list of alternatives, so each list is followed only once.
        branches = branches_of(schema)
        is_new = id(branches) not in around and len(around) < _MAX_UNIONS_IN_A_BODY
        inner = [
            self._fields_of(branch, use, around | {id(branches)})
            for branch in map(self._schemas.flat, branches if is_new else ())
            if not is_null(branch)
        ]
        if not fields and not all(theirs for theirs, _ in inner):
            return None, set()
        choices: dict[str, list[JSON]] = {}
        for theirs, _ in inner:
            for name, member in (theirs or {}).items():
                choices.setdefault(name, []).append(member)
        for name, members in choices.items():
            fields.setdefault(name, members[0] if len(members) == 1 else {"anyOf": members})
        in_all = set.intersection(*(names for _, names in inner)) if inner else set()
        return fields, in_all.union(listed)

    def _has_unlisted_fields(self, schema: JSON, fields: JSON) -> bool:
        """Tell whether the document hints at more fields. If not, an unknown name is refused."""
        if "discriminator" in schema and not branches_of(schema):
            return True  # its subtypes add fields of their own
        for shape in (schema, *map(self._schemas.flat, branches_of(schema))):
            if any(shape.get(keyword, False) is not False for keyword in _OPEN_KEYWORDS):
                return True
            listed = {*fields, *(shape.get("properties") or ()), *(schema.get("properties") or ())}
            if not listed.issuperset(required_in(shape)):
                return True
        return False

    def choice_in_words(self) -> str:
        """Describe the body's alternatives in words, since hosts refuse a `oneOf` at the root."""
        names = {a.name: name for name, a in self.by_name.items() if a.place == "field"}
        sets = {" and ".join(names.get(n, n) for n in choice): 0 for choice in self._choices}
        return f"The body needs one of these: {'; '.join(sets)}." * (len(sets) > 1 and all(sets))

    def schema(self) -> JSON:
        """Write the input schema, with each argument nested as deep as the size limit allows."""
        converted = {n: self._schemas.convert(a.schema, 0, a.use) for n, a in self.by_name.items()}
        required = [name for name, argument in self.by_name.items() if argument.is_required]
        frame: JSON = {"type": "object", "properties": dict.fromkeys(converted, 0)}
        frame |= {"required": required} if required else {}
        frame |= {"additionalProperties": self.is_open}
        bare = MAX_SCHEMA_BYTES - size_of(frame) - sum(c.size - 1 for c in converted.values())
        # If there are nested fields to show, descriptions must leave them a third of the room.
        kept_free = bare // 3 if any(c.is_cut for c in converted.values()) else 0
        for limit in _DESCRIPTION_LIMITS:
            texts = {n: _described(n, a, limit) for n, a in self.by_name.items()}
            room = bare - size_of([{"description": text} for text in texts.values() if text])
            if room >= max(kept_free, 0):
                break
        for depth in range(1, MAX_DEPTH + 1):
            deeper = {
                name: self._schemas.convert(argument.schema, depth, argument.use)
                for name, argument in self.by_name.items()
                if converted[name].is_cut
            }
            growth = {name: deeper[name].size - converted[name].size for name in deeper}
            for name in sorted(deeper, key=lambda name: (name not in required, growth[name])):
                if growth[name] <= max(room, 0):
                    room, converted[name] = room - growth[name], deeper[name]
                else:
                    converted[name] = converted[name].as_final()
        properties = {
            name: {**found.schema, "description": texts[name]} if texts[name] else found.schema
            for name, found in converted.items()
        }
        return {**frame, "properties": properties}


def _described(name: str, argument: Argument, limit: int) -> str:
    """Describe an argument, adding the API's name if renaming lost meaning, as for `sent<`."""
    text = shortened(argument.description, limit)
    if all(word in name for word in re.findall(r"[^\W_]+|[<>=!~]", argument.name)):
        return text
    return f"The API calls it {argument.name}. {text}".strip()


def _is_token(argument: Argument) -> bool:
    """Tell whether a parameter repeats the security scheme's credential, as Slack's do."""
    is_named_so = argument.name in ("token", "access_token") and argument.place != "path"
    return is_named_so and str(argument.description).lower().startswith("authentication token")


def _admits(schema: JSON, wanted: JSON) -> bool:
    inner = [schema["items"]] if "items" in schema else schema.get("anyOf", ())
    return schema == wanted or any(_admits(each, wanted) for each in inner)


def _preference(media_type: str) -> int:
    kind = media_type.lower()
    wanted = [kind.startswith("application/json"), is_json(kind), FORM in kind, MULTIPART in kind]
    return [*wanted, True].index(True)


def _named(arguments: list[Argument]) -> dict[str, Argument]:
    """Give each argument a name that hosts accept. A repeated name gets its place as a prefix."""
    wanted = [
        "_".join(words_in(argument.name, "_.-"))[:50].strip("_") or "value"
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", argument.name)
        else argument.name
        for argument in arguments
    ]
    owners: dict[str, Argument] = {}
    # An argument whose name needed no change has the first claim to that name.
    for name, argument in sorted(
        zip(wanted, arguments, strict=True), key=lambda p: p[0] != p[1].name
    ):
        owners.setdefault(name, argument)
    named = {}
    for name, argument in zip(wanted, arguments, strict=True):
        stem, number = f"{argument.place.replace('field', 'body')}_{name[:50]}", 1
        while owners.setdefault(name, argument) is not argument:
            name, number = f"{stem}_{number}" if number > 1 else stem, number + 1
        named[name] = argument
    return named
