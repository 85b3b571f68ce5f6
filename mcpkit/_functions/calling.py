"""Calling a user's function for a request: arguments in, providers around it, a result out."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextvars import copy_context
from inspect import isawaitable
from typing import Any

from mcpkit._base.errors import ToolError
from mcpkit._base.json import JSON
from mcpkit._functions.context import Context
from mcpkit._functions.dependencies import Injector, finish_awaiting
from mcpkit._functions.function import Function
from mcpkit._functions.questions.memory import Asker
from mcpkit._protocol.exchange import Exchange, current_exchange
from mcpkit._runtime import forks
from mcpkit._runtime.executor import Place, Run

_NEVER_AWAITABLE = frozenset({str, int, float, bool, dict, list, type(None)})


def call_function(
    exchange: Exchange,
    function: Function,
    arguments: Callable[[Context | None], JSON],
    render: Callable[[Any], Any] = lambda value: value,
    *,
    place: Place = "worker",
    timeout: float | None = None,
    needs_context: bool = False,
) -> Coroutine[Any, Any, Any]:
    """Await this to run `function` once, and get `render` of its value.

    `arguments` and `render` may run a user's code too, so they run where the function does: in
    `place` if it is sync, else on the event loop. `needs_context` is for the sake of `arguments`.
    """
    runtime = exchange.runtime

    async def work(run: Run) -> Any:
        current_exchange.set(exchange)
        if not (function.injected or needs_context):
            return await call(run, arguments(None), None)
        asker = Asker(exchange)
        context = Context(exchange, run, asker)
        injector = Injector(runtime, run.place == "loop", run, context)
        try:
            given = arguments(context)
            async with injector.stack:
                return await call(run, given | await injector.arguments(function), asker)
        except BaseException:
            asker.unwind_if_unanswered()  # however the function wrapped or replaced the exception
            raise

    async def call(run: Run, given: JSON, asker: Asker | None) -> Any:
        """All inside the providers, so that a result which cannot be sent still rolls back."""
        try:
            value = function.call(**given)
            if type(value) not in _NEVER_AWAITABLE and isawaitable(value):
                value = await finish_awaiting(value, runtime, run.place == "loop", run)
        except BaseException as error:
            if run.is_in_forked_child:
                forks.end_child(error)
            raise
        finally:
            if asker and asker.has_steps_to_finish:
                await finish_awaiting(asker.finish_steps(), runtime, run.place == "loop", run)
        if run.is_in_forked_child:
            forks.end_child(None)
        result = render(value)
        if asker:
            asker.unwind_if_unanswered()  # the function caught what was unwinding it
            asker.check_all_were_awaited()
        run.commit()
        return result

    if (variables := exchange.variables) is None:
        variables = exchange.variables = copy_context()
    place = "loop" if function.signature.is_async else place
    run = Run(runtime.executor, work, place, variables.copy())
    if timeout is not None:
        name = function.signature.name
        run.expire_after(timeout, lambda: ToolError(f"{name} timed out after {timeout:g} s."))
    return exchange.wait(run)
