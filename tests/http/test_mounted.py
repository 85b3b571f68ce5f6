import json
import re
import signal
import sys
from urllib.parse import urlsplit

import pytest

from tests.http.issuer import Issuer
from tests.http.support import Caller, Process

pytestmark = pytest.mark.slow

UVICORN = [sys.executable, "-m", "uvicorn", "tests.http.host_app:app", "--port", "0"]
RESOURCE = "https://mcp.example.com/guarded/mcp"


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def host(issuer):
    with Process(command=UVICORN, env={"ISSUER": issuer.url, "RESOURCE": RESOURCE}) as process:
        yield process


@pytest.mark.parametrize("path", ["/mcp/", "/api/v1/", "/api/v1/mcp", "/api/v1/mcp/"])
def test_tools_are_called_below_the_mount(host, era, path):
    caller = Caller(host.url + path, era).greet()
    assert caller.call("add", a=2, b=3).text() == "5"
    assert caller.call("use_shared").text() == "pool and client"


def test_the_hosts_own_routes_still_answer(host):
    assert json.loads(Caller(host.url).http("GET", path="/health").body) == {"ok": True}


def test_changes_stream_through_the_host(host, era):
    caller = Caller(host.url + "/mcp/", era).greet()
    with caller.listen() as stream:
        caller.call("change").result()
        assert stream.receive()["params"]["uri"] == "memo://today"


def test_a_disconnect_cancels_through_the_host(host):
    connection = Caller(host.url + "/mcp/").begin_call("hold_async", key="mounted")
    host.noted("mounted began")
    connection.close()
    host.noted("mounted cancelled")


def test_the_challenge_points_to_metadata_that_the_host_serves(host, issuer):
    stranger = Caller(host.url + "/guarded/mcp")
    refused = stranger.call("whoami")
    assert refused.status == 401
    url = urlsplit(re.search('resource_metadata="(.*?)"', refused.headers["www-authenticate"])[1])
    assert url.netloc == "mcp.example.com"
    metadata = json.loads(stranger.http("GET", path=url.path).body)
    assert (metadata["resource"], metadata["authorization_servers"]) == (RESOURCE, [issuer.url])


def test_a_token_is_verified_without_a_lifespan(host, issuer, era):
    caller = Caller(host.url + "/guarded/mcp", era, token=issuer.token(aud=RESOURCE)).greet()
    assert caller.call("whoami").text() == "first ['read']"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
@pytest.mark.parametrize("has_stream", [False, True])
def test_a_signal_to_the_host_closes_shared_providers(number, has_stream):
    with Process(command=UVICORN) as host:
        caller = Caller(host.url + "/mcp/")
        caller.call("use_shared").result()
        stream = has_stream and caller.listen()
        host.process.send_signal(number)
        host.process.wait(20)
        assert not stream or "result" in stream.reply()
        assert sorted(host.journal) == ["client closed", "pool closed"]
