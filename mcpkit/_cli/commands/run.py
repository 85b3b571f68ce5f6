"""`run` over stdio."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcpkit._cli.target import load_server
from mcpkit._stdio.serving import serve_stdio
from mcpkit._stdio.streams import claim_wire

if TYPE_CHECKING:
    from argparse import Namespace


def main(options: Namespace) -> int:
    return run_stdio(options.targets, options)


def run_stdio(targets: list[str], options: Namespace | None) -> int:
    claim_wire()  # before the user's code can print
    serve_stdio(load_server(targets, options)._service)
    return 0
