"""A question pauses its function, which runs once and keeps its turn."""

import asyncio
import threading
import time

import pytest

from mcpkit import Context, ProtocolError, Server
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.http.support import Caller
from tests.plugins.test_task_access import Caller as TaskCaller
from tests.runtime.support import started
from tests.stdio.gates import CAN_ANSWER, agreed, cancel, next_question
from tests.stdio.support import begin_call, text_of
from tests.wire import ERAS, STATELESS

eras = pytest.mark.parametrize("era", ERAS)
SOURCE = """
    journal = []

    @server.tool
    def take_journal() -> list[str]:
        taken, journal[:] = journal[:], []
        return taken

    @server.tool
    def mail(ctx: Context) -> str:
        try:
            journal.append("asked")
            word = ctx.elicit("Which word?")
            journal.append(word)
            note("answered")
            return hold_in_place(word, ctx)
        finally:
            journal.append("ended")

    def hold_in_place(word, ctx):
        return hold(word, ctx) if word == "hold" else word

    server.tool(mail, name="mail_beside", parallel=True)
    server.tool(lambda: journal.append("erased"), name="erase", confirm="Erase?")
"""
HURRIED = "from mcpkit._runtime import executor; executor.SECONDS_TO_ANSWER = 0.05"


class Asked:
    """A call that has come to its question, in either era."""

    def __init__(self, peer, name):
        self.peer, self.name, self.id = peer, name, begin_call(peer, name)
        self.question = peer.reply(self.id)["result"] if peer.meta else next_question(peer)

    def answer(self, word="plum", peer=None):
        """Give the id of the request whose reply is the call's."""
        peer = peer or self.peer
        if not peer.meta:
            peer.send(id=self.question["id"], result=agreed(word))
            return self.id
        answers = dict.fromkeys(self.question["inputRequests"], agreed(word))
        state = {"inputResponses": answers, "requestState": self.question["requestState"]}
        return peer.begin("tools/call", {"name": self.name, **state})

    def outcome(self, peer=None):
        reply = (peer or self.peer).reply(self.answer(peer=peer))
        return reply["error"]["message"] if "error" in reply else text_of(reply)


@eras
@pytest.mark.parametrize("kind", ["turn", "parallel", "async"])
def test_the_function_runs_once(era, kind):
    server, sent = Server("test", parallel=kind == "parallel"), []

    def remind(ctx: Context):
        for n in range(120):
            sent.extend([n] * ctx.confirm(f"Mail {n}?"))
            ctx.report_progress(n)

    async def remind_async(ctx: Context):
        for n in range(120):
            sent.extend([n] * await ctx.confirm(f"Mail {n}?"))
            ctx.report_progress(n)

    server.tool(remind_async if kind == "async" else remind, name="remind")
    with Client(server, protocol=era, answers=lambda question: True) as client:
        client.call("remind")
    assert sent == list(range(120)) and client.progress[-1]["progress"] == 119


@eras
def test_a_paused_function_keeps_its_turn(gates, era):
    with gates.stdio(SOURCE, max_pending=1) as peer:
        peer.greet(era, CAN_ANSWER)
        asked = Asked(peer, "mail")
        assert peer.text("echo_async", message="free") == "free"
        behind = begin_call(peer, "take_journal")
        assert asked.outcome() == "plum"
        assert text_of(peer.reply(behind)) == '["asked","plum","ended"]'


@eras
@pytest.mark.parametrize("name", ["mail", "mail_beside"])
def test_a_question_is_withdrawn_only_for_a_call_that_needs_its_thread(gates, era, name):
    with gates.stdio(SOURCE, HURRIED, max_threads=1) as peer:
        peer.greet(era, CAN_ANSWER)
        asked = Asked(peer, name)
        assert "timed out" in peer.text("overrun_async", key="a")
        time.sleep(0.1)
        assert asked.outcome() == "plum"
        peer.call("take_journal")
        asked = Asked(peer, name)
        gates.open()
        peer.call("hold" if name == "mail_beside" else "hold_in_turn", key="b")
        assert "Nothing more ran" in asked.outcome()
        assert peer.text("take_journal") == '["asked","ended"]'


@eras
def test_a_confirmation_holds_no_turn(gates, era):
    with gates.stdio(SOURCE) as peer:
        peer.greet(era, CAN_ANSWER)
        asked = Asked(peer, "erase")
        assert peer.text("take_journal") == "[]"
        peer.reply(asked.answer())
        assert peer.text("take_journal") == '["erased"]'


@pytest.mark.parametrize(("name", "effect"), [("mail", "plum"), ("erase", "erased")])
def test_a_round_that_is_sent_again_never_runs_again(gates, name, effect):
    with gates.stdio(SOURCE) as peer:
        peer.greet(STATELESS, CAN_ANSWER)
        asked = Asked(peer, name)
        replies = [peer.reply(id) for id in [asked.answer() for _ in range(3)]]
        assert ["result" in reply for reply in replies] == [True, False, False]
        assert peer.text("take_journal").count(effect) == 1


@pytest.mark.parametrize("name", ["mail", "erase"])
def test_an_answer_without_its_state_is_not_taken(gates, name):
    with gates.stdio(SOURCE) as peer:
        peer.greet(STATELESS, CAN_ANSWER)
        asked = Asked(peer, name)
        peer.reply(asked.answer())
        asked.question["requestState"] = None
        assert peer.reply(asked.answer())["result"]["resultType"] == "input_required"


@pytest.mark.parametrize("secret", ["", "shared"])
def test_an_answer_that_reaches_another_process_names_replay(gates, monkeypatch, secret):
    monkeypatch.setenv("MCPKIT_SECRET", secret)
    with gates.stdio(SOURCE) as first, gates.stdio(SOURCE) as second:
        for peer in (first, second):
            peer.greet(STATELESS, CAN_ANSWER)
        assert "replay=True" in Asked(first, "mail").outcome(second)
        assert second.text("take_journal") == "[]"


def test_cancelling_a_later_round_stops_the_function(gates):
    with gates.stdio(SOURCE) as peer:
        peer.greet(STATELESS, CAN_ANSWER)
        id = Asked(peer, "mail").answer("hold")
        gates.noted("hold began")
        cancel(peer, id)
        gates.noted("hold cancelled")


@eras
def test_the_end_of_input_ends_a_paused_function_and_frees_its_turn(gates, era):
    with gates.stdio(SOURCE) as peer:
        peer.greet(era, CAN_ANSWER)
        Asked(peer, "mail")
        behind = begin_call(peer, "take_journal")
        peer.finish(20)
        assert text_of(peer.reply(behind)) == '["asked","ended"]'
        assert (peer.process.returncode, peer.stderr) == (0, "")


def test_a_paused_call_has_a_deadline(gates):
    with gates.stdio(SOURCE, question_timeout=0.1) as peer:
        peer.greet(STATELESS, CAN_ANSWER)
        asked = Asked(peer, "mail")
        assert peer.text("take_journal") == '["asked","ended"]'
        assert "Nothing more ran" in asked.outcome()


def test_paused_calls_are_counted(gates):
    with gates.stdio(max_pending=1) as peer:
        peer.greet(STATELESS, CAN_ANSWER)
        first, _ = Asked(peer, "ask_async"), Asked(peer, "ask_async")
        assert "max_pending" in peer.text("ask_async")
        assert first.outcome() == Asked(peer, "ask_async").outcome() == "plum"


def test_over_http_each_round_is_a_request_of_its_own(gates):
    with gates.http(SOURCE) as served:
        caller = Caller(served.url)
        asked = caller.call("mail").result()
        assert caller.answer("mail", asked).text() == "Paris"
        caller.call("mail").result()
        served.stop()


@eras
@pytest.mark.slow
def test_a_timeout_leaves_out_the_wait_for_an_answer(era):
    server = Server("test")

    @server.tool(timeout=0.5)
    async def ask(ctx: Context):
        await ctx.confirm("Go?")
        answered.set()
        await asyncio.sleep(200)

    answered = threading.Event()
    with Client(server, protocol=era, answers=lambda question: time.sleep(0.7) or True) as client:
        assert "may have acted" in client.call("ask", expect_error=True).text
    assert answered.is_set()


@eras
def test_a_function_may_give_up_on_its_question(era):
    server, gave_up = Server("test"), threading.Event()

    @server.tool
    async def ask(ctx: Context) -> str:
        try:
            return await asyncio.wait_for(ctx.elicit("Word?"), 0.05)
        except asyncio.TimeoutError:
            gave_up.set()
            return "default"

    with Client(server, protocol=era, answers=lambda q: gave_up.wait(20) and "late") as client:
        assert client.call("ask").text == "default"


def asking_server():
    server = Server("test")

    def ask(ctx: Context) -> bool:
        return ctx.confirm("Go?")

    server.tool(task(ask))
    server.tool(ask, name="on_main", main_thread=True)
    server.prompt(lambda text: text, name="typing", complete={"text": ask})
    return server


def test_a_task_cannot_pause_and_names_replay():
    server = asking_server()
    server.use("tasks")
    with TaskCaller(server) as caller:
        assert "replay=True" in str(caller.settled(caller.start("ask"))["result"])


def test_a_function_on_the_loop_cannot_pause_and_names_replay():
    async def main():
        async with Client(asking_server(), answers=[True]) as client:
            return await client.call("on_main", expect_error=True)

    assert "replay=True" in asyncio.run(main()).text


def test_an_app_that_is_not_sticky_cannot_pause_and_names_replay():
    import httpx

    from tests.wire import stateless_meta

    async def main():
        async with started(asking_server().asgi(sticky=False)) as app:
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app))
            params = {"name": "ask", "_meta": stateless_meta(CAN_ANSWER)}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            headers = {
                "mcp-protocol-version": STATELESS,
                "mcp-method": "tools/call",
                "mcp-name": "ask",
            }
            return await client.post("http://localhost/mcp", json=body, headers=headers)

    assert "replay=True" in asyncio.run(main()).text


def test_a_completion_cannot_ask():
    params = {
        "ref": {"type": "ref/prompt", "name": "typing"},
        "argument": {"name": "text", "value": ""},
    }
    with (
        Client(asking_server(), answers=[True]) as client,
        pytest.raises(ProtocolError, match="Only a tool"),
    ):
        client.request("completion/complete", params)


@pytest.mark.parametrize("era", ERAS)
def test_a_submitted_request_is_filtered_for_the_same_caller_after_a_question(era):
    server = Server("test")
    server.tool(lambda: None, name="secret")
    server.filter(lambda item, request: item.name not in request.state.get("hidden", ()))

    @server.middleware
    async def hide(request, call_next):
        request.state["hidden"] = {"secret"}
        return await call_next(request)

    @server.tool
    def look(ctx: Context):
        ctx.confirm("Go?")
        return server.submit("tools/list", {}).result()["tools"][0]["name"]

    with Client(server, protocol=era, answers=[True]) as client:
        assert client.call("look").text == "look"
