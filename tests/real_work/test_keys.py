"""The header `X-API-Key`, and the test client's `token=`."""

import asyncio

import httpx
import pytest

from mcpkit import Context, ProtocolError, Server
from mcpkit.auth import Auth, Principal
from mcpkit.testing import Client
from tests.wire import ERAS

PRINCIPALS = {"reader": Principal("reader", ["read"]), "nobody": Principal("nobody")}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "static")
    server = Server("a", auth=Auth(token_env="SHOP_TOKEN", verify=PRINCIPALS.get, scopes=["read"]))

    @server.tool
    def who(ctx: Context) -> str:
        return ctx.principal.subject

    server.tool(lambda: None, name="write", scopes=["write"])
    return server


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"X-API-Key": "static"}, 200),
        ({"x-api-key": "reader"}, 200),
        ({"X-API-Key": "reader", "Authorization": "Basic YTpi"}, 200),
        ({"X-API-Key": "reader", "Authorization": "Bearer the-gateways-own"}, 200),
        ({"X-API-Key": "the-gateways-own", "Authorization": "Bearer reader"}, 200),
        ({"X-API-Key": "nobody"}, 403),
        ({"X-API-Key": "wrong"}, 401),
        ({"X-API-Key": ""}, 401),
    ],
)
def test_a_key_may_come_in_its_own_header(server, headers, status):
    async def ping():
        transport = httpx.ASGITransport(server.asgi())
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            message = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            return await client.post("/mcp", json=message, headers=headers)

    assert asyncio.run(ping()).status_code == status


@pytest.mark.parametrize("protocol", ERAS)
def test_the_test_client_goes_through_the_servers_auth(server, protocol):
    for token, subject in (("static", "static-token"), ("reader", "reader")):
        with Client(server, protocol=protocol, token=token) as client:
            assert client.call("who").text == subject
            with pytest.raises(ProtocolError, match="scope: write"):
                client.call("write")
    for token, status in (("wrong", 401), ("", 401), ("nobody", 403)):
        with (
            pytest.raises(ProtocolError) as refusal,
            Client(server, protocol=protocol, token=token) as client,
        ):
            client.call("who")
        assert refusal.value.code == status


def test_the_async_client_does_too(server):
    async def who():
        async with Client(server, token="reader") as client:
            return (await client.call("who")).text

    assert asyncio.run(who()) == "reader"


def test_a_token_that_nothing_would_check_is_a_mistake():
    with pytest.raises(ValueError, match="a server that has auth"):
        Client(Server("open"), token="a")
