"""`worker`: a server's background work, with no client."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import print_at_once
from mcpkit._cli.target import load_server
from mcpkit._runtime.exits import exit_soon
from mcpkit._runtime.pending import Pending, run_to_end
from mcpkit._runtime.signals import MainThread


def main(options: Namespace) -> int:
    service = load_server(options.targets, options)._service
    if not service.lifespans and not service.included:
        raise DefinitionError("this server has no background work; is --plugin tasks missing?")
    print_at_once()
    runtime, stopped = service.new_runtime_on_this_thread(is_remote=True), Pending()

    def on_signal(status: int) -> None:
        exit_soon(status)
        runtime.interrupt()
        stopped.settle()

    with MainThread(on_signal) as main_thread:
        try:
            run_to_end(service.start(runtime, on_loop=False))
            main_thread.signals.take()  # again, as a lifespan may have set a handler
            runtime.executor.block(stopped)
        finally:
            run_to_end(runtime.stop(on_loop=False))
    return 0
