"""What several plugins need and the public API does not offer."""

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
