"""What is stored, where, for how long, and what happens when the store is down."""

import hashlib
import json
import pickle
import stat
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from tests.plugins.deployment import CAPABILITIES, Deployment, StdioClient, accept, text_of
from tests.plugins.stores import SqliteStore
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, cli, write_module

pytestmark = pytest.mark.slow

ID = "0123456789abcdef0123456789abcdef"
OTHER_ID = "0" * 32

# Format 1, byte for byte. Every later release must read these: add to them, never edit them.
REQUEST = (
    b'{"format":1,"name":"%s","arguments":%s,"meta":{'
    b'"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
    b'"io.modelcontextprotocol/clientCapabilities":{"extensions":'
    b'{"io.modelcontextprotocol/tasks":{}},"elicitation":{"form":{}}}},'
    b'"idempotent":false,"principal":null,"id":"0123456789abcdef0123456789abcdef",'
    b'"created":1700000000.0,"expires":4100000000.0}'
)
ADD = REQUEST % (b"add", b'{"a":2,"b":3}')
MESSAGE = b'{"format":1,"run":"0123456789abcdef0123456789abcdef"}'
EXPIRY = b'{"format":1,"expires":4100000000.0}'
UNFINISHED = b'{"format":1}'
QUEUED = b'{"format":1,"status":"queued","at":1700000000.0,"answers":{},"restarts":0,"rounds":0}'
RUNNING = (
    b'{"format":1,"answers":{},"restarts":0,"rounds":0,"lease":30,'
    b'"status":"running","at":1700000001.0}'
)
BEAT = b'{"format":1,"number":2,"at":4000000000.0,"message":"half"}'
ASKING = (
    b'{"format":1,"answers":{"name":{"action":"accept","content":{"value":"Ada"}}},"restarts":0,'
    b'"rounds":2,"questions":{"sure":{"method":"elicitation/create","params":{"mode":"form",'
    b'"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}}},'
    b'"status":"input_required","at":1700000002.0}'
)
COMPLETED = (
    b'{"format":1,"result":{"content":[{"type":"text","text":"5"}],'
    b'"structuredContent":{"result":5},"resultType":"complete"},'
    b'"status":"completed","at":1700000002.5}'
)
FAILED = (
    b'{"format":1,"error":{"code":-32603,"message":"Lost"},"status":"failed","at":1700000002.5}'
)
CANCELLED = b'{"format":1,"status":"cancelled","at":1700000002.5}'


def plant(store, request, *states, id=ID):
    store.put("expiries", id, EXPIRY)
    store.put("tasks", id, request)
    for number, state in enumerate(states, 1):
        store.put("tasks", f"{id}:{number}", state)


def test_format_1_queued(store, deployment):
    plant(store, ADD, QUEUED)
    store.push(MESSAGE)
    done = deployment.stdio().settled(ID)
    assert (done["status"], text_of(done)) == ("completed", "5")


def test_format_1_queued_whose_message_was_lost(store, deployment):
    plant(store, ADD, QUEUED)
    store.put("unfinished", ID, UNFINISHED)
    assert text_of(deployment.stdio().settled(ID)) == "5"


def test_format_1_running(store, deployment):
    plant(store, ADD, QUEUED, RUNNING)
    store.put("tasks", f"{ID}:beat", BEAT)
    client = deployment.stdio()
    assert (client.get(ID)["status"], client.get(ID)["statusMessage"]) == ("working", "half")
    store.put("tasks", f"{ID}:beat", BEAT.replace(b"4000000000.0", b"1700000001.5"))
    assert client.get(ID)["status"] == "working"  # the store may have been down until now
    note = json.loads(store.records()["unfinished", ID])
    assert note["silent_since"] == 1700000001.5
    store.put("unfinished", ID, json.dumps({**note, "at": note["at"] - 11}).encode())
    assert client.get(ID)["status"] == "failed"


def test_format_1_asking(store, deployment):
    plant(store, REQUEST % (b"interview", b"{}"), QUEUED, RUNNING, ASKING)
    client = deployment.stdio()
    assert client.get(ID)["inputRequests"]["sure"]["params"]["message"] == "Sure?"
    client.update(ID, sure=accept())
    assert client.settled(ID)["inputRequests"].keys() == {"age"}
    client.update(ID, age=accept(36))
    assert text_of(client.settled(ID)) == "Ada 36 True"


def test_format_1_finished(store, deployment):
    client = deployment.stdio()
    common = {
        "resultType": "complete",
        "taskId": ID,
        "createdAt": "2023-11-14T22:13:20.000Z",
        "lastUpdatedAt": "2023-11-14T22:13:22.500Z",
        "ttlMs": 2_400_000_000_000,
        "pollIntervalMs": 500,
    }
    error = {"code": -32603, "message": "Lost"}
    for state, expected in [
        (COMPLETED, {"status": "completed", "result": json.loads(COMPLETED)["result"]}),
        (FAILED, {"status": "failed", "statusMessage": "Lost", "error": error}),
        (CANCELLED, {"status": "cancelled"}),
    ]:
        plant(store, ADD, QUEUED, RUNNING, state)
        task = client.get(ID)
        task.pop("_meta", None)
        assert task == {**common, **expected}


def test_format_1_principal(store, deployment):
    owner = b'"principal":{"subject":"ada","scopes":["read"],"claims":{"team":"red"}}'
    plant(store, (REQUEST % (b"whoami", b"{}")).replace(b'"principal":null', owner), QUEUED)
    store.push(MESSAGE)
    deployment.worker()
    finished = eventually(lambda: store.records().get(("tasks", f"{ID}:3")))
    assert text_of(json.loads(finished)) == "ada ['read'] red"


def test_this_release_writes_format_1(store, deployment):
    client = deployment.stdio(workers=0)
    id = client.start("add", a=2, b=3)
    assert store.queue() == [MESSAGE.replace(ID.encode(), id.encode())]
    deployment.worker()
    client.settled(id)
    eventually(lambda: ("unfinished", id) not in store.records())
    expected = {
        ("expiries", id): EXPIRY,
        ("tasks", id): ADD,
        ("tasks", f"{id}:1"): QUEUED,
        ("tasks", f"{id}:2"): RUNNING,
        ("tasks", f"{id}:3"): COMPLETED,
    }
    written = store.records()
    written.pop(("tasks", f"{id}:beat"), None)
    assert written.keys() == expected.keys()
    for key, record in written.items():
        assert json.loads(record)["format"] == 1
        assert json.loads(record).keys() >= json.loads(expected[key]).keys()


def test_a_pickle_in_the_store_is_never_loaded(store, deployment, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    plant(store, pickle.dumps(Touch()), QUEUED)
    store.push(pickle.dumps(Touch()))
    client = deployment.stdio()
    assert "error" in client.request("tasks/get", {"taskId": ID})
    assert text_of(client.settled(client.start("add", a=1, b=1))) == "2"
    assert not (tmp_path / "unpickled").exists()


def test_a_newer_format_is_refused_and_kept(store, deployment):
    newer = ADD.replace(b'"format":1', b'"format":2')
    plant(store, newer, QUEUED)
    client = deployment.stdio()
    error = client.request("tasks/get", {"taskId": ID})["error"]
    assert error["code"] == -32603 and "newer" in error["message"]
    assert store.records()["tasks", ID] == newer
    assert text_of(client.settled(client.start("add", a=1, b=1))) == "2"


@pytest.mark.parametrize("unreadable", [b'{"format":2}', b"\x00"])
def test_an_unreadable_record_does_not_stop_the_sweeping(store, deployment, unreadable):
    for part in ("tasks", "unfinished", "expiries"):
        store.put(part, OTHER_ID, unreadable)
    plant(store, ADD.replace(b"4100000000.0", b"1700000009.0"), QUEUED)
    store.put("expiries", ID, EXPIRY.replace(b"4100000000.0", b"1700000009.0"))
    deployment.stdio()
    eventually(lambda: not [key for _, key in store.records() if ID in key])


def test_expired_tasks_are_deleted(store, deployment):
    client = deployment.stdio(ttl=3)

    def look_up(id):
        return client.request("tasks/get", {"taskId": id}).get("result")

    def has_started(name):
        return f"start {name}" in deployment.trace()

    def seen_alive(name):
        """None if the machine was so slow that the tasks expired first."""
        ids = [client.start("add", a=1, b=1), client.start("interview")]
        ids.append(client.start("hold", name=name))
        first = look_up(ids[0])
        eventually(lambda: has_started(name) or not look_up(ids[-1]))
        return (name, ids, first) if first and has_started(name) else None

    names = map(str, count())
    name, ids, first = eventually(lambda: seen_alive(next(names)))
    assert first["ttlMs"] == 3000
    deployment.await_trace(f"cancelled {name}")
    for id in ids:
        for method in ("tasks/get", "tasks/update", "tasks/cancel"):
            reply = client.request(method, {"taskId": id, "inputResponses": {}})
            assert reply["error"]["code"] == -32602
    eventually(lambda: not store.records())
    assert store.queue() == []


SERVER = """
    from mcpkit import Server
    from mcpkit.plugins.tasks import task

    server = Server("same name")
    server.use("tasks")

    @server.tool
    @task
    def one() -> int:
        return 1
"""


def test_the_default_file_is_private_and_one_for_each_server(tmp_path):
    home = tmp_path / "home"
    env = dict.fromkeys(("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"), str(home))
    first, second = (write_module(tmp_path, SERVER, name) for name in ("a.py", "b.py"))
    with StdioClient(first, env=env, umask=0) as client:
        client.greet(STATELESS, CAPABILITIES)
        id = client.start("one")
        done = client.settled(id)
        (file,) = home.rglob("*.sqlite3")
        if sys.platform != "win32":
            assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700
            assert {stat.S_IMODE(f.stat().st_mode) for f in file.parent.iterdir()} == {0o600}
    with StdioClient(second, env=env) as other, StdioClient("a.py", env=env, cwd=tmp_path) as same:
        other.greet(STATELESS, CAPABILITIES)
        same.greet(STATELESS, CAPABILITIES)
        assert other.request("tasks/get", {"taskId": id})["error"]["code"] == -32602
        assert same.get(id) == done
    assert len(list(home.rglob("*.sqlite3"))) == 2
    identity = hashlib.sha256(json.dumps(["same name", str(first.resolve())]).encode()).hexdigest()
    assert (file.parent.name, file.name) == ("mcpkit", f"tasks-same-name-{identity[:12]}.sqlite3")


def test_servers_that_are_given_one_store_keep_apart(store, deployment, tmp_path):
    client = deployment.stdio(workers=0)
    id = client.start("add", a=1, b=1)
    env = {"MCPKIT_TASKS_STORE": store.location}
    with StdioClient(write_module(tmp_path, SERVER), env=env) as other:
        other.greet(STATELESS, CAPABILITIES)
        own = other.start("one")
        assert text_of(other.settled(own)) == "1"
        assert [key for _, key in store.records() if key == own]
        assert other.request("tasks/get", {"taskId": id})["error"]["code"] == -32602
    assert client.get(id)["status"] == "working"


@pytest.mark.parametrize("command", [["list"], ["check"], ["call", "nap", "seconds=0.5"]])
def test_other_commands_leave_queued_tasks_alone(on_sqlite, command):
    client = on_sqlite.stdio(workers=0)
    id = client.start("hold", name="x")
    target, *plugin = on_sqlite.words()
    done = cli(command[0], target, *command[1:], *plugin, env=on_sqlite.env)
    assert done.stdout, done.stderr
    assert (client.get(id)["status"], on_sqlite.trace()) == ("working", [])


def assert_unavailable(client):
    for method, params in [
        ("tools/call", {"name": "add", "arguments": {"a": 1, "b": 1}}),
        ("tasks/get", {"taskId": ID}),
        ("tasks/cancel", {"taskId": ID}),
    ]:
        error = client.request(method, params)["error"]
        assert error["code"] == -32603 and "task store is unavailable" in error["message"]
    assert client.text("plain") == "plain"
    eventually(lambda: "task store is unavailable" in client.stderr)
    assert "Traceback" not in client.stderr


def test_a_file_that_cannot_be_opened(tmp_path):
    (tmp_path / "folder").write_text("a file is in the way")
    with Deployment(tmp_path, tmp_path / "folder" / "tasks.sqlite3") as deployment:
        client = deployment.stdio()
        assert_unavailable(client)
        (tmp_path / "folder").unlink()
        assert text_of(client.settled(client.start("add", a=1, b=1))) == "2"


def test_a_file_that_is_no_database_is_left_as_it_is(on_sqlite):
    Path(on_sqlite.location).write_text("notes " * 100)
    assert_unavailable(on_sqlite.stdio())
    assert Path(on_sqlite.location).read_text() == "notes " * 100


def test_a_task_is_either_refused_or_run(on_sqlite, tmp_path):
    store, client = SqliteStore(tmp_path), on_sqlite.stdio(lease=1)
    client.settled(client.start("add", a=1, b=1))
    store.sql("create trigger full before insert on task begin select raise(fail, 'full'); end")
    reply = client.request("tools/call", {"name": "hold", "arguments": {"name": "x"}})
    store.sql("drop trigger full")
    if "result" in reply:
        on_sqlite.await_trace("start x")
    else:
        time.sleep(2.5)
        assert on_sqlite.trace() == []


@pytest.mark.services
def test_redis_down_at_the_start(redis_store, tmp_path):
    redis_store.stop()
    with Deployment(tmp_path, redis_store.location) as deployment:
        client = deployment.stdio()
        assert_unavailable(client)
        redis_store.start()
        assert text_of(client.settled(client.start("add", a=1, b=1))) == "2"


@pytest.mark.services
def test_work_goes_on_while_redis_is_down(redis_store, tmp_path):
    with Deployment(tmp_path, redis_store.location) as deployment:
        client = deployment.stdio(lease=1)
        id = client.start("hold", name="x", gate="go")
        deployment.await_trace("start x")
        redis_store.stop()
        assert_unavailable(client)
        deployment.open("go")
        deployment.await_trace("end x")
        time.sleep(1.2)  # longer than the lease, though the worker lives
        redis_store.start()
        done = client.settled(id)
        assert done["status"] == "completed" and text_of(done) == "x"
