"""The compiler, which walks a type hint once to build its codec, and its configuration."""

from __future__ import annotations

import collections
import re
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import product
from typing import Any, ForwardRef, get_args, get_origin

from mcpkit._base.errors import DefinitionError, LeftOut, UnresolvedName
from mcpkit._base.json import JSON, encode
from mcpkit._schema.anything import Anything, standard_codec
from mcpkit._schema.classes import (
    declared_fields,
    excluded_fields,
    has_fields,
    is_typeddict,
    own_docstring,
)
from mcpkit._schema.codec import MISSING, Codec, ConversionState, Converted, NoneType, Reference
from mcpkit._schema.containers import Array, Dictionary, FixedArray
from mcpkit._schema.docstrings import split_docstring
from mcpkit._schema.foreign import plain_hint
from mcpkit._schema.hints import (
    Scope,
    is_alias,
    is_built_in,
    is_union,
    is_variable,
    peel,
    peel_optional,
    special_name,
)
from mcpkit._schema.libraries import is_orm_model
from mcpkit._schema.metadata import (
    Confinement,
    FieldMetadata,
    Secret,
    forgot_settings,
    holds_secret,
    is_base_settings,
    is_field,
    is_marker,
    refuse_injection,
    refuse_misplaced_default,
    unconfined_branch,
)
from mcpkit._schema.problems import Invalid
from mcpkit._schema.records import Member, Record
from mcpkit._schema.scalars import NULL, SCALARS, STRING, TYPE_NAMES, wire_value
from mcpkit._schema.unions import Union, choices, union, without_null

_ARRAYS: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    **dict.fromkeys((abc.Iterator, abc.Generator), iter),
    frozenset: frozenset,
    collections.deque: collections.deque,
}
_DICTIONARIES: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), dict),
    collections.OrderedDict: collections.OrderedDict,
    collections.Counter: collections.Counter,
    collections.defaultdict: lambda items: collections.defaultdict(None, items),
}
#: Hints such as `list[str] | None` recur in most tools, and mean the same wherever they stand.
_built_in_codecs: dict[str, Codec] = {}
_NO_METADATA = FieldMetadata(())
#: A class with a longer schema is inlined only once. Hosts cut a schema of this size anyway.
_MAX_REPEATED_BYTES = 5000


class RegisteredType:
    """A class that mcpkit does not know, with the functions that convert it to and from `wire`."""

    def __init__(self, wire: Any, load: Callable[[Any], Any], dump: Callable[[Any], Any]) -> None:
        self.wire, self.load, self.dump = wire, load, dump


class SchemaConfig:
    """The settings of a server that bear on its schemas."""

    def __init__(self, explicit_null: bool = False) -> None:
        self.explicit_null = explicit_null
        self.types: dict[type, RegisteredType] = {}
        self.anything = Anything(self.types)


class Compiler:
    """Compiles the hints that share one schema document, for input or for output."""

    #: Whether the hint only filters results. No schema is published then, so a field may have a
    #: type that JSON Schema cannot describe.
    is_only_a_filter = False
    reads_settings = False

    def __init__(self, config: SchemaConfig, output: bool = False, titles: bool = False) -> None:
        """Start a document. With `titles`, fields keep their author's titles, as a form needs."""
        self.config, self.output, self.titles = config, output, titles
        self.anything: Codec = config.anything
        self.definitions: JSON = {}
        #: Whether a `Field` or pydantic was involved, and so may have added keywords of its own.
        self.has_keywords = False
        #: Whether any compiled hint names its fields, as a dataclass or a model does.
        self.has_records = False
        # The named types in progress, and those finished. Not dicts, as hints may be unhashable.
        self._open: list[tuple[Any, list[Reference]]] = []
        self._finished: list[tuple[Any, Codec, list[Reference]]] = []
        #: The patterns that Python's `re` will run on what clients send.
        self.patterns: list[str] = []
        #: Each `Within` marker in the hints compiled so far.
        self.confinements: list[Confinement] = []
        self._confinements_in: dict[int, list[Confinement]] = {}

    def document(self, schema: JSON) -> JSON:
        return {**schema, "$defs": self.definitions} if self.definitions else schema

    def compile(self, hint: Any, scope: Scope) -> Codec:
        if type(hint) is type and hint in SCALARS:
            return SCALARS[hint]
        bare, inner, markers = peel(hint, scope)
        metadata = FieldMetadata(markers) if markers else _NO_METADATA
        alias = get_origin(hint) or hint
        if (is_alias(alias) or isinstance(hint, (str, ForwardRef))) and get_origin(bare):
            # Only through a name can a union or a container contain itself.
            name = getattr(alias, "__name__", None) or getattr(hint, "__forward_arg__", hint)
            key = (hint, id(inner.module), _arguments_of(inner))
            return self.named(key, name, False, lambda: self._with_metadata(bare, inner, metadata))
        return self._with_metadata(bare, inner, metadata)

    def member(
        self, name: str, hint: Any, scope: Scope, default: Any, required: bool, text: str | None
    ) -> Member:
        """Compile a parameter or a field. `text`, from a docstring, joins its description."""
        if (default is MISSING or type(default) in SCALARS) and is_built_in(hint):
            if (spelling := repr(hint)) not in _built_in_codecs:
                _built_in_codecs[spelling] = self.compile(hint, scope)
            return self.field(name, _built_in_codecs[spelling], default, required, text)
        if default is not MISSING and not self.output:
            refuse_misplaced_default(default)
        bare, scope, markers, nullable = peel_optional(hint, scope)
        if not self.output:
            refuse_injection(markers)
        if default is not MISSING and is_field(default):
            markers, default, required = [*markers, default], MISSING, True
        metadata = FieldMetadata(markers) if markers else _NO_METADATA
        if self.output and metadata.is_excluded:
            raise LeftOut("it is excluded from results")
        make_default = metadata.make_default if required else None
        if make_default:
            default, required = metadata.default, False
        confined_before = len(self.confinements)
        codec = self._constrained(bare, scope, metadata, nullable)
        if len(self.confinements) > confined_before and default not in (MISSING, None):
            # `Within` applies to the default too.
            make_default = partial(_dump_and_load, codec, default)
        elif metadata.confinements and default is MISSING and not (required or self.output):
            raise DefinitionError("Within cannot hold for a factory's path; give a plain default")
        own = metadata.keywords.get("description", "")
        if text and own and not _repeats(own, text):
            both = text if _repeats(text, own) else f"{own}\n{text}"
            codec = codec.annotated(
                {"description": codec.schema["description"].replace(own, both, 1)}
            )
        elif text and not own and "description" in codec.schema:
            codec = _redescribed(codec, text)
        member = self.field(name, codec, default, required, text)
        member.schema = metadata.edited(member.schema)
        if not (make_default or self.output):
            make_default = _copier(default, member.schema.get("default"))
        member.key, member.make_default = metadata.alias or name, make_default
        if self.output and metadata.sent_as:
            member.key = metadata.sent_as
        if metadata.alias_choices and not self.output:
            member.key = name if name in metadata.alias_choices else metadata.alias_choices[0]
            member.other_keys = tuple({name, *metadata.alias_choices} - {member.key})
        return member

    def field(
        self, name: str, codec: Codec, default: Any, required: bool, text: str | None = None
    ) -> Member:
        if default is None and NoneType not in codec.kinds:  # as in `colour: str = None`
            codec = Union([codec, NULL])
        schema = codec.schema
        if not self.output and default is not MISSING:
            if default is not None:
                schema = {**schema, **_default_keyword(codec, default)}
            elif not self.config.explicit_null:
                schema = without_null(schema)
        if text and "description" not in schema:
            schema = {**schema, "description": text}
        return Member(name, name, codec, schema, required)

    def named(self, key: Any, name: str, is_object: bool, build: Callable[[], Codec]) -> Codec:
        """Compile a named type once. Inline it, unless it is recursive or too costly to repeat.

        Such a type goes into `$defs`.
        """
        for known, codec, references in self._finished:
            if known == key:
                self.confinements += self._confinements_in[id(codec)]
                if not (self._open and codec.kinds & {dict, list}):
                    return codec
                if not references and _is_costly_to_repeat(codec.schema):
                    references.append(Reference(self._reserve(name), is_object=True))
                    references[0].kinds, references[0].expected = codec.kinds, codec.expected
                    references[0].takes_text = codec.takes_text
                    self._define(references[0], codec)
                return references[0] if references else codec
        for known, references in self._open:
            if known == key:
                if not references:
                    references.append(Reference(self._reserve(name), is_object))
                return references[0]
        references, confined_before = [], len(self.confinements)
        self._open.append((key, references))
        try:
            codec = build()
        finally:
            self._open.pop()
        self._confinements_in[id(codec)] = self.confinements[confined_before:][:1]
        self._finished.append((key, codec, references))
        if not references:
            return codec
        self._define(references[0], codec)
        is_inside_a_definition = any(outer for _, outer in self._open)
        return references[0] if is_object and is_inside_a_definition else codec

    def _define(self, reference: Reference, codec: Codec) -> None:
        reference.target.append(codec)
        reference.hashable = codec.hashable
        self.definitions[reference.name] = codec.schema

    def _reserve(self, name: str) -> str:
        name = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
        while name in self.definitions:
            name += "_"
        self.definitions[name] = {}
        return name

    def _with_metadata(self, bare: Any, scope: Scope, metadata: FieldMetadata) -> Codec:
        codec = self._constrained(bare, scope, metadata)
        return codec.with_schema(metadata.edited(codec.schema)) if metadata.schema_edits else codec

    def _constrained(
        self, bare: Any, scope: Scope, metadata: FieldMetadata, nullable: bool = False
    ) -> Codec:
        limits = metadata.limits
        if metadata.needs_pydantic:
            from mcpkit._schema.pydantic import pydantic_codec

            codec = pydantic_codec(self, bare, scope, metadata.for_pydantic, nullable)
        else:
            codec = self._bare(bare, scope)
            codec = Union([codec, NULL]) if nullable else codec
            limits = {**metadata.shared_limits, **limits}
        if limits:
            from mcpkit._schema.constraints import constrain, runs_on_re

            codec = constrain(codec, limits, self.output)
            self.patterns += [limits["pattern"]] if runs_on_re(limits.get("pattern")) else []
        for confinement in () if self.output else metadata.confinements:
            confinement._check_hint(peel_optional(bare, scope)[0])
            self.confinements.append(confinement)
            codec = _Confined(codec, confinement)
        if self.titles and metadata.title:
            codec = codec.annotated({"title": metadata.title})
        self.has_keywords |= bool(metadata.schema_edits)
        if not metadata.keywords:
            return codec
        self.has_keywords = True
        try:
            keywords = self.config.anything.dump(metadata.keywords, ConversionState())
        except Invalid as invalid:
            raise DefinitionError(str(invalid)) from None
        if self.output:
            keywords.pop("pattern", None)
        if "description" in keywords:
            codec = _redescribed(codec, keywords.pop("description"))
        return codec.annotated(keywords)

    def _bare(self, hint: Any, scope: Scope) -> Codec:
        if type(hint) is type and hint in SCALARS:
            return SCALARS[hint]
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if is_union(hint):
            return self._union(arguments, scope)
        if is_variable(hint):
            bounds = hint.__constraints__ or [hint.__bound__ or Any]
            return union([self.compile(bound, scope) for bound in bounds])
        special = special_name(origin)
        if special == "Any" or hint is object:
            return self.config.anything
        if special == "LiteralString":
            return STRING
        if special == "Literal":
            return _choices(_literal_values(hint, scope))
        if origin is tuple:
            return self._tuple(hint, arguments, scope)
        if not isinstance(origin, type):
            raise _unsupported(hint)
        if any(is_marker(each) or is_field(each) for each in arguments[1:]):
            raise DefinitionError("a marker goes in Annotated, as in list[Annotated[T, marker]]")
        if origin in _ARRAYS:
            return self._array(self.compile(arguments[0] if arguments else Any, scope), origin)
        if origin in _DICTIONARIES:
            key, item = (*arguments, int)[:2] if arguments else (Any, Any)
            codecs = self.compile(key, scope), self.compile(item, scope)
            codec = Dictionary(*codecs, _DICTIONARIES[origin])
            has_pattern = "pattern" in codec.schema.get("propertyNames", ())
            return codec.without("propertyNames") if self.output and has_pattern else codec
        return self._class(origin, hint, scope)

    def _union(self, hints: tuple[Any, ...], scope: Scope) -> Codec:
        branches: list[Codec] = []
        confined: list[Codec] = []
        free: list[Codec] = []
        for hint in hints:
            before = len(self.confinements)
            with suppress(LeftOut):
                branches.append(self.compile(hint, scope))
                (confined if len(self.confinements) > before else free).append(branches[-1])
        if any(_takes_text_like(other.schema, each.schema) for each in confined for other in free):
            raise unconfined_branch()
        if not branches:
            raise LeftOut("it is left out of the schema, so it needs a default")
        return union(branches)

    def _tuple(self, hint: Any, arguments: tuple[Any, ...], scope: Scope) -> Codec:
        if not hasattr(hint, "__args__"):
            return Array(self.config.anything, tuple)
        if any(
            getattr(a, "__unpacked__", False) or special_name(get_origin(a)) == "Unpack"
            for a in arguments
        ):
            raise DefinitionError("a tuple with an unpacked part has no schema; use a list")
        if arguments[-1:] == (...,):
            return Array(self.compile(arguments[0], scope), tuple)
        return FixedArray([self.compile(item, scope) for item in arguments if item != ()])

    def _array(self, item: Codec, origin: type) -> Codec:
        build = _ARRAYS[origin]
        if build not in (set, frozenset) or self.output:
            return Array(item, build)
        if isinstance(item, Anything):
            item = Union([SCALARS[cls] for cls in (str, int, float, bool, NoneType)])
        if not item.hashable:
            raise DefinitionError("a set cannot hold items that are not hashable; use a list")
        return Array(item, build).annotated({"uniqueItems": True})

    def check_secret(self, is_field: bool = False) -> None:
        """Refuse a `Secret` in an argument's class, as that is most likely a class of settings."""
        if (is_field or self._open) and not (self.output or self.reads_settings or self.titles):
            raise forgot_settings()

    def _class(self, cls: Any, hint: Any, scope: Scope) -> Codec:
        if registered := self.config.types.get(cls):
            wire = self.compile(registered.wire, scope)
            return Converted(cls, wire, registered.load, registered.dump)
        if not (self.output or self.reads_settings):
            if hasattr(cls, "__mcpkit_settings__"):
                raise DefinitionError(
                    "a model could choose these settings; "
                    f"give {cls.__name__} a parameter of its own"
                )
            if is_base_settings(cls):
                raise forgot_settings()
        if cls is Secret:
            self.check_secret()
            return Converted(cls, STRING, Secret, lambda _: "***")
        if self.output and (plain := plain_hint(cls)):
            return self.compile(plain, scope)
        if cls.__name__ in ("BaseModel", "RootModel") and cls.__module__.startswith("pydantic."):
            if not self.output:
                raise DefinitionError(f"{cls.__name__} has no fields; name a subclass, or use dict")
            return self.anything
        if hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_validator__"):
            from mcpkit._schema.pydantic import pydantic_codec

            return self.named(hint, cls.__name__, True, lambda: pydantic_codec(self, hint, scope))
        if issubclass(cls, Enum):
            text = split_docstring(own_docstring(cls), ())[0]
            return _choices(list(cls)).annotated({"description": text} if text else {})
        if codec := standard_codec(cls):
            if self.output:  # hosts check formats, and refuse a naive datetime
                codec = codec.without("format")
            return codec
        if cls.__name__ == "UnsetType":  # msgspec's type for a field that is left out
            raise LeftOut("it is left out of the schema, so it needs a default")
        if is_orm_model(cls) and (hasattr(cls, "metadata") or not has_fields(cls)):
            raise DefinitionError(
                f"the model {cls.__name__} is never sent or taken whole; "
                "hint a dataclass that names its public fields"
            )
        if has_fields(cls):
            inner = scope.inside(cls, get_args(hint))
            key = (cls, _arguments_of(inner))
            return self.named(key, cls.__name__, True, lambda: self._record(cls, inner))
        raise _unsupported(hint)

    def _extra_items(self, cls: type, scope: Scope) -> Codec | None:
        """Compile the type that a TypedDict declares for keys which it does not name."""
        extra = getattr(cls, "__extra_items__", None)
        is_declared = extra is not None and "NoExtraItems" not in repr(extra)
        return (
            self.compile(extra, scope) if is_declared and special_name(extra) != "Never" else None
        )

    def _record(self, cls: type, scope: Scope) -> Codec:
        self.has_records = True
        declared = declared_fields(cls, scope, self.output)
        names = [field[0] for field in declared]
        text, described = split_docstring(own_docstring(cls), names, of_class=True)
        members, left_out = [], set()
        for name, hint, where, default, required in declared:
            try:
                if self.output and not is_typeddict(cls) and name in excluded_fields(cls):
                    raise LeftOut
                members.append(
                    self.member(name, hint, where, default, required, described.get(name))
                )
            except DefinitionError as error:
                if isinstance(error, LeftOut) and (self.output or not required):
                    left_out.add(name)
                    continue
                if self.is_only_a_filter and not isinstance(error, UnresolvedName):
                    members.append(self.field(name, self.anything, default, required))
                    continue
                kind = DefinitionError if isinstance(error, LeftOut) else type(error)
                raise kind(f"{cls.__name__}.{name}: {error}") from None
        record = Record(
            members,
            cls=None if is_typeddict(cls) else cls,
            others=self._extra_items(cls, scope) if self.output else None,
        )
        if self.output and not record.others:  # a result drops the keys that its hint omits
            record.drops_others = True
            del record.schema["additionalProperties"]  # so that a later version may add a field
        record.left_out = frozenset(left_out)
        return record.annotated({"description": text} if text else {})


class _Confined(Converted):
    """The codec for a path that `Within` confines to a folder."""

    def __init__(self, inner: Codec, confinement: Confinement) -> None:
        super().__init__(object, inner, confinement._confine, lambda path: path)


def _takes_text_like(schema: JSON, other: JSON) -> bool:
    """Tell whether a schema takes any text in a place where `other` takes text."""
    if "anyOf" in schema or "anyOf" in other:
        pairs = product(schema.get("anyOf", [schema]), other.get("anyOf", [other]))
        return any(_takes_text_like(*pair) for pair in pairs)
    for inner in ("items", "additionalProperties"):
        if isinstance(schema.get(inner), dict) and isinstance(other.get(inner), dict):
            return _takes_text_like(schema[inner], other[inner])
    is_limited = schema.keys() & {"enum", "const", "pattern", "format"}
    return not schema or (schema.get("type") == other.get("type") == "string" and not is_limited)


def _dump_and_load(codec: Codec, default: Any) -> Any:
    return codec.load(codec.dump(default, ConversionState()), ConversionState())


def _arguments_of(scope: Scope) -> list[Any]:
    """List a scope's type arguments, as a key that tells `Box[int]` from `Box[str]`.

    The key also tells `Box[list[T]]` for one T from the same hint for another.
    """
    return [
        (hint, _arguments_of(outer) if getattr(hint, "__parameters__", ()) else None)
        for hint, outer in scope.variables.values()
    ]


def _is_costly_to_repeat(schema: JSON) -> bool:
    text = encode(schema)
    return len(text) > _MAX_REPEATED_BYTES or '"$ref":' in text


def _repeats(text: str, other: str) -> bool:
    """Tell whether `text` contains the wording of `other`, ignoring case and punctuation."""
    words, others = (" ".join(re.findall(r"\w+", each.casefold())) for each in (text, other))
    return f" {others} " in f" {words} "


def _redescribed(codec: Codec, text: str) -> Codec:
    """Put a value's description ahead of its type's, so that neither is lost."""
    of_type = codec.schema.get("description", text)
    return codec.annotated({"description": text if of_type == text else f"{text}\n{of_type}"})


def _copier(default: Any, published: Any) -> Callable[[], Any] | None:
    """Give a function that copies a mutable default as it is now, so that no call can change it."""
    with suppress(TypeError):  # an unhashable default is taken to be mutable
        if hash(default) != object.__hash__(default) or not isinstance(published, (list, dict)):
            return None
    if published is None and not isinstance(default, (list, dict, set)):
        return None
    from copy import deepcopy

    try:
        return partial(deepcopy, deepcopy(default))
    except TypeError:  # such as a read-only view of a dict
        return None


def _default_keyword(codec: Codec, default: Any) -> JSON:
    if isinstance(default, (abc.Iterator, Secret)):  # dumping an iterator would use it up
        return {}
    try:
        dumped = codec.dump(default, ConversionState())
    except Invalid:  # a sentinel, which a client could not send
        return {}
    is_hidden = dumped == "***" != default or holds_secret(dumped)
    return {} if dumped is None or is_hidden else {"default": dumped}


def _literal_values(hint: Any, scope: Scope) -> list[Any]:
    values = []
    for value in get_args(hint):
        is_nested = is_alias(value) or get_origin(value)
        values += _literal_values(*peel(value, scope)[:2]) if is_nested else [value]
    return values


def _choices(members: list[Any]) -> Codec:
    if not members or any(type(wire_value(member)) not in TYPE_NAMES for member in members):
        raise DefinitionError("the choices must be one or more strings, numbers or booleans")
    return choices(members)


def _unsupported(hint: Any) -> DefinitionError:
    name = hint.__qualname__ if type(hint) is type else repr(hint)
    return DefinitionError(
        f"{name} cannot be described in JSON Schema; use a JSON type, a dataclass or a TypedDict, "
        "inject the value with Depends, or call server.register_type() ahead of @server.tool"
    )
