"""`--read-only`, `--only`, `--exclude`, `--timeout` and `--log-level`, and what a tool prints."""

import pytest

from tests.http.support import Caller, Process, eventually
from tests.operating.support import SHOP, is_healthy, tools_in
from tests.wire import Peer, cli, write_module

pytestmark = pytest.mark.slow

OTHERS = {"wait", "patient", "say", "fail"}
EVERYTHING = {"search", "count", "order", "refund", "item", "greet", *OTHERS}


@pytest.mark.parametrize(
    ("flags", "served"),
    [
        ("--read-only", {"search", "count", "item", "greet"}),
        ("--only search", {"search"}),
        ("--only stock", {"search", "order", "item"}),
        ("--only money,greet", {"order", "refund", "greet"}),
        ("--only count --only item://{key}", {"count", "item"}),
        ("--exclude money --exclude item", EVERYTHING - {"order", "refund", "item"}),
        ("--only stock --exclude money", {"search", "item"}),
        ("--only money --read-only", set()),
    ],
)
def test_what_is_served(era, flags, served):
    with Peer(SHOP, *flags.split()) as peer:
        peer.greet(era)
        listed = tools_in(peer.request("tools/list")["result"])
        for method, field in ("prompts", "prompts"), ("resources/templates", "resourceTemplates"):
            listed += [each["name"] for each in peer.request(f"{method}/list")["result"][field]]
        replies = {name: peer.request("tools/call", {"name": name}) for name in EVERYTHING}
        replies["item"] = peer.request("resources/read", {"uri": "item://a"})
        replies["greet"] = peer.request("prompts/get", {"name": "greet"})
    assert set(listed) == {name for name, reply in replies.items() if "result" in reply} == served


@pytest.mark.parametrize("flag", ["--only", "--exclude"])
@pytest.mark.parametrize(
    ("value", "said"), [("refnud", 'mean "refund"'), ("", "needs a name or a tag")]
)
def test_a_name_that_nothing_has_is_a_mistake(flag, value, said):
    done = cli(SHOP, flag, value)
    assert done.returncode == 2 and flag in done.stderr and said in done.stderr


def test_the_flags_cover_included_tools_and_those_that_are_added_later(tmp_path):
    source = """
        from mcpkit import Server
        child, server = Server("child"), Server("s")
        for name in "ab":
            child.tool(lambda: 1, name=name, read_only=True)
        child.tool(lambda: 1, name="writes")
        server.include(child, prefix="in")

        @server.lifespan
        def start():
            server.tool(lambda: 1, name="late_write")
            server.tool(lambda: 1, name="late_read", read_only=True)
            server.tool(lambda: 1, name="unwanted", read_only=True)
            yield
    """
    target = f"{write_module(tmp_path, source)}:server"
    with Peer(target, "--read-only", "--exclude", "in_b,unwanted") as peer:
        assert tools_in(peer.request("tools/list")["result"]) == ["in_a", "late_read"]


def test_list_and_call_take_them_too():
    listed, called = cli("list", SHOP, "--read-only"), cli("call", SHOP, "order", "--read-only")
    assert "search" in listed.stdout and "order" not in listed.stdout
    assert called.returncode != 0 and "ordered" not in called.stdout


def test_the_timeout_covers_tools_that_set_none(era):
    with Peer(SHOP, "--timeout", "0.05") as peer:
        peer.greet(era)
        late = peer.call("wait", seconds=60)
        assert late["isError"] and "0.05" in late["content"][0]["text"]
        assert peer.text("patient", seconds=0.2) == "done"


@pytest.mark.parametrize("attribute", ["child", "parent"])
def test_the_operators_timeout_wins_over_a_servers(tmp_path, attribute):
    source = """
        import asyncio
        from mcpkit import Server
        child, parent = Server("child", timeout=2), Server("parent")

        @child.tool
        async def wait() -> None:
            await asyncio.sleep(60)

        parent.include(child)
    """
    with Peer(f"{write_module(tmp_path, source)}:{attribute}", "--timeout", "0.05") as peer:
        assert "0.05" in peer.text("wait")


@pytest.mark.parametrize(
    ("flag", "value"),
    [*(("--timeout", text) for text in ("0", "-1", "nan", "inf", "5m")), ("--log-level", "loud")],
)
def test_a_bad_value_names_its_flag(flag, value):
    done = cli(SHOP, f"{flag}={value}")
    assert done.returncode == 2 and f"{flag}: expected" in done.stderr


@pytest.mark.parametrize(
    ("level", "shown"),
    [("debug", [10, 20, 30]), ("INFO", [20, 30]), ("warn", [30]), ("error", []), ("critical", [])],
)
def test_the_log_level(level, shown):
    with Peer(SHOP, "--log-level", level) as peer:
        peer.call("say", text="a")
        peer.call("fail", is_deliberate=False)
        peer.finish()
    assert [n for n in (10, 20, 30) if f"shop: said at level {n}" in peer.stderr] == shown
    assert peer.stderr.count("OSError: disk full") == (level != "critical")
    assert "mcpkit.access" not in peer.stderr


@pytest.mark.parametrize("flags", [[], ["--workers", 2], ["--reload"]], ids=str)
def test_a_print_appears_at_once_over_http(flags):
    with Process(*flags, target=SHOP) as process:
        eventually(lambda: is_healthy(process), 60)
        Caller(process.url).call("say", text="this").result()
        assert "printed this\n" in process.log


def test_a_print_appears_at_once_on_stdio():
    with Peer(SHOP) as peer:
        peer.call("say", text="this")
        eventually(lambda: "printed this\n" in peer.stderr)


def test_a_mistyped_name_is_refused_even_if_a_lifespan_might_have_added_it(tmp_path):
    source = """
        from mcpkit import Server
        server = Server("s")
        server.tool(lambda: 1, name="wipe")
        server.lifespan(lambda: None)
    """
    done = cli(write_module(tmp_path, source), "--exclude", "destroy")
    assert done.returncode == 2 and "'destroy'" in done.stderr
