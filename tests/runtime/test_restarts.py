"""Start and stop may repeat, and leave nothing behind. Each case has a process of its own."""

import signal
import subprocess
import sys

import pytest

from tests.stdio.support import posix_only
from tests.wire import server_env

pytestmark = pytest.mark.slow

SOURCE = """
    import asyncio, signal, sys, threading
    from mcpkit.testing import Client
    from tests.runtime.support import call_app, started
    from tests.stdio.support import eventually

    app, events = server.asgi(), []
    CALLS = [
        ("echo", {"message": "one"}, "one"),
        ("echo_async", {"message": "two"}, "two"),
        ("echo_on_main", {"message": "three"}, "three"),
        ("relay", {"name": "echo", "arguments": {"message": "four"}}, "four"),
        ("patient", {"message": "five"}, "five"),
    ]
    server.tool(echo, name="patient", timeout=600)

    @server.lifespan
    async def pool():
        events.append("opened")
        yield
        events.append("closed")

    async def use_app(calls):
        async with started(app):
            for tool, arguments, text in calls:
                assert text in await call_app(app, tool, **arguments)

    async def use_async_client(calls):
        async with Client(server) as client:
            for tool, arguments, text in calls:
                result = await client.request("tools/call", {"name": tool, "arguments": arguments})
                assert text in result["content"][0]["text"]

    def use_client(calls):
        with Client(server) as client:
            for tool, arguments, text in calls:
                result = client.request("tools/call", {"name": tool, "arguments": arguments})
                assert text in result["content"][0]["text"]

    loop = asyncio.new_event_loop()
"""
WAYS = {
    "asgi on one loop": "loop.run_until_complete(use_app(calls))",
    "asgi on new loops": "asyncio.run(use_app(calls))",
    "client": "use_client(calls)",
    "async client": "asyncio.run(use_async_client(calls))",
}


@pytest.fixture(params=WAYS)
def run(request, gates):
    """Runs a program in which `serve(calls)` starts the server, makes the calls and stops it."""

    def run(source):
        script = gates.script(SOURCE, f"serve = lambda calls: {WAYS[request.param]}", source)
        env = server_env(**gates.env(mask_errors=False))
        done = subprocess.run(
            [sys.executable, script], capture_output=True, text=True, env=env, timeout=90
        )
        assert done.returncode == 0, done.stderr

    return run


def test_every_call_is_answered(run):
    run("""
        for n in range(200):
            serve(CALLS[:1] if n % 10 else CALLS)
        assert events == ["opened", "closed"] * 200
    """)


def test_no_thread_is_left(run):
    run("""
        failing = [("overrun", {"key": "a"}, "timed out"), ("fail", {}, "no such row")]
        for _ in range(5):
            serve(CALLS + failing)

        def left():
            names = [thread.name for thread in threading.enumerate()]
            return [name for name in names if name.startswith("mcpkit")]

        try:
            eventually(lambda: left() in ([], ["mcpkit-loop"]))
        finally:
            print(left(), file=sys.stderr)
    """)


def test_signal_handlers_are_left_as_they_were(run):
    run("""
        def mine(*_):
            pass

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, mine)
        for _ in range(3):
            serve(CALLS[:1])
            assert signal.getsignal(signal.SIGINT) is signal.getsignal(signal.SIGTERM) is mine
    """)


@posix_only("Windows has no SIGHUP")
def test_a_run_that_ends_in_an_exception_closes_all_and_leaves_no_thread(gates):
    program = """
        import signal, threading
        from tests.stdio.support import eventually

        @server.lifespan
        def pool():
            yield
            note("closed")

        signal.signal(signal.SIGHUP, lambda *_: 1 / 0)
        try:
            server.run()
        except ZeroDivisionError:
            kept = {"MainThread", "mcpkit-reader"}
            eventually(lambda: {thread.name for thread in threading.enumerate()} <= kept)
            note("none left")
    """
    with gates.stdio(run=program) as peer:
        peer.greet()
        peer.process.send_signal(signal.SIGHUP)
        assert peer.process.wait(60) == 0, peer.stderr
        assert gates.has("closed") and gates.has("none left")
