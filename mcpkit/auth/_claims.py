"""Reading a verified JWT's kind, audience, subject and scopes, as each provider writes them.

ID tokens and logout tokens come from the same issuer as access tokens, and their audience can be
the same too. No one claim tells them apart everywhere, so each provider's mark is looked for.
A token with no mark of either kind counts as an access token.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from mcpkit._base.json import JSON
from mcpkit._protocol.request import scope_set

_OTHER_HEADER_TYPES = ("id_token+jwt", "logout+jwt", "secevent+jwt")
_OTHER_KEYCLOAK_TYPES = ("ID", "Serialized-ID", "Logout", "Refresh", "Offline")
_LOGOUT_EVENT = "http://schemas.openid.net/event/backchannel-logout"
#: An access token names its client in one of these claims. An ID token names the client in `aud`.
_CLIENT_CLAIMS = {"client_id", "azp", "appid", "cid"}


def is_access_token(header: JSON, claims: JSON) -> bool:
    header_type = str(header.get("typ")).lower().removeprefix("application/")
    events = claims.get("events")
    if (
        header_type in _OTHER_HEADER_TYPES
        or (isinstance(events, (dict, list)) and _LOGOUT_EVENT in events)
        or claims.get("typ") in _OTHER_KEYCLOAK_TYPES
        or claims.get("token_use") == "id"  # Cognito
        or str(claims.get("jti")).startswith("ID.")  # Okta
    ):
        return False
    if header_type == "at+jwt" or claims.get("typ") == "Bearer" or claims.keys() & {"scope", "scp"}:
        return True
    if claims.keys() & {"at_hash", "c_hash"}:
        return False
    if claims.keys() & _CLIENT_CLAIMS:  # checked before `nonce`, which some access tokens have too
        return True
    # Entra and Auth0 mark neither kind. But their access tokens always name the client, and the
    # client id that their ID tokens have as audience is no URI.
    is_entra_or_auth0 = claims.keys() >= {"tid", "ver"} or "|" in claims.get("sub", "")
    return "nonce" not in claims and not (is_entra_or_auth0 and ":" not in str(claims.get("aud")))


def is_meant_for(claims: JSON, audiences: Collection[str], resource: str) -> bool:
    named = claims.get("aud")
    if claims.get("token_use") == "access" and _names_any(claims.get("client_id"), audiences):
        # Cognito names the app client, and has `aud` only if the client asked for a resource.
        return named is None or _names_any(named, [*audiences, resource])
    return _names_any(named, audiences)


def subject_of(claims: JSON) -> str | None:
    subject = claims.get("sub") or claims.get("client_id")
    return str(subject) if subject and type(subject) in (str, int) else None


def scopes_of(claims: JSON, claim: str | None) -> frozenset[str] | None:
    """Read a token's scopes from `claim`, or else `scope` or `scp`. Return None if malformed."""
    values = [_look_up(claims, claim)] if claim else [claims.get("scope"), claims.get("scp")]
    for value in values:
        if value not in (None, "", []):
            return scope_set(value) if _as_strings(value) else None
    return frozenset()


def _look_up(claims: JSON, path: str) -> Any:
    """Find a claim by name, or by a dotted path such as Keycloak's `realm_access.roles`."""
    if path in claims:
        return claims[path]
    for name, value in claims.items():
        if isinstance(value, dict) and path.startswith(f"{name}."):
            found = _look_up(value, path.removeprefix(f"{name}."))
            if found is not None:
                return found
    return None


def _names_any(value: Any, wanted: Collection[str]) -> bool:
    return not set(map(_normal, _as_strings(value))).isdisjoint(map(_normal, wanted))


def _normal(audience: str) -> str:
    """Put a URL's scheme and host in lower case, and drop a slash at the end."""
    start = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://[A-Za-z0-9_.:\[\]-]*(?=[/?#]|$)", audience)
    return (start[0].lower() + audience[start.end() :] if start else audience).removesuffix("/")


def _as_strings(value: Any) -> list[str]:
    """Return a string, or a list of strings, as a list. Return [] for anything else."""
    values = value if isinstance(value, list) else [value]
    return values if all(isinstance(each, str) for each in values) else []
