import asyncio
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import pytest

from mcpkit import Context, DefinitionError, Question, Server
from mcpkit.testing import Client
from tests.components.support import error_of, texts
from tests.wire import STATELESS


@pytest.fixture(params=[False, True], ids=["paused", "replayed"])
def replay(request):
    return request.param


@pytest.fixture
def server(replay):
    return Server("test", replay=replay)


@dataclass
class Trip:
    day: date
    seats: int = 1


KINDS = [
    (lambda ctx: ctx.confirm("Sure?"), True, True),
    (lambda ctx: ctx.confirm("Sure?"), False, False),
    (lambda ctx: ctx.elicit("Name?"), "", ""),
    (lambda ctx: ctx.elicit("Name?"), None, None),
    (lambda ctx: ctx.elicit("How many?", int), 0, 0),
    (lambda ctx: ctx.elicit("Loud?", bool), False, False),
    (lambda ctx: ctx.elicit("Which?", list[Literal["a", "b"]]), ["b"], ["b"]),
    (lambda ctx: ctx.elicit("When?", Trip), {"day": "2020-01-02"}, Trip(date(2020, 1, 2))),
    (lambda ctx: ctx.elicit("N?", {"properties": {"n": {"type": "integer"}}}), {"n": 1}, {"n": 1}),
    (lambda ctx: ctx.elicit("Open it.", url="https://example.com/"), True, True),
    (lambda ctx: ctx.elicit("Open it.", url="https://example.com/"), False, None),
    (lambda ctx: ctx.sample("Say hi.", system="Be brief."), "hi", "hi"),
    (lambda ctx: ctx.list_roots(), ["file:///a"], [{"uri": "file:///a"}]),
]


@pytest.mark.parametrize(("ask", "answer", "expected"), KINDS)
@pytest.mark.parametrize("is_async", [False, True])
def test_each_kind_from_tools_resources_and_prompts(server, era, is_async, ask, answer, expected):
    def plain(ctx: Context) -> str:
        return repr(ask(ctx))

    async def awaiting(ctx: Context) -> str:
        return repr(await ask(ctx))

    for add in (server.tool, server.prompt):
        add(awaiting if is_async else plain, name="asking")
    server.resource("x://asking")(awaiting if is_async else plain)
    with Client(server, protocol=era, answers=[answer] * 3) as client:
        got = [client.call("asking").text, client.read("x://asking"), *texts(client.get("asking"))]
    assert got == [repr(expected)] * 3
    assert len(client.questions) == 3


def test_confirm_asks_before_the_body_runs(server, era, style):
    deleted = []

    @server.tool(confirm="Delete {name} from {place}?")
    @style
    def delete(name: str, place: str = "home"):
        deleted.append(name)

    with Client(server, protocol=era, answers=[False, True]) as client:
        assert "declined" in client.call("delete", name="a", expect_error=True).text
        client.call("delete", expect_error=True)
        client.call("delete", name="{place}")
    assert deleted == ["{place}"]
    asked = [question["message"] for question in client.questions]
    assert asked == ["Delete a from home?", "Delete {place} from home?"]


def test_confirm_names_only_parameters(server):
    with pytest.raises(DefinitionError, match="absent"):
        server.tool(lambda name: None, name="delete", confirm="Delete {absent}?")


def test_a_client_that_cannot_answer_is_refused(server, era):
    ran = []
    server.tool(lambda: ran.append(1), name="act", confirm="Sure?")
    with Client(server, protocol=era) as client:
        if era == STATELESS:
            error = error_of(client.call, "act")
            assert (error.code, error.data) == (
                -32021,
                {"requiredCapabilities": {"elicitation": {}}},
            )
        else:
            assert "elicitation" in client.call("act", expect_error=True).text
    assert ran == []


def test_several_questions_take_one_round(server, era, replay):
    runs = []

    @server.tool
    def ask(ctx: Context):
        runs.append(1)
        return ctx.ask({"a": Question.confirm("Sure?"), "b": Question.sample("Say hi.")})

    with Client(server, protocol=era, answers=[True, "hi"]) as client:
        assert client.call("ask").text == '{"a":true,"b":"hi"}'
    assert len(runs) == 1 + replay


def test_a_question_in_a_loop_is_asked_each_time(server, era):
    @server.tool
    def ask(ctx: Context):
        return [ctx.confirm("Next?") for _ in range(3)]

    with Client(server, protocol=era, answers=[True, False, True]) as client:
        assert client.call("ask").text == "[true,false,true]"


def test_one_key_does_not_take_one_yes_for_all(server, era):
    @server.tool
    def ask(ctx: Context):
        return [ctx.confirm(f"Delete {name}?", key="delete") for name in "aab"]

    with Client(server, protocol=era, answers=[True, False, False]) as client:
        assert client.call("ask").text == "[true,false,false]"


def test_catching_everything_does_not_skip_a_question(server, era):
    @server.tool
    def ask(ctx: Context):
        with suppress(BaseException):
            return ctx.elicit("Name?")
        return "skipped"

    with Client(server, protocol=era, answers=["answer"]) as client:
        assert client.call("ask").text == "answer"
    with Client(server, protocol="2025-11-25") as client:
        assert "elicitation" in client.call("ask", expect_error=True).text


def test_questions_from_child_tasks(server, era):
    @server.tool
    async def ask(ctx: Context):
        async def one(text):
            return await ctx.elicit(text)

        first = ctx.elicit("a")
        return await asyncio.gather(first, one("b"), asyncio.create_task(ctx.elicit("c")))

    with Client(server, protocol=era, answers=lambda q: q["params"]["message"].upper()) as client:
        assert client.call("ask").text == '["A","B","C"]'


@pytest.mark.parametrize("hint", [Any, list, list[Any], list[int]])
def test_a_replay_starts_from_the_arguments_as_they_were_sent(server, era, hint):
    @server.tool
    def pop(ctx: Context, items: hint):
        last = items.pop()
        ctx.confirm("Sure?")
        return last

    with Client(server, protocol=era, answers=[True]) as client:
        assert client.call("pop", items=[1, 2, 3]).text == "3"


def test_a_form_takes_no_nested_values(server):
    @server.tool
    def ask(ctx: Context):
        return ctx.elicit("Trips?", list[Trip])

    with Client(server, answers=[]) as client:
        assert "a form cannot ask for" in client.call("ask", expect_error=True).text


NOT_AWAITED = [
    "if ctx.confirm('Go?'): act()",
    "if not ctx.confirm('Go?'): return\nact()",
    "ctx.confirm('Go?')\nact()",
    "ctx.confirm('Go?')\nawait asyncio.sleep(0)\nact()",
    "answer = ctx.elicit('Who?')\nif answer is None: return\nact()",
    "if ctx.elicit('Go?', url='https://example.com/') is not None: act()",
    "if (answer := ctx.elicit('Who?')) is not None: act()",
    "answer = ctx.confirm('Go?')\nawait asyncio.sleep(0)\nif answer: act()",
    "if ctx.confirm('Go?') != False: act()",
    "if all([ctx.confirm('Go?')]): act()",
    "act(f'{ctx.sample(\"Hi\")}')",
    "act(ctx.elicit('Who?').strip())",
    "if ctx.ask({'go': Question.confirm('Go?')})['go']: act()",
    "for root in ctx.list_roots(): act()",
    "return ctx.confirm('Go?')",
    "answer = ctx.elicit('Who?')\nawait ctx.info('asked')\nif answer is None: return\nact()",
    "def helper(): return ctx.elicit('Who?')\nanswer = helper()\nif answer is not None: act()",
    "async def helper(): return ctx.elicit('Who?')\nif await helper() is not None: act()",
    "try: ctx.confirm('Go?')\nexcept Exception: return 'fine'",
]


@pytest.mark.parametrize("body", NOT_AWAITED)
def test_a_question_that_is_not_awaited_fails_the_call_and_is_no_yes(server, body):
    acts = []
    names = {**globals(), "act": lambda *_: acts.append(1)}
    exec("async def ask(ctx: Context):\n" + textwrap.indent(body, "    "), names)
    server.tool(names["ask"])
    with Client(server, answers=lambda question: True) as client:
        assert "not awaited" in client.call("ask", expect_error=True).text
    assert acts == client.questions == []


@pytest.mark.parametrize(
    "body",
    [
        "q = ctx.confirm('Go?')\nreturn await asyncio.wait_for(q, 50 if ctx else 60)",
        "q = ctx.confirm('Go?')\nif ctx.cancelled: return\nreturn await q",
        "def helper():\n try: return ctx.confirm('Go?')\n finally: pass\nreturn await helper()",
        "helper = lambda: ctx.confirm('Go?')\nreturn (await asyncio.gather(helper()))[0]",
    ],
)
def test_a_question_may_be_awaited_later(server, body):
    names = dict(globals())
    exec("async def ask(ctx: Context):\n" + textwrap.indent(body, "    "), names)
    server.tool(names["ask"])
    with Client(server, answers=[True]) as client:
        assert client.call("ask").text == "true"


def test_a_sync_function_may_ask_from_a_loop_or_a_thread_of_its_own(era):
    server = Server("test")

    @server.tool
    def ask(ctx: Context):
        async def inner():
            return await ctx.elicit("a")

        with ThreadPoolExecutor(1) as pool:
            return [asyncio.run(inner()), pool.submit(ctx.elicit, "b").result()]

    with Client(server, protocol=era, answers=["A", "B"]) as client:
        assert client.call("ask").text == '["A","B"]'


def test_a_test_with_no_answer_left_fails_and_does_not_hang(server, era, style):
    @server.tool
    @style
    def ask(ctx: Context):
        return ctx.confirm("Sure?")

    with Client(server, protocol=era, answers=[]) as client:
        for _ in range(2):
            with pytest.raises(AssertionError, match="no answer is left"):
                client.call("ask")
