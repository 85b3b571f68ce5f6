"""What still runs, and what is named, when a process stops serving."""

import signal

import pytest

from tests.http.support import HANDSHAKE, Caller, eventually
from tests.runtime.support import TRANSPORTS, hosted
from tests.stdio.support import begin_call, posix_only, text_of

pytestmark = [pytest.mark.slow, posix_only("on Windows a signal from another process is fatal")]
AT_EXIT = """
    import atexit, signal, sqlite3, sys, threading

    made_at_import = sqlite3.connect(":memory:")
    atexit.register(lambda: note("at exit"))
    atexit.register(lambda: note(f"on main {made_at_import.execute('SELECT 1').fetchone()[0]}"))

    @server.lifespan
    def pool():
        yield
        note("closed")
"""
HANDLER = """
    def save(number, frame):
        with open(Path(os.environ["GATES"], "saves"), "a") as saves:
            saves.write("x")
        sys.exit(7)

    def set_handlers():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, save)
"""


@pytest.mark.parametrize(
    ("transport", "when"),
    [(t, "set_handlers()") for t in TRANSPORTS] + [("stdio", "server.lifespan(set_handlers)")],
)
def test_the_authors_handlers_run_once(gates, transport, when):
    with hosted(gates, transport, AT_EXIT, HANDLER, when) as host:
        host.ping()
        host.process.send_signal(signal.SIGINT)
        host.process.send_signal(signal.SIGTERM)
        assert host.process.wait(20) == 7
    assert (gates.folder / "saves").read_text() == "x"
    assert all(map(gates.has, ["closed", "at exit", "on main 1"]))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_exit_handlers_run_after_sigterm(gates, transport):
    with hosted(gates, transport, AT_EXIT) as host:
        host.ping()
        host.process.terminate()
        assert host.process.wait(20) == 143
    assert all(map(gates.has, ["closed", "at exit", "on main 1"]))


@pytest.mark.parametrize("run", ["server.run()", "import asyncio; asyncio.run(server.run_async())"])
def test_a_thread_that_was_left_running_does_not_keep_the_process(gates, run):
    poll = "threading.Thread(target=wait_at, args=['never'], name='poller').start()"
    with gates.stdio(AT_EXIT, poll, run=f"{run}; note('went on'); sys.exit(5)") as peer:
        peer.finish()
        assert peer.process.returncode == 5
        [line] = peer.stderr.splitlines()
        assert "poller" in line
    assert all(map(gates.has, ["closed", "went on", "at exit", "on main 1"]))


def test_a_call_that_is_nearly_done_gets_its_reply_after_a_signal(gates):
    source = "import signal; signal.signal(signal.SIGTERM, lambda *_: note('gate open'))"
    hurried = "from mcpkit._stdio import serving; serving.SECONDS_AFTER_SIGNAL = 20"
    with gates.stdio(source, hurried) as peer:
        [held] = gates.hold(peer, "a", "hold_in_turn")
        peer.process.terminate()
        assert text_of(peer.reply(held)) == "a"


@pytest.mark.parametrize("parallel", [False, True])
def test_a_signal_lets_a_file_be_written_to_its_end(gates, parallel):
    source = """
        @server.tool
        def save() -> None:
            with open(Path(os.environ["GATES"], "report"), "w") as report:
                note("began")
                time.sleep(4)
                report.write("whole")
    """
    with gates.stdio(AT_EXIT, source, parallel=parallel) as peer:
        begin_call(peer, "save")
        gates.noted("began")
        peer.process.terminate()
        assert peer.process.wait(30) == 143
    assert (gates.folder / "report").read_text() == "whole" and gates.has("closed")


def test_a_signal_is_heard_during_a_long_call_in_c(gates):
    source = """
        @server.tool
        def query() -> None:
            endless = "WITH RECURSIVE n(i) AS (SELECT note() UNION ALL SELECT i FROM n) "
            made_at_import.create_function("note", 0, lambda: note("began"))
            made_at_import.execute(endless + "SELECT count(*) FROM n")
    """
    with gates.stdio(AT_EXIT, source) as peer:
        begin_call(peer, "query")
        gates.noted("began")
        peer.process.terminate()
        peer.finish()
        assert peer.process.returncode == 143 and "query" in peer.stderr
    assert gates.has("closed") and gates.has("at exit")


def test_a_clean_up_that_is_cut_short_is_named(gates):
    source = """
        @server.lifespan
        def browser():
            yield
            wait_at("never")
    """
    with gates.stdio(AT_EXIT, source) as peer:
        peer.greet()
        peer.process.terminate()
        peer.finish()
        assert "waiting for browser, pool" in peer.stderr
        assert "cut short: browser, pool" in peer.stderr
    assert gates.has("at exit")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_signal_ends_a_start_that_hangs(gates, transport):
    source = """
        @server.lifespan
        def connect():
            os.kill(os.getpid(), signal.SIGTERM)
            wait_at("never")
    """
    with gates.stdio(AT_EXIT, source, run=f"server.run({transport!r}, port=0)") as peer:
        assert peer.process.wait(20) == 143
    assert gates.has("closed")


@pytest.mark.parametrize("end", ["input", "signal", "signal during a parallel call"])
def test_what_a_tool_wrote_to_a_modules_file_is_stored(gates, end):
    source = """
        import atexit

        audit = open(Path(os.environ["GATES"], "audit"), "a")
        atexit.register(lambda: audit.write("end"))

        @server.tool
        def record() -> int:
            return audit.write("line, ")

        @server.tool(parallel=True)
        def stay() -> None:
            note("staying")
            wait_at("never")
    """
    with hosted(gates, "stdio", source) as host:
        host.text("record")
        if "parallel" in end:
            host.begin("stay")
            eventually(lambda: gates.has("staying"))
        host.process.stdin.close() if end == "input" else host.process.terminate()
        host.process.wait(20)
    assert (gates.folder / "audit").read_text() == "line, end"


def test_a_call_gets_a_reply_when_its_time_is_up_over_http(gates):
    source = """
        from mcpkit._runtime import executor

        executor.SECONDS_TO_FINISH = 0.1

        @server.tool
        def stay() -> None:
            note("staying")
            wait_at("never")
    """
    with hosted(gates, "http", source) as host:
        connection = Caller(host.served.url, HANDSHAKE).begin_call("stay")
        eventually(lambda: gates.has("staying"))
        host.process.terminate()
        assert b"shutting down" in connection.getresponse().read()
