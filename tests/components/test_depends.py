"""Providers, per call and shared, and lifespans."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import pytest

from mcpkit import Context, DefinitionError, Depends, ToolError
from mcpkit.testing import Client
from tests.components.support import as_async, cut_short, texts
from tests.plugins.waiting import eventually


def plain():
    return "value"


def generator():
    yield "value"


@dataclass
class Configured:
    value: str

    def __call__(self):
        return self.value


@pytest.fixture(params=["sync provider", "async provider"])
def provider_style(request):
    return as_async if request.param == "async provider" else lambda function: function


def recording(events, name="transaction"):
    def transaction():
        events.append(f"open {name}")
        try:
            yield name
        except BaseException as error:
            events.append(f"roll back {name}: {type(error).__name__}")
            raise
        events.append(f"commit {name}")

    return transaction


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "provider",
    [
        plain,
        generator,
        as_async(plain),
        as_async(generator),
        contextmanager(generator),
        asynccontextmanager(as_async(generator)),
        partial(generator),
        Configured("value"),
        Configured("value").__call__,
    ],
)
def test_each_kind_of_provider(server, style, provider, shared):
    @server.tool
    @server.prompt
    @server.resource("x://use")
    @style
    def use(value: Annotated[str, Depends(provider, shared=shared)]):
        return value

    with Client(server) as client:
        assert client.list_tools()[0]["inputSchema"]["properties"] == {}
        got = [client.call("use").text, client.read("x://use"), *texts(client.get("use"))]
        assert got == ["value"] * 3
        client.call("use", value="forged", expect_error=True)


def test_providers_nest_run_once_a_call_and_close_in_reverse(server, style, provider_style):
    events = []
    inner = provider_style(recording(events, "inner"))

    def outer(ctx: Context, value: Annotated[str, Depends(inner)]):
        yield f"{ctx.server.name} {value}"
        events.append("close outer")

    @server.tool
    @style
    def use(a: Annotated[str, Depends(outer)], b: Annotated[str, Depends(inner)]):
        return f"{a} {b}"

    with Client(server) as client:
        assert [client.call("use").text for _ in range(2)] == ["test inner inner"] * 2
    assert events == ["open inner", "close outer", "commit inner"] * 2


@pytest.mark.parametrize(
    ("body", "seen"), [(lambda: 1 / 0, "ZeroDivisionError"), (object, "ResultError")]
)
def test_a_failure_rolls_back(server, style, provider_style, body, seen):
    events = []

    @server.tool
    @style
    def use(_: Annotated[str, Depends(provider_style(recording(events)))]):
        return body()

    with Client(server) as client:
        assert seen in client.call("use", expect_error=True).text
        assert events == ["open transaction", f"roll back transaction: {seen}"]


@pytest.mark.parametrize("replay", [False, True])
def test_a_question_rolls_back_only_under_replay(server, era, style, provider_style, replay):
    events = []

    @server.tool(replay=replay)
    @style
    def use(ctx: Context, _: Annotated[str, Depends(provider_style(recording(events)))]):
        return ctx.confirm("Sure?")

    with Client(server, protocol=era, answers=[True]) as client:
        client.call("use")
    assert [event.split()[0] for event in events] == ["open", "roll"] * replay + ["open", "commit"]


def test_work_that_timed_out_is_not_committed(server, provider_style):
    events = []

    @server.tool(timeout=0.2)
    def use(ctx: Context, _: Annotated[str, Depends(provider_style(recording(events)))]):
        while not ctx.cancelled:
            time.sleep(0.005)

    with Client(server) as client:
        cut_short(client, "use", lambda: events)
        eventually(lambda: len(events) >= 2)
    assert [event.split()[0] for event in events] == ["open", "roll"]


@pytest.mark.parametrize("when", ["opening", "closing"])
def test_a_failing_provider_fails_the_call_and_closes_the_others(
    server, style, provider_style, when
):
    events = []

    @provider_style
    def failing():
        if when == "closing":
            yield
        raise ToolError("no database")

    @server.tool
    @style
    def use(
        a: Annotated[str, Depends(recording(events))], b: Annotated[None, Depends(failing)]
    ): ...

    with Client(server) as client:
        assert client.call("use", expect_error=True).text == "no database"
    assert events == ["open transaction", "roll back transaction: ToolError"]


def test_a_provider_cannot_swallow_the_tools_error(server, style, provider_style):
    @provider_style
    def swallowing():
        try:
            yield
        except ZeroDivisionError:
            return

    @server.tool
    @style
    def use(_: Annotated[None, Depends(swallowing)]):
        return 1 / 0

    with Client(server) as client:
        assert "ZeroDivisionError" in client.call("use", expect_error=True).text


def test_a_provider_runs_on_its_tools_thread(server):
    threads = []

    def noting():
        threads.append(threading.current_thread())
        yield
        threads.append(threading.current_thread())

    @server.tool
    def use(_: Annotated[None, Depends(noting)]):
        threads.append(threading.current_thread())

    with Client(server) as client:
        client.call("use")
    assert threads == [threads[0]] * 3


def test_a_shared_provider_opens_once_and_is_tried_again_if_it_fails(server, style, provider_style):
    events = []

    @provider_style
    def pool():
        events.append("open")
        time.sleep(0.02)
        if len(events) == 1:
            raise ToolError("not yet")
        yield "pool"
        events.append("close")

    @server.tool
    @style
    def use(value: Annotated[str, Depends(pool, shared=True)]):
        return value

    async def at_once():
        async with Client(server) as client:
            calls = [client.request("tools/call", {"name": "use"}) for _ in range(10)]
            return [result["content"][0]["text"] for result in await asyncio.gather(*calls)]

    assert sorted(asyncio.run(at_once())) == ["not yet"] + ["pool"] * 9
    assert events == ["open", "open", "close"]


def test_mistakes_fail_at_definition(server):
    def short_lived(ctx: Context): ...

    def as_default(value: str = Depends(plain)): ...
    def lacks_value(value: Annotated[str, Depends(lambda needed: 1)]): ...
    def outlives(value: Annotated[str, Depends(short_lived, shared=True)]): ...

    for function, said in [
        (as_default, "Annotated"),
        (lacks_value, "needed"),
        (outlives, "shared"),
    ]:
        with pytest.raises(DefinitionError, match=f"{function.__name__}.*{said}"):
            server.tool(function)


def test_lifespans_open_at_the_start_and_close_in_reverse(server, provider_style):
    events = []
    first = server.lifespan(provider_style(recording(events, "first")))
    server.lifespan(recording(events, "second"))

    @server.tool
    def use(value: Annotated[str, Depends(first, shared=True)]):
        return value

    with Client(server) as client:
        assert events == ["open first", "open second"]
        assert client.call("use").text == "first"
    assert events[2:] == ["commit second", "commit first"]


def test_a_failing_lifespan_stops_the_start_and_closes_the_earlier_ones(server, provider_style):
    events = []
    server.lifespan(recording(events))
    server.lifespan(provider_style(lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError), Client(server):
        pass
    assert events == ["open transaction", "commit transaction"]


def test_one_failure_to_close_does_not_stop_the_rest(server, provider_style, capsys):
    events = []
    server.lifespan(recording(events))

    @server.lifespan
    @provider_style
    def failing():
        yield
        raise ValueError("cannot close")

    with Client(server):
        pass
    assert events[-1] == "commit transaction"
    logged = []
    eventually(lambda: logged.append(capsys.readouterr().err) or "cannot close" in "".join(logged))
