"""Checks that the `Mcp-*` headers agree with a request's body, since a proxy may act on them."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from mcpkit._base.errors import HEADER_MISMATCH, ProtocolError
from mcpkit._base.json import encode
from mcpkit._features.service import Service
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.revisions import REVISIONS, VERSION_KEY, incomplete_meta, unsupported_version
from mcpkit._schema.problems import preview

VERSION_HEADER = "mcp-protocol-version"


def check_mirrored(service: Service, exchange: Exchange) -> None:
    headers, params = exchange.headers, exchange.params
    date = headers.get(VERSION_HEADER)
    if VERSION_KEY not in exchange.meta:
        if date is None or exchange.method == "initialize":
            return
        if date not in REVISIONS:
            raise unsupported_version(date)
        if not REVISIONS[date].handshake:
            raise incomplete_meta()
        return
    _compare(VERSION_HEADER, date, exchange.client.protocol)
    if exchange.client.protocol not in REVISIONS:
        raise unsupported_version(exchange.client.protocol)
    _compare("mcp-method", headers.get("mcp-method"), exchange.method)
    method = service.methods.get(exchange.method)
    name = params.get(method.named_by) if method and method.named_by else None
    if not isinstance(name, str):
        return
    _compare("mcp-name", _decoded(headers, "mcp-name"), name)
    tool = service.catalogue.tools.get(name) if exchange.method == "tools/call" else None
    try:
        _check_parameters(tool.header_parameters if tool else {}, exchange)
    except ProtocolError as mismatch:
        if not service.catalogue.is_filtered:
            raise
        exchange.held_error = mismatch  # raising now could reveal a hidden tool


def _check_parameters(parameters: Mapping[str, Any], exchange: Exchange) -> None:
    headers = exchange.headers
    for suffix, path in parameters.items():
        value = exchange.params.get("arguments")
        for key in path:
            # JSON text is parsed later, so the value in it would escape this check.
            if isinstance(value, str):
                raise _mismatch(f"mcp-param-{suffix}", "cannot mirror a value inside JSON text")
            value = value.get(key) if isinstance(value, dict) else None
        _compare(f"mcp-param-{suffix}", _decoded(headers, f"mcp-param-{suffix}"), value)


def _decoded(headers: Mapping[str, str], name: str) -> str | None:
    text = headers.get(name)
    if text is None:
        return None
    if not text.isascii() or not text.replace("\t", " ").isprintable():
        raise _mismatch(name, "has characters that must be sent as =?base64?...?=")
    if not (text.startswith("=?base64?") and text[9:].endswith("?=")):
        return text
    try:
        return b64decode(text[9:-2], validate=True).decode()
    except ValueError:
        raise _mismatch(name, "is not UTF-8 in base64") from None


def _compare(name: str, sent: str | None, value: Any) -> None:
    if sent == value:
        return
    if sent is None:
        raise _mismatch(name, f"is missing; the body has {preview(value)}")
    if type(value) is bool and sent == encode(value):
        return
    if type(value) in (int, float) and (number := re.fullmatch(r"(-?\d{1,30})(\.0+)?", sent)):
        sent = number[1]
        if int(sent) == value:
            return
    raise _mismatch(name, f"is {preview(sent)}, but the body has {preview(value)}")


def _mismatch(name: str, reason: str) -> ProtocolError:
    return ProtocolError(HEADER_MISMATCH, f"Header mismatch: {name.title()} {reason}")
