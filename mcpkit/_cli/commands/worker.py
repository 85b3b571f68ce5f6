"""`worker`: a server's background work, with no client."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import print_at_once
from mcpkit._cli.target import load_server
from mcpkit._runtime.main_thread import MainThread


def main(options: Namespace) -> int:
    service = load_server(options.targets, options)._service
    if not service.lifespans and not service.included:
        raise DefinitionError("this server has no background work; is --plugin tasks missing?")
    print_at_once()
    runtime = service.new_runtime(is_remote=True)
    MainThread(runtime).serve(service.start(runtime, on_loop=False))
    return 0
