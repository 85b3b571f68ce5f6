"""A function's parameters: their schema, and reading arguments as its framework did."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, WithJsonSchema, create_model
from pydantic.json_schema import GenerateJsonSchema

from mcpkit.plugins.compat._context import Context
from mcpkit.plugins.compat._framework import Framework
from mcpkit.plugins.compat._refusals import refuse_leftover
from mcpkit.plugins.compat._types import JSON


class Untitled(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _WithoutRefusedNulls(Untitled):
    """Leaves out the default of `name: str = None`, as a client that sent null would be refused."""

    def default_schema(self, schema: Any) -> JSON:
        field = super().default_schema(schema)
        types = [branch.get("type", "null") for branch in field.get("anyOf", [field])]
        if field.get("default", ...) is None and "null" not in types:
            del field["default"]
        return field


def branches(hint: Any) -> list[Any]:
    """List the members of a union, with `Annotated` removed."""
    if get_origin(hint) is Annotated:
        return branches(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [leaf for branch in get_args(hint) for leaf in branches(branch)]
    return [hint]


def is_a(hint: Any, classes: Any) -> bool:
    return isinstance(hint, type) and not get_origin(hint) and issubclass(hint, classes)


class Parameters:
    """A function's parameters, read as pydantic reads a call: an unknown argument is refused.

    The parameters in `hidden` are not offered to clients.
    """

    schema: JSON

    def __init__(
        self, function: Callable[..., Any], framework: Framework, hidden: Collection[str] = ()
    ) -> None:
        signature = inspect.signature(function, eval_str=True)
        self.returns = signature.return_annotation
        refuse_leftover(self.returns)
        self.context_names, self.given = [], {}
        for name, parameter in signature.parameters.items():
            refuse_leftover(parameter.annotation)
            if any(is_a(hint, Context) for hint in branches(parameter.annotation)):
                Context._check_use(function, name)
                self.context_names.append(name)
            elif name not in hidden:
                self.given[name] = parameter
        self._framework = framework
        self._build(getattr(function, "__name__", type(function).__name__))

    def _build(self, name: str) -> None:
        def collect(**arguments: Any) -> JSON:
            return arguments

        given = list(self.given.values())
        collect.__name__ = collect.__qualname__ = name
        collect.__signature__ = inspect.Signature(given)  # type: ignore[attr-defined]
        collect.__annotations__ = {p.name: p.annotation for p in given if p.annotation != p.empty}
        self._adapter: TypeAdapter[JSON] = TypeAdapter(collect)  # type: ignore[arg-type]
        generator = _WithoutRefusedNulls if self._framework.is_fastmcp(4) else Untitled
        self.schema = self._adapter.json_schema(schema_generator=generator)
        # FastMCP 2 refused unknown arguments, but its schema did not say so.
        if not self._framework.is_fastmcp(3):
            self.schema.pop("additionalProperties", None)

    def load(self, arguments: JSON) -> JSON:
        return self._adapter.validate_python(arguments)


class SdkParameters(Parameters):
    """A tool's parameters as the SDK reads them: it drops unknown ones, and parses JSON strings."""

    def _build(self, name: str) -> None:
        fields: JSON = {}
        self._names = {}
        for parameter in self.given.values():
            hint, key = parameter.annotation, parameter.name
            if hint is Parameter.empty:
                hint = Annotated[Any, WithJsonSchema({"type": "string"})]
            if callable(getattr(BaseModel, key, None)):  # such as `schema` or `json`
                hint, key = Annotated[hint, Field(alias=key)], f"field_{key}"
            fields[key] = (hint, ... if parameter.default is Parameter.empty else parameter.default)
            self._names[key] = parameter.name
        is_sdk_1 = self._framework.is_sdk_1
        config = ConfigDict(arbitrary_types_allowed=True, hide_input_in_errors=not is_sdk_1)
        self._model = create_model(f"{name}Arguments", __config__=config, **fields)
        generator = GenerateJsonSchema if is_sdk_1 else Untitled
        self.schema = self._model.model_json_schema(schema_generator=generator)
        if not is_sdk_1:
            del self.schema["title"]
        self._not_text = {
            field.alias or key
            for key, field in self._model.model_fields.items()
            if not self._is_text(field.annotation)
        }

    def _is_text(self, hint: Any) -> bool:
        if self._framework.is_sdk_1:
            return hint is str
        hints = branches(hint)
        return str in hints and all(each in (str, int, float, bool, NoneType) for each in hints)

    def load(self, arguments: JSON) -> JSON:
        opened = dict(arguments)
        for key in self._not_text & arguments.keys():
            with suppress(TypeError, ValueError):
                if not isinstance(value := json.loads(arguments[key]), (str, int, float)):
                    opened[key] = value
        model = self._model.model_validate(opened)
        return {name: getattr(model, key) for key, name in self._names.items()}


def inlined(schema: JSON) -> JSON:
    """Replace each reference in a schema with its definition, unless some type contains itself."""

    def inline(part: Any, above: tuple[str, ...]) -> Any:
        if isinstance(part, list):
            return [inline(item, above) for item in part]
        if not isinstance(part, dict):
            return part
        if isinstance(pointer := part.get("$ref"), str):
            if pointer in above:
                raise RecursionError
            target = inline(schema["$defs"][pointer.rpartition("/")[2]], (*above, pointer))
            part = {**target, **part}
            return {key: value for key, value in part.items() if key not in ("$ref", "title")}
        return {k: inline(v, above) for k, v in part.items() if not _needs_definitions(k, v)}

    try:
        return dict(inline(schema, ())) if "$defs" in schema else schema
    except (RecursionError, KeyError):
        return schema


def _needs_definitions(keyword: str, value: Any) -> bool:
    return keyword == "$defs" or (keyword == "discriminator" and "propertyName" in value)
