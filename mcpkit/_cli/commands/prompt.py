"""`prompt`: gets one prompt's messages through the protocol."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._cli.commands.terminal import connected, print_json, request, shown
from mcpkit._cli.output import Output


def main(options: Namespace) -> int:
    name, arguments = options.subject, options.texts
    output = Output.claim()
    with connected(options) as client:
        result = request(client, "prompts/get", name=name, arguments=arguments)
    if result is not None and options.json:
        print_json(result, output)
    elif result is not None:
        for message in result["messages"]:
            output.line(f"{message['role']}: {shown(message['content'], is_json=False)}")
    return int(result is None)
