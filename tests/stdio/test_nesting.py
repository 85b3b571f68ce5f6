"""Requests that a tool submits, and a plugin's own functions, find a thread."""

from itertools import product

import pytest

from tests.stdio.gates import Gates
from tests.stdio.support import begin_call, text_of

pytestmark = pytest.mark.slow

CROWD = """
    import threading

    everyone = threading.Barrier(json.loads(os.environ["SETTINGS"])["max_threads"])

    @server.tool
    def gather_then_relay(name: str, arguments: dict) -> str:
        everyone.wait()
        return relay(name, arguments)
"""
PLUGIN = """
    @server.method("plugin/status")
    def status(request):
        return {"status": "up"}

    @server.method("plugin/relay")
    def relay_method(request):
        return {"text": relay("echo", {"message": "inner"})}

    def answer(ctx, function, definition):
        return {"content": [{"type": "text", "text": "intercepted"}]}

    server.intercept(answer, when=lambda function: function is export)
"""
BLOCKING = """
    @server.tool
    async def relay_on_loop(name: str, arguments: dict) -> str:
        return relay(name, arguments)
"""


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


def through(*tools):
    """The arguments with which a relay calls each of these through the one before it."""
    arguments = {"message": "inner"}
    for name in reversed(tools):
        arguments = {"name": name, "arguments": arguments}
    return arguments


@pytest.mark.parametrize(
    "chain",
    [["echo"], ["relay", "echo"], ["relay_async", "echo"], ["relay_on_main", "relay", "echo"]],
    ids="-".join,
)
def test_tools_that_fill_the_pool_can_wait_for_what_they_submit(gates, chain):
    threads = 2
    with gates.stdio(CROWD, max_threads=threads, parallel=True) as peer:
        ids = [begin_call(peer, "gather_then_relay", **through(*chain)) for _ in range(threads * 3)]
        assert [text_of(peer.reply(id)) for id in ids] == ["inner"] * len(ids)


def test_a_submitted_request_does_not_wait_for_max_pending(gates):
    with gates.stdio(max_pending=1) as peer:
        assert peer.text("relay", **through("relay", "echo")) == "inner"


def test_blocking_the_loop_that_the_request_needs_is_an_error(gates):
    with gates.stdio(BLOCKING) as peer:
        assert peer.text("relay_on_loop", **through("echo_async")).startswith("RuntimeError")
        assert peer.text("echo_async", message="still here") == "still here"


@pytest.mark.parametrize("parallel", [False, True])
def test_any_function_can_wait_for_any_other(gates, parallel):
    relays = ["relay", "relay_async", "relay_on_main"]
    with gates.stdio(BLOCKING, parallel=parallel, max_threads=1) as peer:
        for *chain, last in product(relays, relays, ["echo", "echo_async", "echo_on_main"]):
            assert peer.text(chain[0], **through(chain[1], last)) == "inner"
        assert peer.text("relay_on_loop", **through("echo")) == "inner"


@pytest.fixture
def full(gates):
    """A server whose every thread is held by a tool."""
    with gates.stdio(PLUGIN, max_threads=2) as peer:
        gates.hold(peer, "ab")
        gates.hold(peer, "c", "hold_in_turn")
        yield peer


def test_a_method_answers_while_tools_hold_every_thread(full):
    assert full.request("plugin/status")["result"]["status"] == "up"


def test_an_interceptor_answers_while_tools_hold_every_thread(full):
    assert full.text("export", size=1) == "intercepted"


def test_a_method_can_wait_for_what_it_submits(gates):
    with gates.stdio(PLUGIN, max_threads=1) as peer:
        ids = [peer.begin("plugin/relay") for _ in range(100)]
        assert [peer.reply(id)["result"]["text"] for id in ids] == ["inner"] * 100


COUNTING = """
    import concurrent.futures, gc, threading

    running, peaks = [], []

    def busy():
        running.append(None)
        peaks.append(len(running))
        time.sleep(0.002)
        running.pop()

    @server.tool
    def counted() -> str:
        busy()
        return "done"

    @server.tool
    def leave_behind() -> str:
        server.submit("tools/call", {"name": "counted"})
        return counted()

    @server.tool
    def peak() -> int:
        return max(peaks)

    @server.tool
    def relay_by_wait(name: str, arguments: dict) -> str:
        future = server.submit("tools/call", {"name": name, "arguments": arguments})
        concurrent.futures.wait([future])
        return future.result()["content"][0]["text"]

    @server.tool
    def relay_as_completed(name: str, arguments: dict) -> str:
        params = {"name": name, "arguments": arguments}
        futures = [server.submit("tools/call", params) for _ in "ab"]
        done = concurrent.futures.as_completed(futures, 20)
        [text] = {future.result()["content"][0]["text"] for future in done}
        return text

    @server.tool
    def relay_in_own_loop(name: str, arguments: dict) -> str:
        import asyncio

        return asyncio.run(relay_async(name, arguments))

    @server.tool
    def relay_by_thread(name: str, arguments: dict) -> str:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(relay, name, arguments).result()

    @server.tool
    def step(left: int) -> None:
        if left:
            server.submit("tools/call", {"name": "step", "arguments": {"left": left - 1}})
        else:
            gc.collect()
            note(f"kept {sum(type(o).__name__ == 'Exchange' for o in gc.get_objects()) > 100}")
"""


@pytest.mark.parametrize("tool", ["relay_async", "leave_behind"])
def test_a_request_that_nobody_blocks_for_waits_its_turn(gates, tool):
    arguments = {"name": "counted", "arguments": {}} if tool == "relay_async" else {}
    with gates.stdio(COUNTING, max_threads=1) as peer:
        ids = [begin_call(peer, tool, **arguments) for _ in range(20)]
        assert [text_of(peer.reply(id)) for id in ids] == ["done"] * 20
        assert peer.text("peak") == "1"


@pytest.mark.parametrize("parallel", [False, True])
def test_other_ways_of_waiting_find_a_thread_too(gates, parallel):
    with gates.stdio(COUNTING, max_threads=1, parallel=parallel) as peer:
        for relay in ("relay_by_wait", "relay_as_completed"):
            assert peer.text(relay, **through(relay, "echo")) == "inner"
        assert peer.text("relay_in_own_loop", **through("echo")) == "inner"
        if parallel:
            assert peer.text("relay_by_thread", **through("echo")) == "inner"


@pytest.mark.parametrize("parallel", [False, True])
def test_a_tool_that_submits_its_next_step_keeps_no_earlier_one(gates, parallel):
    with gates.stdio(COUNTING, parallel=parallel) as peer:
        peer.call("step", left=1500)
        gates.noted("kept False")


def test_endless_nesting_is_an_error(gates):
    source = """
        @server.tool
        def again() -> str:
            return relay("again", {})
    """
    with gates.stdio(source, max_threads=1, max_pending=5) as peer:
        assert "nested too deeply" in peer.text("again")
