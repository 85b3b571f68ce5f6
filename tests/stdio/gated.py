"""A server whose tools wait for the test. Its gates and notes are files in the folder GATES."""

import json
import os
import time
from pathlib import Path

from mcpkit import Context, Server

server = Server("gated", **json.loads(os.environ.get("SETTINGS", "{}")))


def note(name):
    Path(os.environ["GATES"], name).touch()


def is_open(gate):
    return Path(os.environ["GATES"], f"{gate} open").exists()


def wait_at(gate):
    while not is_open(gate):
        time.sleep(0.005)


async def wait_async_at(gate):
    import asyncio

    while not is_open(gate):
        await asyncio.sleep(0.005)


@server.tool
def echo(message: str) -> str:
    return message


@server.tool
async def echo_async(message: str) -> str:
    return message


@server.tool(parallel=True)
def hold(key: str, ctx: Context, gate: str = "gate") -> str:
    note(f"{key} began")
    while not is_open(gate) and not ctx.cancelled:
        time.sleep(0.005)
    note(f"{key} {'cancelled' if ctx.cancelled else 'ended'}")
    return key


@server.tool
async def hold_async(key: str, gate: str = "gate") -> str:
    note(f"{key} began")
    try:
        await wait_async_at(gate)
    except BaseException:
        note(f"{key} cancelled")
        raise
    note(f"{key} ended")
    return key


@server.tool(parallel=True)
def spin(key: str, ctx: Context) -> str:
    note(f"{key} began")
    while not is_open("gate") and not ctx.cancelled:
        sum(range(10_000))
    note(f"{key} {'cancelled' if ctx.cancelled else 'ended'}")
    return key


@server.tool
def ask(ctx: Context) -> str:
    return ctx.elicit("Which word?")


@server.tool
async def ask_async(ctx: Context) -> str:
    return await ctx.elicit("Which word?")


@server.tool
def export(size: int) -> str:
    return "x" * size


@server.tool
def fail(padding: int = 0) -> str:
    raise LookupError("no such row" + "." * padding)


@server.tool
async def fail_async(padding: int = 0) -> str:
    return fail(padding)


@server.tool
def relay(name: str, arguments: dict) -> str:
    result = server.submit("tools/call", {"name": name, "arguments": arguments}).result()
    return result["content"][0]["text"]


@server.tool
async def relay_async(name: str, arguments: dict) -> str:
    import asyncio

    future = server.submit("tools/call", {"name": name, "arguments": arguments})
    return (await asyncio.wrap_future(future))["content"][0]["text"]


server.tool(hold, name="hold_in_turn")
server.tool(echo, name="echo_on_main", main_thread=True)
server.tool(hold, name="hold_on_main", main_thread=True)
server.tool(relay, name="relay_on_main", main_thread=True)
server.tool(hold, name="overrun", timeout=0.02, parallel=True)
server.tool(hold_async, name="overrun_async", timeout=0.02)
