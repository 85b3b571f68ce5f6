"""Proxies, and many calls at once."""

import asyncio
import os
import sys

import httpx
import pytest

from mcpkit import DefinitionError, Server
from mcpkit.testing import Client
from tests.plugins.openapi.support import Api, document, tools_of


@pytest.fixture
def proxy(monkeypatch):
    """A mock that stands for a proxy, in an environment that names none."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)
    with Api() as started:
        yield started


@pytest.mark.parametrize(
    "excepted", ["127.0.0.1", "::1/128, 127.0.0.0/8", "[::1],fd00::/8,*", "a.test,127.0.0.1:{port}"]
)
@pytest.mark.parametrize("scheme", ["http", "socks", "socks5"])
def test_a_host_that_is_excepted_needs_no_proxy(api, proxy, monkeypatch, excepted, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
    monkeypatch.setenv("NO_PROXY", excepted.format(port=httpx.URL(api.url).port))
    api.reply(200, document())
    assert api.request_for(f"{api.url}/api.json").target == "/things" and not proxy.sent


@pytest.mark.parametrize("name", ["http_proxy", "ALL_PROXY"])
def test_any_other_host_is_reached_through_the_proxy(api, proxy, monkeypatch, name):
    monkeypatch.setenv(name, proxy.url.removeprefix("http://"))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("http", "socks5"))
    monkeypatch.setenv("NO_PROXY", "::1/128,10.0.0.0/8,27.0.0.1,127.0.0.1:1")
    assert not api.call(document()).get("isError") and not api.sent
    assert proxy.sent[0].target == f"{api.url}/things"


@pytest.mark.parametrize("scheme", ["socks", "socks5"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_bypassed(api, proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http://", f"{scheme}://ann:made-up@"))
    refusal = api.refusal_of(document())
    assert "ALL_PROXY" in refusal and "made-up" not in refusal
    with pytest.raises(DefinitionError, match="ALL_PROXY"):
        tools_of(api.url)


@pytest.mark.slow
def test_a_burst_waits_outside_the_pool_whose_queue_costs_the_square(api, monkeypatch):
    send, inside, counts = httpx.AsyncHTTPTransport.handle_async_request, set(), []

    async def counting(self, request):
        inside.add(request)
        counts.append(len(inside))
        try:
            return await send(self, request)
        finally:
            inside.remove(request)

    async def burst():
        async with Client(server) as client:
            await asyncio.gather(*(client.call("op") for _ in range(250)))

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", counting)
    server = Server("api")
    server.use("openapi", document=document(), base_url=api.url)
    asyncio.run(burst())
    assert len(counts) == 250 and 1 < max(counts) <= 100
