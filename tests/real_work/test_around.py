"""`@server.around`."""

import json
import threading
from functools import partial
from typing import Annotated

import pytest

from mcpkit import Context, DefinitionError, Depends, ProtocolError, Server, ToolError
from mcpkit.testing import Client
from tests.plugins.waiting import eventually
from tests.wire import ERAS, Peer, write_module


def explain():
    try:
        yield
    except KeyError as error:
        raise ToolError(f"No such key: {error}") from None


@pytest.mark.parametrize("kind", ["turn", "parallel", "async"])
def test_it_runs_where_the_function_does_and_sees_its_exception(kind):
    server, threads = Server("a", mask_errors=True), []
    server.around(explain)

    @server.around
    def note():
        threads.append(threading.get_ident())
        try:
            yield
        finally:
            threads.append(threading.get_ident())

    def find() -> None:
        threads.append(threading.get_ident())
        raise KeyError("tea")

    async def find_async() -> None:
        find()

    server.tool(find_async if kind == "async" else find, name="find", parallel=kind == "parallel")
    with Client(server) as client:
        assert client.call("find", expect_error=True).text == "No such key: 'tea'"
    assert len(threads) == 3 and len(set(threads)) == 1


def test_it_is_outside_the_providers_and_a_lazy_result():
    server, steps = Server("a"), []

    def provider():
        steps.append("open")
        yield
        steps.append("commit")
        raise KeyError("at the commit")

    @server.tool
    def rows(n: int, _: Annotated[None, Depends(provider)]) -> list[None]:
        return map(steps.append, ["read"])

    server.around(explain)

    @server.around
    def inner():
        steps.append("before")
        try:
            yield
        except KeyError:  # it is swallowed here, and stands all the same
            steps.append("after")

    with Client(server) as client:
        client.call("rows", n="many", expect_error=True)
        assert "at the commit" in client.call("rows", n=1, expect_error=True).text
    assert steps == ["before", "open", "read", "commit", "after"]


def test_an_included_servers_wraps_only_its_own_parts():
    parent, child = Server("parent"), Server("child")
    parent.tool(lambda: {}["a"], name="own")
    child.tool(lambda: {}["b"], name="other")
    child.resource("a://b", name="b")(lambda: {}["c"])
    parent.include(child)
    child.around(explain)
    with Client(parent) as client:
        assert client.call("own", expect_error=True).text == "KeyError: 'a'"
        assert client.call("other", expect_error=True).text == "No such key: 'b'"
        with pytest.raises(ProtocolError, match="No such key: 'c'"):
            client.read("a://b")


@pytest.mark.parametrize("protocol", ERAS)
def test_it_may_take_the_context_and_ask(protocol):
    server, runs = Server("a"), []
    server.tool(lambda: runs.append(1), name="act")

    @server.around
    def ask(*, ctx: Context):
        ctx.info(ctx.request.component.name)
        if not ctx.confirm("Go on?"):
            raise ToolError("No.")
        yield

    with Client(server, protocol=protocol, answers=[False, True]) as client:
        assert client.call("act", expect_error=True).text == "No."
        client.call("act")
        assert runs == [1] and [line["data"] for line in client.logs] == ["act", "act"]


async def awaited():
    yield


def greedy(request):
    yield


@pytest.mark.parametrize("function", [awaited, greedy, lambda: None])
def test_what_could_not_run_is_refused(function):
    with pytest.raises(DefinitionError):
        Server("a").around(function)


@pytest.mark.slow
def test_it_imports_no_asyncio(tmp_path):
    source = """
        import sys, mcpkit
        server = mcpkit.Server("a")
        server.tool(lambda: [*sys.modules], name="modules")

        @server.around
        def idle(ctx: mcpkit.Context):
            yield
    """
    with Peer(write_module(tmp_path, source)) as peer:
        assert not {"asyncio", "subprocess"} & {*json.loads(peer.text("modules"))}


def test_a_submitted_request_passes_every_server_on_its_way():
    outer, middle, inner = servers = [Server(name) for name in ("outer", "middle", "inner")]
    passed = []
    for server in servers:
        server.around(partial(lambda name: (yield passed.append(name)), server.name))
    inner.tool(lambda: None, name="act")
    middle.include(inner)
    outer.include(middle)
    with Client(outer) as client:
        done = inner.submit("tools/call", {"name": "act"})
        eventually(lambda: client.request("tools/list") and done.done())
    assert passed == ["outer", "middle", "inner"]
