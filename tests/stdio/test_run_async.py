"""`await server.run_async()` on stdio."""

import signal

import pytest

from tests.stdio.gates import RESTARTING, Gates
from tests.stdio.support import call_line, eventually, posix_only, text_of

pytestmark = pytest.mark.slow

SOURCE = """
    import asyncio, itertools, threading

    loops, runs = [], itertools.count(1)

    @server.lifespan
    async def pool():
        run = next(runs)
        loops.append(asyncio.get_running_loop())
        note(f"opened {run}")
        yield
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        note(f"closed {run}")

    @server.tool
    async def count_loops() -> int:
        return len({*loops, asyncio.get_running_loop()})

    @server.tool(main_thread=True)
    def is_on_main() -> bool:
        return threading.current_thread() is threading.main_thread()
"""
ONCE = """
    import signal

    async def main():
        loops.append(asyncio.get_running_loop())
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        try:
            await server.run_async(**HOW)
            note("returned")
        except SystemExit as stop:
            note(f"SystemExit {stop.code}")
            raise
        finally:
            await asyncio.sleep(0)
            if handlers == [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)]:
                note("handlers restored")
            if Path(os.environ["GATES"], "closed 1").exists() and len(set(loops)) == 1:
                note("finally, after closing")

    asyncio.run(main())
"""


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


def test_async_tools_and_lifespans_run_on_the_callers_loop(gates):
    with gates.stdio(SOURCE, run=ONCE) as peer:
        assert peer.text("count_loops") == "1"


def test_sync_and_main_thread_tools_work(gates):
    with gates.stdio(SOURCE, run=ONCE) as peer:
        [held] = gates.hold(peer, "a")
        assert peer.text("echo_async", message="loop is free") == "loop is free"
        assert peer.text("is_on_main") == "true"
        gates.open()
        assert text_of(peer.reply(held)) == "a"


def test_the_callers_own_tasks_go_on(gates):
    run = """
        import asyncio

        async def main():
            task = asyncio.create_task(hold_async("background"))
            await server.run_async(**HOW)

        asyncio.run(main())
    """
    with gates.stdio(run=run) as peer:
        assert peer.request("ping")["result"] == {}
        gates.open()
        gates.noted("background ended")


def test_it_returns_at_end_of_input_once_calls_are_finished(gates):
    with gates.stdio(SOURCE, run=ONCE) as peer:
        gates.hold(peer, "a")
        gates.hold(peer, "b", "hold_async")
        peer.process.stdin.close()
        gates.open()
        assert sorted(map(text_of, peer.finish())) == ["a", "b"]
        assert (peer.process.returncode, peer.stderr) == (0, "")
        assert all(map(gates.has, ["returned", "handlers restored", "finally, after closing"]))


def test_a_lifespan_that_fails_raises_in_the_caller(gates):
    run = """
        server.lifespan(lambda: 1 / 0)
        try:
            asyncio.run(server.run_async())
        except ZeroDivisionError:
            note("raised")
    """
    with gates.stdio(SOURCE, run=run) as peer:
        gates.noted("raised", "closed 1")
        assert peer.finish() == []


@pytest.mark.parametrize("tool", ["hold", "hold_async"])
def test_cancelling_it_fails_what_runs_and_closes_lifespans(gates, tool):
    with gates.stdio(SOURCE, run=RESTARTING) as peer:
        [held] = gates.hold(peer, "a", tool)
        gates.open("stop 1")
        gates.noted("stopped 1")
        assert gates.has("closed 1")
        assert peer.reply(held)["error"]["code"] == -32603
        gates.noted("a cancelled")


def test_started_again_it_loses_no_line(gates):
    with gates.stdio(SOURCE, run=RESTARTING) as peer:
        for run in (1, 2, 3):
            assert peer.text("count_loops") == "1"
            split = call_line(f"split {run}", "echo", message="split")
            peer.write(split[:20])
            gates.open(f"stop {run}")
            gates.noted(f"stopped {run}")
            peer.write(split[20:] + call_line(f"between {run}", "echo_async", message="between"))
            gates.open(f"start {run + 1}")
            assert text_of(peer.reply(f"split {run}")) == "split"
            assert text_of(peer.reply(f"between {run}")) == "between"
        assert peer.finish() == []
        assert peer.process.returncode == 0, peer.stderr
        assert gates.has("closed 4")


def test_input_that_ended_while_it_was_stopped_ends_the_next_run(gates):
    with gates.stdio(SOURCE, run=RESTARTING) as peer:
        assert peer.request("ping")["result"] == {}
        gates.open("stop 1")
        gates.noted("stopped 1")
        peer.write(call_line(1, "echo", message="last"))
        peer.process.stdin.close()
        gates.open("start 2")
        assert list(map(text_of, peer.finish())) == ["last"]
        assert peer.process.returncode == 0, peer.stderr


@posix_only("on Windows a signal from another process cannot be caught")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
@pytest.mark.parametrize("tool", ["hold", "hold_async"])
def test_a_signal_closes_lifespans_and_raises_system_exit(gates, number, tool):
    with gates.stdio(SOURCE, run=ONCE) as peer:
        gates.hold(peer, "a", tool)
        peer.process.send_signal(number)
        assert peer.process.wait(20) == 128 + number, peer.stderr
        assert gates.has(f"SystemExit {128 + number}") and gates.has("finally, after closing")


def test_run_in_a_running_loop_serves_and_names_run_async(gates):
    run = """
        import asyncio

        async def main():
            server.run()

        asyncio.run(main())
    """
    with gates.stdio(run=run) as peer:
        assert peer.text("echo", message="a") == peer.text("echo_async", message="a") == "a"
        eventually(lambda: "run_async" in peer.stderr)
        assert peer.finish() == []
        assert peer.process.returncode == 0


def test_context_variables_of_the_caller_reach_the_tools(gates):
    run = """
        import asyncio, contextvars

        tenant = contextvars.ContextVar("tenant", default="nobody")
        server.tool(lambda: tenant.get(), name="tenant")

        async def main():
            tenant.set("north")
            await server.run_async()

        asyncio.run(main())
    """
    with gates.stdio(run=run) as peer:
        assert peer.text("tenant") == "north"


@pytest.mark.parametrize("run", ["server.run(port=1)", "asyncio.run(server.run_async(port=1))"])
def test_a_warning_at_the_start_stays_off_the_wire(gates, run):
    source = "import asyncio, logging, sys; logging.basicConfig(stream=sys.stdout)"
    with gates.stdio(source, run=run) as peer:
        assert peer.text("echo", message="a") == "a"
        assert peer.finish() == []
        assert "serving on stdio" in peer.stderr
