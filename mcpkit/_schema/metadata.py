"""`Field` and `Secret`, and reading or refusing the other markers in an `Annotated`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any, get_args, get_origin

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, copy, without_none
from mcpkit._schema.codec import MISSING
from mcpkit._schema.hints import is_union

_LIMITS = ("ge", "gt", "le", "lt", "multiple_of", "min_length", "max_length")
#: The key that marks the place of a `Field` that a pydantic schema would skip.
UNENFORCED = "mcpkit_unenforced"
_PYDANTIC_HOOKS = ("__get_pydantic_core_schema__", "__get_pydantic_json_schema__")
#: What to send for a `Secret`. It is set only while mcpkit has pydantic dump a value.
dump_secret: ContextVar[Callable[[Any], Any]] = ContextVar("dump_secret")


class PydanticPattern(str):
    """A pattern from pydantic's `Field`. Its author counts on pydantic's linear engine."""


class Field:
    """A value's description and constraints: `Annotated[int, Field("In grams.", ge=1)]`."""

    def __init__(
        self,
        description: str | None = None,
        *,
        ge: Any = None,
        gt: Any = None,
        le: Any = None,
        lt: Any = None,
        multiple_of: Any = None,
        min_length: int | None = None,
        max_length: int | None = None,
        pattern: str | None = None,
        examples: Sequence[Any] | None = None,
        alias: str | None = None,
        header: str | None = None,
    ) -> None:
        for text in (description, pattern, alias, header):
            if text is not None and not isinstance(text, str):
                raise DefinitionError(f"Field wants a string, not {text!r}; a default goes after =")
        self._alias = alias
        self._keywords = without_none(
            description=description,
            examples=None if examples is None else list(examples),
            **{"x-mcp-header": header},
        )
        self._limits = without_none(
            ge=ge,
            gt=gt,
            le=le,
            lt=lt,
            multiple_of=multiple_of,
            min_length=min_length,
            max_length=max_length,
            pattern=pattern,
        )

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        """Leave a trace in a pydantic type, which would skip all but the texts without a word."""
        schema, header = handler(source), self._keywords.get("x-mcp-header")
        if not (skipped := self._limits | without_none(alias=self._alias, header=header)):
            return schema
        written = ", ".join(f"{name}={value!r}" for name, value in skipped.items())
        return {**schema, "metadata": schema.get("metadata", {}) | {UNENFORCED: written}}

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {k: v for k, v in self._keywords.items() if k != "x-mcp-header"}


class Secret(str):
    """Text that hides itself in `repr`, and is taken out of errors, mcpkit's log and the trace.

    As a setting it has no flag, since other users can see a command's arguments.
    """

    def __init__(self, text: object = "", /) -> None:
        from mcpkit._base.secrets import declared

        declared[id(self)] = self

    def __repr__(self) -> str:
        return "Secret('***')"

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        hidden = core_schema.plain_serializer_function_ser_schema(
            lambda _: dump(Secret()) if (dump := dump_secret.get(None)) else "***",
            return_schema=core_schema.str_schema(),
            when_used="json",
        )
        return core_schema.no_info_after_validator_function(cls, handler(str), serialization=hidden)

    @property
    def __pydantic_serializer__(self) -> Any:
        """Hide itself under `Any` too, where pydantic would take it for plain text.

        The author's own dumps, such as the body of a request, keep the text.
        """
        if not (dump := dump_secret.get(None)):
            raise AttributeError("__pydantic_serializer__")
        from pydantic_core import SchemaSerializer, core_schema

        hidden = core_schema.plain_serializer_function_ser_schema(dump)
        return SchemaSerializer(core_schema.str_schema(serialization=hidden))


class Confinement:
    """The base class of `Within`, with as much of it as the schema layer needs."""

    #: The settings class that names the folder, if the folder comes from a setting.
    _settings: type | None = None

    def _confine(self, path: Any) -> Any:
        """Check a path, and return the one that the function gets. Raise `ValueError` to refuse."""
        raise NotImplementedError

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        self._check_hint(source)
        return core_schema.no_info_after_validator_function(self._confine, handler(source))

    @staticmethod
    def _check_hint(hint: Any) -> None:
        kinds = {*get_args(hint)} - {type(None)} if is_union(hint) else {hint}
        if kinds != {getattr(sys.modules.get("pathlib"), "Path", None)}:
            raise DefinitionError("Within goes on a Path, as in list[Annotated[Path, Within(...)]]")


def holds_secret(default: Any) -> bool:
    """Tell whether a default, as JSON, has the value of a secret variable in it."""
    if isinstance(default, (list, dict)):
        return any(map(holds_secret, default.values() if isinstance(default, dict) else default))
    if not isinstance(default, str) or len(default) < 8:
        return False
    from mcpkit._base.secrets import hide_secrets

    return hide_secrets(default) != default


def is_field(value: object) -> bool:
    """Tell whether a value is mcpkit's `Field` or pydantic's. Either may be used as a default."""
    return isinstance(value, Field) or (
        hasattr(value, "default_factory") and hasattr(value, "validation_alias")
    )


class FieldMetadata:
    """What all the markers of one hint say, merged."""

    alias: str | None = None
    alias_choices: Sequence[str] = ()
    title: str | None = None
    #: What pydantic's `Field` says of results: the key to send, and whether to omit the field.
    sent_as: str | None = None
    is_excluded = False
    default: Any = MISSING
    make_default: Callable[[], Any] | None = None
    needs_pydantic = False
    confinements: Sequence[Confinement] = ()

    def __init__(self, markers: Iterable[Any]) -> None:
        self.keywords: JSON = {}
        #: The limits that mcpkit always enforces itself, such as those from `Field`.
        self.limits: JSON = {}
        #: The limits from markers that pydantic reads too, and enforces itself if it gets the type.
        self.shared_limits: JSON = {}
        self.for_pydantic: list[Any] = []
        #: Functions that change the finished schema in place.
        self.schema_edits: list[Callable[[JSON], object]] = []
        for marker in markers:
            self._read(marker)

    def edited(self, schema: JSON) -> JSON:
        for edit in self.schema_edits:
            edit(schema := copy(schema))
        return schema

    def _read(self, marker: Any) -> None:
        package = type(marker).__module__.partition(".")[0]
        if isinstance(marker, str):
            self.keywords["description"] = marker
        elif isinstance(marker, Field):
            self.keywords.update(marker._keywords)
            self.limits.update(marker._limits)
            self.alias = marker._alias or self.alias
        elif isinstance(marker, Confinement):
            self.confinements = [*self.confinements, marker]
        elif isinstance(marker, type) and issubclass(marker, Confinement):
            raise DefinitionError("Within needs its folder: Annotated[Path, Within(folder)]")
        elif package == "msgspec":
            self._read_msgspec_meta(marker)
        elif is_field(marker):
            self._read_pydantic_field(marker)
        elif isinstance(getattr(marker, "documentation", None), str):
            self.keywords["description"] = marker.documentation
        elif getattr(marker, "__is_annotated_types_grouped_metadata__", False):
            for part in marker:
                self._read(part)
        elif package == "annotated_types":
            self.for_pydantic.append(marker)
            found = {name: getattr(marker, name) for name in _LIMITS if hasattr(marker, name)}
            self.shared_limits.update(found)
            if hasattr(marker, "tz"):
                raise DefinitionError("Timezone is not enforced; use a Predicate")
            if hasattr(marker, "func"):
                self.shared_limits["checks"] = [*self.shared_limits.get("checks", ()), marker.func]
        elif package == "pydantic" or any(hasattr(marker, hook) for hook in _PYDANTIC_HOOKS):
            self.for_pydantic.append(marker)
            settings = without_none(**getattr(marker, "__dict__", {}))
            if settings.keys() == {"pattern"} and _is_python_pattern(settings["pattern"]):
                self.shared_limits["pattern"] = PydanticPattern(settings["pattern"])
            else:
                self.needs_pydantic = True

    def _read_msgspec_meta(self, meta: Any) -> None:
        if meta.tz is not None:
            raise DefinitionError("Meta(tz=...) is not enforced; check it in __post_init__")
        self.keywords.update(without_none(description=meta.description, examples=meta.examples))
        self.limits.update(without_none(**{n: getattr(meta, n) for n in (*_LIMITS, "pattern")}))

    def _read_pydantic_field(self, field: Any) -> None:
        self.keywords.update(without_none(description=field.description, examples=field.examples))
        if isinstance(field.json_schema_extra, dict):
            self.keywords.update(field.json_schema_extra)
        elif field.json_schema_extra:
            self.schema_edits.append(field.json_schema_extra)
        if getattr(field, "deprecated", None):
            self.keywords["deprecated"] = True
        self.title = field.title or self.title
        self.sent_as = field.serialization_alias or self.sent_as
        self.is_excluded |= field.exclude is True
        if isinstance(field.validation_alias, str):
            self.alias = field.validation_alias
        elif field.validation_alias:
            choices = getattr(field.validation_alias, "choices", [field.validation_alias])
            paths = [getattr(choice, "path", [choice]) for choice in choices]
            self.alias_choices = [path[0] for path in paths if len(path) == 1]
        if field.discriminator:
            self.for_pydantic.append(
                sys.modules["pydantic"].Field(discriminator=field.discriminator)
            )
            self.needs_pydantic = True
        if not field.is_required():
            self.make_default = partial(field.get_default, call_default_factory=True)
            if field.default_factory is None:
                self.default = field.default
        for marker in field.metadata:
            self._read(marker)


def _is_python_pattern(pattern: Any) -> bool:
    """Tell whether `re` can compile a pydantic pattern. Rust's have classes such as \\p{L}."""
    try:
        re.compile(pattern)
    except re.error:
        return False
    return isinstance(pattern, str)


_IN_ANY_PACKAGE = {"Depends", "_Depends", "_FromComponent"}
#: Names that a user's own class might have too.
_BY_PACKAGE = {
    "fastapi": {"Header", "Cookie", "Dependant"},
    "litestar": {"Provide", "DependencyKwarg"},
    "dependency_injector": {"Provide"},
    **{package: {"Dependency"} for package in ("docket", "fastmcp", "uncalled_for")},
}


def refuse_injection(markers: Iterable[object]) -> None:
    """Refuse another framework's injection marker, in `Annotated` metadata or as a default."""
    for marker in markers:
        for cls in type(marker).__mro__:
            package = cls.__module__.partition(".")[0]
            if cls.__name__ in _IN_ANY_PACKAGE or cls.__name__ in _BY_PACKAGE.get(package, ()):
                raise DefinitionError(
                    f"{package}'s {type(marker).__name__} does nothing here, so a model could "
                    "choose this value; make it a parameter, as Annotated[T, Depends(provider)] "
                    "with Depends from mcpkit"
                )


def is_marker(value: object) -> bool:
    """Tell whether a value is a constraint or a `Within`, which act only in `Annotated`."""
    cls = value if isinstance(value, type) else type(value)
    return cls.__module__.partition(".")[0] == "annotated_types" or issubclass(cls, Confinement)


def unconfined_branch() -> DefinitionError:
    return DefinitionError("a path that Within refuses would pass as a str or a plain Path")


def refuse_misplaced_default(default: object) -> None:
    """Refuse a default that is really a marker, and so would guard nothing."""
    refuse_injection([default])
    value = getattr(default, "default", None) if is_field(default) else default
    if is_marker(value) or get_origin(value) is Annotated:
        raise DefinitionError(
            "that default belongs in the hint, as in `path: Annotated[Path, Within(folder)]`; "
            "after the = it guards nothing"
        )


def forgot_settings() -> DefinitionError:
    return DefinitionError(
        "a model would choose these settings; mark their class with @settings(prefix=...)"
    )


def is_base_settings(cls: type) -> bool:
    """Tell whether a class is one of pydantic-settings, which read the environment themselves."""
    return any(base.__module__.startswith("pydantic_settings.") for base in cls.__mro__)
