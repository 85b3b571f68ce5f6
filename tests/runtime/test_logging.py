"""What mcpkit has to say goes to the logger `mcpkit`, or with no handler to stderr."""

import logging
import re
import threading
from contextlib import suppress
from contextvars import ContextVar

import pytest

from mcpkit import ProtocolError, Server, ToolError
from mcpkit.testing import Client
from tests.components.support import as_async
from tests.http.support import eventually
from tests.runtime.support import TRANSPORTS, hosted
from tests.stdio.gates import Gates

pytestmark = pytest.mark.slow

REQUEST_ID = ContextVar("request_id", default=None)
TASK_ID = "0123456789abcdef0123456789abcdef"
REQUESTS = {
    "tool": ("tools/call", {"name": "broken"}),
    "resource": ("resources/read", {"uri": "memo://broken"}),
    "prompt": ("prompts/get", {"name": "broken"}),
    "method": ("plugin/broken", {}),
}
styles = pytest.mark.parametrize("style", [lambda f: f, as_async], ids=["sync", "async"])


@pytest.fixture
def records():
    """What reaches a handler on `mcpkit`, each with the request id that a filter saw."""
    kept, handler = [], logging.Handler()
    handler.emit = kept.append
    handler.addFilter(lambda record: setattr(record, "request_id", REQUEST_ID.get()) or True)
    logging.getLogger("mcpkit").addHandler(handler)
    yield kept
    logging.getLogger("mcpkit").removeHandler(handler)


def record_of(error, records):
    [record] = eventually(lambda: [r for r in records if r.exc_info and r.exc_info[1] is error])
    assert (record.name, record.levelno) == ("mcpkit", logging.ERROR)
    assert record.exc_info[0] is type(error) and record.exc_info[2] is not None
    assert "Traceback" not in record.getMessage()
    return record


def raising(error):
    def broken():
        raise error

    return broken


@styles
@pytest.mark.parametrize("kind", REQUESTS)
def test_an_exception_is_logged_with_exc_info(records, kind, style):
    server, error = Server("test"), LookupError("100% missing: %s")
    add = {
        "tool": server.tool,
        "resource": server.resource("memo://broken"),
        "prompt": server.prompt,
        "method": server.method("plugin/broken"),
    }
    add[kind](style(raising(error)))
    with Client(server) as client, suppress(ProtocolError):
        client.request(*REQUESTS[kind])
    assert record_of(error, records).getMessage().endswith(" failed")


def test_an_exception_in_middleware_is_logged(records):
    server, error = Server("test"), LookupError("in middleware")

    @server.middleware
    async def broken(request, call_next):
        raise error

    with Client(server) as client, pytest.raises(ProtocolError):
        client.list_tools()
    record_of(error, records)


def test_a_lifespan_that_fails_to_close_is_logged(records):
    server, error = Server("test"), LookupError("in clean-up")

    @server.lifespan
    def pool():
        yield
        raise error

    with Client(server):
        pass
    record_of(error, records)


def test_a_tool_error_is_not_logged(records):
    server, error = Server("test"), LookupError("a fault")
    server.tool(raising(ToolError("meant for the model")), name="on_purpose")
    server.tool(raising(error))
    with Client(server) as client:
        client.call("on_purpose", expect_error=True)
        client.call("broken", expect_error=True)
    assert record_of(error, records).getMessage() == "tool broken failed"
    assert not any("on_purpose" in record.getMessage() for record in records)


@styles
def test_a_filter_sees_the_context_variables_that_middleware_set(records, style):
    server, error = Server("test"), LookupError("a fault")
    server.tool(style(raising(error)))

    @server.middleware
    async def identify(request, call_next):
        token = REQUEST_ID.set("request 7")
        try:
            return await call_next(request)
        finally:
            REQUEST_ID.reset(token)

    with Client(server) as client:
        client.call("broken", expect_error=True)
    assert record_of(error, records).request_id == "request 7"


def test_a_task_store_that_is_down_is_logged(records, tmp_path):
    def complaints():
        return [r for r in records if "task store is unavailable" in r.getMessage()]

    (tmp_path / "folder").write_text("a file is in the way")
    server = Server("test")
    server.use("tasks", store=str(tmp_path / "folder" / "tasks.sqlite3"), workers=0)
    can_take_tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    meta = {"io.modelcontextprotocol/clientCapabilities": can_take_tasks}
    with Client(server) as client:
        eventually(complaints)  # the sweeper's
        with pytest.raises(ProtocolError, match="unavailable"):
            client.request("tasks/get", {"taskId": TASK_ID, "_meta": meta})
        eventually(lambda: len(complaints()) >= 2)
    assert all(record.levelno >= logging.WARNING for record in complaints())


def stderr_after_a_failure(gates, transport, setup):
    """All that a server wrote, from its start to its end, but for its URL."""
    with hosted(gates, transport, setup) as host:
        host.text("fail")
        if transport == "stdio":
            host.served.finish()
            return host.served.stderr
        host.served.stop()
        return re.sub(r".*serving http.*\n", "", host.served.log)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("setup", ["", "import logging"], ids=["plain", "imported"])
def test_with_no_handler_stderr_has_the_message_and_the_users_frames(gates, transport, setup):
    assert re.fullmatch(
        r"mcpkit: tool fail failed\n"
        r"Traceback \(most recent call last\):\n"
        r'  File ".*gated.py", line \d+, in fail\n'
        r"    raise LookupError.*\n(?: +[~^]+\n)?"
        r"LookupError: no such row\n",
        stderr_after_a_failure(gates, transport, setup),
    )


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("logger", ["", "mcpkit"], ids=["root", "mcpkit"])
def test_with_a_handler_nothing_is_written_twice(gates, transport, logger):
    setup = f"""
        import logging

        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("[%(name)s %(levelname)s] %(message)s"))
        logging.getLogger({logger!r}).addHandler(handler)
    """
    stderr = stderr_after_a_failure(gates, transport, setup)
    assert stderr.startswith("[mcpkit ERROR] tool fail failed\nTraceback")
    assert stderr.count("tool fail failed") == stderr.count("LookupError: no such row") == 1


def test_the_application_can_silence_it(gates):
    setup = (
        "import logging; logging.basicConfig(); logging.getLogger('mcpkit').setLevel('CRITICAL')"
    )
    assert stderr_after_a_failure(gates, "stdio", setup) == ""


@pytest.mark.parametrize("body", ["wait_at('never')", "1 / 0"], ids=["blocks", "raises"])
def test_a_faulty_handler_costs_no_reply(gates, body):
    setup = f"""
        import logging

        class Faulty(logging.Handler):
            def emit(self, record):
                note("emitting")
                {body}

        logging.getLogger().addHandler(Faulty())
    """
    with gates.stdio(setup) as peer:
        for tool in ("fail", "fail_async", "fail"):
            assert "no such row" in peer.text(tool)
            gates.noted("emitting")
        assert peer.finish() == []
        assert peer.process.returncode == 0


@pytest.mark.parametrize("level", ["WARNING", "INFO"])
def test_the_url_reaches_stderr_once_after_basic_config(gates, level):
    with gates.http(f"import logging; logging.basicConfig(level={level!r})") as served:
        served.stop()
        assert served.log.count(f"serving {served.url}") == 1


def test_logging_is_not_imported_before_the_first_message(gates):
    source = """
        import sys

        @server.tool(timeout=60)
        def is_imported() -> bool:
            return "logging" in sys.modules
    """
    with gates.stdio(source) as peer:
        peer.greet()
        assert peer.text("is_imported") == "false"
        peer.call("fail")
        eventually(lambda: "mcpkit: tool fail failed" in peer.stderr)


def test_a_burst_keeps_exc_info(records):
    server, everyone = Server("test"), threading.Barrier(60)

    @server.tool(parallel=True)
    def broken():
        everyone.wait()
        raise LookupError

    with Client(server):
        futures = [server.submit("tools/call", {"name": "broken"}) for _ in range(60)]
        assert all(future.result()["isError"] for future in futures)
    assert [bool(record.exc_info) for record in records] == [True] * 60


@pytest.mark.parametrize(
    "setup",
    [
        "logging.basicConfig(); logging.root.handlers[0].addFilter(lambda record: 1 / 0)",
        "logging.getLogger('mcpkit'); logging.config.dictConfig({'version': 1})",
    ],
    ids=["a filter that raises", "disabled in passing"],
)
def test_a_traceback_that_logging_would_lose_goes_to_stderr(tmp_path, setup):
    with Gates(tmp_path).stdio(f"import logging.config; {setup}") as peer:
        peer.call("fail")
        peer.finish()
        assert "LookupError: no such row" in peer.stderr


def test_a_slow_handler_does_not_cut_short_what_follows_run(tmp_path):
    source = """
        import logging, threading

        released, handler = threading.Event(), logging.Handler()
        handler.emit = lambda record: released.wait()
        logging.getLogger("mcpkit").addHandler(handler)
    """
    run = "server.run(); released.set(); time.sleep(3.5); note('went on'); raise SystemExit(7)"
    gates = Gates(tmp_path)
    with gates.stdio(source, run=run) as peer:
        peer.call("fail")
        peer.finish()
        assert gates.has("went on") and peer.process.returncode == 7
