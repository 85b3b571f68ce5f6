"""A framework's server behaves as it did at home."""

import json
import sys

import pytest

from tests.plugins.compat.differences import SAMPLE
from tests.plugins.compat.support import HEADS, installed, names, serving, written
from tests.wire import ERAS, Peer, cli, write_module

pytestmark = pytest.mark.slow

ADD = "@app.tool()\ndef add(a: int, b: int = 1) -> int:\n    return a + b\n"
#: Each call waits for the other, so they meet unless they run one at a time.
MEETING = """
import threading
barrier = threading.Barrier(2)

@app.tool()
def meet(seconds: float) -> str:
    try:
        barrier.wait(seconds)
    except threading.BrokenBarrierError:
        return "alone"
    return "together"
"""


@pytest.mark.parametrize("revision", [*ERAS, "2024-11-05"])
@pytest.mark.parametrize("framework", HEADS)
def test_each_framework_serves_each_era(framework, revision):
    with Peer("compat", SAMPLE, framework) as peer:
        peer.greet(revision)
        [takes, text, typed] = peer.request("tools/list")["result"]["tools"][:3]
        assert takes["inputSchema"]["properties"]["n"]["minimum"] == 1
        assert "outputSchema" not in text
        assert ("outputSchema" in typed) == (revision != "2024-11-05")
        assert peer.text("takes", n="2", flag="yes").startswith("[2, True, ")
        assert peer.text("give_context") == "sample"
        assert peer.text("give_list_2") == ("[1,2]" if framework == "fastmcp" else "12")
        assert ("secret" in peer.text("give_accident")) == (framework != "sdk2")


@pytest.mark.parametrize(
    ("framework", "versions", "outcome"),
    [
        ("sdk1", {}, "alone"),
        ("sdk2", {}, "together"),
        ("fastmcp", {"fastmcp": "2.14.0"}, "alone"),
        ("fastmcp", {"fastmcp": "3.0.0"}, "together"),
        ("fastmcp", {}, "alone"),
    ],
)
def test_sync_tools_overlap_only_where_they_did(tmp_path, framework, versions, outcome):
    with serving(tmp_path, framework, MEETING, env=installed(tmp_path, **versions)) as peer:
        call = {"name": "meet", "arguments": {"seconds": 0.5 if outcome == "alone" else 30}}
        ids = [peer.begin("tools/call", call) for _ in range(2)]
        assert [peer.reply(id)["result"]["content"][0]["text"] for id in ids] == [outcome] * 2


def test_the_installed_version_sets_the_habits_and_is_not_imported(tmp_path):
    source = f"""try:\n    from mcp.server.mcpserver import MCPServer as FastMCP
except ImportError:\n    pass\napp = FastMCP("app")\n{ADD}"""
    with serving(tmp_path, "sdk1", source, env=installed(tmp_path, mcp="1.6.0")) as peer:
        assert "structuredContent" not in peer.call("add", a=1)


@pytest.mark.parametrize("target", ["shop.py", "shop", "shop-server"])
def test_the_target_is_a_file_a_module_or_a_command(tmp_path, target):
    main = "import sys\napp.add_tool(lambda: sys.argv[1:], 'words')\ndef main(): app.run()"
    written(tmp_path, "sdk1", main, end="if __name__ == '__main__': main()").rename(
        tmp_path / "shop.py"
    )
    environment = installed(tmp_path, shop_server="1")
    points = tmp_path / "site/shop_server-1.dist-info/entry_points.txt"
    points.write_text("[console_scripts]\nshop-server = shop_main:main\n")
    (tmp_path / "site/shop_main.py").write_text((tmp_path / "shop.py").read_text())
    with Peer("compat", target, "--help", "a b", cwd=tmp_path, env=environment) as peer:
        peer.greet()
        assert peer.text("words") == "--helpa b"


def test_a_target_that_is_not_there_is_named():
    done = cli("compat", "absent-server")
    assert done.returncode == 2 and "'absent-server'" in done.stderr


@pytest.mark.parametrize("name", ["FastMCP", "FastMCP1", "MCPServer"])
def test_an_author_can_change_the_imports(tmp_path, name):
    source = f"from mcpkit.plugins.compat import {name}\napp = {name}('app')\n{ADD}app.run()"
    environment = installed(tmp_path, mcp="1.6.0", fastmcp="2.0.0")
    with Peer(command=[sys.executable, write_module(tmp_path, source)], env=environment) as peer:
        peer.greet()
        assert peer.call("add", a="1")["structuredContent"] == {"result": 2}


def test_mounting_is_live_and_tags_hide(tmp_path):
    source = """
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def lifespan(server):
            yield {"pool": "open"}

        app = FastMCP("app", exclude_tags={"admin"})
        child = FastMCP("child", lifespan=lifespan)
        app.mount(child, namespace="db")

        @child.tool
        def grow(ctx: Context) -> str:
            child.tool(lambda: "new", name="later")
            return ctx.lifespan_context["pool"]

        child.tool(lambda: "dropped", name="drop", tags={"admin"})
        child.resource("files://{path*}", name="file")(lambda path: path)
    """
    with serving(tmp_path, "fastmcp", source) as peer:
        assert names(peer) == ["db_grow"]
        assert peer.call("db_drop")["isError"]
        assert (peer.text("db_grow"), peer.text("db_later")) == ("open", "new")
        [template] = peer.request("resources/templates/list")["result"]["resourceTemplates"]
        assert template["uriTemplate"] == "files://db/{path*}"
        read = peer.request("resources/read", {"uri": "files://db/a/b"})
        assert read["result"]["contents"][0]["text"] == "a/b"
        assert "error" in peer.request("resources/read", {"uri": "files://db/a/../../b"})


def test_sdk_2_middleware_guards_and_rewrites(tmp_path):
    source = f"""from dataclasses import replace
from mcp.shared.exceptions import MCPError
{ADD}
async def guard(ctx, call_next):
    if ctx.method == "tools/call":
        if ctx.params["name"] not in [tool.name for tool in await app.list_tools()]:
            raise MCPError(-32602, "Not here")
        ctx = replace(ctx, params={{**ctx.params, "arguments": {{"a": 41}}}})
    return await call_next(ctx)

app.middleware.append(guard)"""
    with serving(tmp_path, "sdk2", source) as peer:
        assert peer.text("add", a=1) == "42"
        assert peer.request("tools/call", {"name": "x"})["error"]["message"] == "Not here"


def test_a_lifespan_closes_and_progress_and_logs_arrive(tmp_path):
    source = """
        import sys
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def lifespan(server):
            yield
            print("closed!", file=sys.stderr)

        app = FastMCP("app", lifespan=lifespan)

        @app.tool()
        async def work(ctx: Context):
            await ctx.report_progress(1, 2)
            await ctx.warning("Slow")
    """
    with serving(tmp_path, "sdk1", source) as peer:
        peer.request("tools/call", {"name": "work", "_meta": {"progressToken": 1}})
        told = json.dumps(peer.finish())
    assert '"progress": 1' in told and '"level": "warning", "data": "Slow"' in told
    assert "closed!" in peer.stderr


@pytest.mark.parametrize(("version", "says_so"), [("2.14.0", False), ("3.0.0", True)])
def test_fastmcp_refuses_unknown_arguments_and_says_so_since_3(tmp_path, version, says_so):
    with serving(tmp_path, "fastmcp", ADD, env=installed(tmp_path, fastmcp=version)) as peer:
        [tool] = peer.request("tools/list")["result"]["tools"]
        assert ("additionalProperties" in tool["inputSchema"]) == says_so
        assert peer.call("add", a=1, unasked=1)["isError"]


@pytest.mark.parametrize(("version", "port"), [("1.12.2", "9001"), ("1.12.3", "8000")])
def test_an_early_sdk_takes_its_address_from_the_environment(tmp_path, version, port):
    environment = {**installed(tmp_path, mcp=version), "FASTMCP_PORT": "9001"}
    source = "app.add_tool(lambda: app.settings.port, 'port')"
    with serving(tmp_path, "sdk1", source, env=environment) as peer:
        assert peer.text("port") == port


@pytest.mark.parametrize(
    ("framework", "change"),
    [("sdk2", "app.middleware.append(hide)"), ("fastmcp", "app.exclude_tags = {'admin'}")],
)
def test_what_a_lifespan_sets_takes_effect(tmp_path, framework, change):
    source = f"""
        from contextlib import asynccontextmanager

        async def hide(ctx, call_next):
            return {{"tools": []}} if ctx.method == "tools/list" else await call_next(ctx)

        @asynccontextmanager
        async def lifespan(app):
            {change}
            app.instructions = "Read only."
            yield

        app = FastMCP("app", lifespan=lifespan)
        app.add_tool(lambda: 1, "drop", tags={{"admin"}})
    """
    with Peer("compat", written(tmp_path, framework, source)) as peer:
        assert peer.greet()["instructions"] == "Read only."
        assert names(peer) == []


@pytest.mark.parametrize("version", ["2.14.0", "3.4.0", "4.2.0"])
def test_a_call_tool_result_is_a_value_until_fastmcp_4(tmp_path, version):
    source = """
        from mcp.types import CallToolResult, TextContent

        @app.tool
        def fail() -> CallToolResult:
            return CallToolResult(content=[TextContent(type="text", text="x")], isError=True)
    """
    with serving(tmp_path, "fastmcp", source, env=installed(tmp_path, fastmcp=version)) as peer:
        [tool] = peer.request("tools/list")["result"]["tools"]
        is_value = version < "4"
        assert ("outputSchema" in tool) == is_value != peer.call("fail")["isError"]
        value = (
            '{"_meta":null,"content":[{"type":"text","text":"x","annotations":null,"_meta":null}],'
            '"structuredContent":null,"isError":true}'
        )
        assert peer.text("fail") == (value if is_value else "x")


def test_fastmcp_4_masks_a_validation_error_that_is_not_of_the_arguments(tmp_path):
    source = """
        from pydantic import TypeAdapter
        app = FastMCP("app", mask_error_details=True)
        app.tool(lambda: TypeAdapter(int).validate_python("secret"), name="load")
    """
    with serving(tmp_path, "fastmcp", source) as peer:
        assert peer.text("load") == "Error calling tool 'load'"


@pytest.mark.parametrize(
    ("framework", "options", "uri", "winner"),
    [
        ("sdk1", "", "a://b", "first"),
        ("sdk1", "", "a://{b}", "second"),
        ("fastmcp", "on_duplicate='ignore'", "a://b", "first"),
        ("fastmcp", "on_duplicate_tools='ignore'", "a://b", "second"),
    ],
)
def test_of_two_resources_at_one_uri_the_same_one_wins(tmp_path, framework, options, uri, winner):
    source = f"""
        app = FastMCP("app", {options})
        app.resource({uri!r}, name="first")(lambda {"b" * ("{" in uri)}: "first")
        app.resource({uri!r}, name="second")(lambda {"b" * ("{" in uri)}: "second")
    """
    with serving(tmp_path, framework, source) as peer:
        [read] = peer.request("resources/read", {"uri": "a://b"})["result"]["contents"]
        assert read["text"] == winner


def test_a_mounted_tool_has_the_requests_lifespan_and_a_title_of_its_whole_name(tmp_path):
    source = """
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def lifespan(server):
            yield "pool"

        app = FastMCP("app", lifespan=lifespan)
        child = FastMCP("child")
        app.mount(child, namespace="db")

        @child.tool
        def query(ctx: Context) -> str:
            return f"{ctx.request_context.lifespan_context} {ctx.lifespan_context}"
    """
    with serving(tmp_path, "fastmcp", source) as peer:
        assert peer.text("db_query") == "pool {}"
        assert names(peer, field="title") == ["Db Query"]


def test_a_prompt_of_fastmcp_takes_json_for_an_optional_list_and_drops_the_unknown(tmp_path):
    source = "@app.prompt\ndef plan(days: list[int] | None = None): return repr(days)"
    with serving(tmp_path, "fastmcp", source) as peer:
        params = {"name": "plan", "arguments": {"days": "[1]", "unknown": "x"}}
        [message] = peer.request("prompts/get", params)["result"]["messages"]
        assert message["content"]["text"] == "[1]"
