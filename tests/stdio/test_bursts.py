"""Bursts of calls in a parallel server."""

import json

import pytest

from tests.wire import Peer, write_module

SERVER = """
    import threading, time
    from mcpkit import Server

    server = Server("bursts", max_threads={threads}, parallel=True)
    gate, full, running, most = threading.Event(), threading.Event(), [], [0]

    @server.tool
    def quick(n: int) -> int:
        return n

    @server.tool
    def wait() -> bool:
        return gate.wait(60)

    @server.tool
    def release() -> None:
        gate.set()

    @server.tool
    def crowd() -> int:
        running.append(None)
        most[0] = max(most[0], len(running))
        if most[0] >= {threads}:
            full.set()
        full.wait(20)
        time.sleep(0.02)
        running.pop()
        return most[0]
"""


def burst(*calls):
    requests = (
        {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
        for id, params in enumerate(calls)
    )
    return "".join(json.dumps(request) + "\n" for request in requests).encode()


def test_a_blocked_call_amid_quick_ones_holds_up_none(tmp_path):
    quick = [{"name": "quick", "arguments": {"n": n}} for n in range(200)]
    with Peer(write_module(tmp_path, SERVER.format(threads=8))) as peer:
        peer.write(burst(*quick[:100], {"name": "wait"}, *quick[100:]))
        answered = [peer.receive()["result"]["structuredContent"]["result"] for _ in quick]
        assert sorted(answered) == list(range(200))
        peer.call("release")
        assert peer.reply(100)["result"]["structuredContent"] == {"result": True}


@pytest.mark.parametrize("threads", [1, 3])
def test_a_burst_keeps_to_max_threads(tmp_path, threads):
    with Peer(write_module(tmp_path, SERVER.format(threads=threads))) as peer:
        peer.write(burst(*[{"name": "crowd"}] * 20))
        crowds = [reply["result"]["structuredContent"]["result"] for reply in peer.finish()]
    assert len(crowds) == 20 and max(crowds) == threads
