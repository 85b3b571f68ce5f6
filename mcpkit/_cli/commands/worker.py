"""`worker`: runs a server's background work, and serves no client."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import print_at_once
from mcpkit._features.service import Service
from mcpkit._runtime.exits import exit_soon
from mcpkit._runtime.pending import Pending, run_to_end
from mcpkit._runtime.signals import MainThread, despite_cancellation, serve_until_signal


def _service_of(options: Namespace) -> Service:
    service: Service = options.server._service
    if not service.lifespans and not service.included:
        raise DefinitionError("this server has no background work; is --plugin tasks missing?")
    print_at_once()
    return service


async def main_async(options: Namespace) -> None:
    service = _service_of(options)

    async def work() -> None:
        runtime = service.new_runtime(is_remote=True)
        try:
            await service.start(runtime, on_loop=True)
            await Pending().in_task()
        finally:
            await despite_cancellation(runtime.stop(on_loop=True))

    await serve_until_signal(work(), has_deadline=True)


def main(options: Namespace) -> int:
    service = _service_of(options)
    runtime, stopped = service.new_runtime_on_this_thread(is_remote=True), Pending()

    def on_signal(status: int) -> None:
        exit_soon(status)
        runtime.interrupt()
        stopped.settle()

    with MainThread(on_signal) as main_thread:
        try:
            run_to_end(service.start(runtime, on_loop=False))
            main_thread.signals.take()  # again, since a lifespan may have set its own handler
            runtime.executor.block(stopped)
        finally:
            run_to_end(runtime.stop(on_loop=False))
    return 0
