"""`server.route` and `/health`, on a server of its own and mounted in another app."""

import json
import sys
from urllib.parse import urlsplit

import pytest

from mcpkit import DefinitionError, Server
from tests.http.support import Caller, Process, eventually
from tests.operating.company import saying
from tests.operating.support import SHOP, access_lines, is_healthy
from tests.wire import write_module

pytestmark = pytest.mark.slow

ORIGIN = "https://app.example"
UVICORN = [sys.executable, "-m", "uvicorn", "--port", 0]


@pytest.fixture(scope="module")
def alone():
    flags = ["--access-log", "--allow-origin", ORIGIN]
    with Process(*flags, target="tests.operating.company:server") as process:
        process.mount = ""
        yield process


@pytest.fixture(scope="module")
def mounted():
    with Process(command=[*UVICORN, "tests.operating.company:host"]) as process:
        process.mount = "/a/b"
        yield process


@pytest.fixture(params=["alone", "mounted"])
def served(request):
    return request.getfixturevalue(request.param)


def get(process, path, token=None, verb="GET", **more):
    path = getattr(process, "mount", "") + path
    return Caller(process.url, token=token).http(verb, path=path, **more)


@pytest.mark.parametrize("path", ["/api/items/1", "/api", "/metrics", "/open/inner", "/%61pi/echo"])
@pytest.mark.parametrize("token", [None, "wrong"])
def test_a_route_is_behind_the_servers_auth(served, path, token):
    response = get(served, path, token)
    assert response.status == 401 and response.headers["www-authenticate"].startswith("Bearer")


@pytest.mark.parametrize(("route", "token", "user"), [("api", "pass-a", "a"), ("open", None, None)])
def test_fastapi_serves_a_route_and_knows_its_own_urls(served, route, token, user):
    url = f"http://{urlsplit(served.url).netloc}{served.mount}/{route}/items/7"
    body = json.loads(get(served, f"/{route}/items/7", token).body)
    assert body == {"key": "7", "user": user, "url": url}
    echoed = get(served, f"/{route}/echo?a=1", token, "POST", body="text")
    assert json.loads(echoed.body) == {"body": "text", "query": "a=1"}


def test_the_longest_route_answers_and_only_at_a_slash(served):
    bodies = [
        get(served, path, "pass-a").body for path in ("/metrics", "/metrics/", "/open/inner/x")
    ]
    assert bodies == [b"calls 1", b"calls 1", b"inner"]
    assert get(served, "/metricsx", "pass-a").status == 404


def test_a_web_origin_that_may_call_can_read_a_routes_response(alone):
    asking = {"origin": ORIGIN, "access-control-request-method": "GET"}
    preflight = get(alone, "/metrics", verb="OPTIONS", headers=asking)
    assert preflight.headers["access-control-allow-origin"] == ORIGIN
    response = get(alone, "/metrics", "pass-a", headers={"origin": ORIGIN})
    assert (response.status, response.headers["access-control-allow-origin"]) == (200, ORIGIN)


def test_another_origin_is_refused(alone):
    assert get(alone, "/metrics", "pass-a", headers={"origin": "https://b.example"}).status == 403


def test_a_route_is_in_the_access_log(alone):
    get(alone, "/metrics?key=hush", "pass-logged")
    eventually(lambda: ("GET", "/metrics", "logged", "200") in access_lines(alone.log))
    assert "hush" not in alone.log


@pytest.mark.parametrize("path", ["", "/", "metrics", "/mcp", "/mcp/", "/.well-known", "/taken/"])
def test_a_route_needs_a_free_path(path):
    server = Server("s")
    server.route("/taken", saying("first"))
    with pytest.raises(DefinitionError, match="needs a free path"):
        server.route(path, saying("second"))


@pytest.mark.parametrize("app", [None, dict, lambda environ, start_response: []])
def test_a_route_needs_an_asgi_app(app):
    with pytest.raises(DefinitionError, match="an ASGI app is"):
        Server("s").route("/a", app)


def test_two_servers_cannot_have_one_route():
    parent, child = Server("parent"), Server("child")
    parent.route("/a", saying("parent"))
    child.route("/a", saying("child"), public=True)
    with pytest.raises(DefinitionError, match="both servers have the route '/a'"):
        parent.include(child)


def health(process):
    response = get(process, "/health")
    return response.status, json.loads(response.body)["status"]


def test_health_needs_no_token_and_no_known_host(served):
    assert health(served) == (200, "ok")
    assert get(served, "/health", verb="HEAD").status == 200
    probed = get(served, "/health", "wrong", headers={"host": "pod.example:8000"})
    assert (probed.status, probed.headers["cache-control"]) == (200, "no-store")


def test_health_is_503_until_a_failed_start_is_mended(tmp_path):
    source = """
        from pathlib import Path
        from mcpkit import Server
        server = Server("s")

        @server.lifespan
        def connect():
            yield Path(__file__).with_name("hush").read_text()

        app = server.asgi()
    """
    write_module(tmp_path, source)
    flags = ["served:app", "--app-dir", tmp_path, "--lifespan", "off"]
    with Process(*flags, command=UVICORN) as process:
        assert [health(process), health(process)] == [(503, "failed")] * 2
        assert b"hush" not in get(process, "/health").body
        eventually(lambda: "FileNotFoundError" in process.log)
        (tmp_path / "hush").touch()
        assert health(process) == (200, "ok")


@pytest.mark.parametrize("lifespan", ["on", "off"])
def test_health_is_503_while_stopping(tmp_path, lifespan):
    source = f"""
        import uvicorn
        from mcpkit import Server

        class Lingering(uvicorn.Server):
            '''Goes on listening after a signal, so that a load balancer can find out.'''

            def handle_exit(self, *_):
                print("signalled", flush=True)

        Lingering(uvicorn.Config(Server("s").asgi(), port=0, lifespan={lifespan!r})).run()
    """
    with Process(command=[sys.executable, write_module(tmp_path, source)]) as process:
        try:
            assert health(process) == (200, "ok")
            process.process.terminate()
            eventually(lambda: health(process) == (503, "stopping"))
        finally:
            process.process.kill()


def test_run_stops_being_healthy_while_a_call_is_still_open():
    with Process(target=SHOP) as process:
        caller = Caller(process.url)
        connection = caller.begin_call("wait", seconds=60)
        caller.call("search").result()
        process.process.terminate()
        eventually(lambda: not is_healthy(process))
        assert process.process.poll() is None
        connection.close()
