"""`components()`, `request.component` and `.state`, middleware's reach, and `Server(timeout=)`."""

import asyncio
import threading
from typing import Literal

import pytest

from mcpkit import Context, DefinitionError, ProtocolError, Server, ToolError
from mcpkit.testing import Client
from tests.wire import REVISIONS, STATELESS, Peer, write_module

ARGUMENT = {"argument": {"name": "key", "value": ""}}


def by_key(key: Literal["one", "two"] = "one") -> str:
    """Give the key."""
    return key


def furnished(word="child"):
    server = Server(word)
    server.tool(by_key, name=f"{word}_tool", tags=["x"], read_only=True)
    server.resource(f"{word}://fixed", name=f"{word}_fixed")(by_key)
    server.resource(f"{word}://keys/{{key}}", name=f"{word}_keys")(by_key)
    server.prompt(by_key, name=f"{word}_prompt")
    return server


def aimed_at(word, prefix, era):
    """Requests for each part of `furnished(word)`, with the name that the part has there."""
    prompt = {"name": f"{prefix}{word}_prompt"}
    template = {"type": "ref/resource", "uri": f"{word}://keys/{{key}}"}
    rows = [
        ("tools/call", {"name": f"{prefix}{word}_tool"}, "tool"),
        ("prompts/get", prompt, "prompt"),
        ("resources/read", {"uri": f"{word}://fixed"}, "fixed"),
        ("resources/read", {"uri": f"{word}://keys/two"}, "keys"),
        ("completion/complete", {"ref": {"type": "ref/prompt", **prompt}, **ARGUMENT}, "prompt"),
        ("completion/complete", {"ref": template, **ARGUMENT}, "keys"),
    ]
    if era != STATELESS:
        rows.append(("resources/subscribe", {"uri": f"{word}://keys/two"}, "keys"))
    return [(method, params, f"{word}_{name}") for method, params, name in rows]


def watch(server, **options):
    seen = []

    @server.middleware(**options)
    async def note(request, call_next):
        seen.append((request.method, request.component and request.component.name))
        return await call_next(request)

    return seen


def wrapped(child, prefixes):
    for prefix in prefixes:
        parent = Server("parent")
        parent.include(child, prefix=prefix)
        child = parent
    child.include(furnished("other"))
    return child, "".join(f"{prefix}_" for prefix in reversed(prefixes) if prefix)


NESTINGS = pytest.mark.parametrize(
    "prefixes", [[None], ["in"], ["in", "out"], ["in", None]], ids=str
)


def test_components_are_all_that_the_server_has_now():
    server = Server("parent")
    server.include(furnished(), prefix="in")
    server.filter(lambda component, request: False)
    tool, fixed, keys, prompt = server.components()
    assert [c.kind for c in (tool, fixed, keys, prompt)] == ["tool", *["resource"] * 2, "prompt"]
    assert (tool.name, tool.tags, tool.function) == ("in_child_tool", {"x"}, by_key)
    assert (tool.options["read_only"], keys.options["uri"]) == (True, "child://keys/{key}")
    server.remove("in_child_tool")
    assert server.components() == [fixed, keys, prompt]


def test_a_component_cannot_be_changed():
    server = furnished()
    tool = server.components()[0]
    tool.definition["inputSchema"]["properties"].clear()
    with pytest.raises(TypeError):
        tool.options["read_only"] = False
    with pytest.raises(AttributeError):
        tool.name = "other"
    with Client(server) as client:
        assert client.list_tools() == [tool.definition]
    assert "key" in tool.definition["inputSchema"]["properties"]


def test_a_request_names_its_component(era):
    server = furnished()
    seen = watch(server)
    with Client(server, protocol=era) as client:
        for method, params, name in aimed_at("child", "", era):
            client.request(method, params)
            assert seen[-1] == (method, name)


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("tools/call", {"name": "absent"}),
        ("tools/call", {"name": "child_tool"}),
        ("tools/call", {"name": ["child_tool"]}),
        ("tools/call", {"name": "child_prompt"}),
        ("resources/read", {"uri": 5}),
        ("completion/complete", {"ref": {"uri": {}}}),
        ("completion/complete", {"ref": None}),
    ],
)
def test_what_is_absent_hidden_or_malformed_is_no_component(method, params):
    server = furnished()
    server.filter(lambda component, _: component.kind != "tool")
    seen = watch(server)
    with Client(server) as client, pytest.raises(ProtocolError) as caught:
        client.request(method, params)
    assert (seen, caught.value.code) == ([(method, None)], -32602)


@pytest.mark.parametrize("params", [{}, {"name": "child_tool"}, {"uri": "child://fixed"}], ids=str)
def test_a_list_has_no_component(params):
    server = furnished()
    seen = watch(server)
    with Client(server) as client:
        client.request("tools/list", params)
    assert seen == [("tools/list", None)]


def test_state_goes_from_middleware_to_the_tool_and_no_further(era):
    server = Server("s")

    @server.middleware
    async def count(request, call_next):
        request.state["count"] = request.state.get("count", 0) + 1
        return await call_next(request)

    @server.tool
    def look(ctx: Context) -> list:
        return [ctx.request.state, ctx.request.component.name]

    with Client(server, protocol=era) as client:
        assert [client.call("look").value for _ in range(2)] == [[{"count": 1}, "look"]] * 2


@pytest.mark.parametrize("methods", [["tools/call"], "tools/call", iter(["tools/call"])])
def test_middleware_runs_only_for_its_methods(methods):
    server = furnished()
    some, every = watch(server, methods=methods), watch(server)
    with Client(server) as client:
        client.list_tools()
        client.call("child_tool")
    assert some == [("tools/call", "child_tool")]
    assert every == [("tools/list", None), *some]


def test_other_methods_do_not_pay_for_it(tmp_path, era):
    source = """
        import sys
        from mcpkit import Server
        child, server = Server("child"), Server("s")
        child.tool(lambda: "asyncio" in sys.modules, name="has_asyncio")

        @server.middleware(methods=["prompts/get"])
        @child.middleware(methods=["resources/read"])
        async def nothing(request, call_next):
            return await call_next(request)

        server.include(child)
    """
    with Peer(f"{write_module(tmp_path, source)}:server") as peer:
        peer.greet(era)
        assert peer.text("has_asyncio") == "false"


@NESTINGS
def test_included_middleware_sees_requests_for_its_own_parts_by_its_own_names(era, prefixes):
    child = furnished()
    seen = watch(child)
    server, prefix = wrapped(child, prefixes)
    own = aimed_at("child", prefix, era)
    with Client(server, protocol=era) as client:
        for method, params, _ in own + aimed_at("other", "", era):
            client.request(method, params)
        for kind in ("tools", "resources", "resources/templates", "prompts"):
            client.request(f"{kind}/list")
    assert seen == [(method, name) for method, _, name in own]


@NESTINGS
def test_included_middleware_can_refuse_on_every_path(era, prefixes):
    child = furnished()

    @child.middleware
    async def refuse(request, call_next):
        raise ProtocolError(-32050, "Not for you")

    server, prefix = wrapped(child, prefixes)
    with Client(server, protocol=era) as client:
        for method, params, _ in aimed_at("child", prefix, era):
            with pytest.raises(ProtocolError, match="Not for you"):
                client.request(method, params)
        for uri in ("child://fixed", "child://keys/two"):
            with pytest.raises(ProtocolError, match="Not for you"):
                client.listen("other://fixed", uri)
            child.resource_changed(uri)
        assert client.notifications == []
        client.listen("other://fixed")
        server.resource_changed("other://fixed")
        assert [news["params"]["uri"] for news in client.notifications] == ["other://fixed"]


@pytest.mark.parametrize("prefixes", [[], ["in", "out"]], ids=str)
@pytest.mark.parametrize("revision", REVISIONS)
def test_a_tool_error_from_middleware_is_a_result_that_the_model_can_read(revision, prefixes):
    child = furnished()

    @child.middleware(methods=["tools/call", "prompts/get"])
    async def refuse(request, call_next):
        raise ToolError("Try again at noon")

    server, prefix = wrapped(child, prefixes)
    with Client(server, protocol=revision) as client:
        assert client.call(f"{prefix}child_tool", expect_error=True).text == "Try again at noon"
        with pytest.raises(ProtocolError, match="Try again at noon"):
            client.get(f"{prefix}child_prompt")


async def linger(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "done"


@pytest.mark.slow
def test_the_servers_timeout_covers_tools_that_set_none(era):
    server, release = Server("s", timeout=0.05), threading.Event()
    server.tool(linger)
    server.tool(linger, name="patient", timeout=60)
    server.tool(lambda: release.wait(60), name="blocks")
    with Client(server, protocol=era) as client:
        try:
            assert "0.05" in client.call("linger", seconds=60, expect_error=True).text
            assert "0.05" in client.call("blocks", expect_error=True).text
            assert client.call("patient", seconds=0.2).text == "done"
        finally:
            release.set()


@pytest.mark.parametrize(
    ("timeouts", "applied"),
    [((None, None, 0.05), "0.05"), ((0.06, None, 0.05), "0.06"), ((None, 0.07, None), "0.07")],
)
def test_an_included_tool_has_the_timeout_of_the_nearest_server(timeouts, applied):
    inner, middle, top = (Server("s", timeout=timeout) for timeout in timeouts)
    inner.tool(linger)
    middle.include(inner)
    top.include(middle)
    with Client(top) as client:
        assert applied in client.call("linger", seconds=60, expect_error=True).text


@pytest.mark.parametrize("timeout", [0, -1, "5", float("nan")])
def test_a_timeout_that_makes_no_sense_is_refused(timeout):
    with pytest.raises(DefinitionError, match="timeout must be a number above 0"):
        Server("s", timeout=timeout)


@pytest.mark.parametrize("rule", ["allow", "deny"])
@NESTINGS
def test_an_included_filter_sees_what_its_own_middleware_looked_up(era, rule, prefixes):
    child = Server("child")
    child.tool(lambda: "paid", name="pay")
    child.tool(lambda: "noon", name="time")
    if rule == "allow":
        child.filter(lambda component, request: component.name in request.state.get("allow", ()))
    else:
        child.filter(lambda component, request: component.name not in request.state.get("deny", ()))

    @child.middleware
    async def look_up(request, call_next):
        request.state.update(allow={"time"}, deny={"pay"})
        return await call_next(request)

    server, prefix = wrapped(child, prefixes)
    with Client(server, protocol=era) as client:
        assert [tool["name"] for tool in client.list_tools()] == [f"{prefix}time", "other_tool"]
        assert client.call(f"{prefix}time").text == "noon"
        for name in (f"{prefix}pay", f"{prefix}paz"):
            with pytest.raises(ProtocolError, match="Unknown tool") as refusal:
                client.call(name)
            assert "pay" not in refusal.value.message.replace(name, "")


def test_a_failed_look_up_hides_the_included_parts_alone(era):
    child = furnished()
    child.filter(lambda component, request: component.name not in request.state.get("deny", ()))

    @child.middleware
    async def look_up(request, call_next):
        raise ToolError("The directory is down.")

    with Client(wrapped(child, [None])[0], protocol=era) as client:
        assert [tool["name"] for tool in client.list_tools()] == ["other_tool"]
        assert client.call("other_tool").text == "one"
        assert "is down" in client.call("child_tool", expect_error=True).text


def test_what_a_guard_was_told_is_hidden_stays_hidden(caplog):
    server = Server("s")
    server.tool(lambda: "dropped", name="drop", tags=["danger"])
    server.filter(lambda component, request: request.state.get("is_member", False))

    @server.middleware
    async def guard(request, call_next):
        if request.component and "danger" in request.component.tags:
            raise ToolError("Frozen.")
        return await call_next(request)

    @server.middleware
    async def look_up(request, call_next):
        request.state["is_member"] = True
        return await call_next(request)

    with Client(server) as client, pytest.raises(ProtocolError, match="Unknown tool"):
        client.call("drop")
    assert "stays hidden" in caplog.text


def test_a_hidden_resource_is_not_heard_of_once_it_is_removed():
    server = furnished()
    for word in ("hidden", "shown"):
        server.resource(f"hr://{word}", name=word)(lambda: "")
    server.filter(lambda component, request: component.name != "hidden")
    with Client(server) as client:
        client.listen("hr://hidden", "hr://shown")
        for uri in ("hr://hidden", "hr://shown"):
            server.remove(uri)
            server.resource_changed(uri)
        client.call("child_tool")
    assert "hr://shown" in str(client.notifications[-1])
    assert "'uri': 'hr://hidden'" not in str(client.notifications)


def test_paging_goes_on_past_a_tool_that_was_added_again():
    server = Server("s", page_size=1)
    for name in "abc":
        server.tool(by_key, name=name)
    with Client(server) as client:
        page, names = client.request("tools/list"), []
        server.remove("a")
        server.tool(by_key, name="a")
        server.tool(by_key, name="d")
        while "nextCursor" in page:
            page = client.request("tools/list", {"cursor": page["nextCursor"]})
            names += [tool["name"] for tool in page["tools"]]
    assert names == ["b", "c", "a", "d"]


def test_a_request_knows_the_outermost_server():
    child, seen = furnished(), []

    @child.middleware
    async def note(request, call_next):
        seen.append(request.server)
        return await call_next(request)

    server = wrapped(child, [None])[0]
    with Client(server) as client:
        client.call("child_tool")
    assert seen == [server]


def test_a_plugin_can_ask_what_a_caller_may_see_and_list_just_some_of_it():
    server, seen = Server("a"), []
    for name in "abc":
        server.tool(lambda: None, name=name)
    server.filter(lambda component, request: component.name != "b")

    @server.middleware(methods=["tools/list"])
    async def narrow(request, call_next):
        seen.extend(component.name for component in server.components(request))
        request.params = {"cursor": ("b", "c", "absent")}
        return await call_next(request)

    with Client(server) as client:
        assert [tool["name"] for tool in client.list_tools()] == ["c"]
    assert seen == ["a", "c"] and len(server.components()) == 3
