"""The codec for named fields: a function's parameters, a TypedDict, a dataclass and the like."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._schema.classes import excluded_fields, is_set, tag_of
from mcpkit._schema.codec import MISSING, Codec, ConversionState
from mcpkit._schema.containers import as_mapping
from mcpkit._schema.libraries import is_orm_model
from mcpkit._schema.problems import MAX_PROBLEMS, Invalid, Problem, mismatch, rejected

#: A field's name after conversion, the type that needs no conversion, and the converter.
Step = tuple[str, type | None, Callable[[Any, ConversionState], Any]]


class Member:
    """One field. `name` is Python's, and `key` is the wire's."""

    __slots__ = ("codec", "key", "make_default", "name", "other_keys", "required", "schema")

    def __init__(
        self,
        name: str,
        key: str,
        codec: Codec,
        schema: JSON,
        required: bool,
        make_default: Callable[[], Any] | None = None,
    ) -> None:
        self.name, self.key, self.codec, self.schema = name, key, codec, schema
        self.required = required
        #: Set where Python itself would not supply the default.
        self.make_default = make_default
        #: Further keys that are accepted, though they are not published.
        self.other_keys: tuple[str, ...] = ()


class Record(Codec):
    """An object with named fields, which loads to a dict or to `cls`.

    Undeclared keys are converted by the codec `others`, or refused if there is none.
    """

    kinds = frozenset({dict})
    expected = "an object"
    #: Fields that are never sent, even from a dict.
    left_out: frozenset[str] = frozenset()
    #: Whether a dump leaves out the keys that it would otherwise refuse.
    drops_others = False

    def __init__(
        self,
        members: list[Member],
        *,
        cls: Any = None,
        others: Codec | None = None,
        keeps_keys: bool = False,
    ) -> None:
        """Build the schema. With `keeps_keys`, a member sent under another key keeps that key."""
        self.members, self.cls, self.others, self._keeps_keys = members, cls, others, keeps_keys
        self.hashable = bool(cls and cls.__hash__ and all(m.codec.hashable for m in members))
        #: The key and value by which msgspec tells its classes apart. The key is not a real field.
        self.tag = tag_of(cls)
        self.by_key: dict[str, Member] = {}
        self._loaders: dict[str, Step] = {}
        self._dumpers: dict[str, Step] = {}
        self.schema = {"type": "object", "properties": {}}
        for member in members:
            name, key, codec = member.name, member.key, member.codec
            if key in self.by_key:
                raise DefinitionError(f"two fields go by {key!r}; give each its own alias")
            self.by_key[key] = member
            self._loaders[key] = (name, codec.exact, codec.load)
            self._dumpers[name] = (key, codec.exact, codec.dump)
            self.schema["properties"][key] = member.schema
            if member.required:
                self.schema.setdefault("required", []).append(key)
        self._by_other_key = {k: m for m in members for k in m.other_keys if k not in self.by_key}
        for key, member in self._by_other_key.items():
            self._loaders[key] = (key if keeps_keys else member.name, None, member.codec.load)
        if others is None or others.schema:
            self.schema["additionalProperties"] = others.schema if others else False

    def take_as_it_is(self, key: str, anything: Codec) -> None:
        """Load `key` unchanged, as its value is not a member's but has one nested inside."""
        self._loaders[key] = (key, None, anything.load)

    def tags(self) -> dict[str, list[Any]]:
        return {m.key: m.codec.schema["enum"] for m in self.members if "enum" in m.codec.schema}

    def leaves_unchanged(self, values: list[Any]) -> bool:
        return self.columns_of(values) is not None

    def columns_of(self, rows: list[Any]) -> dict[str, list[Any]] | None:
        """Turn dicts into columns, if each has just the declared keys and needs no conversion."""
        if self.cls or set(map(type, rows)) != {dict} or set(map(len, rows)) != {len(self.members)}:
            return None
        try:
            columns = {key: list(map(itemgetter(key), rows)) for key in rows[0]}
            members = [self.by_key[key] for key in columns]
        except KeyError:
            return None
        fits = (m.key == m.name and m.codec.leaves_unchanged(columns[m.key]) for m in members)
        return columns if all(fits) else None

    def load(self, value: Any, state: ConversionState) -> Any:
        if type(value) is not dict:
            return self.repaired(value, state)
        loaders = self._loaders
        loaded = {}
        problems: list[Problem] = []
        for key, item in value.items():
            try:
                if loader := loaders.get(key):
                    name, exact, load = loader
                    loaded[name] = item if type(item) is exact else load(item, state)
                elif self.others:
                    loaded[key] = self.others.load(item, state)
                else:
                    raise Invalid(Problem("unknown", choices=list(loaders)))
            except Invalid as invalid:
                if not self._means_absent(key, item, state):
                    problems += invalid.under(key)
                    if len(problems) > MAX_PROBLEMS:
                        break
        if problems or len(loaded) != len(loaders) or self.others:
            for member in self.members:
                if member.make_default and member.name not in loaded:
                    loaded[member.name] = member.make_default()
            absent = [m for m in self.members if value.keys().isdisjoint((m.key, *m.other_keys))]
            if self._by_other_key and not self._keeps_keys:
                problems += self._given_twice(value)
            self._conclude(problems, absent)
        if self.cls is None:
            return loaded
        for name in self.tag:
            loaded.pop(name, None)
        try:
            return self.cls(**loaded)
        except (ValueError, TypeError, AssertionError) as error:
            raise rejected(error, value) from None

    def dump(self, value: Any, state: ConversionState) -> Any:
        fields = value if type(value) is dict else self._fields_of(value)
        dumpers = self._dumpers
        dumped = {}
        problems: list[Problem] = []
        undeclared = 0
        for name, item in fields.items():
            try:
                if dumper := dumpers.get(name):
                    key, exact, dump = dumper
                    dumped[key] = item if type(item) is exact else dump(item, state)
                elif name in self.left_out:
                    continue
                elif self.others and type(name) is str and name not in self.by_key:
                    dumped[name] = self.others.dump(item, state)
                    undeclared += 1
                elif self.drops_others:
                    state.dropped += 1
                else:
                    raise Invalid(Problem("unknown", choices=list(dumpers)))
            except Invalid as invalid:
                problems += invalid.under(name)
                if len(problems) > MAX_PROBLEMS:
                    break
        if problems or len(dumped) - undeclared != len(dumpers):
            self._conclude(problems, [m for m in self.members if m.name not in fields])
        return dumped

    def _given_twice(self, value: JSON) -> list[Problem]:
        problems, first = [], {m.key: m.key for m in self.members if value.get(m.key) is not None}
        for key, member in self._by_other_key.items():
            if value.get(key) is not None:
                other = first.setdefault(member.key, key)
                if value[other] != value[key]:
                    reason = f"it is another name for {other}, which has another value"
                    problems.append(Problem("rejected", reason, value[key], path=(key,)))
        return problems

    def _fields_of(self, value: Any) -> Mapping[str, Any]:
        own: Any = type(value)
        if (self.cls is not None and isinstance(value, self.cls)) or is_orm_model(own):
            found = [(name, getattr(value, name, MISSING)) for name in self._dumpers]
            hidden = () if own is self.cls else excluded_fields(own)
            return self.tag | {n: item for n, item in found if is_set(item) and n not in hidden}
        if isinstance(fields := as_mapping(value), dict):
            return fields
        raise mismatch(f"a {self.cls.__name__}" if self.cls else self.expected, value)

    def _means_absent(self, key: str, item: Any, state: ConversionState) -> bool:
        """Tell whether a null stands for an omitted optional field, as models often mean it."""
        member = self.by_key.get(key) or self._by_other_key.get(key)
        if member is None or member.required or not state.repair:
            return False
        return item is None or (not member.codec.takes_text and state.read_text(item) is None)

    @staticmethod
    def _conclude(problems: list[Problem], absent: list[Member]) -> None:
        missing = [
            Problem("missing", member.codec.expected, path=(member.key,))
            for member in absent
            if member.required
        ]
        if missing or problems:
            raise Invalid(*(missing + problems)[: MAX_PROBLEMS + 1])
