"""What one run of a function leaves for the next: answers, and the values of `ctx.once`.

All of it is in `exchange.answers`, so it travels as answers do: in memory, in the signed
`requestState`, or in a task's record. Our own entries have keys that a client cannot supply.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from inspect import isawaitable
from threading import get_ident
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import INVALID_PARAMS, ProtocolError
from mcpkit._base.json import JSON, copy
from mcpkit._base.log import log
from mcpkit._functions.questions.question import Question, digest
from mcpkit._protocol.exchange import Exchange
from mcpkit._runtime.pending import Pending
from mcpkit._schema.codec import ConversionState
from mcpkit._schema.problems import Invalid

if TYPE_CHECKING:
    from asyncio import Task

OUR_OWN = "mcpkit/"


class Unanswered(BaseException):
    """Unwinds a function that asked something new. `except Exception` lets it pass."""

    def __init__(self, questions: JSON) -> None:
        self.questions = questions


class Asker:
    """The questions of one run of a function: it gives the answers so far, or unwinds it."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._answers = exchange, exchange.answers
        self._config = exchange.runtime.config
        self._times_asked: dict[str, int] = {}
        self._times_stepped: dict[str, int] = {}
        self._unanswered: JSON = {}
        #: The steps of `once` that a thread is running, each with that thread and its end.
        self._in_threads: dict[str, tuple[int, Pending]] = {}
        #: The async steps: what the function gave, until it is awaited, and from then its task.
        self._begun: dict[str, Awaitable[Any]] = {}
        self._tasks: dict[str, Task[None]] = {}

    def ask(self, questions: Mapping[str, Question], is_keyed: bool = True) -> JSON:
        answers = {}
        for key, question in questions.items():
            params, read = question._build(self._config)
            if is_keyed:
                self._watch_for_change(key, params)
            if key not in self._answers:
                self._unanswered[key] = {"method": question._method, "params": params}
                continue
            self._exchange.answers_used.add(key)
            try:
                answers[key] = read(self._answers[key])
            except Invalid as invalid:
                message = f"The client's answer does not fit the question: {invalid}"
                raise ProtocolError(INVALID_PARAMS, message) from None
        self.unwind_if_unanswered()
        return answers

    def ask_one(self, question: Question, key: str | None) -> Any:
        if key is not None:
            return self.ask({key: question})[key]
        key = digest([question._method, question._build(self._config)[0]])
        # Counted, so that a question in a loop does not take one yes for all.
        times = self._times_asked[key] = self._times_asked.get(key, 0) + 1
        key = key if times == 1 else f"{key}-{times}"
        return self.ask({key: question}, is_keyed=False)[key]

    def _watch_for_change(self, key: str, params: JSON) -> None:
        entry, now = f"{OUR_OWN}asked/{key}", {"digest": digest(params)}
        if key in self._answers and self._answers.get(entry, now) != now:
            log(
                f"the question with the key {key!r} has changed since it was answered, and the "
                "old answer is used; read what changes with ctx.once, and leave the key out"
            )
        self._answers[entry] = now

    def unwind_if_unanswered(self) -> None:
        if self._unanswered:
            raise Unanswered(self._unanswered) from None

    def note_step(self, key: str) -> None:
        """In a loop, one key would skip all steps but the first without a word."""
        if isinstance(key, str):
            times = self._times_stepped[key] = self._times_stepped.get(key, 0) + 1
            if times == 2:
                log(
                    f"ctx.once got the key {key!r} again in one run, and gives the first value; "
                    "if this is another step, give it its own key"
                )

    def once(self, key: str, function: Callable[[], Any]) -> Any:
        if not isinstance(key, str) or not callable(function):
            raise TypeError('write ctx.once("name", function), with the function not yet called')
        self.unwind_if_unanswered()  # the function has caught what was unwinding it
        entry = f"{OUR_OWN}once/{key}"
        is_async = entry in self._begun or entry in self._tasks
        if is_async or self._answers.get(entry, {}).get("awaited"):
            return self._once_awaited(entry, function)
        mine = Pending()
        thread, ended = self._in_threads.setdefault(entry, (get_ident(), mine))
        if thread != get_ident():
            ended.wait()
            return self.once(key, function)
        try:
            if entry not in self._answers:
                asked_before = dict(self._times_asked)
                if isawaitable(value := function()):
                    self._begun[entry] = value
                    return self._once_awaited(entry, function)
                self._keep(entry, value, asked_before, awaited=False)
        finally:
            self._in_threads.pop(entry, None)
            mine.settle()
        return self._recall(entry)

    async def _once_awaited(self, entry: str, function: Callable[[], Any]) -> Any:
        """In a task of its own, which a question from a sibling task does not cut short."""
        import asyncio

        async def step() -> None:
            asked_before = dict(self._times_asked)
            value = await (self._begun.pop(entry, None) or function())
            self._keep(entry, value, asked_before, awaited=True)

        if entry not in self._answers:
            if entry not in self._tasks or self._tasks[entry].done():
                self._tasks[entry] = asyncio.create_task(step())
            task = self._tasks[entry]
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                if not self._unanswered:
                    task.cancel()
                    await asyncio.wait([task])
                raise
        return self._recall(entry)

    def check_all_were_awaited(self) -> None:
        for entry in self._begun.keys() - self._tasks.keys():
            getattr(self._begun.pop(entry), "close", bool)()
            key = entry.removeprefix(f"{OUR_OWN}once/")
            raise TypeError(f"the async step {key!r} was never awaited, so it has not run")

    @property
    def has_steps_to_finish(self) -> bool:
        """Whether the next run would begin a step again that is still under way."""
        return bool(self._unanswered) and not all(task.done() for task in self._tasks.values())

    async def finish_steps(self) -> None:
        import asyncio

        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _keep(self, entry: str, value: Any, asked_before: dict[str, int], awaited: bool) -> None:
        try:
            value = self._config.anything.dump(value, ConversionState())
        except Invalid as invalid:
            raise TypeError(f"a step of ctx.once must give what JSON can hold: {invalid}") from None
        asked = {k: times for k, times in self._times_asked.items() if times != asked_before.get(k)}
        self._answers[entry] = {"value": copy(value), "awaited": awaited, "asked": asked}
        if not self._exchange.revision.handshake:  # for an interceptor that defers the call
            self._exchange.params["inputResponses"] = self._answers

    def _recall(self, entry: str) -> Any:
        """The questions that the step asked still count, or a later one would get their answer."""
        for key, times in self._answers[entry]["asked"].items():
            self._times_asked[key] = max(times, self._times_asked.get(key, 0))
        return copy(self._answers[entry]["value"])
