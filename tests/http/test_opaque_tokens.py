"""A verifier function, a static token, and what is bound to a principal."""

import pytest

from mcpkit import DefinitionError
from mcpkit.auth import Auth
from tests.http.issuer import RESOURCE
from tests.http.support import HANDSHAKE, SERVED, Caller, Process, eventually
from tests.wire import cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["verify", "verify_later"])
def verified(request):
    with Process("--verify", f"{SERVED}:{request.param}", "--scope", "read") as process:
        yield process


def test_the_verifier_decides(verified):
    assert Caller(verified.url, token="second-token").call("whoami").text() == "second ['read']"
    for token, status in {None: 401, "unknown": 401, "scopeless-token": 403}.items():
        assert Caller(verified.url, token=token).call("record", line="ran").status == status
    assert "ran" not in verified.journal


def test_a_verifier_that_fails_lets_no_one_in_and_logs_no_token(verified):
    response = Caller(verified.url, token="crash-hunter2").call("record", line="ran")
    assert response.status == 503 and "ran" not in verified.journal
    eventually(lambda: "ConnectionError" in verified.log)
    assert "hunter2" not in verified.whole_log("first-token") + response.reason()


def test_another_principals_session_is_refused(verified):
    owner = Caller(verified.url, HANDSHAKE, token="first-token").greet()
    headers = {"mcp-session-id": owner.session}
    other = Caller(verified.url, HANDSHAKE, token="second-token", headers=headers)
    assert other.request("ping").status == 404
    with owner.listen():
        assert [other.http(verb).status for verb in ("GET", "DELETE")] == [404] * 2
    assert owner.request("ping", headers={"authorization": None}).status == 401
    assert owner.request("ping").result() == {}


def test_another_principals_state_is_refused(verified):
    owner, other = (Caller(verified.url, token=t) for t in ("first-token", "second-token"))
    asked = owner.call("ask_city").result()
    assert other.answer("ask_city", asked).refusal() == (400, -32602)
    assert owner.answer("ask_city", asked).text() == "You chose Paris"


def test_a_static_token():
    with Process("--token-env", "TOKEN", "--scope", "write", env={"TOKEN": "hunter2\n"}) as served:
        assert Caller(served.url, token="hunter2").call("erase", line="yes").text() == "erased"
        for token in (None, "hunter", "hunter22", "HUNTER2", "hünter2"):
            response = Caller(served.url, token=token).call("erase", line="no")
            assert response.status == 401
            assert response.headers["www-authenticate"].startswith("Bearer ")
        asking = {"origin": "http://localhost:6274"}
        assert Caller(served.url).http("OPTIONS", headers=asking).status == 204
        served.stop()
        assert served.journal == ["yes"] and "hunter" not in served.log


def test_an_empty_static_token_stops_the_start():
    done = cli(SERVED, "--http", "--port", 0, "--token-env", "TOKEN", env={"TOKEN": " "})
    assert done.returncode != 0 and "TOKEN holds no token" in done.stderr


def test_without_auth_a_scoped_tool_never_runs(served, caller):
    assert caller.call("erase", line="anonymous").status == 403
    assert "anonymous" not in served.journal


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "needs an issuer"),
        ({"issuer": "https://login.example.com"}, "needs resource="),
        ({"issuer": "http://login.example.com", "resource": RESOURCE}, "must be https"),
    ],
)
def test_a_mistake_in_auth_fails_at_definition(settings, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        Auth(**settings)
