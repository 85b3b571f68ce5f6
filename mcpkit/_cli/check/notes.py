"""The notes of `check`: what some host changes on the way to the model, perhaps harmlessly."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from typing import Any

from mcpkit._base.json import JSON
from mcpkit._features.tools import Tool

#: What happens, and its remedy.
Note = tuple[str, str]

MAX_DESCRIPTION = 4096
_MAX_DESCRIPTION_IN_OLDER_VERSIONS = 2048
_MAX_EXACT_INTEGER = 2**53
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems")
_LOWER_BOUNDS = ("minimum", "minLength", "minItems")
_ID = re.compile(r"(?:\b|_)(?i:id)s?$|[a-z]I[dD]s?$")


def notes_on(tool: Tool) -> Iterator[Note]:
    """Yield the notes on a tool, at most one of each kind."""
    length = len(tool.definition.get("description", ""))
    if _MAX_DESCRIPTION_IN_OLDER_VERSIONS < length <= MAX_DESCRIPTION:
        cut = f"older Claude Code cuts a description at {_MAX_DESCRIPTION_IN_OLDER_VERSIONS:,}"
        yield f"{cut} characters, and this has {length:,}", "Put what matters most first."
    inputs, outputs = (
        [(path, part) for path, _, part in subschemas(schema, ("properties", "$defs"))]
        for schema in (tool.definition["inputSchema"], tool.definition.get("outputSchema"))
    )
    if paths := _joined(path for path, part in inputs if _has_unsaid_bound(part)):
        problem = f"Codex hides the bounds of {paths} from the model"
        yield problem, "Say them in the parameter's description."
    if paths := _joined(path for path, part in inputs if path and _is_open_by_default(part)):
        yield f"pydantic-ai admits only {{}} for {paths}", 'Add "additionalProperties": true.'
    if paths := _joined(path for path, part in inputs + outputs if _is_unbounded_id(path, part)):
        problem = f"hosts written in JavaScript round {paths} beyond 2**53"
        yield problem, "If an id can be that large, make it a string."
    if _gives_content_beside_structure(tool.signature.core):
        problem = "Claude Code and Codex show the model a Result's structured value, not its text"
        yield problem, "Put all that the model needs in both."


def _joined(paths: Iterator[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, paths)))


def subschemas(
    schema: Any, tables: tuple[str, ...], path: str = "", name: str | None = None
) -> Iterator[tuple[str, str | None, JSON]]:
    """Yield a schema and every schema inside it, each as (property path, name, schema).

    `tables` are the keywords to enter that map names to schemas, such as "properties". A schema
    that is reached in another way has no name.
    """
    # A schema that was written by hand may hold anything.
    schema = schema if isinstance(schema, dict) else {}
    yield path, name, schema
    for fields in map(schema.get, tables):
        for key, field in fields.items() if isinstance(fields, dict) else ():
            yield from subschemas(field, tables, f"{path}.{key}".removeprefix("."), key)
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        if isinstance(schema.get(keyword), list):
            inner += schema[keyword]
    for part in inner:
        # The description of a list or a union applies to its members too.
        if isinstance(part, dict):
            said = f"{schema.get('description', '')} {part.get('description', '')}"
            yield from subschemas({**part, "description": said}, tables, path)


def _has_unsaid_bound(schema: JSON) -> bool:
    bounds = [schema[key] for key in _UPPER_BOUNDS if key in schema]
    # A model assumes "not negative" and "not empty" by itself.
    bounds += [schema[key] for key in _LOWER_BOUNDS if schema.get(key, 0) not in (0, 1)]
    words = str(schema.get("description", ""))
    numbers = re.findall(r"\d+(?:\.\d+)?", f"{words} {re.sub('[,_]', '', words)}")
    said = set(map(float, numbers))
    return any(type(bound) in (int, float) and abs(bound) not in said for bound in bounds)


def _is_open_by_default(schema: JSON) -> bool:
    is_bare = not schema.get("properties") and "additionalProperties" not in schema
    return schema.get("type") == "object" and is_bare


def _is_unbounded_id(path: str, schema: JSON) -> bool:
    if schema.get("type") != "integer" or "enum" in schema or not _ID.search(path):
        return False
    maximum = schema.get("maximum")
    return not (isinstance(maximum, (int, float)) and maximum <= _MAX_EXACT_INTEGER)


def parse_function(function: Any) -> ast.AST:
    """Parse a function's source, or return an empty tree if the source cannot be read."""
    try:
        source = inspect.getsource(function)
        return ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    except (OSError, TypeError, SyntaxError):
        return ast.parse("")


def _gives_content_beside_structure(function: Any) -> bool:
    for call in ast.walk(parse_function(function)):
        if isinstance(call, ast.Call) and ast.unparse(call.func) in ("Result", "mcpkit.Result"):
            keywords = {keyword.arg for keyword in call.keywords}
            if "structured" in keywords and (call.args or "content" in keywords):
                return True
    return False
