"""A user's function and its parameters, with the markers `Depends`, `Within` and `@settings`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from mcpkit._base.errors import DefinitionError, LeftOut, UnresolvedName, refuse_text_as_switch
from mcpkit._base.json import JSON
from mcpkit._functions.context import Context
from mcpkit._schema.codec import MISSING
from mcpkit._schema.compiler import Compiler
from mcpkit._schema.docstrings import split_docstring
from mcpkit._schema.hints import Scope, is_built_in, peel_optional
from mcpkit._schema.metadata import Confinement, FieldMetadata, is_field, refuse_injection
from mcpkit._schema.records import Member
from mcpkit._schema.signature import (
    ASYNC_GENERATOR,
    EMPTY,
    POSITIONAL_ONLY,
    VAR_KEYWORD,
    VAR_POSITIONAL,
    Parameter,
    Signature,
)

C = TypeVar("C", bound=type)


class Depends:
    """A marker that injects what `provider` returns or yields into a parameter.

    Write `db: Annotated[Connection, Depends(connect)]`. The provider runs for each call. With
    `shared=True` it runs once, and is closed at shutdown.
    """

    def __init__(self, provider: Callable[..., Any], *, shared: bool = False) -> None:
        if not callable(provider):
            raise DefinitionError(f"Depends takes the provider itself, not its value: {provider!r}")
        refuse_text_as_switch(shared=shared)
        self.provider = provider
        """The function or generator, sync or async, that makes the value."""
        self.shared = shared
        """Whether one value serves every call."""


class Within(Confinement):
    """A marker that keeps a path argument inside a folder: `Annotated[Path, Within("data")]`.

    The function gets the resolved path. To take the folder from a setting, name the settings class
    and its field: `Within(Config, "root")`.
    """

    def __init__(self, folder: str | os.PathLike[str] | type, field: str | None = None, /) -> None:
        if isinstance(folder, type) or field is not None:
            from mcpkit._functions.settings import settings_of

            if not (isinstance(folder, type) and field):
                raise DefinitionError('name a settings class and a field: Within(Config, "root")')
            if not is_settings_class(folder):
                raise DefinitionError(f"Within: {folder.__name__} is not marked with @settings")
            if field not in (names := [each.name for each in settings_of(folder)]):
                known = ", ".join(names)
                raise DefinitionError(
                    f"Within: {folder.__name__} has no field {field!r}; its fields: {known}"
                )
            self._settings, self._folder = folder, field
        elif id(folder) in _default_paths:
            remedy = _default_paths[id(folder)][1]
            raise DefinitionError(f"that is only the setting's default; write {remedy}")
        elif not isinstance(folder, (str, os.PathLike)) or not folder:
            raise DefinitionError(f"Within needs a folder, not {folder!r}")
        else:
            self._folder = os.path.abspath(os.path.expanduser(folder))

    def _confine(self, path: Any) -> Any:
        from mcpkit._functions.paths import confined, folder_in

        folder = folder_in(self._settings, self._folder) if self._settings else self._folder
        return None if path is None else confined(path, folder)


#: The default paths of settings, by id, each with the remedy for `Within(Config.root)`. That
#: mistake passes the default, and not the configured value.
_default_paths: dict[int, tuple[object, str]] = {}


def settings(prefix: str) -> Callable[[C], C]:
    """Mark a dataclass or a pydantic model as settings, which a function gets by a type hint.

    Each field is read from its command-line flag, or else from its environment variable, whose name
    starts with `prefix`.
    """
    if not isinstance(prefix, str) or not re.fullmatch(r"([A-Za-z_]\w*)?", prefix, re.ASCII):
        raise DefinitionError('write @settings(prefix="APP_"), for variables such as APP_PORT')
    start = f"{prefix.upper().removesuffix('_')}_" if prefix else ""

    def mark(cls: C) -> C:
        cls.__mcpkit_settings__ = start  # type: ignore[attr-defined]
        for name, default in vars(cls).items():
            if isinstance(default, os.PathLike):
                _default_paths[id(default)] = (default, f'Within({cls.__name__}, "{name}")')
        return cls

    return mark


def is_settings_class(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "__mcpkit_settings__")


def _provider_of_settings(cls: type) -> Provider:
    """Make a provider that reads a settings class, in case the server's start has not read it."""
    from mcpkit._functions.settings import read, settings_of

    settings_of(cls)  # so that a mistake in the class shows now
    provider = Provider(Depends(lambda: read(cls), shared=True), final=True)
    provider.key, provider.function.settings = cls, [cls]
    return provider


class Provider:
    """The function behind a `Depends`, checked, with the providers that it depends on in turn."""

    def __init__(self, depends: Depends, final: bool, chain: tuple[Any, ...] = ()) -> None:
        provider, self.shared = depends.provider, depends.shared
        self.key: Any = id(provider) if type(provider).__hash__ is None else provider
        if self.key in chain:
            raise DefinitionError("providers depend on each other in a circle")
        self.function = Function(Signature(provider), final, (*chain, self.key))
        name = self.function.signature.name
        for parameter in self.function.given:
            is_variadic = parameter.kind in (VAR_POSITIONAL, VAR_KEYWORD)
            if parameter.default is EMPTY and not is_variadic:
                raise DefinitionError(
                    f"the provider {name} has no value for {parameter.name!r}; "
                    "give it a default, a Depends or the hint Context"
                )
        if self.shared and not all(p and p.shared for p in self.function.injected.values()):
            raise DefinitionError(
                f"the shared provider {name} outlives a call, so it can take only shared providers"
            )


class Function:
    """A user's function, with its parameters sorted into client-given and injected ones.

    `final` means that the server is starting, so every name in a hint must be defined by now.
    """

    def __init__(self, signature: Signature, final: bool, chain: tuple[Any, ...] = ()) -> None:
        self.signature = signature
        self.given: list[Parameter] = []
        #: A provider for each injected parameter, or None for the context.
        self.injected: dict[str, Provider | None] = {}
        #: The settings classes that the function or its providers take.
        self.settings: list[type] = []
        self._positional = [p for p in signature.parameters if p.kind == POSITIONAL_ONLY]
        #: Default factories for the parameters that are left out of the schema and have a `Field`
        #: as their default, which Python would pass as it is.
        self._hidden_defaults: dict[str, Callable[[], Any]] = {}
        self.needs_binding = bool(self._positional)
        #: The callable, and what each `partial` in it wraps. A decorator may have marked any layer.
        self.layers = [signature.function]
        while isinstance(self.layers[-1], partial):
            self.layers.append(self.layers[-1].func)
        for parameter in signature.parameters:
            try:
                self._classify(parameter, final, chain)
            except RecursionError:
                raise
            except Exception as error:
                raise _parameter_error(parameter, error) from error.__cause__

    @classmethod
    def for_callback(cls, callback: Callable[..., Any], count: int) -> Function:
        """Wrap a callback whose first `count` parameters go by position, whatever their hints."""
        signature = Signature(callback)
        for parameter in signature.parameters[:count]:
            parameter.annotation = Any
        with blamed_on(signature):
            return cls(signature, final=True)

    @property
    def takes_context(self) -> bool:
        return any(p is None or p.function.takes_context for p in self.injected.values())

    @property
    def is_async_provider(self) -> bool:
        return self.signature.is_async or self.signature.has_flag(ASYNC_GENERATOR)

    @property
    def takes_any_keyword(self) -> bool:
        return any(parameter.kind == VAR_KEYWORD for parameter in self.given)

    def _classify(self, parameter: Parameter, final: bool, chain: tuple[Any, ...]) -> None:
        # Mcpkit's or another framework's.
        if type(parameter.default).__name__ in ("Depends", "_Depends"):
            raise DefinitionError("write it as Annotated[T, Depends(provider)], from mcpkit")
        # A provider would get the marker itself as its argument.
        if parameter.default is not EMPTY and chain:
            refuse_injection([parameter.default])
        if is_built_in(parameter.annotation):
            self.given.append(parameter)
            return
        try:
            hint, _, markers, _ = peel_optional(parameter.annotation, self.signature.scope)
        except UnresolvedName:
            found = _injection_behind(parameter.annotation, self.signature.scope, final)
            if found is None and not (chain and parameter.default is not EMPTY):
                raise
            hint, markers = found or (None, [])
        if any(marker is Depends for marker in markers):
            raise DefinitionError("Depends needs its provider: Annotated[T, Depends(provider)]")
        if parameter.name == "ctx" and parameter.annotation is EMPTY:
            raise DefinitionError("write `ctx: Context` to get the context, or give another hint")
        depends = [marker for marker in markers if isinstance(marker, Depends)]
        if depends and is_settings_class(depends[-1].provider):  # FastAPI's `Depends(Config)`
            hint, depends = depends[-1].provider, []
        if depends or is_settings_class(hint):
            provider = (
                Provider(depends[-1], final, chain) if depends else _provider_of_settings(hint)
            )
            self.injected[parameter.name] = provider
            self.settings += provider.function.settings
        elif hint is Context:
            self.injected[parameter.name] = None
        elif is_from_other_framework(hint) and hint.__name__ == "Context":
            raise DefinitionError("this Context is another framework's; import it from mcpkit")
        else:
            self.given.append(parameter)

    def describe(self, compiler: Compiler, open_ended: bool = False) -> tuple[str, list[Member]]:
        """Return the description, and a schema member for each parameter that the client gives."""
        signature = self.signature
        text, texts = split_docstring(signature.docstring, signature.all_names)
        members = []
        for parameter in self.given:
            if parameter.kind == VAR_KEYWORD and (open_ended or len(signature.parameters) > 1):
                continue
            try:
                if parameter.kind in (VAR_POSITIONAL, VAR_KEYWORD):
                    raise DefinitionError(
                        "*args and **kwargs have no schema; use a list or a dict parameter, "
                        "and functools.wraps in a decorator"
                    )
                required = parameter.default is EMPTY
                member = compiler.member(
                    parameter.name,
                    Any if parameter.annotation is EMPTY else parameter.annotation,
                    signature.scope,
                    MISSING if required else parameter.default,
                    required,
                    texts.get(parameter.name),
                )
            except RecursionError:
                raise
            except Exception as error:
                if isinstance(error, LeftOut) and self._leave_at_default(parameter):
                    continue
                raise _parameter_error(parameter, error) from error.__cause__
            members.append(member)
        self.settings += filter(None, (each._settings for each in compiler.confinements))
        return text, members

    def _leave_at_default(self, parameter: Parameter) -> bool:
        """Let a parameter that is not in the schema use its default. Tell whether it has one."""
        if not is_field(parameter.default):
            return parameter.default is not EMPTY
        if make_default := FieldMetadata([parameter.default]).make_default:
            self._hidden_defaults[parameter.name], self.needs_binding = make_default, True
        return bool(make_default)

    def by_position(self, *values: Any) -> JSON:
        """Map `values` to the first parameters by name. Values beyond the last are dropped."""
        return {p.name: value for p, value in zip(self.given, values, strict=False)}

    def bind(self, arguments: JSON) -> list[Any]:
        """Add the hidden defaults to `arguments`, then pop and return the positional-only ones."""
        arguments.update({name: make() for name, make in self._hidden_defaults.items()})
        return [arguments.pop(p.name, p.default) for p in self._positional]


def is_from_other_framework(hint: Any) -> bool:
    """Tell whether a class is the MCP SDK's or FastMCP's, and so must not be published as data."""
    package = hint.__module__.partition(".")[0] if isinstance(hint, type) else None
    return package in ("mcp", "mcp_types", "fastmcp")


def described(error: Exception) -> str:
    """Describe a failure to build a schema. Name the exception's type unless it is mcpkit's."""
    return str(error) if isinstance(error, DefinitionError) else f"{type(error).__name__}: {error}"


def _parameter_error(parameter: Parameter, error: Exception) -> DefinitionError:
    kind = UnresolvedName if isinstance(error, UnresolvedName) else DefinitionError
    return kind(f"parameter {parameter.name!r}: {described(error)}")


def _injection_behind(hint: Any, scope: Scope, final: bool) -> tuple[Any, list[Any]] | None:
    """Find `Context` or `Depends` in a hint that cannot be resolved.

    An injected parameter needs no schema, so its type may be imported for type checkers only.
    """
    text = hint if isinstance(hint, str) else getattr(hint, "__forward_arg__", "")
    if final and re.fullmatch(r"(mcpkit\.)?Context( \| None)?", text):
        return Context, []
    markers = list(getattr(hint, "__metadata__", ()))
    if written := re.match(r"[\w.]*Annotated\[.*?([\w.]*Depends\(.*)\]$", text, re.DOTALL):
        markers = list(scope.evaluate(f"[{written[1]}]"))
    return (None, markers) if any(isinstance(marker, Depends) for marker in markers) else None


@contextmanager
def blamed_on(signature: Signature) -> Iterator[None]:
    """Put the function's name in front of any `DefinitionError` that the block raises."""
    try:
        yield
    except DefinitionError as error:
        raise type(error)(f"{signature}: {error}") from None
    except RecursionError:
        raise DefinitionError(f"{signature}: a type in its hints expands without end") from None
