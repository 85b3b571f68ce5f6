"""`ctx.once`, and what else guards a function that a question runs again."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import count
from typing import Annotated

import pytest

from mcpkit import Context, Depends, Question, Server
from mcpkit.testing import Client
from tests.components.support import texts
from tests.wire import STATELESS, Peer, write_module

YES = {"action": "accept", "content": {}}


@pytest.fixture
def server():
    return Server("test", replay=True)


def asked(client):
    return [question["message"] for question in client.questions]


def test_the_user_pays_the_price_that_they_saw(server, era):
    prices = count(100, 100)

    @server.tool
    @server.prompt
    @server.resource("x://pay")
    def pay(ctx: Context) -> str:
        price = ctx.once("quote", lambda: next(prices))
        return f"{price}" if ctx.confirm(f"Pay {price}?") and ctx.confirm("Sure?") else "no"

    with Client(server, protocol=era, answers=[True] * 6) as client:
        paid = [client.call("pay").text, client.read("x://pay"), *texts(client.get("pay"))]
    assert paid == ["100", "200", "300"]
    assert asked(client)[::2] == ["Pay 100?", "Pay 200?", "Pay 300?"]


def test_an_async_step_is_awaited(server, era):
    numbers = count(1)

    async def step():
        await asyncio.sleep(0)
        return next(numbers)

    @server.tool
    async def work(ctx: Context) -> list[int]:
        got = await asyncio.gather(*(ctx.once(key, step) for key in "ab"))
        await ctx.confirm("Go on?")
        return [*got, await ctx.once("c", lambda: step())]

    with Client(server, protocol=era, answers=[True]) as client:
        assert client.call("work").value == [1, 2, 3]


def test_a_step_under_way_when_a_question_comes_is_not_begun_again(server, era):
    charges = []

    async def charge():
        charges.append(100)
        await asyncio.sleep(0.2)  # the reply of a payment service

    @server.tool
    async def pay(ctx: Context):
        async def ask():
            return await ctx.confirm("Send a receipt?")

        await asyncio.gather(ctx.once("charge", charge), ask())

    with Client(server, protocol=era, answers=[True]) as client:
        client.call("pay")
    assert charges == [100]


def test_a_step_outlasts_the_cancellation_that_a_sibling_s_question_brings(server):
    steps = []

    async def charge(has_begun, has_asked):
        steps.append("begun")
        has_begun.set()
        await has_asked.wait()
        steps.append("ended")

    @server.tool
    async def pay(ctx: Context):
        has_begun, has_asked = asyncio.Event(), asyncio.Event()
        paying = asyncio.ensure_future(ctx.once("charge", lambda: charge(has_begun, has_asked)))
        if not steps:
            await has_begun.wait()
        try:
            await ctx.confirm("Send a receipt?")
        except BaseException:  # as a task group does
            paying.cancel()
            await asyncio.wait([paying])
            has_asked.set()
            raise
        await paying

    with Client(server, answers=[True]) as client:
        client.call("pay")
    assert steps == ["begun", "ended"]


def test_a_step_is_cancelled_with_whoever_awaits_it(server):
    has_begun, ended = asyncio.Event(), asyncio.Event()

    async def hang():
        has_begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    @server.tool
    async def pay(ctx: Context):
        paying = asyncio.ensure_future(ctx.once("charge", hang))
        await has_begun.wait()
        paying.cancel()
        await asyncio.wait([paying])
        return ended.is_set()

    with Client(server) as client:
        assert client.call("pay").text == "true"


@dataclass
class Quote:
    day: date
    sizes: tuple[int, ...]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ([0, False, 1.0, 10**30, "é"], [0, False, 1.0, 10**30, "é"]),
        ({"z": 1, 2: 3}, {"z": 1, "2": 3}),
        (Quote(date(2020, 1, 2), (1,)), {"day": "2020-01-02", "sizes": [1]}),
    ],
)
def test_every_run_gets_the_same_json(server, era, value, expected):
    steps, seen = [], []

    @server.tool
    def work(ctx: Context):
        got = ctx.once("a", lambda: steps.append(1) or value)
        seen.append(repr(got))
        if got:
            got.clear()
        ctx.confirm("Go on?")

    with Client(server, protocol=era, answers=[True]) as client:
        client.call("work")
    assert (steps, seen) == ([1], [repr(expected)] * 2)


def test_a_step_that_raised_is_tried_again(server, era):
    divisors = count()

    @server.tool
    def work(ctx: Context) -> int:
        try:
            return ctx.once("a", lambda: 6 // next(divisors))
        except ZeroDivisionError:
            return ctx.confirm("Try again?")

    with Client(server, protocol=era, answers=[True]) as client:
        assert client.call("work").value == 6


def test_a_provider_has_steps_too(server, era):
    numbers = count(1)

    def order_number(ctx: Context):
        return ctx.once("order", lambda: next(numbers))

    @server.tool(confirm="Order?")
    def order(number: Annotated[int, Depends(order_number)], ctx: Context) -> int:
        ctx.confirm("Sure?")
        return number

    with Client(server, protocol=era, answers=[True] * 4) as client:
        assert [client.call("order").value for _ in range(2)] == [1, 2]


def test_a_question_inside_a_step_does_not_answer_a_later_one(server, era):
    @server.tool
    def work(ctx: Context) -> list[bool]:
        inside = [ctx.once(key, lambda: ctx.confirm("Next?")) for key in "abc"]
        return [*inside, ctx.confirm("Next?")]

    answers = [True, False, True, False]
    with Client(server, protocol=era, answers=list(answers)) as client:
        assert client.call("work").value == answers


@pytest.mark.parametrize(
    ("step", "reason"), [(3, "not yet called"), (object, "must give what JSON can hold")]
)
def test_a_misuse_is_explained(server, step, reason):
    @server.tool
    def work(ctx: Context):
        ctx.once("a", step)

    with Client(server) as client:
        assert reason in client.call("work", expect_error=True).text


def test_a_loop_of_distinct_questions_runs_to_its_end(server, era):
    @server.tool
    def sweep(ctx: Context) -> int:
        return sum(ctx.confirm(f"Delete {n}?") for n in range(25))

    with Client(server, protocol=era, answers=[True] * 25) as client:
        assert client.call("sweep").value == 25


@pytest.mark.parametrize("steady", [0, 3])
def test_a_question_that_changes_is_stopped_by_its_third_run(server, era, steady):
    prices = count()

    @server.tool
    def pay(ctx: Context):
        for n in range(steady):
            ctx.confirm(f"Step {n}?")
        ctx.confirm(f"Pay {next(prices)}?")

    with Client(server, protocol=era, answers=[True] * 30) as client:
        text = client.call("pay", expect_error=True).text
    assert asked(client)[steady:] == ["Pay 0?", "Pay 1?"]
    assert "ctx.once" in text and "key=" not in text


@pytest.mark.parametrize(
    "ask",
    [
        lambda ctx, text: ctx.confirm(text),
        lambda ctx, text: ctx.confirm(text, key="pay"),
        lambda ctx, text: ctx.ask({"pay": Question.confirm(text)})["pay"],
    ],
)
def test_a_question_that_changes_one_time_is_asked_again(server, era, ask):
    prices = iter([100, 200, 200])

    @server.tool
    def pay(ctx: Context) -> bool:
        return ask(ctx, f"Pay {next(prices)}?")

    with Client(server, protocol=era, answers=[True, False]) as client:
        assert client.call("pay").value is False


def test_endless_questions_are_stopped(server, era):
    @server.tool
    def nag(ctx: Context):
        while ctx.confirm("Again?"):
            pass

    with Client(server, protocol=era, answers=[True] * 200) as client:
        assert "ctx.ask" in client.call("nag", expect_error=True).text
    assert len(client.questions) == 100


SHOP = """
    from itertools import count
    from mcpkit import Context, Server, tool

    server, prices = Server("shop", replay=True), count(100, 100)

    @tool
    def pay(ctx: Context) -> int:
        price = ctx.once("quote", lambda: next(prices))
        ctx.confirm(f"Pay {price}?")
        return price

    @tool(confirm="Erase?")
    def erase() -> str:
        return "erased"
"""


@pytest.fixture
def shop(tmp_path):
    with Peer(write_module(tmp_path, SHOP)) as peer:
        yield peer


def call_and_answer(peer, era, params, answer):
    peer.greet(era, {"elicitation": {}})
    if era == STATELESS:
        return peer.request("tools/call", answered(peer, params, answer))["result"]
    id = peer.begin("tools/call", params)
    peer.send(id=peer.until(lambda message: "method" in message)["id"], result=answer)
    return peer.reply(id)["result"]


def answered(peer, params, answer):
    """Make a stateless call, and give the request that answers its question."""
    first = peer.request("tools/call", params)["result"]
    answers = dict.fromkeys(first["inputRequests"], answer)
    return {**params, "requestState": first["requestState"], "inputResponses": answers}


@pytest.mark.parametrize(("action", "words"), [("decline", "declined"), ("cancel", "no answer")])
def test_only_decline_is_worded_as_the_users_refusal(shop, era, action, words):
    result = call_and_answer(shop, era, {"name": "erase"}, {"action": action})
    text = result["content"][0]["text"]
    assert result["isError"] and words in text and "was not run" in text
    assert ("user" in text) == (action == "decline")


def test_a_resent_request_keeps_the_steps_of_its_state(shop):
    shop.greet(STATELESS, {"elicitation": {}})
    again = answered(shop, {"name": "pay"}, YES)
    results = [shop.request("tools/call", again)["result"] for _ in range(2)]
    assert [result["structuredContent"] for result in results] == [{"result": 100}] * 2


def test_an_answer_is_never_taken_for_a_steps_value(shop):
    shop.greet(STATELESS, {"elicitation": {}})
    entry = {"value": 1, "awaited": False, "asked": {}}
    params = {"name": "pay", "inputResponses": dict.fromkeys(["quote", "mcpkit/once/quote"], entry)}
    [question] = shop.request("tools/call", params)["result"]["inputRequests"].values()
    assert question["params"]["message"] == "Pay 100?"


def test_a_step_that_is_never_awaited_fails_the_call(server):
    step = asyncio.sleep(0)

    @server.tool
    def pay(ctx: Context) -> str:
        ctx.once("charge", lambda: step).close()
        return "Paid"

    with Client(server) as client:
        assert "'charge' was never awaited" in client.call("pay", expect_error=True).text
    step.close()


@pytest.mark.parametrize("replay", [False, True])
def test_a_key_that_comes_twice_in_a_run_fails_the_call(server, replay):
    charged = []

    @server.tool(replay=replay)
    def charge(ctx: Context):
        for order in "ab":
            with suppress(Exception):
                ctx.once("charge", partial(charged.append, order))

    with Client(server) as client:
        assert "'charge' twice" in client.call("charge", expect_error=True).text
    assert charged == ["a"]


def test_a_confirmation_is_spent_under_replay_too(shop):
    shop.greet(STATELESS, {"elicitation": {}})
    again = answered(shop, {"name": "erase"}, YES)
    assert shop.request("tools/call", again)["result"]["content"][0]["text"] == "erased"
    assert "not run again" in shop.request("tools/call", again)["error"]["message"]
