"""Who may see a task, and how far it is trusted: scopes, filters and included servers."""

import json
import threading

import pytest

from mcpkit import Context, ProtocolError, Server
from mcpkit.auth import Principal
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.plugins.deployment import (
    CAPABILITIES,
    JOBS,
    HttpClient,
    StdioClient,
    TakesTasks,
    accept,
    text_of,
)
from tests.plugins.stores import SqliteStore
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, stateless_meta, write_module

pytestmark = pytest.mark.slow

METHODS = ["tasks/get", "tasks/update", "tasks/cancel"]
UNKNOWN = "0" * 32


class Caller(TakesTasks):
    """The test client, with a token such as "ada.write"."""

    def __init__(self, server, token=None):
        subject, *scopes = (token or "").split(".")
        self._client = Client(server, principal=Principal(subject, scopes) if token else None)

    def __enter__(self):
        self._client.__enter__()
        return self

    def __exit__(self, *_):
        self._client.close()

    def request(self, method, params):
        try:
            params = {**params, "_meta": stateless_meta(CAPABILITIES)}
            return {"result": self._client.request(method, params)}
        except ProtocolError as error:
            return {"error": (error.code, error.message, error.data)}


def errors(caller, id):
    params = {"taskId": id, "inputResponses": {"sure": accept()}}
    return [caller.request(method, params).get("error") for method in METHODS]


class Layout:
    """A server with the task `wipe`, served directly or through `include` with a prefix."""

    def __init__(self, kind):
        self.served = Server("outer")
        self.owner = self.served if kind == "direct" else Server("inner")
        self.name = "wipe" if kind == "direct" else "sub_wipe"
        self.hidden_by, self.seen = set(), []

        @self.owner.tool(scopes="write", replay=True)
        @task
        def wipe(ctx: Context) -> str:
            return "wiped" if ctx.confirm("Wipe?", key="sure") else "kept"

        @self.owner.middleware(methods=METHODS)
        async def watch(request, call_next):
            result = await call_next(request)
            self.seen.append((request.method, request.component and request.component.name))
            return result

        self.served.filter(lambda component, request: "served" not in self.hidden_by)
        self.owner.filter(lambda component, request: "owner" not in self.hidden_by)
        (self.owner if kind == "plugin on child" else self.served).use("tasks")
        if kind != "direct":
            self.served.include(self.owner, prefix="sub")

    def remove(self):
        self.served.remove(self.name)
        if self.owner is not self.served:
            self.owner.remove("wipe")


@pytest.fixture(params=["direct", "plugin on parent", "plugin on child"])
def layout(request):
    return Layout(request.param)


@pytest.fixture
def ada(layout):
    with Caller(layout.served, "ada.write.other") as caller:
        yield caller


@pytest.fixture
def waiting(layout, ada):
    id = ada.start(layout.name)
    assert ada.settled(id)["status"] == "input_required"
    return id


def assert_needs_write(layout, id):
    with Caller(layout.served, "ada.read") as reader:
        for code, message, data in errors(reader, id):
            assert (code, data) == (-32600, {"scopes": ["write"]})
            assert message.endswith("wipe needs a token with scope: write")


def assert_unknown(layout, token, id):
    with Caller(layout.served, token) as caller:
        assert errors(caller, id) == errors(caller, UNKNOWN)
        assert [error[0] for error in errors(caller, id)] == [-32602] * 3


def test_every_method_needs_the_tools_scopes(layout, ada, waiting):
    assert_needs_write(layout, waiting)
    assert ada.get(waiting)["status"] == "input_required"
    with Caller(layout.served, "ada.write") as writer:
        writer.update(waiting, sure=accept())
        assert text_of(writer.settled(waiting)) == "wiped"


@pytest.mark.parametrize("token", ["eve.read", "eve.write", None])
def test_a_stranger_learns_nothing_of_the_scopes(layout, waiting, token):
    assert_unknown(layout, token, waiting)
    layout.remove()
    assert_unknown(layout, token, waiting)


@pytest.mark.parametrize("hider", ["served", "owner"])
def test_the_task_of_a_hidden_tool_is_unknown(layout, ada, waiting, hider):
    before = ada.get(waiting)
    layout.hidden_by.add(hider)
    assert_unknown(layout, "ada.write", waiting)
    assert_unknown(layout, "ada.read", waiting)
    layout.hidden_by.clear()
    assert ada.get(waiting) == before


def test_the_owning_servers_middleware_sees_the_tool(layout, ada, waiting):
    layout.seen.clear()
    assert errors(ada, waiting) == [None] * 3
    assert layout.seen == [(method, "wipe") for method in METHODS]


def test_the_task_of_a_removed_tool_stays_its_owners(layout, ada, waiting):
    ada.update(waiting, sure=accept())
    done = ada.settled(waiting)
    layout.remove()
    with Caller(layout.served, "ada.write") as writer:
        assert writer.get(waiting) == done
    assert_needs_write(layout, waiting)


def test_the_task_of_a_removed_tool_suggests_no_hidden_one(layout, ada, waiting):
    layout.remove()
    layout.served.tool(lambda: None, name="sub_wipers")
    layout.owner.tool(lambda: None, name="wiper")
    layout.hidden_by.add("served")
    ada.update(waiting, sure=accept())
    failed = ada.settled(waiting)
    assert failed["error"]["code"] == -32602 and "wiper" not in json.dumps(failed)


def test_without_stored_scopes_a_removed_tools_task_needs_its_makers(tmp_path):
    store, server = SqliteStore(tmp_path), Server("jobs")
    server.use("tasks", store=store.location, workers=0)
    server.tool(task(lambda: 1), name="one", scopes=["write"])
    with Caller(server, "ada.write") as ada, Caller(server, "ada.read") as reader:
        id = ada.start("one")
        record = json.loads(store.records()["tasks", id])
        del record["scopes"]
        store.put("tasks", id, json.dumps(record).encode())
        server.remove("one")
        assert ada.get(id)["status"] == "working"
        assert [error[2] for error in errors(reader, id)] == [{"scopes": ["write"]}] * 3


def test_over_http_missing_scopes_are_a_challenge(on_sqlite):
    url = on_sqlite.http("--verify", f"{JOBS}:verify").url
    id = HttpClient(url, "ada.read").start("whoami")
    for method in METHODS:
        response = HttpClient(url, "ada").post(method, {"taskId": id, "inputResponses": {}})
        assert response.status_code == 403
        assert 'scope="read"' in response.headers["www-authenticate"]


@pytest.mark.parametrize("token", ["ada", None])
def test_a_stdio_process_masks_the_error_of_a_task_made_over_http(on_sqlite, token):
    flags = ["--verify", f"{JOBS}:verify"] if token else []
    client = HttpClient(on_sqlite.http(*flags, workers=0).url, token)
    on_sqlite.stdio()
    done = client.settled(client.start("fail", how="other"))
    assert done["result"]["isError"] and "secret" not in str(done)


def test_an_http_process_trusts_a_task_of_the_local_user(on_sqlite):
    on_sqlite.http()
    client = on_sqlite.stdio(workers=0)
    assert text_of(client.settled(client.start("fail", how="other"))) == "ValueError: secret detail"


def test_other_requests_pass_through_no_middleware(tmp_path):
    """Middleware runs on the event loop, which a stdio server starts only when it needs one."""
    source = """
        import asyncio, gc
        from mcpkit import Server

        server = Server("s")
        server.use("tasks", store="tasks.sqlite3")

        @server.tool
        def loops() -> int:
            return sum(issubclass(type(o), asyncio.AbstractEventLoop) for o in gc.get_objects())
    """
    with StdioClient(write_module(tmp_path, source), cwd=tmp_path) as client:
        client.greet(STATELESS, CAPABILITIES)
        assert client.text("loops") == "0"


def test_the_test_client_has_a_default_store_of_its_own(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("MCPKIT_TASKS_STORE", raising=False)
    server = Server("s")
    server.use("tasks")
    server.tool(task(lambda: 1), name="one")
    threads = set(threading.enumerate())
    with Caller(server) as caller:
        id = caller.start("one")
        done = caller.settled(id)
    with Caller(server) as caller:
        assert caller.get(id) == done
    assert list(tmp_path.iterdir()) == []
    eventually(lambda: all(t.name != "mcpkit-tasks" for t in set(threading.enumerate()) - threads))


def test_a_servers_own_middleware_knows_the_tool_ahead_of_the_handler():
    server, seen = Server("test"), []
    server.use("tasks")
    server.tool(task(lambda: 1), name="one")

    @server.middleware(methods=["tasks/get"])
    async def guard(request, call_next):
        seen.append(request.component and request.component.name)
        return await call_next(request)

    with Caller(server) as caller:
        caller.get(caller.start("one"))
    assert seen == ["one"]
