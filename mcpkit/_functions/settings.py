"""Reading a `@settings` class from flags and environment variables. Imported on first use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from mcpkit._base.errors import DefinitionError, MissingSettings
from mcpkit._base.json import JSON, decode, encode_readable
from mcpkit._base.secrets import hide_secrets
from mcpkit._base.variables import SWITCHES, text_of_variable
from mcpkit._schema.classes import declared_fields, has_fields, own_docstring
from mcpkit._schema.codec import Codec, ConversionState
from mcpkit._schema.compiler import Compiler, SchemaConfig
from mcpkit._schema.docstrings import split_docstring
from mcpkit._schema.hints import Scope, peel
from mcpkit._schema.metadata import Secret, is_base_settings
from mcpkit._schema.problems import Invalid, Problem
from mcpkit._schema.unions import without_null

_LOCATED = re.compile(r"~|\.\.?[/\\]")
#: The values given on the command line, by the name of each flag's environment variable.
from_flags: dict[str, str] = {}


class Setting(NamedTuple):
    """One field of a settings class. It holds only JSON, so another process can report it."""

    name: str
    #: The field's name in the class's schema.
    key: str
    variable: str
    schema: JSON
    is_required: bool
    is_secret: bool
    is_path: bool
    #: Whether the hint allows a path, though perhaps other text too.
    may_be_path: bool
    #: Whether a trial start found a value, for example in a `.env` file that the program loads.
    is_supplied: bool = False

    @property
    def type(self) -> str | None:
        return self.schema.get("type")

    def given(self) -> str:
        """Give the text of the setting's flag or variable, or "" if neither is set."""
        text = from_flags.get(self.variable, text_of_variable(self.variable))
        # A host leaves this placeholder where its user has filled nothing in.
        return "" if text.startswith("${user_config.") else text

    def value_of(self, text: str) -> Any:
        """Convert the text of a flag or variable to a value that the field's codec can load."""
        if self.type == "boolean":
            return SWITCHES.get(text.lower(), text)
        if self.type == "array":
            item = self._replace(schema=self.schema.get("items", {}))
            with suppress(ValueError):
                written = decode(text) if text.startswith("[") else _between_commas(text)
                return [item.value_of(each) if type(each) is str else each for each in written]
        # A relative path that names nothing here may be meant to go below another folder.
        is_located = _LOCATED.match(text) or (self.is_path and os.path.exists(text))
        return (
            os.path.abspath(os.path.expanduser(text)) if self.may_be_path and is_located else text
        )

    @property
    def relative_defaults(self) -> list[str]:
        """List the default paths that depend on the working folder."""
        default = self.schema.get("default") if self.may_be_path else None
        texts = default if isinstance(default, list) else [default]
        paths = (t for t in texts if isinstance(t, str) and (self.is_path or _LOCATED.match(t)))
        return list(filter(depends_on_folder, paths))

    @property
    def default_text(self) -> str:
        default = "" if self.is_secret else self.schema.get("default", "")
        if isinstance(default, list) and not any("," in str(item) for item in default):
            return ",".join(map(str, default))
        return default if isinstance(default, str) else encode_readable(default)


def depends_on_folder(path: str) -> bool:
    """Tell whether a path is relative. SQLite's `:memory:` is no file at all."""
    return not (os.path.isabs(os.path.expanduser(path)) or path == ":memory:")


def _between_commas(text: str) -> list[str]:
    # Each item is quoted, though the outermost quotes may have been stripped.
    if re.search(r"[\"'] *, *[\"']", text):
        return re.split(r"[\"'] *, *[\"']", text.strip("\"'"))
    return [item.strip() for item in text.split(",") if item.strip()]


@cache
def _compiled(cls: Any) -> tuple[Codec, list[Setting]]:
    scope = Scope({}, {}).inside(cls, ())
    if is_base_settings(cls):
        raise DefinitionError(
            f"{cls.__name__} would read other variables than @settings does; "
            "derive it from pydantic.BaseModel"
        )
    if hasattr(cls, "model_fields"):
        hints = {name: (field.annotation, scope) for name, field in cls.model_fields.items()}
    elif has_fields(cls):
        hints = {name: (hint, home) for name, hint, home, *_ in declared_fields(cls, scope, False)}
    else:
        raise DefinitionError(
            f"the settings {cls.__name__} must be a dataclass or a pydantic model"
        )
    compiler = Compiler(SchemaConfig())
    compiler.reads_settings = True
    codec = compiler.compile(cls, scope)
    properties, fields = codec.schema.get("properties", {}), []
    if len(properties) != len(hints):
        raise DefinitionError(f"each field of the settings {cls.__name__} needs a schema")
    described = split_docstring(own_docstring(cls), list(hints), of_class=True)[1]
    for (name, hint), (key, schema) in zip(hints.items(), properties.items(), strict=True):
        classes = list(_classes_in(*hint))
        text = {"description": described[name]} if name in described else {}
        variable = f"{cls.__mcpkit_settings__}{name.upper()}"
        if key.isupper() and key not in (name.upper(), variable):
            raise DefinitionError(f"{cls.__name__}.{name} is read from {variable}; drop its alias")
        fields.append(
            Setting(
                name,
                key,
                variable,
                schema={**text, **without_null(schema)},
                is_required=key in codec.schema.get("required", ()),
                is_secret=any(re.fullmatch("Secret(Str|Bytes)?", c.__name__) for c in classes),
                is_path=_is_only_paths(*hint),
                may_be_path=any(issubclass(each, Path) for each in classes),
            )
        )
    return codec, fields


def _classes_in(hint: Any, scope: Scope) -> Iterator[type]:
    bare, scope, _ = peel(hint, scope)
    if get_origin(bare) is None and isinstance(bare, type):
        yield bare
    for argument in get_args(bare):
        if isinstance(argument, type) or get_origin(argument):
            yield from _classes_in(argument, scope)


def _is_only_paths(hint: Any, scope: Scope) -> bool:
    """Tell whether a hint is for paths on this machine, and for no other text."""
    bare, scope, _ = peel(hint, scope)
    parts = [part for part in get_args(bare) if part not in (type(None), ...)]
    if get_origin(bare) is None:
        return isinstance(bare, type) and issubclass(bare, Path)
    is_types = all(isinstance(part, type) or get_origin(part) for part in parts)
    return bool(parts) and is_types and all(_is_only_paths(part, scope) for part in parts)


def settings_of(cls: type) -> list[Setting]:
    return _compiled(cls)[1]


#: Keeps each secret's text registered for hiding, whatever the settings class does with the value.
_secrets: dict[str, list[Secret]] = {}


def read(cls: type) -> Any:
    """Build a settings instance. Each field comes from its flag, else variable, else default."""
    codec, fields = _compiled(cls)
    values = {}
    for field in fields:
        has_home = field.may_be_path and field.default_text.startswith("~")
        if text := field.given() or (field.default_text if has_home else ""):
            value = values[field.key] = field.value_of(text)
            if field.is_secret:
                _secrets[field.variable] = [*map(Secret, value if type(value) is list else [value])]
    missing = [field for field in fields if field.is_required and field.key not in values]
    try:
        return codec.load(values, ConversionState())
    except Invalid as invalid:
        wrong = [problem for problem in invalid.problems if problem.kind != "missing"]
        if missing and not wrong:
            raise MissingSettings(missing_text(missing)) from None
        lines = (_describe(problem, cls, fields) for problem in invalid.problems)
        raise DefinitionError(hide_secrets("\n".join(lines))) from None


def missing_text(missing: list[Setting]) -> str:
    lines = (f"  {field.variable}  {field.schema.get('description', '')}" for field in missing)
    return "\n".join(["these settings are missing; set their variables:", *map(str.rstrip, lines)])


def _describe(problem: Problem, cls: type, fields: list[Setting]) -> str:
    field = next((f for f in fields if problem.path[:1] in ((f.key,), (f.name,))), None)
    if field is None:  # a check of the whole class failed, and its value would show every setting
        return f"the settings {cls.__mcpkit_settings__}*: {problem.expected}"  # type: ignore[attr-defined]
    value = "***" if field.is_secret else problem.value
    text = Problem(problem.kind, problem.expected, value, problem.choices, problem.path[1:])
    source = " (from its flag)" if field.variable in from_flags else ""
    return f"{field.variable}{source}: {text.describe()}"
