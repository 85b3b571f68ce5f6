"""One call to a tool that is made of a hint and a value."""

from mcpkit import Server
from mcpkit.testing import Client


def _call(function, hints, **arguments):
    server, function.__annotations__ = Server("values"), hints
    server.tool(function, name="f")
    with Client(server) as client:
        return client.request("tools/call", {"name": "f", "arguments": arguments})


def text_for(value, hint=...):
    """Give the text that a client gets for a value. That of an error begins with `!`."""
    result = _call(lambda: value, {} if hint is ... else {"return": hint})
    return "!" * result.get("isError", 0) + result["content"][0]["text"]


def received(sent, hint):
    """Give what a function gets for an argument, or else `!` and the refusal."""
    seen = []
    result = _call(lambda x: seen.append(x), {"x": hint}, x=sent)
    return seen[0] if seen else "!" + result["content"][0]["text"]
