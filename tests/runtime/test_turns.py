"""Plain functions run one at a time, in order, on the main thread."""

import asyncio
import json
import sqlite3
import sys
import threading
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import pytest

from mcpkit import DefinitionError, Depends, Server
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.http.support import Caller, Process, eventually, free_port, is_listening
from tests.plugins.test_task_access import Caller as TaskCaller
from tests.runtime.support import TRANSPORTS, call_app, hosted, started
from tests.stdio.gates import Gates
from tests.stdio.support import call_line, text_of
from tests.wire import Peer, write_module

transports = pytest.mark.parametrize("transport", TRANSPORTS)
SOURCE = """
    import sqlite3, threading
    from typing import Annotated
    from mcpkit import Depends

    made_at_import, items = sqlite3.connect(":memory:"), []

    def on_main(*_):
        assert threading.current_thread() is threading.main_thread()
        return str(made_at_import.execute("SELECT 42").fetchone()[0])

    @server.lifespan
    def lifespan():
        yield on_main()
        note(f"lifespan closed {on_main()}")

    def shared():
        yield on_main()
        note(f"shared closed {on_main()}")

    Shared = Annotated[str, Depends(shared, shared=True)]

    @server.tool
    async def opens_shared(value: Shared) -> str:
        return value

    @server.tool
    @server.resource("x://{text}")
    @server.prompt(complete={"text": lambda typed: [on_main()]})
    def use(text: str, own: Annotated[str, Depends(on_main)], value: Shared) -> str:
        return on_main()

    @server.tool
    def add(item: int) -> list[int]:
        before = items[:]
        time.sleep(0.002)
        items[:] = [*before, item]
        return items
"""


def request(host, method, **params):
    if isinstance(host.served, Peer):
        return host.served.request(method, params)["result"]
    return Caller(host.served.url, "2025-11-25").request(method, params).result()


@transports
def test_every_kind_of_function_can_use_what_was_made_at_import(gates, transport):
    with hosted(gates, transport, SOURCE) as host:
        assert host.text("opens_shared") == host.text("use", text="") == "42"
        assert request(host, "resources/read", uri="x://a")["contents"][0]["text"] == "42"
        assert "42" in str(request(host, "prompts/get", name="use", arguments={"text": ""}))
        ref, argument = {"type": "ref/prompt", "name": "use"}, {"name": "text", "value": ""}
        completed = request(host, "completion/complete", ref=ref, argument=argument)
        assert completed["completion"]["values"] == ["42"]
        host.served.finish() if transport == "stdio" else host.served.stop()
    assert gates.has("lifespan closed 42") and gates.has("shared closed 42")


@transports
def test_calls_that_come_together_lose_nothing_and_hold_up_no_other_work(gates, transport):
    with hosted(gates, transport, SOURCE) as host:
        held = host.begin("hold_in_turn", key="a")
        gates.noted("a began")
        waiting = [host.begin("add", item=n) for n in range(20)]
        assert host.ping() == {} and request(host, "tools/list")["tools"]
        assert host.text("echo_async", message="free") == "free"
        if transport == "http":
            assert Caller(host.served.url).http("GET", path="/health").status == 200
        gates.open()
        assert held() == "a"
        longest = max((json.loads(result()) for result in waiting), key=len)
        assert (longest if transport == "stdio" else sorted(longest)) == list(range(20))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--workers", 2], ["--reload"]], ids=["workers", "reload"])
def test_a_worker_process_takes_turns_on_its_main_thread(gates, flags):
    target = gates.script(SOURCE)
    with Process(*flags, target=target, port=free_port(), env=gates.env()) as served:
        eventually(lambda: is_listening(served.port))
        assert Caller(served.url).call("use", text="").text() == "42"


ONLY_ASYNC = """
    import asyncio, sqlite3, threading
    from mcpkit import Server

    server, made_at_import = Server("async"), sqlite3.connect(":memory:")

    @server.lifespan
    def tables():
        made_at_import.execute("CREATE TABLE t AS SELECT 42")
        yield
        made_at_import.close()

    @server.tool
    async def read() -> int:
        server.tool(lambda: threading.current_thread().name, name="added")
        return made_at_import.execute("SELECT * FROM t").fetchone()[0]
"""


def test_a_server_of_async_functions_has_its_loop_on_the_main_thread(tmp_path):
    with Peer(write_module(tmp_path, ONLY_ASYNC)) as peer:
        assert (peer.text("read"), peer.text("added")) == ("42", "mcpkit-turns")
        peer.finish()
        assert (peer.process.returncode, peer.stderr) == (0, "")
    with Process(target=write_module(tmp_path, ONLY_ASYNC)) as served:
        assert Caller(served.url).call("read").text() == "42"


def test_where_a_loop_has_the_main_thread_one_other_takes_all_turns():
    server, threads, inside = Server("test"), [], []

    @server.lifespan
    def database():
        connection = sqlite3.connect(":memory:")
        yield connection
        connection.close()
        threads.append(threading.get_ident())

    def use(db: Annotated[sqlite3.Connection, Depends(database, shared=True)] = None) -> int:
        inside.append(1)
        threads.append(threading.get_ident())
        threading.Event().wait(0.002)
        return inside.pop() + len(inside)

    server.tool(use)
    server.tool(use, name="on_main", main_thread=True)

    async def main():
        async with started(server.asgi()) as app, Client(server) as client:
            calls = [call_app(app, name) for name in ["use", "on_main"] * 5]
            others = asyncio.gather(*(client.call("use") for _ in range(5)))
            assert await asyncio.gather(*calls) == ["1"] * 10
            assert [result.value for result in await others] == [1] * 5

    asyncio.run(main())
    assert len(set(threads)) == 2 and len(threads) == 17
    assert threads.count(threading.get_ident()) == 5


def where():
    return "turn" if threading.current_thread() is threading.main_thread() else "pool"


def test_what_runs_in_parallel():
    server, child, silent = Server("s", parallel=True), Server("c", parallel=False), Server("d")
    for each in (server, child, silent):
        each.tool(where)
    server.tool(where, name="pinned", main_thread=True)
    server.tool(where, name="serial", parallel=False)
    child.tool(where, name="marked", parallel=True)
    server.resource("x://where")(where)
    server.include(child, prefix="c")
    server.include(silent, prefix="d")
    with Client(server) as client:
        places = {tool["name"]: client.call(tool["name"]).text for tool in client.list_tools()}
        assert client.read("x://where") == "pool"
    assert {name for name in places if places[name] == "turn"} == {"pinned", "serial", "c_where"}


def test_the_flag_parallel(gates):
    with Peer(gates.script(), "--parallel", env=gates.env()) as peer:
        gates.hold(peer, "ab", "hold_in_turn")
        assert peer.text("echo_on_main", message="free") == "free"


@pytest.mark.parametrize(
    "options", [{"parallel": "no"}, {"replay": 1}, {"parallel": True, "main_thread": True}]
)
def test_an_option_that_cannot_be_meant_is_refused(options):
    with pytest.raises(DefinitionError):
        Server("test").tool(where, **options)


@pytest.mark.parametrize("mark_first", [False, True])
def test_a_task_runs_beside_the_rest_but_its_before_takes_a_turn(mark_first):
    server, seen = Server("test"), []
    server.use("tasks")
    mark = task(before=lambda ctx: seen.append(where()))

    def job() -> str:
        return where()

    server.tool(mark(job)) if mark_first else mark(server.tool(job))
    with Client(server) as client:
        assert client.call("job").text == "pool"
    with TaskCaller(server) as caller:
        assert caller.settled(caller.start("job"))["result"]["content"][0]["text"] == "pool"
    assert set(seen) == {"turn"}


def test_a_submitted_request_runs_within_the_turn_and_ahead_of_the_queue(gates):
    source = """
        @server.tool
        def outer() -> list[int]:
            wait_at("queued")
            return json.loads(relay("add", {"item": 1}))
    """
    with gates.stdio(SOURCE, source) as peer:
        peer.write(call_line("outer", "outer") + call_line("later", "add", item=2))
        peer.request("ping")
        gates.open("queued")
        assert [text_of(peer.reply(id)) for id in ("outer", "later")] == ["[1]", "[1,2]"]


def test_the_log_names_once_the_function_that_holds_the_turn(tmp_path):
    gates = Gates(tmp_path)
    hurried = "from mcpkit._runtime import executor; executor.SECONDS_UNTIL_NOTICE = 0.05"
    with gates.stdio(hurried) as peer:
        for gate in "ab":
            peer.write(call_line(1, "hold_in_turn", key=gate, gate=gate))
            peer.write(call_line(2, "echo", message="x") + call_line(3, "echo", message="x"))
            eventually(lambda: "parallel=True" in peer.stderr)
            gates.open(gate)
            peer.reply(3)
        peer.finish()
        [line] = peer.stderr.splitlines()
        assert "hold_in_turn holds" in line


@dataclass
class Mail:
    to: list[str] = field(default_factory=list)


class Row(NamedTuple):
    cells: list[int] = []


def test_a_mutable_default_starts_each_call_as_it_was_published():
    server, tags = Server("test"), ["a"]

    @server.tool
    @server.prompt
    def change(
        names: list[str] = tags,
        nested: dict[str, list[int]] = {"k": []},  # noqa: B006
        seen: set[int] = set(),  # noqa: B006
        mail: Mail = Mail(),
        pair: tuple[list[int], int] = ([], 0),
        row: Row | None = None,
    ) -> str:
        lists = [names, nested["k"], mail.to, pair[0], row.cells if row else []]
        for each in lists:
            each.append(1)
        seen.add(len(seen))
        return repr([*lists, seen])

    tags.append("added later")
    with Client(server) as client:
        texts = {client.call("change", row={}).text for _ in range(2)}
        texts |= {client.get("change")[0]["content"]["text"] for _ in range(2)}
    assert texts == {"[['a', 1], [1], [1], [1], [1], {0}]"}


def test_a_call_passes_through_few_files(tmp_path):
    source = """
        import os, sys, threading
        import mcpkit

        files, folder = [], os.path.dirname(mcpkit.__file__)

        def trace(frame, event, _):
            if event == "call" and frame.f_code.co_filename.startswith(folder):
                files.append(frame.f_code.co_filename)

        @mcpkit.tool
        def add(a: int, b: int) -> int:
            return a + b

        @mcpkit.tool
        def take() -> str:
            taken, files[:] = set(files), []
            return str(len(taken))

        threading.setprofile(trace)
        sys.setprofile(trace)
    """
    with Peer(command=[sys.executable, "-m", "mcpkit", write_module(tmp_path, source)]) as peer:
        counts = []
        for _ in range(5):  # the least, as the timer's thread may have been at work as well
            peer.call("take")
            peer.call("add", a=1, b=2)
            counts.append(int(peer.text("take")))
    assert 8 < min(counts) <= 12
