"""Under Mangum, the adapter for AWS Lambda, which starts and stops the app for each invocation."""

import json
import subprocess
import sys

import pytest

from tests.plugins.stores import RedisStore
from tests.wire import ROOT, server_env, write_module

pytestmark = pytest.mark.slow

INVOCATIONS = 1000

#: In a process of its own, as on Lambda: Mangum takes over the main thread's event loop.
FUNCTION = """
    import asyncio, json, os, sys, threading
    from collections import Counter
    from typing import Annotated

    from mangum import Mangum

    from mcpkit import Depends, Server
    from tests.http.support import eventually
    from tests.wire import STATELESS, stateless_meta

    lifespan, invocations, options = json.loads(sys.argv[1])
    server, events = Server("function"), Counter()
    server.use("ratelimit", rate=f"{invocations}/hour", **options)

    @server.lifespan
    def factor():
        events["opened"] += 1
        yield 2
        events["closed"] += 1

    @server.lifespan
    async def loop_of_start():
        yield asyncio.get_running_loop()

    @server.tool
    def double(n: int, by: Annotated[int, Depends(factor, shared=True)]) -> int:
        return n * by

    @server.tool
    async def negate(n: int, loop: Annotated[object, Depends(loop_of_start, shared=True)]) -> int:
        assert loop is asyncio.get_running_loop()
        await asyncio.sleep(0)
        return -n

    handler = Mangum(server.asgi(sticky=False, allow_unauthenticated=True), lifespan=lifespan)

    def invoke(n):
        name = "negate" if n % 2 else "double"
        params, headers = {"name": name, "arguments": {"n": n}}, {"host": "mcp.example.com"}
        if n % 4 < 2:
            params["_meta"] = stateless_meta()
            headers["mcp-protocol-version"] = STATELESS
            headers.update({"mcp-method": "tools/call", "mcp-name": name})
        http = {"method": "POST", "path": "/mcp", "sourceIp": "192.0.2.1"}
        body = json.dumps({"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params})
        event = {"version": "2.0", "requestContext": {"http": http}, "headers": headers}
        response = handler({**event, "body": body}, None)
        assert response["statusCode"] == 200, response
        return json.loads(response["body"])["result"]["content"][0]["text"]

    texts = [invoke(n) for n in range(invocations + 1)]
    if lifespan != "off":
        eventually(lambda: threading.active_count() == 1)
    print(json.dumps({"texts": texts, "files": len(os.listdir("/dev/fd")), **events}))
"""


def invoke_many(folder, lifespan, **options):
    words = [write_module(folder, FUNCTION), json.dumps([lifespan, INVOCATIONS, options])]
    env = server_env(PYTHONPATH=str(ROOT))
    done = subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "mcpkit:" not in done.stderr, done.stderr
    report = json.loads(done.stdout)
    *answers, beyond_the_limit = report["texts"]
    assert answers == [str(-n if n % 2 else 2 * n) for n in range(INVOCATIONS)]
    assert beyond_the_limit.startswith("Rate limit reached.")
    assert report["files"] < 20
    return report


def test_every_invocation_is_answered_between_a_start_and_a_stop(tmp_path):
    report = invoke_many(tmp_path, "on")
    assert report["opened"] == report["closed"] == INVOCATIONS + 1


def test_without_lifespan_events_it_starts_once(tmp_path):
    report = invoke_many(tmp_path, "off")
    assert (report["opened"], report.get("closed")) == (1, None)


@pytest.mark.services
def test_a_limit_in_redis_leaves_no_thread_or_connection_behind(tmp_path):
    redis = RedisStore(tmp_path)
    try:
        assert invoke_many(tmp_path, "on", store=redis.location)["closed"] == INVOCATIONS + 1
    finally:
        redis.stop()
