"""The reader never goes deaf."""

import json

import pytest

from tests.stdio.gates import CAN_ANSWER, Gates, NotReading, agreed, cancel, next_question
from tests.stdio.support import PING, begin_call, call_line, text_of

pytestmark = pytest.mark.slow

#: The tool that is called, for which keys, and under which limits.
CROWDS = {
    "one call": ("hold", "a", {}),
    "busy calls": ("spin", "ab", {}),
    "the main thread": ("hold_on_main", "a", {}),
    "max_threads": ("hold", "ab", {"max_threads": 2}),
    "max_pending": ("hold", "ab", {"max_pending": 2}),
    "max_pending async": ("hold_async", "ab", {"max_pending": 2}),
    "max_pending of one": ("hold", "a", {"max_pending": 1}),
}


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


@pytest.fixture(params=CROWDS)
def crowded(request, gates):
    """A server with an open question and blocked calls: it, the question, and the calls' ids."""
    tool, keys, settings = CROWDS[request.param]
    with gates.stdio(**settings) as peer:
        peer.greet(capabilities=CAN_ANSWER)
        asking = begin_call(peer, "ask_async")
        question = next_question(peer)
        yield peer, (asking, question["id"]), gates.hold(peer, keys, tool)


def test_a_ping_is_heard(crowded):
    peer, _, _ = crowded
    for _ in range(3):
        assert peer.request("ping")["result"] == {}
    assert peer.others == []


def test_a_cancellation_is_heard(crowded, gates):
    peer, _, held = crowded
    peer.send(method="notifications/roots/list_changed")
    cancel(peer, held[0])
    gates.noted("a cancelled")
    assert peer.text("echo", message="room") == "room"
    assert peer.others == []


def test_an_answer_is_heard(crowded):
    peer, (asking, question), _ = crowded
    peer.send(id=question, result=agreed("plum"))
    assert text_of(peer.reply(asking)) == "plum"
    assert peer.others == []


def test_the_end_of_input_is_heard(crowded):
    peer, (asking, _), held = crowded
    peer.process.stdin.close()
    assert peer.reply(asking)["result"]["isError"] is True
    assert not any(message.get("id") in held for message in peer.others)


@pytest.mark.parametrize("together", [2, 3])
def test_slow_calls_sent_together_hold_up_no_ping(gates, together):
    with gates.stdio() as peer:
        for turn in range(60):
            keys = [f"{turn}-{n}" for n in range(together)]
            peer.write(b"".join(call_line(key, "hold", key=key, gate=keys[0]) for key in keys))
            gates.noted(*(f"{key} began" for key in keys))
            assert peer.request("ping")["result"] == {}
            gates.open(keys[0])
            assert [text_of(peer.reply(key)) for key in keys] == keys


@pytest.mark.parametrize("quick", [0, 1, 300])
def test_a_ping_that_comes_with_a_slow_call_is_heard(gates, quick):
    with gates.stdio() as peer:
        burst = b"".join(call_line(n, "echo", message="quick") for n in range(quick))
        peer.write(burst + call_line("slow", "hold", key="a") + PING)
        assert peer.reply("ping")["result"] == {}
        assert [text_of(peer.reply(n)) for n in range(quick)] == ["quick"] * quick


@pytest.mark.parametrize("tool", ["hold", "hold_async"])
@pytest.mark.parametrize(
    "meanwhile",
    [b"", PING, b"not JSON\n", call_line(3, "echo", message="x"), call_line(3, "no_such_tool")],
    ids=["nothing", "ping", "bad line", "call", "refused call"],
)
def test_a_cancellation_is_heard_while_the_host_does_not_read(gates, tool, meanwhile):
    with gates.stdio(peer=NotReading) as peer:
        [held] = gates.hold(peer, "a", tool)
        begin_call(peer, "export", size=2_000_000)
        assert peer.process.stdout.read(1) == b"{"
        peer.write(meanwhile)
        cancel(peer, held)
        gates.noted("a cancelled")


@pytest.mark.parametrize("sizes", [[4], [2, 2], [3, 1]], ids=str)
def test_a_batch_counts_once_for_each_message(gates, sizes):
    source = """
        @server.tool
        def had_to_wait() -> bool:
            return is_open("gate")
    """
    with gates.stdio(source, max_pending=4) as peer:
        peer.greet("2025-03-26")
        keys = iter("abcd")
        for size in sizes:
            batch = [next(keys) for _ in range(size)]
            calls = [json.loads(call_line(key, "hold", key=key)) for key in batch]
            peer.write(json.dumps(calls).encode() + b"\n")
        gates.noted(*(f"{key} began" for key in "abcd"))
        peer.write(PING + call_line("further", "had_to_wait"))
        assert peer.receive()["id"] == "ping"
        gates.open()
        replies = peer.finish()
        assert sorted(len(reply) for reply in replies if type(reply) is list) == sorted(sizes)
        assert [text_of(reply) for reply in replies if type(reply) is dict] == ["true"]
