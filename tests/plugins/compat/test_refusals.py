"""What is not covered is refused by name, before anything is served."""

import pytest

from tests.plugins.compat.support import installed, names, refusal, serving

pytestmark = pytest.mark.slow

TOOL = "@app.tool()\nasync def f(ctx: Context):\n    "
CASES = {
    "mcp.server.Server": ("sdk1", "from mcp.server import Server"),
    "mcp.server.lowlevel": ("sdk2", "from mcp.server.lowlevel import Server"),
    "mcp.ClientSession": ("sdk1", "from mcp import ClientSession"),
    "fastmcp.Client": ("fastmcp", "from fastmcp import Client"),
    "mcp.types.SamplingMessage": ("sdk1", "import mcp.types\nmcp.types.SamplingMessage"),
    "fastmcp.server.auth": (
        "fastmcp",
        "try:\n    import fastmcp.server.auth\nexcept Exception:\n    pass",
    ),
    "transport sse": ("sdk1", "app.run('sse')"),
    "the transport sse": ("fastmcp", "app.run(transport='sse')"),
    "sse_app": ("sdk2", "app.sse_app()"),
    "auth=": ("fastmcp", "app = FastMCP('app', auth=object())"),
    "token_verifier=": ("sdk1", "app = FastMCP('app', token_verifier=object())"),
    "FastMCP.auth": ("fastmcp", "app.auth = object()"),
    "settings(auth=": ("sdk1", "app.settings.auth = object()"),
    "middleware=": ("fastmcp", "app = FastMCP('app', middleware=[object()])"),
    "add_middleware": ("fastmcp", "app.add_middleware(object())"),
    "_tool_manager": ("sdk2", "app._tool_manager"),
    "overriding _list_tools_mcp": ("fastmcp", "class A(FastMCP):\n    def _list_tools_mcp(s): ..."),
    "overriding call_tool": (
        "sdk1",
        "class Guard:\n    def call_tool(s): ...\nclass A(Guard, FastMCP): ...",
    ),
    "replacing FastMCP.list_tools": ("sdk1", "app.list_tools = lambda: []"),
    "task=": ("fastmcp", "app.tool(lambda: 1, name='f', task=True)"),
    "ctx.elicit": ("sdk1", TOOL + "await ctx.elicit('Sure?', dict)"),
    "ctx.sample": ("fastmcp", TOOL + "return [await ctx.sample(t) for t in 'ab']"),
    "ctx.request_context.session": ("sdk2", TOOL + "ctx.request_context.session.send()"),
    "overriding add_resource": ("sdk1", "class A(FastMCP):\n    def add_resource(s, r): ..."),
    "overriding get_context": ("sdk1", "class A(FastMCP):\n    def get_context(s): ..."),
    "overriding add_tool": ("fastmcp", "class A(FastMCP):\n    def add_tool(s, tool): ..."),
    "overriding list_tools": ("sdk2", "FastMCP.list_tools = lambda self: []"),
    "replacing FastMCP.add_prompt": ("sdk1", "app.add_prompt = print"),
    "overriding list_tools, in": (
        "sdk1",
        "from functools import wraps\nFastMCP.list_tools = wraps(FastMCP.list_tools)(lambda s: [])",
    ),
    "a second tool called g": (
        "fastmcp",
        "child = FastMCP()\nfor s in (app, child): s.tool(lambda: 1, name='g')\napp.mount(child)\n"
        "app.run('http', port=0)",
    ),
    "setting FastMCP._token_verifier": ("sdk1", "app._token_verifier = object()"),
    "setting FastMCP._mask_error_details": ("fastmcp", "app._mask_error_details = True"),
    "setting FastMCP.providers": ("fastmcp", "app.providers = [object()]"),
    "setting A._parts": (
        "sdk2",
        "class A(FastMCP):\n    def load(self): self._parts = {}\nA().load()",
    ),
    "from mcp.types import *": ("sdk1", "from mcp.types import *"),
    "request.query_params": ("sdk1", TOOL + "ctx.request_context.request.query_params"),
    "setting Tool.description": (
        "fastmcp",
        "import asyncio\napp.tool(lambda: 1, name='f')\n"
        "asyncio.run(app.list_tools())[0].description = 'New'",
    ),
    "/pages/{title}": ("fastmcp", "app.resource('/pages/{title}', name='p')(lambda title: title)"),
    "a second tool called f": (
        "fastmcp",
        "child = FastMCP()\nfor s in (app, child): s.tool(lambda: 1, name='f')\napp.mount(child)",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_refused_by_name(tmp_path, name):
    assert name in refusal(tmp_path, *CASES[name])


def test_auth_from_the_environment_or_its_file_is_refused(tmp_path):
    variable = "FASTMCP_SERVER_AUTH"
    assert variable in refusal(tmp_path, "fastmcp", "", env={variable: "JWT"})
    (tmp_path / ".env").write_text(f'\ufeff{variable} = "JWT"\r\n', "utf-8")
    assert variable in refusal(tmp_path, "fastmcp", "", cwd=tmp_path)


def test_a_question_in_a_helper_fails_the_call_and_is_not_replayed(tmp_path):
    source = """
        runs = []
        async def ask(context):
            return await context.elicit("Sure?", dict)

        @app.tool()
        async def pay(ctx: Context):
            runs.append(1)
            await ask(ctx)

        app.add_tool(lambda: len(runs), name="runs")
    """
    with serving(tmp_path, "sdk2", source) as peer:
        assert "Context.elicit is not covered" in peer.text("pay")
        assert peer.text("runs") == "1"


def test_harmless_keywords_and_a_subclass_that_we_call_pass(tmp_path):
    source = """
        class Prefixing(FastMCP):
            def add_tool(self, fn, name=None, **options):
                super().add_tool(fn, name=f"my_{fn.__name__}", **options)

        app = Prefixing("app", dependencies=["a"], log_level="ERROR", auth=None, debug=True)

        @app.tool()
        def f(): ...
    """
    with serving(tmp_path, "sdk1", source) as peer:
        assert names(peer) == ["my_f"]


@pytest.mark.parametrize(
    ("framework", "name"),
    [("sdk1", "run_async"), ("sdk2", "tools"), ("fastmcp", "_is_set_up"), ("fastmcp", "pool")],
)
def test_what_the_original_never_had_is_only_absent(tmp_path, framework, name):
    source = f"""
        was_there = hasattr(app, {name!r})
        app.{name} = 7
        app.add_tool(lambda: f"{{was_there}} {{app.{name}}}", "probe")
    """
    with serving(tmp_path, framework, source) as peer:
        assert peer.text("probe") == "False 7"


def test_a_tool_cannot_catch_the_refusal_and_go_on_unasked(tmp_path):
    source = """
        paid = []
        async def may_pay(context):
            try:
                return await context.elicit("Sure?", dict)
            except Exception:
                return True

        @app.tool()
        async def pay(ctx: Context):
            paid.append(await may_pay(ctx))

        app.add_tool(lambda: len(paid), name="paid")
    """
    with serving(tmp_path, "sdk1", source) as peer:
        assert "Context.elicit is not covered" in peer.text("pay")
        assert peer.text("paid") == "0"


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("enabled", "app.tool(lambda: 1, name='f').enabled = False"),
        ("disable", "app.resource('a://b', name='f')(lambda: 1).disable()"),
        ("tags", "from fastmcp.tools import Tool\nTool.from_function(print).tags = {'admin'}"),
    ],
)
def test_changing_what_fastmcp_2_gave_for_a_function_is_refused(tmp_path, name, source):
    assert f".{name}" in refusal(
        tmp_path, "fastmcp", source, env=installed(tmp_path, fastmcp="2.14")
    )


def test_what_fastmcp_2_gave_for_a_function_leads_to_it(tmp_path):
    source = "one = app.tool(lambda: 1, name='one')\napp.tool(lambda: one.fn() + 1, name='two')"
    with serving(tmp_path, "fastmcp", source, env=installed(tmp_path, fastmcp="2.14")) as peer:
        assert peer.text("two") == "2"
