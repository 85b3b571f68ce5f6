"""Tools: their definitions, and `tools/call` from its arguments to its result."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import Cancelled, DefinitionError, MissingScopes, ToolError
from mcpkit._base.json import JSON, copy, encode
from mcpkit._features.component import BaseComponent, Options
from mcpkit._features.service import Hook, Service
from mcpkit._functions.calling import (
    arounds_for,
    call_function,
    options_for,
    place_of,
    takes_context,
)
from mcpkit._functions.content import HINTS
from mcpkit._functions.context import Context
from mcpkit._functions.results import Renderer, error_result
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.failures import explain
from mcpkit._protocol.request import scope_set
from mcpkit._schema.codec import ConversionState
from mcpkit._schema.compiler import Compiler
from mcpkit._schema.problems import Invalid
from mcpkit._schema.records import Record
from mcpkit._schema.signature import ASYNC_GENERATOR

if TYPE_CHECKING:
    from mcpkit._functions.questions.conversation import Conversation
    from mcpkit._schema.validation import Published

#: A host with nobody to ask sends `cancel` by itself, so that is not the user's refusal.
_NOT_CONFIRMED = {
    "decline": "The user declined",
    "cancel": "The request for confirmation got no answer, and this host may be unable to ask",
}
#: Keys that hosts add to the arguments: Gemini CLI's, and n8n's with those that accompany it.
_ADDED_BY_HOSTS = {
    "wait_for_previous": ("wait_for_previous",),
    "toolCallId": ("toolCallId", "sessionId", "action", "chatInput", "tool"),
}


class ToolOptions(Options, total=False):
    """The options of a tool."""

    read_only: bool
    """Tells clients that the tool changes nothing."""
    destructive: bool
    """Tells clients whether the tool may delete or overwrite data."""
    idempotent: bool
    """Tells clients that repeating a call has no further effect."""
    open_world: bool
    """Tells clients whether the tool reaches the outside world, as a web search does."""
    annotations: Mapping[str, Any] | object
    """The tool's `annotations` to publish, as a dict or an object. Keys may be in snake case."""
    timeout: float
    """Seconds until a call fails. Default: the server's."""
    confirm: str
    """A question that the user must accept first, such as `"Delete {name}?"`."""
    scopes: Collection[str]
    """The OAuth scopes that a caller needs over HTTP."""
    structured_output: bool
    """`False` drops the output schema. `True` gives one to a `str` or `Any` result too."""
    input_schema: Mapping[str, Any]
    """A JSON Schema to publish unchanged, in place of the one from the hints."""
    enforced_schema: Callable[[], Mapping[str, Any]]
    """A function giving the schema to enforce in place of `input_schema`. Run at the first call."""
    output_schema: Mapping[str, Any]
    """A JSON Schema of an object, to publish unchanged and to check each result against."""


class Tool(BaseComponent):
    """A function that a model can call, with the schemas of its arguments and its result."""

    kind = "tool"
    #: Whether a warning has been logged that a result was too large for hosts.
    was_large = False
    option_names = ToolOptions.__optional_keys__

    def _build(self, final: bool) -> None:
        options, compiler = self.options, Compiler(self.config)
        self._check_tool()
        published = options.get("input_schema")
        text, members = self.function.describe(compiler, open_ended=published is not None)
        takes_others = published is not None and self.function.takes_any_keyword
        self.parameters = Record(members, others=self.config.anything if takes_others else None)
        self._published: Published | None = None
        self._declared = {key for member in members for key in (member.key, *member.other_keys)}
        self._enforced = options.get("enforced_schema")
        if self._enforced is not None and (published is None or not callable(self._enforced)):
            raise DefinitionError("enforced_schema is a function, and goes with an input_schema")
        if published is not None:
            self._adopt_schema(published)
        schema = published or compiler.document(self.parameters.schema)
        has_headers = published or compiler.has_keywords
        self.header_parameters = header_parameters(schema) if has_headers else {}
        self.renderer = Renderer(self.signature, self.config, options, final)
        self.patterns = compiler.patterns
        if self._published:
            self.patterns += self._published.validator.searchers
        self.scopes = scope_set(options.get("scopes", ()))
        self._confirm = options.get("confirm")
        self.may_ask = bool(self.function.takes_context or self._confirm)
        if self._confirm:
            self._check_placeholders(self._confirm)
        hints = {HINTS[name]: bool(value) for name, value in options.items() if name in HINTS}
        self._define(
            text,
            inputSchema=schema,
            outputSchema=self.renderer.schema,
            annotations={**options.get("annotations", {}), **hints} or None,
        )

    def _check_tool(self) -> None:
        if self.signature.has_flag(ASYNC_GENERATOR):
            raise DefinitionError("a tool cannot stream; return a list, and report progress")
        timeout = self.options.get("timeout", 1)
        if not isinstance(timeout, (int, float)) or not timeout > 0:
            raise DefinitionError(f"timeout must be a number of seconds above 0, not {timeout!r}")

    def _adopt_schema(self, schema: JSON) -> None:
        if schema.get("type") != "object" or not isinstance(schema.get("properties", {}), dict):
            raise DefinitionError(
                'input_schema must have "type": "object", and a dict of properties'
            )
        for member in self.parameters.members if "properties" in schema else ():
            if member.required and member.key not in schema["properties"]:
                raise DefinitionError(f"input_schema lacks {member.key!r}; add it, or a default")
        undeclared = schema.get("properties", {}).keys() - self._declared
        if undeclared and not self.parameters.others:
            raise DefinitionError(
                f"no parameter takes {min(undeclared)!r} from input_schema; add one, or **kwargs"
            )
        self._declared |= undeclared
        if not self._enforced:
            self._enforce(schema)

    def _enforce(self, schema: JSON) -> None:
        from mcpkit._schema.from_schema import SchemaReader
        from mcpkit._schema.validation import Published

        try:
            repairs = SchemaReader(Compiler(self.config), schema).read(schema)
        except (TypeError, ValueError, AttributeError) as error:
            raise DefinitionError(f"input_schema is no valid JSON Schema: {error}") from None
        self._published = Published(schema, repairs)

    def _check_placeholders(self, text: str) -> None:
        from string import Formatter

        try:
            fields = [field for _, field, _, _ in Formatter().parse(text) if field is not None]
        except ValueError as error:
            raise DefinitionError(f"confirm: {error}") from None
        for field in fields:
            if re.split(r"[.\[]", field)[0] not in {p.name for p in self.function.given}:
                raise DefinitionError(f"confirm mentions {{{field}}}; name one of the parameters")

    def authorize(self, exchange: Exchange) -> None:
        """Raise unless the caller has the tool's scopes. A local user with no principal has all."""
        principal = exchange.principal
        if principal is None and not exchange.channel.is_remote:
            return
        if principal is None or not self.scopes <= principal.scopes:
            wanted = " ".join(sorted(self.scopes))
            raise MissingScopes(f"{self.name} needs a token with scope: {wanted}", self.scopes)

    def call(
        self, exchange: Exchange, options: JSON, conversation: Conversation | None = None
    ) -> Coroutine[Any, Any, JSON]:
        return call_function(
            exchange,
            self.name,
            self.function,
            partial(self.load_arguments, exchange),
            self.renderer.render,
            place=place_of(self.function, self.options, options),
            arounds=arounds_for(exchange, self),
            conversation=conversation,
            timeout=options.get("timeout"),
            cancellable=options.get("cancellable", True),
        )

    def load_arguments(self, exchange: Exchange, context: Context | None) -> JSON:
        """Validate and convert a call's arguments, and get the user's confirmation if needed."""
        given = exchange.params.get("arguments", {})
        if type(given) is dict and not given.keys() <= self._declared:
            added = {k for key, keys in _ADDED_BY_HOSTS.items() if key in given for k in keys}
            given = {k: v for k, v in given.items() if k in self._declared or k not in added}
        if context:  # copy, as the function may change a list in the arguments and then be replayed
            given = copy(given)
        if self._enforced and not self._published:
            self._enforce(self._enforced())
        try:
            if self._published:
                given = self._published.load(given, ConversionState())
            (state := ConversionState()).source = exchange.source
            arguments: JSON = self.parameters.load(given, state)
        except Invalid as invalid:
            raise ToolError(f"Invalid arguments for {self.name}:\n{invalid}") from None
        except RecursionError:
            raise ToolError(f"Invalid arguments for {self.name}: nested too deeply.") from None
        if self._confirm:
            defaults = {parameter.name: parameter.default for parameter in self.function.given}
            assert context is not None
            action = context._asker.confirm_first(self._confirm.format_map(defaults | arguments))
            if action != "accept":
                raise ToolError(f"{_NOT_CONFIRMED[action]}, so {self.name} was not run.")
        return arguments


async def call_tool(service: Service, exchange: Exchange) -> JSON:
    """Run a tool. Its failure is a result with `isError`, so that the model can read it."""
    catalogue, name = service.catalogue, exchange.text("name")
    visible = catalogue.seen_by(exchange)
    found = catalogue.tools.get(name) if visible is catalogue.unfiltered else None
    tool: Tool = found or visible.require("tool", name, "tools")
    if exchange.held_error:
        raise exchange.held_error
    if tool.scopes:
        tool.authorize(exchange)
    options, params = options_for(exchange, tool.options, tool.inherited_options), exchange.params
    has_arounds = tool.inherited_arounds or service.parents or service.settings.arounds
    may_ask = tool.may_ask or (has_arounds and takes_context(arounds_for(exchange, tool)))
    try:
        if service.interceptors and exchange.channel.from_client:
            attempt = partial(_intercept, service, tool, options)
        elif may_ask or "requestState" in params or "inputResponses" in params:
            attempt = partial(tool.call, exchange, options)
        else:
            result = await tool.call(exchange, options)
            return _without_secrets(result) if "isError" in result else result
        from mcpkit._functions.questions.conversation import with_answers

        replays, confirms = options.get("replay", False), "confirm" in options
        return _without_secrets(await with_answers(service, exchange, attempt, replays, confirms))
    except (Cancelled, GeneratorExit):
        raise
    except BaseException as error:
        return error_result(explain(error, exchange, f"tool {tool.name}"))


def _without_secrets(result: JSON) -> JSON:
    """Hide the secrets in an error result that a function returned, as for a raised error."""
    if not result.get("isError"):
        return result
    from mcpkit._base.secrets import hide_secrets_in

    return dict(hide_secrets_in(result))


async def _intercept(
    service: Service, tool: Tool, options: JSON, conversation: Conversation
) -> JSON:
    """Offer the call to each interceptor that wants it, and to the tool last."""
    exchange = conversation.first

    def arguments(hook: Hook, context: Context | None) -> JSON:
        tool.load_arguments(exchange, context)
        return hook.function.by_position(context, tool.signature.function, hook.definition)

    for hook in filter(None, (interceptor(tool) for interceptor in service.interceptors)):
        result = await call_function(
            exchange,
            tool.name,
            hook.function,
            partial(arguments, hook),
            place=place_of(hook.function, tool.options, options) if hook.in_turn else "plugin",
            conversation=conversation,
        )
        if result is not None:
            return dict(result)
    return await tool.call(exchange, options, conversation)


def header_parameters(schema: JSON) -> dict[str, tuple[str, ...]]:
    """Map each `x-mcp-header` name to the path of the argument that the header mirrors.

    A mistake raises here, because clients drop a tool whose headers are invalid.
    """
    mentions = encode(schema).count('"x-mcp-header":')
    found: dict[str, tuple[str, ...]] = {}
    for path, field in _properties(schema, ()) if mentions else ():
        if (header := field.get("x-mcp-header")) is None:
            continue
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", str(header), re.ASCII):
            raise DefinitionError(f"parameter {path[-1]!r}: {header!r} is no header name")
        if field.get("type") not in ("string", "integer", "boolean"):
            raise DefinitionError(f"parameter {path[-1]!r}: a header needs a str, int or bool")
        found[header.lower()] = path
    if len(found) < mentions:
        raise DefinitionError("each header needs its own name, and no list or union above it")
    return found


def _properties(schema: JSON, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], JSON]]:
    for key, field in schema.get("properties", {}).items():
        if isinstance(field, dict):
            yield (*path, key), field
            yield from _properties(field, (*path, key))
