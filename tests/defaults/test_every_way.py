"""Each guard against each way to a function, on both transports."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.http.support import Process
from tests.plugins.deployment import CAPABILITIES, HttpClient, StdioClient
from tests.wire import STATELESS

pytestmark = pytest.mark.slow

GUARDED = Path(__file__).with_name("guarded.py")
FLAGS = {"read-only": ["--read-only"], "only": ["--only", "relay,read_more"]}
GUARDS = [*FLAGS, "filter", "scopes", "middleware", "redaction", "confirmation"]


def call(client, name, /, **arguments):
    return client.request("tools/call", {"name": name, "arguments": arguments})


def with_the_rest(client, reply):
    replies = [reply]
    while found := re.search(r'read_more\(cursor="(.+?)"\)', str(replies[-1])):
        replies.append(call(client, "read_more", cursor=found[1]))
    return replies


def when_done(client, reply):
    id = reply.get("result", {}).get("taskId")
    return client.settled(id) if id else reply


def in_parts_from_a_task(client):
    return with_the_rest(client, when_done(client, call(client, "job", lines=400)))


WAYS = {
    "direct": lambda client: call(client, "act"),
    "search": lambda client: call(client, "call_tool", name="act"),
    "read_more": lambda client: with_the_rest(client, call(client, "act", lines=400)),
    "task": lambda client: when_done(client, call(client, "job")),
    "submit": lambda client: call(client, "relay"),
    "included": lambda client: call(client, "inner_act"),
    "search for a task": lambda client: when_done(client, call(client, "call_tool", name="job")),
    "search for an included tool": lambda client: call(client, "call_tool", name="inner_act"),
    "read_more of a task": in_parts_from_a_task,
}


@pytest.fixture(scope="module", params=["stdio", "http"])
def transport(request):
    return request.param


@pytest.fixture(scope="module", params=["none", *GUARDS])
def served(request, transport, tmp_path_factory):
    guard, folder = request.param, tmp_path_factory.mktemp("guarded")
    flags, env = FLAGS.get(guard, []), {"GUARD": guard, "FOLDER": str(folder)}
    with ExitStack() as stack:
        if transport == "stdio":
            client = writer = stack.enter_context(StdioClient(f"{GUARDED}:server", *flags, env=env))
            client.greet(STATELESS, CAPABILITIES)
        else:
            url = stack.enter_context(Process(*flags, target=f"{GUARDED}:server", env=env)).url
            client, writer = HttpClient(url, "read"), HttpClient(url, "read.write")
        # Scopes are for callers with a token. On stdio the caller is the local user.
        guard = "none" if (guard, transport) == ("scopes", "stdio") else guard
        yield SimpleNamespace(guard=guard, folder=folder, client=client, writer=writer)


@pytest.mark.parametrize("way", WAYS)
def test_no_call_and_no_result_gets_past_a_guard(served, way):
    effects = served.folder / "effects"
    effects.write_text("")
    seen = str(WAYS[way](served.client))
    is_past_middleware = way == "submit" and served.guard in ("middleware", "redaction")
    if served.guard == "none" or is_past_middleware:
        assert effects.read_text() == "x"
        assert seen.count("private") == (400 if "read_more" in way else 1)
    elif served.guard == "redaction":
        assert effects.read_text() == "x" and "private" not in seen
        assert seen.count("redacted") == (400 if "read_more" in way else 1)
    else:
        assert effects.read_text() == "" and "private" not in seen


@pytest.mark.parametrize("served", ["none", "filter", "scopes"], indirect=True)
def test_a_waiting_result_is_guarded_when_it_is_fetched(served):
    (served.folder / "allowed").touch()
    first = call(served.writer, "act", lines=400)
    id = served.writer.start("job")
    assert "private" in str(served.writer.settled(id))
    (served.folder / "allowed").unlink()
    later = with_the_rest(served.client, first)[1:]
    fetched = served.client.request("tasks/get", {"taskId": id})
    assert later and ("private" in str(later)) == (served.guard == "none")
    assert ("private" in str(fetched)) == (served.guard == "none")
