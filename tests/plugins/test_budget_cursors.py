"""The plugin `budget`: who may read the rest, for how long, and in how much memory."""

import gc
import json
import tracemalloc
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from mcpkit import Server
from mcpkit.auth import Principal
from mcpkit.plugins import budget
from mcpkit.plugins.budget import _sizes, _store
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.plugins.deployment import CAPABILITIES
from tests.plugins.reading import (
    GONE,
    NEXT,
    budgeted,
    call,
    cursor_of,
    follow,
    note_of,
    read_all,
    text_of,
    value_of,
)
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, Peer, stateless_meta, write_module

pytestmark = pytest.mark.slow

ADA, BOB = Principal("ada", ["read"]), Principal("bob", ["read"])
SERVED = """
    from mcpkit import Server
    from mcpkit.plugins import budget

    server = Server("large")
    server.use(budget)
    server.tool(lambda: "a" * 30_000, name="text", read_only=True)
"""


def text(length: int = 30_000) -> str:
    return "a" * length


def serving_text(scopes=(), **options):
    server = budgeted(**options)
    server.tool(text, scopes=scopes)
    return server


def leave(client, length=30_000):
    return cursor_of(call(client, "text", length=length))


def can_read(client, cursor):
    result = call(client, "read_more", cursor=cursor)
    assert note_of(result).startswith(GONE) == bool(result.get("isError"))
    return not result.get("isError")


def test_a_cursor_can_be_read_again():
    with Client(serving_text()) as client:
        parts = read_all(client, "text")
        assert call(client, "read_more", cursor=cursor_of(parts[0])) == parts[1]
        assert call(client, "read_more", cursor=cursor_of(parts[-2])) == parts[-1]


@pytest.mark.parametrize(
    "ending", ["", "-", "-0", "-1", "-5", "--1", "-x", "0-2", "-" + "9" * 5000]
)
def test_a_wrong_cursor_is_told_plainly(ending):
    with Client(serving_text()) as client:
        key = leave(client).removesuffix("-2")
        assert can_read(client, f"{key}-4") and not can_read(client, key + ending)


def test_only_the_caller_may_read():
    server = serving_text()
    with Client(server, principal=ADA) as ada, Client(server) as local:
        cursor = leave(ada)
        with Client(server, principal=BOB) as bob:
            assert not can_read(bob, cursor) and not can_read(bob, leave(local))
        assert not can_read(local, cursor) and can_read(ada, cursor)


def test_a_token_without_the_tools_scope_may_not_read():
    server = serving_text(scopes="read")
    with Client(server, principal=ADA) as ada, Client(server, principal=Principal("ada")) as weaker:
        cursor = leave(ada)
        assert not can_read(weaker, cursor) and can_read(ada, cursor)


def test_the_rest_is_hidden_with_its_tool():
    server, hidden = Server("paged", page_size=1), set()
    server.tool(lambda: None, name="first")
    server.use(budget)
    server.tool(text)
    server.filter(lambda component, request: (request.principal, component.name) not in hidden)
    with Client(server, principal=ADA) as ada:
        cursor = leave(ada)
        assert can_read(ada, cursor)
        hidden.add((ADA, "text"))
        assert not can_read(ada, cursor)


def test_anonymous_callers_over_http_get_unrelated_cursors_and_their_own_share():
    app = serving_text(memory=200_000).asgi()

    def caller(http):
        def ask(name, **arguments):
            params = {"name": name, "arguments": arguments, "_meta": stateless_meta()}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            headers = {"mcp-protocol-version": STATELESS, "mcp-method": "tools/call"}
            reply = http.post("/mcp", json=message, headers={**headers, "mcp-name": name})
            return reply.json()["result"]

        return ask

    async def from_address(scope, receive, send):
        await app({**scope, "client": (address, 1)}, receive, send)

    address = "127.0.0.1"
    with TestClient(from_address, "http://localhost") as http:
        first = caller(http)("text")
        address = "127.0.0.2"
        keys = {cursor_of(caller(http)("text")).removesuffix("-2") for _ in range(20)}
        assert len(keys) == 20 and {len(bytes.fromhex(key)) for key in keys} == {16}
        assert text_of(follow(first, caller(http))) == text()


def test_a_restart_or_another_replica_is_told_plainly():
    server = serving_text()
    with Client(server) as client, Client(serving_text()) as replica:
        cursor = leave(client)
        assert not can_read(replica, cursor)
    with Client(server) as restarted:
        assert not can_read(restarted, cursor)


def test_a_result_expires_after_its_last_use(monkeypatch):
    now = 0
    monkeypatch.setattr(_store, "time", SimpleNamespace(monotonic=lambda: now))
    with Client(serving_text(ttl=60)) as client:
        used, abandoned = leave(client), leave(client)
        now = 59
        assert can_read(client, used)
        now = 61
        assert can_read(client, used) and not can_read(client, abandoned)
        now = 121
        assert not can_read(client, used)


def test_one_caller_evicts_only_its_own():
    server = serving_text(memory=200_000)
    with Client(server, principal=ADA) as ada, Client(server, principal=BOB) as bob:
        kept = [leave(ada) for _ in range(3)]
        flood = [leave(bob) for _ in range(20)] + [leave(bob, 1_000_000)]
        assert all(can_read(ada, cursor) for cursor in kept)
        assert not can_read(bob, flood[0]) and can_read(bob, flood[-1])


def test_when_memory_is_full_the_largest_holder_loses():
    server = serving_text(memory=200_000)
    with Client(server, principal=ADA) as ada:
        cursor = leave(ada, 12_000)
        for number in range(10):
            with Client(server, principal=Principal(str(number))) as other:
                assert can_read(other, leave(other, 80_000))
        assert can_read(ada, cursor)


def test_a_result_that_is_too_large_to_keep_says_so_first_and_last():
    with Client(serving_text(memory=200_000)) as client:
        first = call(client, "text", length=1_000_000)
        parts = follow(first, lambda name, cursor: call(client, name, cursor=cursor))
    assert "too large to keep" in note_of(first) and 90_000 < len(text_of(parts)) < 110_000
    assert note_of(parts[-1]).startswith("INCOMPLETE") and "cannot be read" in note_of(parts[-1])


@pytest.mark.parametrize("flags", [["--read-only"], ["--only", "text,read_more"]])
def test_flags_that_leave_read_more(tmp_path, flags):
    with Peer(write_module(tmp_path, SERVED), *flags) as peer:
        peer.greet()
        assert text_of(follow(peer.call("text"), peer.call)) == text()


@pytest.mark.parametrize("flags", [["--only", "text"], ["--exclude", "read_more"]])
def test_without_read_more_the_model_and_the_operator_are_told(tmp_path, flags):
    with Peer(write_module(tmp_path, SERVED), *flags) as peer:
        peer.greet()
        for note in (note_of(peer.call("text")), note_of(peer.call("text"))):
            assert note.startswith("INCOMPLETE") and "The rest cannot be read" in note
            assert "of 30,000 characters" in note and not NEXT.search(note)
        peer.finish()
        assert peer.stderr.count("a caller cannot see read_more") == 1


def test_it_covers_the_tools_of_an_included_server():
    inner, outer = Server("inner"), budgeted()
    inner.tool(text)
    outer.include(inner, prefix="db")
    with Client(outer) as client:
        assert text_of(read_all(client, "db_text")) == text()


def finished_task(client, length):
    """Run `job` to its end, and give a function that fetches its result."""
    meta = {"_meta": stateless_meta(CAPABILITIES)}
    made = client.request("tools/call", {"name": "job", "arguments": {"length": length}, **meta})

    def fetch():
        return client.request("tasks/get", {"taskId": made["taskId"], **meta}).get("result")

    eventually(fetch)
    return fetch


@pytest.mark.parametrize("differs_each_time", [False, True])
def test_a_task_that_is_fetched_again_is_kept_once(differs_each_time):
    server, stamps = serving_text(memory=400_000), iter(range(10**6))
    server.use("tasks")
    server.tool(task(lambda length: text(length)), name="job")

    @server.middleware(methods=["tools/call"])
    async def stamp(request, call_next):
        result = await call_next(request)
        if request.is_review and differs_each_time:
            result["content"][0]["text"] += str(next(stamps))
        return result

    with Client(server) as client:
        unread, fetch = leave(client), finished_task(client, 50_000)
        twin = cursor_of(finished_task(client, 50_000)())
        cursors = [cursor_of(fetch()) for _ in range(5)]
        assert all(can_read(client, cursor) for cursor in (unread, twin, cursors[-1]))
        assert can_read(client, cursors[0]) != differs_each_time


@pytest.mark.parametrize("prefix", ["", "db_"])
def test_no_result_and_no_part_walks_the_components(monkeypatch, prefix):
    server = serving_text()
    if prefix:
        inner, server = server, Server("outer")
        server.include(inner, prefix=prefix)
    with Client(server) as client:
        call(client, f"{prefix}text")
        monkeypatch.delattr(Server, "components")
        assert text_of(read_all(client, f"{prefix}text")) == text()


def bytes_left_by(step, times):
    tracemalloc.start()
    try:
        for number in range(times):
            step(number)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("callers", [1, 3000])
def test_memory_stays_within_its_bound_over_10_000_abandoned_cursors(callers):
    """The store alone, as that many calls take a minute while memory is traced."""
    memory = 2_000_000
    store = _store.Store(memory, ttl=900)

    def abandon(number):
        subject = f"user {number % callers}"
        parts = [bytes(300 + number % 1000) for _ in range(1 + number % 5)]
        kept = _store.Kept(parts, subject, ("subject", subject), "text", frozenset([subject]))
        store.put(f"{number:032}", kept)

    assert memory / 4 < bytes_left_by(abandon, 10_000) < (memory if callers > 1 else memory / 2)


def test_calls_leave_nothing_but_what_the_store_counts():
    memory = 300_000
    server = serving_text(chars=2000, memory=memory)
    callers = (Principal(str(number)) for number in range(501))

    @server.middleware(methods=["tools/call"])
    async def as_many_callers(request, call_next):
        request.principal = next(callers)
        return await call_next(request)

    with Client(server) as client:
        leave(client, 2100)
        assert memory / 4 < bytes_left_by(lambda _: leave(client, 2100), 500) < memory


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: rows,
        lambda rows: {"a": [{"b": rows}, rows]},
        lambda rows: {str(row["id"]): row for row in rows},
        lambda rows: "\n".join(map(json.dumps, rows)),
    ],
    ids=["list", "nested", "mapping", "text"],
)
def test_work_grows_in_line_with_size(monkeypatch, shape):
    """In place of the time, this counts the characters that are encoded for measuring."""
    encoded, encode = [], _sizes.encode

    def counting(value):
        encoded.append(len(text := encode(value)))
        return text

    def work_for(count):
        server = budgeted()
        server.tool(lambda: shape([{"id": 10**6 + n} for n in range(count)]), name="rows")
        encoded.clear()
        with Client(server) as client:
            call(client, "rows")
        return sum(encoded)

    monkeypatch.setattr(_sizes, "encode", counting)
    assert 0 < work_for(50_000) < 11 * work_for(5000)


def test_500_000_rows_add_up_with_the_default_options():
    server, rows = budgeted(), [{"id": number} for number in range(500_000)]
    server.tool(lambda: {"rows": rows}, name="rows", output_schema={"type": "object"})
    with Client(server) as client:
        assert value_of(read_all(client, "rows")) == {"rows": rows}
