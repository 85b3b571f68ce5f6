"""Behind a proxy that strips a prefix, every URL that the server advertises leads back to it."""

import http.client
import json
import re
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.http.support import Caller, Process

pytestmark = pytest.mark.slow

UVICORN = [sys.executable, "-m", "uvicorn", "tests.http.prefixed_app:app", "--port", "0"]


class Stripping(BaseHTTPRequestHandler):
    """Passes on what is below the prefix. The rest of the host is somebody else's."""

    def do_GET(self):
        if not f"{self.path}/".startswith(f"{self.server.prefix}/"):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.removeprefix(self.server.prefix) or "/"
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.behind)) as connection:
            connection.request(self.command, path, body, dict(self.headers))
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def proxy_that_strips(prefix):
    with ThreadingHTTPServer(("127.0.0.1", 0), Stripping) as proxy:
        proxy.prefix, proxy.url = prefix, f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def resource_behind(response, status):
    """Follow a challenge as a client does."""
    assert response.status == status
    url = re.search('resource_metadata="(.*?)"', response.headers["www-authenticate"])[1]
    found = Caller(url).http("GET")
    assert found.status == 200, url
    return json.loads(found.body)["resource"]


@pytest.mark.parametrize(
    ("prefix", "mount", "root_path_from", "endpoint", "resource"),
    [
        ("/prod", None, None, "/prod/mcp", None),
        ("/prod", None, "uvicorn", "/prod/mcp", None),
        ("/prod", None, None, "/prod", None),
        ("/prod", None, "uvicorn", "/prod/", None),
        ("/mcp", None, None, "/mcp", None),
        ("/mcp", None, "uvicorn", "/mcp/mcp", None),
        ("/prod/mcp", None, None, "/prod/mcp", None),
        ("/prod", "/mcp", None, "/prod/mcp/", None),
        ("/prod", "/mcp", "uvicorn", "/prod/mcp/", None),
        ("/prod", "/mcp", "FastAPI", "/prod/mcp/", None),
        ("/prod", "/api/v1", None, "/prod/api/v1/mcp", None),
        ("/prod", "/api/v1", "uvicorn", "/prod/api/v1/mcp", None),
        ("/a/b", "/api/v1", "FastAPI", "/a/b/api/v1/mcp", None),
        ("/prod", "/", "FastAPI", "/prod/mcp", None),
        ("/mcp", "/mcp", None, "/mcp/mcp/", None),
        ("", "/my notes", None, "/my%20notes/mcp", None),
        # A resource may be less specific than the endpoint.
        ("", "/notes", None, "/notes/mcp", ""),
        ("/prod", None, "uvicorn", "/prod/mcp", ""),
        ("/prod", None, None, "/prod/mcp", "/prod"),
        ("/prod", "/notes", "uvicorn", "/prod/notes/mcp", "/prod"),
    ],
)
def test_the_advertised_urls_work(issuer, prefix, mount, root_path_from, endpoint, resource):
    with proxy_that_strips(prefix) as proxy:
        resource = proxy.url + (endpoint if resource is None else resource)
        env = {"ISSUER": issuer.url, "RESOURCE": resource, **({"MOUNT": mount} if mount else {})}
        if root_path_from == "FastAPI":
            env["FASTAPI_ROOT"] = prefix
        flags = ["--root-path", prefix] if root_path_from == "uvicorn" else []
        with Process(*flags, command=UVICORN, env=env) as served:
            proxy.behind, url = served.port, proxy.url + endpoint
            base = proxy.url + prefix + (mount or "").rstrip("/").replace(" ", "%20")
            reader = Caller(url, token=issuer.token(aud=resource))
            writer = Caller(url, token=issuer.token(aud=resource, scope="write"))
            assert resource_behind(Caller(url).call("erase"), 401) == resource
            assert resource_behind(reader.call("erase"), 403) == resource
            assert writer.call("erase").text() == "erased"
            assert resource_behind(Caller(f"{base}/metrics").http("GET"), 401) == resource
            lost = Caller(f"{base}/elsewhere").http("GET")
            assert (lost.status, lost.reason()) == (404, f"The MCP endpoint is {resource}")
