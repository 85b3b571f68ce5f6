"""JSON-RPC 2.0: ids, errors, structured results, and the server's own messages as ASCII text."""

from __future__ import annotations

import json
import re
from typing import Any

from mcpkit._base.errors import INVALID_REQUEST, ProtocolError
from mcpkit._base.json import JSON, encode, mend_surrogates, without_none

_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\]{0,200}")\s*'
_SIMPLE_MEMBER = rb'\s*"\w+"\s*:\s*"[^"\\]*"\s*'


class Unreadable(ProtocolError):
    """The error for a message that could not be read. `id` is the request's id, if it was found."""

    def __init__(self, code: int, message: str, id: str | int | None = None) -> None:
        super().__init__(code, message)
        self.id = id


class StructuredResult(dict[str, Any]):
    """A result of one text block and `structuredContent`, whose value is encoded only once."""

    __slots__ = ("encoded",)
    #: `structuredContent` as JSON text.
    encoded: str

    def editable(self) -> JSON:
        """Return a copy that shares nothing with the function's own data."""
        return {"content": self["content"], "structuredContent": json.loads(self.encoded)}


def over_limit(reason: str, head: bytes, tail: bytes | None = None) -> Unreadable:
    """Build the error for a message over a limit, with its id if that is near either end."""
    found = re.match(rb"\W*\{(?:%s,)*\s*%s," % (_SIMPLE_MEMBER, _ID), head[:512]) or re.search(
        rb",\s*%s(?:,%s)*\}\s*$" % (_ID, _SIMPLE_MEMBER), (head if tail is None else tail)[-512:]
    )
    try:
        id = json.loads(found[1]) if found else None
    except ValueError:
        id = None
    return Unreadable(INVALID_REQUEST, f"The message {reason}", id)


def too_large(limit: int, head: bytes, tail: bytes = b"") -> Unreadable:
    return over_limit(f"is larger than {limit} bytes (max_message_bytes)", head, tail)


def count_requests(message: Any) -> int:
    """Count the requests in a message. Answers and notifications count as none: they make room."""
    items = message if type(message) is list else [message]
    params = message.get("params") if type(message) is dict else None
    if type(params) is dict and "requestState" in params:  # a stateless client's answer
        return 0
    return sum(type(item) is dict and "method" in item and "id" in item for item in items)


def is_id(value: Any) -> bool:
    """Tell whether a value is a valid id. JSON Schema, and so MCP, counts 1.0 as an integer."""
    return type(value) is int or type(value) is str or (type(value) is float and value.is_integer())


def error_text(id: Any, error: ProtocolError, null_id: bool = True) -> str:
    body = without_none(code=error.code, message=str(error.message), data=error.data)
    address = {"id": id} if id is not None or null_id else {}
    return mend_surrogates(encode({"jsonrpc": "2.0", **address, "error": body}))


def message_text(method: str, params: JSON | None = None, id: str | None = None) -> str:
    """Encode a notification or, with `id`, a request to the client."""
    return mend_surrogates(encode(without_none(jsonrpc="2.0", id=id, method=method, params=params)))


def is_request_text(text: str) -> bool:
    """Tell whether `message_text` wrote this text as a request."""
    return text.startswith('{"jsonrpc":"2.0","id":')
