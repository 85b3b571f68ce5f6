"""The issuers that a server trusts, and turning their JWTs into a `Principal`."""

from __future__ import annotations

import asyncio
import json

import jwt

from mcpkit._base.log import log, log_debug
from mcpkit._protocol.request import Principal
from mcpkit.auth import _claims
from mcpkit.auth._issuer import Issuer

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ALGORITHMS.append("EdDSA")
#: How long one of several issuers may hold up the start, and with it the users of the others.
_SECONDS_TO_START = 3


class _Refused(Exception):
    """The reason why a token is refused. It is for the operator's log, and never for the caller."""


def _quoted(claim: object) -> str:
    """Quote and shorten a claim, so that a made-up token cannot forge a line or fill the log."""
    if isinstance(claim, list):
        claim = [each for each in claim if isinstance(each, str)]
    return json.dumps(None if isinstance(claim, dict) else claim)[:200]


class TrustedIssuers:
    """Hands a token to the issuer that it names, so that no issuer depends on another."""

    def __init__(
        self, issuers: list[Issuer], resource: str, audiences: list[str], scope_claim: str | None
    ) -> None:
        self._issuers, self._resource, self._scope_claim = issuers, resource, scope_claim
        self._audiences = audiences or [resource]
        if len(issuers) > 1:  # an `audience` given for one issuer must not lock out the others
            self._audiences.append(resource)

    async def start(self) -> None:
        if len(self._issuers) == 1:
            return await self._issuers[0].start()
        starts = (asyncio.wait_for(issuer.start(), _SECONDS_TO_START) for issuer in self._issuers)
        outcomes = await asyncio.gather(*starts, return_exceptions=True)
        for issuer, outcome in zip(self._issuers, outcomes, strict=True):
            if isinstance(outcome, asyncio.TimeoutError):
                log(f"the issuer {issuer.url} has not answered yet; starting without it")
            elif outcome:
                raise outcome

    async def require_checked(self) -> None:
        """Raise unless some issuer has passed its checks. An opaque token names no issuer."""
        if not any(issuer.is_checked for issuer in self._issuers):
            checks = (issuer.refresh_or_fail() for issuer in self._issuers)
            failures = await asyncio.gather(*checks, return_exceptions=True)
            if all(failures):
                raise ConnectionError("; ".join(map(str, failures)))

    async def verify(self, token: str) -> Principal | None:
        try:
            return await self._principal_of(token)
        except _Refused as refusal:
            reason = str(refusal)
        except jwt.PyJWTError as error:  # the error's text may quote the token
            reason = type(error).__name__
        log_debug(f"refused a token: {reason}")
        return None

    async def _principal_of(self, token: str) -> Principal:
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise _Refused("it is no JWT") from None
        header, named = unverified["header"], unverified["payload"].get("iss")
        issuer = next((issuer for issuer in self._issuers if issuer.url == named), None)
        if issuer is None:
            raise _Refused(f"its issuer is {_quoted(named)}")
        if header.get("alg") not in _ALGORITHMS:
            raise _Refused(f"its algorithm is {_quoted(header.get('alg'))}")
        claims = await issuer.verify(token, header)
        if not _claims.is_meant_for(claims, self._audiences, self._resource):
            wanted = " or ".join(map(_quoted, self._audiences))
            raise _Refused(f"its audience is {_quoted(claims.get('aud'))}, not {wanted}")
        subject, scopes = _claims.subject_of(claims), _claims.scopes_of(claims, self._scope_claim)
        if subject is None:
            raise _Refused("it has no subject")
        if scopes is None:
            raise _Refused("its scopes are malformed")
        if not _claims.is_access_token(header, claims):
            raise _Refused("it is no access token, but an ID, refresh or logout token")
        return Principal(self._unique(subject, issuer), scopes, claims)

    def _unique(self, subject: str, issuer: Issuer) -> str:
        """Qualify a subject as `ISSUER#SUB`, since a `sub` is unique only within its issuer.

        The first issuer's subjects stay bare, so that its users keep their sessions and tasks when
        another issuer is added. A subject that already looks qualified is the exception, as it
        could pass for another user.
        """
        looks_long = subject.startswith(tuple(f"{each.url}#" for each in self._issuers))
        if len(self._issuers) == 1 or (issuer is self._issuers[0] and not looks_long):
            return subject
        return f"{issuer.url}#{subject}"
