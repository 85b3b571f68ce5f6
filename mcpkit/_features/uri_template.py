"""Normalising URIs, and matching them against `{name}`, `{+path}` and `{?query}` in one pass."""

from __future__ import annotations

import re
import sys

from mcpkit._base.errors import DefinitionError

# Patterns are compiled on first use, as most servers have no resources.
_UNRESERVED = r"[A-Za-z0-9._~-]"
_ESCAPED_OR_UNSAFE = r"%[0-9A-Fa-f]{2}|%|[^!#-;=?-\[\]_a-z~]+"
_START = r"([^:/?#]+):(//(?:[^/?#@]*@)?)?((?(2)[^/?#]*))"
#: A longer URI is not normalised, since that work would be repeated for each template.
_MAX_RESPELT = 8192
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def normalise(uri: str, host: bool = True) -> str:
    """Normalise a URI by RFC 3986, but keep dot segments, which may be part of a value."""
    if len(uri) > _MAX_RESPELT:
        return uri
    if start := re.match(_START, uri):
        scheme, slashes, authority = start[1].lower(), start[2] or "", start[3]
        rest = uri[start.end() :]
        if host:
            authority = re.sub(_ESCAPED_OR_UNSAFE, _respell, authority).lower()
            authority = authority.removesuffix(_DEFAULT_PORTS.get(scheme, ""))
            rest = f"/{rest}" if scheme in _DEFAULT_PORTS and rest[:1] != "/" else rest
        uri = f"{scheme}:{slashes}{authority}{rest}"
    return re.sub(_ESCAPED_OR_UNSAFE, _respell, uri)


def _respell(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] != "%" or text == "%":
        return "%" + text.encode(errors="surrogatepass").hex("%").upper()
    character = chr(int(text[1:], 16))
    return character if re.match(_UNRESERVED, character) else text.upper()


class UriTemplate:
    """A resource's URI template.

    Variables ahead of `{+path}` match from the left, and those behind it from the right.
    """

    def __init__(self, template: str) -> None:
        query = re.search(r"\{\?(\w+\*?(?:,\w+\*?)*)\}$", template)
        written = query[1].split(",") if query else []
        self.query_names = [name.removesuffix("*") for name in written]
        #: The query variables whose lists are written `a=1&a=2`, and never `a=1,2`.
        self.exploded = {name[:-1] for name in written if name.endswith("*")}
        parts = re.split(r"\{(\+?\w+)\}", template[: query.start()] if query else template)
        self._literals, variables = parts[::2], parts[1::2]
        # A variable in the host's place keeps its case.
        self.has_fixed_host = not variables or bool(re.match(r"[^/]*//[^/]*/", parts[0]))
        first, *others = self._literals
        self._normal_literals = [
            normalise(first, self.has_fixed_host),
            *(re.sub(_ESCAPED_OR_UNSAFE, _respell, literal) for literal in others),
        ]
        self.path_names = [variable.removeprefix("+") for variable in variables]
        self.names = self.path_names + self.query_names
        spanning = [at for at, variable in enumerate(variables) if variable.startswith("+")]
        self._spans = bool(spanning)
        self._pivot = spanning[0] if spanning else len(variables) - 1
        #: The variable that is the URI's whole path, as in `file://{+path}`, if there is one.
        is_whole = spanning == [0] and re.fullmatch(r"(?i)file:(//)?|[^/]+://[^/]*[^/:]", first)
        self._absolute = self.path_names[0] if is_whole else None
        self._has_fragment = "#" in template
        if not re.match(r"[A-Za-z][\w+.-]*:", template):
            raise DefinitionError(f"{template!r} is no URI; start it with a scheme, as in notes://")
        if any("{" in literal or "}" in literal for literal in self._literals):
            raise DefinitionError(f"{template!r}: use {{name}}, {{+path}} and, last, {{?a,b}}")
        if len(spanning) > 1 or not all(self._literals[1:-1]):
            raise DefinitionError(
                f"{template!r} is ambiguous; use one {{+path}} at most, and text between variables"
            )
        if len(set(self.names)) < len(self.names):
            raise DefinitionError(f"{template!r} names a variable twice")

    def leaves_folder(self, name: str, value: str) -> bool:
        """Tell whether a variable's decoded value, joined to a folder, could lead out of it."""
        drive = r"[A-Za-z]:" if sys.platform == "win32" else r"[A-Za-z]:[/\\]"
        is_absolute = name != self._absolute and re.match(rf"[/\\]|{drive}", value)
        return bool(is_absolute) or ".." in re.split(r"[/\\]", value)

    def match(self, uri: str) -> dict[str, list[str]] | None:
        """Return each variable's values, still percent-encoded, or None if the URI does not fit."""
        uri = uri if self._has_fragment else uri.partition("#")[0]
        found = self._match(uri, self._literals)
        if found is None:
            found = self._match(normalise(uri, self.has_fixed_host), self._normal_literals)
        return found

    def _match(self, uri: str, literals: list[str]) -> dict[str, list[str]] | None:
        path, _, query = uri.partition("?") if self.query_names else (uri, "", "")
        pieces = self._split(path, literals)
        if pieces is None:
            return None
        for at, piece in enumerate(pieces):
            if not piece or (re.search("[/?#]", piece) and not (self._spans and at == self._pivot)):
                return None
        values = {name: [piece] for name, piece in zip(self.path_names, pieces, strict=True)}
        for pair in filter(None, query.split("&")):
            name, _, value = pair.partition("=")
            if name in self.path_names:
                return None
            values.setdefault(name, []).append(value)
        return values

    def _split(self, path: str, literals: list[str]) -> list[str] | None:
        first, *between = literals
        if not between:
            return [] if path == first else None
        last = between.pop()
        if not path.startswith(first) or not path[len(first) :].endswith(last):
            return None
        rest = path[len(first) : len(path) - len(last)]
        ahead, behind = [], []
        for literal in between[: self._pivot]:
            piece, _, rest = rest.partition(literal)
            ahead.append(piece)
        for literal in reversed(between[self._pivot :]):
            rest, _, piece = rest.rpartition(literal)
            behind.append(piece)
        return [*ahead, rest, *reversed(behind)]  # a missing literal leaves `rest` empty
