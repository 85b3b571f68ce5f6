"""A server whose tools start a command, which starts a grandchild that holds a connection."""

import asyncio
import sys

from mcpkit import Context, tool

#: It ignores a polite request to end, and on Linux it leaves its parent's session.
GRANDCHILD = """
import signal, socket, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
line = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
time.sleep(100)
"""
CHILD = """
import socket, subprocess, sys
line = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
subprocess.run([sys.executable, "-c", *sys.argv[1:]], start_new_session=sys.platform == "linux")
"""


def command(port):
    return [sys.executable, "-c", CHILD, GRANDCHILD, str(port)]


def sync(port: int, ctx: Context) -> None:
    ctx.run(command(port))


@tool
def in_turn(port: int, ctx: Context) -> None:
    sync(port, ctx)


@tool(parallel=True)
def parallel(port: int, ctx: Context) -> None:
    sync(port, ctx)


@tool
async def on_loop(port: int, ctx: Context) -> None:
    await asyncio.gather(ctx.run(command(port)))


@tool
async def failing(port: int, ctx: Context) -> None:
    async def fail():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        await reader.read()
        writer.close()
        raise ValueError

    await asyncio.gather(ctx.run(command(port)), fail())
