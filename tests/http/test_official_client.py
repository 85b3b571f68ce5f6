import asyncio
import sys

import pytest
from mcp import Client
from mcp.types import ElicitResult

from tests.http.support import HANDSHAKE, Process


async def choose_paris(_context, question):
    assert question.message == "Which city?"
    return ElicitResult(action="accept", content={"value": "Paris"})


def use(url, era, act):
    async def connected():
        mode = "legacy" if era == HANDSHAKE else "auto"
        async with Client(url, mode=mode, elicitation_callback=choose_paris) as client:
            assert client.protocol_version == era
            return await act(client)

    return asyncio.run(connected())


@pytest.mark.parametrize("slash", ["", "/"])
def test_listing_calling_and_reading(served, era, slash):
    async def act(client):
        assert "add" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.call_tool("add", {"a": 2, "b": 3})).structured_content == {"result": 5}
        assert (await client.read_resource("memo://today")).contents[0].text == "Buy milk"
        routed = await client.call_tool("route", {"region": " Zürich", "shard": 7, "dry": True})
        assert routed.content[0].text == " Zürich 7 True"

    use(served.url + slash, era, act)


def test_progress(served, era):
    seen = []

    async def on_progress(progress, total, _message):
        seen.append((progress, total))

    use(served.url, era, lambda client: client.call_tool("count", progress_callback=on_progress))
    assert seen == [(1, 3), (2, 3), (3, 3)]


def test_a_question(served, era):
    result = use(served.url, era, lambda client: client.call_tool("ask_city"))
    assert result.content[0].text == "You chose Paris"


def test_giving_up_cancels_the_call(served, era):
    async def act(client):
        call = asyncio.create_task(client.call_tool("hold", {"key": f"official {era}"}))
        await asyncio.to_thread(served.noted, f"official {era} began")
        call.cancel()
        await asyncio.to_thread(served.noted, f"official {era} cancelled")
        assert (await client.call_tool("add", {"a": 1, "b": 1})).content[0].text == "2"

    use(served.url, era, act)


@pytest.mark.slow
def test_mounted_in_fastapi(era):
    command = [sys.executable, "-m", "uvicorn", "tests.http.host_app:app", "--port", "0"]
    with Process(command=command) as host:
        for path in ("/mcp", "/mcp/", "/api/v1/mcp"):
            result = use(host.url + path, era, lambda client: client.call_tool("ask_city"))
            assert result.content[0].text == "You chose Paris"
