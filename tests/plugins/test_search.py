"""The plugin `search`: three tools in place of all, and no way around any guard."""

import asyncio
import json
import random
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

from mcpkit import Component, Context, DefinitionError, ProtocolError, Server, ToolError
from mcpkit.auth import Principal
from mcpkit.plugins.apps import view
from mcpkit.testing import Client
from tests.plugins.test_apps import PAGE, SHOWS_VIEWS
from tests.wire import ERAS, STATELESS, Peer, write_module

OURS = ["search_tools", "call_read_only_tool", "call_tool"]
THROUGH_CALL_TOOL = {"name": "call_tool", "arguments": {"name": "new"}}
FORECAST = {"name": "forecast", "description": "Will it rain?", "inputSchema": {"type": "object"}}


@pytest.fixture(params=ERAS)
def era(request):
    return request.param


def shop(**options):
    server = Server("shop", **options)

    @server.tool(read_only=True, tags=["orders"])
    def listOpenOrders(customer: str = "all") -> list[str]:
        """Show what has been bought and not yet shipped."""
        return [customer]

    @server.tool(tags=["orders"])
    def refund_payment(cents: int) -> int:
        """Give a customer's money back."""
        return cents

    server.tool(lambda: "만듦", name="new", description="새 이슈를 저장소에 등록합니다")
    server.tool(lambda: "晴", name="sky", description="查询城市的天气预报", read_only=True)
    return server


def searching(server=None, **options):
    server = server or shop()
    server.use("search", **options)
    return server


def listed(client):
    return [tool["name"] for tool in client.list_tools()]


def found(client, query, **more):
    result = client.call("search_tools", query=query, **more)
    assert json.loads(result.text) == result.raw["structuredContent"]
    return [tool["name"] for tool in result.raw["structuredContent"]["tools"]]


def call(client, name, arguments=None, through="call_tool", **options):
    return client.call(through, {"name": name, "arguments": arguments}, **options)


@pytest.mark.parametrize("page_size", [None, 1])
def test_it_lists_three_and_gives_whole_definitions(era, page_size):
    with Client(shop(), protocol=era) as client:
        definition = client.list_tools()[1]
    with Client(searching(shop(page_size=page_size)), protocol=era) as client:
        assert listed(client) == OURS
        result = client.call("search_tools", query="refunds", limit="1")
        assert result.raw["structuredContent"] == {"tools": [definition]}
        assert "ttlMs" not in result.raw
        assert call(client, "refund_payment", '{"cents": "5"}').value == 5


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("Can you show me the open orders?", "listOpenOrders"),
        ("shipping", "listOpenOrders"),
        ("refund_payment", "refund_payment"),
        ("ＲＥＦＵＮＤ", "refund_payment"),
        ("cents", "refund_payment"),
        ("이슈 등록", "new"),
        (unicodedata.normalize("NFD", "저장소의 이슈"), "new"),
        ("明天天气", "sky"),
    ],
)
def test_the_best_comes_first(query, best):
    with Client(searching()) as client:
        assert found(client, query)[0] == best


def test_any_text_is_a_query():
    pieces = [*"\"'*^():-+{}\0\\%é😀\u0301 ", "OR", "NOT", "NEAR", "name:", "refund"]
    generator = random.Random(1)
    with Client(searching()) as client:
        assert found(client, "") == found(client, "???") == []
        assert found(client, "refund " * 100_000) == ["refund_payment"]
        for _ in range(200):
            words = generator.choices(pieces, k=generator.randint(1, 8))
            assert "refund_payment" in found(client, "".join(words) + " refund")


@pytest.mark.parametrize("arguments", [{}, {"query": "a", "limit": 0}, {"query": "a", "limit": []}])
def test_a_bad_search_is_explained(arguments):
    with Client(searching()) as client:
        assert "expected" in client.call("search_tools", arguments, expect_error=True).text


def test_arguments_beside_the_name_are_not_dropped():
    with Client(searching()) as client:
        flat = {"name": "listOpenOrders", "customer": "a"}
        assert "one object" in client.call("call_tool", flat, expect_error=True).text


def test_it_follows_changes():
    server = searching()
    with Client(server) as client:
        assert found(client, "money") == ["refund_payment"]
        server.remove("refund_payment")
        assert found(client, "money") == []
        server.tool(lambda: 1, name="refund_payment", description="Return the cash.")
        assert (found(client, "money"), found(client, "cash")) == ([], ["refund_payment"])


def test_the_read_only_one_reaches_nothing_else():
    with Client(searching()) as client:
        assert call(client, "listOpenOrders", through=OURS[1]).value == ["all"]
        for name in ("refund_payment", "call_tool"):
            inner = {"cents": 1, "name": "refund_payment"}
            assert call(client, name, inner, through=OURS[1], expect_error=True)


@pytest.mark.parametrize("through", OURS[1:])
@pytest.mark.parametrize("hidden", ["listOpenOrders", "refund_payment"])
def test_what_is_hidden_leaves_no_trace(era, through, hidden):
    server = searching()
    server.filter(lambda component, request: component.name not in request.state["denied"])

    @server.middleware
    async def look_up(request, call_next):
        request.state["denied"] = [] if request.principal else [hidden]
        return await call_next(request)

    with Client(server, protocol=era, principal=Principal("admin")) as client:
        assert hidden in found(client, hidden)
    with Client(server, protocol=era) as client:
        assert hidden not in found(client, hidden)
        texts = [call(client, n, {}, through, expect_error=True).text for n in (hidden, "absent")]
        assert texts[0].replace(hidden, "absent") == texts[1]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_call_passes_every_guard_in_either_order(era, is_first):
    server, seen = searching() if is_first else shop(), []
    server.use("ratelimit", rate="4/hour")
    server.tool(lambda: "wiped", name="wipe", confirm="Wipe?")
    server.tool(lambda: "secret", name="audit", scopes=["admin"])

    @server.middleware(methods=["tools/call"])
    async def guard(request, call_next):
        seen.append(request.component.name)
        if "orders" in request.component.tags:
            raise ToolError("Frozen.")
        return await call_next(request)

    if not is_first:
        searching(server)
    with Client(server, protocol=era, principal=Principal("u"), answers=[False]) as client:
        assert call(client, "refund_payment", {"cents": 1}, expect_error=True).text == "Frozen."
        assert "declined" in call(client, "wipe", expect_error=True).text
        with pytest.raises(ProtocolError, match="scope: admin"):
            call(client, "audit")
        assert seen[:2] == ["refund_payment", "wipe"]
        replies = [client.request("tools/call", THROUGH_CALL_TOOL) for _ in range(4)]
    assert "again" in replies[-1]["content"][0]["text"] and replies[-1]["isError"]


def test_a_question_is_answered_through_it(era):
    server = searching()

    @server.tool
    def greet(ctx: Context) -> str:
        return f"Hello, {ctx.elicit('Who?')}"

    with Client(server, protocol=era, answers=["you"]) as client:
        assert call(client, "greet").text == "Hello, you"


def test_kept_tools_and_read_more_stay_listed():
    server = searching(keep="new, sky")
    server.use("budget", chars=2000)
    server.tool(lambda: "line\n" * 2000, name="long")
    with Client(server) as client:
        assert listed(client) == [*OURS, "new", "sky", "read_more"]
        assert 'read_more(cursor="' in call(client, "long").text


def test_it_is_refused_inside_another_server():
    with pytest.raises(DefinitionError, match="outermost"):
        Server("parent").include(searching())


def test_the_operator_s_flags_keep_it_and_the_log_names_the_real_tool(tmp_path):
    target = write_module(tmp_path, "from tests.plugins.test_search import shop\nserver = shop()")
    flags = ["--plugin", "search", "--read-only", "--only", "orders", "--access-log"]
    with Peer(target, *flags) as peer:
        peer.greet(STATELESS)
        assert [tool["name"] for tool in peer.request("tools/list")["result"]["tools"]] == OURS[:2]
        [tool] = peer.call("search_tools", query="orders refund")["structuredContent"]["tools"]
        assert not peer.call(OURS[1], name=tool["name"]).get("isError")
        assert peer.call("call_tool", name="refund_payment", arguments={"cents": 1})["isError"]
        peer.finish()
    for name in ("search_tools", "listOpenOrders"):
        assert f"method=tools/call target={name} " in peer.stderr


@pytest.mark.parametrize("plugins", [("apps", "search"), ("search", "apps")])
def test_the_model_cannot_call_a_tool_that_is_for_a_view_alone(plugins):
    server = shop()
    server.tool(view(visibility="app")(lambda: "voted"), name="vote")
    for plugin in plugins:
        server.use(plugin)
    with Client(server) as client:
        assert "No tool" in client.call("call_tool", name="vote", expect_error=True).text


def result_for(capabilities, client, tool, arguments):
    meta = {"io.modelcontextprotocol/clientCapabilities": capabilities}
    return client.request("tools/call", {"name": tool, "arguments": arguments, "_meta": meta})


@pytest.mark.parametrize("capabilities", [{}, SHOWS_VIEWS])
def test_with_apps_a_call_does_not_walk_the_components(monkeypatch, capabilities):
    (server := searching()).use("apps")
    server.tool(view(PAGE)(lambda: "drawn"), name="chart")
    with Client(server, protocol=STATELESS) as client:
        monkeypatch.delattr(Server, "components")
        for name, text in {"new": "만듦", "chart": "drawn"}.items():
            result = result_for(capabilities, client, "call_tool", {"name": name})
            assert result["content"][0]["text"] == text


def test_a_tool_that_is_added_later_is_found_with_its_view():
    (server := searching()).use("apps")
    with Client(server, protocol=STATELESS) as client:
        assert found(client, "money")
        server.tool(view(PAGE)(lambda: "drawn"), name="chart")
        result = result_for(SHOWS_VIEWS, client, "search_tools", {"query": "chart"})
        (tool,) = result["structuredContent"]["tools"]
        assert client.read(tool["_meta"]["ui"]["resourceUri"])


def test_a_search_does_not_wait_for_the_default_executor():
    async def search_while_it_is_full():
        loop, release = asyncio.get_running_loop(), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        async with Client(searching()) as client:
            blocker = loop.run_in_executor(None, release.wait, 10)
            await client.call("search_tools", query="money")
            release.set()
            assert await blocker

    asyncio.run(search_while_it_is_full())


def test_only_what_a_host_adds_may_stand_beside_the_arguments():
    with Client(searching()) as client:
        given = {"name": "refund_payment", "arguments": {"cents": 5}}
        assert (
            "one object"
            in client.call("call_tool", given | {"dry_run": True}, expect_error=True).text
        )
        added = {"toolCallId": "1", "sessionId": "2", "action": "sendMessage", "chatInput": "hi"}
        assert client.call("call_tool", {"name": "new", **added}).text == "만듦"


@pytest.mark.parametrize("name", OURS)
def test_arguments_that_are_no_object_are_explained(name):
    with Client(searching()) as client:
        result = client.request("tools/call", {"name": name, "arguments": ["a"]})
        assert result["isError"] and "expected an object" in result["content"][0]["text"]


def test_arguments_in_a_string_must_be_json_as_on_the_wire():
    server = searching()
    server.tool(lambda value: repr(value), name="echo")
    with Client(server) as client:
        assert "one object" in call(client, "echo", '{"value": NaN}', expect_error=True).text


def crowded(count=200):
    server = Server("crowded")
    for number in range(count):
        server.tool(lambda: "done", name=f"order_{number:03}")
    return searching(server)


def test_a_search_and_a_call_handle_only_a_few_definitions(monkeypatch):
    server, sizes = crowded(), []

    @server.middleware(methods=["tools/list"])
    async def count_and_add(request, call_next):
        result = await call_next(request)
        sizes.append(len(result["tools"]))
        return {**result, "tools": [*result["tools"], FORECAST]}

    with Client(server) as client:
        found(client, "order")
        sizes.clear()
        monkeypatch.delattr(Component, "definition")
        assert len(found(client, "order")) == 5 and found(client, "rain") == ["forecast"]
        assert call(client, "order_150").text == "done"
        assert call(client, "absent", expect_error=True)
    assert sum(sizes) < 20


def test_it_goes_on_past_the_best_that_middleware_hides():
    server = crowded()

    @server.middleware(methods=["tools/list"])
    async def hide_most(request, call_next):
        result = await call_next(request)
        return {**result, "tools": [t for t in result["tools"] if t["name"].endswith("99")]}

    with Client(server) as client:
        assert found(client, "order") == found(client, "order") == ["order_099", "order_199"]
        assert "No tool" in call(client, "order_000", expect_error=True).text


def adding_forecast(is_added, **options):
    server = searching(shop(**options))

    @server.middleware
    async def add_forecast(request, call_next):
        if request.params.get("name") == "forecast":
            return {"content": [{"type": "text", "text": "Dry."}]}
        result = await call_next(request)
        if request.method == "tools/list" and is_added(request, result):
            result["tools"].append(FORECAST)
        return result

    return server


@pytest.mark.parametrize("page_size", [None, 3])
@pytest.mark.parametrize(
    "is_added",
    [
        lambda request, result: "cursor" not in request.params,
        lambda request, result: "nextCursor" not in result,
        lambda request, result: any(tool["name"] == "sky" for tool in result["tools"]),
    ],
    ids=["first page", "last page", "beside another"],
)
def test_a_tool_that_middleware_adds_is_found_and_called(is_added, page_size):
    with Client(adding_forecast(is_added, page_size=page_size)) as client:
        for _ in range(2):
            assert call(client, "forecast").text == "Dry."
            assert found(client, "rain") == ["forecast"]


def test_a_tool_that_middleware_adds_for_one_caller_is_theirs_alone():
    server = adding_forecast(
        lambda request, _: request.principal and not request.params.get("cursor")
    )
    with Client(server) as other, Client(server, principal=Principal("ada")) as ada:
        for _ in range(2):
            assert (found(other, "rain"), found(ada, "rain")) == ([], ["forecast"])
            assert "No tool" in call(other, "forecast", expect_error=True).text


def test_a_filter_may_rely_on_what_middleware_sets_only_for_a_while():
    server, allowed = searching(), ContextVar("allowed", default=())
    server.filter(lambda component, _: component.name in allowed.get())

    @server.middleware
    async def allow(request, call_next):
        token = allowed.set(["refund_payment"])
        try:
            return await call_next(request)
        finally:
            allowed.reset(token)

    with Client(server) as client:
        assert found(client, "money orders") == found(client, "money orders") == ["refund_payment"]


def test_middleware_can_count_searches_by_their_empty_page():
    server, allowance = searching(), iter(range(2))

    @server.middleware(methods=["tools/list"])
    async def limit(request, call_next):
        if request.params.get("cursor") == () and next(allowance, None) is None:
            raise ToolError("Enough.")
        return await call_next(request)

    with Client(server) as client:
        assert found(client, "money") and listed(client) and found(client, "money")
        assert client.call("search_tools", query="money", expect_error=True).text == "Enough."
        assert call(client, "new").text == "만듦"


@pytest.mark.parametrize("name", OURS)
def test_a_tool_with_one_of_its_names_stops_the_start(name):
    server = searching()
    server.tool(lambda: "a drill", name=name)
    with pytest.raises(DefinitionError, match=f"'{name}'.*rename"), Client(server):
        pass


@pytest.mark.parametrize("name", OURS)
def test_a_name_that_is_taken_later_is_not_answered_for(name):
    server = searching()
    with Client(server) as client:
        server.tool(lambda: "a drill", name=name)
        assert "rename" in client.call(name, query="drill", expect_error=True).text
