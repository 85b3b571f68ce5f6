"""The definitions of the plugin's three tools, as the model reads them."""

from __future__ import annotations

from mcpkit.plugins._shared import JSON

SEARCH, CALL_READ_ONLY, CALL = "search_tools", "call_read_only_tool", "call_tool"
DEFAULT_LIMIT, MAX_LIMIT = 5, 50

_TO_CALL = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": f"The tool's name, as {SEARCH} gave it."},
        "arguments": {
            "type": "object",
            "additionalProperties": True,
            "description": "Its arguments, as its inputSchema describes them.",
        },
    },
    "required": ["name"],
}


def definitions(count: int) -> list[JSON]:
    query = {"type": "string", "description": "A few words for what you want to do, or a name."}
    limit = {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT}
    limit["description"] = f"How many to give: {DEFAULT_LIMIT} by default, {MAX_LIMIT} at most."
    return [
        {
            "name": SEARCH,
            "description": f"Find among this server's {count:,} tools, which are not listed. It "
            "gives their definitions, the best first. If none fits, try other words.",
            "inputSchema": {
                "type": "object",
                "properties": {"query": query, "limit": limit},
                "required": ["query"],
            },
            "annotations": {"readOnlyHint": True},
        },
        {
            "name": CALL_READ_ONLY,
            "description": f"Call a tool from {SEARCH} whose annotations have readOnlyHint: true.",
            "inputSchema": _TO_CALL,
            "annotations": {"readOnlyHint": True},
        },
        {
            "name": CALL,
            "description": f"Call a tool from {SEARCH} that is not read-only. It may write.",
            "inputSchema": _TO_CALL,
            "annotations": {"readOnlyHint": False},
        },
    ]
