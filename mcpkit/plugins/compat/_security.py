"""Which values of the headers Host and Origin a server accepts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@dataclass
class TransportSecuritySettings:
    """The values of the headers Host and Origin to accept. A port may be `*`."""

    enable_dns_rebinding_protection: bool = True
    allowed_hosts: list[str] = field(default_factory=list)
    allowed_origins: list[str] = field(default_factory=list)
    validate_host: bool = True
    validate_origin: bool = True


def sdk_default(host: str) -> TransportSecuritySettings | None:
    """Return the SDK's default rules, which follow the `host` setting and not the real address."""
    if host not in ("127.0.0.1", "localhost", "::1"):
        return None
    hosts = [f"{name}:*" for name in _LOOPBACK]
    return TransportSecuritySettings(True, hosts, [f"http://{name}" for name in hosts])


def listening_on(host: str) -> TransportSecuritySettings | None:
    """Return rules that admit only this machine's own pages, if `host` is a loopback address."""
    if host not in ("localhost", "::1") and not host.startswith("127."):
        return None
    hosts = [name + port for name in (host, *_LOOPBACK) for port in ("", ":*")]
    origins = [f"{scheme}://{name}" for name in hosts for scheme in ("http", "https")]
    return TransportSecuritySettings(True, hosts, origins)


def objection(
    security: TransportSecuritySettings | None, headers: Mapping[str, str]
) -> tuple[str, int] | None:
    """Return the text and the status with which to refuse a request, or None to accept it."""
    if security is None or not security.enable_dns_rebinding_protection:
        return None
    if security.validate_host and not _is_listed(headers.get("host", ""), security.allowed_hosts):
        return "This Host is not allowed", 421
    origin = headers.get("origin")
    if origin and security.validate_origin and not _is_listed(origin, security.allowed_origins):
        return "This Origin is not allowed", 403
    return None


def _is_listed(value: str, allowed: list[str]) -> bool:
    place, _, port = value.rpartition(":")
    return value in allowed or (port.isdecimal() and f"{place}:*" in allowed)
