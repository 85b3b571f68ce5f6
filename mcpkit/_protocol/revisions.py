"""The features of each protocol revision, and adapting what is sent to the client's revision.

No other module knows a revision's date.
"""

from __future__ import annotations

from mcpkit._base.errors import INVALID_PARAMS, UNSUPPORTED_VERSION, ProtocolError
from mcpkit._base.json import JSON

#: Each revision, with the features that it added and those that it removed.
_CHANGES = {
    "2024-11-05": ("handshake null_ids", ""),
    "2025-03-26": ("audio batches completions progress_message tool_annotations", ""),
    "2025-06-18": ("elicitation meta resource_links structured titles", "batches"),
    "2025-11-25": ("icons rich_forms url_elicitation elicitation_ids", "null_ids"),
    "2026-07-28": ("", "handshake elicitation_ids"),
}
_RESOURCE_NOT_FOUND = -32002


class Revision:
    """One revision of the protocol. Code asks what it `has`, and never compares dates."""

    def __init__(self, date: str, features: frozenset[str]) -> None:
        self.date = date
        self.has = features
        self.handshake = "handshake" in features
        self.not_found_code = _RESOURCE_NOT_FOUND if self.handshake else INVALID_PARAMS


def _tabulate() -> dict[str, Revision]:
    table, features = {}, frozenset[str]()
    for date, (added, removed) in _CHANGES.items():
        features = features.union(added.split()).difference(removed.split())
        table[date] = Revision(date, features)
    return table


REVISIONS = _tabulate()
NEWEST = REVISIONS[max(REVISIONS)]
NEWEST_HANDSHAKE = REVISIONS[max(date for date, r in REVISIONS.items() if r.handshake)]
SUPPORTED = sorted(REVISIONS, reverse=True)

_PREFIX = "io.modelcontextprotocol/"
VERSION_KEY = _PREFIX + "protocolVersion"
CAPABILITIES_KEY = _PREFIX + "clientCapabilities"
CLIENT_KEY = _PREFIX + "clientInfo"
SERVER_KEY = _PREFIX + "serverInfo"
LOG_LEVEL_KEY = _PREFIX + "logLevel"
SUBSCRIPTION_KEY = _PREFIX + "subscriptionId"


def incomplete_meta() -> ProtocolError:
    needed = f"{VERSION_KEY} and {CAPABILITIES_KEY}"
    return ProtocolError(INVALID_PARAMS, f"params._meta must hold {needed}")


def unsupported_version(requested: str) -> ProtocolError:
    data = {"supported": SUPPORTED, "requested": requested[:100]}
    return ProtocolError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)


_FEATURE_OF_FIELD = {
    "title": "titles",
    "_meta": "meta",
    "icons": "icons",
    "outputSchema": "structured",
}


def adapt_definition(definition: JSON, revision: Revision) -> JSON:
    """Drop the fields that a revision lacks from a component's definition or the server's info."""
    if "icons" in revision.has:
        return definition
    adapted = {
        field: value
        for field, value in definition.items()
        if field not in _FEATURE_OF_FIELD or _FEATURE_OF_FIELD[field] in revision.has
    }
    if "inputSchema" in adapted and "tool_annotations" not in revision.has:
        adapted.pop("annotations", None)
    if "annotations" in adapted and "meta" not in revision.has:
        annotations = adapted["annotations"].items()
        adapted["annotations"] = {key: item for key, item in annotations if key != "lastModified"}
    return adapted


def adapt_block(block: JSON, revision: Revision) -> JSON:
    kind = block.get("type")
    if kind == "audio" and "audio" not in revision.has:
        contents = {"uri": "audio:inline", "mimeType": block["mimeType"], "blob": block["data"]}
        return {"type": "resource", "resource": contents}
    if kind == "resource_link" and "resource_links" not in revision.has:
        parts = (block["name"], block.get("description"), block["uri"])
        return {"type": "text", "text": "\n".join(dict.fromkeys(filter(None, parts)))}
    return adapt_definition(block, revision)


def adapt_messages(messages: list[JSON], revision: Revision) -> list[JSON]:
    return [{**m, "content": adapt_block(m["content"], revision)} for m in messages]


def adapt_result(method: str, result: JSON, revision: Revision) -> JSON:
    """Adapt a tool's or a prompt's result for a revision without structured content."""
    if method == "tools/call":
        adapted = {field: value for field, value in result.items() if field != "structuredContent"}
        return {**adapted, "content": [adapt_block(b, revision) for b in result.get("content", ())]}
    if method == "prompts/get":
        return {**result, "messages": adapt_messages(result.get("messages", []), revision)}
    return result
