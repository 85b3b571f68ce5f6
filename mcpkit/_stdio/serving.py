"""Serving on stdio until the input ends, from the main thread or from an event loop."""

from __future__ import annotations

import os
import sys
from functools import cache, partial

from mcpkit._base.log import print_at_once
from mcpkit._features.service import Service
from mcpkit._runtime.exits import exit_soon
from mcpkit._runtime.forks import disown
from mcpkit._runtime.pending import run_to_end
from mcpkit._runtime.signals import MainThread, despite_cancellation
from mcpkit._stdio.transport import SECONDS_AFTER_SIGNAL, StdioTransport, Wire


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


@cache
def claim_wire() -> Wire:
    """Take stdin and stdout for the protocol. Point descriptor 0 at devnull, and 1 at stderr."""
    null = os.open(os.devnull, os.O_RDWR)
    try:
        os.fstat(2)
    except OSError:  # no stderr: without this, a copy below would become descriptor 2
        os.dup2(null, 2)
    wire = Wire(os.dup(0), os.dup(1))
    os.dup2(null, 0)
    os.dup2(2, 1)
    if null > 2:
        os.close(null)
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        for descriptor in (wire.source, wire.sink):
            msvcrt.setmode(descriptor, os.O_BINARY)
        for handle, descriptor in ((-10, 0), (-11, 1)):  # what child processes inherit
            replacement = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
            ctypes.windll.kernel32.SetStdHandle(handle, replacement)
    else:
        for descriptor in (wire.source, wire.sink):
            os.set_blocking(descriptor, True)
            os.register_at_fork(after_in_child=partial(disown, descriptor))
    # This flushes stdout, so it comes last: output that is still buffered then goes to stderr.
    print_at_once()
    return wire
