"""A second signal soon after the first does not cut the clean-up short."""

import signal
import sys
from contextlib import contextmanager

import pytest

from tests.http.support import Caller, eventually, is_listening
from tests.runtime.support import hosted
from tests.stdio.support import posix_only
from tests.wire import Peer

pytestmark = [
    pytest.mark.slow,
    posix_only("on Windows a signal from another process cannot be caught"),
    pytest.mark.parametrize(
        ("first", "second"),
        [(signal.SIGINT, signal.SIGTERM), (signal.SIGTERM, signal.SIGINT)],
        ids=["INT then TERM", "TERM then INT"],
    ),
]
#: The pause after the gate lets a signal that was sent before it do its harm.
LIFESPANS = {
    "sync": """
        @server.lifespan
        def pool():
            yield
            note("closing")
            wait_at("clean-up")
            time.sleep(0.1)
            note("closed")
    """,
    "async": """
        import asyncio

        @server.lifespan
        async def pool():
            yield
            note("closing")
            await wait_async_at("clean-up")
            await asyncio.sleep(0.1)
            note("closed")
    """,
}
#: A worker answers no ping, so a request of its own tells when it has started.
READY = """
    @server.tool(main_thread=True)
    def ready() -> None:
        note("ready")

    @server.lifespan
    def announce():
        server.submit("tools/call", {"name": "ready"})
"""
RUN_ASYNC = "import asyncio; asyncio.run(server.run_async(**HOW))"
WAYS = ["stdio", "worker", "http", "stdio run_async", "http run_async"]


@contextmanager
def serving(gates, way, lifespan):
    if way == "worker":
        command = [sys.executable, "-m", "mcpkit", "worker", gates.script(lifespan, READY)]
        with Peer(command=command, env=gates.env()) as peer:
            gates.noted("ready")
            yield peer.process
    else:
        transport, *is_async = way.split()
        with hosted(gates, transport, lifespan, **({"run": RUN_ASYNC} if is_async else {})) as host:
            host.ping()
            yield host.process


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("style", LIFESPANS)
def test_a_second_signal_during_the_clean_up(gates, way, style, first, second):
    with serving(gates, way, LIFESPANS[style]) as process:
        process.send_signal(first)
        gates.noted("closing")
        process.send_signal(second)
        gates.open("clean-up")
        status = process.wait(20)
        assert gates.has("closed")
        assert status == 128 + first or way.startswith("http")


@pytest.mark.parametrize("way", WAYS)
def test_a_second_signal_before_the_clean_up(gates, way, first, second):
    with serving(gates, way, LIFESPANS["async"]) as process:
        gates.open("clean-up")
        process.send_signal(first)
        process.send_signal(second)
        process.wait(20)
        assert gates.has("closed")


def test_a_second_signal_while_http_waits_for_a_call(gates, first, second):
    with gates.http(LIFESPANS["async"]) as served:
        gates.open("clean-up")
        connection = Caller(served.url).begin_call("hold_async", key="a")
        gates.noted("a began")
        served.process.send_signal(first)
        eventually(lambda: not is_listening(served.port))
        served.process.send_signal(second)
        gates.open()
        served.process.wait(20)
        connection.close()
        assert gates.has("closed")
