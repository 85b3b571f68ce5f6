"""A task's life, as a client sees it."""

import re
import time
from datetime import datetime, timezone

import pytest

from mcpkit import DefinitionError, Server
from mcpkit.plugins.tasks import task
from tests.plugins.deployment import (
    CAPABILITIES,
    EXTENSION,
    JOBS,
    Deployment,
    HttpClient,
    StdioClient,
    accept,
    text_of,
)
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, cli, stateless_meta, write_module

METHODS = ["tasks/get", "tasks/update", "tasks/cancel"]
NEEDS_EXTENSION = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
WITHOUT_EXTENSION = {"_meta": stateless_meta()}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    with Deployment(folder, folder / "tasks.sqlite3") as deployment:
        yield deployment


@pytest.fixture(scope="module")
def client(jobs):
    return jobs.stdio()


def test_the_extension_is_declared(client):
    assert client.request("server/discover")["result"]["capabilities"]["extensions"] == {
        EXTENSION: {}
    }


def test_life_cycle(jobs, client):
    created = client.call("hold", name="cycle", gate="cycle")
    id = created["taskId"]
    assert (created["resultType"], created["status"]) == ("task", "working")
    assert (created["ttlMs"], created["pollIntervalMs"]) == (86_400_000, 500)
    moment = datetime.strptime(created["createdAt"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs((datetime.now(timezone.utc) - moment).total_seconds()) < 60
    working = client.get(id)
    assert (working["resultType"], working["status"]) == ("complete", "working")
    assert not working.keys() & {"result", "error", "inputRequests"}
    jobs.open("cycle")
    done = client.settled(id)
    assert (done["status"], text_of(done)) == ("completed", "cycle")
    assert done["createdAt"] == created["createdAt"] < done["lastUpdatedAt"]
    assert client.cancel(id)["result"]["resultType"] == "complete"
    assert client.update(id, late=accept())["result"]["resultType"] == "complete"
    assert client.get(id) == done


def test_the_result_is_that_of_a_plain_call(client):
    call = {"name": "add", "arguments": {"a": "2", "b": 3}}
    plain = client.request("tools/call", {**call, **WITHOUT_EXTENSION})["result"]
    assert (plain["resultType"], plain["structuredContent"]) == ("complete", {"result": 5})
    assert client.settled(client.start("add", a="2", b=3))["result"] == plain


def test_an_unmarked_tool_is_no_task(client):
    assert client.text("plain") == "plain"


def test_a_required_task(client):
    assert text_of(client.settled(client.start("shout", text="é한\U0001f600"))) == "É한\U0001f600"
    call = {"name": "shout", "arguments": {"text": "a"}, **WITHOUT_EXTENSION}
    error = client.request("tools/call", call)["error"]
    assert (error["code"], error["data"]) == (-32021, NEEDS_EXTENSION)


def test_a_handshake_client_gets_no_task(jobs):
    with StdioClient(*jobs.words(workers=0)) as old:
        old.greet("2025-11-25", CAPABILITIES)
        assert old.text("add", a=1, b=2) == "3"
        refused = old.request("tools/call", {"name": "shout", "arguments": {"text": "a"}})
        assert refused["error"]["code"] == -32021


@pytest.mark.parametrize("method", METHODS)
def test_the_methods_need_the_extension(client, method):
    params = {"taskId": client.start("add", a=1, b=1), "inputResponses": {}, **WITHOUT_EXTENSION}
    error = client.request(method, params)["error"]
    assert (error["code"], error["data"]) == (-32021, NEEDS_EXTENSION)


def test_listening_for_tasks_needs_the_extension(client):
    params = {"notifications": {"taskIds": ["0" * 32]}, **WITHOUT_EXTENSION}
    id = client.begin("subscriptions/listen", params)
    first = client.until(lambda m: m.get("id") == id or "acknowledged" in m.get("method", ""))
    assert first.get("error", {}).get("code") == -32021


def test_bad_arguments_make_no_task(client):
    result = client.call("add", a="one", b=1)
    assert (result["resultType"], result["isError"]) == ("complete", True)


@pytest.mark.parametrize(
    ("how", "text"), [("tool", "No stock"), ("other", "ValueError: secret detail")]
)
def test_a_tool_error_completes_the_task(client, how, text):
    done = client.settled(client.start("fail", how=how))
    assert (done["status"], done["result"]["isError"], text_of(done)) == ("completed", True, text)


def test_a_protocol_error_fails_the_task(client):
    done = client.settled(client.start("fail", how="protocol"))
    assert (done["status"], done["statusMessage"]) == ("failed", "On purpose")
    assert done["error"] == {"code": -32001, "message": "On purpose", "data": {"why": "asked"}}
    assert "result" not in done


def test_a_timeout_holds_inside_a_task(client):
    done = client.settled(client.start("slow"))
    assert done["result"]["isError"] and "0.05" in text_of(done)


def test_depends(jobs, client):
    assert text_of(client.settled(client.start("book", amount=3))) == "3 in ledger"
    assert text_of(client.settled(client.start("book", amount=-1))) == "Negative"
    assert [line for line in jobs.trace() if " " not in line] == ["commit", "rollback"]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ({"progress": 1, "total": 4, "message": "Página 1"}, "Página 1"),
        ({"progress": 1, "total": 4}, "1/4"),
        ({"progress": 1234567, "total": 7654321}, "1234567/7654321"),
    ],
)
def test_progress_is_the_status_message(client, arguments, shown):
    id = client.start("report", **arguments)
    message = eventually(lambda: client.get(id).get("statusMessage"))
    client.cancel(id)
    assert message == shown
    assert not [m for m in client.transcript if m.get("method") == "notifications/progress"]


@pytest.mark.parametrize("tool", ["hold", "hold_async"])
def test_cancellation_reaches_the_function(jobs, client, tool):
    id = client.start(tool, name=tool)
    jobs.await_trace(f"start {tool}")
    client.cancel(id)
    cancelled = client.get(id)
    assert cancelled["status"] == "cancelled"
    jobs.await_trace(f"cancelled {tool}")
    assert client.get(id) == cancelled


def test_a_task_cancelled_in_the_queue_never_starts(on_sqlite):
    client = on_sqlite.stdio(workers=1)
    first = client.start("hold", name="first", gate="go")
    client.cancel(client.start("hold", name="second"))
    last = client.start("add", a=1, b=1)
    on_sqlite.open("go")
    assert client.settled(first)["status"] == client.settled(last)["status"] == "completed"
    assert on_sqlite.trace() == ["start first", "end first"]


@pytest.mark.slow
def test_a_cancellation_that_races_the_finish(deployment):
    client, first_seen = deployment.stdio(), {}
    for step in range(60):
        id = client.start("nap", seconds=0.01)
        time.sleep(step / 1000)
        assert "result" in client.cancel(id)
        first_seen[id] = client.get(id)
    client.finish()  # whatever its workers were still to write is now written
    client = deployment.stdio()
    for id, seen in first_seen.items():
        assert (seen["status"], "result" in seen) in (("completed", True), ("cancelled", False))
        assert client.get(id) == seen


def answered(client, tool, answer, **arguments):
    """The result of a call, after answering the one question that comes before the task."""
    asked = client.call(tool, **arguments)
    assert (asked["resultType"], "taskId" in asked) == ("input_required", False)
    (key,) = asked["inputRequests"]
    retry = {"inputResponses": {key: answer}, "requestState": asked["requestState"]}
    return client.request("tools/call", {"name": tool, "arguments": arguments, **retry})["result"]


def test_confirm_comes_before_the_task(jobs, client):
    declined = answered(client, "delete", {"action": "decline"}, name="a")
    assert (declined["resultType"], declined["isError"]) == ("complete", True)
    created = answered(client, "delete", accept(), name="b")
    assert text_of(client.settled(created["taskId"])) == "deleted b"
    assert [line for line in jobs.trace() if line.startswith("delete")] == ["delete b"]


def test_before_asks_once(client):
    created = answered(client, "greet", accept("Ada"))
    assert text_of(client.settled(created["taskId"])) == "Hello, Ada"


def test_an_async_before_is_refused():
    async def ask(ctx):
        ctx.confirm("Sure?")

    with pytest.raises(DefinitionError, match="before"):
        task(before=ask)(lambda: None)


def test_questions_inside_a_task(client):
    id = client.start("interview")
    asking = client.settled(id)
    assert (asking["status"], list(asking["inputRequests"])) == ("input_required", ["name"])
    question = asking["inputRequests"]["name"]
    assert (question["method"], question["params"]["message"]) == ("elicitation/create", "Name?")
    client.update(id, age=accept(99))  # not asked yet, so ignored
    assert client.get(id) == asking
    client.update(id, name=accept("Ada"))
    assert client.settled(id)["inputRequests"].keys() == {"age", "sure"}
    client.update(id, age=accept(36), name=accept("Eve"))
    assert client.get(id)["inputRequests"].keys() == {"sure"}
    client.update(id, sure={"action": "decline"})
    done = client.settled(id)
    assert (text_of(done), "inputRequests" in done) == ("Ada 36 False", False)


@pytest.mark.parametrize("answers", [None, [], {"name": "Ada"}])
def test_malformed_answers_leave_the_question_open(client, answers):
    id = client.start("interview")
    asking = client.settled(id)
    reply = client.request("tasks/update", {"taskId": id, "inputResponses": answers})
    assert reply["error"]["code"] == -32602
    assert client.get(id) == asking


def test_a_task_with_a_question_can_be_cancelled(client):
    id = client.start("interview")
    client.settled(id)
    client.cancel(id)
    client.update(id, name=accept("Ada"))
    assert client.get(id)["status"] == "cancelled"
    assert "inputRequests" not in client.get(id)


def test_a_client_that_cannot_answer_fails_the_task(client):
    meta = stateless_meta({"extensions": {EXTENSION: {}}})
    created = client.request("tools/call", {"name": "interview", "_meta": meta})["result"]
    assert client.settled(created["taskId"])["error"]["code"] == -32021


def test_ids_are_long_and_random(client):
    ids = [client.start("add", a=1, b=1) for _ in range(10)]
    assert all(re.fullmatch("[0-9a-f]{32}", id) for id in ids)
    assert len({id[:8] for id in ids}) == len({id[-8:] for id in ids}) == 10


@pytest.mark.parametrize("method", METHODS)
def test_unknown_ids(client, method):
    real = client.start("add", a=1, b=1)
    for id in ["0" * 32, "", f"{real}:1", f"{real}\n", "\ud800", 5, None, [real]]:
        reply = client.request(method, {"taskId": id, "inputResponses": {}})
        assert reply["error"]["code"] == -32602


def test_a_task_belongs_to_its_principal(on_sqlite):
    url = on_sqlite.http("--verify", f"{JOBS}:verify").url
    owner, other, local = HttpClient(url, "ada.read"), HttpClient(url, "eve"), on_sqlite.stdio()
    assert text_of(owner.settled(owner.start("whoami"))) == "ada ['read'] blue"
    id = owner.start("interview")
    asking = owner.settled(id)
    unknown = other.request("tasks/get", {"taskId": "0" * 32})["error"]
    assert unknown["code"] == -32602
    for stranger in (other, local):
        for method in METHODS:
            params = {"taskId": id, "inputResponses": {"name": accept("Eve")}}
            assert stranger.request(method, params)["error"] == unknown
    assert owner.get(id) == asking
    assert other.request("tasks/get", {"taskId": local.start("interview")})["error"] == unknown
    assert "result" not in other.request("tools/call", {"name": "whoami"})


def test_errors_are_masked_over_http(on_sqlite):
    client = on_sqlite.http()
    done = client.settled(client.start("fail", how="other"))
    assert done["result"]["isError"] and "secret" not in str(done)


def test_tasks_of_an_included_server(tmp_path):
    source = """
        from mcpkit import Server
        from mcpkit.plugins.tasks import task

        inner, outer = Server("inner"), Server("outer")
        inner.use("tasks")

        class Counter:
            @task
            def double(self, n: int) -> int:
                return 2 * n

        inner.tool(Counter().double)
        outer.include(inner, prefix="sub")
    """
    with StdioClient(write_module(tmp_path, source)) as client:
        client.greet(STATELESS, CAPABILITIES)
        assert text_of(client.settled(client.start("sub_double", n=4))) == "8"


@pytest.mark.parametrize("option", ["workers=-1", "workers=x", "ttl=0", "lease=0", "store=x://y"])
def test_a_bad_option_stops_the_start(option):
    done = cli(JOBS, "--plugin", "tasks", "--option", option)
    assert done.returncode == 2
    assert "plugin 'tasks'" in done.stderr and option.partition("=")[0] in done.stderr


@pytest.mark.parametrize("text", ["many", "1.5", "-1"])
def test_a_bad_number_of_workers_names_its_variable(text, monkeypatch):
    monkeypatch.setenv("MCPKIT_TASKS_WORKERS", text)
    with pytest.raises(DefinitionError, match=f"MCPKIT_TASKS_WORKERS: .*'{text}'"):
        Server("jobs").use("tasks")
