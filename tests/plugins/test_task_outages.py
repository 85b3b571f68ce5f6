"""A store that is locked, hangs, is away or is full harms neither tools nor running tasks."""

import asyncio
import json
import os
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest
import redis

from mcpkit import Context, Server
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.plugins.deployment import CAPABILITIES, Deployment, StdioClient, text_of
from tests.plugins.stores import SqliteStore
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, stateless_meta, write_module

pytestmark = pytest.mark.slow

ADD = {"name": "add", "arguments": {"a": 1, "b": 2}}
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")


@contextmanager
def locked(location):
    with closing(sqlite3.connect(location, timeout=30, isolation_level=None)) as db:
        db.execute("begin exclusive")
        yield


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


@contextmanager
def frozen(process):
    freeze(process)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def outage(store):
    return locked(store.location) if isinstance(store, SqliteStore) else store.away()


def assert_tools_go_on(client):
    """More requests want the store than there are threads. Even a `@task` tool answers."""
    for _ in range(200):
        client.begin("tools/call", ADD)
    assert client.text("plain") == "plain"
    plain_call = client.request("tools/call", {**ADD, "_meta": stateless_meta()})
    assert plain_call["result"]["structuredContent"] == {"result": 3}
    refusal = next(message["error"] for message in client.transcript if "error" in message)
    assert refusal["code"] == -32603 and "task store is unavailable" in refusal["message"]


def test_a_locked_file_stalls_no_tool(on_sqlite):
    client = on_sqlite.stdio()
    client.settled(client.start("add", a=1, b=1))
    with locked(on_sqlite.location):
        assert_tools_go_on(client)


@needs_posix
@pytest.mark.services
def test_a_redis_that_hangs_stalls_no_tool(redis_store, tmp_path):
    with Deployment(tmp_path, redis_store.location + "?socket_timeout=60") as deployment:
        client = deployment.stdio()
        client.settled(client.start("add", a=1, b=1))
        with frozen(redis_store.process):
            assert_tools_go_on(client)


def test_a_locked_file_can_be_polled(on_sqlite):
    client = on_sqlite.stdio()
    id = client.start("hold", name="x")
    on_sqlite.await_trace("start x")
    with locked(on_sqlite.location):
        cancel = client.begin("tasks/cancel", {"taskId": id})
        assert [client.get(id)["status"] for _ in range(20)] == ["working"] * 20
    assert "result" in client.reply(cancel)


def test_a_server_starts_and_stops_while_the_file_is_locked(on_sqlite):
    first = on_sqlite.stdio()
    first.start("hold", name="x")
    on_sqlite.await_trace("start x")
    with locked(on_sqlite.location):
        for client in (first, on_sqlite.stdio()):
            assert client.text("plain") == "plain"
            client.finish()
            assert client.process.returncode == 0


def test_a_stop_that_waits_for_the_store_leaves_the_event_loop_free(tmp_path):
    store, server, started = SqliteStore(tmp_path), Server("jobs"), threading.Event()
    events = []

    @server.lifespan
    def after_the_plugin():
        yield
        events.append("stopped")

    server.use("tasks", store=store.location)

    @server.lifespan
    def before_the_plugin():
        yield
        asyncio.get_running_loop().call_later(0.05, events.append, "the loop ran")

    @server.tool
    @task
    def hold(ctx: Context) -> None:
        started.set()
        eventually(lambda: ctx.cancelled)

    async def main():
        with closing(sqlite3.connect(store.location, timeout=30, isolation_level=None)) as db:
            async with Client(server) as client:
                meta = stateless_meta(CAPABILITIES)
                await client.request("tools/call", {"name": "hold", "_meta": meta})
                assert await asyncio.to_thread(started.wait, 30)
                db.execute("begin exclusive")

    asyncio.run(main())
    assert events == ["the loop ran", "stopped"]


@needs_posix
@pytest.mark.parametrize("judge", ["was there", "is new"])
def test_an_outage_is_no_workers_death(store, deployment, judge):
    """The worker is held back until another process has looked at its task."""
    worker, client = deployment.worker(lease=6), deployment.stdio(workers=0)
    id = client.start("hold", name="x", gate="go")
    deployment.await_trace("start x")
    if judge == "is new":
        client.finish()
    with outage(store):
        deployment.open("go")
        deployment.await_trace("end x")
        time.sleep(6.5)
        freeze(worker.process)
    if judge == "is new":
        client = deployment.stdio(workers=0)
    status = client.get(id)["status"]
    worker.process.send_signal(signal.SIGCONT)
    assert status == "working"
    assert text_of(client.settled(id)) == "x"


def test_a_worker_that_died_in_an_outage_is_found_dead(store, deployment):
    worker, client = deployment.worker(lease=1), deployment.stdio(workers=0)
    id = client.start("hold", name="x")
    deployment.await_trace("start x")
    with outage(store):
        worker.process.kill()
        worker.process.wait()
    assert "worker stopped" in client.settled(id)["error"]["message"]


def test_another_process_that_keeps_writing_starves_no_heartbeat(on_sqlite):
    on_sqlite.worker(lease=2)
    client = on_sqlite.stdio(workers=0)
    id = client.start("hold", name="x", gate="go")
    on_sqlite.await_trace("start x")
    with closing(sqlite3.connect(on_sqlite.location, timeout=30, isolation_level=None)) as db:
        beats = set()

        def has_beaten_often():
            for _ in range(20):
                db.execute("begin exclusive")
                beats.update(db.execute("select value from kv where key = ?", [f"{id}:beat"]))
                time.sleep(0.05)
                db.execute("commit")
                time.sleep(0.0002)
            return len(beats) > 8

        deadline = time.monotonic() + 30
        while not has_beaten_often():  # `eventually` would pause, and let the worker in
            assert time.monotonic() < deadline
    on_sqlite.open("go")
    assert text_of(client.settled(id)) == "x"


def test_a_state_has_the_time_at_which_it_got_the_lock(on_sqlite, tmp_path):
    client = on_sqlite.stdio()
    id = client.start("hold", name="x", gate="go")
    on_sqlite.await_trace("start x")
    with locked(on_sqlite.location):
        on_sqlite.open("go")
        on_sqlite.await_trace("end x")
        time.sleep(1.5)
        released = time.time()
    client.settled(id)
    assert json.loads(SqliteStore(tmp_path).records()["tasks", f"{id}:3"])["at"] > released - 0.75


def test_a_result_that_cannot_be_stored_fails_its_task(store, deployment):
    client = deployment.stdio(workers=1)
    client.settled(client.start("add", a=1, b=1))
    if isinstance(store, SqliteStore):  # a trigger that overflows, as a full disk is no conflict
        store.sql(
            "create trigger full before insert on kv when length(new.value) > 1000000 "
            "begin select abs(-9223372036854775808); end"
        )
    else:
        with redis.Redis.from_url(store.location) as admin:
            admin.config_set("proto-max-bulk-len", 2**20)
    large, small = client.start("fill", size=2**21), client.start("fill", size=2)
    failed = client.settled(large)
    assert failed["status"] == "failed" and "could not be stored" in failed["statusMessage"]
    assert text_of(client.settled(small)) == "xx"
    eventually(lambda: "cannot store the result of fill" in client.stderr)


@needs_posix
@pytest.mark.services
def test_100_tasks_at_once_on_redis(redis_store, tmp_path):
    source = f"""
        import asyncio
        from mcpkit import Server
        from mcpkit.plugins.tasks import task

        server, arrived = Server("jobs"), []
        server.use("tasks", store={redis_store.location!r}, workers=100)

        @server.tool
        @task
        async def meet() -> int:
            arrived.append(None)
            while len(arrived) < 100:
                await asyncio.sleep(0.1)
            return len(arrived)

        @server.tool
        def count() -> int:
            return len(arrived)
    """
    with StdioClient(write_module(tmp_path, source)) as client:
        client.greet(STATELESS, CAPABILITIES)
        ids = [client.start("meet") for _ in range(99)]
        eventually(lambda: client.text("count") == "99")
        with frozen(redis_store.process):  # so that each task's thread holds a connection
            time.sleep(0.5)
            last = client.begin("tools/call", {"name": "meet"})
            polls = [client.begin("tasks/get", {"taskId": id}) for id in ids[:10]]
            time.sleep(0.5)
        ids.append(client.reply(last)["result"]["taskId"])
        assert all("result" in client.reply(id) for id in polls)
        assert {text_of(client.settled(id)) for id in ids} == {"100"}
        assert "unavailable" not in client.stderr
