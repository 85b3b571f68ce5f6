"""What the HTTP transport needs of `mcpkit.auth.Auth`, which is built on top of it."""

from __future__ import annotations

from mcpkit._protocol.request import Principal
from mcpkit._runtime.threads import ThreadPool


class Authenticator:
    """Decides who may call over HTTP. Make a `mcpkit.auth.Auth`."""

    # All of this is underscored, since whatever `Auth` inherits would be public.
    #: What every request needs.
    _scopes: frozenset[str]
    #: This server's public URL, and those of the authorization servers.
    _resource: str | None
    _issuer_urls: list[str]
    #: Whether a token may also come as a key, in the header `X-API-Key`. A JWT may not.
    _takes_keys: bool

    def _advertised(self, scope: str) -> str:
        """What a client must ask its authorization server for, in order to be granted `scope`.

        "" stands for no scope in particular. The result may be several, with spaces between.
        """
        return scope

    async def _start(self) -> None:
        """Raise `DefinitionError` if it is unfit to serve."""
        raise NotImplementedError

    async def _verify(self, token: str, threads: ThreadPool, is_key: bool) -> Principal | None:
        """Whom the token stands for. Whatever blocks runs on `threads`."""
        raise NotImplementedError
