"""A forked child is no server."""

import signal

import pytest

from tests.runtime.support import TRANSPORTS, hosted
from tests.stdio.support import posix_only

pytestmark = [
    pytest.mark.slow,
    posix_only("Windows cannot fork"),
    pytest.mark.parametrize("transport", TRANSPORTS),
]
places = pytest.mark.parametrize("place", ["", "_async", "_on_main"], ids=["sync", "async", "main"])

SOURCE = """
    import multiprocessing, signal, sys
    from tests.components.support import as_async

    def everywhere(function):
        server.tool(function)
        server.tool(as_async(function), name=f"{function.__name__}_async")
        server.tool(function, name=f"{function.__name__}_on_main", main_thread=True)
        return function

    def fork():
        if not (child := os.fork()):
            signal.alarm(15)  # a child that lingers ends with SIGALRM
        return child

    def status_of(child):
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    @everywhere
    def child_has_default_handlers() -> bool:
        if child := fork():
            return status_of(child) == 0
        term, interrupt = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
        os._exit(term != signal.SIG_DFL or interrupt is not signal.default_int_handler)

    @everywhere
    def terminate_child() -> int:
        if child := fork():
            wait_at("child")
            os.kill(child, signal.SIGTERM)
            return status_of(child)
        note("child open")
        wait_at("never")

    @everywhere
    def leave_a_pool() -> str:
        with multiprocessing.get_context("fork").Pool(1, signal.alarm, [15]) as pool:
            worker = multiprocessing.active_children()[0]
            pool.apply_async(stay)
            wait_at("child")
        return str(worker.exitcode)

    def stay():
        note("child open")
        wait_at("never")

    @everywhere
    def fork_and_leave(how: str) -> str:
        if child := fork():
            note("forked open")
            return f"parent saw {status_of(child)}"
        wait_at("forked")
        if how == "raise":
            raise LookupError("in the child")
        return sys.exit(0) if how == "exit" else "child"

    @server.tool
    def queue_then_fork() -> str:
        note("holding the thread")
        wait_at("queued")
        return fork_and_leave("return")

    @server.tool
    def mark() -> str:
        wait_at("forked")
        note(f"ran in {os.getpid()}")
        return "marked"

    @server.tool
    async def mark_async() -> str:
        note("waiting")
        await wait_async_at("forked")
        return mark()
"""


@places
def test_a_child_has_the_default_signal_handlers(gates, transport, place):
    with hosted(gates, transport, SOURCE) as host:
        assert host.text(f"child_has_default_handlers{place}") == "true"


@places
@pytest.mark.parametrize("tool", ["terminate_child", "leave_a_pool"])
def test_sigterm_ends_a_child_and_not_the_server(gates, transport, place, tool):
    with hosted(gates, transport, SOURCE) as host:
        assert host.text(tool + place) == str(-signal.SIGTERM)
        assert host.text("echo_async", message="still here") == "still here"


def assert_only_the_parent_served(host, gates, transport):
    assert [path.name for path in gates.folder.glob("ran in *")] == [f"ran in {host.process.pid}"]
    assert host.text("echo", message="still here") == "still here"
    if transport == "stdio":
        assert host.served.finish() == []


@places
@pytest.mark.parametrize("how", ["return", "raise", "exit"])
def test_a_child_that_leaves_the_tool_exits(gates, transport, place, how):
    with hosted(gates, transport, SOURCE) as host:
        waiting = host.begin("mark_async")
        gates.noted("waiting")
        told = host.text(f"fork_and_leave{place}", how=how)
        assert told in (["parent saw 0", "parent saw 1"] if how == "raise" else ["parent saw 0"])
        assert waiting() == "marked"
        assert_only_the_parent_served(host, gates, transport)


def test_a_child_runs_no_call_that_was_queued(gates, transport):
    with hosted(gates, transport, SOURCE, max_threads=1) as host:
        forking = host.begin("queue_then_fork")
        gates.noted("holding the thread")
        queued = host.begin("mark")
        host.ping()
        gates.open("queued")
        assert (forking(), queued()) == ("parent saw 0", "marked")
        assert_only_the_parent_served(host, gates, transport)
