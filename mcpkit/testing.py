"""A client for tests. It runs the server in this process, and talks to it in real JSON."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from itertools import count
from threading import get_ident
from typing import Any, Protocol, TypeVar, cast

from typing_extensions import Self

from mcpkit._base.errors import Cancelled, ProtocolError
from mcpkit._base.json import JSON
from mcpkit._base.log import flush_log
from mcpkit._features.discovery import all_pages
from mcpkit._functions.questions.question import ELICIT, SAMPLE
from mcpkit._protocol import revisions
from mcpkit._protocol.dispatch import parse, refuse
from mcpkit._protocol.in_process import InProcessChannel
from mcpkit._protocol.jsonrpc import Unreadable
from mcpkit._protocol.request import Principal
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._protocol.session import Session
from mcpkit._runtime.executor import Turns
from mcpkit._runtime.pending import Pending, deliver, drive, run_to_end
from mcpkit._runtime.threads import spawn
from mcpkit._schema.codec import ConversionState
from mcpkit._server.modules import as_server

__all__ = ["AsyncClient", "CallResult", "Client"]

_IDENTITY = {"name": "mcpkit.testing", "version": "1"}
T = TypeVar("T")
#: Sends a request, and gives its result.
_Send = Callable[[str, JSON], Coroutine[Any, Any, Any]]
#: A coroutine function that sends the requests behind one of the client's methods.
_Requests = Callable[[_Send], Coroutine[Any, Any, Any]]

_CAN_ANSWER: JSON = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


class CallResult:
    """A tool's result. `value` is its structured value, or else its text."""

    def __init__(self, raw: JSON) -> None:
        self.raw = raw
        self.content: list[JSON] = raw.get("content", [])
        self.is_error = bool(raw.get("isError"))
        self.text = "\n".join(block["text"] for block in self.content if block["type"] == "text")
        self.value: Any = raw.get("structuredContent", self.text)
        if isinstance(self.value, dict) and self.value.keys() == {"result"}:
            with suppress(ValueError):
                if json.loads(self.text) == self.value:  # the tool's own key, not a wrapper
                    return
            self.value = self.value["result"]

    def __repr__(self) -> str:
        return f"CallResult({self.raw!r})"


class AsyncClient(Protocol):
    """The type of a `Client` under `async with`: the same methods, to be awaited."""

    progress: list[JSON]
    logs: list[JSON]
    questions: list[JSON]
    notifications: list[JSON]

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        expect_error: bool = False,
        **named: Any,
    ) -> CallResult: ...
    async def read(self, uri: str) -> Any: ...
    async def get(
        self, name: str, arguments: Mapping[str, Any] | None = None, /, **named: Any
    ) -> list[JSON]: ...
    async def list_tools(self) -> list[JSON]: ...
    async def list_resources(self) -> list[JSON]: ...
    async def list_templates(self) -> list[JSON]: ...
    async def list_prompts(self) -> list[JSON]: ...
    async def listen(self, *uris: str) -> None: ...
    async def request(self, method: str, params: Mapping[str, Any] | None = None) -> JSON: ...


class Client:
    """A test client that calls a server as a host would.

    Use it in `with`, or in `async with` to get an `AsyncClient`.

    `server` is a `Server`, or anything that `Server.include` takes.
    `answers` answers the server's questions: a list, used in order, or a function that gets each
    question. Without it, the client cannot be asked.
    `overrides` maps a provider to its replacement, or a settings class to an instance.
    With `token`, the server's `Auth` checks each request. `principal` sets the caller unchecked.
    """

    def __init__(
        self,
        server: object,
        *,
        protocol: str = revisions.NEWEST.date,
        answers: Iterable[Any] | Callable[[JSON], Any] | None = None,
        overrides: Mapping[Callable[..., Any], Any] | None = None,
        principal: Principal | None = None,
        token: str | None = None,
    ) -> None:
        if protocol not in revisions.REVISIONS:
            raise ValueError(f"protocol is one of {', '.join(revisions.SUPPORTED)}")
        #: The params of each progress report, log message and question, in order.
        self.progress: list[JSON] = []
        self.logs: list[JSON] = []
        self.questions: list[JSON] = []
        #: Every notification, as a whole JSON-RPC message.
        self.notifications: list[JSON] = []
        self._service, self._revision = as_server(server)._service, revisions.REVISIONS[protocol]
        self._answers = answers if answers is None or callable(answers) else list(answers)
        if inspect.iscoroutinefunction(answers):
            raise TypeError("answers must be a list or a sync function")
        for provider in overrides or ():
            if not callable(provider) or hasattr(provider, "__metadata__"):
                raise TypeError(f"a key of overrides is the provider function, not {provider!r}")
        if token is not None and (principal or not self._service.auth):
            raise ValueError("token needs a server that has auth, and goes with no principal")
        self._token = token
        self._capabilities = {} if answers is None else _CAN_ANSWER
        self._overrides, self._principal = overrides or {}, principal
        self._ids = count(1)
        self._session = Session()
        self._runtime: ServerRuntime | None = None
        self._is_async = False

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        expect_error: bool = False,
        **named: Any,
    ) -> CallResult:
        """Call a tool. Raise `AssertionError` if the result's `is_error` is not `expect_error`."""

        def check(raw: JSON) -> CallResult:
            result = CallResult(raw)
            if result.is_error != expect_error:
                outcome = "failed" if result.is_error else "was expected to fail, but gave"
                raise AssertionError(f"{name} {outcome}: {result.text}{self._hint(result.text)}")
            return result

        params = {"name": name, "arguments": {**(arguments or {}), **named}}
        return self._finish(partial(self._ask, "tools/call", params), check)

    def read(self, uri: str) -> Any:
        """Read a resource, and return its text or bytes, or a list if it has several parts."""

        def unpack(result: JSON) -> Any:
            from base64 import b64decode

            parts = [p["text"] if "text" in p else b64decode(p["blob"]) for p in result["contents"]]
            return parts[0] if len(parts) == 1 else parts

        return self._finish(partial(self._ask, "resources/read", {"uri": uri}), unpack)

    def get(
        self, name: str, arguments: Mapping[str, Any] | None = None, /, **named: Any
    ) -> list[JSON]:
        """Get a prompt, and return its messages."""
        params = {"name": name, "arguments": {**(arguments or {}), **named}}
        return self._finish(
            partial(self._ask, "prompts/get", params), lambda got: list(got["messages"])
        )

    def list_tools(self) -> list[JSON]:
        return self._finish(partial(self._list, "tools/list", "tools"))

    def list_resources(self) -> list[JSON]:
        return self._finish(partial(self._list, "resources/list", "resources"))

    def list_templates(self) -> list[JSON]:
        return self._finish(partial(self._list, "resources/templates/list", "resourceTemplates"))

    def list_prompts(self) -> list[JSON]:
        return self._finish(partial(self._list, "prompts/list", "prompts"))

    def listen(self, *uris: str) -> Any:
        """Start collecting changes to the lists, and to these resources, in `notifications`."""
        return self._finish(partial(self._listen, uris))

    def request(self, method: str, params: Mapping[str, Any] | None = None) -> JSON:
        """Send any request, and return its result. Raise `ProtocolError` for a JSON-RPC error."""
        return self._finish(partial(self._ask, method, dict(params or {})))

    def close(self) -> None:
        """Stop the server, and close its shared providers. Leaving a `with` block does this."""
        run_to_end(self._close())

    def __enter__(self) -> Self:
        self._connect()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> AsyncClient:
        self._is_async = True
        await self._start()
        return cast(AsyncClient, self)

    async def __aexit__(self, *_: object) -> None:
        await self._close()
        self._is_async = False

    def _connect(self) -> None:
        if self._runtime is None:
            run_to_end(self._start())

    async def _start(self) -> None:
        turns = None if self._is_async else Turns(get_ident())
        runtime = self._service.new_runtime(False, turns)
        runtime.overrides, runtime.is_test = self._overrides, True
        if self._is_async:  # so that async tools can use the test's own async fixtures
            import asyncio

            runtime.executor.loop = asyncio.get_running_loop()
        await self._service.start(runtime, self._is_async)
        self._session, self._runtime = Session(), runtime
        try:
            if self._token is not None and (auth := self._service.auth):
                await self._wait(lambda _: self._on_loop(auth._start))
            await self._wait(self._initialize)
        except BaseException:
            await self._close()
            raise

    async def _close(self) -> None:
        runtime, self._runtime = self._runtime, None
        if runtime:
            self._service.changes.stop_listening(self._session)
            self._session.abandon("The client has closed")
            if not self._is_async:
                runtime.executor.turns.taker = get_ident()
            await runtime.stop(self._is_async)

    def _finish(self, work: _Requests, read: Callable[[Any], T] = lambda value: value) -> T:
        async def finished() -> T:
            return read(await self._wait(work))

        if self._is_async:
            return cast(T, finished())
        self._connect()
        return cast(T, run_to_end(finished()))

    async def _wait(self, work: _Requests) -> Any:
        """Start `work` and wait for it. A sync client runs the sync functions on this thread."""
        assert self._runtime is not None, "the client is closed"
        done, turns = Pending(), self._runtime.executor.turns
        try:
            if not self._is_async:
                turns.take_waiting()  # such as what a plugin's thread has submitted
            drive(deliver(work(partial(self._send, done)), done))
            if self._is_async:
                return await done.in_task()
            turns.take_until(done)
            return done.result()
        finally:
            done.fail(Cancelled())  # the caller may have been cancelled or interrupted
            flush_log()  # so that a test finds what was logged

    async def _initialize(self, send: _Send) -> None:
        if self._revision.handshake:
            hello = {"protocolVersion": self._revision.date, "clientInfo": _IDENTITY}
            result = await send("initialize", {**hello, "capabilities": self._capabilities})
            self._deliver({"method": "notifications/initialized"})
            if "logging" in result["capabilities"]:
                await send("logging/setLevel", {"level": "debug"})

    async def _list(self, method: str, field: str, send: _Send) -> list[JSON]:
        return await all_pages(partial(send, method), field)

    async def _listen(self, uris: tuple[str, ...], send: _Send) -> None:
        if self._revision.handshake:
            for uri in uris:
                await send("resources/subscribe", {"uri": uri})
            return
        lists = {f"{name}ListChanged": True for name in ("tools", "resources", "prompts")}
        await send(
            "subscriptions/listen", {"notifications": {**lists, "resourceSubscriptions": uris}}
        )

    async def _ask(self, method: str, params: JSON, send: _Send) -> JSON:
        try:
            result: JSON = await send(method, params)
        except ProtocolError as error:
            error.message += self._hint(error.message)
            raise
        while result.get("resultType") == "input_required":
            answers = await self._answer_on_thread(result["inputRequests"])
            retry = {"inputResponses": answers, "requestState": result["requestState"]}
            result = await send(method, {**params, **retry})
        return result

    def _hint(self, failure: str) -> str:
        is_unasked = self._answers is None and "needs a client that supports" in failure
        return " Give the Client answers=[...]." if is_unasked else ""

    async def _send(self, over: Pending, method: str, params: JSON) -> Any:
        if self._token is not None:
            self._principal = await self._on_loop(self._authenticate)
        id = next(self._ids)
        meta: JSON = {"progressToken": id}
        if not self._revision.handshake:
            meta[revisions.VERSION_KEY] = self._revision.date
            meta[revisions.CAPABILITIES_KEY] = self._capabilities
            meta[revisions.CLIENT_KEY] = _IDENTITY
            meta[revisions.LOG_LEVEL_KEY] = "debug"
        params = {**params, "_meta": {**meta, **params.get("_meta", {})}}
        reply = self._deliver({"id": id, "method": method, "params": params})
        over.then(partial(self._give_up, id, reply))
        return await reply

    async def _on_loop(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        assert self._runtime is not None, "the client is closed"
        self._runtime.executor.start_task(work, outcome := Pending())
        return cast(T, await outcome)

    async def _authenticate(self) -> Principal:
        """Check the token as HTTP would. Raise a refusal with its HTTP status as the error code."""
        from mcpkit._http.asgi import Refusal
        from mcpkit._http.bearer import authenticate

        assert self._runtime and self._service.auth
        headers, pool = {"authorization": f"Bearer {self._token}"}, self._runtime.executor.auth_pool
        try:
            return await authenticate(self._service.auth, headers, None, pool)
        except Refusal as refusal:
            raise ProtocolError(refusal.status, refusal.reason) from None

    def _give_up(self, id: int, reply: Pending) -> None:
        """Cancel a request that nobody waits for any more, and any call that it left paused."""
        if not reply.done:
            cancellation = {"method": "notifications/cancelled", "params": {"requestId": id}}
            self._session.on_notification(cancellation)
        for call in self._runtime.paused.copy().values() if self._runtime else ():
            if call.request_id == id:
                call.withdraw()

    def _deliver(self, message: JSON) -> Pending:
        service, runtime = self._service, self._runtime
        assert runtime is not None, "the client is closed"
        plain = service.config.anything.dump
        text = json.dumps(
            {"jsonrpc": "2.0", **message}, default=lambda value: plain(value, ConversionState())
        )
        channel: InProcessChannel = InProcessChannel(
            runtime,
            runtime.admission,
            self._principal,
            lambda m: self._on_message(m, channel.result),
        )
        channel.stays_open = True
        try:
            parsed = parse(text.encode(), service.settings.max_depth)
        except Unreadable as error:
            refuse(error, self._session, channel)
        else:
            service.receive(parsed, self._session, channel)
        return channel.result

    def _on_message(self, message: JSON, result: Pending) -> None:
        if "id" in message:
            drive(self._answer_live(message, result))
        elif message["method"] == "notifications/subscriptions/acknowledged":
            result.settle({})
        else:
            self.notifications.append(message)
            if message["method"] == "notifications/progress":
                self.progress.append(message["params"])
            elif message["method"] == "notifications/message":
                self.logs.append(message["params"])

    async def _answer_live(self, message: JSON, result: Pending) -> None:
        question = {"method": message["method"], "params": message["params"]}
        try:
            answers = await self._answer_on_thread({"": question})
            self._deliver({"id": message["id"], "result": answers[""]})
        except BaseException as error:
            result.fail(error)
            self._session.on_answer({"id": message["id"], "error": {"message": str(error)}})

    def _answer_on_thread(self, questions: JSON) -> Pending:
        """Answer on a new thread, as the test's thread may be inside the function that asked."""
        answered = Pending()

        async def answer() -> JSON:
            return {key: self._answer(question) for key, question in questions.items()}

        spawn(partial(copy_context().run, drive, deliver(answer(), answered)), "answer")
        return answered

    def _answer(self, question: JSON) -> JSON:
        method, params = question["method"], question["params"]
        self.questions.append(params)
        if callable(self._answers):
            answer = self._answers(question)
        elif self._answers:
            answer = self._answers.pop(0)
        else:
            raise AssertionError(f"no answer is left for: {params.get('message', method)}")
        if method == SAMPLE:
            return {
                "role": "assistant",
                "content": {"type": "text", "text": answer},
                "model": "test",
            }
        if method != ELICIT:
            return {"roots": [{"uri": root} if isinstance(root, str) else root for root in answer]}
        if not params.get("requestedSchema", {}).get("properties"):
            return {"action": "accept" if answer else "decline"}
        if answer is None or (
            answer is False and "value" not in params["requestedSchema"]["properties"]
        ):
            return {"action": "decline"}
        is_single = params["requestedSchema"]["properties"].keys() == {"value"}
        is_bare = is_single and not isinstance(answer, Mapping)
        return {"action": "accept", "content": {"value": answer} if is_bare else answer}
