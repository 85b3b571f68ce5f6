"""Helpers that several plugins need, and that mcpkit's public API does not offer."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar
from urllib.parse import unquote

JSON = dict[str, Any]
T = TypeVar("T")


async def run_in_own_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function on a new thread. Asyncio's default pool is small, and tools can fill it."""
    thread = ThreadPoolExecutor(1, "mcpkit-plugin")
    try:
        return await asyncio.wrap_future(thread.submit(copy_context().run, function, *arguments))
    finally:
        thread.shutdown(wait=False)


def resolve_pointer(target: Any, pointer: str) -> Any:
    """Follow a JSON pointer that is written as a URL fragment, or raise `LookupError`."""
    if pointer and not pointer.startswith("/"):
        raise LookupError(pointer)
    try:
        for step in unquote(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (TypeError, ValueError):
        raise LookupError(pointer) from None
    return target
