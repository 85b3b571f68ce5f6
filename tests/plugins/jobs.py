"""The server of the tasks tests. Its tools leave traces in the folder JOBS_FOLDER."""

import asyncio
import os
import time
from pathlib import Path
from typing import Annotated

from mcpkit import Context, Depends, ProtocolError, Question, Server, ToolError
from mcpkit.auth import Principal
from mcpkit.plugins.tasks import task

server = Server("jobs")


def trace(line):
    with open(Path(os.environ["JOBS_FOLDER"], "trace"), "a") as file:
        file.write(f"{line}\n")


def is_open(gate):
    return Path(os.environ["JOBS_FOLDER"], gate).exists()


def wait_at(gate, ctx):
    while not is_open(gate) and not ctx.cancelled:
        time.sleep(0.01)


def verify(token):
    subject, *scopes = token.split(".")
    return Principal(subject, scopes, {"team": "blue"})


@server.tool
def plain() -> str:
    return "plain"


@server.tool
@task
def add(a: int, b: int) -> int:
    return a + b


@task(required=True)
@server.tool
async def shout(text: str) -> str:
    return text.upper()


@server.tool
@task
def fail(how: str) -> str:
    if how == "protocol":
        raise ProtocolError(-32001, "On purpose", {"why": "asked"})
    raise ToolError("No stock") if how == "tool" else ValueError("secret detail")


@server.tool(timeout=0.05)
@task
async def slow() -> None:
    await asyncio.sleep(60)


@server.tool
@task
def hold(name: str, ctx: Context, gate: str = "never") -> str:
    trace(f"start {name}")
    wait_at(gate, ctx)
    trace(f"{'cancelled' if ctx.cancelled else 'end'} {name}")
    return name


@server.tool(idempotent=True)
@task
def hold_again(name: str, ctx: Context, gate: str = "never") -> str:
    return hold(name, ctx, gate)


@server.tool
@task
async def hold_async(name: str) -> None:
    trace(f"start {name}")
    try:
        await asyncio.sleep(60)
    finally:
        trace(f"cancelled {name}")


@server.tool
@task
def nap(seconds: float) -> str:
    time.sleep(seconds)
    return "rested"


@server.tool
@task
def fill(size: int) -> str:
    return "x" * size


@server.tool(idempotent=True)
@task
def crash() -> None:
    trace("start crash")
    os._exit(1)


@server.tool
@task
def report(progress: int, total: int, ctx: Context, message: str | None = None) -> None:
    ctx.report_progress(progress, total, message)
    wait_at("never", ctx)


def transaction():
    try:
        yield "ledger"
    except BaseException:
        trace("rollback")
        raise
    trace("commit")


@server.tool
@task
def book(amount: int, ledger: Annotated[str, Depends(transaction)]) -> str:
    if amount < 0:
        raise ToolError("Negative")
    return f"{amount} in {ledger}"


@server.tool(confirm="Delete {name}?")
@task
def delete(name: str) -> str:
    trace(f"delete {name}")
    return f"deleted {name}"


def ask_name(ctx):
    return ctx.elicit("Name?")


@server.tool
@task(before=ask_name)
def greet(ctx: Context) -> str:
    return f"Hello, {ask_name(ctx)}"


@server.tool(replay=True)
@task
def interview(ctx: Context) -> str:
    name = ctx.elicit("Name?", key="name")
    both = ctx.ask({"age": Question.elicit("Age?", int), "sure": Question.confirm("Sure?")})
    return f"{name} {both['age']} {both['sure']}"


@server.tool(scopes=["read"])
@task
def whoami(ctx: Context) -> str:
    return f"{ctx.principal.subject} {sorted(ctx.principal.scopes)} {ctx.principal.claims['team']}"
