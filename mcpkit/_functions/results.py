"""Return values: a tool's output schema and result, and filtering a value by its return hint."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, get_args, get_origin

from mcpkit._base.errors import DefinitionError, UnresolvedName
from mcpkit._base.json import JSON, encode_readable
from mcpkit._functions.content import Result, as_list, block_of
from mcpkit._functions.function import described, is_from_other_framework
from mcpkit._protocol.jsonrpc import StructuredResult
from mcpkit._schema.codec import MISSING, Codec, ConversionState, NoneType, Wrapper
from mcpkit._schema.compiler import Compiler, SchemaConfig
from mcpkit._schema.containers import Array
from mcpkit._schema.foreign import as_plain, family_of, is_attachment
from mcpkit._schema.hints import Scope, is_union, peel, special_name
from mcpkit._schema.problems import Invalid
from mcpkit._schema.signature import (
    EMPTY,
    Signature,
)
from mcpkit._schema.unions import union

_FOREIGN_CONTENT = ("Content", "Image", "Audio", "EmbeddedResource", "ResourceLink", "ToolResult")
_NO_VALUE = ("Any", "NoReturn", "Never")

#: The images and other content found while dumping a value: by id, each with its number.
Attachments = dict[int, tuple[int, Any]]


class ResultError(Exception):
    """A function returned what its hint, or JSON, does not allow."""


def error_result(text: str) -> JSON:
    return {"content": [block_of(text)], "isError": True}


def dump(codec: Codec, value: Any, attachments: Attachments | None = None) -> Any:
    state = ConversionState()
    state.attachments = attachments
    try:
        return codec.dump(value, state)
    except Invalid as invalid:
        raise ResultError(f"the function returned an invalid result:\n{invalid}") from None
    except RecursionError:
        raise ResultError("the result contains itself, or is nested too deeply") from None


class HintFilter(Wrapper):
    """A codec for a result whose return hint is not published as a schema.

    If the hint names fields, only those fields are sent all the same.
    """

    def __init__(self, signature: Signature, config: SchemaConfig) -> None:
        super().__init__(config.anything)
        self._signature, self._config = signature, config

    @cached_property
    def _by_hint(self) -> Codec | DefinitionError:
        """Compile the return hint. This waits for the first result, when all names are defined."""
        compiler = Compiler(self._config, output=True)
        compiler.is_only_a_filter = True
        try:
            hint, scope = self._signature.returns, self._signature.scope
            branches = list(self._data_codecs(compiler, _awaited(hint, scope), scope))
        except DefinitionError as error:
            may_name_fields = compiler.has_records or isinstance(error, UnresolvedName)
            return error if may_name_fields else self.inner
        return union(branches) if compiler.has_records else self.inner

    def _data_codecs(self, compiler: Compiler, hint: Any, scope: Scope) -> Iterator[Codec]:
        """Compile the parts of a hint that are not content, as in `list[User | Image]`."""
        for leaf, home in _leaves(hint, scope):
            if leaf is EMPTY:
                yield self.inner
            elif not _is_content(leaf, home, self._config):
                yield compiler.compile(leaf, home)
            elif get_origin(leaf):
                for item in (a for a in get_args(leaf) if a is not ...):
                    if codecs := list(self._data_codecs(compiler, item, home)):
                        yield from (*codecs, Array(union(codecs)))

    def dump(self, value: Any, state: ConversionState) -> Any:
        codec = self._by_hint
        if isinstance(codec, Codec):
            return codec.dump(value, state)
        dumped = self.inner.dump(value, state)
        if self._may_have_other_keys(value, dumped):
            raise ResultError(f"the return hint cannot say which keys to send: {codec}")
        return dumped

    def _may_have_other_keys(self, value: Any, dumped: Any) -> bool:
        """Tell whether a value has keys, and is not of a class that the hint names."""
        if isinstance(value, (list, tuple)) and type(dumped) is list:
            return any(map(self._may_have_other_keys, value, dumped))
        named = re.findall(r"\w+", str(self._signature.returns))
        if type(value).__name__ in named and not isinstance(value, dict):
            return False
        return type(dumped) is dict or (type(dumped) is list and dict in map(type, dumped))


class Renderer:
    """Builds a tool's output schema from its return hint, and results that fit the schema."""

    schema: JSON | None = None
    _is_wrapped = False

    def __init__(
        self, signature: Signature, config: SchemaConfig, options: Mapping[str, Any], final: bool
    ) -> None:
        self._signature, self._config = signature, config
        self._codec: Codec = config.anything
        self._registered = config.types
        structured = options.get("structured_output")
        if "output_schema" in options:
            self._adopt_schema(options["output_schema"], structured)
            return
        try:
            if structured is not False:
                self._read_hint(signature, config, bool(structured))
        except UnresolvedName:
            if structured or not final:
                raise
        except RecursionError:
            raise
        except Exception as error:
            has_remedy = re.search("another framework's|never sent", str(error))
            other_way = "" if has_remedy else "; or set structured_output=False"
            raise DefinitionError(
                f"return hint: {described(error)}{other_way}"
            ) from error.__cause__

    @cached_property
    def _filter(self) -> Codec:
        return HintFilter(self._signature, self._config)

    def _adopt_schema(self, schema: JSON, structured: bool | None) -> None:
        from mcpkit._schema.validation import Published

        if schema.get("type") != "object" or structured is False:
            raise DefinitionError('output_schema needs "type": "object", and structured output')
        self.schema, self._codec = schema, Published(schema, self._filter)

    def _read_hint(self, signature: Signature, config: SchemaConfig, forced: bool) -> None:
        hint, scope = signature.returns, signature.scope
        if hint is str and not forced:
            return
        hint = _awaited(hint, scope)
        scoped = list(_leaves(hint, scope))
        leaves = [leaf for leaf, _ in scoped]
        if any(leaf is EMPTY or _is_content(leaf, home, config) for leaf, home in scoped):
            if forced:
                raise DefinitionError("structured_output needs a hint that is not content")
            return
        if not forced and any(leaf is object or special_name(leaf) in _NO_VALUE for leaf in leaves):
            return
        if not forced and all(_is_text(leaf) for leaf in leaves):
            return
        compiler = Compiler(config, output=True)
        self._codec = compiler.compile(hint, scope)
        schema = self._codec.schema
        if schema.get("type") != "object":
            self._is_wrapped = True
            schema = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
        self.schema = compiler.document(schema)

    def render(self, value: Any) -> JSON:
        if isinstance(value, Result):
            return self._render_whole(value)
        if self.schema is None:
            is_text = type(value) is str
            return {
                "content": [{"type": "text", "text": value}] if is_text else self._blocks(value)
            }
        attached: Attachments = {}
        text = self._codec.encode_in_bulk(value) if type(value) is list else None
        if text:  # copy the list, as the function may change it before the reply is written
            dumped = value.copy()
        else:
            is_ready = type(value) is self._codec.exact
            dumped = value if is_ready else dump(self._codec, value, attached)
            text = encode_readable(dumped)
        structured = {"result": dumped} if self._is_wrapped else dumped
        if dumped is None or type(value) is str:
            return {"content": self._blocks(dumped), "structuredContent": structured}
        if attached:
            blocks = (
                self._blocks(value)
                if self._holds_content(value)
                else _text_with_attachments(text, attached)
            )
            return {"content": blocks, "structuredContent": structured}
        result = StructuredResult(
            content=[{"type": "text", "text": text}], structuredContent=structured
        )
        result.encoded = f'{{"result":{text}}}' if self._is_wrapped else text
        return result

    def _blocks(self, value: Any) -> list[JSON]:
        if value is None:
            return []
        cls: type = type(value)
        if family_of(cls) == "lazy":
            value = as_plain(value)
        if isinstance(value, str) or self._is_block(value):
            return [block_of(value)]
        for cls in {*map(type, as_list(value))}:
            if is_from_other_framework(cls) and cls.__name__.endswith(_FOREIGN_CONTENT):
                raise ResultError(f"{cls.__name__} is another framework's; use mcpkit's content")
        if isinstance(value, Iterator) and not family_of(type(value)):
            value = list(value)
        if self._holds_content(value):
            return [block for item in value for block in self._blocks(item)]
        attached: Attachments = {}
        dumped = dump(self._filter, value, attached)
        if type(dumped) is str and not attached and self._promises_text():
            if isinstance(as_plain(value), (bytes, bytearray)):
                raise ResultError("the return hint promises text, and these are bytes; decode them")
            return [block_of(dumped)]
        return [] if dumped is None else _text_with_attachments(encode_readable(dumped), attached)

    def _promises_text(self) -> bool:
        with suppress(DefinitionError):
            scope = self._signature.scope
            leaves = _leaves(_awaited(self._signature.returns, scope), scope)
            return all(_is_text(x) or _is_content(x, home, self._config) for x, home in leaves)
        return False

    def _is_block(self, value: Any) -> bool:
        cls: type = type(value)
        return is_attachment(cls) and self._registered.keys().isdisjoint(cls.__mro__)

    def _holds_content(self, value: Any) -> bool:
        """Tell whether a value is a list with a content block in it. Each item is then a block."""
        if not isinstance(value, (list, tuple)) or not any(map(is_attachment, {*map(type, value)})):
            return False
        return any(map(self._is_block, value))

    def _render_whole(self, whole: Result) -> JSON:
        result: JSON = {"content": whole._blocks or []}
        is_checked = self.schema is not None
        if whole._structured is not MISSING:
            dumped = dump(self._codec if is_checked else self._filter, whole._structured)
            is_wrapped = self._is_wrapped if is_checked else not isinstance(dumped, dict)
            result["structuredContent"] = {"result": dumped} if is_wrapped else dumped
            if whole._blocks is None:
                result["content"] = [block_of(encode_readable(dumped))]
        elif is_checked and not whole._is_error:
            raise ResultError("the return hint promises a value; pass it as Result(structured=...)")
        if whole._is_error:
            result["isError"] = True
        if whole._meta:
            result["_meta"] = dump(self._config.anything, whole._meta)
        return result


def _text_with_attachments(text: str, attached: Attachments) -> list[JSON]:
    return [block_of(text), *(block_of(value) for _, value in attached.values())]


def _awaited(hint: Any, scope: Scope) -> Any:
    bare = peel(hint, scope)[0]
    is_awaitable = getattr(get_origin(bare), "__name__", "") in ("Awaitable", "Coroutine")
    return get_args(bare)[-1] if is_awaitable else hint


def _leaves(hint: Any, scope: Scope) -> Iterator[tuple[Any, Scope]]:
    bare, scope, _ = peel(hint, scope)
    if not is_union(bare):
        yield bare, scope
        return
    for branch in get_args(bare):
        yield from _leaves(branch, scope)


def _is_text(hint: Any) -> bool:
    if special_name(get_origin(hint)) == "Literal":
        return all(type(value) in (str, NoneType) for value in get_args(hint))
    return hint is str or hint is NoneType or special_name(hint) == "LiteralString"


def _is_content(hint: Any, scope: Scope, config: SchemaConfig) -> bool:
    """Tell whether a hint is a content block, a `Result`, or a collection of blocks."""
    parts = [hint]
    if get_origin(hint) in (list, tuple, Sequence, Iterable, Iterator, Generator):
        parts = [leaf for argument in get_args(hint) for leaf, _ in _leaves(argument, scope)]
    for part in parts:
        if is_from_other_framework(part) and part.__name__.endswith(_FOREIGN_CONTENT):
            raise DefinitionError(f"{part.__name__} is another framework's; use mcpkit's content")
    classes = [
        p for p in parts if isinstance(p, type) and not get_origin(p) and p not in config.types
    ]
    return any(is_attachment(cls) or issubclass(cls, Result) for cls in classes)
