"""The client's side of a call's questions: sending them, and bringing back the answers.

A handshake client is asked while its request stays open. A stateless one gets the result
`input_required`, and sends the request again with the answers and our `requestState`. That state
is the handle of a function that has paused, or under replay all the answers so far.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import Any

from mcpkit._base.errors import INVALID_PARAMS, Cancelled, ProtocolError, ToolError
from mcpkit._base.json import JSON, encode
from mcpkit._functions.questions.adapt import adapt_to_client
from mcpkit._protocol.dispatch import Dispatcher
from mcpkit._protocol.exchange import ClientLeft, Exchange
from mcpkit._protocol.jsonrpc import message_text
from mcpkit._runtime.executor import SECONDS_TO_ANSWER, Run
from mcpkit._runtime.pending import Pending, deliver, drive

#: The prefix of the keys that mcpkit keeps among the answers. A client cannot supply such a key.
RESERVED_PREFIX = "mcpkit/"
MAX_ROUNDS = 100
_MAX_WASTED_ROUNDS = 2
_ROUNDS = f"{RESERVED_PREFIX}rounds"
_NOTHING_RAN = "Nothing more ran; start the call again."
_TOO_MANY = "Too many questions are waiting for an answer (max_pending)."

Attempt = Callable[["Conversation"], Coroutine[Any, Any, JSON]]


class Unanswered(BaseException):
    """Raised to end a run that will be repeated with the answers. `except Exception` misses it."""

    def __init__(self, questions: JSON) -> None:
        self.questions = questions


class Pause(Pending):
    """A function's wait for the answers to `questions`. It is settled when the wait is over."""

    def __init__(self, run: Run, questions: JSON) -> None:
        super().__init__()
        self.run, self.questions = run, questions

    def refuse(self, cause: str) -> None:
        self.run.stop(
            ToolError(
                f"{self.run.name} cannot pause for an answer, as {cause}. With replay=True, it "
                "would run again from the top once a stateless client (2026-07-28) has answered."
            )
        )


class Conversation:
    """The questions and answers of one call, across its replays and the requests that resume it.

    The answers are JSON, so they can travel in a signed state or in a task's record. A conversation
    that is made outside `with_answers` cannot ask questions.
    """

    _dispatcher: Dispatcher | None = None
    _has_paused = False

    def __init__(self, exchange: Exchange, replays: bool = False) -> None:
        #: The request that started the function, and the latest request, which carries its
        #: messages.
        self.first = self.latest = exchange
        self.request, self.replays = exchange.view, replays
        self.variables = exchange.variables = exchange.variables or copy_context()
        #: The answers, by the key of their question. The values of `ctx.once` are kept here too.
        self.answers: JSON = {}
        self.answers_used: set[str] = set()
        self._pauses: deque[Pause] = deque()
        #: The outcome of the attempt that is under way.
        self._outcome: Pending | None = None
        self._news = Pending()
        #: Unsettled while the call is paused until a stateless client comes back with an answer.
        self._parked = Pending()

    @property
    def may_have_acted(self) -> bool:
        """Tell whether any of the call's code has run before the current run."""
        return _ROUNDS in self.answers if self.replays else self._has_paused

    @property
    def request_id(self) -> str | int:
        return self.latest.id

    def keep(self, key: str, answer: JSON) -> None:
        self.answers[key] = answer
        if not self.first.revision.handshake:  # for an interceptor that defers the call
            self.first.params["inputResponses"] = self.answers

    def add(self, pause: Pause) -> None:
        """Queue the questions of a function that is about to pause, or stop it if it cannot."""
        run, cause = pause.run, self.latest.channel.cannot_pause
        if self._dispatcher is None:
            run.stop(ToolError("Only a tool, a resource or a prompt can ask a question."))
        elif cause:
            pause.refuse(cause)
        else:
            late = (
                f"The question had no answer after {SECONDS_TO_ANSWER:g} s, and was withdrawn as "
                f"another call was waiting. {run.name} stopped at it. {_NOTHING_RAN}"
            )
            run.pause_until(pause, ToolError(late))
            self._has_paused = True
            self._pauses.append(pause)
            self._news.settle()

    def withdraw(self) -> None:
        self._give_up(ClientLeft())

    def _give_up(self, error: Exception) -> None:
        self._parked.settle()
        for pause in self._pauses.copy():
            if not pause.done:
                pause.run.fail(error)

    async def _follow(self, dispatcher: Dispatcher, attempt: Attempt) -> JSON:
        """Start an attempt, or continue a paused one, and send its questions until it is done."""
        exchange, self._dispatcher = self.latest, dispatcher
        if (outcome := self._outcome) is None:
            outcome = self._outcome = Pending()
            outcome.then(lambda: self._news.settle())
            drive(deliver(attempt(self), outcome))
        try:
            while True:
                news = self._news = Pending()
                if outcome.done:
                    self._outcome = None
                    return outcome.result()  # type: ignore[no-any-return]
                if not self._pauses:
                    await exchange.wait(news)
                elif self._pauses[0].done:
                    self._pauses.popleft()
                elif result := await self._put(dispatcher, self._pauses[0]):
                    return result
        except Cancelled:
            self.first.interrupt()
            raise

    async def _put(self, dispatcher: Dispatcher, pause: Pause) -> JSON | None:
        """Get the answers for a pause. For a stateless client, return `input_required` instead."""
        exchange, timeout = self.latest, dispatcher.settings.question_timeout
        try:
            missing = {key: q for key, q in pause.questions.items() if key not in self.answers}
            questions = {key: adapt_to_client(q, exchange) for key, q in missing.items()}
            if questions and not exchange.revision.handshake:
                return self._park(dispatcher, pause, questions)
            for key, question in questions.items():
                self.answers[key] = await _ask_live(exchange, question, timeout, pause)
        except Exception as error:
            if not pause.done:
                pause.run.stop(error)
        pause.settle()
        return None

    def _park(self, dispatcher: Dispatcher, pause: Pause, questions: JSON) -> JSON:
        """Keep a paused call until the client returns. It counts as pending, and can time out."""
        runtime, timeout = self.latest.runtime, dispatcher.settings.question_timeout
        admission, handle = runtime.admission, os.urandom(16).hex()
        state = {"id": handle, "paused_in": runtime.id}
        result = _input_required(dispatcher, self.latest, questions, state)
        admission.hold()
        if not admission.set_aside("question"):
            admission.release()
            raise ToolError(_TOO_MANY)

        def forget() -> None:
            runtime.paused.pop(handle, None)
            admission.take_back("question")
            admission.release()

        parked = self._parked = Pending()
        runtime.paused[handle] = self
        parked.then(forget)
        late = _no_answer_within(timeout)
        parked.then(runtime.executor.timers.call_later(timeout, lambda: self._give_up(late)))
        pause.then(lambda: parked.settle() if pause.run.reason else None)
        if not runtime.takes_answers:
            self.withdraw()
        return result

    def _resume(self, exchange: Exchange, given: JSON) -> None:
        self._parked.settle()
        self.latest, exchange.variables = exchange, self.variables
        for key in self._pauses[0].questions.keys() & given.keys():
            self.keep(key, given[key])

    def _count_round(self, keys: list[str]) -> None:
        """Count a replay. Give up after too many, or if the function keeps ignoring its answers."""
        last = self.answers.get(_ROUNDS, {"rounds": 0, "wasted": 0, "keys": []})
        brought = self.answers.keys() & last["keys"]
        wasted = last["wasted"] + 1 if brought and brought.isdisjoint(self.answers_used) else 0
        if wasted >= _MAX_WASTED_ROUNDS:
            raise ToolError(
                "Gave up, as a question changes each time the function runs. "
                "Read what changes, such as a price or the time, with ctx.once."
            )
        if last["rounds"] >= MAX_ROUNDS:
            raise ToolError(
                f"Gave up after {MAX_ROUNDS} rounds of questions; ask many with ctx.ask."
            )
        self.answers[_ROUNDS] = {"rounds": last["rounds"] + 1, "wasted": wasted, "keys": keys}


async def with_answers(
    dispatcher: Dispatcher,
    exchange: Exchange,
    attempt: Attempt,
    replays: bool,
    confirms: bool = False,
) -> JSON:
    """Run `attempt`, or resume a paused one, until it has no question left.

    With `confirms`, a `requestState` works only once even under replay, as it holds a confirmation.
    """
    conversation = _resume_or_start(
        dispatcher, exchange, replays, is_good_once=confirms or not replays
    )
    while True:
        try:
            return await conversation._follow(dispatcher, attempt)
        except Unanswered as unanswered:
            asked = unanswered.questions.items()
            questions = {key: adapt_to_client(question, exchange) for key, question in asked}
        conversation._count_round(list(questions))
        answers, timeout = conversation.answers, dispatcher.settings.question_timeout
        if not exchange.revision.handshake:
            state = {"id": os.urandom(16).hex(), "answers": answers}
            result = _input_required(dispatcher, exchange, questions, state)
            # A plugin may resume the call days later in another process, where the signed state is
            # no longer valid. So a plugin gets the answers as well.
            return result if exchange.channel.from_client else {**result, "inputResponses": answers}
        for key, question in questions.items():
            answers[key] = await _ask_live(exchange, question, timeout, Pending())


def _resume_or_start(
    dispatcher: Dispatcher, exchange: Exchange, replays: bool, is_good_once: bool
) -> Conversation:
    """Find the conversation that a request resumes, or start one with the answers it brings."""
    params = exchange.params
    if exchange.revision.handshake or params.keys().isdisjoint(("requestState", "inputResponses")):
        return Conversation(exchange, replays)
    given, state = _given_answers(exchange), _verified_state(dispatcher, exchange)
    if state.get("paused_in", exchange.runtime.id) != exchange.runtime.id:
        raise _bad_state(
            "belongs to a call that paused in another process, or before a restart. "
            f"{_NOTHING_RAN} With replay=True, any process could take the answer."
        )
    is_good_once = bool(state) and (is_good_once or "paused_in" in state)
    if is_good_once and not dispatcher.signer.spend(state["id"], state["expires"]):
        raise _bad_state("has been used, and its call has gone on. It was not run again.")
    if "paused_in" in state:
        paused = exchange.runtime.paused.get(state["id"])
        if not isinstance(paused, Conversation):
            raise _bad_state(f"is for a question that has been withdrawn. {_NOTHING_RAN}")
        paused._resume(exchange, given)
        return paused
    conversation, earlier = Conversation(exchange, replays), state.get("answers", {})
    if exchange.channel.from_client and not replays:  # only what was asked can be answered
        given = {
            key: given[key] for key in earlier.get(_ROUNDS, {}).get("keys", ()) if key in given
        }
    # Write the answers back to the params, so that an interceptor which defers the call has them
    # all.
    conversation.answers = params["inputResponses"] = {**given, **earlier}
    return conversation


def _given_answers(exchange: Exchange) -> JSON:
    given = exchange.params.get("inputResponses", {})
    if not isinstance(given, dict) or not all(isinstance(a, dict) for a in given.values()):
        raise ProtocolError(INVALID_PARAMS, "inputResponses must map keys to result objects")
    try:
        encode(given)
    except ValueError:  # such as 1e999, which could not be kept in the next state
        raise ProtocolError(INVALID_PARAMS, "inputResponses has a number out of range") from None
    if exchange.channel.from_client:
        return {key: answer for key, answer in given.items() if not key.startswith(RESERVED_PREFIX)}
    return given


def _verified_state(dispatcher: Dispatcher, exchange: Exchange) -> JSON:
    if exchange.params.get("requestState") is None:
        return {}
    state: JSON | None = dispatcher.signer.verify(
        exchange.params["requestState"], _binding(exchange)
    )
    if state is None:
        raise _bad_state(
            "was changed, or was made for another request or caller, or by another process. "
            "Replicas need one MCPKIT_SECRET, and replay=True."
        )
    if state["expires"] < time.time():
        raise _bad_state(f"has expired. {_NOTHING_RAN}")
    return state


def _bad_state(reason: str) -> ProtocolError:
    return ProtocolError(INVALID_PARAMS, f"requestState {reason}")


def _binding(exchange: Exchange) -> list[Any]:
    """List what a `requestState` is signed for: one method, target, set of arguments and caller."""
    params, principal = exchange.params, exchange.principal
    target = params.get("uri" if exchange.method == "resources/read" else "name")
    subject = principal and principal.subject
    return ["requestState", exchange.method, target, params.get("arguments") or {}, subject]


def _input_required(
    dispatcher: Dispatcher, exchange: Exchange, questions: JSON, state: JSON
) -> JSON:
    expires = time.time() + dispatcher.settings.question_timeout
    signed = dispatcher.signer.sign({**state, "expires": expires}, _binding(exchange))
    return {"resultType": "input_required", "inputRequests": questions, "requestState": signed}


def _no_answer_within(timeout: float) -> ToolError:
    return ToolError(f"The client did not answer within {timeout:g} s.")


async def _ask_live(exchange: Exchange, question: JSON, timeout: float, over: Pending) -> Any:
    """Send a handshake client a question and await the answer. Clean up however the wait ends."""
    waiting, channel = exchange.session.questions, exchange.channel
    if channel.cannot_ask:
        raise ToolError(f"The client cannot be asked a question: {channel.cannot_ask}")
    id, answer = f"q-{os.urandom(8).hex()}", Pending()
    request = message_text(question["method"], question["params"], id)
    if not channel.admission.set_aside("question", of_this_client=len(waiting)):
        raise ToolError(_TOO_MANY)

    def send() -> None:
        if not answer.done:
            waiting[id] = answer
            exchange.queue(request)
            answer.then(withdraw)
            channel.flush()

    def withdraw() -> None:
        if waiting.pop(id, None):
            exchange.notify("notifications/cancelled", {"requestId": id})

    try:
        timers = exchange.runtime.executor.timers
        answer.then(timers.call_later(timeout, lambda: answer.fail(_no_answer_within(timeout))))
        over.then(lambda: answer.fail(ToolError("The question was withdrawn.")))
        return await exchange.wait_on_client(answer, send)
    finally:
        channel.admission.take_back("question")
