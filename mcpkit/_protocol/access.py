"""The access log: a line for each request, which never holds a token or an argument."""

from __future__ import annotations

import json
import re
from time import perf_counter

from mcpkit._base.errors import MissingScopes, ProtocolError
from mcpkit._base.json import JSON
from mcpkit._base.log import log_access
from mcpkit._protocol.exchange import Exchange

_MAX_LENGTH = 200


def write_line(
    method: str | None, target: str | None, subject: str | None, outcome: str, began: float
) -> None:
    texts = {"method": method, "target": target, "subject": subject, "outcome": outcome}
    fields: JSON = {name: text and str(text)[:_MAX_LENGTH] for name, text in texts.items()}
    fields["duration_ms"] = round((perf_counter() - began) * 1000, 1)
    log_access(" ".join(f"{name}={_word(value)}" for name, value in fields.items()), fields)


def _word(value: object) -> str:
    """Format a value, quoted and escaped unless plain, so no name can forge a field or a line."""
    if value is None:
        return "-"
    text = str(value)
    return text if re.fullmatch(r"[\w/][\w./:@{}|+-]*", text, re.ASCII) else json.dumps(text)


class AccessEntry:
    """One request's line in the access log, which is written when the request ends."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._began = exchange, perf_counter()
        self._outcome = "cancelled"
        exchange.on_finish = self._write

    def on_result(self, result: JSON) -> None:
        kind = result.get("resultType", "complete")
        self._outcome = (
            "tool_error" if result.get("isError") else "ok" if kind == "complete" else kind
        )

    def _write(self, error: ProtocolError | None) -> None:
        exchange, outcome = self._exchange, self._outcome
        if error:
            outcome = "403" if isinstance(error, MissingScopes) else f"error:{error.code}"
        subject = exchange.principal.subject if exchange.principal else None
        write_line(exchange.method, self._target(), subject, outcome, self._began)

    def _target(self) -> str | None:
        """Name the request's target. A resource goes by its template, as a URI holds arguments."""
        exchange = self._exchange
        if not hasattr(exchange, "client"):  # the request's params could not be read
            return None
        if found := exchange.service.catalogue.target_of(exchange.view, filtered=False):
            return found.key
        name = exchange.params.get("name")
        return (
            name if exchange.method in ("tools/call", "prompts/get") and type(name) is str else None
        )
