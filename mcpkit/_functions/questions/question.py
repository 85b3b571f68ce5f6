"""What a function can ask, how it is put to each client, and how its answer is read."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcpkit._base.errors import MISSING_CAPABILITY, DefinitionError, ProtocolError, ToolError
from mcpkit._base.json import JSON, encode, without_none
from mcpkit._functions.content import Content, Message, as_list, messages_of
from mcpkit._protocol.adapt import adapt_messages
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.revisions import Revision
from mcpkit._schema.codec import MISSING, Codec, ConversionState
from mcpkit._schema.compiler import Compiler, SchemaConfig
from mcpkit._schema.hints import Scope
from mcpkit._schema.problems import mismatch
from mcpkit._schema.records import Record
from mcpkit._schema.unions import without_null

ELICIT, SAMPLE, LIST_ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"
_FORM_FORMATS = ("email", "uri", "date", "date-time")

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
        """Whether the user agrees."""
        params = {"message": text, "requestedSchema": {"type": "object", "properties": {}}}
        return cls._of(ELICIT, lambda _: (params, _is_accepted))

    @classmethod
    def _action(cls, text: str) -> Question:
        """As `confirm`, but it gives "accept", "decline" or "cancel"."""
        params = {"message": text, "requestedSchema": {"type": "object", "properties": {}}}
        return cls._of(ELICIT, lambda _: (params, _action_of))

    @classmethod
    def elicit(cls, text: str, type: Any = str, *, url: str | None = None) -> Question:
        """A value of `type` from the user, or True once they agree to open `url`; else None."""
        if url is not None:
            params = {"mode": "url", "message": text, "url": url}
            return cls._of(ELICIT, lambda _: (params, lambda reply: _is_accepted(reply) or None))
        return cls._of(ELICIT, lambda config: _form(text, type, config))

    @classmethod
    def sample(
        cls,
        messages: str | Content | Message | Sequence[str | Content | Message],
        *,
        system: str | None = None,
        max_tokens: int = 1000,
        temperature: float | None = None,
    ) -> Question:
        """What the client's model replies."""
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
        """The client's folders."""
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


def _form(text: str, wanted: Any, config: SchemaConfig) -> Built:
    compiler = Compiler(config, titles=True)
    is_single = False
    codec: Codec
    if isinstance(wanted, Mapping):
        from mcpkit._schema.from_schema import SchemaReader

        schema = {"type": "object", "properties": {}, **wanted}
        codec = SchemaReader(compiler, schema).read(schema)
    else:
        scope = Scope(vars(sys.modules["__main__"]), {})
        codec = compiler.compile(wanted, scope)
        if is_single := "properties" not in codec.schema:
            codec = Record([compiler.member("value", wanted, scope, MISSING, True, None)])
        fields = {key: _form_field(key, s) for key, s in codec.schema["properties"].items()}
        schema = without_none(
            type="object", properties=fields, required=codec.schema.get("required")
        )

    def read(answer: JSON) -> Any:
        if not _is_accepted(answer):
            return None
        content = answer.get("content") or {}
        if isinstance(content, dict):
            content = {key: item for key, item in content.items() if key in schema["properties"]}
        loaded = codec.load(content, ConversionState())
        return loaded.get("value") if is_single else loaded

    return {"message": text, "requestedSchema": schema}, read


def _form_field(key: str, schema: JSON) -> JSON:
    field = dict(without_null(schema))
    is_choices = field.get("items", {}).get("type") == "string" and "enum" in field["items"]
    if field.get("type") not in ("string", "integer", "number", "boolean") and not is_choices:
        raise DefinitionError(
            f"a form cannot ask for {key!r}; use a string, a number, a boolean, "
            "a choice of strings or a list of such choices"
        )
    if field.get("format") not in _FORM_FORMATS:
        field.pop("format", None)
    return field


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


def adapt_to_client(question: JSON, exchange: Exchange) -> JSON:
    """Reword a question as this client can take it, or refuse it."""
    method, params, revision = question["method"], question["params"], exchange.revision
    capability = method.partition("/")[0]
    declared: Any = exchange.client.capabilities.get(capability)
    needed: JSON = {}
    is_able = isinstance(declared, dict)
    if method == ELICIT:
        mode = params.get("mode", "form")
        modes = [m for m in ("form", "url") if is_able and m in declared]
        feature = "url_elicitation" if mode == "url" else "elicitation"
        is_able = is_able and mode in (modes or ["form"]) and feature in revision.has
        needed = {mode: {}} if mode == "url" or modes else {}
    if not is_able:
        what = " ".join([*needed, capability])
        message = f"This needs a client that supports {what}, and this client does not."
        if revision.handshake:
            raise ToolError(message)
        raise ProtocolError(
            MISSING_CAPABILITY, message, {"requiredCapabilities": {capability: needed}}
        )
    if method == ELICIT:
        params = _adapt_elicitation(params, revision)
    sampled = [message["content"]["type"] for message in params.get("messages", ())]
    if "audio" in sampled and "audio" not in revision.has:
        raise ToolError("This client's protocol revision cannot carry audio.")
    if sampled:
        params = {**params, "messages": adapt_messages(params["messages"], revision)}
    return {"method": method, "params": params}


def _adapt_elicitation(params: JSON, revision: Revision) -> JSON:
    if "url" in params:
        needs_id = "elicitation_ids" in revision.has
        return {**params, "elicitationId": os.urandom(12).hex()} if needs_id else params
    if "rich_forms" in revision.has:
        return {"mode": "form", **params}
    schema = params["requestedSchema"]
    if any(field.get("type") == "array" for field in schema["properties"].values()):
        raise ToolError("This client's protocol revision has no multiple-choice forms.")
    fields = {
        name: {k: v for k, v in field.items() if k != "default" or field.get("type") == "boolean"}
        for name, field in schema["properties"].items()
    }
    return {**params, "requestedSchema": {**schema, "properties": fields}}
