"""Who may connect: the Origin and Host checks, CORS, and telling local callers from remote."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from mcpkit._base.errors import DefinitionError
from mcpkit._http.asgi import Event, Refusal
from mcpkit._schema.problems import preview

_CLIENT_IP_HEADERS = ("x-forwarded-for", "x-real-ip", "cf-connecting-ip", "true-client-ip")
_FORWARDING = ("forwarded", "x-forwarded-", *_CLIENT_IP_HEADERS)


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(64)
def host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        return "" if parts.username is not None else parts.hostname or ""
    except ValueError:
        return ""


class Access(NamedTuple):
    """The origins, hosts and unauthenticated callers that are allowed besides this machine."""

    origins: Iterable[str]
    hosts: Iterable[str]
    is_unauthenticated_allowed: bool


def _words(values: Iterable[str]) -> list[str]:
    return ",".join([values] if isinstance(values, str) else values).replace(",", " ").split()


def _name_pattern(name: str) -> str | None:
    """Make a regex for a host. `*.name` matches subdomains, and `.name` the name itself too."""
    with suppress(ValueError):
        return re.escape(str(ip_address(name.removeprefix("[").removesuffix("]"))))
    with suppress(UnicodeError):
        if found := re.fullmatch(r"(\*\.|\.|)([\w-]+(?:\.[\w-]+)*)\.?", name):
            below = {"*.": r"(?:[\w-]+\.)+", ".": r"(?:[\w-]+\.)*", "": ""}[found[1]]
            return below + re.escape(found[2].encode("idna").decode()) + r"\.?"
    return None


def _host_pattern(written: str) -> str:
    if written == "*":
        return ".*"
    parts = re.fullmatch(r"(?:[a-z]+://)?([^/]*?)(?::(?:\d+|\*))?(?:/(?!\d+$).*)?", written.lower())
    if pattern := _name_pattern(written.lower()) or (parts and _name_pattern(parts[1])):
        return pattern
    raise DefinitionError(f"write a host as mcp.example.com or *.example.com, not {written!r}")


def _origin_pattern(written: str) -> str:
    if written == "*":
        return ".*"
    parts = re.fullmatch(r"([a-z][a-z0-9+.-]*)://([^/]*?)(?::(\d+|\*))?/?", written.lower())
    is_wrong_scheme = parts and re.fullmatch(r"wss?|(?!https?$)h[htps]+", parts[1])
    if not parts or is_wrong_scheme or not (name := _name_pattern(parts[2])):
        example = "https://app.example.com or https://*.example.com"
        raise DefinitionError(f"write an origin as {example}, not {written!r}")
    scheme, port = parts[1], parts[3]
    default = {"http": "80", "https": "443"}.get(scheme)  # a browser leaves the default port out
    ports = (
        r"(:\d+)?" if port == "*" else f"(:{default})?" if port in (None, default) else f":{port}"
    )
    return rf"{re.escape(scheme)}://\[?{name}\]?{ports}"


def _any_of(patterns: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(f"(?:{each})" for each in patterns) or "(?!)", re.ASCII).fullmatch


def is_from_this_machine(scope: Event, headers: Mapping[str, str]) -> bool:
    """Tell whether a request comes from this machine, and not from afar through a local proxy."""
    peer = (scope.get("client") or ("",))[0]
    try:
        ip_address(peer)
    except ValueError:  # a test client, or a Unix socket
        return not any(name.startswith(_FORWARDING) for name in headers)
    named = re.findall(r"for=([^;,]*)", headers.get("forwarded", "").lower())
    for name in _CLIENT_IP_HEADERS:
        named += headers[name].split(",") if name in headers else []
    places = (each.strip(' "')[:100] for each in named)
    return is_loopback(peer) and all(
        is_loopback(p) or is_loopback(host_of(f"//{p}")) for p in places
    )


class OriginGuard:
    """Checks `Origin` and `Host`, so that a web page cannot reach a server on loopback."""

    def __init__(self, access: Access, resource: str | None) -> None:
        hosts = [*_words(access.hosts), *filter(None, [host_of(resource or "")])]
        self._is_allowed_host = _any_of(map(_host_pattern, hosts))
        self._is_allowed_origin = _any_of(map(_origin_pattern, _words(access.origins)))

    def check(self, scope: Event, headers: Mapping[str, str]) -> dict[str, str]:
        """Refuse the request, or give the CORS headers for its response."""
        is_local = is_loopback((scope.get("server") or ("",))[0])
        # A page can point its own domain at 127.0.0.1, but cannot change the Host header.
        if is_local:
            host = host_of(f"//{headers.get('host', 'localhost')[:300]}")
            if not (is_loopback(host) or self._is_allowed_host(host)):
                setting = "allowed_hosts (--allow-host)"
                raise Refusal(403, f"Host {preview(host)} is not allowed; add it to {setting}")
        origin = headers.get("origin")
        if origin is None:
            return {}
        is_listed = len(origin) <= 300 and self._is_allowed_origin(origin.lower())
        if not is_listed and not (is_local and is_loopback(host_of(origin[:300]))):
            setting = "allowed_origins (--allow-origin)"
            raise Refusal(403, f"Origin {preview(origin)} is not allowed; add it to {setting}")
        return {
            "access-control-allow-origin": origin,
            "access-control-expose-headers": "Mcp-Session-Id, WWW-Authenticate, Retry-After",
            "vary": "Origin",
        }


def preflight(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": headers.get("access-control-request-headers", ""),
        "access-control-max-age": "3600",
    }
