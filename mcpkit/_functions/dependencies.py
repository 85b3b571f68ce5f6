"""Dependencies: running the providers that `Depends` names, and closing them."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from mcpkit._base.json import JSON
from mcpkit._functions.context import Context
from mcpkit._functions.function import Depends, Function, Provider
from mcpkit._runtime.lifecycle import Runtime
from mcpkit._runtime.pending import Pending, Step

#: Closes a provider, showing it the function's exception if there was one.
Close = Callable[[BaseException | None], Pending | None]


class Injector:
    """Gives a function its injected values, on the thread where the function runs."""

    def __init__(
        self,
        runtime: Runtime,
        on_loop: bool,
        run: Step | None = None,
        context: Context | None = None,
    ) -> None:
        self.runtime, self.on_loop, self.run, self.context = runtime, on_loop, run, context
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
            self._values[provider.key], close = await self._open(provider, shared=False)

            async def leave(_type: Any, error: BaseException | None, _traceback: Any) -> None:
                # Returns nothing, so a provider that swallows the error cannot hide it.
                if close and (closing := close(error)):
                    await closing.wait_here(self.on_loop)

            self.stack.push_async_exit(leave)
        return self._values[provider.key]

    async def shared(self, provider: Provider) -> Any:
        runtime, mine = self.runtime, Pending()
        while True:
            first = runtime.shared.setdefault(provider.key, mine)
            if first is mine:
                break
            if made := await first.wait_here(self.on_loop):
                return made[0]
        try:
            value, close = await self._open(provider, shared=True)
        except BaseException:
            del runtime.shared[provider.key]
            mine.settle(None)  # whoever waits for it will try in turn
            raise
        if close:
            runtime.closers.append(lambda: close(None))
        mine.settle([value])
        return value

    async def _open(self, provider: Provider, shared: bool) -> tuple[Any, Close | None]:
        function = provider.function
        if provider.key in self.runtime.overrides:
            function = Provider(Depends(self.runtime.overrides[provider.key]), True).function
        made = function.call(**await self.arguments(function))
        if inspect.isawaitable(made) and not hasattr(made, "__aenter__"):
            return await finish_awaiting(made, self.runtime, self.on_loop, self.run), None
        core = function.signature.core
        if inspect.isasyncgen(made):
            return await self._enter_async(asynccontextmanager(lambda: made)(), shared)
        if inspect.isasyncgenfunction(core):  # already under @asynccontextmanager
            return await self._enter_async(made, shared)
        if inspect.isgenerator(made):
            return _enter(contextmanager(lambda: made)())
        return _enter(made) if inspect.isgeneratorfunction(core) else (made, None)

    async def _enter_async(self, manager: Any, shared: bool) -> tuple[Any, Close | None]:
        if self.on_loop and not shared:
            return await self._enter_in_this_task(manager), None
        # A task of its own holds it open, since cancel scopes must end in the task they began in.
        entered, leave, left = Pending(), Pending(), Pending()

        async def hold() -> None:
            try:
                async with manager as value:
                    entered.settle(value)
                    await leave.in_task()
            except BaseException as error:
                entered.fail(error)
                raise

        def close(error: BaseException | None) -> Pending:
            leave.settle(None, error)
            return left

        self.runtime.executor.start_task(hold, left)
        try:
            return await entered.wait_here(self.on_loop), close
        except BaseException:
            close(None)
            raise

    async def _enter_in_this_task(self, manager: Any) -> Any:
        value = await manager.__aenter__()

        async def leave(*exception: Any) -> None:
            await manager.__aexit__(*exception)

        self.stack.push_async_exit(leave)
        return value


def _enter(manager: Any) -> tuple[Any, Close]:
    def close(error: BaseException | None) -> None:
        manager.__exit__(type(error) if error else None, error, error and error.__traceback__)

    return manager.__enter__(), close


async def finish_awaiting(
    awaitable: Awaitable[Any], runtime: Runtime, on_loop: bool, stop: Step | None
) -> Any:
    """Await what a function returned, on the event loop even if the function ran off it."""
    if on_loop:
        return await awaitable
    return runtime.executor.start_task(lambda: awaitable, Pending(), stop).block()
