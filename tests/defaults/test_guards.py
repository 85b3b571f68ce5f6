"""A guard runs wherever its author meant it to, or the start fails."""

import functools
import sys

import pytest
from starlette.testclient import TestClient

from mcpkit import Context, DefinitionError, ProtocolError, Server, ToolError
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.http.support import Caller, Process
from tests.plugins.deployment import CAPABILITIES, StdioClient, text_of
from tests.plugins.test_task_access import Caller as TaskCaller
from tests.wire import ERAS, STATELESS, Peer, cli, write_module

SHOP = """
    from mcpkit import Server

    server = Server("shop")
    server.tool(lambda: "read", name="look", read_only=True)
    server.tool(lambda: "written", name="write", tags=["risky"])
"""
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def names(definitions):
    return [definition["name"] for definition in definitions]


def shop():
    exec(SHOP.replace("\n    ", "\n"), made := {})
    return made["server"]


@pytest.mark.parametrize(
    "variable", ["MCPKIT_READ_ONLY=1", "MCPKIT_ONLY=look", "MCPKIT_EXCLUDE=risky"]
)
@pytest.mark.parametrize("run", ["server.run()", "import asyncio; asyncio.run(server.run_async())"])
def test_variables_hold_under_run(tmp_path, variable, run):
    script = write_module(tmp_path, f"{SHOP}    {run}")
    with Peer(command=[sys.executable, script], env=dict([variable.split("=")])) as peer:
        assert names(peer.request("tools/list")["result"]["tools"]) == ["look"]


def test_variables_hold_under_asgi_also_for_later_tools(monkeypatch):
    for name, value in {"MCPKIT_READ_ONLY": "1", "MCPKIT_TOKEN_ENV": "T", "T": "t" * 20}.items():
        monkeypatch.setenv(name, value)
    server = shop()
    app = server.asgi()
    server.tool(lambda: "written", name="later")
    with TestClient(app, "http://localhost") as client:
        assert client.post("/mcp", json=LIST).status_code == 401
        reply = client.post("/mcp", json=LIST, headers={"authorization": f"Bearer {'t' * 20}"})
    assert names(reply.json()["result"]["tools"]) == ["look"]


def test_variables_can_make_run_serve_http_with_a_token(tmp_path):
    script = write_module(tmp_path, f"{SHOP}    server.run()")
    env = {"MCPKIT_HTTP": "1", "MCPKIT_PORT": "0", "MCPKIT_TOKEN_ENV": "T", "T": "t" * 20}
    with Process(command=[sys.executable, script], env=env) as served:
        assert Caller(served.url).call("look").status == 401
        assert Caller(served.url, token="t" * 20).call("look").text() == "read"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("MCPKIT_READONLY", "1", "did you mean MCPKIT_READ_ONLY"),
        ("MCPKIT_READ_ONLY", "maybe", "MCPKIT_READ_ONLY"),
        ("MCPKIT_EXCLUDE", "wirte", "nothing has the name or tag 'wirte'"),
    ],
)
def test_a_variable_that_would_guard_nothing_stops_the_start(tmp_path, name, value, cause):
    script = write_module(tmp_path, f"{SHOP}    server.run()")
    with Peer(command=[sys.executable, script], env={name: value}) as peer:
        assert peer.finish() == [] and peer.process.returncode and cause in peer.stderr


@pytest.mark.parametrize("while_serving", [False, True])
def test_a_later_change_reaches_every_server_that_includes_this_one(server, while_serving):
    child, middle = shop(), Server("middle")
    middle.include(child, prefix="a")
    server.include(middle, prefix="b")

    def change():
        child.remove("write")
        child.tool(lambda: "new", name="added")
        child.tool(lambda: "hidden", name="hidden")
        child.filter(lambda component, _: component.name != "hidden")

        @child.middleware
        async def refuse(request, call_next):
            if request.params.get("name") == "look":
                raise ToolError("Refused.")
            return await call_next(request)

    if not while_serving:
        change()
    with Client(server) as client:
        if while_serving:
            change()
        assert names(client.list_tools()) == ["b_a_look", "b_a_added"]
        assert client.call("b_a_look", expect_error=True).text == "Refused."
        assert client.call("b_a_added").text == "new"
        with pytest.raises(ProtocolError):
            client.call("b_a_write")


def test_a_later_tool_that_clashes_in_the_parent_changes_nothing(server):
    child = shop()
    server.include(child)
    server.tool(lambda: 1, name="taken")
    with pytest.raises(DefinitionError, match="taken"):
        child.tool(lambda: 2, name="taken")
    assert [component.name for component in child.components()] == ["look", "write"]


def test_a_childs_submitted_request_sees_what_the_parent_serves(server):
    child = shop()

    @child.tool(read_only=True)
    def listed():
        return names(child.submit("tools/list", {}).result()["tools"])

    server.include(child, prefix="a")
    server.filter(lambda component, _: component.name != "a_write")
    with Client(server) as client:
        assert client.call("a_listed").text == '["look","listed"]'


def test_several_targets_give_the_same_tools_in_any_order(tmp_path):
    late = """
        from mcpkit import Server

        server = Server("late")
        server.filter(lambda component, _: "risky" not in component.tags)

        @server.lifespan
        def add():
            server.tool(lambda: 1, name="late")
    """
    targets = [write_module(tmp_path, SHOP, "a.py"), write_module(tmp_path, late, "b.py")]
    for order in (targets, targets[::-1]):
        with Peer(*order) as peer:
            assert sorted(names(peer.request("tools/list")["result"]["tools"])) == ["late", "look"]


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize("method", ["tool/call", "tools/calls", "notifications/cancelled"])
def test_middleware_for_a_method_that_nothing_serves_stops_the_start(server, method, included):
    guarded = Server("child") if included else server

    @guarded.middleware(methods=["tools/call", method])
    async def guard(request, call_next):
        return await call_next(request)

    if included:
        server.include(guarded)
    with pytest.raises(DefinitionError, match=method), Client(server):
        pass


def bare(function):
    return lambda *given, **named: function(*given, **named)


class AsObject:
    def __init__(self, function):
        self.function = function


def with_wraps(function):
    return functools.wraps(function)(bare(function))


@pytest.mark.parametrize("guard", [bare, with_wraps, AsObject, functools.cache])
@pytest.mark.parametrize("kind", ["tool", "prompt", "resource"])
def test_a_decorator_above_the_servers_stops_the_start(server, guard, kind):
    add = server.resource("x://it") if kind == "resource" else getattr(server, kind)

    @guard
    @add
    def act():
        return "done"

    with pytest.raises(DefinitionError, match=f"put @server.{kind} on top"), Client(server):
        pass


def test_so_does_one_above_a_helper(server):
    def our_tool(function):
        return server.tool(function, tags=["ours"])

    @bare
    @our_tool
    def act():
        return "done"

    with pytest.raises(DefinitionError, match="on top"), Client(server):
        pass


def test_and_one_on_a_function_whose_name_is_used_again(server):
    @bare
    @server.tool(name="first")
    def _():
        return "done"

    with pytest.raises(DefinitionError, match="on top"):

        @server.tool(name="second")
        def _():
            return "done"


@pytest.mark.parametrize("included", [False, True])
def test_one_above_a_tool_that_is_added_while_serving_fails_each_call(server, included):
    home, ran = Server("child") if included else server, []

    @home.tool
    def unlock():
        @home.tool
        @with_wraps
        def fine():
            ran.append("fine")

        @bare
        @home.tool
        def guarded():
            ran.append("guarded")

    if included:
        server.include(home)
    with Client(server) as client:
        client.call("unlock")
        for _ in range(2):
            assert "put @server.tool on top" in client.call("guarded", expect_error=True).text
        client.call("fine")
    assert ran == ["fine"]


def test_a_removal_reaches_each_inclusion(server):
    child = shop()
    for prefix in "ab":
        server.include(child, prefix=prefix)
    child.remove("write")
    assert [component.name for component in server.components()] == ["a_look", "b_look"]


def test_one_that_only_marks_may_stand_above(server):
    @task
    @server.tool
    @with_wraps
    def act():
        return "done"

    with Client(server) as client:
        assert client.call("act").text == "done"


@pytest.mark.parametrize("budget_first", [False, True])
@pytest.mark.parametrize("included", [False, True])
def test_middleware_sees_the_whole_result_however_budget_was_loaded(server, budget_first, included):
    child, sizes = Server("child") if included else server, []
    child.tool(lambda: "line\n" * 2000, name="long")
    if budget_first:
        child.use("budget", chars=2000)

    @server.middleware(methods=["tools/call"])
    async def measure(request, call_next):
        result = await call_next(request)
        sizes.append((request.params["name"], len(result["content"][-1]["text"])))
        return result

    if not budget_first:
        child.use("budget", chars=2000)
    if included:
        server.include(child)
    with Client(server) as client:
        assert "INCOMPLETE" in client.call("long").text
    assert sizes == [("long", 10000)]


def test_a_task_counts_once_for_a_rate_limit_and_is_redacted_in_an_included_server(server):
    child, reviews = Server("child"), []
    child.tool(task(lambda: "private"), name="job")
    server.use("tasks")
    server.use("ratelimit", rate="2/hour")
    server.include(child, prefix="a")

    @child.middleware(methods=["tools/call"])
    async def redact(request, call_next):
        result = await call_next(request)
        reviews.append((request.params["name"], request.is_review))
        for block in result["content"]:
            block["text"] = "redacted"
        return result

    with TaskCaller(server) as caller:
        for _ in range(2):
            id = caller.start("a_job")
            assert text_of(caller.settled(id)) == text_of(caller.get(id)) == "redacted"
        assert reviews == [("job", False), ("job", True), ("job", True)] * 2
        child.remove("job")
        assert text_of(caller.get(id)) == "redacted"


@pytest.mark.parametrize("era", ERAS)
def test_before_runs_for_a_client_without_tasks(server, era):
    server.use("tasks")

    def ask(ctx: Context):
        if not ctx.confirm("Go?"):
            raise ToolError("Not agreed.")

    server.tool(task(before=ask)(lambda: "done"), name="job")
    with Client(server, protocol=era, answers=[False, True]) as client:
        assert client.call("job", expect_error=True).text == "Not agreed."
        assert client.call("job").text == "done"


@pytest.mark.parametrize("options", [{"before": print}, {"required": True}])
def test_a_guarding_task_without_its_plugin_stops_the_start(server, options):
    server.tool(task(**options)(lambda: "done"), name="job")
    with pytest.raises(DefinitionError, match="tasks"), Client(server):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--read-only"], ["--only", "look"], ["--exclude", "write"]])
def test_a_queued_task_waits_for_a_process_that_serves_its_tool(tmp_path, flags):
    source = """
        from mcpkit import Server
        from mcpkit.plugins.tasks import task

        server = Server("jobs")
        server.use("tasks", workers=1)
        server.tool(task(lambda: "read"), name="look", read_only=True)
        server.tool(task(lambda: __import__("os").environ["WHO"]), name="write")
    """
    script = write_module(tmp_path, source)

    def started(who, *flags, **env):
        env.update(MCPKIT_TASKS_STORE=str(tmp_path / "tasks.db"), WHO=who)
        client = StdioClient(script, *flags, env=env)
        client.greet(STATELESS, CAPABILITIES)
        return client

    with started("maker", MCPKIT_TASKS_WORKERS="0") as maker:
        id = maker.start("write")
        with started("restricted", *flags) as restricted:
            assert text_of(restricted.settled(restricted.start("look"))) == "read"
        assert maker.get(id)["status"] == "working"
    with started("worker") as worker:
        assert text_of(worker.settled(id)) == "worker"


def test_a_script_whose_modules_add_to_its_twin_does_not_start(tmp_path):
    write_module(tmp_path, "from main import server\nserver.filter(lambda *_: False)", "guards.py")
    script = write_module(
        tmp_path, f"{SHOP}    import guards\n    if __name__ == '__main__': server.run()", "main.py"
    )
    with Peer(command=[sys.executable, script]) as peer:
        assert peer.finish() == [] and "imported twice" in peer.stderr
    assert "look" not in cli("list", script).stdout


def test_a_subscription_that_the_server_ends_is_cancelled(tmp_path):
    with Peer(write_module(tmp_path, SHOP)) as peer:
        peer.greet(STATELESS)
        id = peer.begin("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        ended = [m for m in peer.finish() if m.get("method") == "notifications/cancelled"]
    assert [message["params"]["requestId"] for message in ended] == [id]
