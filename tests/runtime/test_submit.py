"""The future that `server.submit` gives, and whose trust its request has."""

import asyncio
import concurrent.futures
import contextvars
import threading
from contextlib import AsyncExitStack

import pytest

from mcpkit import Context, ProtocolError, Server
from mcpkit.testing import Client
from tests.runtime.support import call_app, started
from tests.stdio.support import eventually

ORDERS = [("app", "client"), ("client", "app")]


@pytest.fixture
def server():
    server = Server("test")
    server.tool(lambda: "granted", name="guarded", scopes=["admin"])

    @server.tool
    def broken() -> str:
        raise OSError("password=swordfish")

    @server.tool
    def relay(name: str) -> str:
        future = server.submit("tools/call", {"name": name})
        concurrent.futures.wait([future], 20)
        return told(future)

    @server.tool
    async def relay_async(name: str) -> str:
        return await outcome(server.submit("tools/call", {"name": name}))

    @server.tool
    def relay_twice(name: str) -> str:
        future = server.submit("tools/call", {"name": "relay", "arguments": {"name": name}})
        return future.result(20)["content"][0]["text"]

    return server


def told(future):
    try:
        return future.result(0)["content"][0]["text"]
    except ProtocolError:
        return "refused"


async def outcome(future):
    await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
    return told(future)


async def start_both(stack, server, order):
    transports = {"app": started(server.asgi()), "client": Client(server)}
    entered = {name: await stack.enter_async_context(transports[name]) for name in order}
    return entered["app"], entered["client"]


def from_nowhere(server, name):
    return outcome(contextvars.Context().run(server.submit, "tools/call", {"name": name}))


@pytest.mark.parametrize("order", ORDERS, ids=" then ".join)
@pytest.mark.parametrize("relay", ["relay", "relay_async", "relay_twice"])
def test_scopes_follow_the_calling_request(server, order, relay):
    async def use():
        async with AsyncExitStack() as stack:
            app, client = await start_both(stack, server, order)
            assert await call_app(app, relay, name="guarded") == "refused"
            assert (await client.call(relay, name="guarded")).text == "granted"

    asyncio.run(use())


@pytest.mark.parametrize("order", ORDERS, ids=" then ".join)
@pytest.mark.parametrize("relay", ["relay", "relay_async", "relay_twice"])
def test_masking_follows_the_calling_request(server, order, relay):
    async def use():
        async with AsyncExitStack() as stack:
            app, client = await start_both(stack, server, order)
            assert "swordfish" not in await call_app(app, relay, name="broken")
            assert "swordfish" in (await client.call(relay, name="broken")).text

    asyncio.run(use())


@pytest.mark.parametrize("order", ORDERS, ids=" then ".join)
def test_with_no_caller_the_least_trusting_transport_applies(server, order):
    async def use():
        async with AsyncExitStack() as stack:
            await start_both(stack, server, order)
            assert await from_nowhere(server, "guarded") == "refused"
            assert "swordfish" not in await from_nowhere(server, "broken")

    asyncio.run(use())


def test_a_transport_that_has_stopped_no_longer_applies(server):
    async def use():
        async with Client(server):
            async with started(server.asgi()):
                pass
            assert await from_nowhere(server, "guarded") == "granted"

    asyncio.run(use())


@pytest.fixture(params=["sync", "async"])
def endless(request, server):
    """Adds a tool that runs until it is cancelled. Gives events for its start and its end."""
    began, ended, is_over = threading.Event(), threading.Event(), threading.Event()

    def wait(ctx: Context):
        began.set()
        eventually(lambda: ctx.cancelled or is_over.is_set(), 120)
        ended.set()

    async def wait_async():
        began.set()
        try:
            await asyncio.sleep(120)
        finally:
            ended.set()

    server.tool(wait if request.param == "sync" else wait_async, name="endless", parallel=True)
    yield began, ended
    is_over.set()


def test_wait_sees_a_cancelled_future(server, endless):
    began, ended = endless
    with Client(server):
        future = server.submit("tools/call", {"name": "endless"})
        assert began.wait(20)
        assert future.cancel()
        assert concurrent.futures.wait([future], 20).done == {future}
        assert future.cancelled() and ended.wait(20)


def test_an_unfinished_request_fails_when_the_client_closes(server, endless):
    began, ended = endless
    with Client(server):
        future = server.submit("tools/call", {"name": "endless"})
        assert began.wait(20)
    assert isinstance(future.exception(20), ProtocolError)
    assert ended.wait(20)


def test_an_unfinished_request_fails_when_the_app_stops(server, endless):
    began, ended = endless

    async def use():
        async with started(server.asgi()):
            future = server.submit("tools/call", {"name": "endless"})
            assert await asyncio.to_thread(began.wait, 20)
        assert isinstance(await asyncio.to_thread(future.exception, 20), ProtocolError)
        assert await asyncio.to_thread(ended.wait, 20)

    asyncio.run(use())
