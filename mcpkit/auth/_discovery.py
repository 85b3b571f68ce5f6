"""Fetching and checking an authorization server's metadata and keys. Every fetch blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import jwt

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._http.origins import host_of, is_loopback

#: What a fetch raises if the server is down, or has no such document.
FETCH_ERRORS = (OSError, HTTPException, ValueError)


def secure(url: str) -> str:
    if url.startswith("https://") or (url.startswith("http://") and is_loopback(host_of(url))):
        return url
    raise DefinitionError(f"an issuer's URLs must be https, or on loopback: {url}")


def metadata_documents(issuer: str) -> Iterator[JSON]:
    """Fetch an issuer's metadata documents one at a time, in the order that clients try them.

    At the end, raise if none was found, or if any fetch failed in a way that may be an outage.
    """
    parts = urlsplit(issuer)
    origin, path = f"{parts.scheme}://{parts.netloc}", parts.path.removesuffix("/")
    places = dict.fromkeys(
        [
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{origin}{path}/.well-known/openid-configuration",
        ]
    )
    errors: list[Exception] = []
    for url in places:
        try:
            yield _fetch(url)
        except FETCH_ERRORS as error:
            errors.append(error)
    outages = [error for error in errors if not _means_absent(error)]
    if outages or len(errors) == len(places):
        raise (outages or errors)[-1]


def check_metadata(issuer: str, metadata: JSON) -> None:
    name, methods = metadata.get("issuer"), metadata.get("code_challenge_methods_supported")
    if "{tenantid}" in str(name):
        raise DefinitionError(
            f"{issuer} stands for every tenant; give {name} for each one, with its id filled in"
        )
    if name != issuer:
        raise DefinitionError(f"{issuer} calls itself {name!r}; use that")
    if methods is not None and "S256" not in methods:
        raise DefinitionError(
            f"{issuer} lacks S256 in code_challenge_methods_supported, so MCP clients "
            "must refuse it; turn on PKCE there"
        )


def fetch_keys(url: str) -> list[tuple[JSON, Any]]:
    """Fetch an issuer's public signing keys, as pairs of the JWK and the key made from it."""
    keys = []
    for about in _fetch(url)["keys"]:
        try:
            if about.get("use", "sig") == "sig" and about.get("kty") != "oct":
                keys.append((about, jwt.PyJWK(about).key))
        except jwt.PyJWTError:  # skip a kind of key that PyJWT lacks, and keep the others
            continue
    return keys


def _means_absent(error: Exception) -> bool:
    if isinstance(error, HTTPError):
        return error.code < 500 and error.code not in (408, 429)
    return isinstance(error, ValueError)  # such as a login page


def _fetch(url: str) -> JSON:
    request = Request(secure(url), headers={"Accept": "application/json", "User-Agent": "mcpkit"})
    with urlopen(request, timeout=5) as response:
        secure(response.url)
        document = json.loads(response.read(1 << 20))
    if not isinstance(document, dict):
        raise ValueError(f"{url} is no JSON object")
    return document
