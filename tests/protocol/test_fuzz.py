"""Seeded fuzzing. FUZZ_EXAMPLES raises the number of examples for each test."""

import json
import os
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from mcpkit import DefinitionError, ProtocolError, Server
from mcpkit.testing import Client
from tests.protocol.support import ACCEPT, CAN_ANSWER, EVERYTHING, LOG_LEVEL, is_question
from tests.wire import HANDSHAKE_REVISIONS, REVISIONS, STATELESS, Peer, stateless_meta

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
pick = st.sampled_from
#: JSON has no infinity, but this number is valid JSON and overflows to it.
OVERFLOW = "<1e999>"
texts = st.text(max_size=8) | pick(["\ud800", "\\ud800", "{}", "null", "a" * 300, OVERFLOW])
scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts
values = st.recursive(
    scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(texts, v, max_size=3), max_leaves=4
)


def mostly(sensible):
    return st.integers(0, 5).flatmap(lambda n: values if n == 5 else sensible)


def record(required=(), /, **optional):
    fields = {key: mostly(value) for key, value in dict(required).items()}
    return st.fixed_dictionaries(fields, optional={k: mostly(v) for k, v in optional.items()})


uris = pick(["data://text", "data://guarded"]) | st.builds(
    "data://bytes/{}/{}?{}".format, pick(["small", "%ff", ""]), texts, pick(["", "n=2", "n", "m=1"])
)
kinds = pick(["confirm", "form", "choices", "url", "sample", "audio", "roots"])
answers = record(
    action=pick(["accept", "decline"]),
    content=record(name=texts, age=scalars, value=values, type=st.just("text"), text=texts),
    roots=st.lists(record(uri=texts), max_size=2),
)
retry = {"inputResponses": st.dictionaries(pick(["key", "x"]), answers), "requestState": st.none()}
PARAMS = {
    "initialize": record(
        protocolVersion=pick(REVISIONS), capabilities=st.just(CAN_ANSWER), clientInfo=values
    ),
    "logging/setLevel": record(level=pick(["debug", "error"])),
    "resources/subscribe": record(uri=uris),
    "resources/unsubscribe": record(uri=uris),
    "subscriptions/listen": record(
        notifications=record(toolsListChanged=st.booleans(), resourceSubscriptions=st.lists(uris))
    ),
    "tools/call": record({"name": st.just("ask"), "arguments": record({"kind": kinds})}, **retry)
    | record(
        {"name": pick(["add", "blocks", "whole", "report", "refuse", "delete", "change"])},
        arguments=record(a=scalars) | record(name=texts, note=values),
        **retry,
    ),
    "prompts/get": record(
        {"name": pick(["talk", "asking"])}, arguments=record(tone=texts), **retry
    ),
    "resources/read": record({"uri": uris}, **retry),
    "completion/complete": record(
        {
            "ref": pick(
                [
                    {"type": "ref/prompt", "name": "talk"},
                    {"type": "ref/resource", "uri": "data://text"},
                    {"type": "ref/resource", "uri": "data://bytes/{size}/{+rest}{?n}"},
                ]
            ),
            "argument": record({"name": pick(["tone", "size", "n"]), "value": texts}),
        },
        context=record(arguments=values),
    ),
    **dict.fromkeys(
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"],
        record(cursor=texts.map("tools:{}".format)),
    ),
    **dict.fromkeys(["ping", "server/discover", "absent"], record()),
}
metas = record(progressToken=scalars) | record(
    {key: st.just(value) for key, value in stateless_meta(CAN_ANSWER).items()},
    **{LOG_LEVEL: st.just("debug"), "progressToken": scalars},
)
methods = pick([*PARAMS, *["tools/call", "prompts/get", "resources/read"] * 4])


def line_of(message):
    return json.dumps(message).replace(f': "{OVERFLOW}"', ": 1e999").encode() + b"\n"


@pytest.fixture(scope="module")
def peer():
    with Peer(EVERYTHING) as peer:
        yield peer
        assert [message for message in peer.finish() if "method" not in message] == []


def until_quiet(peer):
    """What comes ahead of the reply to a ping."""
    peer.send(id="quiet", method="ping")
    messages = []
    while (message := peer.receive(10)) != {"jsonrpc": "2.0", "id": "quiet", "result": {}}:
        assert message is not None, peer.stderr
        messages.append(message)
    peer.transcript.clear()
    return messages


@st.composite
def damaged_lines(draw):
    line = bytearray(b'{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"a"}}')
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(line)))
        scrap = st.binary(max_size=2) | pick([b"[" * 200, b"9" * 5000, b'"', b"\\", b"\\ud800"])
        line[at : at + draw(st.integers(0, 3))] = draw(scrap)
    return bytes(line)


envelopes = record(
    {"jsonrpc": st.just("2.0")}, id=scalars, method=st.just("ping"), params=values, result=values
)


@fuzz
@given(st.binary() | damaged_lines() | (envelopes | values).map(line_of))
def test_any_line_gets_one_reply_unless_it_needs_none(peer, line):
    peer.greet()
    line = line.replace(b"\n", b"")
    assume(line.strip(b" \t\r\0\xef\xbb\xbf\x1a"))
    try:
        message = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        message = None
    needs_none = (
        isinstance(message, dict)
        and message.get("jsonrpc") == "2.0"
        and (
            isinstance(message["method"], str) and "id" not in message
            if "method" in message
            else "result" in message or "error" in message
        )
    )
    peer.write(line + b"\n")
    replies = until_quiet(peer)
    assert len(replies) == (0 if needs_none else 1)
    assert all(reply.get("error", {}).get("code") != -32603 for reply in replies)


@fuzz
@given(st.data(), methods, mostly(metas), mostly(answers))
def test_any_request_gets_exactly_one_reply(peer, data, method, meta, answer):
    revision = data.draw(pick(HANDSHAKE_REVISIONS))
    peer.greet(revision, CAN_ANSWER)
    params = {**data.draw(PARAMS[method]), "_meta": meta}
    peer.write(line_of({"jsonrpc": "2.0", "id": "fuzz", "method": method, "params": params}))
    while "method" in (message := peer.receive(10)):
        if is_question(message):
            usable = answer if isinstance(answer, dict) else {"content": answer}
            peer.write(line_of({"jsonrpc": "2.0", "id": message["id"], "result": usable}))
        elif message["method"] == "notifications/subscriptions/acknowledged":
            peer.send(method="notifications/cancelled", params={"requestId": "fuzz"})
            break
    else:
        assert message["id"] == "fuzz"
        if state := message.get("result", {}).get("requestState"):  # it has paused, in its turn
            usable = answer if isinstance(answer, dict) else {"content": answer}
            for each in (usable, {}):  # the first may not even be read
                sent = dict.fromkeys(message["result"]["inputRequests"], each)
                again = {**params, "requestState": state, "inputResponses": sent}
                peer.write(line_of({"jsonrpc": "2.0", "id": 1, "method": method, "params": again}))
                assert peer.reply(1).get("error", {}).get("code") != -32603
        error = message.get("error", {})
        # Before 2026-07-28, a resource or prompt has no other code for this refusal.
        assert error.get("code") != -32603 or "needs a client that supports" in error["message"]
    assert until_quiet(peer) == []


@fuzz
@given(values, st.floats(0, 1), st.integers(0, 2), texts)
def test_a_signed_token_verifies_only_unchanged(speaking, note, place, removed, inserted):
    peer = speaking(STATELESS)
    call = {"name": "delete", "arguments": {"name": "a", "note": note}}
    asked = peer.request("tools/call", call)["result"]
    token, accepted = asked["requestState"], dict.fromkeys(asked["inputRequests"], ACCEPT)
    at = int(place * len(token))
    changed = token[:at] + inserted + token[at + removed :]
    retry = {**call, "inputResponses": accepted, "requestState": changed}
    reply = peer.request("tools/call", retry)
    assert reply.get("error", {}).get("code") == (None if changed == token else -32602)
    assert peer.text("take_deleted") == ('["a"]' if changed == token else "[]")
    peer.transcript.clear()


def serving(template):
    server = Server("templates")
    server.resource(template, name="r")(lambda a="", b="", c="": [a, b, c])
    return server


filled = st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)


@fuzz
@given(
    pick(["x://{a}/{b}/{c}", "x://{a}/{+b}/v/{c}.txt", "x:{+a}@{b}{?c}", "x://{a}{?b,c}"]),
    st.tuples(filled, filled, filled),
)
def test_a_template_gives_back_what_was_put_in(template, parts):
    a, b, c = (quote(part, safe="") for part in parts)
    pattern = template.replace("{?c}", "?c={c}").replace("{?b,c}", "?c={c}&b={b}")
    with Client(serving(template)) as client:
        assert json.loads(client.read(pattern.replace("+", "").format(a=a, b=b, c=c))) == [*parts]


scraps = pick([*"/?#&=%.{}+a", "%41", "%ff", "é", "\ud800", "c="])
variables = pick(["{a}", "{b}", "{+a}", "{+c}", "{?b,c}", "{?c}", "{?,}", "/", "/"])


@fuzz
@given(st.lists(variables | scraps, max_size=5), st.lists(st.lists(scraps), max_size=5))
def test_any_template_and_uri_is_served_or_refused(template, uris):
    try:
        server = serving("x://" + "".join(template))
    except DefinitionError:
        return
    with Client(server) as client:
        for uri in uris:
            try:
                assert len(json.loads(client.read("x://" + "".join(uri)))) == 3
            except ProtocolError as error:
                assert error.code == -32602
