"""Each request gets exactly one reply, or none once cancelled."""

from collections import Counter

from tests.stdio.support import UNRULY, begin_call, call_line, text_of
from tests.wire import Peer, write_module


def test_a_blocked_parallel_tool_delays_nothing_else(peer):
    blocked = begin_call(peer, "wait_at_gate")
    peer.until(lambda message: message.get("method") == "notifications/message")
    assert peer.request("ping")["result"] == {}
    assert peer.text("async_nap", seconds=0) == "rested"
    assert peer.others == []
    peer.call("open_gate")
    assert text_of(peer.reply(blocked)) == "passed"


def test_2000_pipelined_calls():
    with Peer(UNRULY) as peer:
        peer.write(b"".join(call_line(n, "echo", message=f"{n} " * 50) for n in range(2000)))
        replies = sorted((reply["id"], text_of(reply)) for reply in peer.finish())
        assert replies == [(n, f"{n} " * 50) for n in range(2000)]
        assert peer.process.returncode == 0


def test_large_replies_do_not_interleave(peer):
    ids = {begin_call(peer, "echo", message=letter * 300_000): letter for letter in "abcdefgh"}
    for id, letter in ids.items():
        assert text_of(peer.reply(id)) == letter * 300_000


def test_a_cancellation_racing_the_result():
    with Peer(UNRULY) as peer:
        for n in range(600):
            peer.write(call_line(n, "nap" if n % 4 < 2 else "async_nap", seconds=n % 3 / 5000))
            if n % 2:
                peer.send(method="notifications/cancelled", params={"requestId": n})
        replies = peer.finish()
        counts = Counter(reply["id"] for reply in replies)
        assert set(counts.values()) == {1}
        assert counts.keys() >= set(range(0, 600, 2))
        assert {text_of(reply) for reply in replies} == {"rested"}
        assert "Traceback" not in peer.stderr


def test_a_timeout_racing_the_result(tmp_path):
    source = """
        import sys, time
        from mcpkit import tool, Context

        sys.setswitchinterval(1e-6)

        @tool(timeout=0.001)
        def race(ctx: Context) -> str:
            while not ctx.cancelled:
                pass
            return "late"
    """
    with Peer(write_module(tmp_path, source)) as peer:
        for _ in range(300):
            assert peer.text("race").startswith("race timed out after 0.001 s.")
