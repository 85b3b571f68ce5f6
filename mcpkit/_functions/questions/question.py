"""`Question`: what a function can ask the client, and how each answer is read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mcpkit._base.json import JSON, encode, without_none
from mcpkit._functions.content import Content, Message, as_list, messages_of
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import mismatch

ELICIT, SAMPLE, LIST_ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"

#: A question's params, and the function that reads its answer or raises `Invalid`.
Built = tuple[JSON, Callable[[JSON], Any]]


class Question:
    """A question for `ctx.ask`. Each constructor matches the `Context` method of its name."""

    _method: str
    _build: Callable[[SchemaConfig], Built]

    @classmethod
    def _of(cls, method: str, build: Callable[[SchemaConfig], Built]) -> Question:
        question = cls()
        question._method, question._build = method, build
        return question

    @classmethod
    def confirm(cls, text: str) -> Question:
        """Make a question that asks the user to confirm `text`. The answer is True or False."""
        params = {"message": text, "requestedSchema": {"type": "object", "properties": {}}}
        return cls._of(ELICIT, lambda _: (params, _is_accepted))

    @classmethod
    def _action(cls, text: str) -> Question:
        """Make a question like `confirm`, whose answer is "accept", "decline" or "cancel"."""
        params = {"message": text, "requestedSchema": {"type": "object", "properties": {}}}
        return cls._of(ELICIT, lambda _: (params, _action_of))

    @classmethod
    def elicit(cls, text: str, type: Any = str, *, url: str | None = None) -> Question:
        """Make a question that asks the user for a value of `type`, or to open `url`.

        The answer is the value, or True if they agree to open `url`. If they refuse, it is None.
        """
        if url is not None:
            params = {"mode": "url", "message": text, "url": url}
            return cls._of(ELICIT, lambda _: (params, lambda reply: _is_accepted(reply) or None))

        def build(config: SchemaConfig) -> Built:
            from mcpkit._functions.questions.forms import form

            params, read = form(text, type, config)
            return params, lambda answer: read(answer) if _is_accepted(answer) else None

        return cls._of(ELICIT, build)

    @classmethod
    def sample(
        cls,
        messages: str | Content | Message | Sequence[str | Content | Message],
        *,
        system: str | None = None,
        max_tokens: int = 1000,
        temperature: float | None = None,
    ) -> Question:
        """Make a question for the client's model. The answer is the text of its reply."""
        params = without_none(
            messages=messages_of(messages),
            maxTokens=max_tokens,
            systemPrompt=system,
            temperature=temperature,
        )
        if any(m["content"]["type"].startswith("resource") for m in params["messages"]):
            raise TypeError("a model can be shown text, images and audio, but no resource")
        return cls._of(SAMPLE, lambda _: (params, _sampled_text))

    @classmethod
    def list_roots(cls) -> Question:
        """Make a question that asks the client for its roots (folders)."""
        return cls._of(LIST_ROOTS, lambda _: ({}, _roots))


def digest(value: Any) -> str:
    from hashlib import sha256

    return sha256(encode(value).encode()).hexdigest()[:24]


def _is_accepted(answer: JSON) -> bool:
    return _action_of(answer) == "accept"


def _action_of(answer: JSON) -> str:
    action = answer.get("action")
    if action not in ("accept", "decline", "cancel"):
        raise mismatch('an action of "accept", "decline" or "cancel"', action)
    return str(action)


def _sampled_text(answer: JSON) -> str:
    blocks = as_list(answer.get("content"))
    texts = [b.get("text") for b in blocks if isinstance(b, dict) and b.get("type") == "text"]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise mismatch("text content", answer.get("content"))
    return "".join(map(str, texts))


def _roots(answer: JSON) -> list[JSON]:
    roots = answer.get("roots")
    if isinstance(roots, list) and all(
        isinstance(root, dict) and isinstance(root.get("uri"), str) for root in roots
    ):
        return roots
    raise mismatch("a list of roots, each with a uri", roots)
