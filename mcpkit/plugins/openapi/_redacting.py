"""Keeping secrets out of results, errors and the log."""

from __future__ import annotations

import base64
import json
import logging
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from urllib.parse import quote, quote_plus

#: Matches the name of a header or parameter that probably holds a secret.
SECRET_NAME = re.compile("(?i)auth|cookie|credential|jwt|key|passw|secret|session|token")
#: Hiding a shorter secret would mangle ordinary data.
_SHORTEST_HIDDEN = 6
_current: ContextVar[Redactor] = ContextVar("redactor")


class Redactor:
    """Hides secrets in text. It is immutable, so one caller's secrets never reach another's."""

    def __init__(self, spellings: Iterable[str] = ()) -> None:
        self._spellings = sorted(spellings, key=len, reverse=True)

    def with_secrets(self, *secrets: str) -> Redactor:
        """Return a redactor that also hides these secrets, in each spelling that an API may echo.

        The part that follows a prefix such as `Bot ` or `user:` is hidden by itself too.
        """
        spellings = set(self._spellings)
        for secret in secrets:
            for text in {secret.rstrip(":"), secret.rpartition(" ")[2], secret.partition(":")[2]}:
                if len(text) >= _SHORTEST_HIDDEN:
                    spellings |= {text, quote(text), quote(text, ""), quote_plus(text)}
                    spellings |= {json.dumps(text)[1:-1], as_basic(secret)}
        return Redactor(spellings)

    def with_headers(self, headers: Mapping[str, str]) -> Redactor:
        return self.with_secrets(*(headers[name] for name in headers if SECRET_NAME.search(name)))

    def hide(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "[hidden]")
        return text

    def hide_in_logs(self) -> None:
        """Hide the secrets in the URLs and headers that httpx logs for the current asyncio task."""
        _current.set(self)


def _hide_in_record(record: logging.LogRecord) -> bool:
    if redactor := _current.get(None):
        record.msg, record.args = redactor.hide(record.getMessage()), ()
    return True


for _name in ("httpx", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(_hide_in_record)


def as_basic(secret: str) -> str:
    """Encode `user:password` for Basic authentication. A secret with no colon is the user name."""
    return base64.b64encode((secret if ":" in secret else f"{secret}:").encode()).decode()
