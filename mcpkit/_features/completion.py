"""What resources and prompts share: arguments that arrive as text, and their completion."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import INVALID_PARAMS, DefinitionError, ProtocolError
from mcpkit._base.json import JSON, copy, encode
from mcpkit._features.component import BaseComponent, Options
from mcpkit._features.service import Service
from mcpkit._functions.calling import arounds_for, call_function, options_for, place_of
from mcpkit._functions.function import Function
from mcpkit._protocol.exchange import Exchange
from mcpkit._schema.codec import ConversionState
from mcpkit._schema.compiler import Compiler
from mcpkit._schema.problems import Invalid
from mcpkit._schema.records import Record
from mcpkit._schema.scalars import wire_value
from mcpkit._schema.signature import Signature

if TYPE_CHECKING:
    from mcpkit._functions.questions.conversation import Conversation

MAX_COMPLETIONS = 100


class CompletableOptions(Options, total=False):
    """The options of a prompt, which a resource takes too."""

    complete: Mapping[str, Callable[..., Any]]
    """Maps an argument's name to a function that takes the text so far and suggests values."""


class Completable(BaseComponent):
    """A resource or a prompt: its arguments come from a person, who may be offered completions."""

    def _describe(self, final: bool) -> str:
        text, members = self.function.describe(compiler := Compiler(self.config))
        self.patterns = compiler.patterns
        self.parameters = Record(members)
        self._completers = {
            name: Function(Signature(completer), final)
            for name, completer in self.options.get("complete", {}).items()
        }
        for name in self._completers.keys() - self.parameters.by_key.keys():
            raise DefinitionError(f"complete names {name!r}; name one of the parameters")
        return text

    def _functions(self) -> Sequence[Function]:
        return [self.function, *self._completers.values()]

    def replays(self, exchange: Exchange) -> bool:
        return bool(options_for(exchange, self.options, self.inherited_options).get("replay"))

    def _call(
        self,
        exchange: Exchange,
        function: Function,
        arguments: Callable[[], JSON],
        render: Callable[[Any], Any],
        conversation: Conversation | None = None,
    ) -> Coroutine[Any, Any, Any]:
        options = options_for(exchange, self.options, self.inherited_options)
        return call_function(
            exchange,
            self.name,
            function,
            lambda _: arguments(),
            render,
            place=place_of(function, self.options, options),
            arounds=arounds_for(exchange, self),
            conversation=conversation,
            cancellable=options.get("cancellable", True),
        )

    def _load(self, arguments: Any) -> JSON:
        if isinstance(arguments, dict):  # hosts send "" for an optional field that was left blank
            members = self.parameters.members
            blank = {m.key for m in members if not m.required and not m.codec.takes_text}
            arguments = {k: v for k, v in arguments.items() if v != "" or k not in blank}
        try:
            return self.parameters.load(copy(arguments), ConversionState())  # type: ignore[no-any-return]
        except Invalid as invalid:
            message = f"Invalid arguments for {self.name}:\n{invalid}"
            raise ProtocolError(INVALID_PARAMS, message) from None

    async def complete(self, exchange: Exchange, name: str, typed: str, others: JSON) -> JSON:
        if completer := self._completers.get(name):
            given = completer.by_position(typed, others)
            values = await self._call(exchange, completer, lambda: given, _as_texts)
        else:
            member = self.parameters.by_key.get(name)
            fixed = _as_texts(_fixed_values(member.codec.schema) if member else ())
            values = [value for value in fixed if value.lower().startswith(typed.lower())]
        more = len(values) > MAX_COMPLETIONS
        return {"values": values[:MAX_COMPLETIONS], "total": len(values), "hasMore": more}


async def complete(service: Service, exchange: Exchange) -> JSON:
    match exchange.params:
        case {"ref": {"type": "ref/prompt", "name": str(key)}}:
            kind, tables = "prompt", ["prompts"]
        case {"ref": {"type": "ref/resource", "uri": str(key)}}:
            kind, tables = "resource", ["resources", "templates"]
        case _:
            raise ProtocolError(INVALID_PARAMS, "ref must name a prompt or a resource template")
    component: Completable = service.catalogue.seen_by(exchange).require(kind, key, *tables)
    match exchange.params:
        case {"context": {"arguments": dict(others)}}:
            pass
        case _:
            others = {}
    match exchange.params:
        case {"argument": {"name": str(argument), "value": str(typed)}}:
            return {"completion": await component.complete(exchange, argument, typed, others)}
    raise ProtocolError(INVALID_PARAMS, "argument must have a name and a value")


def _as_texts(values: Iterable[Any] | None) -> list[str]:
    wires = map(wire_value, values or ())
    return [encode(wire) if isinstance(wire, bool) else str(wire) for wire in wires]


def _fixed_values(schema: JSON) -> list[Any]:
    if "anyOf" in schema:
        return [value for branch in schema["anyOf"] for value in _fixed_values(branch)]
    return list(schema.get("enum", [True, False] if schema.get("type") == "boolean" else []))
