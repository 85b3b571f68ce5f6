"""Authorization over HTTP: the server as an OAuth 2.1 resource server."""

from __future__ import annotations

import hmac
import inspect
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.log import log
from mcpkit._protocol.request import Authenticator, Principal, scope_set
from mcpkit._runtime.threads import ThreadPool
from mcpkit.auth._scopes import ScopeFormat

if TYPE_CHECKING:
    from mcpkit.auth._trust import TrustedIssuers

__all__ = ["Auth", "Principal"]


class Auth(Authenticator):
    """The rules for who may call the server over HTTP. Pass it as `Server(auth=...)`.

    Args:
        issuer: The URL of the authorization server, or several. Its JWTs are accepted, unless
            `verify` is given. Subjects from any issuer but the first are written `ISSUER#SUB`, so
            add new issuers at the end.
        resource: This server's public URL. Required with `issuer`.
        audience: The value, or values, that a JWT may have as `aud`. The default is `resource`.
            With several issuers, `resource` is always accepted too.
        verify: A sync or async function that returns a token's `Principal`, or None to refuse it.
        token_env: The environment variable that holds a static token, which is granted `scopes`.
        scopes: The scopes that every request needs.
        jwks_uri: The URL of the issuer's keys, overriding its metadata. For one issuer only.
        scope_claim: The claim that holds a JWT's scopes, such as `roles`, if not `scope` or `scp`.
        advertised_scope: What clients are told to ask for, if not the scopes' own names: a format
            such as `api://APP/{scope}`, or a constant such as `api://APP/.default`.
    """

    def __init__(
        self,
        *,
        issuer: str | Iterable[str] | None = None,
        resource: str | None = None,
        audience: str | Iterable[str] | None = None,
        verify: Callable[[str], Principal | Awaitable[Principal | None] | None] | None = None,
        token_env: str | None = None,
        scopes: Iterable[str] = (),
        jwks_uri: str | None = None,
        scope_claim: str | None = None,
        advertised_scope: str | None = None,
    ) -> None:
        urls = (
            list(dict.fromkeys([issuer] if isinstance(issuer, str) else issuer)) if issuer else []
        )
        if not (urls or verify or token_env):
            raise DefinitionError("Auth needs an issuer, a verify function or a token_env")
        if (jwks_uri or scope_claim) and (verify or not urls):
            raise DefinitionError("jwks_uri and scope_claim need an issuer, and no verify function")
        if jwks_uri and len(urls) > 1:  # whoever held those keys could speak for every issuer
            raise DefinitionError("jwks_uri is for one issuer; several must each publish their own")
        self._resource, self._verifier, given = resource, verify, scope_set(scopes)
        # `offline_access` is never advertised, so requiring it would lock every client out.
        self._scopes = given - {"offline_access"}
        self._named_offline_access = given != self._scopes
        self._token_env, self._static_token = token_env, b""
        self._scope_format = ScopeFormat(advertised_scope) if advertised_scope else None
        self._issuer_urls, self._takes_keys = urls, bool(verify or token_env)
        self._issuers: TrustedIssuers | None = None
        if urls:
            if not resource or not resource.startswith(("https://", "http://")):
                raise DefinitionError("an issuer needs resource=, this server's public URL")
            require_extra("auth", "jwt", "'PyJWT[crypto]'")
            from mcpkit.auth import _issuer, _trust

            issuers = [_issuer.Issuer(url, jwks_uri, needs_keys=verify is None) for url in urls]
            self._issuers = _trust.TrustedIssuers(
                issuers, resource, _as_list(audience), scope_claim
            )

    def _advertised(self, scope: str) -> str:
        return self._scope_format.advertised(scope) if self._scope_format else scope

    async def _start(self) -> None:
        """Read the static token and check the issuers. Stdio skips this, and so needs neither."""
        if self._token_env:
            self._static_token = os.environ.get(self._token_env, "").strip().encode()
            if not self._static_token:
                # Anything but a name in capitals may be the token itself.
                is_name = re.fullmatch(r"[A-Z_][A-Z0-9_]*", self._token_env)
                shown = self._token_env if is_name else "that token_env names"
                raise DefinitionError(f"the environment variable {shown} holds no token")
        if self._scope_format and not (self._scopes or self._scope_format.default):
            log("advertised_scope has no scope to name until a tool needs one; give scopes= too")
        if self._named_offline_access:
            log("offline_access is neither advertised nor required; take it out of scopes")
        if self._issuers:
            await self._issuers.start()

    async def _verify(self, token: str, threads: ThreadPool, is_key: bool) -> Principal | None:
        if self._static_token and hmac.compare_digest(token.encode(), self._static_token):
            return Principal("static-token", self._scopes)
        if self._verifier is None:
            return None if is_key else await self._verify_jwt(token)
        if self._issuers:
            await self._issuers.require_checked()
        verify = partial(self._verifier, token)
        principal = verify() if inspect.iscoroutinefunction(verify) else await threads.call(verify)
        if inspect.isawaitable(principal):
            principal = await principal
        if principal and not isinstance(principal, Principal):
            raise TypeError("verify must return a Principal or None")
        return principal or None

    async def _verify_jwt(self, token: str) -> Principal | None:
        principal = await self._issuers.verify(token) if self._issuers else None
        if principal and self._scope_format:
            principal.scopes = self._scope_format.granted(principal.scopes)
        return principal


def _as_list(audience: str | Iterable[str] | None) -> list[str]:
    is_many = isinstance(audience, Iterable) and not isinstance(audience, str)
    names = list(audience or ()) if is_many or not audience else [audience]
    texts = [name for name in names if isinstance(name, str) and name]
    if texts != names:
        raise DefinitionError(f"audience must be a string or a list of them, not {audience!r}")
    return texts
