"""What the log and the client each learn when a function or a middleware fails."""

from __future__ import annotations

import json
from contextvars import copy_context

from mcpkit._base.errors import INTERNAL_ERROR, ProtocolError, ToolError
from mcpkit._base.log import log
from mcpkit._protocol.exchange import Exchange
from mcpkit._schema.problems import shorten

_MAX_TEXT = 4000


def explain(error: BaseException, exchange: Exchange, subject: str) -> str:
    """Log a failure, and word it for the client. A `ProtocolError` is re-raised instead."""
    while type(error).__name__.endswith("ExceptionGroup") and len(error.exceptions) == 1:  # type: ignore[attr-defined]
        error = error.exceptions[0]  # type: ignore[attr-defined]
    from mcpkit._base.secrets import hide_secrets, hide_secrets_in, hide_url_credentials

    if isinstance(error, ProtocolError):
        error.message, error.data = hide_secrets_in([error.message, error.data])
        raise error
    # Log with the context variables that middleware has set, such as a trace id, for log filters.
    variables = copy_context() if exchange.variables is None else exchange.variables.copy()
    if isinstance(error, ToolError):
        if error.__cause__:
            variables.run(log, f"{subject} failed", error)
        return hide_secrets(str(error))
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = error.__cause__  # as the function raised it, before a coroutine wrapped it
    try:
        text = str(error)
    except Exception:
        text = "(its text cannot be shown)"
    variables.run(log, f"{subject} failed", error)
    if exchange.masks_errors:
        return f"Internal error in {subject}. The server's log has the details."
    text = hide_secrets(hide_url_credentials(text[: 10 * _MAX_TEXT]))
    return shorten(f"{type(error).__name__}: {text}", _MAX_TEXT)


def as_protocol_error(error: BaseException, exchange: Exchange) -> ProtocolError:
    is_known = exchange.method in exchange.service.methods  # else the name is untrusted text
    subject = exchange.method if is_known else json.dumps(exchange.method[:100])
    try:
        return ProtocolError(INTERNAL_ERROR, explain(error, exchange, subject))
    except ProtocolError as deliberate:
        return deliberate
