"""Calling a user's function for a request: its options, where it runs, and what wraps it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import ToolError
from mcpkit._base.json import JSON
from mcpkit._functions.context import Context
from mcpkit._functions.function import Function
from mcpkit._protocol.exchange import Exchange, current_exchange
from mcpkit._runtime import forks
from mcpkit._runtime.executor import Place, Run

if TYPE_CHECKING:
    from mcpkit._functions.questions.asker import Asker
    from mcpkit._functions.questions.conversation import Conversation

#: A decorator sets this attribute on a function to make `parallel=True` its default.
PARALLEL_MARK = "__mcpkit_parallel__"
_FINAL_TYPES = frozenset({str, int, float, bool, dict, list, type(None)})


def options_for(exchange: Exchange, own: JSON, inherited: Mapping[str, Any]) -> JSON:
    """Merge a function's own options with the servers' defaults. The nearest server wins."""
    outermost = exchange.runtime.service.settings.function_defaults
    return {**outermost, **exchange.service.settings.function_defaults, **inherited, **own}


def arounds_for(exchange: Exchange, component: Any) -> Sequence[Function]:
    """List the `@server.around` generators of a component, the outermost server's first."""
    outermost: Any = exchange.runtime.service
    if exchange.service is not outermost:  # an included server has submitted the request
        component = outermost.catalogue.copy_of(component) or component
    parts = (outermost.settings.arounds, *component.inherited_arounds)
    return parts[0] if len(parts) == 1 else [each for part in parts for each in part]


def place_of(function: Function, own: Mapping[str, Any], options: Mapping[str, Any]) -> Place:
    """Choose where a function runs: by its `own` options, else its mark, else merged `options`."""
    if function.signature.is_async:
        return "loop"
    if own.get("main_thread"):
        return "main"
    if "parallel" not in own:
        # A decorator above `@server.tool` sets its mark after registration.
        for layer in function.layers:
            if getattr(layer, PARALLEL_MARK, False) is True:
                return "parallel"
    return "parallel" if options.get("parallel") else "turn"


def call_function(
    exchange: Exchange,
    name: str,
    function: Function,
    arguments: Callable[[Context | None], JSON],
    render: Callable[[Any], Any] = lambda value: value,
    *,
    place: Place,
    arounds: Sequence[Function] = (),
    conversation: Conversation | None = None,
    timeout: float | None = None,
    cancellable: bool = True,
) -> Coroutine[Any, Any, Any]:
    """Return a coroutine that runs `function` once and gives `render(value)`.

    `arguments` and `render` may run a user's code too, so they run where the function does. Without
    a `conversation` the function cannot ask questions, and `arguments` may get None in place of a
    context.
    """
    if check := function.signature.check_decorators:  # it may have been added after the start
        check()
    variables = conversation.variables if conversation else exchange.variables
    if variables is None:
        variables = exchange.variables = copy_context()
    place = "loop" if function.signature.is_async else place
    work = _Call(exchange, function, arguments, render, arounds, conversation).work
    run = Run(exchange.runtime.executor, name, work, place, variables.copy(), cancellable)
    if timeout is not None:
        run.expire_after(timeout, partial(_timed_out, name, timeout, conversation))
    return exchange.wait(run, run.start)


class _Call:
    """One call of a function, from its arguments to its rendered result."""

    __slots__ = ("arguments", "arounds", "conversation", "exchange", "function", "render")

    def __init__(
        self,
        exchange: Exchange,
        function: Function,
        arguments: Callable[[Context | None], JSON],
        render: Callable[[Any], Any],
        arounds: Sequence[Function],
        conversation: Conversation | None,
    ) -> None:
        self.exchange, self.function, self.arguments = exchange, function, arguments
        self.render, self.arounds, self.conversation = render, arounds, conversation

    async def work(self, run: Run) -> Any:
        """Load the arguments, open what surrounds the function, and call it."""
        exchange, function, arguments = self.exchange, self.function, self.arguments
        arounds, conversation, call = self.arounds, self.conversation, self._call
        current_exchange.set(exchange)
        if not (function.injected or conversation or (arounds and takes_context(arounds))):
            if not arounds:
                return await call(run, arguments(None), None)
            given = arguments(None)
            with _Around(arounds, run, None):
                return await call(run, given, None)
        # Imported late, so that a server of plain functions starts without these modules.
        from mcpkit._functions.dependencies import Injector
        from mcpkit._functions.questions.asker import Asker
        from mcpkit._functions.questions.conversation import Conversation

        asker = Asker(conversation or Conversation(exchange), run)
        context = Context(asker, run)
        injector = Injector(exchange.runtime, run.place == "loop", run, context)
        try:
            given = arguments(context)
            with _Around(arounds, run, context):
                async with injector.stack:
                    try:
                        return await call(run, given | await injector.arguments(function), asker)
                    finally:
                        run.is_closing = True
        except BaseException as error:
            asker.check(error)  # even if the function wrapped or replaced mcpkit's exception
            raise

    async def _call(self, run: Run, given: JSON, asker: Asker | None) -> Any:
        """Call and render inside the providers, so that an unsendable result still rolls back."""
        if run.reason and run.cancellable:  # the call was stopped while its providers opened
            raise run.reason
        function = self.function
        try:
            leading = function.bind(given) if function.needs_binding else ()
            value = run.call(function.signature.function, *leading, **given)
            if type(value) not in _FINAL_TYPES:
                if type(value) is GeneratorType:  # the generator's body has yet to run
                    value = run.call(list, value)
                elif isinstance(value, Awaitable):
                    value = await (value if run.place == "loop" else _finish_on_loop(value, run))
        except BaseException as error:
            if run.is_in_forked_child:
                forks.end_child(error)
            raise
        finally:
            if asker and asker.has_steps_to_finish:
                steps = asker.finish_steps()
                await (steps if run.place == "loop" else _finish_on_loop(steps, run))
        if run.is_in_forked_child:
            forks.end_child(None)
        if asker:
            asker.check(None)
        result = self.render(value)
        run.commit()
        return result


def _timed_out(
    name: str, timeout: float, conversation: Conversation | None, has_begun: bool
) -> ToolError:
    if has_begun or (conversation and conversation.may_have_acted):
        outcome = "It had started and may have acted, so check before you try again."
    else:
        outcome = "It was never started, so nothing was done."
    return ToolError(f"{name} timed out after {timeout:g} s. {outcome}")


def takes_context(functions: Sequence[Function]) -> bool:
    return any(function.injected for function in functions)


class _Around:
    """A context manager that runs the `@server.around` generators around a call and its providers.

    A generator may replace the call's exception, but not swallow it: there would be no result.
    """

    def __init__(self, arounds: Sequence[Function], run: Run, context: Context | None) -> None:
        self._arounds, self._run, self._context = arounds, run, context
        self._begun: list[Generator[Any, None, None]] = []

    def __enter__(self) -> None:
        try:
            for around in self._arounds:
                given: JSON = dict.fromkeys(around.injected, self._context)
                leading = around.bind(given) if around.needs_binding else ()
                generator = around.signature.function(*leading, **given)
                if self._run.call(next, generator, self) is self:
                    raise RuntimeError(f"{around.signature.name} returned before its yield")
                self._begun.append(generator)
        except BaseException as error:
            self.__exit__(None, error, None)
            raise

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._run.is_closing, raised = True, error
        for generator in reversed(self._begun):
            try:
                if (generator.throw(raised) if raised else next(generator, self)) is not self:
                    raise RuntimeError(f"{generator.__name__} has a second yield")
            except StopIteration:
                continue
            except BaseException as other:
                raised = other
        if raised and raised is not error:
            raise raised


def _finish_on_loop(awaitable: Awaitable[Any], run: Run) -> Awaitable[Any]:
    from mcpkit._functions.dependencies import finish_awaiting

    return finish_awaiting(awaitable, run.executor, False, run)
