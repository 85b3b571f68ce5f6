"""`run --reload`, with a connected client and real edits."""

import sys
import textwrap
import time

import pytest

from tests.plugins.waiting import eventually
from tests.wire import ERAS, STATELESS, Peer, cli

pytestmark = pytest.mark.slow

SOURCE = """
import os, time
from pathlib import Path
from mcpkit import Context, resource, tool
from beside import WORD

@tool
def version() -> str:
    return "VERSION " + WORD

@tool
def pid() -> int:
    return os.getpid()

@tool
def hold(ctx: Context) -> str:
    ctx.report_progress(1)
    while not Path(__file__).with_name("go").exists() and not ctx.cancelled:
        time.sleep(0.01)
    Path(__file__).with_name("ended").write_text(str(ctx.cancelled))
    return "held by VERSION"

@tool(confirm="Sure?")
def ask() -> str:
    return "asked"

@tool
def die() -> None:
    os._exit(1)

@tool
def touch(ctx: Context) -> None:
    ctx.debug("touching")
    ctx.server.resource_changed("note://a")

@resource("note://a")
def note() -> str:
    return "a"
"""
LIST_CHANGED = "notifications/tools/list_changed"
PROGRESS = {"_meta": {"progressToken": 1}}


class Host(Peer):
    def __init__(self, folder, revision, source=None):
        self.file = folder / "served.py"
        (folder / "beside.py").write_text("WORD = 'a'\n")
        self.file.write_text(source or SOURCE.replace("VERSION", "1"))
        super().__init__("run", "--reload", self.file)
        self.greet(revision, {"elicitation": {"form": {}}})
        if revision == STATELESS:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": ["note://a"]}
            self.subscription = self.begin("subscriptions/listen", {"notifications": wanted})
            self.hear("notifications/subscriptions/acknowledged")

    def hear(self, method):
        return self.until(lambda message: message.get("method") == method)

    def save(self, version, more=""):
        """Save a good version, and give the notification that follows."""
        self.file.write_text(SOURCE.replace("VERSION", str(version)) + textwrap.dedent(more))
        return self.hear(LIST_CHANGED)

    def tools(self):
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]


@pytest.fixture(params=ERAS)
def host(request, tmp_path):
    with Host(tmp_path, request.param) as host:
        yield host


def test_an_edit_is_served_and_announced(host):
    assert host.text("version") == "1 a"
    heard = host.save(2, "@tool\ndef added() -> None: ...")
    if host.meta:
        stamp = {"io.modelcontextprotocol/subscriptionId": host.subscription}
        assert heard["params"] == {"_meta": stamp}
    assert "added" in host.tools()
    assert host.text("version") == "2 a"
    host.file.with_name("beside.py").write_text("WORD = 'b'\n")
    eventually(lambda: host.text("version") == "2 b")
    host.finish()
    assert host.process.returncode == 0
    replies = [message["id"] for message in host.transcript if "method" not in message]
    assert sorted(replies) == list(range(1001, host.last_id + 1))
    assert sum("acknowledged" in m.get("method", "") for m in host.transcript) == bool(host.meta)


def test_a_syntax_error_is_reported_and_the_next_save_recovers(host):
    host.file.write_text("def broken(:\n")
    eventually(lambda: "SyntaxError" in host.stderr and "not reloaded" in host.stderr)
    assert 'served.py", line 1' in host.stderr
    assert host.text("version") == "1 a"
    assert not host.others
    host.save(2)
    assert host.text("version") == "2 a"


@pytest.mark.parametrize("revision", ERAS)
def test_a_file_that_is_broken_from_the_start(tmp_path, revision):
    with Host(tmp_path, revision, "def broken(:\n") as host:
        assert host.tools() == ["load_error"]
        assert "SyntaxError" in host.text("load_error")
        host.save(2)
        assert host.text("version") == "2 a"


def test_a_save_whose_import_hangs(tmp_path):
    with Host(tmp_path, STATELESS) as host:
        host.file.write_text("import time\nprint('hanging', flush=True)\ntime.sleep(40)\n")
        eventually(lambda: "hanging" in host.stderr)
        assert host.text("version") == "1 a"
        host.save(2)
        assert host.text("version") == "2 a"


def test_an_editor_that_saves_by_renaming(host):
    for version in (2, 3):
        draft = host.file.with_name("served.py.tmp")
        draft.write_text(SOURCE.replace("VERSION", str(version)))
        draft.replace(host.file)
        eventually(lambda version=version: host.text("version") == f"{version} a")


def test_other_files_cause_no_restart(tmp_path):
    with Host(tmp_path, STATELESS) as host:
        pid = host.text("pid")
        (tmp_path / "notes.txt").write_text("data")
        time.sleep(1)
        assert (host.text("pid"), host.others) == (pid, [])


def test_subscriptions_and_the_log_level_survive(host):
    if not host.meta:
        host.request("resources/subscribe", {"uri": "note://a"})
        host.request("logging/setLevel", {"level": "debug"})
    host.save(2)
    host.call("touch")
    assert host.hear("notifications/resources/updated")["params"]["uri"] == "note://a"
    if not host.meta:
        assert host.hear("notifications/message")["params"]["data"] == "touching"


def test_a_refused_subscription_is_not_replayed(tmp_path):
    with Host(tmp_path, STATELESS) as host:
        refused = host.request("subscriptions/listen", {"notifications": "all"})
        host.save(2)
        host.finish()
        assert [m for m in host.transcript if m.get("id") == refused["id"]] == [refused]


def test_a_call_in_flight_finishes_on_the_old_code(host):
    id = host.begin("tools/call", {"name": "hold", **PROGRESS})
    host.hear("notifications/progress")
    host.save(2)
    assert host.text("version") == "2 a"
    host.file.with_name("go").touch()
    assert host.reply(id)["result"]["content"][0]["text"] == "held by 1"


def test_a_call_in_flight_can_still_be_cancelled(host):
    id = host.begin("tools/call", {"name": "hold", **PROGRESS})
    host.hear("notifications/progress")
    host.save(2)
    host.send(method="notifications/cancelled", params={"requestId": id})
    ended = host.file.with_name("ended")
    assert eventually(lambda: ended.exists() and ended.read_text()) == "True"
    host.finish()
    assert not [message for message in host.transcript if message.get("id") == id]


def test_a_question_can_be_answered_after_a_save(host):
    yes = {"action": "accept", "content": {}}
    if host.meta:
        asked = host.call("ask")
        host.save(2)
        answers = dict.fromkeys(asked["inputRequests"], yes)
        retry = {"inputResponses": answers, "requestState": asked["requestState"]}
        reply = host.request("tools/call", {"name": "ask", "arguments": {}, **retry})
    else:
        id = host.begin("tools/call", {"name": "ask"})
        question = host.hear("elicitation/create")
        host.save(2)
        host.send(id=question["id"], result=yes)
        reply = host.reply(id)
    assert reply.get("result", {}).get("content") == [{"type": "text", "text": "asked"}], reply


def test_an_answer_reaches_only_the_version_that_asked(tmp_path):
    with Host(tmp_path, "2025-11-25") as host:
        old_call = host.begin("tools/call", {"name": "ask"})
        old_question = host.hear("elicitation/create")
        host.save(2)
        new_call = host.begin("tools/call", {"name": "ask"})
        new_question = host.hear("elicitation/create")
        assert new_question["id"] != old_question["id"]
        host.send(id=old_question["id"], result={"action": "accept", "content": {}})
        host.send(id=new_question["id"], result={"action": "decline"})
        assert not host.reply(old_call)["result"].get("isError")
        assert host.reply(new_call)["result"]["isError"]


def test_a_crash_is_answered_and_the_next_save_recovers(host):
    for tool in ("die", "version"):
        error = host.request("tools/call", {"name": tool})["error"]
        assert error["code"] == -32603 and "saving a file" in error["message"]
    host.save(2)
    assert host.text("version") == "2 a"


def test_bad_input_is_answered_through_the_relay(host):
    host.write(b"{not json\n")
    assert host.until(lambda message: "error" in message)["error"]["code"] == -32700
    assert host.text("version") == "1 a"


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_the_code_does_not_outlive_the_relay(tmp_path, end):
    with Host(tmp_path, STATELESS) as host:
        getattr(host.process, end)()
        host.process.wait(30)
        # The child shares the relay's stderr, which therefore ends only once both are gone.
        eventually(lambda: host._errors[-1:] == [b""])


def test_a_missing_file_stops_the_start(tmp_path):
    done = cli("run", "--reload", tmp_path / "absent.py")
    assert done.returncode == 2 and "no such file" in done.stderr


def test_a_missing_extra_is_named(tmp_path):
    (tmp_path / "served.py").write_text(SOURCE)
    code = (
        "import runpy, sys; sys.modules['watchfiles'] = None;"
        "runpy.run_module('mcpkit', run_name='__main__')"
    )
    with Peer(command=[sys.executable, "-c", code, "--reload", "served.py"], cwd=tmp_path) as peer:
        assert peer.finish() == []
        assert peer.process.returncode == 2
        assert "watchfiles" in peer.stderr and len(peer.stderr.splitlines()) == 1
