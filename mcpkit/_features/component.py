"""What tools, resources and prompts have in common."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict

from mcpkit._base.errors import DefinitionError, UnresolvedName, refuse_text_as_switch
from mcpkit._base.json import JSON, encode, without_none
from mcpkit._functions.calling import place_of
from mcpkit._functions.content import HINTS, annotations_of
from mcpkit._functions.function import Function, blamed_on
from mcpkit._protocol.request import Component
from mcpkit._runtime.executor import Place
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import nearest
from mcpkit._schema.signature import Signature

if TYPE_CHECKING:
    from typing_extensions import Self

_TEXT_OPTIONS = ("name", "title", "description", "confirm", "mime_type", "uri")
_SWITCHES = ("parallel", "cancellable", "replay")


class Options(TypedDict, total=False):
    """The options that tools, resources and prompts all take."""

    name: str
    """The name that clients use. Default: the function's."""
    title: str
    """A name to show people."""
    description: str
    """The description to publish, in place of the docstring's."""
    icons: Sequence[Mapping[str, Any]]
    """Icons for a host to show, each a dict with a `src`."""
    meta: Mapping[str, Any]
    """Plain JSON, published as `_meta`."""
    tags: Collection[str]
    """Labels for selecting the component, as with `--only`. They are not published."""
    parallel: bool
    """Let this sync function overlap with others, on a pool's thread. Default: the server's."""
    main_thread: bool
    """Run this sync function on the main thread, in turn, whatever the server's default."""
    cancellable: bool
    """`False` lets the function finish when its call is cancelled or times out."""
    replay: bool
    """After a question, run the function again from the top. Default: the server's."""


class BaseComponent:
    """A tool, a resource or a prompt: a function, its options, and the definition clients see."""

    kind: Literal["tool", "resource", "prompt"]
    option_names: ClassVar[frozenset[str]]
    function: Function
    #: The component's entry in a list, as the newest revision writes it.
    definition: JSON
    #: The schema's regular expressions that Python's `re` runs on arguments.
    patterns: Sequence[str] = ()
    #: False while a name in the function's hints is still undefined.
    ready = False
    #: The component's place in the server's lists, which a cursor points into.
    position = 0
    #: How many earlier components had this key. It keeps their cursors from matching this
    #: component.
    generation = 0
    #: The included server's component that this is a copy of.
    original: BaseComponent | None = None
    #: The included server's filters, which still apply to this copy.
    inherited_filters: Sequence[Callable[..., object]] = ()
    #: The `@server.around` functions of the included server, and of any servers that it includes.
    inherited_arounds: Sequence[list[Function]] = ()
    #: The included server's defaults for `timeout`, `parallel` and `replay`.
    inherited_options: Mapping[str, Any] = {}

    def __init__(
        self, signature: Signature, options: Mapping[str, Any], config: SchemaConfig
    ) -> None:
        self.signature, self.config = signature, config
        self.options = without_none(**options)
        if "annotations" in self.options:
            self.options["annotations"] = annotations_of(self.options["annotations"])
        self.name: str = self.options.get("name", signature.name)
        if self.options or self.name == "<lambda>":
            with blamed_on(signature):
                self._check_options()
        tags = self.options.get("tags", ())
        self.tags = frozenset([tags] if isinstance(tags, str) else tags)
        #: The read-only `Component` that users get.
        self.view = Component(self)
        self.prepare(final=False)

    @property
    def takes_context(self) -> bool:
        return any(function.takes_context for function in self._functions())

    def places(self, defaults: Mapping[str, Any]) -> Iterator[Place]:
        """Say where each of its functions would run, in a server with these defaults."""
        options = {**defaults, **self.inherited_options, **self.options}
        return (place_of(function, self.options, options) for function in self._functions())

    def _functions(self) -> Sequence[Function]:
        return [self.function]

    def lineage(self) -> Iterator[BaseComponent]:
        """Yield this component, then its original in each included server, outermost first."""
        component: BaseComponent | None = self
        while component:
            yield component
            component = component.original

    @property
    def key(self) -> str:
        """Give the name or URI by which a client asks for the component."""
        return self.name

    @property
    def table(self) -> str:
        """Give the name of the catalogue's table that holds the component."""
        return f"{self.kind}s"

    def prepare(self, final: bool) -> None:
        """Build the definition. Unless `final`, an undefined name in a hint only postpones that."""
        if self.ready:
            return
        try:
            with blamed_on(self.signature):
                self.function = Function(self.signature, final)
                self._build(final)
        except UnresolvedName:
            if final:
                raise
        else:
            self.ready = True

    def copy(self, prefix: str | None = None) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), original=self, view=Component(clone), inherited_filters=())
        if prefix:
            clone.name = f"{prefix.removesuffix('_')}_{self.name}"
            if clone.ready:
                clone.definition = {**self.definition, "name": clone.name}
        return clone

    def rebound(self, function: Callable[..., Any], config: SchemaConfig) -> Self:
        """Rebuild a marked component for the callable and the server that it ends up with."""
        is_plain = not config.types and not config.explicit_null
        if function is self.signature.function and is_plain:
            return self
        return type(self)(Signature(function, self.signature.scope.names), self.options, config)

    def _build(self, final: bool) -> None:
        raise NotImplementedError

    def _define(self, description: str, **fields: Any) -> None:
        options = self.options
        self.definition = without_none(
            name=self.name,
            title=options.get("title"),
            description=options.get("description", description) or None,
            **fields,
            icons=options.get("icons"),
            _meta=options.get("meta"),
        )

    def _check_options(self) -> None:
        for name, value in self.options.items():
            if name not in self.option_names:
                hint = _decorator_of_a_plugin(name) or nearest(name, self.option_names)
                raise DefinitionError(f"a {self.kind} has no option {name!r}{hint}")
            if name in _TEXT_OPTIONS and not isinstance(value, str):
                raise DefinitionError(f"{name} must be a string, not {value!r}")
            if name in ("tags", "scopes") and not isinstance(value, Collection):
                raise DefinitionError(f"{name} must be a list of strings, not {value!r}")
            if name in _SWITCHES and not isinstance(value, bool):
                raise DefinitionError(f"{name} must be True or False, not {value!r}")
            if name in HINTS or name in ("main_thread", "structured_output"):
                refuse_text_as_switch(**{name: value})
            if name in ("icons", "meta", "annotations", "input_schema", "output_schema"):
                self._check_json(name, value)
        if self.options.get("main_thread") and self.signature.is_async:
            raise DefinitionError(
                "main_thread is for sync functions; an async one runs on the loop"
            )
        if self.options.get("main_thread") and self.options.get("parallel"):
            raise DefinitionError("main_thread and parallel contradict each other; choose one")
        if not self.name or self.name == "<lambda>":
            raise DefinitionError("it has no name; give it one with name=...")

    @staticmethod
    def _check_json(name: str, value: Any) -> None:
        try:
            encode(value)
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"{name} must hold plain JSON: {error}") from None
        if name == "icons":
            if not all(isinstance(icon, dict) and "src" in icon for icon in value):
                raise DefinitionError('icons must be a list such as [{"src": "https://..."}]')
        elif not isinstance(value, dict):
            raise DefinitionError(f"{name} must be a dict")


def _decorator_of_a_plugin(option: str) -> str:
    """Suggest a plugin's decorator for an unknown option, which other frameworks may have."""
    from importlib import import_module
    from importlib.metadata import entry_points

    for point in entry_points(group="mcpkit.plugins"):
        if point.name in (option, f"{option}s") and hasattr(import_module(point.module), option):
            return f"; use @{option}, from {point.module}"
    return ""
