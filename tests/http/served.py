"""The server under test. It notes what happens in the file that JOURNAL names."""

import asyncio
import gc
import json
import os
import sqlite3
import threading
import time
from collections import Counter
from typing import Annotated

from mcpkit import Context, Depends, Field, Server, ToolError
from mcpkit.auth import Principal

server = Server("served", **json.loads(os.environ.get("SETTINGS", "{}")))
made_at_import = sqlite3.connect(":memory:")
released = set()


def note(line):
    with open(os.environ["JOURNAL"], "a", encoding="utf-8") as journal:
        journal.write(f"{line}\n")


def verify(token):
    if token.startswith("crash"):
        raise ConnectionError(f"could not look up {token} or {token!r}")
    return {
        "first-token": Principal("first", ["read", "write"]),
        "second-token": Principal("second", ["read"]),
        "scopeless-token": Principal("third"),
    }.get(token)


async def verify_later(token):
    await asyncio.sleep(0)
    return verify(token)


def pool():
    try:
        yield "pool"
    finally:
        note("pool closed")


async def client():
    try:
        yield "client"
    finally:
        await asyncio.sleep(0.01)
        note("client closed")


@server.tool
def use_shared(
    one: Annotated[str, Depends(pool, shared=True)],
    other: Annotated[str, Depends(client, shared=True)],
) -> str:
    return f"{one} and {other}"


@server.tool
def add(a: int, b: int) -> int:
    return a + b


@server.tool(parallel=True)
def record(line: str, seconds: float = 0) -> str:
    note(line)
    time.sleep(seconds)
    return line


@server.tool
def process_id() -> int:
    return os.getpid()


@server.tool
def describe_client(ctx: Context) -> str:
    return f"{ctx.client.name} {ctx.client.protocol} {sorted(ctx.client.capabilities)}"


@server.tool
def whoami(ctx: Context) -> str:
    return f"{ctx.principal.subject} {sorted(ctx.principal.scopes)}"


@server.tool(scopes=["write"])
def erase(line: str) -> str:
    note(line)
    return "erased"


@server.tool
def count(ctx: Context) -> str:
    for step in (1, 2, 3):
        ctx.report_progress(step, 3)
    ctx.info("counted")
    return "done"


@server.tool(replay=True)
def ask_city(ctx: Context) -> str:
    return f"You chose {ctx.elicit('Which city?')}"


@server.tool
async def log_then_ask(ctx: Context) -> str:
    for _ in range(30):
        await ctx.info("x" * 100_000)
    return f"You chose {await ctx.elicit('Which city?')}"


@server.tool
def route(
    region: Annotated[str, Field(header="Region")],
    shard: Annotated[int | None, Field(header="Shard")] = None,
    dry: Annotated[bool, Field(header="Dry")] = False,
) -> str:
    return f"{region} {shard} {dry}"


@server.tool(parallel=True)
def hold(key: str, ctx: Context) -> str:
    note(f"{key} began")
    while key not in released and not ctx.cancelled:
        time.sleep(0.01)
    note(f"{key} {'cancelled' if ctx.cancelled else 'ended'}")
    return key


@server.tool
async def hold_async(key: str) -> str:
    note(f"{key} began")
    try:
        while key not in released:
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note(f"{key} cancelled")
        raise
    note(f"{key} ended")
    return key


@server.tool(parallel=True)
def hold_regardless(key: str) -> str:
    note(f"{key} began")
    while key not in released:
        time.sleep(0.01)
    return key


@server.tool
async def release(key: str) -> None:
    released.add(key)


@server.tool
def fail(on_purpose: bool = False) -> str:
    raise ToolError("Try another day.") if on_purpose else OSError("password=swordfish")


@server.tool(main_thread=True)
def on_main() -> str:
    answer = made_at_import.execute("SELECT 42").fetchone()[0]
    return f"{answer} {threading.current_thread() is threading.main_thread()}"


@server.tool
def change(uri: str = "memo://today", times: int = 1) -> None:
    for _ in range(times):
        server.resource_changed(uri)


@server.tool(parallel=True)
def flood(megabytes: int, ctx: Context) -> str:
    for _ in range(megabytes * 10):
        ctx.error("x" * 100_000)
        time.sleep(0.0002)
    note("flooded")
    return "done"


@server.tool
async def census() -> str:
    """How many objects of each kind that a request makes are alive, this request's included."""
    gc.collect()
    alive = Counter(type(thing).__name__ for thing in gc.get_objects())
    return json.dumps({kind: alive[kind] for kind in ("Reply", "HttpSession", "Listener", "Task")})


@server.resource("memo://today")
def memo() -> str:
    return "Buy milk"


@server.resource("memo://broken")
def broken_memo() -> str:
    raise OSError("password=swordfish")
