"""Progress, logs, timeouts, and what `Context` knows."""

import asyncio
import threading
import time
from datetime import date

import pytest

from mcpkit import Context
from mcpkit.testing import Client
from tests.components.support import cut_short


def test_context_is_hidden_and_knows_the_request(server, era):
    @server.tool
    def about(ctx: Context):
        return [ctx.client.name, ctx.client.protocol, ctx.meta["a"], ctx.server.name, ctx.cancelled]

    with Client(server, protocol=era) as client:
        assert client.list_tools()[0]["inputSchema"]["properties"] == {}
        [block] = client.request("tools/call", {"name": "about", "_meta": {"a": 1}})["content"]
        assert block["text"] == f'["mcpkit.testing","{era}",1,"test",false]'
        client.call("about", ctx={}, expect_error=True)


def test_a_tight_loop_is_thinned_and_its_last_value_arrives(server, era, style):
    @server.tool
    @style
    def count(ctx: Context):
        for n in range(1, 20_001):
            ctx.report_progress(n, 20_000, f"at {n}")

    with Client(server, protocol=era) as client:
        client.call("count")
    values = [report["progress"] for report in client.progress]
    assert values == sorted(set(values)) and len(values) < 500
    assert [client.progress[-1][k] for k in ("progress", "total")] == [20_000, 20_000]
    assert client.progress[-1]["message"] == "at 20000"


def test_a_held_value_is_sent_while_the_tool_still_runs(server):
    @server.tool(timeout=20)
    def count(ctx: Context):
        for n in range(100):
            ctx.report_progress(n)
        while client.progress[-1]["progress"] != 99 and not ctx.cancelled:
            time.sleep(0.005)

    with Client(server) as client:
        client.call("count")


def test_progress_only_rises_and_needs_a_token(server):
    @server.tool
    async def count(ctx: Context):
        for value in (1, 1, 0, float("nan"), float("inf"), 2.5):
            await ctx.report_progress(value, float("inf"))

    with Client(server) as client:
        client.request("tools/call", {"name": "count", "_meta": {"progressToken": None}})
        assert client.progress == []
        client.call("count")
    assert [(p["progress"], p.get("total")) for p in client.progress] == [(1, None), (2.5, None)]


@pytest.mark.timeout(15)
def test_a_bad_report_fails_its_own_call(server):
    @server.tool
    def count(ctx: Context):
        for n in range(20):
            ctx.report_progress(n)
        ctx.report_progress(20, total="all")

    with Client(server) as client:
        client.call("count", expect_error=True)


def test_logs_work_with_and_without_await(server, era):
    @server.tool
    async def talk(ctx: Context):
        ctx.debug("a")
        await ctx.info({"on": date(2020, 1, 2)})
        ctx.warning(None)
        await ctx.error(float("nan"))

    with Client(server, protocol=era) as client:
        client.call("talk")
    assert [(log["level"], log["data"]) for log in client.logs] == [
        ("debug", "a"),
        ("info", {"on": "2020-01-02"}),
        ("warning", None),
        ("error", "nan"),
    ]


def test_a_timed_out_parallel_tool_is_answered_while_its_thread_runs_on(server, era):
    begun, release, ended, seen = threading.Event(), threading.Event(), threading.Event(), []

    @server.tool(timeout=0.2, parallel=True)
    def slow(ctx: Context):
        begun.set()
        release.wait(20)
        seen.append(ctx.cancelled)
        ctx.info("too late")
        ended.set()

    with Client(server, protocol=era) as client:
        assert cut_short(client, "slow", begun.is_set).text.startswith("slow timed out after 0.2 s")
        assert seen == []
        release.set()
        assert ended.wait(20)
    assert (seen, client.logs) == ([True], [])


def test_a_timed_out_async_tool_is_cancelled(server):
    begun, cancelled = threading.Event(), threading.Event()

    @server.tool(timeout=0.2)
    async def slow():
        try:
            begun.set()
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.set()
            raise

    with Client(server) as client:
        assert "timed out" in cut_short(client, "slow", begun.is_set).text
        assert cancelled.wait(20)


@pytest.mark.slow
def test_the_wait_for_an_answer_is_outside_the_timeout(server, era):
    server.tool(lambda: "done", name="act", timeout=2, confirm="Sure?")
    with Client(server, protocol=era, answers=lambda _: time.sleep(2.1) or True) as client:
        assert client.call("act").text == "done"
