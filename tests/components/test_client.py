"""`mcpkit.testing.Client` itself."""

import asyncio
import threading
from datetime import date
from typing import Annotated

import pytest

from mcpkit import Context, Depends, Server, tool
from mcpkit.testing import Client
from tests.components.support import names, texts
from tests.stdio.support import eventually
from tests.wire import REVISIONS


@tool
def divide(a: int, b: int) -> float:
    return a / b


@pytest.mark.parametrize("revision", REVISIONS)
def test_it_speaks_each_revision(revision):
    with Client(divide, protocol=revision) as client:
        result = client.call("divide", {"a": 1}, b=2)
    assert result.text == "0.5"
    assert result.value == (0.5 if revision >= "2025-06-18" else "0.5")


def test_an_unknown_revision_is_refused():
    with pytest.raises(ValueError, match="2025-11-25"):
        Client(divide, protocol="latest")


def test_an_unexpected_outcome_fails_the_test():
    with Client(divide) as client:
        assert client.call("divide", a=1, b=0, expect_error=True).is_error
        with pytest.raises(AssertionError, match="ZeroDivisionError"):
            client.call("divide", a=1, b=0)
        with pytest.raises(AssertionError, match="expected to fail"):
            client.call("divide", a=1, b=1, expect_error=True)


@pytest.mark.parametrize(
    ("hint", "value"),
    [(list[int], [1]), (dict[str, int], {"result": 1}), (int | None, None), (str, "[1]")],
)
def test_value_is_what_the_tool_returned(server, hint, value):
    @server.tool
    def give() -> hint:
        return value

    with Client(server) as client:
        assert client.call("give").value == value


def test_arguments_travel_as_json(server):
    server.tool(lambda name: repr(name), name="show")
    with Client(server) as client:
        assert client.call("show", name=(date(2020, 1, 2),)).text == "['2020-01-02']"


def test_lists_follow_every_page():
    server = Server("paged", page_size=1)
    for name in "abc":
        server.tool(divide, name=name)
    with Client(server) as client:
        assert names(client.list_tools()) == ["a", "b", "c"]


@pytest.mark.parametrize("shared", [False, True])
def test_overrides_hold_for_one_client(server, shared):
    def real():
        return "real"

    def fake():
        yield "fake"

    def outer(value: Annotated[str, Depends(real, shared=shared)]):
        return value

    @server.tool
    def use(value: Annotated[str, Depends(outer)]):
        return value

    with Client(server, overrides={real: fake}) as faked, Client(server) as plain:
        assert (faked.call("use").text, plain.call("use").text) == ("fake", "real")


def test_running_out_of_answers_fails_the_test(server, era):
    server.tool(lambda: None, name="act", confirm="Sure?")
    with Client(server, protocol=era, answers=[]) as client:  # noqa: SIM117
        with pytest.raises(AssertionError, match="no answer is left for: Sure"):
            client.call("act")


def test_an_async_answer_function_is_never_taken_for_a_yes(server, era):
    ran = []
    server.tool(lambda: ran.append(1), name="act", confirm="Sure?")

    async def decline(question):
        return False

    with pytest.raises((TypeError, AssertionError)):  # noqa: SIM117
        with Client(server, protocol=era, answers=decline) as client:
            client.call("act")
    assert ran == []


def test_a_main_thread_tool_runs_on_the_tests_thread(server):
    server.tool(lambda: threading.get_ident(), name="where", main_thread=True)

    async def in_async_test():
        async with Client(server) as client:
            return (await client.call("where")).text

    with Client(server) as client:
        assert client.call("where").text == str(threading.get_ident())
    assert asyncio.run(in_async_test()) == str(threading.get_ident())


def test_under_async_with_all_is_awaited_on_the_tests_loop(server, era):
    loops = []

    @server.lifespan
    async def running():
        yield
        loops.append(asyncio.get_running_loop())

    @server.tool
    @server.prompt
    @server.resource("x://ask")
    async def ask(ctx: Context):
        answer = await ctx.elicit("Word?")
        loops.append(asyncio.get_running_loop())
        return answer

    async def use():
        async with Client(server, protocol=era, answers=["a", "b", "c"]) as client:
            assert names(await client.list_tools()) == ["ask"]
            assert (await client.call("ask")).text == "a"
            assert await client.read("x://ask") == "b"
            assert texts(await client.get("ask")) == ["c"]
            await client.listen("x://ask")
            server.resource_changed("x://ask")
            assert client.notifications[-1]["params"]["uri"] == "x://ask"
        assert loops == [asyncio.get_running_loop()] * 4

    asyncio.run(use())


@pytest.mark.parametrize("tool", ["wait", "wait_async"])
@pytest.mark.parametrize("how", ["cancel", "wait_for"])
def test_a_call_that_the_test_gave_up_on_is_cancelled(server, era, tool, how):
    started, cancelled = threading.Event(), threading.Event()

    @server.tool
    def wait(ctx: Context):
        started.set()
        eventually(lambda: ctx.cancelled, 60)
        cancelled.set()

    @server.tool
    async def wait_async():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async def use():
        async with Client(server, protocol=era) as client:
            call = asyncio.ensure_future(client.call(tool))
            assert await asyncio.to_thread(started.wait, 20)
            if how == "cancel":
                call.cancel()
            with pytest.raises(asyncio.CancelledError if how == "cancel" else asyncio.TimeoutError):
                await asyncio.wait_for(call, None if how == "cancel" else 0.01)
            # Before the client closes, which would cancel the tool anyway.
            assert await asyncio.to_thread(cancelled.wait, 20)
            assert names(await client.list_tools()) == ["wait", "wait_async"]

    asyncio.run(use())
