"""Turning a tool's value into its result, in the shape that its framework gave it."""

from __future__ import annotations

import json
from base64 import b64encode
from collections import abc
from contextlib import suppress
from inspect import Parameter
from types import GenericAlias, NoneType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json, to_jsonable_python
from typing_extensions import is_typeddict

from mcpkit.plugins.compat._arguments import Untitled, branches, inlined, is_a
from mcpkit.plugins.compat._framework import Framework
from mcpkit.plugins.compat._types import (
    JSON,
    Block,
    CallToolResult,
    Model,
    TextContent,
    on_the_wire,
)
from mcpkit.plugins.compat._values import Media, ToolResult

WRAPS = "x-fastmcp-wrap-result"
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)
_SCALARS = (str, int, float, bool, bytes, NoneType)


def as_text(value: Any, framework: Framework) -> str:
    if isinstance(value, str):
        return value
    if framework.is_sdk and framework.version < (1, 7):
        return json.dumps(to_jsonable_python(value, fallback=str))
    is_indented = framework.is_sdk_1 or not framework.has_structured_output
    options: JSON = {"indent": 2 if is_indented else None, "by_alias": _by_alias(framework)}
    # FastMCP 4 writes null for infinity and NaN, and the others write their names.
    dump: Any = _ANYTHING.dump_json if framework.is_fastmcp(4) else to_json
    return str(dump(value, fallback=str, **options).decode())


def _by_alias(framework: Framework) -> bool | None:
    """Return pydantic's `by_alias` for a framework. FastMCP 4 leaves the choice to each model."""
    return None if framework.is_fastmcp(4) else True


class _AsEachModelDumps(Untitled):
    """Names a model's fields by their aliases only if the model is dumped by alias."""

    def model_schema(self, schema: Any) -> JSON:
        outer, self.by_alias = self.by_alias, schema["config"].get("serialize_by_alias", False)
        try:
            return super().model_schema(schema)
        finally:
            self.by_alias = outer


class _WithSdk1Types(GenerateJsonSchema):
    """Writes SDK 1's schemas, where a block's `type` had no default and a `uri` was checked."""

    def model_schema(self, schema: Any) -> JSON:
        described = super().model_schema(schema)
        fields = described["properties"] if issubclass(schema["cls"], Model) else {}
        if fields.get("type", {}).pop("default", None):
            described["required"] = [n for n in fields if n in ("type", *described["required"])]
        fields.get("uri", {}).update(format="uri", minLength=1)
        return described


def _block(value: Any, framework: Framework) -> Any:
    if isinstance(value, Media):
        value = value._as_block()
    elif not isinstance(value, Block):
        value = TextContent(text=as_text(value, framework))
    return on_the_wire(value, framework)


def _mentions(hint: Any, classes: Any) -> bool:
    return is_a(hint, classes) or any(_mentions(part, classes) for part in get_args(hint))


def _with_object_at_root(schema: JSON) -> JSON:
    """Replace a `$ref` at the root, which a recursive type has, with its definition."""
    if "$ref" not in schema:
        return schema
    return {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}


class SdkResults:
    """Results as the SDK makes them: a block for each item of a list, checked against the hint."""

    schema: JSON | None = None

    def __init__(self, hint: Any, framework: Framework, structured: bool | None) -> None:
        self._framework = framework
        if get_origin(hint) is Annotated and is_a(get_args(hint)[0], CallToolResult):
            hint = get_args(hint)[1]
        if structured is False or hint is Parameter.empty or not framework.has_structured_output:
            return
        if not (framework.is_sdk_1 or structured) and _mentions(hint, (Block, Media)):
            return
        with suppress(PydanticUserError, NameError):
            model, self._is_wrapped = self._model_of(hint, bool(structured))
            if model is not None:
                self._adapter: TypeAdapter[Any] = TypeAdapter(model)
                generator = _WithSdk1Types if framework.is_sdk_1 else Untitled
                schema = self._adapter.json_schema(schema_generator=generator)
                self.schema = _with_object_at_root(schema)

    def _model_of(self, hint: Any, is_forced: bool) -> tuple[Any, bool]:
        """Return the structured content's type, and whether it wraps the value as `result`."""
        bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
        self._leaves_out_unset = is_typeddict(bare)
        if get_origin(bare) is dict and get_args(bare)[:1] == (str,):
            # SDK 1 treated `dict[str, T]` as an object, but not `Dict[str, T]`.
            if isinstance(bare, GenericAlias) or not self._framework.is_sdk_1:
                return bare, False
        elif is_a(bare, BaseModel) or (is_forced and bare is dict):
            return None if is_a(bare, CallToolResult) else bare, False
        elif is_a(bare, object) and bare not in _SCALARS and not (is_forced and bare is list):
            optional = getattr(bare, "__optional_keys__", ())
            fields: JSON = {
                name: (field, None if name in optional else _default(bare, name))
                for name, field in get_type_hints(bare).items()
                if name[0] != "_"
            }
            config = ConfigDict(from_attributes=True)
            return create_model(
                bare.__name__, __config__=config, **fields
            ) if fields else None, False
        return create_model("Output", result=(hint, ...)), True

    def render(self, value: Any) -> JSON:
        if isinstance(value, CallToolResult):
            return dict(on_the_wire(value, self._framework))
        result: JSON = {"content": self._blocks(value), "isError": False}
        if self.schema is not None:
            if isinstance(value, (list, tuple)) and not value and not self._framework.is_sdk_1:
                result["content"] = self._blocks("[]")
            checked = self._adapter.validate_python(
                {"result": value} if self._is_wrapped else value
            )
            options: JSON = {"by_alias": True, "exclude_unset": self._leaves_out_unset}
            result["structuredContent"] = json.loads(self._adapter.dump_json(checked, **options))
        return result

    def _blocks(self, value: Any) -> list[Any]:
        if isinstance(value, (list, tuple)):
            return [block for item in value for block in self._blocks(item)]
        return [] if value is None else [_block(value, self._framework)]


class FastMcpResults:
    """Results as FastMCP makes them: one block for a list, and any object structured as well."""

    schema: JSON | None = None

    def __init__(self, hint: Any, framework: Framework, schema: Any) -> None:
        """Set the output schema. `schema` is the author's, None for none, or `...` to infer it."""
        self._framework = framework
        self._adapter = _ANYTHING
        if schema is not ...:
            self.schema = schema or None
        elif framework.has_structured_output and self._promises_a_value(hint):
            with suppress(PydanticUserError):
                adapter: TypeAdapter[Any] = TypeAdapter(hint)
                generator = Untitled if _by_alias(framework) else _AsEachModelDumps
                schema = adapter.json_schema(mode="serialization", schema_generator=generator)
                schema = _with_object_at_root(schema)
                if schema.get("type") != "object":
                    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
                    wrapper = {"properties": {"result": schema}, "required": ["result"]}
                    schema = {"type": "object", **wrapper, **definitions, WRAPS: True}
                schema.pop("title", None)
                self.schema = inlined(schema)
                self._adapter = adapter if framework.is_fastmcp(4) else _ANYTHING

    def _promises_a_value(self, hint: Any) -> bool:
        if hint in (Parameter.empty, None, Any) or (
            hint is NoneType and self._framework.is_fastmcp(4)
        ):
            return False
        if self._framework.is_fastmcp(4) and len(branches(hint)) == 1:
            bare = branches(hint)[0]
            is_sequence = (get_origin(bare) or bare) in (list, tuple, set, abc.Sequence)
            if is_sequence and all(item in (Any, ...) for item in get_args(bare)):
                return False
        opaque: tuple[type, ...] = (Block, Media, ToolResult)
        opaque += (CallToolResult,) if self._framework.is_fastmcp(4) else ()
        return not _mentions(hint, (*opaque, bytes) if self._framework.is_fastmcp(3) else opaque)

    def render(self, value: Any) -> JSON:
        if isinstance(value, CallToolResult) and self._framework.is_fastmcp(4):
            return dict(on_the_wire(value, self._framework))
        if isinstance(value, ToolResult):
            result: JSON = {"content": self._blocks(value.content), "isError": value.is_error}
            if value.structured_content is not None:
                result["structuredContent"] = self._as_json(value.structured_content, _ANYTHING)
            return result | ({"_meta": to_jsonable_python(value.meta)} if value.meta else {})
        result = {"content": self._blocks(value), "isError": False}
        is_content = _holds_blocks(value) or isinstance(value, (Block, Media, bytes))
        if not self._framework.has_structured_output or (is_content and self.schema is None):
            return result
        try:
            structured = self._as_json(value, self._adapter)
        except ValueError:
            if self.schema is not None:
                raise
            return result
        if self._framework.is_fastmcp(4) and not is_content:
            result["content"] = self._blocks(structured)
        if self.schema is not None and self.schema.get(WRAPS):
            result["structuredContent"] = {"result": structured}
            if self._framework.is_fastmcp(3):
                result["_meta"] = {"fastmcp": {"wrap_result": True}}
        elif isinstance(structured, dict):
            result["structuredContent"] = structured
        elif self.schema is not None:
            raise TypeError("the output schema is of an object, and the tool returned none")
        return result

    def _as_json(self, value: Any, adapter: TypeAdapter[Any]) -> Any:
        by_alias = _by_alias(self._framework)
        return json.loads(adapter.dump_json(value, by_alias=by_alias, warnings=False))

    def _blocks(self, value: Any) -> list[Any]:
        if isinstance(value, bytes):
            try:
                value = value.decode()
            except UnicodeDecodeError:
                value = b64encode(value).decode()
        if value is None or (isinstance(value, (list, tuple)) and not value):
            return []
        return [
            _block(item, self._framework) for item in (value if _holds_blocks(value) else [value])
        ]


def _holds_blocks(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and any(isinstance(v, (Block, Media)) for v in value)


def _default(cls: type, name: str) -> Any:
    return ... if is_typeddict(cls) else getattr(cls, name, ...)
