"""A server that trusts more than one issuer."""

import json

import pytest

from tests.http.issuer import Issuer
from tests.http.support import HANDSHAKE, SERVED, Caller, Process, eventually
from tests.wire import cli, write_module

pytestmark = pytest.mark.slow

JOBS = """
from mcpkit import Server
from mcpkit.plugins.tasks import task

server = Server("jobs")
server.use("tasks")

@server.tool
@task
def work() -> str:
    return "done"
"""
_ABLE = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
TAKES_TASKS = {"_meta": {"io.modelcontextprotocol/clientCapabilities": _ABLE}}


@pytest.fixture
def second():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def both(issuer, second):
    return [*issuer.flags, "--issuer", second.url]


def whoami(served, token):
    return Caller(served.url, token=token).call("whoami")


def test_each_is_advertised_and_signs_only_for_itself(issuer, second, both):
    with Process(*both, "--issuer", issuer.url) as served:
        found = Caller(served.url).http("GET", path="/.well-known/oauth-protected-resource")
        assert json.loads(found.body)["authorization_servers"] == [issuer.url, second.url]
        assert whoami(served, issuer.token()).text() == "first ['read']"
        assert whoami(served, second.token()).text() == f"{second.url}#first ['read']"
        assert whoami(served, second.token(iss=issuer.url)).status == 401
        assert whoami(served, issuer.token(iss=second.url)).status == 401


def test_no_sub_passes_for_another_subject(issuer, second, both):
    heads = ["", f"{issuer.url}#", f"{second.url}#", f"{issuer.url}#{second.url}#"]
    tokens = [each.token(sub=f"{head}first") for each in (issuer, second) for head in heads]
    with Process(*both) as served:
        assert len({whoami(served, token).text() for token in tokens}) == len(tokens)


def test_an_audience_for_one_does_not_lock_out_the_other(issuer, second, both):
    with Process(*both, "--audience", "api://notes") as served:
        assert whoami(served, issuer.token()).status == 200
        assert whoami(served, second.token(aud="api://notes")).status == 200
        assert whoami(served, second.token(aud="api://other")).status == 401


def test_sessions_and_tasks_keep_their_owner_when_an_issuer_is_added(
    issuer, second, both, tmp_path
):
    env = {"MCPKIT_SECRET": "s" * 32, "MCPKIT_TASKS_STORE": str(tmp_path / "tasks.db")}
    settings = {"target": write_module(tmp_path, JOBS), "env": env}
    with Process(*issuer.flags, **settings) as served:
        session = Caller(served.url, HANDSHAKE, token=issuer.token()).greet().session
        owner = Caller(served.url, token=issuer.token())
        id = owner.request("tools/call", {"name": "work", **TAKES_TASKS}).result()["taskId"]

    def owns(token):
        in_session = Caller(served.url, HANDSHAKE, token=token, headers={"mcp-session-id": session})
        task = Caller(served.url, token=token).request(
            "tasks/get", {"taskId": id, **TAKES_TASKS}, {"mcp-name": id}
        )
        return in_session.request("ping").status == 200, "result" in task.reply()

    with Process(*both, **settings) as served:
        assert owns(issuer.token()) == (True, True)
        assert owns(second.token()) == (False, False)


def test_one_that_is_down_fails_only_its_own_tokens(issuer, second, both):
    issuer.is_down = True
    with Process(*both) as served:
        assert whoami(served, issuer.token()).status == 503
        assert whoami(served, second.token()).status == 200
        assert whoami(served, second.token(iss="https://other.example.com")).status == 401
        issuer.is_down = False
        eventually(lambda: whoami(served, issuer.token()).status == 200)


def test_one_that_hangs_holds_up_neither_the_start_nor_the_others(issuer, second, both):
    issuer.may_answer.clear()
    with Process(*both) as served:
        assert whoami(served, second.token()).status == 200
        assert f"{issuer.url} has not answered yet" in served.whole_log(second.token())
        issuer.may_answer.set()
        eventually(lambda: whoami(served, issuer.token()).status == 200)


def test_a_verifier_needs_only_one_to_be_up(issuer, second, both):
    issuer.is_down = second.is_down = True
    with Process(*both, "--verify", f"{SERVED}:verify") as served:
        assert whoami(served, "first-token").status == 503
        second.is_down = False
        eventually(lambda: whoami(served, "first-token").status == 200)


def test_an_unfit_one_stops_the_start(second, both):
    second.metadata["code_challenge_methods_supported"] = ["plain"]
    done = cli(SERVED, "--http", "--port", 0, *both)
    assert done.returncode != 0 and f"{second.url} lacks S256" in done.stderr
    assert "Traceback" not in done.stderr
