"""Prompts: their definitions, and `prompts/get`."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from mcpkit._base.json import JSON, without_none
from mcpkit._features.completion import Completable, CompletableOptions
from mcpkit._features.service import Service
from mcpkit._functions.content import messages_of
from mcpkit._protocol.exchange import Exchange

if TYPE_CHECKING:
    from mcpkit._functions.questions.conversation import Conversation


class Prompt(Completable):
    """A function that makes messages from arguments that the user fills in."""

    kind = "prompt"
    option_names = CompletableOptions.__optional_keys__

    def _build(self, final: bool) -> None:
        text = self._describe(final)
        arguments = [
            without_none(name=m.key, description=m.schema.get("description"), required=m.required)
            for m in self.parameters.members
        ]
        self._define(text, arguments=arguments or None)

    def get(self, conversation: Conversation) -> Coroutine[Any, Any, JSON]:
        exchange = conversation.first
        return self._call(
            exchange,
            self.function,
            lambda: self._load(exchange.params.get("arguments", {})),
            lambda value: without_none(
                description=self.definition.get("description"), messages=messages_of(value)
            ),
            conversation,
        )


async def get_prompt(service: Service, exchange: Exchange) -> JSON:
    from mcpkit._functions.questions.conversation import with_answers

    prompt: Prompt = service.catalogue.seen_by(exchange).require(
        "prompt", exchange.text("name"), "prompts"
    )
    return await with_answers(service, exchange, prompt.get, prompt.replays(exchange))
