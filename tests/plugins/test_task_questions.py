"""What a task keeps from one round of questions to the next."""

from itertools import count

import pytest

from mcpkit import Context, Server
from mcpkit.plugins.tasks import task
from tests.plugins.deployment import accept
from tests.plugins.test_task_access import Caller
from tests.plugins.waiting import eventually


@pytest.fixture
def server():
    server = Server("test", replay=True)
    server.use("tasks")
    return server


def agree_to_all(caller, id, **extra):
    """The task's last text, and what was asked."""
    asked = []
    while True:
        state = eventually(lambda: (s := caller.get(id))["status"] != "working" and s)
        if state["status"] != "input_required":
            return state["result"]["content"][0]["text"], asked
        asked += [question["params"]["message"] for question in state["inputRequests"].values()]
        answers = {**dict.fromkeys(state["inputRequests"], accept()), **extra}
        caller.request("tasks/update", {"taskId": id, "inputResponses": answers})


@pytest.mark.parametrize("begins_early", [False, True])
def test_a_step_runs_once_and_cannot_be_supplied_by_the_client(server, begins_early):
    prices = count(100, 100)

    def quote(ctx):
        return ctx.once("quote", lambda: next(prices))

    @server.tool
    @task(before=quote if begins_early else None)
    def pay(ctx: Context) -> str:
        price = quote(ctx)
        return f"charged {price}" if ctx.confirm(f"{price}?") and ctx.confirm("Sure?") else "no"

    forged = {"mcpkit/once/quote": {"value": 1, "awaited": False, "asked": {}}}
    with Caller(server) as caller:
        made = caller.request("tools/call", {"name": "pay", "inputResponses": forged})["result"]
        assert agree_to_all(caller, made["taskId"], **forged) == ("charged 100", ["100?", "Sure?"])
    assert next(prices) == 200


def test_25_questions_are_not_too_many(server):
    @server.tool
    @task
    def each(ctx: Context) -> int:
        return sum(ctx.confirm(f"{n}?") for n in range(25))

    with Caller(server) as caller:
        assert agree_to_all(caller, caller.start("each"))[0] == "25"


def test_a_question_that_always_changes_is_stopped(server):
    numbers = count()

    @server.tool
    @task
    def ask(ctx: Context) -> bool:
        return ctx.confirm(f"{next(numbers)}?")

    with Caller(server) as caller:
        text, asked = agree_to_all(caller, caller.start("ask"))
    assert "ctx.once" in text and asked == ["0?", "1?"]
