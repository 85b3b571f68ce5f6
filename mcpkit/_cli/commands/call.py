"""`call`: calls one tool through the protocol. The user answers its questions at the terminal."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress

from mcpkit._base.json import JSON, decode
from mcpkit._cli.commands.terminal import connected, print_json, request, say, shown
from mcpkit._cli.output import Output
from mcpkit._schema.scalars import TYPE_NAMES
from mcpkit.testing import CallResult

_KINDS = {
    **{cls: {name} for cls, name in TYPE_NAMES.items()},
    int: {"integer", "number"},
    list: {"array"},
    dict: {"object"},
}


def main(options: Namespace) -> int:
    name, texts = options.subject, options.texts
    output = Output.claim()
    with connected(options) as client:
        tool: JSON = next((tool for tool in client.list_tools() if tool["name"] == name), {})
        arguments = _arguments(texts, tool.get("inputSchema", {}).get("properties", {}))
        reply = request(client, "tools/call", name=name, arguments=arguments)
    if reply is None:
        return 1
    result = CallResult(reply)
    if options.json:
        print_json(reply, output)
    else:
        for block in result.content:
            text = shown(block, is_json="structuredContent" in result.raw)
            (say if result.is_error else output.line)(text)
        if result.is_error and "expected an array" in result.text:
            say("""A list is JSON, quoted for the shell: name='["a","b"]'""")
    return int(result.is_error)


def _arguments(texts: dict[str, str], properties: JSON) -> JSON:
    """Turn the `name=value` words into a tool's arguments.

    Values are sent as text, which the server converts by the parameter's type. If a parameter has
    no single type, its value is read as JSON, provided that the result has a type that it accepts.
    """
    arguments: JSON = dict(texts)
    for name, text in texts.items():
        if name in properties and "type" not in properties[name]:
            kinds = [branch.get("type") for branch in properties[name].get("anyOf", [{}])]
            with suppress(ValueError):
                value = decode(text)
                if None in kinds or not set(kinds).isdisjoint(_KINDS[type(value)]):
                    arguments[name] = value
    return arguments
