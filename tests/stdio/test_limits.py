"""Size, nesting, pending requests and threads."""

import json
import sys

import pytest

from tests.stdio.support import begin_call, call_line, eventually, text_of
from tests.wire import Peer, write_module

LIMITED = """
    import os, sys, threading, time
    from mcpkit import Server

    server = Server("limited", max_message_bytes=1000, max_depth=6, max_pending=4, max_threads=8)
    running = []

    @server.tool
    def echo(message):
        return message

    @server.tool(parallel=True)
    def hold(until: str) -> int:
        running.append(1)
        most = len(running)
        print("holding")
        while not os.path.exists(until):
            time.sleep(0.01)
        running.pop()
        return most
"""


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with Peer(write_module(tmp_path_factory.mktemp("limited"), LIMITED)) as peer:
        yield peer


def test_a_10_mb_argument_is_served(peer):
    message = "0123456789" * 1_000_000
    assert peer.text("echo", message=message) == message


def test_the_size_limit_is_exact(limited):
    room = 1000 - len(call_line(1, "echo", message="").strip())
    limited.write(call_line(1, "echo", message="x" * room))
    assert text_of(limited.reply(1)) == "x" * room
    limited.write(call_line(2, "echo", message="x" * (room + 1)))
    error = limited.reply(2)["error"]
    assert error["code"] == -32600
    assert "max_message_bytes" in error["message"]


@pytest.mark.parametrize("size", [2000, 65_536, 500_000])
def test_a_refusal_finds_an_id_that_stands_last(limited, size):
    limited.send(method="ping", params={"id": 1, "padding": "x" * size}, id="last")
    assert limited.reply("last")["error"]["code"] == -32600
    assert limited.request("ping")["result"] == {}


def test_the_nesting_limit_is_exact(limited):
    assert limited.text("echo", message=[[[1]]]) == "[[[1]]]"
    limited.write(call_line(3, "echo", message=[[[[1]]]]))
    assert "max_depth" in limited.reply(3)["error"]["message"]


def test_at_the_pending_limit_requests_wait_and_none_is_dropped(limited, tmp_path):
    ids = [begin_call(limited, "hold", until=str(tmp_path / "go")) for _ in range(10)]
    eventually(lambda: limited.stderr.count("holding") == 4)
    (tmp_path / "go").touch()
    assert max(json.loads(text_of(limited.reply(id))) for id in ids) == 4


def test_threads_are_bounded(tmp_path):
    source = LIMITED.replace("max_pending=4, max_threads=8", "max_threads=3")
    with Peer(write_module(tmp_path, source)) as peer:
        ids = [begin_call(peer, "hold", until=str(tmp_path / "go")) for _ in range(10)]
        eventually(lambda: peer.stderr.count("holding") == 3)
        assert peer.request("ping")["result"] == {}
        (tmp_path / "go").touch()
        assert max(json.loads(text_of(peer.reply(id))) for id in ids) == 3


def test_a_300_mb_line_is_refused_without_being_held(tmp_path):
    source = """
        import sys, tracemalloc
        from mcpkit import tool

        # Elsewhere the cap is absent or not enforced. Without the GIL, Python reserves more.
        if sys.platform == "linux" and "t" not in sys.abiflags:
            import resource
            resource.setrlimit(resource.RLIMIT_DATA, (200 * 2**20,) * 2)
        tracemalloc.start()

        @tool
        def peak() -> int:
            return tracemalloc.get_traced_memory()[1]
    """
    with Peer(write_module(tmp_path, source)) as peer:
        head, tail = call_line(1, "peak", padding="@").split(b"@")
        peer.write(head)
        for _ in range(300):
            peer.write(b"x" * 1_000_000)
        peer.write(tail)
        assert "max_message_bytes" in peer.reply(1)["error"]["message"]
        assert int(peer.text("peak")) < 40 * 2**20


@pytest.mark.parametrize("setting", ["max_message_bytes", "max_depth", "max_pending"])
def test_a_limit_of_zero_is_a_mistake(setting):
    code = f"import mcpkit; mcpkit.Server('s', {setting}=0)"
    with Peer(command=[sys.executable, "-c", code]) as peer:
        assert peer.finish() == []
        assert f"{setting} must be a number above 0" in peer.stderr
