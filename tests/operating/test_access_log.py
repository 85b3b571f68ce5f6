"""`--access-log`: a line for each request, with nothing secret in it and nothing forged."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.http.support import Caller, Process, eventually
from tests.operating.support import SHOP, VERIFY, access_lines
from tests.wire import STATELESS, Peer, write_module

pytestmark = pytest.mark.slow

FORGED = "mcpkit.access: method=tools/call target=refund subject=boss outcome=ok duration_ms=1.0"
AWKWARD = [f"x{gap}{FORGED}{gap}" for gap in ("\n", "\r", "\u2028", "\x85", "\x1b[2K")]
AWKWARD += ["x subject=boss", 'x" subject="boss', "x\\", "\ud800"]


@pytest.fixture(scope="module")
def served():
    with Process("--access-log", "--verify", VERIFY, "--scope", "shop", target=SHOP) as process:
        yield process


def line_of(served, send):
    before = len(access_lines(served.log))
    send()
    (line,) = eventually(lambda: access_lines(served.log)[before:])
    return line


def test_each_request_has_its_line(era):
    rows = [
        ("tools/list", {}, "-", "ok"),
        ("tools/call", {"name": "wait", "arguments": {"seconds": 0}}, "wait", "ok"),
        ("tools/call", {"name": "wait", "arguments": {"seconds": "hush"}}, "wait", "tool_error"),
        ("tools/call", {"name": "fail"}, "fail", "tool_error"),
        ("tools/call", {"name": "absent"}, "absent", "error:-32602"),
        ("tools/call", {"name": "order"}, "order", "error:-32602"),
        ("tools/call", {"name": {"key": "hush"}}, "-", "error:-32602"),
        ("resources/read", {"uri": "item://hush"}, "item://{key}", "ok"),
        ("prompts/get", {"name": "greet", "_meta": {"note": "hush"}}, "greet", "ok"),
        ("no/such", {}, "-", "error:-32601"),
    ]
    with Peer(SHOP, "--access-log", "--exclude", "order") as peer:
        peer.greet(era)
        for method, params, _, _ in rows:
            peer.request(method, params)
        peer.finish()
    expected = [(method, target, "-", outcome) for method, _, target, outcome in rows]
    assert access_lines(peer.stderr)[1:] == expected
    assert "hush" not in peer.stderr


def test_what_is_unreadable_or_cancelled_has_a_line():
    with Peer(SHOP, "--access-log", "--log-level", "error") as peer:
        peer.write(b'{"hush\n')
        peer.send(id=1, method="tools/call", params=["hush"])
        id = peer.begin("tools/call", {"name": "wait", "arguments": {"seconds": 60}})
        peer.send(method="notifications/cancelled", params={"requestId": id})
        peer.finish()
    assert access_lines(peer.stderr) == [
        ("-", "-", "-", "error:-32700"),
        ("tools/call", "-", "-", "error:-32602"),
        ("tools/call", "wait", "-", "cancelled"),
    ]


def test_the_applications_own_logging_gets_the_fields(tmp_path):
    source = """
        import json, logging, time
        from mcpkit import tool

        class AsJson(logging.Formatter):
            def format(self, record):
                fields = ("name", "method", "target", "subject", "outcome", "duration_ms")
                return json.dumps([getattr(record, field) for field in fields])

        logging.basicConfig()
        logging.root.handlers[0].setFormatter(AsJson())

        @tool
        def nap() -> None:
            time.sleep(0.05)
    """
    with Peer(write_module(tmp_path, source), "--access-log") as peer:
        peer.call("nap")
        peer.finish()
    *fields, duration = json.loads(peer.stderr)
    assert fields == ["mcpkit.access", "tools/call", "nap", None, "ok"] and duration >= 49


@pytest.mark.parametrize(
    ("token", "tool", "headers", "line"),
    [
        ("pass-ann+shop", "search", {}, ("tools/call", "search", "ann", "ok")),
        ("pass-ann+shop", "refund", {}, ("tools/call", "refund", "ann", "403")),
        ("pass-ann", "search", {}, ("POST", "/mcp", "ann", "403")),
        ("hush", "search", {}, ("POST", "/mcp", "-", "401")),
        (None, "search", {}, ("POST", "/mcp", "-", "401")),
        ("pass-ann+shop", "search", {"origin": "https://a.example"}, ("POST", "/mcp", "-", "403")),
        (
            "pass-ann+shop",
            "search",
            {"mcp-name": "order"},
            ("tools/call", "search", "ann", "error:-32020"),
        ),
        ("pass-a~b+shop", "search", {}, ("tools/call", "search", "a\nb", "ok")),
    ],
)
def test_over_http_it_has_the_subject_and_the_refusals(served, token, tool, headers, line):
    caller = Caller(served.url, STATELESS, token=token)
    assert line_of(served, lambda: caller.request("tools/call", {"name": tool}, headers)) == line
    assert "pass-" not in served.log and "hush" not in served.log


@pytest.mark.parametrize(
    ("verb", "path", "body", "line"),
    [
        ("POST", "/mcp?access_token=hush", '{"hush', ("POST", "/mcp", "ann", "400")),
        ("GET", "/mcp", None, ("GET", "/mcp", "ann", "405")),
        ("GET", "/a%0Ab%20c", None, ("GET", "/a\nb c", "-", "404")),
    ],
)
def test_what_never_becomes_a_request_has_a_line(served, verb, path, body, line):
    caller = Caller(served.url, token="pass-ann+shop")
    assert line_of(served, lambda: caller.http(verb, body, path=path)) == line
    assert "hush" not in served.log


def test_no_name_can_forge_a_line_or_a_field():
    with Peer(SHOP, "--access-log") as peer:
        for name in AWKWARD:
            peer.request("tools/call", {"name": name})
            peer.request(name)
        peer.request("x" * 100_000)
        peer.finish()
    *lines, long = access_lines(peer.stderr)
    assert lines[::2] == [("tools/call", name, "-", "error:-32602") for name in AWKWARD]
    assert lines[1::2] == [(name, "-", "-", "error:-32601") for name in AWKWARD]
    assert len(long[0]) < 1000 and len(peer.stderr.splitlines()) == len(lines) + 1


def test_no_name_can_forge_a_line_by_way_of_another_message(tmp_path):
    source = """
        from mcpkit import Server
        server = Server("s")
        server.tool(lambda: 1, name="a")

        @server.middleware
        async def tenant(request, call_next):
            request.state["tenant"] = request.headers["x-tenant"]
            return await call_next(request)
    """
    with Peer(write_module(tmp_path, source), "--access-log") as peer:
        peer.request(AWKWARD[0])
        peer.finish()
    assert access_lines(peer.stderr) == [(AWKWARD[0], "-", "-", "error:-32603")]


@pytest.mark.parametrize("tool", ["search", "absent"])
def test_no_line_is_lost_in_a_burst_on_stdio(tool):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": tool}}
    with Peer(SHOP, "--access-log") as peer:
        peer.write("".join(json.dumps({**call, "id": n}) + "\n" for n in range(5000)).encode())
        assert len(peer.finish(60)) == 5000
    assert len(access_lines(peer.stderr)) == 5000, peer.stderr[-300:]


def test_no_line_is_lost_in_a_burst_over_http_nor_at_the_stop():
    with Process("--access-log", target=SHOP) as process:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: Caller(process.url).call("search").result(), range(400)))
        process.stop()
        assert access_lines(process.log) == [("tools/call", "search", "-", "ok")] * 400


def test_no_line_is_lost_at_the_stop_when_the_handler_is_slow(tmp_path):
    source = """
        import logging, time
        from mcpkit import Server

        class Slow(logging.StreamHandler):
            def emit(self, record):
                time.sleep(0.02)
                super().emit(record)

        logging.basicConfig(format="%(name)s: %(message)s", handlers=[Slow()])
        server = Server("s")
        server.tool(lambda: 1, name="one")
    """
    with Process("--access-log", target=write_module(tmp_path, source)) as process:
        for _ in range(100):
            Caller(process.url).call("one").result()
        process.stop()
        assert len(access_lines(process.log)) == 100
