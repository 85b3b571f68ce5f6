"""One authorization server: its keys, kept fresh, and the JWTs that they sign."""

from __future__ import annotations

from itertools import chain
from time import monotonic
from typing import Any

import jwt

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._runtime.pending import Pending
from mcpkit._runtime.threads import spawn
from mcpkit.auth import _discovery

_KEYS_LAST_SECONDS = 600
#: The least time between two fetches, so that made-up tokens cannot flood the issuer.
_FETCH_GAP_SECONDS = 2
_CLOCK_LEEWAY_SECONDS = 5


class Issuer:
    """Verifies one issuer's JWTs, with keys that it fetches again when they are stale."""

    def __init__(self, url: str, jwks_uri: str | None, needs_keys: bool) -> None:
        self.url = _discovery.secure(url)
        self._jwks_uri = jwks_uri and _discovery.secure(jwks_uri)
        self._needs_keys = needs_keys
        self._keys: list[tuple[JSON, Any]] = []
        self._fresh_until = self._next_fetch = float("-inf")
        self._failure: Exception | None = None
        self._fetching: Pending | None = None
        self._has_looked_at_metadata = False

    @property
    def is_checked(self) -> bool:
        """Tell whether the issuer has passed its checks, which an outage at the start delays."""
        return self._fresh_until > float("-inf")

    async def start(self) -> None:
        """Check the issuer, and raise if it is misconfigured.

        An issuer that is down does not stop the start. Requests fail until it is up.
        """
        if monotonic() > self._fresh_until:
            await self._refresh()
        if isinstance(self._failure, DefinitionError):
            raise self._failure
        if self._failure:
            log(f"cannot reach the issuer {self.url}: {self._failure}")

    async def verify(self, token: str, header: JSON) -> JSON:
        """Return a token's claims. Raise `PyJWTError` if it has expired or is not this issuer's."""
        if monotonic() > self._fresh_until or not self._keys_for(header):
            await self.refresh_or_fail()
        try:
            return self._decode(token, header)
        except jwt.InvalidSignatureError:  # the key may have been replaced under the same id
            await self._refresh()
            return self._decode(token, header)

    async def refresh_or_fail(self) -> None:
        await self._refresh()
        if self._failure:
            raise ConnectionError(f"{self.url}: {self._failure}")

    def _decode(self, token: str, header: JSON) -> JSON:
        for key in self._keys_for(header):
            try:
                return jwt.decode(
                    token,
                    key,
                    algorithms=[header["alg"]],
                    issuer=[self.url],
                    leeway=_CLOCK_LEEWAY_SECONDS,
                    options={"require": ["exp", "iss"], "verify_aud": False},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
            except (TypeError, ValueError, OverflowError):  # a key of another kind, or an odd date
                continue
        raise jwt.InvalidSignatureError

    def _keys_for(self, header: JSON) -> list[Any]:
        return [
            key
            for about, key in self._keys
            if header.get("kid") in (None, about.get("kid"))
            and about.get("alg") in (None, header["alg"])
        ]

    async def _refresh(self) -> None:
        """Fetch the keys on a new thread, or wait for the fetch that is already under way."""
        fetching = self._fetching
        if fetching is None or (fetching.done and monotonic() >= self._next_fetch):
            fetching = Pending()
            spawn(lambda: self._renew_keys(fetching), "issuer")
            self._fetching = fetching
        await fetching.in_task()

    def _renew_keys(self, fetching: Pending) -> None:
        was_fresh = monotonic() < self._fresh_until
        try:
            self._keys = self._fetch_keys()
            self._failure, self._fresh_until = None, monotonic() + _KEYS_LAST_SECONDS
        except Exception as error:
            self._failure = error
        if self._failure or was_fresh:
            self._next_fetch = monotonic() + _FETCH_GAP_SECONDS
        fetching.settle()

    def _fetch_keys(self) -> list[tuple[JSON, Any]]:
        documents = _discovery.metadata_documents(self.url)
        # Only clients need the metadata then, and this server may be unable to reach it.
        if self._jwks_uri:
            try:
                if not self._has_looked_at_metadata:
                    self._check(next(documents))
            except _discovery.FETCH_ERRORS as error:
                log(f"cannot read the metadata of {self.url}, which clients need: {error}")
                self._has_looked_at_metadata = True
            return _discovery.fetch_keys(self._jwks_uri)
        first = next(documents)
        self._check(first)
        if not self._needs_keys:
            return []
        for metadata in chain([first], documents):
            if metadata.get("issuer") == self.url and metadata.get("jwks_uri"):
                return _discovery.fetch_keys(metadata["jwks_uri"])
        raise DefinitionError(
            f"{self.url} publishes no keys; give jwks_uri=, or check its tokens with verify="
        )

    def _check(self, metadata: JSON) -> None:
        _discovery.check_metadata(self.url, metadata)
        is_silent_on_pkce = metadata.get("code_challenge_methods_supported") is None
        if is_silent_on_pkce and not self._has_looked_at_metadata:
            log(
                f"{self.url} does not publish code_challenge_methods_supported, so strict MCP "
                "clients refuse it. Entra ID and Cognito support S256 all the same."
            )
        self._has_looked_at_metadata = True
