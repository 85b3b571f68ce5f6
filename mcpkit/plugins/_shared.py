"""What several plugins need and the public API does not offer."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

JSON = dict[str, Any]


def resolve_pointer(target: Any, pointer: str) -> Any:
    """Follow a JSON pointer as a URL's fragment writes it, or raise `LookupError`."""
    if pointer and not pointer.startswith("/"):
        raise LookupError(pointer)
    try:
        for step in unquote(pointer).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (TypeError, ValueError):
        raise LookupError(pointer) from None
    return target


async def list_all_tools(get_page: Callable[[JSON], Awaitable[JSON]]) -> JSON:
    """Join all pages of `tools/list` into one result. `get_page` takes a request's params."""
    page = await get_page({})
    tools = list(page["tools"])
    while page.get("nextCursor"):
        page = await get_page({"cursor": page["nextCursor"]})
        tools += page["tools"]
    return {**page, "tools": tools}
