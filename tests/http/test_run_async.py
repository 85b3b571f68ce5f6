"""`await server.run_async("http")`."""

import asyncio
import inspect
import signal
import socket

import pytest

from mcpkit import DefinitionError, Server
from tests.http.support import Caller, Response, eventually, free_port, is_listening
from tests.stdio.gates import RESTARTING, Gates
from tests.stdio.test_run_async import ONCE, SOURCE

pytestmark = pytest.mark.slow


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


def test_it_takes_what_run_takes():
    assert (
        inspect.signature(Server.run_async).parameters == inspect.signature(Server.run).parameters
    )


def test_async_tools_use_the_callers_loop_and_the_others_work_too(gates, era):
    with gates.http(SOURCE, run=ONCE) as served:
        caller = Caller(served.url, era).greet()
        assert caller.call("count_loops").text() == "1"
        assert caller.call("echo", message="sync").text() == "sync"
        assert caller.call("is_on_main").text() == "true"


def test_cancelled_it_closes_lifespans_frees_the_port_and_can_start_again(gates):
    with gates.http(SOURCE, run=RESTARTING, port=free_port()) as served:
        for run in (1, 2, 3):
            caller = Caller(served.url)
            assert caller.call("count_loops").text() == "1"
            assert caller.call("echo", message="sync").text() == "sync"
            with caller.listen():
                gates.open(f"stop {run}")
                gates.noted(f"stopped {run}")
            assert gates.has(f"closed {run}") and not is_listening(served.port)
            gates.open(f"start {run + 1}")
            eventually(lambda: is_listening(served.port))
        assert "Traceback" not in served.log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_signal_closes_lifespans_and_raises_system_exit(gates, number):
    with gates.http(SOURCE, run=ONCE) as served, Caller(served.url).listen():
        served.process.send_signal(number)
        assert served.process.wait(20) == 128 + number, served.log
        notes = [f"SystemExit {128 + number}", "handlers restored", "finally, after closing"]
        assert [note for note in notes if not gates.has(note)] == []


def test_an_unknown_transport_is_refused():
    with pytest.raises(DefinitionError, match="sse"):
        asyncio.run(Server("test").run_async("sse"))


def test_run_in_a_running_loop_is_refused_and_names_run_async():
    async def main():
        Server("test").run("http", port=0)

    with pytest.raises(DefinitionError, match="run_async"):
        asyncio.run(main())


def test_a_port_that_is_taken_is_an_ordinary_exception():
    async def main(port):
        with pytest.raises(OSError, match="in use"):
            await Server("test").run_async("http", port=port)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        asyncio.run(main(taken.getsockname()[1]))


def test_a_lifespan_that_fails_raises_in_the_caller():
    server = Server("test")
    server.lifespan(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        asyncio.run(server.run_async("http", port=0))


def test_it_can_be_cancelled_while_a_lifespan_hangs():
    async def main():
        server, began = Server("test"), asyncio.Event()

        @server.lifespan
        async def hang():
            began.set()
            await asyncio.Event().wait()

        serving = asyncio.create_task(server.run_async("http", port=0))
        await began.wait()
        serving.cancel()
        assert (await asyncio.wait([serving], timeout=20))[0] and serving.cancelled()

    asyncio.run(main())


def test_the_applications_log_handlers_stay_open(gates):
    source = """
        import logging

        path = Path(os.environ["GATES"], "own.log")
        logging.getLogger("own").addHandler(logging.FileHandler(path, "w"))
        server.tool(lambda: logging.getLogger("own").warning("noted"), name="write")
    """
    with gates.http(SOURCE, source, run=ONCE) as served:
        Caller(served.url).call("write").result()
        assert (gates.folder / "own.log").read_text() == "noted\n"


def test_a_signal_stops_two_of_them_in_order(gates):
    run = """
        async def main():
            other = Server("other")
            other.tool(echo)
            await asyncio.gather(other.run_async("http", port=0), late())

        async def late():
            await asyncio.sleep(0)
            await server.run_async(**HOW)

        asyncio.run(main())
    """
    port = free_port()
    with gates.http(SOURCE, run=run, port=port) as served:
        eventually(lambda: is_listening(port))
        call = Caller(f"http://127.0.0.1:{port}/mcp").begin_call("hold_async", key="a")
        gates.noted("a began")
        served.process.terminate()
        eventually(lambda: not is_listening(port))
        gates.open()
        assert Response(call).text() == "a"
        assert served.process.wait(20) == 143 and gates.has("closed 1")
