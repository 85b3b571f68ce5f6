"""`Context`: a running function's access to its request, to the client and to subprocesses."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from mcpkit._base.json import JSON
from mcpkit._functions.content import Content, Message
from mcpkit._functions.questions.question import Question
from mcpkit._protocol.exchange import LOG_LEVELS
from mcpkit._protocol.request import ClientInfo, Principal, Request
from mcpkit._runtime.executor import Run
from mcpkit._schema.codec import ConversionState
from mcpkit._schema.problems import Invalid

T = TypeVar("T")

if TYPE_CHECKING:
    from os import PathLike
    from subprocess import CompletedProcess

    from mcpkit._functions.questions.asker import Answer, Asker
    from mcpkit._server.server import Server


class _Done:
    """An awaitable that does nothing. Methods that act at once return it, to allow an `await`."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


_DONE = _Done()


class Context:
    """A function's access to its request and to the client.

    To get it, add a parameter with this hint: `def tool(ctx: Context)`. The parameter is left out
    of the schema. A method that asks a question waits for the answer and returns it. In an async
    function, await such a method.
    """

    def __init__(self, asker: Asker, run: Run) -> None:
        self._asker, self._run, self._conversation = asker, run, asker.conversation
        self._request = asker.conversation.request

    @property
    def cancelled(self) -> bool:
        """Tell whether the call was cancelled or has timed out."""
        return self._run.reason is not None

    @property
    def request(self) -> Request:
        """Give the request, with any changes that middleware has made."""
        return self._request

    @property
    def client(self) -> ClientInfo:
        """Give the client's name, version and capabilities. None of this is verified."""
        return self._request.client

    @property
    def headers(self) -> Mapping[str, str]:
        """Give the HTTP headers, by their names in lower case. There are none on stdio."""
        return self._request.headers

    @property
    def principal(self) -> Principal | None:
        """Give the authenticated caller, or None if there is none."""
        return self._request.principal

    @property
    def meta(self) -> JSON:
        """Give the request's `_meta`."""
        return self._request.meta

    @property
    def server(self) -> Server:
        """Give the server that is being served. Under `include`, that is the outermost server."""
        return self._conversation.first.runtime.service.catalogue.server

    def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Awaitable[None]:
        """Tell the client how far the work has got. A `progress` that has not risen is skipped."""
        if (reporter := self._conversation.latest.progress) and not self._run.is_in_forked_child:
            reporter.report(progress, total, message)
        return _DONE

    def debug(self, data: Any) -> Awaitable[None]:
        """Send the client a log message at the level `debug`. `await` is optional."""
        return self._log("debug", data)

    def info(self, data: Any) -> Awaitable[None]:
        """Send the client a log message at the level `info`. `await` is optional."""
        return self._log("info", data)

    def warning(self, data: Any) -> Awaitable[None]:
        """Send the client a log message at the level `warning`. `await` is optional."""
        return self._log("warning", data)

    def error(self, data: Any) -> Awaitable[None]:
        """Send the client a log message at the level `error`. `await` is optional."""
        return self._log("error", data)

    def _log(self, level: str, data: Any) -> Awaitable[None]:
        exchange = self._conversation.latest
        lowest = None if self._run.is_in_forked_child else exchange.log_level
        if lowest and LOG_LEVELS.index(level) >= LOG_LEVELS.index(lowest):
            try:
                dumped = exchange.runtime.config.anything.dump(data, ConversionState())
                data = repr(data) if dumped is None and data is not None else dumped
            except (Invalid, RecursionError):  # a log line is not worth failing the call
                data = repr(data)
            exchange.notify("notifications/message", {"level": level, "data": data})
        return _DONE

    def run(
        self,
        args: Sequence[str | PathLike[str]],
        *,
        check: bool = True,
        max_output: int = 16 * 2**20,
        **keywords: Any,
    ) -> Answer[CompletedProcess[str]]:
        """Run a command with no shell, and give its `stdout`, `stderr` and `returncode`.

        The command and its child processes are ended when the call is cancelled or times out, or
        when the server stops. In an async function, await this method.

        Args:
            check: If the exit status is not 0, raise a `ToolError` with the end of the output.
            max_output: The most bytes of output. Beyond that the command ends, and the call fails.
            keywords: Keywords of `subprocess.run`, such as `cwd`, `env`, `input` and `timeout`.
        """
        from mcpkit._functions.commands import Command

        command, runtime = Command(args, max_output, keywords), self._conversation.first.runtime
        mistake = "A command was not awaited, so it has not run. Write `await ctx.run(...)`."
        work = partial(command.run, runtime, self._run, check)
        return self._asker.wait_for(work, sys._getframe(1), mistake)

    def confirm(self, text: str, *, key: str | None = None) -> Answer[bool]:
        """Ask the user to confirm `text`, by elicitation, and return whether they accepted."""
        return self._asker.ask({key: Question.confirm(text)}, itemgetter(key))

    @overload
    def elicit(
        self, text: str, *, url: str, key: str | None = None
    ) -> Answer[Literal[True] | None]: ...
    @overload
    def elicit(self, text: str, *, key: str | None = None) -> Answer[str | None]: ...
    @overload
    def elicit(self, text: str, type: type[T], *, key: str | None = None) -> Answer[T | None]: ...
    @overload
    def elicit(self, text: str, type: Any, *, key: str | None = None) -> Any: ...
    def elicit(
        self, text: str, type: Any = str, *, url: str | None = None, key: str | None = None
    ) -> Any:
        """Ask the user for a value of `type`. Return None if they decline or cancel.

        With `url`, ask them to open that page instead, and return True if they agree.
        """
        return self._asker.ask({key: Question.elicit(text, type, url=url)}, itemgetter(key))

    def sample(
        self,
        messages: str | Content | Message | Sequence[str | Content | Message],
        *,
        system: str | None = None,
        max_tokens: int = 1000,
        temperature: float | None = None,
        key: str | None = None,
    ) -> Answer[str]:
        """Ask the client's model for a reply, by sampling, and return its text."""
        question = Question.sample(
            messages, system=system, max_tokens=max_tokens, temperature=temperature
        )
        return self._asker.ask({key: question}, itemgetter(key))

    def list_roots(self, *, key: str | None = None) -> Answer[list[JSON]]:
        """Ask the client for its roots (folders), each with a `uri` and perhaps a `name`."""
        return self._asker.ask({key: Question.list_roots()}, itemgetter(key))

    @overload
    def once(self, key: str, function: Callable[[], Awaitable[Any]]) -> Awaitable[Any]: ...
    @overload
    def once(self, key: str, function: Callable[[], Any]) -> Any: ...
    def once(self, key: str, function: Callable[[], Any]) -> Any:
        """Run `function` only once in this call, even if `replay=True` repeats the code around it.

        Every run gets the same value, converted to JSON data. If `function` is async, await this.
        """
        return self._asker.once(key, function)

    def ask(self, questions: Mapping[str, Question]) -> Answer[JSON]:
        """Ask several questions in one round, and return their answers under the same keys."""
        if not isinstance(questions, Mapping):
            raise TypeError("ask takes {key: Question}; for one question, use ctx.elicit(text)")
        return self._asker.ask(questions, dict)
