"""A real HTTP server that records what it is sent, and small documents for it."""

import json
import threading
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mcpkit import Server
from mcpkit.testing import Client

Sent = namedtuple("Sent", "method target headers body")
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
STRINGS = {"type": "array", "items": STRING}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        api = self.server.api
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        api.sent.append(Sent(self.command, self.path, self.headers, body))
        reply = api.replies.pop(0) if api.replies else (200, {}, {})
        if callable(reply):
            return reply(self)
        status, content, headers = reply
        if not isinstance(content, bytes):
            content = json.dumps(content, indent=1).encode()
            headers = {"content-type": "application/json", **headers}
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_QUERY = do_COPY = answer

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Api:
    def __enter__(self):
        self.sent, self.replies, self.ended = [], [], threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self._server.shutdown()
        self._server.server_close()

    def reply(self, status=200, content=b"", **headers):
        self.replies.append((status, content, {k.replace("_", "-"): v for k, v in headers.items()}))

    def trickle(self, handler):
        """A reply that never ends."""
        with suppress(OSError):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not self.ended.wait(0.02):
                handler.wfile.write(b".")

    @contextmanager
    def client(self, source, **options):
        server = Server("api")
        server.use("openapi", document=source, **{"base_url": self.url, **options})
        with Client(server) as client:
            yield client

    def call(self, source, arguments=None, **options):
        """The result, be it an error or not."""
        with self.client(source, **options) as client:
            return client.request("tools/call", {"name": "op", "arguments": arguments or {}})

    def request_for(self, source, arguments=None, **options):
        result = self.call(source, arguments, **options)
        assert not result.get("isError"), result
        return self.sent[-1]

    def refusal_of(self, source, arguments=None, **options):
        result = self.call(source, arguments, **options)
        assert result.get("isError") and not self.sent, result
        return text_of(result)


def secured_by(scheme, *parameters, **fields):
    """One operation, which needs the scheme `login`."""
    root = {"components": {"securitySchemes": {"login": scheme}}, "security": [{"login": []}]}
    return document(*parameters, root=root, **fields)


def text_of(result):
    return "\n".join(block["text"] for block in result["content"])


def document(*parameters, path="/things", method="get", root=None, **fields):
    """One operation, called `op`."""
    operation = {"operationId": "op", "parameters": list(parameters), **fields}
    return {"openapi": "3.1.0", "paths": {path: {method: operation}}, **(root or {})}


def swagger(*parameters, **fields):
    found = document(*parameters, **fields)
    return {"swagger": "2.0", **{key: found[key] for key in found.keys() - {"openapi"}}}


def parameter(name, place="query", schema=STRING, **fields):
    return {"name": name, "in": place, "schema": schema, **fields}


def with_body(schema, media_type="application/json", *parameters, encoding=None, **fields):
    content = {media_type: {"schema": schema, "encoding": encoding or {}}}
    body = {"content": content, "required": fields.pop("required", True)}
    return document(*parameters, method="post", requestBody=body, **fields)


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def tools_of(source, **options):
    server = Server("api")
    server.use("openapi", document=source, **{"base_url": "http://127.0.0.1:9", **options})
    with Client(server) as client:
        return {tool["name"]: tool for tool in client.list_tools()}


def fields_of(source, **options):
    return tools_of(source, **options)["op"]["inputSchema"]["properties"]
