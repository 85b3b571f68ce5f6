"""The HTTP side of authorization: the bearer token, the challenges and the metadata."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from urllib.parse import quote, urlsplit

from mcpkit._base.json import encode, without_none
from mcpkit._base.log import log
from mcpkit._http.asgi import Refusal
from mcpkit._protocol.request import Authenticator, Principal
from mcpkit._runtime.threads import ThreadPool

METADATA_PATH = "/.well-known/oauth-protected-resource"
METADATA_QUERY = b"oauth-protected-resource"


async def authenticate(
    auth: Authenticator, headers: Mapping[str, str], metadata_url: str | None, threads: ThreadPool
) -> Principal:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    key = headers.get("x-api-key", "").strip() if auth._takes_keys else ""
    if not (token or key):
        raise Refusal(401, "A bearer token is required", challenge(auth, metadata_url))
    principal = None
    for text in filter(None, dict.fromkeys((token, key))):  # a gateway may add a token of its own
        try:
            principal = principal or await auth._verify(text, threads, is_key=text != token)
        except Exception as error:
            # Log no traceback and remove the token, since a verifier's error may quote the token.
            log(f"cannot verify tokens: {type(error).__name__}: {error}".replace(text, "..."))
            reason = "Tokens cannot be verified right now"
            raise Refusal(503, reason, {"retry-after": "5"}) from None
    if principal is None:
        raise Refusal(401, "The token is not valid", challenge(auth, metadata_url, "invalid_token"))
    if not auth._scopes <= principal.scopes:
        reason = f"The token needs scope: {' '.join(sorted(auth._scopes))}"
        refusal = Refusal(403, reason, challenge(auth, metadata_url, "insufficient_scope"))
        refusal.subject = principal.subject
        raise refusal
    return principal


def challenge(
    auth: Authenticator,
    metadata_url: str | None,
    error: str | None = None,
    scopes: Iterable[str] = (),
) -> dict[str, str]:
    fields = without_none(
        error=error,
        scope=" ".join(_scopes_to_request(auth, scopes)) or None,
        resource_metadata=metadata_url,
    )
    pairs = ", ".join(f"{name}={encode(value)}" for name, value in fields.items())
    return {"www-authenticate": f"Bearer {pairs or 'realm=mcp'}"}


def _scopes_to_request(auth: Authenticator, scopes: Iterable[str] = ()) -> list[str]:
    """List the scopes that a client should ask for.

    `offline_access` is left out: a refresh token is the client's choice, and no resource needs it.
    """
    needed = {*auth._scopes, *scopes} - {"offline_access"}
    advertised = " ".join(map(auth._advertised, needed or [""]))  # "" is no scope in particular
    return sorted(set(advertised.split()) - {"offline_access"})


def metadata_url_for(auth: Authenticator, mount: str, path: str) -> str | None:
    """Give a metadata URL that reaches this app, for a request to `path` below `mount`."""
    if not auth._resource or not auth._issuer_urls:
        return None
    url = urlsplit(auth._resource)
    origin, public_path = f"{url.scheme}://{url.netloc}", url.path.removesuffix("/")
    mount, came_to_mcp = quote(mount), path.removesuffix("/") == "/mcp"
    if f"{mount}/".startswith(f"{public_path}/") or (came_to_mcp and public_path == f"{mount}/mcp"):
        # No proxy has stripped a prefix. A mounted app does not own the host's root, so its
        # metadata is below the mount point.
        return f"{origin}{mount}{METADATA_PATH}{'' if mount else public_path}"
    # A proxy has stripped a prefix. Only the endpoint is sure to lead here, so the app
    # serves the metadata below both `/` and `/mcp`.
    return f"{origin}{public_path}{METADATA_PATH}"


def metadata_url_at_endpoint(auth: Authenticator) -> str | None:
    """Give the metadata URL for an app that is routed only its endpoint's exact path."""
    return (
        f"{auth._resource}?{METADATA_QUERY.decode()}"
        if auth._resource and auth._issuer_urls
        else None
    )


def metadata(auth: Authenticator | None) -> str:
    if auth is None or not auth._issuer_urls:
        raise Refusal(404, "This server names no authorization server")
    return encode(
        without_none(
            resource=auth._resource,
            authorization_servers=auth._issuer_urls,
            scopes_supported=_scopes_to_request(auth) or None,
            bearer_methods_supported=["header"],
        )
    )
