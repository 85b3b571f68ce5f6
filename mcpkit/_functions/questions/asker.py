"""The function's side of questions: awaiting answers, `ctx.once`, and finding a missing `await`."""

from __future__ import annotations

import dis
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping
from contextvars import ContextVar
from functools import partial
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, isawaitable
from threading import get_ident
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from mcpkit._base.errors import INVALID_PARAMS, ProtocolError, ToolError
from mcpkit._base.json import JSON, copy
from mcpkit._base.log import log
from mcpkit._functions.questions.conversation import (
    RESERVED_PREFIX,
    Conversation,
    Pause,
    Unanswered,
)
from mcpkit._functions.questions.question import Question, digest
from mcpkit._runtime.executor import Run
from mcpkit._runtime.loops import running_loop
from mcpkit._runtime.pending import run_to_end
from mcpkit._schema.codec import ConversionState
from mcpkit._schema.problems import Invalid

T = TypeVar("T")

if TYPE_CHECKING:
    from asyncio import Task

    class Answer(Any, Awaitable[T]):  # type: ignore[misc]
        """To a type checker: the answer in a sync function, and its awaitable in an async one."""

        def __await__(self) -> Generator[Any, None, T]: ...


#: A question as it is sent: its key, its message, and the function that reads its answer.
Asked = tuple[str, JSON, Callable[[JSON], Any]]

_NOT_AWAITED = (
    "A question was not awaited, so nobody was asked. In async code, write "
    "`await ctx.confirm(...)`, and make a provider or helper that asks async too."
)

#: For each `ctx.once` step that is running in this context: how often each question was asked.
_asked_in_steps: ContextVar[tuple[JSON, ...]] = ContextVar("asked_in_steps", default=())


class Asker:
    """Asks the questions, and runs the `ctx.once` steps, of one run of a function."""

    def __init__(self, conversation: Conversation, run: Run) -> None:
        self.conversation, self._run, self._answers = conversation, run, conversation.answers
        self._config, self._thread = conversation.first.runtime.config, get_ident()
        self._times_asked: Counter[str] = Counter()
        #: Under replay: the questions without an answer, for which the function is being unwound.
        self._unanswered: JSON = {}
        #: An author's mistake, which fails the call even if the function catches it.
        self._mistake: ToolError | None = None
        #: The awaitables that have yet to be awaited, each with the error to give if it never is.
        self._to_await: dict[object, str] = {}
        self._steps: set[str] = set()
        self._tasks: list[Task[None]] = []

    # Questions

    def ask(self, questions: Mapping[Any, Question], pick: Callable[[JSON], Any]) -> Answer[Any]:
        """Ask the questions, and return `pick(answers)`, or in async code an awaitable of that.

        A question whose name is None gets a key made from its content.
        """
        asked = {name: self._prepare(name, question) for name, question in questions.items()}
        return self.wait_for(partial(self._answer, asked, pick), sys._getframe(2), _NOT_AWAITED)

    def wait_for(
        self, work: Callable[[bool], Coroutine[Any, Any, Any]], caller: FrameType, mistake: str
    ) -> Answer[Any]:
        """Run `work(on_loop)` now for a sync caller, or return an awaitable to an async caller.

        If that is never awaited, the call fails with the message `mistake`.
        """
        if not self._is_async(caller):
            return cast("Answer[Any]", run_to_end(work(False)))
        if _is_never_awaited(caller):
            self.refuse(mistake)
        answer = _Unawaited(self, partial(work, True), mistake)
        self._to_await[id(answer)] = mistake
        return cast("Answer[Any]", answer)

    def confirm_first(self, text: str) -> str:
        """Return the user's action on the question of `@tool(confirm=...)`.

        The function has not started, so a missing answer raises `Unanswered` instead of pausing.
        """
        key, message, read = self._prepare(None, Question._action(text))
        if key not in self._answers:
            raise Unanswered({key: message})
        return str(self._read(key, read))

    def _is_async(self, caller: FrameType) -> bool:
        if self._run.place != "loop" and get_ident() == self._thread:  # as under `asyncio.run`
            return bool(caller.f_code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR))
        return running_loop() is not None

    def _prepare(self, name: str | None, question: Question) -> Asked:
        """Build a question, with a key under which no other question can have been answered."""
        params, read = question._build(self._config)
        if name is None:
            key = digest([question._method, params])
        else:
            entry, wording = f"{RESERVED_PREFIX}asked/{name}", {"digest": digest(params)}
            is_same = self._answers.setdefault(entry, wording) == wording
            key = name if is_same else f"{name}-{wording['digest']}"
        # Number the repeats, so that one yes does not answer a question asked in a loop.
        self._times_asked[key] += 1
        for asked in _asked_in_steps.get():
            asked[key] = self._times_asked[key]
        key = key if self._times_asked[key] == 1 else f"{key}-{self._times_asked[key]}"
        return key, {"method": question._method, "params": params}, read

    async def _answer(
        self, asked: Mapping[Any, Asked], pick: Callable[[JSON], Any], on_loop: bool
    ) -> Any:
        missing = {key: message for key, message, _ in asked.values() if key not in self._answers}
        if self.conversation.replays:
            self._unanswered.update(missing)
        elif missing:
            await self._pause(missing, on_loop)
        self._unwind_if_unanswered()
        return pick({name: self._read(key, read) for name, (key, _, read) in asked.items()})

    async def _pause(self, questions: JSON, on_loop: bool) -> None:
        run, pause = self._run, Pause(self._run, questions)
        if run.place == "main" and not on_loop and run.executor.turns.taker is None:
            pause.refuse("main_thread=True has it run on the event loop")
        elif not run.halted.done:
            run.halted.then(pause.settle)
            self.conversation.add(pause)
            try:
                await run.executor.wait(pause, on_loop)
            finally:
                pause.settle()  # if the function has given up waiting, this withdraws the question
        if run.halted.done:
            raise sys.modules["asyncio"].CancelledError if on_loop else run.interruption()

    def _read(self, key: str, read: Callable[[JSON], Any]) -> Any:
        self.conversation.answers_used.add(key)
        try:
            return read(self._answers[key])
        except Invalid as invalid:
            message = f"The client's answer does not fit the question: {invalid}"
            raise ProtocolError(INVALID_PARAMS, message) from None

    def _unwind_if_unanswered(self) -> None:
        if self._unanswered:
            raise Unanswered(self._unanswered) from None

    # Mistakes

    def refuse(self, mistake: str) -> NoReturn:
        if not self._mistake:
            log(f"{self._run.name}: {mistake}")
            self._mistake = ToolError(f"{self._run.name} has a mistake. {mistake}")
        raise self._mistake

    def check(self, error: BaseException | None) -> None:
        """Raise any mistake or unanswered question, even if the function has caught the exception.

        `error` is the exception that the function ended with, if any.
        """
        if self._mistake:
            raise self._mistake
        self._unwind_if_unanswered()
        # A missing `await` shows as an AttributeError or a TypeError, if it raises at all.
        if error is None or isinstance(error, (AttributeError, TypeError)):
            for mistake in self._to_await.values():
                self.refuse(mistake)

    # Steps that run once

    def once(self, key: str, function: Callable[[], Any]) -> Any:
        if not isinstance(key, str) or not callable(function):
            raise TypeError('write ctx.once("name", function), with the function not yet called')
        self._unwind_if_unanswered()  # in case the function has caught `Unanswered`
        entry = f"{RESERVED_PREFIX}once/{key}"
        if entry in self._steps:
            self.refuse(f"ctx.once got the key {key!r} twice; give each step a key of its own.")
        self._steps.add(entry)
        if entry in self._answers:
            is_awaited = self._answers[entry]["awaited"]
            return self._once_awaited(entry, None, ()) if is_awaited else self._recall(entry)
        steps = (*_asked_in_steps.get(), {})
        token = _asked_in_steps.set(steps)
        try:
            value = self._run.call(function)
        except Exception:
            self._steps.discard(entry)  # a step that failed may be tried again
            raise
        finally:
            _asked_in_steps.reset(token)
        if isawaitable(value):
            self._to_await[entry] = f"The async step {key!r} was never awaited, so it has not run."
            return self._once_awaited(entry, value, steps)
        self._keep(entry, value, steps[-1], awaited=False)
        return self._recall(entry)

    async def _once_awaited(
        self, entry: str, step: Awaitable[Any] | None, steps: tuple[JSON, ...]
    ) -> Any:
        """Run an async step in its own task, so that another task's question cannot cancel it."""
        import asyncio

        async def run_and_keep(step: Awaitable[Any]) -> None:
            _asked_in_steps.set(steps)
            self._keep(entry, await step, steps[-1], awaited=True)

        self._to_await.pop(entry, None)
        if step is not None:
            self._tasks.append(task := asyncio.create_task(run_and_keep(step)))
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                if not self._unanswered:
                    task.cancel()
                    await asyncio.wait([task])
                raise
            except Exception:
                self._steps.discard(entry)
                raise
        return self._recall(entry)

    @property
    def has_steps_to_finish(self) -> bool:
        """Tell whether a step is still running, which the coming replay would start again."""
        return bool(self._unanswered) and not all(task.done() for task in self._tasks)

    async def finish_steps(self) -> None:
        import asyncio

        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _keep(self, entry: str, value: Any, asked: JSON, awaited: bool) -> None:
        try:
            value = self._config.anything.dump(value, state := ConversionState())
        except Invalid as invalid:
            raise TypeError(f"a step of ctx.once must give what JSON can hold: {invalid}") from None
        if state.has_hidden:
            raise TypeError("a step of ctx.once cannot give a Secret, as the client may see it")
        self.conversation.keep(entry, {"value": copy(value), "awaited": awaited, "asked": asked})

    def _recall(self, entry: str) -> Any:
        """Return a step's saved value, and count the step's questions as asked.

        Otherwise the same question, asked after the step, would get the step's answer.
        """
        self._times_asked |= Counter(self._answers[entry]["asked"])
        return copy(self._answers[entry]["value"])


class _Unawaited(Coroutine[Any, Any, Any]):
    """The awaitable of a question or command. Using it as a value, without `await`, is refused."""

    def __init__(
        self, asker: Asker, ask: Callable[[], Coroutine[Any, Any, Any]], mistake: str
    ) -> None:
        self._asker, self._ask, self._mistake = asker, ask, mistake
        self._asking: Coroutine[Any, Any, Any] | None = None

    def _begun(self) -> Coroutine[Any, Any, Any]:
        self._asker._to_await.pop(id(self), None)
        self._asking = self._asking or self._ask()
        return self._asking

    def __await__(self) -> Generator[Any, None, Any]:
        return self._begun().__await__()

    def send(self, value: Any, /) -> Any:
        return self._begun().send(value)

    def throw(self, *error: Any) -> Any:
        return self._begun().throw(*error)

    def close(self) -> None:
        self._begun().close()

    def _refuse(self, *_: Any) -> NoReturn:
        self._asker.refuse(self._mistake)

    __bool__ = __eq__ = __str__ = __format__ = __getitem__ = __contains__ = _refuse
    __hash__ = object.__hash__


def _is_never_awaited(caller: FrameType) -> bool:
    """Tell from its bytecode whether `caller` discards or tests the result of its current call.

    No object can intercept `answer is None`, so the function would act on that test before the call
    fails. A result that is returned or passed on, as to `asyncio.gather`, may still be awaited.
    """
    code = dis.get_instructions(caller.f_code)
    steps = [i for i in code if i.offset > caller.f_lasti and i.opname != "EXTENDED_ARG"]
    if not steps:
        return False
    if steps[0].opname == "RETURN_VALUE":
        # Awaiting this caller would give the question, and not its answer.
        if caller.f_code.co_flags & CO_COROUTINE:
            return True
        return caller.f_back is not None and _is_never_awaited(caller.f_back)
    if steps[0].opname.startswith("STORE_"):
        return _is_only_tested(_names_in(steps[0])[0], steps)
    return steps[0].opname in ("POP_TOP", "COPY", "DUP_TOP") or _is_test(steps)


def _is_only_tested(variable: str, steps: list[dis.Instruction]) -> bool:
    """Tell whether the first use of a variable is a test, as in `if answer is None`."""
    for place, step in enumerate(steps):
        if "LOAD_" in step.opname and "CONST" not in step.opname:
            loaded = _names_in(step)[step.opname.startswith("STORE_") :]
            if variable in loaded:
                return loaded[-1] == variable and _is_test(steps[place + 1 :])
    return False


def _names_in(step: dis.Instruction) -> tuple[str, ...]:
    """List an instruction's variables. In newer Pythons, one instruction can store or load two."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _is_test(steps: list[dis.Instruction]) -> bool:
    first, second = (step.opname for step in (steps * 2)[:2])
    is_comparison = first.startswith(("LOAD_CONST", "LOAD_COMMON")) and second == "IS_OP"
    return is_comparison or first.startswith(("POP_JUMP", "TO_BOOL"))
