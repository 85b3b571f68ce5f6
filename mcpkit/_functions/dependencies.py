"""Dependencies: running the providers that `Depends` names, and closing them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

from mcpkit._base.json import JSON
from mcpkit._functions.context import Context
from mcpkit._functions.function import Depends, Function, Provider
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._runtime.executor import Executor, Place, Run, work_towards
from mcpkit._runtime.loops import cancel_task_at
from mcpkit._runtime.pending import Pending

#: Closes a provider, showing it the function's exception if there was one.
Close = Callable[[BaseException | None], Pending | None]


class Injector:
    """Gives a function its injected values. A per-call provider opens where the function runs."""

    def __init__(
        self,
        runtime: ServerRuntime,
        on_loop: bool,
        run: Run | None = None,
        context: Context | None = None,
    ) -> None:
        self.runtime, self.on_loop, self.run, self.context = runtime, on_loop, run, context
        self._executor = runtime.executor
        #: Closes what was opened for this run.
        self.stack = AsyncExitStack()
        self._values: dict[Any, Any] = {}

    async def arguments(self, function: Function) -> JSON:
        arguments: JSON = {}
        for name, provider in function.injected.items():
            if provider is None:
                arguments[name] = self.context
            elif provider.shared:
                arguments[name] = await self.shared(provider)
            else:
                arguments[name] = await self._for_this_call(provider)
        return arguments

    async def _for_this_call(self, provider: Provider) -> Any:
        if provider.key not in self._values:
            function = self._function_of(provider)
            opened = await self._open(function, await self.arguments(function), shared=False)
            self._values[provider.key], close = opened

            async def leave(_type: Any, error: BaseException | None, _traceback: Any) -> None:
                # Return nothing, so that a provider which swallows the error cannot hide it.
                if close and (closing := close(error)):
                    await self._executor.wait(closing, self.on_loop)

            self.stack.push_async_exit(leave)
        return self._values[provider.key]

    async def shared(self, provider: Provider, in_turn: bool = True) -> Any:
        """Give a shared provider's value, opened apart from the call, which may be cancelled."""
        shared = self.runtime.shared
        while not ((attempt := shared.get(provider.key)) and attempt.done and attempt.result()):
            function = self._function_of(provider)
            # Get the arguments first. Otherwise this opening could hold the turn while it waits for
            # another opening that needs the turn.
            given, mine = await self.arguments(function), Pending()
            attempt = shared.setdefault(provider.key, mine)
            opening = _Opening(self.runtime, provider.key, function, given, attempt)
            if function.is_async_provider:
                if attempt is mine:
                    opening.start("loop")
            elif self._executor.turns.is_held_here or not in_turn:
                await opening.open_here(self)
            else:
                # Every caller queues the opening, so that a function which holds the turn and waits
                # for that caller can run it.
                opening.start("turn")
            await self._executor.wait(attempt, self.on_loop)
            if opening.error:  # any other caller that was waiting tries again
                raise opening.error
        return attempt.result()[0]

    def _function_of(self, provider: Provider) -> Function:
        if provider.key in self.runtime.overrides:
            return Provider(Depends(self.runtime.overrides[provider.key]), True).function
        return provider.function

    def _call(self, function: Callable[..., Any], /, *leading: Any, **named: Any) -> Any:
        call = partial(self.run.call, function) if self.run else function
        return call(*leading, **named)

    async def _open(
        self, function: Function, given: JSON, shared: bool
    ) -> tuple[Any, Close | None]:
        leading, core = function.bind(given), function.signature.core
        made = self._call(function.signature.function, *leading, **given)
        if inspect.isawaitable(made) and not hasattr(made, "__aenter__"):
            return await finish_awaiting(made, self._executor, self.on_loop, self.run), None
        if inspect.isasyncgen(made):
            return await self._enter_async(asynccontextmanager(lambda: made)(), shared)
        if inspect.isasyncgenfunction(core):  # already under @asynccontextmanager
            return await self._enter_async(made, shared)
        if inspect.isgenerator(made):
            return self._enter(contextmanager(lambda: made)())
        return self._enter(made) if inspect.isgeneratorfunction(core) else (made, None)

    def _enter(self, manager: Any) -> tuple[Any, Close]:
        def close(error: BaseException | None) -> None:
            manager.__exit__(type(error) if error else None, error, error and error.__traceback__)

        return self._call(manager.__enter__), close

    async def _enter_async(self, manager: Any, shared: bool) -> tuple[Any, Close | None]:
        if self.on_loop and not shared:
            return await self._enter_in_this_task(manager), None
        # One task both enters and exits the manager, as a cancel scope must end where it began.
        entered, leave, left, run = Pending(), Pending(), Pending(), self.run

        async def hold() -> None:
            work_towards(entered)
            work_towards(left)
            if run and run.cancellable:
                cancel_task_at(run.halted, is_spared=lambda: entered.done)
            changed_variables = _watch_variables()
            try:
                async with manager as value:
                    entered.settle((value, changed_variables()))
                    await leave.in_task()
            except BaseException as error:
                entered.fail(error)
                raise

        def close(error: BaseException | None) -> Pending:
            leave.settle(None, error)
            return left

        self._executor.start_task(hold, left)
        try:
            return _with_variables(*await self._executor.wait(entered, self.on_loop)), close
        except BaseException as error:
            close(error)
            raise

    async def _enter_in_this_task(self, manager: Any) -> Any:
        value = await manager.__aenter__()

        async def leave(*exception: Any) -> None:
            await manager.__aexit__(*exception)

        self.stack.push_async_exit(leave)
        return value


class _Opening:
    """One attempt to open a shared provider, which is then closed when the server stops.

    `attempt` is settled with `(value,)`, or with None if the opening has failed.
    """

    error: BaseException | None = None

    def __init__(
        self, runtime: ServerRuntime, key: Any, function: Function, given: JSON, attempt: Pending
    ) -> None:
        self._runtime, self._key, self._attempt = runtime, key, attempt
        self._function, self._given, self._name = function, given, function.signature.name

    def start(self, place: Place) -> None:
        async def work(run: Run) -> None:
            await self.open_here(Injector(self._runtime, place == "loop", run))

        def report() -> None:
            try:
                run.result()
            except BaseException as error:
                self._fail(error)

        run = Run(self._runtime.executor, self._name, work, place, copy_context())
        run.then(report)
        self._attempt.then(lambda: run.withdraw(RuntimeError("it was opened meanwhile")))
        run.start()

    async def open_here(self, injector: Injector) -> None:
        if self._attempt.done:
            return
        if run := injector.run:
            run.is_opening_shared_provider = True
        try:
            value, close = await injector._open(self._function, self._given, shared=True)
        except BaseException as error:
            self._fail(error)
            raise
        finally:
            if run:
                run.is_opening_shared_provider = False
        if close and run and run.place != "loop":
            self._runtime.closers.append(
                (self._name, partial(self._close_in_turn, close, run.place))
            )
        elif close:
            self._runtime.closers.append((self._name, partial(close, None)))
        self._attempt.settle((value,))

    def _fail(self, error: BaseException) -> None:
        if not self._attempt.done:
            self._runtime.shared.pop(self._key, None)  # so that the next call tries again
            self.error = error
            self._attempt.settle()

    def _close_in_turn(self, close: Close, place: Place) -> Pending:
        executor = self._runtime.executor

        async def work(run: Run) -> None:
            if closing := close(None):
                executor.block(closing)

        # The provider may have state to save, so closing on the wrong thread beats not closing.
        place = "plugin" if self._runtime.has_lost_turn else place
        run = Run(executor, self._name, work, place, copy_context())
        run.start()
        return run


async def finish_awaiting(
    awaitable: Awaitable[Any], executor: Executor, on_loop: bool, run: Run | None
) -> Any:
    """Await what a function returned, on the event loop even if the function ran off it."""
    if on_loop:
        return await awaitable
    outcome = Pending()

    async def work() -> tuple[Any, dict[ContextVar[Any], Any]]:
        work_towards(outcome)
        if run and run.cancellable:
            cancel_task_at(run.halted)
        changed_variables = _watch_variables()
        return await awaitable, changed_variables()

    executor.start_task(work, outcome)
    return _with_variables(*executor.block(outcome))


def _watch_variables() -> Callable[[], dict[ContextVar[Any], Any]]:
    """Give a function that tells which context variables have been set since now."""
    before = copy_context()
    return lambda: {
        k: v for k, v in copy_context().items() if k not in before or before[k] is not v
    }


def _with_variables(value: Any, variables: dict[ContextVar[Any], Any]) -> Any:
    """Set the context variables that came with a value from another task, and give the value."""
    for variable, content in variables.items():
        variable.set(content)
    return value
