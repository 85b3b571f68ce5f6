"""Elicitation forms: the schema that asks a user for a value of a type, and reading the answer."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, without_none
from mcpkit._schema.codec import MISSING, Codec, ConversionState
from mcpkit._schema.compiler import Compiler, SchemaConfig
from mcpkit._schema.hints import Scope
from mcpkit._schema.records import Record
from mcpkit._schema.unions import without_null

_FORM_FORMATS = ("email", "uri", "date", "date-time")


def form(text: str, wanted: Any, config: SchemaConfig) -> tuple[JSON, Callable[[JSON], Any]]:
    """Give the params of the question, and the function that reads an accepted answer."""
    compiler = Compiler(config, titles=True)
    is_single = False
    codec: Codec
    if isinstance(wanted, Mapping):
        from mcpkit._schema.from_schema import SchemaReader

        schema = {"type": "object", "properties": {}, **wanted}
        codec = SchemaReader(compiler, schema).read(schema)
    else:
        if isinstance(wanted, (list, tuple)):
            wanted = Literal[tuple(wanted)]
        scope = Scope(vars(sys.modules["__main__"]), {})
        codec = compiler.compile(wanted, scope)
        if is_single := "properties" not in codec.schema:
            codec = Record([compiler.member("value", wanted, scope, MISSING, True, None)])
        fields = {key: _form_field(key, s) for key, s in codec.schema["properties"].items()}
        schema = without_none(
            type="object", properties=fields, required=codec.schema.get("required")
        )

    def read(answer: JSON) -> Any:
        content = answer.get("content") or {}
        if isinstance(content, dict):
            content = {key: item for key, item in content.items() if key in schema["properties"]}
        loaded = codec.load(content, ConversionState())
        return loaded.get("value") if is_single else loaded

    return {"message": text, "requestedSchema": schema}, read


def _form_field(key: str, schema: JSON) -> JSON:
    field = dict(without_null(schema))
    is_choices = field.get("items", {}).get("type") == "string" and "enum" in field["items"]
    if field.get("type") not in ("string", "integer", "number", "boolean") and not is_choices:
        raise DefinitionError(
            f"a form cannot ask for {key!r}; use a string, a number, a boolean, "
            "a choice of strings or a list of such choices"
        )
    if field.get("format") not in _FORM_FORMATS:
        field.pop("format", None)
    return field
