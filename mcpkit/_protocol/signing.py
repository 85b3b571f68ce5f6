"""Signed tokens, which let a client carry state that any replica can trust."""

from __future__ import annotations

import os
import threading
import time
from collections import OrderedDict
from typing import Any

from mcpkit._base.json import decode, encode

MAX_SPENT = 100_000


def share_secret() -> None:
    """Set `MCPKIT_SECRET`, so that the processes started from here trust each other's tokens."""
    os.environ["MCPKIT_SECRET"] = os.environ.get("MCPKIT_SECRET") or os.urandom(32).hex()


class Signer:
    """A signer and verifier of tokens, with the server's secret. Tokens are not encrypted."""

    def __init__(self, secret: str | bytes | None) -> None:
        secret = secret or os.environ.get("MCPKIT_SECRET") or os.urandom(32)
        self._key = secret.encode() if isinstance(secret, str) else secret
        #: When each token that has been spent expires, by its id.
        self._spent: OrderedDict[str, float] = OrderedDict()
        #: A token that expires by this time is refused: it may have been spent and then evicted.
        self._forgotten_until = 0.0
        self._lock = threading.Lock()

    def sign(self, payload: Any, bound_to: Any) -> str:
        """Make a token that holds `payload`, and verifies only with an equal `bound_to`."""
        from base64 import urlsafe_b64encode

        body = urlsafe_b64encode(encode(payload).encode()).decode().rstrip("=")
        return f"{body}.{self._signature(body, bound_to)}"

    def verify(self, token: Any, bound_to: Any) -> Any:
        """Return a token's payload, or None if the token is not validly signed for `bound_to`."""
        import hmac
        from base64 import urlsafe_b64decode

        if not isinstance(token, str) or not token.isascii():
            return None
        body, _, signature = token.partition(".")
        if not hmac.compare_digest(signature, self._signature(body, bound_to)):
            return None
        return decode(urlsafe_b64decode(body + "==").decode(), max_depth=1000)

    def spend(self, id: str, expires: float) -> bool:
        """Use up a single-use token. Return False if this process may have seen it used."""
        with self._lock:
            if id in self._spent or expires <= self._forgotten_until:
                return False
            spent, now = self._spent, time.time()
            while spent and (len(spent) >= MAX_SPENT or next(iter(spent.values())) < now):
                self._forgotten_until = max(self._forgotten_until, spent.popitem(last=False)[1])
            spent[id] = expires
            return True

    def _signature(self, body: str, bound_to: Any) -> str:
        import hmac
        import json

        signed = json.dumps([body, bound_to], sort_keys=True)
        return hmac.digest(self._key, signed.encode(), "sha256").hex()
