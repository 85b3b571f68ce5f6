"""A function that is cancelled, or has timed out, is stopped, and no data is lost for that."""

import asyncio
import contextvars
import os
import signal
import sqlite3
import sys
import tempfile
import threading
import time
import zipfile
from typing import Annotated

import pytest

from mcpkit import Context, Depends, Server
from mcpkit._runtime import executor, files
from mcpkit.testing import Client
from tests.http.support import Caller, eventually
from tests.runtime.support import TRANSPORTS, hosted
from tests.stdio.gates import cancel
from tests.stdio.support import begin_call, posix_only, text_of

HURRIED = "from mcpkit._runtime import executor, files; executor.SECONDS_TO_RETURN = 0.05"
CHILD = """
    import subprocess, sys

    WAIT = "import os, time; open(os.environ['GATES'] + '/pid', 'w').write(str(os.getpid())); "
    WAIT += "open(os.environ['GATES'] + '/child began', 'w'); time.sleep(100)"

    @server.tool
    def build() -> None:
        subprocess.run([sys.executable, "-c", WAIT])

    @server.tool
    async def build_async(gathered: bool = False) -> None:
        import anyio, asyncio

        child = anyio.run_process([sys.executable, "-c", WAIT])
        await (asyncio.gather(child) if gathered else child)
"""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(executor, "SECONDS_TO_RETURN", 0.05)
    return Server("test")


def run_cancelled(server, function, **options):
    """Call `function(cancel)` as a tool, where `cancel()` cancels that call."""
    futures, ended = [], threading.Event()

    def tool(ctx: Context):
        try:
            function(futures[0].cancel)
        finally:
            ended.set()

    server.tool(tool, **options)
    with Client(server) as client:
        futures.append(server.submit("tools/call", {"name": "tool"}))
        client.list_tools()  # which takes the waiting turn
    assert ended.is_set()


def outlast_the_interrupt():
    for _ in range(30):
        time.sleep(0.01)


def busy():
    while True:
        pass


def catching():
    while True:
        try:
            time.sleep(60)
        except Exception:
            continue


@pytest.mark.parametrize(
    "block",
    [
        lambda: time.sleep(60),
        busy,
        catching,
        lambda: threading.Event().wait(60),
        lambda: asyncio.run(asyncio.sleep(60)),
    ],
)
def test_it_is_interrupted_once_as_by_ctrl_c(server, block):
    events, db = [], sqlite3.connect(":memory:")
    db.execute("CREATE TABLE t (n)")

    def function(cancel):
        try:
            with db:
                db.execute("INSERT INTO t VALUES (1)")
                cancel()
                block()
        except KeyboardInterrupt:
            outlast_the_interrupt()
            events.append("cleaned up")

    run_cancelled(server, function)
    assert events == ["cleaned up"] and db.execute("SELECT * FROM t").fetchall() == []
    db.close()


def test_a_generator_and_a_step_are_interrupted_too(server):
    @server.tool(timeout=0.05)
    def stream():
        while True:
            time.sleep(0.01)
            yield 1

    @server.tool(timeout=0.05)
    def step(ctx: Context):
        ctx.once("wait", lambda: time.sleep(200))

    with Client(server) as client:
        for name in ("stream", "step"):
            assert "timed out" in client.call(name, expect_error=True).text


def test_a_function_that_is_not_cancellable_finishes_and_commits(server):
    events = []

    def transaction():
        yield
        events.append("commit")

    def pay(ctx: Context, _: Annotated[None, Depends(transaction)]):
        futures[-1].cancel()
        outlast_the_interrupt()
        events.append(ctx.cancelled)

    async def pay_async(ctx: Context, _: Annotated[None, Depends(transaction)]):
        eventually(lambda: len(futures) == 2)
        futures[-1].cancel()
        await asyncio.sleep(0.2)
        events.append(ctx.cancelled)

    futures = []
    for function in (pay, pay_async):
        server.tool(function, cancellable=False)
    with Client(server) as client:
        for name in ("pay", "pay_async"):
            futures.append(server.submit("tools/call", {"name": name}))
            client.list_tools()
        eventually(lambda: len(events) == 4)
    assert events == [True, "commit"] * 2


def write_text(path, pause):
    with open(path, "w") as file:
        pause()
        file.write("whole")


def write_in_place(path, pause):
    with open(path, "r+") as file:
        file.truncate()
        pause()
        file.write("whole")


def write_zip(path, pause):
    with zipfile.ZipFile(path, "w") as archive:
        pause()
        archive.writestr("name", "whole")


def write_as_c_does(path, pause):
    descriptor = os.open(path, os.O_WRONLY | os.O_TRUNC)
    try:
        pause()
        os.write(descriptor, b"whole")
    finally:
        os.close(descriptor)


@pytest.mark.parametrize("write", [write_text, write_in_place, write_zip, write_as_c_does])
def test_the_interrupt_waits_for_a_file_that_is_being_rewritten(server, tmp_path, write):
    path = tmp_path / "data"
    path.write_text("old")

    def function(cancel):
        write(path, lambda: (cancel(), outlast_the_interrupt()))
        time.sleep(200)

    run_cancelled(server, function)
    assert b"whole" in path.read_bytes()


def test_it_waits_for_no_log_and_no_database(server, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "SECONDS_TO_FINISH", 200)

    def function(cancel):
        with open(tmp_path / "appended", "a"), sqlite3.connect(tmp_path / "db") as db:
            db.execute("CREATE TABLE t (n)")
            cancel()
            time.sleep(200)

    with open(tmp_path / "opened at import", "w"):
        run_cancelled(server, function)


def test_it_waits_for_no_temporary_file(server, monkeypatch):
    monkeypatch.setattr(executor, "SECONDS_TO_FINISH", 200)

    def function(cancel):
        with tempfile.NamedTemporaryFile("w"):
            cancel()
            time.sleep(200)

    run_cancelled(server, function)


def test_looking_for_open_files_does_not_disturb_another_thread():
    errors, done = [], threading.Event()

    def build_tuples():
        while not done.is_set():
            try:
                tuple(time.sleep(0.0001) for _ in range(3))
            except SystemError as error:
                errors.append(error)

    (thread := threading.Thread(target=build_tuples)).start()
    for _ in range(10):
        files.being_rewritten(set())
    done.set()
    thread.join()
    assert errors == []


@pytest.mark.parametrize("db", ["shared", "given"])
@pytest.mark.parametrize("commit", ["{}.commit()", "pass"])
def test_half_a_transaction_is_not_left_for_the_next_call_to_commit(server, db, commit):
    shared = sqlite3.connect(":memory:")
    shared.execute("CREATE TABLE t (n)")
    names = {"shared": shared, "time": time, "Given": Annotated[object, Depends(lambda: shared)]}
    steps = f"{db}.execute('INSERT INTO t VALUES (1)'); cancel(); time.sleep(200); {commit}"
    exec(f"def move({'given: Given' if db == 'given' else ''}): {steps.format(db)}", names)
    server.tool(names["move"])
    with Client(server) as client:
        names["cancel"] = server.submit("tools/call", {"name": "move"}).cancel
        client.list_tools()
    # A function that leaves committing to others may share its transaction with them.
    assert shared.execute("SELECT * FROM t").fetchall() == ([(1,)] if commit == "pass" else [])
    shared.close()


def test_it_waits_for_a_file_only_so_long_and_names_it(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(executor, "SECONDS_UNTIL_NOTICE", 0)
    monkeypatch.setattr(executor, "SECONDS_TO_FINISH", 1)
    path = tmp_path / "data"
    run_cancelled(server, lambda cancel: write_text(path, lambda: (cancel(), time.sleep(200))))
    assert path.read_text() == "" and f"waits for {str(path)!r}" in caplog.text


def test_the_interrupt_waits_for_an_import(server, tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("import time; time.sleep(0.3); is_whole = True")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(executor, "SECONDS_TO_RETURN", 0.2)

    def function(cancel):
        cancel()
        __import__("slow_to_import")
        time.sleep(200)

    run_cancelled(server, function)
    assert sys.modules.pop("slow_to_import").is_whole


def test_the_interrupt_spares_a_shared_opening_and_any_clean_up(server):
    events, futures = [], []

    def shared():
        futures[0].cancel()
        outlast_the_interrupt()
        events.append("opened")

    def own():
        try:
            yield
        finally:
            outlast_the_interrupt()
            events.append("closed")

    @server.tool
    def use(a: Annotated[None, Depends(own)], b: Annotated[None, Depends(shared, shared=True)]):
        events.append("ran")

    with Client(server) as client:
        futures.append(server.submit("tools/call", {"name": "use"}))
        client.call("use")
    assert events == ["opened", "closed", "ran", "closed"]


def test_an_async_opening_outlasts_the_call_that_began_it(server):
    began, may_open, openings = threading.Event(), threading.Event(), []

    async def pool():
        openings.append(began.set())
        await asyncio.to_thread(may_open.wait)
        yield "open"

    @server.tool
    async def use(value: Annotated[str, Depends(pool, shared=True)]) -> str:
        return value

    with Client(server) as client:
        future = server.submit("tools/call", {"name": "use"})
        assert began.wait(20) and future.cancel()
        may_open.set()
        assert client.call("use").text == "open"
    assert len(openings) == 1


def test_what_an_async_provider_sets_reaches_a_sync_function(server):
    tenant, user = contextvars.ContextVar("tenant"), contextvars.ContextVar("user")

    async def held():
        token = tenant.set("north")
        yield
        tenant.reset(token)

    async def returned():
        user.set("clerk")

    @server.tool
    def both(a: Annotated[None, Depends(held)], b: Annotated[None, Depends(returned)]) -> str:
        return f"{tenant.get()} {user.get()}"

    server.tool(lambda: tenant.get("nobody"), name="next")
    with Client(server) as client:
        assert [client.call(name).text for name in ("both", "next")] == ["north clerk", "nobody"]


def test_cancelling_a_function_stops_the_request_that_it_waits_for(server):
    events, futures = [], []

    @server.tool
    def inner():
        try:
            futures[0].cancel()
            time.sleep(200)
        finally:
            events.append("inner")

    @server.tool
    def outer():
        try:
            server.submit("tools/call", {"name": "inner"}).result()
            events.append("went on")
        finally:
            events.append("outer")

    with Client(server) as client:
        futures.append(server.submit("tools/call", {"name": "outer"}))
        client.list_tools()
    assert events == ["inner", "outer"]


@posix_only("Windows cannot send one thread a signal")
def test_ctrl_c_in_a_test_ends_the_test(server, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a mounted app keeps its own
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    server.tool(lambda: signal.raise_signal(signal.SIGINT), name="stop")
    with Client(server) as client, pytest.raises(KeyboardInterrupt):
        client.call("stop")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_timeout_says_whether_the_function_may_have_acted(gates, transport):
    source = """
        @server.tool(timeout=0.05)
        def brief(key: str) -> None:
            note(f"{key} began")
            time.sleep(200)
    """
    with hosted(gates, transport, HURRIED, source) as host:
        said = eventually(
            lambda: (text := host.text("brief", key="a"), gates.has("a began"))[1] and text
        )
        assert "may have acted" in said
        held = host.begin("hold_in_turn", key="b")
        gates.noted("b began")
        assert "never started" in host.text("brief", key="c")
        gates.open()
        assert held() == "b" and host.text("echo", message="x") == "x"
        assert not gates.has("c began")


def test_a_call_that_is_cancelled_while_it_waits_never_starts(gates):
    with gates.stdio() as peer:
        [held] = gates.hold(peer, "a", "hold_in_turn")
        cancel(peer, begin_call(peer, "hold_in_turn", key="b"))
        peer.request("ping")
        gates.open()
        assert [reply["id"] for reply in peer.finish()] == [held]
        assert not gates.has("b began")


def is_running(gates):
    try:
        os.kill(int((gates.folder / "pid").read_text()), 0)
    except ProcessLookupError:
        return False
    return True


@posix_only("Windows cannot interrupt a wait for a child")
@pytest.mark.parametrize(
    ("tool", "arguments"), [("build", {}), ("build_async", {}), ("build_async", {"gathered": True})]
)
def test_a_cancellation_ends_a_child_process(gates, tool, arguments):
    with gates.stdio(HURRIED, CHILD) as peer:
        id = begin_call(peer, tool, **arguments)
        gates.noted("child began")
        cancel(peer, id)
        eventually(lambda: not is_running(gates))


@posix_only("Windows cannot interrupt a wait for a child")
@pytest.mark.parametrize("end", ["input", "signal"])
def test_a_child_process_does_not_outlive_the_server(gates, end):
    with gates.stdio(
        CHILD, "from mcpkit._stdio import transport; transport.PATIENCE = 0.1"
    ) as peer:
        id = begin_call(peer, "build")
        gates.noted("child began")
        peer.process.stdin.close() if end == "input" else peer.process.terminate()
        peer.process.wait(20)
        assert peer.reply(id)["error"]["code"] == -32603 and not is_running(gates)


@pytest.mark.slow
def test_behind_a_function_that_will_not_stop_calls_fail_and_health_is_503(gates):
    source = """
        executor.SECONDS_TO_FINISH = 0.1

        @server.tool(timeout=0.5)
        def stubborn() -> None:
            while not is_open("gate"):
                try:
                    note("began")
                    wait_at("gate")
                except KeyboardInterrupt:
                    continue
    """
    with hosted(gates, "http", HURRIED, source) as host:

        def health():
            return Caller(host.served.url).http("GET", path="/health").status

        host.begin("stubborn")
        gates.noted("began")
        for _ in range(2):  # one that was waiting, and one that comes later
            assert "stubborn was cancelled" in host.text("echo", message="x")
        assert health() == 503 and host.text("echo_async", message="x") == "x"
        gates.open()
        eventually(lambda: health() == 200)
        assert host.text("echo", message="x") == "x"


def test_the_next_call_is_not_interrupted(gates):
    source = """
        @server.tool
        def nap(key: str, ctx: Context) -> str:
            note(f"{key} began")
            for _ in range(12):
                time.sleep(0.005)
            return key
    """
    with gates.stdio(HURRIED, source) as peer:
        for n in range(8):
            id, after = (begin_call(peer, "nap", key=f"{key}{n}") for key in "ab")
            gates.noted(f"a{n} began")
            cancel(peer, id)
            assert text_of(peer.reply(after)) == f"b{n}"
