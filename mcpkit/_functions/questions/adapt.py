"""Adapting a question to a client's capabilities and protocol revision."""

from __future__ import annotations

import os
from typing import Any

from mcpkit._base.errors import MISSING_CAPABILITY, ProtocolError, ToolError
from mcpkit._base.json import JSON
from mcpkit._functions.questions.question import ELICIT
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.revisions import Revision, adapt_messages


def adapt_to_client(question: JSON, exchange: Exchange) -> JSON:
    """Rewrite a question in a form that this client supports, or raise if there is none."""
    method, params, revision = question["method"], question["params"], exchange.revision
    capability = method.partition("/")[0]
    declared: Any = exchange.client.capabilities.get(capability)
    needed: JSON = {}
    is_able = isinstance(declared, dict)
    if method == ELICIT:
        mode = params.get("mode", "form")
        modes = [m for m in ("form", "url") if is_able and m in declared]
        feature = "url_elicitation" if mode == "url" else "elicitation"
        is_able = is_able and mode in (modes or ["form"]) and feature in revision.has
        needed = {mode: {}} if mode == "url" or modes else {}
    if not is_able:
        what = " ".join([*needed, capability])
        message = (
            f"This needs a client that supports {what}, and this one does not. It went no further."
        )
        if revision.handshake:
            raise ToolError(message)
        raise ProtocolError(
            MISSING_CAPABILITY, message, {"requiredCapabilities": {capability: needed}}
        )
    if method == ELICIT:
        params = _adapt_elicitation(params, revision)
    sampled = [message["content"]["type"] for message in params.get("messages", ())]
    if "audio" in sampled and "audio" not in revision.has:
        raise ToolError("This client's protocol revision cannot carry audio.")
    if sampled:
        params = {**params, "messages": adapt_messages(params["messages"], revision)}
    return {"method": method, "params": params}


def _adapt_elicitation(params: JSON, revision: Revision) -> JSON:
    if "url" in params:
        needs_id = "elicitation_ids" in revision.has
        return {**params, "elicitationId": os.urandom(12).hex()} if needs_id else params
    if "rich_forms" in revision.has:
        return {"mode": "form", **params}
    schema = params["requestedSchema"]
    if any(field.get("type") == "array" for field in schema["properties"].values()):
        raise ToolError("This client's protocol revision has no multiple-choice forms.")
    fields = {
        name: {k: v for k, v in field.items() if k != "default" or field.get("type") == "boolean"}
        for name, field in schema["properties"].items()
    }
    return {**params, "requestedSchema": {**schema, "properties": fields}}
