"""Keeping secrets out of results, errors and the log."""

from __future__ import annotations

import base64
import json
import logging
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from urllib.parse import quote, quote_plus

#: Hiding anything shorter would mangle ordinary data.
_SHORTEST_HIDDEN = 6
_current: ContextVar[Redactor] = ContextVar("redactor")


class Redactor:
    """Hides some secrets. It never changes, so one caller's cannot reach another."""

    def __init__(self, spellings: Iterable[str] = ()) -> None:
        self._spellings = sorted(spellings, key=len, reverse=True)

    def with_secrets(self, *secrets: str) -> Redactor:
        """Add each spelling in which an API may echo them, and what follows `Bot ` or `user:`."""
        spellings = set(self._spellings)
        for secret in secrets:
            for text in {secret.rstrip(":"), secret.rpartition(" ")[2], secret.partition(":")[2]}:
                if len(text) >= _SHORTEST_HIDDEN:
                    spellings |= {text, quote(text), quote(text, ""), quote_plus(text)}
                    spellings |= {json.dumps(text)[1:-1], as_basic(secret)}
        return Redactor(spellings)

    def with_headers(self, headers: Mapping[str, str]) -> Redactor:
        names = (name for name in headers if re.search("auth|cookie|key|secret|token", name))
        return self.with_secrets(*(headers[name] for name in names))

    def hide(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "[hidden]")
        return text

    def hide_in_logs(self) -> None:
        """Hide the secrets in what httpx logs for this task, which is URLs and headers."""
        _current.set(self)


def _hide_in_record(record: logging.LogRecord) -> bool:
    if redactor := _current.get(None):
        record.msg, record.args = redactor.hide(record.getMessage()), ()
    return True


for _name in ("httpx", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(_hide_in_record)


def as_basic(secret: str) -> str:
    """Encode `user:password` for the scheme Basic. A key alone is the user's name."""
    return base64.b64encode((secret if ":" in secret else f"{secret}:").encode()).decode()
