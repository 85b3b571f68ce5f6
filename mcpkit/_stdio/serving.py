"""Serving on stdio until the input ends, from the main thread or from an event loop."""

from __future__ import annotations

from mcpkit._features.service import Service
from mcpkit._runtime.exits import exit_soon
from mcpkit._runtime.pending import run_to_end
from mcpkit._runtime.signals import MainThread, despite_cancellation
from mcpkit._stdio.streams import claim_wire
from mcpkit._stdio.transport import SECONDS_AFTER_SIGNAL, StdioTransport


def serve_stdio(service: Service) -> None:
    wire, runtime = claim_wire(), service.new_runtime_on_this_thread(is_remote=False)
    transport = StdioTransport(service, runtime, wire, on_giving_up=lambda: exit_soon(0))

    def on_signal(status: int) -> None:
        exit_soon(status)
        transport.close(within=SECONDS_AFTER_SIGNAL)

    with MainThread(on_signal) as main_thread:
        try:
            run_to_end(service.start(runtime, on_loop=False))
            main_thread.signals.take()  # again, as a lifespan may have set a handler
            transport.start_reading()
            runtime.executor.block(transport.closed)
        finally:
            transport.close(within=0).wait()
            run_to_end(runtime.stop(on_loop=False))


async def serve_stdio_async(service: Service) -> None:
    import asyncio

    wire, runtime = claim_wire(), service.new_runtime(is_remote=False)
    runtime.executor.loop = asyncio.get_running_loop()
    transport = StdioTransport(service, runtime, wire)

    async def shut_down() -> None:
        await transport.close(within=SECONDS_AFTER_SIGNAL).in_task()
        await runtime.stop(on_loop=True)

    try:
        await service.start(runtime, on_loop=True)
        transport.start_reading()
        await transport.closed.in_task()
    finally:
        await despite_cancellation(shut_down())
