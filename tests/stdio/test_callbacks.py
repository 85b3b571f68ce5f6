"""Whatever a plugin's callback does to a submitted request, other requests go on."""

import pytest

from tests.stdio.gates import Gates

SOURCE = """
    futures = []

    def misbehave(how):
        note("called back")
        if how == "raise":
            raise LookupError("in the callback")
        if how == "block":
            wait_at("never")
        futures[0].cancel()
        note("cancel returned")

    @server.tool
    def report(reports: int, ctx: Context) -> str:
        wait_at("report")
        for n in range(1, reports + 1):
            ctx.report_progress(n)
        return hold("reporter", ctx)

    @server.tool
    def listen(how: str, reports: int) -> None:
        def hear(message):
            if message["params"]["progress"] == reports:
                misbehave(how)

        params = {"name": "report", "arguments": {"reports": reports}}
        params["_meta"] = {"progressToken": 1}
        futures.append(server.submit("tools/call", params, on_notification=hear))

    @server.tool(timeout=0.3)
    def expire(ctx: Context) -> str:
        return hold("expiring", ctx)

    @server.tool
    def await_timeout(how: str) -> None:
        futures.append(server.submit("tools/call", {"name": "expire"}))
        futures[0].add_done_callback(lambda _: misbehave(how))
"""


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


def assert_timeouts_work(peer):
    for tool in ("overrun", "overrun_async"):
        assert "timed out" in peer.text(tool, key=tool)


@pytest.mark.parametrize("reports", [1, 30], ids=["sent at once", "held back"])
@pytest.mark.parametrize("how", ["cancel", "raise", "block"])
def test_on_notification_stops_no_timeout(gates, how, reports):
    with gates.stdio(SOURCE, parallel=True) as peer:
        peer.call("listen", how=how, reports=reports)
        gates.open("report")
        gates.noted("called back")
        assert_timeouts_work(peer)
        if how == "cancel":
            gates.noted("cancel returned", "reporter cancelled")


def test_a_done_callback_that_blocks_after_a_timeout_stops_no_other(gates):
    with gates.stdio(SOURCE, parallel=True) as peer:
        peer.begin("tools/call", {"name": "await_timeout", "arguments": {"how": "block"}})
        gates.noted("called back")
        assert_timeouts_work(peer)
