"""`run` over stdio."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._server.running import serve_stdio_on_loop
from mcpkit._stdio.serving import serve_stdio


def main(options: Namespace) -> int:
    serve_stdio(options.server._service)
    return 0


async def main_async(options: Namespace) -> None:
    await serve_stdio_on_loop(options.server._service)
