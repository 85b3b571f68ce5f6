"""The plugin `ratelimit`, in memory and on a Redis of the test's own."""

import asyncio
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from fastapi.testclient import TestClient
from redis import Redis, RedisError

from mcpkit import Context, DefinitionError, ProtocolError, Server
from mcpkit.auth import Principal
from mcpkit.plugins import ratelimit
from mcpkit.testing import Client
from tests.http.support import AGREED, SERVED, eventually, free_port
from tests.wire import ERAS, Peer, stateless_meta

pytestmark = pytest.mark.slow

PASSWORD = "swordfish"
REFUSAL = r"Rate limit reached\. Try again in (\d+) seconds?\."
WORK = {
    "tools/call": {"name": "work"},
    "resources/read": {"uri": "memo://today"},
    "prompts/get": {"name": "greet"},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": "greet"},
        "argument": {"name": "who", "value": ""},
    },
}


class RedisServer:
    def __init__(self, folder):
        self.port, self._folder = free_port(), folder
        self.url = f"redis://:{PASSWORD}@localhost:{self.port}/0"
        self.client = Redis.from_url(self.url)
        self.start()

    def start(self):
        where = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self._folder]
        command = ["redis-server", *where, "--save", "", "--requirepass", PASSWORD]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def _answers(self):
        with suppress(RedisError):
            return self.client.ping()

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis(tmp_path, monkeypatch):
    monkeypatch.setattr(ratelimit, "_SECONDS_FOR_REDIS", 30)  # a slow machine is no outage
    server = RedisServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture(params=["memory", pytest.param("redis", marks=pytest.mark.services)])
def store(request):
    return None if request.param == "memory" else request.getfixturevalue("redis").url


def limited(rate, store=None, name="limited"):
    server = Server(name, secret="shared", replay=True)
    server.use("ratelimit", rate=rate, store=store)
    server.tool(lambda: "done", name="work")
    server.resource("memo://today", name="memo")(lambda: "text")

    @server.prompt
    def greet(who: str = "you") -> str:
        return f"Hello, {who}"

    @server.tool
    def ask_twice(ctx: Context) -> str:
        return f"{ctx.elicit('From?')} to {ctx.elicit('To?')}"

    return server


def wait_in(result):
    """0 for a call that was served, or else the seconds that it was told to wait."""
    if not result.get("isError"):
        return 0
    return int(re.fullmatch(REFUSAL, result["content"][0]["text"])[1])


def wait_of(client, tool="work"):
    return wait_in(client.request("tools/call", {"name": tool}))


def served(server, subject=None, tries=5, tool="work"):
    with Client(server, principal=subject and Principal(subject)) as client:
        return [wait_of(client, tool) for _ in range(tries)].count(0)


def served_at(server, addresses):
    """Whether a call from each address in turn is served. No socket is opened."""

    async def call(app, address):
        transport = httpx.ASGITransport(app, client=(address, 1))
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "work"}}
        async with httpx.AsyncClient(transport=transport) as client:
            response = await client.post("http://localhost/mcp", json=message)
        return not wait_in(response.json()["result"])

    async def call_all():
        app, events, replies = (
            server.asgi(allow_unauthenticated=True),
            asyncio.Queue(),
            asyncio.Queue(),
        )
        lifespan = asyncio.create_task(app({"type": "lifespan"}, events.get, replies.put))
        await events.put({"type": "lifespan.startup"})
        await replies.get()
        outcomes = [await call(app, address) for address in addresses]
        await events.put({"type": "lifespan.shutdown"})
        await lifespan
        return outcomes

    return asyncio.run(call_all())


def logged(caplog, count):
    eventually(lambda: len(caplog.messages) >= count)
    assert PASSWORD not in caplog.text
    return caplog.messages


@pytest.mark.parametrize("revision", ERAS)
def test_all_work_shares_one_count_and_the_rest_is_free(store, revision):
    with Client(limited("4/hour", store), protocol=revision) as client:
        for method, params in WORK.items():
            client.list_tools()
            assert not client.request(method, params).get("isError")
        assert 3000 < wait_of(client) <= 3600
        for method in WORK.keys() - {"tools/call"}:
            with pytest.raises(ProtocolError) as refusal:
                client.request(method, WORK[method])
            seconds = int(re.fullmatch(REFUSAL, refusal.value.message)[1])
            assert (refusal.value.code, refusal.value.data) == (429, {"retryAfterSeconds": seconds})
        assert client.list_tools() and client.list_resources() and client.list_prompts()
        assert client.request("ping" if revision == ERAS[0] else "server/discover") is not None


@pytest.mark.parametrize("revision", ERAS)
def test_on_stdio_the_one_client_is_limited(revision):
    with Peer(SERVED, "--plugin", "ratelimit", "--option", "rate=2/hour") as peer:
        peer.greet(revision)
        assert [peer.text("add", a=1, b=2) for _ in range(2)] == ["3", "3"]
        assert wait_in(peer.call("add", a=1, b=2))


def test_whoever_waits_as_told_is_served(store):
    with Client(limited("1/2 seconds", store)) as client:
        wait_of(client)
        time.sleep(0.7)  # what is left is then a time that Redis rounds down
        seconds = eventually(lambda: wait_of(client))
        time.sleep(seconds)
        assert seconds <= 2 and wait_of(client) == 0


def test_of_several_rates_the_longest_wait_is_told(store):
    with Client(limited("1/minute; 1/day", store)) as client:
        assert wait_of(client) == 0 and wait_of(client) > 80_000


def test_what_a_short_window_refuses_does_not_use_up_a_long_one(store):
    with Client(limited("3/day; 1/hour", store)) as client:
        assert wait_of(client) == 0
        assert all(0 < wait_of(client) <= 3600 for _ in range(5))


def test_calls_at_once_get_exactly_the_limit(store):
    async def burst():
        async with Client(limited("25/hour", store)) as client:
            calls = [client.request("tools/call", {"name": "work"}) for _ in range(100)]
            return await asyncio.gather(*calls)

    assert [wait_in(result) for result in asyncio.run(burst())].count(0) == 25


def test_no_subject_shares_a_count_with_another_or_with_an_address(store):
    server = limited("2/hour", store)
    assert served_at(server, ["192.0.2.1"] * 3) == [True, True, False]
    subjects = [None, "a", "A", "192.0.2.1", "None", "null", "a/2/1/hour", "\ud800", "a" * 100_000]
    assert [served(server, subject) for subject in subjects] == [2] * len(subjects)
    assert served(server, "a") == 0


@pytest.mark.parametrize(
    ("first", "second", "are_one"),
    [
        ("192.0.2.1", "192.0.2.2", False),
        ("192.0.2.1", "::ffff:192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        ("2001:db8::1", "2001:DB8::ffff:0:0:2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("fe80::1%eth0", "testclient", False),
    ],
)
def test_which_addresses_are_one_caller(first, second, are_one):
    assert served_at(limited("1/hour"), [first, second]) == [True, not are_one]


def test_memory_forgets_the_quietest_caller_when_it_is_full(monkeypatch):
    monkeypatch.setattr(ratelimit, "_MAX_KEYS", 10)
    quiet, busy = "192.0.2.101", "192.0.2.102"
    crowd = [address for n in range(20) for address in (f"192.0.2.{n}", busy)]
    outcomes = served_at(limited("1/hour"), [quiet, busy, *crowd, quiet])
    assert outcomes == [True, True, *[True, False] * 20, True]


@pytest.mark.parametrize("revision", ERAS)
def test_a_call_with_questions_counts_once(store, revision):
    with Client(limited("1/hour", store), protocol=revision, answers=["Rome", "Oslo"]) as client:
        assert client.call("ask_twice").text == "Rome to Oslo"
        assert wait_of(client)


def ask(http, asked=None):
    """One round of `ask_twice`. The test client would go through all of them."""
    params = {"name": "ask_twice", "_meta": stateless_meta({"elicitation": {}})}
    if asked:
        params["requestState"] = asked["requestState"]
        params["inputResponses"] = dict.fromkeys(asked["inputRequests"], AGREED)
    headers = {"mcp-protocol-version": ERAS[1], "mcp-method": "tools/call", "mcp-name": "ask_twice"}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return http.post("/mcp", json=message, headers=headers).json()["result"]


def over_http(server):
    return TestClient(server.asgi(), "http://localhost")


def test_a_repeated_or_invented_state_is_counted(store):
    with over_http(limited("1/hour", store)) as http:
        asked = ask(http)
        assert ask(http, asked)["resultType"] == "input_required"
        assert wait_in(ask(http, asked))
        for state in ("invented", "invented", "invented", 7, None, ["x"]):
            assert wait_in(ask(http, {**asked, "requestState": state}))


@pytest.mark.services
def test_an_answer_is_free_at_another_replica(redis):
    with over_http(limited("1/hour", redis.url)) as one:
        asked = ask(one)
    with over_http(limited("1/hour", redis.url)) as other:
        assert ask(other, ask(other, asked))["content"][0]["text"] == "Paris to Paris"
    assert all(0 < redis.client.ttl(key) <= 3600 for key in redis.client.keys("*"))


@pytest.mark.parametrize(
    ("second", "allowed"), [("4/hour", 4), ("4/hour;9/day", 4), ("3/day", 3), ("9/day", 4)]
)
def test_loaded_twice_both_apply_and_neither_counts_double(store, second, allowed):
    server = limited("4/hour", store)
    server.use("ratelimit", rate=second, store=store)
    with Client(server, answers=["Rome", "Oslo"]) as client:
        assert client.call("ask_twice").text == "Rome to Oslo"
    assert 1 + served(server, tries=9) == allowed


def test_an_included_servers_limit_covers_its_own_tools(store):
    parent = limited("5/hour", store, "parent")
    parent.include(limited("2/hour", store, "child"), prefix="child", only=["work"])
    assert served(parent, tries=3, tool="child_work") == 2
    assert served(parent) == 2


@pytest.mark.services
def test_servers_share_counts_only_under_one_name(redis):
    callers = [("a", "b/c"), ("a/b", "c"), ("a", "c"), ("a", "c")]
    counts = [served(limited("2/hour", redis.url, name), subject) for name, subject in callers]
    assert counts == [2, 2, 2, 0]


@pytest.mark.services
def test_it_needs_no_thread_that_tools_can_fill(redis, caplog):
    server, began, release = (
        Server("full", max_threads=1),
        threading.Semaphore(0),
        threading.Event(),
    )
    server.use("ratelimit", rate="3/hour", store=redis.url)

    @server.tool
    def hold() -> None:
        began.release()
        release.wait(60)

    @server.tool
    async def hold_executor() -> None:
        await asyncio.to_thread(hold)

    @server.tool
    async def work() -> None: ...

    async def scene():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with Client(server) as client:
            held = [asyncio.ensure_future(client.call(name)) for name in ("hold", "hold_executor")]
            try:
                for _ in held:
                    while not began.acquire(blocking=False):
                        await asyncio.sleep(0.01)
                return [await client.request("tools/call", {"name": "work"}) for _ in range(2)]
            finally:
                release.set()
                await asyncio.gather(*held)

    assert [bool(wait_in(result)) for result in asyncio.run(scene())] == [False, True]
    assert caplog.messages == []


@pytest.mark.services
def test_while_redis_is_down_the_process_counts_alone(redis, caplog, monkeypatch):
    monkeypatch.setattr(ratelimit, "_SECONDS_BETWEEN_TRIES", 0.05)
    redis.stop()
    with Client(limited("2/hour", redis.url)) as client:
        assert [wait_of(client) for _ in range(20)].count(0) == 2
        assert f"localhost:{redis.port} failed (ConnectionError)" in logged(caplog, 1)[0]
        redis.start()
        eventually(lambda: wait_of(client) == 0)
        assert logged(caplog, 2)[1:] == [
            f"ratelimit: Redis at localhost:{redis.port} answers again"
        ]
    assert len(redis.client.keys()) == 1


@pytest.mark.services
def test_the_event_loop_goes_on_while_a_call_waits_for_redis(redis):
    server, arrived = Server("waiting"), threading.Event()
    server.tool(lambda: "done", name="work")

    @server.middleware(methods=["tools/call"])
    async def note(request, call_next):
        asyncio.get_running_loop().call_soon(arrived.set)
        return await call_next(request)

    server.use("ratelimit", store=redis.url)
    with Client(server) as client, ThreadPoolExecutor(1) as pool:
        redis.process.send_signal(signal.SIGSTOP)
        call = pool.submit(client.call, "work")
        try:
            assert arrived.wait(20) and not call.done()
        finally:
            redis.process.send_signal(signal.SIGCONT)
        assert call.result().text == "done"


@pytest.mark.services
def test_after_redis_hangs_later_calls_do_not_ask_it(redis, caplog, monkeypatch):
    monkeypatch.setattr(ratelimit, "_SECONDS_FOR_REDIS", 0.2)
    monkeypatch.setattr(ratelimit, "_SECONDS_BETWEEN_TRIES", 3600)

    async def scene():
        async with Client(limited("50/hour", redis.url)) as client:
            redis.process.send_signal(signal.SIGSTOP)
            await asyncio.gather(*(client.call("work") for _ in range(40)))
            redis.process.send_signal(signal.SIGCONT)
            return [await client.request("tools/call", {"name": "work"}) for _ in range(20)]

    assert [wait_in(result) for result in asyncio.run(scene())].count(0) == 10
    (line,) = logged(caplog, 1)
    assert "failed (TimeoutError)" in line


@pytest.mark.services
def test_an_event_loop_that_is_held_up_is_no_outage(redis, caplog, monkeypatch):
    monkeypatch.setattr(ratelimit, "_SECONDS_FOR_REDIS", 2)
    server = Server("blocking")
    server.tool(lambda: "done", name="work")

    def hold_the_loop():
        redis.process.send_signal(signal.SIGCONT)
        time.sleep(3)

    @server.middleware(methods=["tools/call"])
    async def block(request, call_next):
        asyncio.get_running_loop().call_soon(hold_the_loop)
        return await call_next(request)

    server.use("ratelimit", store=redis.url)
    redis.process.send_signal(signal.SIGSTOP)
    assert served(server, tries=1) == 1 and caplog.messages == []


def burst_on_a_distant_redis(redis, monkeypatch, calls):
    """How many are served. Each takes Redis 50 ms, one at a time, so the last waits longest."""
    admit = ratelimit._admit

    def distant(storage, *arguments):
        if isinstance(storage, ratelimit.RedisStorage):
            time.sleep(0.05)
        return admit(storage, *arguments)

    monkeypatch.setattr(ratelimit, "_admit", distant)
    monkeypatch.setattr(ratelimit, "_REDIS_THREADS", 1)

    async def scene():
        async with Client(limited("5/hour", redis.url)) as client:
            requests = (client.request("tools/call", {"name": "work"}) for _ in range(calls))
            return await asyncio.gather(*requests)

    return [wait_in(result) for result in asyncio.run(scene())].count(0)


@pytest.mark.services
def test_a_burst_that_queues_for_redis_is_no_outage(redis, caplog, monkeypatch):
    monkeypatch.setattr(ratelimit, "_SECONDS_FOR_REDIS", 3)
    monkeypatch.setattr(ratelimit, "_SECONDS_IN_LINE", 600, raising=False)
    assert burst_on_a_distant_redis(redis, monkeypatch, 80) == 5
    assert caplog.messages == []


@pytest.mark.services
def test_a_redis_that_cannot_keep_up_is_an_outage(redis, caplog, monkeypatch):
    monkeypatch.setattr(ratelimit, "_SECONDS_IN_LINE", 0.2)
    assert 5 <= burst_on_a_distant_redis(redis, monkeypatch, 400) <= 10
    assert "failed (TimeoutError)" in logged(caplog, 1)[0]


def test_the_wait_for_redis_ends_whatever_the_url_says(caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://:{PASSWORD}@127.0.0.1:{silent.getsockname()[1]}?socket_timeout=600"
        assert served(limited("2/hour", url)) == 2
    assert "failed (TimeoutError)" in logged(caplog, 1)[0]


@pytest.mark.services
def test_a_wrong_password_is_named_and_not_shown(redis, caplog):
    assert served(limited("2/hour", redis.url.replace(PASSWORD, f"{PASSWORD}2"))) == 2
    assert "failed (AuthenticationError)" in logged(caplog, 1)[0]


@pytest.mark.parametrize(
    "rate", ["", "fast", "100", 100, None, "0/minute", "5/0 hours", "-1/day", "1.5/day", "9/week"]
)
def test_a_bad_rate_says_how_to_write_one(rate):
    with pytest.raises(DefinitionError, match='"100/minute"'):
        Server("bad").use("ratelimit", rate=rate)


@pytest.mark.parametrize(
    "url",
    [
        "",
        6379,
        "localhost:6379",
        "counts.sqlite3",
        "redis://",
        "unix://",
        f"postgres://user:{PASSWORD}@localhost",
        f"redis://:{PASSWORD}@localhost:port",
        f"redis://:{PASSWORD}@localhost/first",
        f"redis://:{PASSWORD}@localhost?unknown=1",
        f"redis://user:{PASSWORD}",
        *(f"redis://user:{PASSWORD}{cut}x@localhost" for cut in "/?#["),
        *(f"redis://user:12{cut}{PASSWORD}@localhost" for cut in "/?#"),
    ],
)
def test_a_bad_store_says_how_to_write_one_and_hides_its_password(url):
    with pytest.raises(DefinitionError, match="redis://:PASSWORD@HOST") as refusal:
        Server("bad").use("ratelimit", store=url)
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("url", ["rediss://user:a%2Fb@localhost", "unix:///absent/redis.sock?db=1"])
def test_other_forms_of_url_are_taken_with_no_connection_made(url, caplog):
    with Client(limited("1/hour", url)) as client:
        assert client.list_tools() and caplog.messages == []


@pytest.mark.parametrize("missing", ["limits", "redis"])
def test_a_missing_library_names_the_extra(missing, monkeypatch):
    monkeypatch.delitem(sys.modules, ratelimit.__name__)
    monkeypatch.setattr("mcpkit.plugins.ratelimit", ratelimit)  # so that it is put back
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(DefinitionError, match=f"extra 'ratelimit': pip install .*{missing}"):
        Server("bare").use("ratelimit", store="redis://localhost")
