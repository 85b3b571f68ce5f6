"""`Context`: what a running function knows of its request, and can say to the client."""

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
    """Returned by what has already happened, so that `await` is harmless."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


_DONE = _Done()


class Context:
    """Ask for it with a type hint: `def tool(ctx: Context)`. It is absent from the schema.

    A question waits for its answer, and returns it. In an async function, await it.
    """

    def __init__(self, asker: Asker, run: Run) -> None:
        self._asker, self._run, self._conversation = asker, run, asker.conversation
        self._request = asker.conversation.request

    @property
    def cancelled(self) -> bool:
        """Whether the call was cancelled or has timed out."""
        return self._run.reason is not None

    @property
    def request(self) -> Request:
        """The request, as middleware has left it."""
        return self._request

    @property
    def client(self) -> ClientInfo:
        """What the client says of itself. None of it is verified."""
        return self._request.client

    @property
    def headers(self) -> Mapping[str, str]:
        """HTTP headers, by their names in lower case. Empty on stdio."""
        return self._request.headers

    @property
    def principal(self) -> Principal | None:
        """The authenticated caller, if there is one."""
        return self._request.principal

    @property
    def meta(self) -> JSON:
        """The request's `_meta`."""
        return self._request.meta

    @property
    def server(self) -> Server:
        """The server that is being served. Under `include`, that is the outermost."""
        return self._conversation.first.runtime.service.catalogue.server

    def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Awaitable[None]:
        """Tell the client how far the work is. A value that does not rise is skipped."""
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

        It and all that it starts end when the call is cancelled or times out, or the server stops.
        In an async function, await it.

        Args:
            check: Raise a `ToolError` with the end of the output, if the status is not 0.
            max_output: The bytes of output beyond which the command is ended, and the call fails.
            keywords: Those of `subprocess.run`, such as `cwd`, `env`, `input` and `timeout`.
        """
        from mcpkit._functions.commands import Command

        command, runtime = Command(args, max_output, keywords), self._conversation.first.runtime
        mistake = "A command was not awaited, so it has not run. Write `await ctx.run(...)`."
        work = partial(command.run, runtime, self._run, check)
        return self._asker.wait_for(work, sys._getframe(1), mistake)

    def confirm(self, text: str, *, key: str | None = None) -> Answer[bool]:
        """Whether the user agrees, by elicitation."""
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
        """A value of `type` from the user, or True once they agree to open `url`; else None."""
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
        """What the client's model replies, by sampling."""
        question = Question.sample(
            messages, system=system, max_tokens=max_tokens, temperature=temperature
        )
        return self._asker.ask({key: question}, itemgetter(key))

    def list_roots(self, *, key: str | None = None) -> Answer[list[JSON]]:
        """The client's folders, each with a `uri` and perhaps a `name`."""
        return self._asker.ask({key: Question.list_roots()}, itemgetter(key))

    @overload
    def once(self, key: str, function: Callable[[], Awaitable[Any]]) -> Awaitable[Any]: ...
    @overload
    def once(self, key: str, function: Callable[[], Any]) -> Any: ...
    def once(self, key: str, function: Callable[[], Any]) -> Any:
        """Run a step one time in a call. Under `replay=True`, each later run gets its value.

        The value is given as JSON. With an async function, await this.
        """
        return self._asker.once(key, function)

    def ask(self, questions: Mapping[str, Question]) -> Answer[JSON]:
        """Put several questions in one round. Their answers come under the same keys."""
        if not isinstance(questions, Mapping):
            raise TypeError("ask takes {key: Question}; for one question, use ctx.elicit(text)")
        return self._asker.ask(questions, dict)
