"""HTTP as it is deployed: who gets in, at which path, and with how large a head."""

import asyncio
import json
import socket
import sys

import httpx
import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.routing import Mount, Route

from mcpkit import DefinitionError, Server
from mcpkit.auth import Auth, Principal
from tests.http.support import (
    HANDSHAKE,
    SERVED,
    Caller,
    Process,
    eventually,
    free_port,
    is_listening,
)
from tests.wire import write_module

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def send(app, path="/mcp", peer="127.0.0.1", headers=None, verb="POST"):
    """Call the app in this process, as if from `peer`."""

    async def request():
        async def on_loopback(scope, receive, send):
            await app({**scope, "client": peer and (peer, 1)}, receive, send)

        transport = httpx.ASGITransport(on_loopback)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await client.request(verb, path, json=PING, headers=headers)

    return asyncio.run(request())


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [
        ("127.0.0.1", {}, 200),
        ("::1", {}, 200),
        ("::ffff:127.0.0.1", {}, 200),
        ("testclient", {}, 200),
        (None, {}, 200),
        ("127.0.0.1", {"x-forwarded-for": "127.0.0.1"}, 200),
        ("192.0.2.1", {}, 403),
        ("10.0.0.2", {"x-forwarded-for": "127.0.0.1"}, 403),
        ("2001:db8::1", {}, 403),
        (None, {"x-forwarded-for": "192.0.2.1"}, 403),
        (None, {"forwarded": "proto=https"}, 403),
        ("testclient", {"x-real-ip": "192.0.2.1"}, 403),
        ("127.0.0.1", {"x-forwarded-for": "127.0.0.1, 192.0.2.1"}, 403),
        ("127.0.0.1", {"forwarded": 'for="[2001:db8::1]:80"'}, 403),
    ],
)
def test_with_no_auth_only_this_machine_is_served(server, peer, headers, status):
    assert send(server.asgi(), peer=peer, headers=headers).status_code == status
    opened = server.asgi(allow_unauthenticated=True)
    assert send(opened, peer=peer, headers=headers).status_code == 200


def test_a_stranger_gets_health_and_public_routes_and_with_a_token_all(server):
    server.route("/open", Starlette(), public=True)
    server.route("/closed", Starlette())
    paths = ("/health", "/open", "/closed")
    statuses = [send(server.asgi(), p, "192.0.2.1", verb="GET").status_code for p in paths]
    assert statuses == [200, 404, 403]
    guarded = Server("test", auth=Auth(verify=Principal)).asgi()
    assert send(guarded, peer="192.0.2.1", headers={"authorization": "Bearer a"}).status_code == 200


@pytest.mark.parametrize(
    ("written", "matched", "others"),
    [
        ("*.tunnel.example", ["a.tunnel.example", "A.b.tunnel.example:8"], ["atunnel.example"]),
        (".tunnel.example", ["tunnel.example", "a.tunnel.example"], ["tunnel.example.org"]),
        ("https://Mcp.example/mcp", ["mcp.example", "mcp.example."], ["a.mcp.example"]),
        ("mcp.example:*", ["mcp.example:8000"], ["mcpxexample"]),
        ("a.example, b.example", ["a.example", "b.example"], ["c.example"]),
        ("bücher.example", ["xn--bcher-kva.example"], ["bucher.example"]),
        ("2001:db8::1", ["[2001:db8::1]:80"], ["[2001:db8::2]"]),
    ],
)
def test_an_allowed_host_matches_what_was_meant(server, written, matched, others):
    app = server.asgi(allowed_hosts=[written])
    statuses = [send(app, headers={"host": host}).status_code for host in matched + others]
    assert statuses == [200] * len(matched) + [403] * len(others)


@pytest.mark.parametrize(
    ("written", "matched", "others"),
    [
        ("https://*.a.test", ["https://b.a.test"], ["http://b.a.test", "https://b.a.test.org"]),
        ("https://A.test:443/", ["https://a.test"], ["https://a.test:8443"]),
        ("http://a.test:*", ["http://a.test:3000", "http://a.test"], ["http://ba.test:3000"]),
        ("chrome-extension://abc", ["chrome-extension://abc"], ["chrome-extension://abd"]),
    ],
)
def test_an_allowed_origin_matches_what_was_meant(server, written, matched, others):
    app = server.asgi(allowed_origins=[written])
    statuses = [send(app, headers={"origin": origin}).status_code for origin in matched + others]
    assert statuses == [200] * len(matched) + [403] * len(others)


@pytest.mark.parametrize(
    ("option", "written"),
    [
        *(("allowed_hosts", h) for h in ("a*.test", "a.*", "10.0.0.0/8", "u@a.test", "https://")),
        *(
            ("allowed_origins", o)
            for o in ("a.test", "*.a.test", "https://a.test/app", "https://*", "wss://a.test")
        ),
    ],
)
def test_a_value_that_could_match_nothing_is_refused(server, option, written):
    with pytest.raises(DefinitionError, match=r"write an? (host|origin) as"):
        server.asgi(**{option: [written]})


@pytest.mark.parametrize("path", ["/mcp", "/api/v1/tools", "/tools/"])
def test_the_app_answers_where_it_is_routed_with_no_redirect(server, path):
    api = FastAPI()
    api.add_route(path, server.asgi())
    assert send(api, path).json()["result"] == {}
    nested = Starlette(routes=[Mount("/outer", routes=[Route(path, server.asgi())])])
    outer = FastAPI()
    outer.mount("/outer", api)
    for app in (nested, outer):
        assert send(app, f"/outer{path}").json()["result"] == {}


@pytest.mark.parametrize("path", ["/mcp", "/api/tools"])
def test_a_routed_app_serves_its_metadata_at_its_own_path(path):
    resource, api = f"https://mcp.example.com{path}", FastAPI()
    auth = Auth(issuer="http://127.0.0.1:1", resource=resource, verify=lambda token: None)
    api.add_route(path, Server("test", auth=auth).asgi())
    challenge = send(api, path).headers["www-authenticate"]
    url = challenge.partition('resource_metadata="https://mcp.example.com')[2].partition('"')[0]
    assert send(api, url, verb="GET").json()["resource"] == resource


def test_under_any_asgi_server_a_large_head_gets_431(server):
    statuses = [send(server.asgi(), headers={"a": "b" * n}).status_code for n in (60_000, 66_000)]
    assert statuses == [200, 431]


@pytest.fixture(scope="module", params=["httptools", "h11"])
def served(request):
    hide = "sys.modules['httptools'] = None" if request.param == "h11" else ""
    code = f"import runpy, sys\n{hide}\nrunpy.run_module('mcpkit', run_name='__main__')"
    with Process(command=[sys.executable, "-c", code, SERVED, "--http", "--port", 0]) as process:
        yield process


@pytest.mark.parametrize("filler", [b"a: b\r\n" * 12_000, b"a: " + b"b" * 70_000], ids=len)
def test_a_large_head_gets_431_before_it_has_ended(served, filler):
    with socket.create_connection(("127.0.0.1", served.port), timeout=20) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nhost: localhost\r\n" + filler)
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


def test_large_bodies_and_many_heads_on_one_connection_are_no_large_head(served):
    connection = Caller(served.url).connect()
    for size in (300_000, 0, 0, 300_000):
        body = json.dumps({**PING, "params": {"_meta": {"filler": "x" * size}}})
        connection.request("POST", "/mcp", body, {"a": "b" * 40_000})
        assert json.load(connection.getresponse())["result"] == {}
    connection.close()


def test_initialize_with_a_stale_session_opens_a_new_one(served):
    caller = Caller(served.url, HANDSHAKE).greet()
    ended = caller.session
    assert caller.http("DELETE").status == 204
    assert caller.request("ping").status == 404
    assert caller.greet().session != ended and caller.request("ping").status == 200


@pytest.mark.slow
def test_an_idle_connection_outlasts_the_limit_on_silence_and_a_load_balancers(tmp_path):
    source = """
        import asyncio
        from mcpkit import Server
        from mcpkit._http import asgi

        asgi.SILENCE_SECONDS = 0.05
        server = Server("test")

        @server.tool
        async def wait() -> float:
            await asyncio.sleep(0.5)
            loop = asyncio.get_running_loop()
            return max(t.when() for t in loop._scheduled if not t.cancelled()) - loop.time()

        import sys; sys.modules["uvloop"] = None
        server.run("http", port=0)
    """
    with Process(command=[sys.executable, write_module(tmp_path, source)]) as served:
        connection = Caller(served.url).connect()
        for _ in range(2):
            connection.request("POST", "/mcp", json.dumps(PING))
            assert json.load(connection.getresponse())["result"] == {}
            assert float(Caller(served.url).call("wait").text()) > 60
        connection.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    "prelude",
    [
        "sys.stdin = sys.stdout = sys.stderr = None",
        "sys.stdout = sys.stderr = type('Sink', (), {'write': len, 'flush': int})()",
        "import io; sys.stdout = sys.stderr = io.StringIO()",
        "import nest_asyncio; nest_asyncio.apply()",
    ],
)
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_it_starts_in_a_process_that_was_set_up_oddly(tmp_path, prelude, kind):
    port = free_port()
    source = f"""
        import sys
        from mcpkit import Server

        print("serving http://127.0.0.1:{port}/mcp", flush=True)
        {prelude}
        server = Server("test")

        @server.tool
        {kind} hello(): return "hello"

        server.run("http", port={port})
    """
    with Process(command=[sys.executable, write_module(tmp_path, source)]) as served:
        eventually(lambda: is_listening(port) or served.process.poll() is not None)
        assert Caller(served.url).call("hello").text() == "hello"
