"""A server that uses every feature, so that it writes every kind of message."""

import threading
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from mcpkit import (
    Audio,
    Context,
    Depends,
    EmbeddedResource,
    Image,
    Message,
    ProtocolError,
    Question,
    ResourceLink,
    Result,
    Server,
    Text,
)

ICONS = [{"src": "https://example.com/icon.png"}]
DRESSED = {"title": "Title", "description": "Text.", "icons": ICONS, "meta": {"example.com/a": 1}}
NOTED = {"audience": ["user"], "priority": 0.5, "lastModified": "2025-01-01T00:00:00Z"}

server = Server("everything", version="1.2", title="All", instructions="Use it.", icons=ICONS)
server.extension("com.example/extension")
deleted, ended = [], threading.Semaphore(0)


@dataclass
class Person:
    name: str
    age: int = 30
    size: Literal["small", "large"] = "small"
    member: bool = False


def all_blocks():
    return [
        Text("text", annotations=NOTED),
        Image(b"\x89PNG", "image/png", annotations=NOTED),
        Audio(b"audio", "audio/wav", annotations=NOTED),
        ResourceLink("data://text", "link", description="A link.", annotations=NOTED),
        EmbeddedResource("data://bytes", b"bytes", annotations=NOTED),
    ]


def watched():
    try:
        yield
    finally:
        ended.release()


@server.tool(read_only=True, **DRESSED)
def add(a: int, b: int = 1) -> int:
    return a + b


@server.tool
def blocks():
    return all_blocks()


@server.tool
def whole():
    return Result("text", structured={"a": 1}, meta={"example.com/a": 1})


@server.tool
def report(ctx: Context) -> None:
    ctx.report_progress(1, 2, "half")
    ctx.debug("debug")
    ctx.info({"a": 1})
    ctx.error("error")


@server.tool
def refuse() -> None:
    raise ProtocolError(-31000, "On purpose", {"a": 1})


@server.tool(confirm="Delete {name}?")
def delete(name: str, note: Any = None) -> str:
    deleted.append(name)
    return f"deleted {name}"


@server.tool
def take_deleted() -> list[str]:
    taken, deleted[:] = deleted[:], []
    return taken


@server.tool
def ask(ctx: Context, kind: str) -> str:
    question = {
        "confirm": Question.confirm("Sure?"),
        "form": Question.elicit("Who?", Person),
        "choices": Question.elicit("Which?", list[Literal["a", "b"]]),
        "url": Question.elicit("Open it.", url="https://example.com/"),
        "sample": Question.sample(all_blocks()[:2], system="Be brief.", temperature=0.5),
        "audio": Question.sample(all_blocks()[2]),
        "roots": Question.list_roots(),
    }[kind]
    return repr(ctx.ask({"key": question})["key"])


@server.tool
def change(ctx: Context, uri: str = "data://text") -> None:
    server.tool(lambda: None, name="passing")
    server.prompt(lambda: "", name="fleeting")
    server.resource("data://brief", name="brief")(lambda: "")
    for name in ("passing", "fleeting", "data://brief"):
        server.remove(name)
    server.resource_changed(uri)


@server.tool
def spin(ctx: Context, _: Annotated[None, Depends(watched)]) -> None:
    ctx.report_progress(0)
    while not ctx.cancelled:
        threading.Event().wait(0.005)
    ctx.report_progress(1)


@server.tool
async def sleep(ctx: Context, _: Annotated[None, Depends(watched)]) -> None:
    import asyncio

    ctx.report_progress(0)
    await asyncio.sleep(600)


@server.tool
def has_ended() -> bool:
    return ended.acquire(timeout=10)


@server.resource("data://text", annotations=NOTED, cache_ttl=1.5, **DRESSED)
def text() -> str:
    return "text"


@server.resource("data://bytes/{size}/{+rest}{?n}", annotations=NOTED, **DRESSED)
def some_bytes(size: Literal["small", "large"], rest: str, n: int = 1) -> bytes:
    return b"\xff" * n


@server.resource("data://guarded", cache_ttl=9)
def guarded(ctx: Context) -> str:
    return str(ctx.confirm("Read?", key="key"))


@server.prompt(**DRESSED)
def talk(tone: Literal["calm", "loud"] = "calm"):
    """Talk.

    Args:
        tone: How.
    """
    return [Message(tone, "assistant"), *all_blocks()]


@server.prompt
def asking(ctx: Context) -> str:
    return str(ctx.confirm("Go?", key="key"))
