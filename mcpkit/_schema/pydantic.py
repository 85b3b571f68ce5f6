"""The codec that hands a type to the user's own pydantic. Imported only once a hint needs it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args

import pydantic
from pydantic_core import PydanticOmit, PydanticSerializationError

from mcpkit._base.errors import DefinitionError, LeftOut, UnresolvedName
from mcpkit._base.json import encode
from mcpkit._schema.codec import Codec, ConversionState, Wrapper
from mcpkit._schema.containers import as_mapping
from mcpkit._schema.foreign import as_items
from mcpkit._schema.from_schema import CodecBuilder, SchemaReader
from mcpkit._schema.hints import Scope, is_union
from mcpkit._schema.libraries import for_a_view, is_orm_model, validate_rows
from mcpkit._schema.metadata import (
    UNENFORCED,
    Confinement,
    Field,
    Secret,
    holds_secret,
    refuse_injection,
    refuse_misplaced_default,
    unconfined_branch,
)
from mcpkit._schema.problems import MAX_PROBLEMS, Invalid, Problem, mismatch, rejected
from mcpkit._schema.pydantic_dump import Dumper, nodes_of, with_gaps_as_none
from mcpkit._schema.pydantic_names import SchemaBySettings, SchemaWithNames

_SEES_RAW_INPUT = ("function-before", "function-wrap", "function-plain")


def pydantic_codec(
    compiler: CodecBuilder,
    hint: Any,
    scope: Scope,
    markers: Sequence[Any] = (),
    nullable: bool = False,
) -> Codec:
    compiler.has_keywords = True
    target = hint | None if nullable else hint
    with _as_definition_error():
        if getattr(hint, "__pydantic_complete__", True) is False and hasattr(hint, "model_rebuild"):
            hint.model_rebuild()
        adapter = pydantic.TypeAdapter(Annotated[(target, *markers)] if markers else target)
        if not getattr(adapter, "pydantic_complete", True):  # pydantic searched only this frame
            adapter.rebuild(_types_namespace={**scope.module, **scope.names})
        dumper = Dumper(adapter.core_schema, adapter.serializer)
    # Before the JSON Schema, in which older pydantic trips over a marker that is a default.
    nodes = list(nodes_of(adapter.core_schema))
    for node in nodes:
        if node.get("type") == "default" and isinstance(node.get("default"), Field):
            raise _skipped("Field")
        if compiler.output:
            continue
        _refuse_what_guards_nothing(node)
        if node.get("function") is Secret:
            compiler.check_secret(is_field=any(each.get("fields") for each in nodes))
        if isinstance(owner := getattr(node.get("function"), "__self__", None), Confinement):
            compiler.confinements.append(owner)
    with _as_definition_error():
        schema = adapter.json_schema(
            mode="serialization" if compiler.output else "validation",
            schema_generator=SchemaBySettings if dumper.each_decides else SchemaWithNames,
        )
    for node in _nodes_in(schema):
        if "default" in node and holds_secret(node["default"]):
            del node["default"]
    compiler.has_records = True
    shape = SchemaReader(compiler, schema, from_pydantic=True).read(schema)
    return _Pydantic(shape, adapter, nodes, dumper, hint, compiler.anything)


@contextmanager
def _as_definition_error() -> Iterator[None]:
    """Turn what pydantic raises about a type into mcpkit's own error."""
    try:
        yield
    except PydanticOmit:
        raise LeftOut("it is left out of the schema, so it needs a default") from None
    except RecursionError:
        raise
    except Exception as error:
        waits = isinstance(error, NameError) or "not fully defined" in str(error)
        reason = str(error).partition("\n")[0]
        raise (UnresolvedName if waits else DefinitionError)(f"pydantic says: {reason}") from None


def _refuse_what_guards_nothing(node: dict[str, Any]) -> None:
    for field in getattr(node.get("cls"), "__pydantic_fields__", {}).values():
        refuse_injection(field.metadata)
        _refuse_unconfined_default(field, node["cls"])
        branches = get_args(field.annotation) if is_union(field.annotation) else ()
        is_confined = any(isinstance(m, Confinement) for b in branches for m in get_args(b))
        if is_confined and any(branch in (str, Path, Any) for branch in branches):
            raise unconfined_branch()
    if node.get("type") == "default":
        refuse_misplaced_default(node.get("default"))
    if isinstance(metadata := node.get("metadata"), dict) and UNENFORCED in metadata:
        raise _skipped(f"Field({metadata[UNENFORCED]})")


def _skipped(field: str) -> DefinitionError:
    return DefinitionError(f"pydantic would skip mcpkit's {field}; here, use pydantic's own Field")


def _refuse_unconfined_default(field: Any, model: Any) -> None:
    is_one = any(isinstance(marker, Confinement) for marker in field.metadata)
    is_checked = field.validate_default or getattr(model, "model_config", {}).get(
        "validate_default"
    )
    is_confined = is_one or ".Within object" in repr(field.annotation)
    if not is_confined or field.is_required() or is_checked:
        return
    if is_one if field.default_factory else field.default:
        raise DefinitionError("for Within to hold for a model's default, set validate_default=True")


def _nodes_in(schema: Any) -> Iterator[dict[str, Any]]:
    """Yield a JSON Schema and each schema inside it."""
    if isinstance(schema, dict):
        yield schema
        for keyword, value in list(schema.items()):
            is_table = keyword in ("properties", "$defs", "patternProperties")
            for inner in value.values() if is_table else value if type(value) is list else [value]:
                yield from _nodes_in(inner) if keyword != "default" else ()


class _Pydantic(Wrapper):
    """A codec that repairs and checks a value by pydantic's schema, before pydantic validates."""

    def __init__(
        self,
        shape: Codec,
        adapter: pydantic.TypeAdapter[Any],
        nodes: list[dict[str, Any]],
        dumper: Dumper,
        hint: Any,
        anything: Codec,
    ) -> None:
        super().__init__(shape)
        self._anything, self._dumper = anything, dumper
        self.adapter, self.cls = adapter, hint
        self.hashable = getattr(hint, "__hash__", None) is not None
        self.takes_other_forms = any(map(_is_early_validator, nodes))
        self._has_decimals = any(node.get("type") == "decimal" for node in nodes)

    def load(self, value: Any, state: ConversionState) -> Any:
        refusal = None
        try:
            value = self.inner.load(value, state)
        except Invalid as invalid:
            if not self.takes_other_forms or any(p.kind == "unknown" for p in invalid.problems):
                raise
            refusal = invalid
        if self._has_decimals:
            state.refuse_rounded(value)
        try:
            loaded = self.adapter.validate_json(encode(value))  # so that strict models take dates
            validate_rows(loaded)
            return loaded
        except pydantic.ValidationError as error:
            raise refusal or _invalid(error) from None
        except ValueError:
            raise mismatch("finite numbers", value) from None

    def dump(self, value: Any, state: ConversionState) -> Any:
        fallback = partial(self._anything.dump, state=state)
        value = as_items(value) if list in self.kinds else as_mapping(value)
        if (
            isinstance(value, dict)
            and isinstance(self.cls, type)
            and not issubclass(self.cls, dict)
        ):
            value = dict(value)  # pydantic would dump a dict subclass's attributes, and it has none
        try:
            # The hint picks its fields.
            if is_orm_model(type(value)) and type(value) is not self.cls:
                value = self.adapter.validate_python(for_a_view(value), from_attributes=True)
            try:
                dumped = self._dumper.dump(value, fallback, warnings="error")
            except (TypeError, PydanticSerializationError, Invalid):
                # The value may be a dict in place of the model, or hold an unvalidated default.
                plain = with_gaps_as_none(for_a_view(value))
                value = self.adapter.validate_python(
                    plain, from_attributes=type(value) is dict or None
                )
                dumped = self._dumper.dump(value, fallback, warnings=False)
        except pydantic.ValidationError as error:
            raise _invalid(error) from None
        except PydanticSerializationError as error:
            raise rejected(f"pydantic says: {error}", value) from None
        return self.inner.dump(dumped, state)


def _invalid(error: pydantic.ValidationError) -> Invalid:
    return Invalid(
        *(
            Problem("rejected", fault["msg"], fault["input"], path=fault["loc"])
            for fault in error.errors(include_url=False)[: MAX_PROBLEMS + 1]
        )
    )


def _is_early_validator(node: dict[str, Any]) -> bool:
    """Tell whether a user's validator sees raw input, and so may accept more than the schema."""
    if node.get("type") in _SEES_RAW_INPUT and isinstance(node.get("function"), dict):
        module = getattr(node["function"]["function"], "__module__", None) or ""
        return not module.startswith("pydantic")
    return False
