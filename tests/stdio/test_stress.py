"""A seeded mix of everything: one reply each, one turn at a time, and no stray interrupt."""

import itertools
import json
import random
from collections import Counter

import pytest

from tests.stdio.gates import CAN_ANSWER, RESTARTING, Gates, agreed
from tests.stdio.support import text_of
from tests.wire import ERAS

ROUNDS, STEPS = 3, 60
#: Functions that take turns. Each notes a fault if it meets another, or an interrupt not its own.
TURNS = """
    import traceback
    from typing import Annotated
    from mcpkit import Depends
    from mcpkit._runtime import executor

    executor.SECONDS_TO_RETURN, executor._TICK = 0.002, 0.002
    inside = []

    def turn():
        if inside:
            note("fault: two turns overlap")
        inside.append(None)
        try:
            yield
        finally:
            try:
                time.sleep(0.003)
            except KeyboardInterrupt:
                note("fault: a clean-up was interrupted")
            inside.clear()

    @server.tool
    def work(
        seconds: float, ctx: Context, _: Annotated[None, Depends(turn)], asks=False, outstays=False
    ) -> str:
        try:
            while outstays and not ctx.cancelled:
                note(f"outstaying by {seconds:g}")
                time.sleep(0.001)
            for step in range(int(seconds * 1000)):
                time.sleep(0.001)
                ctx.info(step)  # so that much of the time is spent in our own code
            return ctx.elicit("Which word?") if asks else "worked"
        except KeyboardInterrupt as interrupt:
            frames = list(traceback.walk_tb(interrupt.__traceback__))
            if not ctx.cancelled:
                note("fault: the wrong call was interrupted")
            elif frames[1:] and frames[1][0].f_code.co_name not in ("on_signal", "elicit", "note"):
                note("fault: our own code was interrupted")
            note("interrupted")
            raise

    server.tool(work, name="brief_work", timeout=0.02)
"""


class Host:
    """Sends at random, answers questions, and knows what each reply must say."""

    def __init__(self, peer, gates, era, chance):
        self.peer, self.gates, self.era, self.chance = peer, gates, era, chance
        self.ids, self.unsent, self.gate = itertools.count(1), b"", None
        #: The params of each request, and the text that its reply must hold, by id.
        self.params, self.expected = {}, {}
        self.replies, self.cancelled, self.gated, self.may_fail = Counter(), set(), set(), set()

    def greet(self):
        self.peer.greet(self.era, CAN_ANSWER)

    def post(self, **message):
        self.unsent += json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        if self.chance.random() < 0.3:
            self.flush()

    def flush(self):
        self.peer.write(self.unsent)
        self.unsent = b""

    def call(self, expected, params):
        id = f"call {next(self.ids)}"
        self.params[id], self.expected[id] = params, expected
        self.post(id=id, method="tools/call", params={**params, "_meta": self.peer.meta or {}})
        return id

    def begin(self, tool, expected, **arguments):
        """Call the sync or the async form of a tool, some of the time through nested requests."""
        name = tool + self.chance.choice(["", "_async"])
        while tool != "ask" and self.chance.random() < 0.25:
            arguments = {"name": name, "arguments": arguments}
            name = self.chance.choice(["relay", "relay_async"])
        return self.call(expected, {"name": name, "arguments": arguments})

    def quick(self):
        word = f"word {next(self.ids)}."
        self.begin("echo", word, message=word * self.chance.choice([1, 1, 1, 1000]))

    def slow(self):
        key = f"key {next(self.ids)}x"
        self.gated.add(self.begin("hold", key, key=key, gate=self.gate))

    def overrun(self):
        self.begin("overrun", "timed out", key="overrun", gate="never")

    def fail(self):
        self.begin("fail", "no such row")

    def ask(self):
        self.begin("ask", "plum")

    def work(self):
        asks, seconds = self.chance.random() < 0.3, self.chance.choice([0, 0.002, 0.01])
        arguments = {"seconds": seconds, "asks": asks}
        self.call("plum" if asks else "worked", {"name": "work", "arguments": arguments})

    def overwork(self):
        """It is interrupted, or where that cannot be, it ends a little late."""
        arguments = {"seconds": 0.03, "outstays": True}
        self.call("timed out", {"name": "brief_work", "arguments": arguments})

    def interrupt(self):
        """Cancel a call that has begun, and that only an interrupt ends in time."""
        id = self.call(None, {"name": "work", "arguments": {"seconds": 600, "outstays": True}})
        self.flush()
        self.gates.noted("outstaying by 600")
        self.cancelled.add(id)
        self.post(method="notifications/cancelled", params={"requestId": id})
        self.call("worked", {"name": "work", "arguments": {"seconds": 0}})

    def cancel(self):
        if recent := list(self.expected)[-8:]:
            self.cancelled.add(id := self.chance.choice(recent))
            self.post(method="notifications/cancelled", params={"requestId": id})

    def ping(self):
        """Its reply must come while the gate is shut, so no gated call can have made way."""
        id = f"ping {next(self.ids)}"
        self.expected[id] = None
        self.post(id=id, method="ping")
        self.listen_until(lambda: self.replies[id])
        assert not any(self.replies[id] for id in self.gated)

    def play(self, gate):
        self.gate, self.gated = gate, set()
        steps = [self.quick, self.slow, self.overrun, self.fail, self.ask, self.cancel, self.ping]
        steps += [self.work, self.overwork]
        for step in self.chance.choices(steps, [6, 3, 1, 1, 2, 4, 2, 4, 2], k=STEPS):
            step()
        self.ping()

    def unanswered(self):
        return {id for id in self.expected if not self.replies[id]} - self.cancelled

    def listen_until(self, is_done):
        while not is_done():
            self.flush()
            message = self.peer.others.pop(0) if self.peer.others else self.peer.receive()
            assert message is not None, self.peer.stderr
            self.hear(message)

    def hear(self, message):
        if message.get("method") == "elicitation/create":
            if not self.peer.process.stdin.closed:
                self.post(id=message["id"], result=agreed("plum"))
        elif "method" not in message:
            self.take_reply(message["id"], message)

    def take_reply(self, id, reply):
        self.replies[id] += 1
        assert self.replies[id] == 1, f"a second reply: {reply}"
        if id in self.may_fail:
            return
        assert "result" in reply, reply
        if (result := reply["result"]).get("resultType") == "input_required":
            answers = dict.fromkeys(result["inputRequests"], agreed("plum"))
            retry = {"inputResponses": answers, "requestState": result["requestState"]}
            if not self.peer.process.stdin.closed:
                again = self.call("plum", {**self.params[id], **retry})
                if id in self.cancelled:  # which may have withdrawn the question
                    self.may_fail.add(again)
        elif self.expected[id] is not None:
            assert self.expected[id] in text_of(reply), (self.params[id], reply)

    def settle(self):
        self.gates.open(self.gate)
        self.listen_until(lambda: not self.unanswered())
        assert [path.name for path in self.gates.folder.glob("fault*")] == []

    def finish(self):
        """End the input in the middle of things. Only a question may fail for that."""
        self.may_fail |= {id for id in self.expected if self.expected[id] == "plum"}
        self.flush()
        self.peer.process.stdin.close()
        self.gates.open(self.gate)
        for message in self.peer.finish():
            self.hear(message)
        assert self.unanswered() == set()
        assert self.peer.process.returncode == 0, self.peer.stderr
        assert "internal error" not in self.peer.stderr
        assert "KeyboardInterrupt" not in self.peer.stderr and "Interrupted" not in self.peer.stderr
        assert [path.name for path in self.gates.folder.glob("fault*")] == []


SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))]


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_mix_of_everything_across_processes(tmp_path, seed, era):
    chance = random.Random(seed)
    for threads in (64, 3):
        (folder := tmp_path / str(threads)).mkdir()
        gates = Gates(folder)
        with gates.stdio(TURNS, max_threads=threads) as peer:
            host = Host(peer, gates, era, chance)
            host.greet()
            for turn in range(ROUNDS):
                host.play(f"{threads}-{turn}")
                host.settle()
            host.interrupt()
            host.settle()
            host.play(f"{threads}-last")
            host.finish()
        assert gates.has("interrupted")


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_mix_of_everything_across_restarts_of_run_async(tmp_path, seed, era):
    gates, chance = Gates(tmp_path), random.Random(seed)
    with gates.stdio(TURNS, run=RESTARTING, max_threads=chance.choice([3, 8])) as peer:
        host = Host(peer, gates, era, chance)
        for run in range(1, ROUNDS):
            host.greet()
            host.play(f"{run}-whole")
            host.settle()
            host.play(f"{run}-cut short")
            gates.open(f"stop {run}")
            for _ in range(10):  # these race with the stop
                host.quick()
            host.flush()
            host.may_fail |= set(host.expected)
            gates.noted(f"stopped {run}")
            gates.open(f"start {run + 1}")
            host.settle()
        host.greet()
        host.play("last")
        host.finish()
