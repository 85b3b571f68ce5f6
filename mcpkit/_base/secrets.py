"""Hiding secrets and URL credentials in errors, logs and traces. Imported on first need."""

from __future__ import annotations

import os
import re
from binascii import b2a_base64
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

HIDDEN = "***"
_MIN_LENGTH, _MIN_DECLARED_LENGTH = 8, 3
#: Each `Secret` that exists, by its id.
declared: WeakValueDictionary[int, str] = WeakValueDictionary()
_IN_HTML = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;"}
#: The short words count only after a separator, as PWD is a folder and BYPASS a switch.
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION"
    r"|[_.-](PASS|PWD|PW|PAT|AUTH|DSN|JWT|BEARER))S?[_-]?\d*$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^\s:/@]*:(\S+)@")
#: A URL's user part, up to the `@` before the host. A password may hold an unencoded slash, but a
#: port number must not be taken for a password.
_USER_PART = re.compile(r"^(?:[^/?#]*|[^/?#:@]*:(?!\d*[/?#])(?:[^?#]*|[^/]*))@")


def hide_secrets(text: str) -> str:
    """Replace each `Secret` and each secret variable's value in a text, however it is encoded."""
    pattern = _pattern_for(secret_values())
    if pattern is None:
        return text
    pieces = re.split(r"(\.\.\.|\u2026)", pattern.sub(HIDDEN, text))
    for value in secret_values() if len(pieces) > 1 else ():
        for gap in range(1, len(pieces), 2):  # where a library has shortened a long value
            pieces[gap - 1] = _hide_partial_secret(pieces[gap - 1], value)
            pieces[gap + 1] = _hide_partial_secret(pieces[gap + 1][::-1], value[::-1])[::-1]
    return "".join(pieces)


def _hide_partial_secret(text: str, value: str) -> str:
    """Hide the end of `text`, if it is the first part of the secret `value`."""
    at = text.find(value[:_MIN_LENGTH], max(0, len(text) - len(value)))
    return text[:at] + HIDDEN if at >= 0 and value.startswith(text[at:]) else text


def hide_secrets_in(value: Any) -> Any:
    """Copy a JSON value, with the secrets hidden in each of its strings."""
    if isinstance(value, dict):
        return {hide_secrets_in(key): hide_secrets_in(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [hide_secrets_in(item) for item in value]
    return hide_secrets(value) if isinstance(value, str) else value


def hide_url_credentials(text: str) -> str:
    """Hide each URL's user part and query values, also in a bare path, which libraries quote."""
    lines = re.sub(r"\S+", lambda word: _without_credentials(word[0]), text).split("\n")
    for number, line in enumerate(lines):  # a query may continue past an unencoded space
        start, mark, rest = line.partition(f"={HIDDEN} ")
        lines[number] = start + mark + re.sub(r"(&[\w.-]{1,99}=)[^&\s'\"]+", rf"\1{HIDDEN}", rest)
    return "\n".join(lines)


def _without_credentials(word: str) -> str:
    inside = word.rstrip("'\"`)]}>,.:;")
    scheme, *urls = inside.split("://")
    shown = "://".join([scheme, *(_USER_PART.sub(f"{HIDDEN}@", url) for url in urls)])
    if encoded := re.search("(?i)%3A(%2F%2F|//)", shown):  # a URL inside another one's path
        rest = re.sub("(?i)^(?:(?!%2F|%3F)[^/?])*(%40)", rf"{HIDDEN}\1", shown[encoded.end() :])
        shown = shown[: encoded.end()] + re.sub("(?i)(%3F)[^?]+", rf"\1{HIDDEN}", rest)
    if start := re.search(r"[?#]", shown) if "/" in shown else None:
        query = re.sub(r"=[^&#]+", f"={HIDDEN}", shown[start.end() :])
        is_bare_key = start[0] == "?" and re.fullmatch(r"[\w.%-]{8,}", query)
        shown = shown[: start.end()] + (HIDDEN if is_bare_key else query)
    return shown + word[len(inside) :]


def secret_values() -> frozenset[str]:
    """Collect each `Secret`, the secret variables, and the passwords in any variable's URL."""
    values = set()
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            values |= {value.strip(), value.strip().removeprefix("Bearer ")}
        if "://" in value and (password := _PASSWORD_IN_URL.search(value)):
            from urllib.parse import unquote

            values |= {password[1], unquote(password[1])}
    own = (str(ref() or "") for ref in declared.valuerefs())
    long = (value for value in values if len(value) >= _MIN_LENGTH)
    return frozenset({*long, *(value for value in own if len(value) >= _MIN_DECLARED_LENGTH)})


@lru_cache(1)
def _pattern_for(values: frozenset[str]) -> re.Pattern[str] | None:
    forms = []
    for value in sorted(values, key=len, reverse=True):
        data = os.fsencode(value)
        forms.append("".join(map(_spellings, value)))
        if len(value) < _MIN_LENGTH:  # a short value's encoded forms would match everywhere
            continue
        forms.append(f"(?i:{data.hex()})")
        for shift in range(3):  # in Basic auth, a name of any length shifts the base64
            encoded = b2a_base64(bytes(shift) + data).decode()
            own = encoded[(shift * 4 + 2) // 3 : (shift + len(data)) * 4 // 3]
            forms.append(own.replace("/", "(?:/|_|%2[Ff])").replace("+", r"(?:\+|-|%2[Bb])"))
    return re.compile("|".join(forms)) if forms else None


def _spellings(character: str) -> str:
    """Match a character as it is, or as a URL, a `repr`, JSON or HTML would write it."""
    if character.isascii() and character.isalnum():
        return character
    data = os.fsencode(character)
    escapes = [
        ascii(character)[1:-1],
        ascii(data)[2:-1],
        f"\\{character}",
        _IN_HTML.get(character, character),
    ]
    escapes += [
        f"\\u{ord(character):04x}",
        *(f"{mark}{data.hex(' ').replace(' ', mark)}" for mark in ("%", "%25")),
    ]
    escapes += ["+"] * (character == " ")
    longest_first = sorted({*escapes, character}, key=len, reverse=True)
    # Each further `repr` doubles the backslashes.
    return rf"\\{{0,7}}?(?i:{'|'.join(map(re.escape, longest_first))})"
