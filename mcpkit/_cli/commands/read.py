"""`read`: reads one resource through the protocol."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._cli.commands.terminal import connected, print_json, request, shown
from mcpkit._cli.output import Output


def main(options: Namespace) -> int:
    output = Output.claim()
    with connected(options) as client:
        result = request(client, "resources/read", uri=options.subject)
    if result is not None and options.json:
        print_json(result, output)
    elif result is not None:
        for part in result["contents"]:
            is_json = part.get("mimeType") == "application/json"
            block = {"type": "text", **part} if "text" in part else {"type": "blob", **part}
            output.line(shown(block, is_json).removesuffix("\n"))
    return int(result is None)
