"""A framework's server over Streamable HTTP."""

import httpx
import pytest

from tests.http.support import eventually, free_port
from tests.plugins.compat.support import written
from tests.wire import Peer

pytestmark = pytest.mark.slow

SOURCE = """
from contextlib import asynccontextmanager
from starlette.responses import PlainTextResponse

@asynccontextmanager
async def lifespan(server):
    yield "pool"

app = FastMCP("app", lifespan=lifespan)

@app.tool()
def who(ctx: Context) -> str:
    about = ctx.request_context
    return f"{about.request.headers['X-User']} {about.lifespan_context}"

@app.custom_route("/", methods=["GET"])
async def home(request):
    return PlainTextResponse("home")
"""
MOUNTED = """
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
routes = [Mount("/", app.streamable_http_app(streamable_http_path="/api"))]
uvicorn.run(Starlette(routes=routes, lifespan=lambda _: app.session_manager.run()), port=PORT)
"""
RUNS = {
    "sdk1": "app.settings.port = PORT\napp.settings.streamable_http_path = '/api'\n"
    "app.run('streamable-http')",
    "sdk2": "app.run('streamable-http', port=PORT, streamable_http_path='/api')",
    "sdk2 mounted": MOUNTED,
    "fastmcp": "app.run('http', port=PORT, path='/api')",
    "fastmcp app": "import uvicorn\nuvicorn.run(app.http_app('/api'), port=PORT)",
}


def call(url, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "who"}}
    return httpx.post(url, json=body, headers={"x-user": "u", **headers}, trust_env=False)


def started(folder, framework, end):
    port = free_port()
    peer = Peer("compat", written(folder, framework, SOURCE, end.replace("PORT", str(port))))

    def is_up():
        assert peer.process.poll() is None, peer.stderr
        try:
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).text == "home"
        except httpx.TransportError:
            return False

    eventually(is_up, 60)
    return peer, f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("way", RUNS)
def test_it_is_served_at_its_path_beside_its_routes(tmp_path, way):
    peer, url = started(tmp_path, way.split()[0], RUNS[way])
    with peer:
        assert call(f"{url}/api").json()["result"]["structuredContent"] == {"result": "u pool"}
        assert call(f"{url}/mcp").status_code == 404


def test_transport_security_decides_on_hosts_and_origins(tmp_path):
    end = """from mcp.server.transport_security import TransportSecuritySettings as Settings
security = Settings(allowed_hosts=["shop.example:*"], allowed_origins=["https://page.example"])
app.run("streamable-http", port=PORT, transport_security=security)"""
    peer, url = started(tmp_path, "sdk2", end)
    with peer:
        assert call(f"{url}/mcp").status_code == 421
        for origin, status in (("https://page.example", 200), ("http://localhost", 403)):
            assert call(f"{url}/mcp", host="shop.example:80", origin=origin).status_code == status


SDK_1 = "app.settings.port = PORT\n{}\napp.run('streamable-http')"
OWN_APP = "import uvicorn\nuvicorn.run(app.{}, port=PORT)"
#: The status for a foreign Host, for a foreign Origin, and for a foreign Host at a custom route.
GUARDS = {
    "sdk1 moved": (
        "app.settings.host = '0.0.0.0'\n" + OWN_APP.format("streamable_http_app()"),
        [421, 403, 200],
    ),
    "sdk1 opened": (SDK_1.format("app.settings.transport_security = None"), [403, 403, 200]),
    "sdk1 widened": (
        SDK_1.format("app.settings.transport_security.allowed_hosts.append('shop.example')"),
        [200, 403, 200],
    ),
    "sdk2": (OWN_APP.format("streamable_http_app()"), [421, 403, 200]),
    "sdk2 public": (OWN_APP.format("streamable_http_app(host='shop.example')"), [403, 403, 200]),
    "fastmcp": ("app.run('http', port=PORT)", [421, 403, 421]),
    "fastmcp app": (OWN_APP.format("http_app()"), [403, 403, 200]),
}


@pytest.mark.parametrize("way", GUARDS)
def test_it_lets_in_whom_the_original_does_but_never_everyone(tmp_path, way):
    end, statuses = GUARDS[way]
    peer, url = started(tmp_path, way.split()[0], end)
    with peer:
        replies = [
            call(f"{url}/mcp", host="shop.example"),
            call(f"{url}/mcp", origin="https://page.example"),
            httpx.get(url, headers={"host": "shop.example"}, trust_env=False),
        ]
        assert [reply.status_code for reply in replies] == statuses
        assert call(f"{url}/mcp", origin="http://localhost:1").status_code == 200


def test_a_tool_sees_the_origin(tmp_path):
    end = """app.remove_tool("who")
@app.tool(name="who")
def origin(ctx: Context): return ctx.headers.get("Origin")
app.run("streamable-http", port=PORT)"""
    peer, url = started(tmp_path, "sdk2", end)
    with peer:
        result = call(f"{url}/mcp", origin="http://localhost:1").json()["result"]
        assert result["content"] == [{"type": "text", "text": "http://localhost:1"}]


def test_middleware_that_is_added_after_the_app_was_made_still_guards(tmp_path):
    end = """import uvicorn
from mcp.shared.exceptions import MCPError
async def guard(ctx, call_next): raise MCPError(-32600, "Closed")
web = app.streamable_http_app()
app.middleware.append(guard)
uvicorn.run(web, port=PORT)"""
    peer, url = started(tmp_path, "sdk2", end)
    with peer:
        assert call(f"{url}/mcp").json()["error"]["message"] == "Closed"
