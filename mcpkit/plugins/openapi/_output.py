"""Optional output schemas. They hold only types, since real responses often break the rest."""

import json
import math
from contextlib import suppress
from typing import Any

from mcpkit.plugins.openapi._arguments import MAX_DEPTH, MAX_SCHEMA_BYTES
from mcpkit.plugins.openapi._document import JSON
from mcpkit.plugins.openapi._schemas import NULL, Schemas

_CLASSES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}


class Output:
    """A tool's output schema, and structured content that always fits it."""

    def __init__(self, schemas: Schemas, described: Any) -> None:
        best = schemas.convert(described, 0, "result")
        for depth in range(1, MAX_DEPTH + 1):
            if (deeper := schemas.convert(described, depth, "result")).size > MAX_SCHEMA_BYTES:
                break
            best = deeper
        first, *others = best.schema.get("anyOf", [best.schema])
        self._is_wrapped = "properties" not in first or others != [NULL]
        properties = {"result": best.schema} if self._is_wrapped else first["properties"]
        self.schema = {"type": "object", "properties": properties}

    def structured(self, text: str, notes: str) -> JSON:
        """Make structured content of a response. A mismatch is no error, as the API has acted."""
        value: Any = text
        with suppress(ValueError, RecursionError):
            value = json.loads(text, parse_constant=str, parse_float=_finite)
        fitted = {"result": value} if self._is_wrapped else value
        if not _fits(fitted, self.schema):
            fitted = {"_unexpected": value}
        # The headers' notes go here too, since some hosts show the model only structured content.
        return {**fitted, "_headers": notes} if notes else dict(fitted)


def _finite(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _fits(value: Any, schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf"}:
        return True
    if "anyOf" in schema:
        return any(_fits(value, option) for option in schema["anyOf"])
    if type(value) not in _CLASSES[schema["type"]]:
        return False
    if isinstance(value, dict):
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        return all(_fits(member, properties.get(key, others)) for key, member in value.items())
    return not isinstance(value, list) or all(_fits(item, schema["items"]) for item in value)
