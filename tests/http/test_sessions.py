import pytest

from tests.http.support import AGREED, HANDSHAKE, Caller, Process, Response
from tests.wire import HANDSHAKE_REVISIONS


@pytest.fixture
def caller(served):
    return Caller(served.url, HANDSHAKE).greet()


@pytest.mark.parametrize("revision", HANDSHAKE_REVISIONS)
def test_the_id_alone_carries_the_handshake(served, revision):
    session = Caller(served.url, revision).greet().session
    assert all("!" <= character <= "~" for character in session)
    headers = {"mcp-session-id": session, "mcp-protocol-version": None}
    described = Caller(served.url, revision, headers=headers).call("describe_client").text()
    assert described == f"tests {revision} ['elicitation']"


def test_each_handshake_has_its_own_id(served, caller):
    assert Caller(served.url, HANDSHAKE).greet().session != caller.session


def test_large_capabilities_still_fit_a_proxys_header_buffer(served):
    large = {"elicitation": {"form": {}}, "experimental": {"x": {"y": "z" * 100_000}}}
    caller = Caller(served.url, HANDSHAKE).greet(large)
    assert len(caller.session) < 2048
    with caller.call("ask_city") as stream:
        assert stream.receive()["method"] == "elicitation/create"


def test_a_stateless_request_ignores_a_session_id(served):
    response = Caller(served.url, headers={"mcp-session-id": "stale"}).call("add", a=1, b=2)
    assert response.text() == "3" and "mcp-session-id" not in response.headers


@pytest.mark.parametrize("verb", ["POST", "GET", "DELETE"])
def test_a_forged_id_is_404(served, caller, verb):
    body, signature = caller.session.split(".")
    other_body = Caller(served.url, HANDSHAKE).greet().session.split(".")[0]
    state = Caller(served.url).call("ask_city").result()["requestState"]
    for forged in ("", "made-up", "é.é", body, f"{body}.", f"{other_body}.{signature}", state):
        ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}' if verb == "POST" else None
        assert caller.http(verb, ping, {"mcp-session-id": forged}).status == 404


def test_a_live_question_is_answered_by_post(caller):
    stream = caller.call("ask_city")
    question = stream.receive()
    assert question["params"]["message"] == "Which city?"
    assert caller.post(id=question["id"], result=AGREED).status == 202
    assert stream.text() == "You chose Paris"


def test_only_the_session_that_was_asked_can_answer(served, caller):
    with caller.call("ask_city") as stream:
        other = Caller(served.url, HANDSHAKE).greet()
        refused = other.post(id=stream.receive()["id"], result=AGREED)
    assert refused.status == 400 and "Mcp-Session-Id" in refused.reason()


def test_only_the_session_that_called_can_cancel(served, caller):
    connection = caller.begin_call("hold", key="mine")
    served.noted("mine began")
    other = Caller(served.url, HANDSHAKE).greet()
    other.post(method="notifications/cancelled", params={"requestId": caller.last_id})
    other.call("release", key="mine").result()
    assert Response(connection).text() == "mine"


def test_the_log_level_is_kept_between_requests(caller):
    assert caller.call("count").messages()[0]["params"] == {"level": "info", "data": "counted"}
    caller.request("logging/setLevel", {"level": "error"}).result()
    assert len(caller.call("count").messages()) == 1


def test_the_newest_get_stream_takes_over(caller):
    first = caller.listen()
    with caller.http("GET") as second:
        assert first.messages() == []
        caller.call("change").result()
        assert second.receive()["params"] == {"uri": "memo://today"}


def test_delete_ends_the_session_and_all_that_it_has_open(served, caller):
    stream, running = caller.listen(), caller.begin_call("hold", key="deleted")
    served.noted("deleted began")
    assert caller.http("DELETE").status == 204
    assert stream.messages() == []
    assert Response(running).reason() == "The session was ended"
    served.noted("deleted cancelled")
    assert caller.request("ping").status == caller.http("DELETE").status == 404


def test_a_session_outlives_a_restart_only_with_the_same_secret(served):
    with Process(env={"MCPKIT_SECRET": "the same"}) as before:
        caller = Caller(before.url, HANDSHAKE).greet()
    with Process(env={"MCPKIT_SECRET": "the same"}) as after:
        caller.url = after.url
        assert caller.call("describe_client").text() == "tests 2025-11-25 ['elicitation']"
    caller.url = served.url
    assert caller.request("ping").status == 404
