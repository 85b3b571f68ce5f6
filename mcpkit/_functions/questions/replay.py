"""Questions by replay: get the answers that a function lacks, and run it again."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable
from typing import Any

from mcpkit._base.errors import INVALID_PARAMS, MISSING_CAPABILITY, ProtocolError, ToolError
from mcpkit._base.json import JSON, encode
from mcpkit._functions.questions.memory import OUR_OWN, Unanswered
from mcpkit._functions.questions.question import ELICIT
from mcpkit._protocol.adapt import adapt_messages
from mcpkit._protocol.dispatch import Dispatcher
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.jsonrpc import message_text
from mcpkit._protocol.revisions import Revision
from mcpkit._runtime.pending import Pending

MAX_ROUNDS = 100
_MAX_WASTED_ROUNDS = 2
_PROGRESS = f"{OUR_OWN}rounds"


async def with_answers(
    dispatcher: Dispatcher, exchange: Exchange, attempt: Callable[[], Awaitable[JSON]]
) -> JSON:
    """Run `attempt` until it has no question left.

    A handshake client is asked while the request stays open. A stateless one gets the result
    `input_required`, and sends the request again with the answers.
    """
    _restore_answers(dispatcher, exchange)
    while True:
        try:
            return await attempt()
        except Unanswered as unanswered:
            asked = unanswered.questions.items()
            questions = {key: _adapt_to_client(question, exchange) for key, question in asked}
        rounds = _count_round(exchange, list(questions))
        if not exchange.revision.handshake:
            return _input_required(dispatcher, exchange, questions, rounds)
        for key, question in questions.items():
            timeout = dispatcher.settings.question_timeout
            exchange.answers[key] = await _ask_live(exchange, question, timeout)


def _count_round(exchange: Exchange, keys: list[str]) -> int:
    """A round was wasted if the function no longer wanted any answer that it brought."""
    answers = exchange.answers
    last = answers.get(_PROGRESS, {"rounds": 0, "wasted": 0, "keys": []})
    brought = answers.keys() & last["keys"]
    wasted = last["wasted"] + 1 if brought and brought.isdisjoint(exchange.answers_used) else 0
    if wasted >= _MAX_WASTED_ROUNDS:
        raise ToolError(
            "Gave up, as a question changes each time the function runs. "
            "Read what changes, such as a price or the time, with ctx.once."
        )
    if last["rounds"] >= MAX_ROUNDS:
        raise ToolError(f"Gave up after {MAX_ROUNDS} rounds of questions; ask many with ctx.ask.")
    answers[_PROGRESS] = {"rounds": last["rounds"] + 1, "wasted": wasted, "keys": keys}
    return int(last["rounds"]) + 1


def _binding(exchange: Exchange) -> list[Any]:
    """What a `requestState` is good for, and no more."""
    params, principal = exchange.params, exchange.principal
    target = params.get("uri" if exchange.method == "resources/read" else "name")
    subject = principal and principal.subject
    return ["state", exchange.method, target, params.get("arguments") or {}, subject]


def _input_required(
    dispatcher: Dispatcher, exchange: Exchange, questions: JSON, rounds: int
) -> JSON:
    expires = time.time() + dispatcher.settings.question_timeout
    state = {"answers": exchange.answers, "rounds": rounds, "expires": expires}
    return {
        "resultType": "input_required",
        "inputRequests": questions,
        "requestState": dispatcher.signer.sign(state, _binding(exchange)),
        # A plugin may resume it days later and elsewhere, when the signed state is of no use.
        **({} if exchange.channel.from_client else {"inputResponses": exchange.answers}),
    }


def _restore_answers(dispatcher: Dispatcher, exchange: Exchange) -> None:
    """Gather the answers so far, of a stateless client."""
    params = exchange.params
    if exchange.revision.handshake or params.keys().isdisjoint(("requestState", "inputResponses")):
        return
    state: Any = {"answers": {}}
    if params.get("requestState") is not None:
        state = dispatcher.signer.verify(params["requestState"], _binding(exchange))
        if state is None:
            reason = "was changed, or was made for another request, caller or MCPKIT_SECRET"
            raise ProtocolError(INVALID_PARAMS, f"requestState {reason}")
        if state["expires"] < time.time():
            raise ProtocolError(INVALID_PARAMS, "requestState has expired; start the call again")
    given = params.get("inputResponses", {})
    if not isinstance(given, dict) or not all(isinstance(a, dict) for a in given.values()):
        raise ProtocolError(INVALID_PARAMS, "inputResponses must map keys to result objects")
    try:
        encode(given)
    except ValueError:  # such as 1e999, which could not be kept in the next state
        raise ProtocolError(INVALID_PARAMS, "inputResponses has a number out of range") from None
    if exchange.channel.from_client:
        given = {key: answer for key, answer in given.items() if not key.startswith(OUR_OWN)}
    # Written back, so that an interceptor which defers the call has all of them.
    exchange.answers = params["inputResponses"] = {**given, **state["answers"]}


async def _ask_live(exchange: Exchange, question: JSON, timeout: float) -> Any:
    """Send the client a request. However the wait ends, nothing of it stays behind."""
    waiting, channel = exchange.session.questions, exchange.channel
    if channel.cannot_ask:
        raise ToolError(f"The client cannot be asked a question: {channel.cannot_ask}")
    id, answer = f"q-{os.urandom(8).hex()}", Pending()
    request = message_text(question["method"], question["params"], id)
    if not channel.admission.set_aside("question", of_this_client=len(waiting)):
        raise ToolError("Too many questions are waiting for an answer (max_pending).")

    def withdraw() -> None:
        if waiting.pop(id, None):
            exchange.notify("notifications/cancelled", {"requestId": id})

    late = f"The client did not answer within {timeout:g} s."
    try:
        timers = exchange.runtime.executor.timers
        answer.then(timers.call_later(timeout, lambda: answer.fail(ToolError(late))))
        waiting[id] = answer
        answer.then(withdraw)
        exchange.send(request)
        return await exchange.wait_on_client(answer)
    finally:
        channel.admission.take_back("question")


def _adapt_to_client(question: JSON, exchange: Exchange) -> JSON:
    """The question as this client can take it, or a refusal."""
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
