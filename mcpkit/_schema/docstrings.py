"""Splitting a docstring into its description and what it says of each parameter.

`docstring_parser` reads the entries. It is given only the parameter section, because it drops any
prose that it does not expect, and the description must keep all of that prose. Importing it takes a
tenth of a server's start, so the commonest form, lines of `name: text`, is read here.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

_TITLES = {"args", "arguments", "parameters", "params"}
_TITLES |= {f"{kind} {title}" for kind in ("keyword", "other") for title in _TITLES}
_CLASS_TITLES = _TITLES | {"attributes", "fields"}
_TAGS = "param|parameter|arg|argument|key|keyword"

#: Where a section ends, its style, and its text as that style's parser wants it.
Section = tuple[int, str, str]


def split_docstring(
    text: str | None, names: Collection[str], *, of_class: bool = False
) -> tuple[str, dict[str, str]]:
    """Split a docstring into its description and each documented name's text, in `names` or not."""
    lines = _dedented((text or "").expandtabs().splitlines())
    kept: list[str] = []
    described: dict[str, str] = {}
    at = 0
    while at < len(lines):
        section = _section_at(lines, at, of_class) if lines[at] else None
        end = section[0] if section else at + 1
        entries = _read_entries(*section[1:], names) if section else None
        if entries is None:
            kept += lines[at:end]
        else:
            for name, words in entries:
                if name not in names:  # the entry may be a remark, such as "note: ...", or a URL
                    gap = "" if words.startswith("//") else " "
                    kept.append(f"{name}:{gap}{words}" if words else name)
                described[name] = f"{described.get(name, '')}\n{words}".strip()
            while end < len(lines) and not lines[end].strip() and not (kept and kept[-1].strip()):
                end += 1
        at = end
    return "\n".join(kept).strip(), described


def _dedented(lines: list[str]) -> list[str]:
    """Take the common margin off all lines but the first, which follows the quotes."""
    margin = min([_indent(line) for line in lines[1:] if line.strip()], default=0)
    return [line[margin:] if at else line.lstrip() for at, line in enumerate(lines)]


def _section_at(lines: list[str], at: int, of_class: bool) -> Section | None:
    line = lines[at].strip()
    if line[:1] in (":", "@"):
        return _tagged_entry(lines, at, of_class)
    if line.removesuffix(":").lower() not in (_CLASS_TITLES if of_class else _TITLES):
        return None
    if _is_underline(lines, at + 1):
        return _numpy_section(lines, at)
    return _google_section(lines, at) if line.endswith(":") else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_underline(lines: list[str], at: int) -> bool:
    return at < len(lines) and lines[at].strip().startswith("---")


def _end_of(lines: list[str], start: int, belongs: Callable[[int], Any]) -> int:
    """Find the index after the last line that `belongs` accepts, not counting blank lines."""
    end = start
    for at in range(start, len(lines)):
        if lines[at].strip():
            if not belongs(at):
                break
            end = at + 1
    return end


def _google_section(lines: list[str], at: int) -> Section:
    margin = _indent(lines[at])
    end = _end_of(lines, at + 1, lambda i: _indent(lines[i]) > margin)
    if end == at + 1:  # entries are not indented, as when the title opens the docstring

        def belongs(i: int) -> Any:
            is_entry = re.match(r"[^:]+:\s*\S|[a-z_]\w*( \(.*\))?:", lines[i].strip())
            return _indent(lines[i]) > margin or (lines[i - 1].strip() and is_entry)

        end = _end_of(lines, at + 1, belongs)
    return end, "google", "\nArgs:\n" + "\n".join(f" {line}" for line in lines[at + 1 : end])


def _numpy_section(lines: list[str], at: int) -> Section:
    margin = _indent(lines[at])

    def belongs(i: int) -> Any:
        is_entry = re.fullmatch(r"[\w*\\]+(, ?[\w*\\]+)*( ?:.*)?", lines[i].strip())
        is_remark = re.match(r"[A-Z][a-z]+: ", lines[i].strip())
        return _indent(lines[i]) > margin or (
            is_entry and not is_remark and not _is_underline(lines, i + 1)
        )

    end = _end_of(lines, at + 2, belongs)
    body = "\n".join(line[min(margin, _indent(line)) :] for line in lines[at + 2 : end])
    return end, "numpydoc", f"\nParameters\n----------\n{body}"


def _tagged_entry(lines: list[str], at: int, of_class: bool) -> Section | None:
    tags = f"{_TAGS}|ivar|var|cvar|attribute" if of_class else _TAGS
    match = re.match(rf"\s*([:@])({tags}|type|vartype) ([^:]*[^:\s])\s*:(.*)", lines[at])
    if match is None:
        return None
    mark, tag, subject, first_line = match.groups()
    end = _end_of(lines, at + 1, lambda i: _indent(lines[i]) > _indent(lines[at]))
    name = subject.split()[-1].strip("\\*")  # a type may come before the name
    head = f"{mark}{'type' if tag.endswith('type') else 'param'} {name}:{first_line}"
    style = "rest" if mark == ":" else "epydoc"
    return end, style, "\n".join(["", head, *lines[at + 1 : end]])


@cache
def _parser(style: str) -> Callable[[str], Any]:
    from docstring_parser import epydoc, google, numpydoc, rest

    if style == "google":
        return google.GoogleParser().parse
    if style == "numpydoc":
        return numpydoc.NumpydocParser().parse
    return rest.parse if style == "rest" else epydoc.parse


def _read_entries(style: str, text: str, names: Collection[str]) -> list[tuple[str, str]] | None:
    """Parse a section into names and descriptions. Return None if it lists no parameters."""
    if text.startswith(("\n:type", "\n@type")):
        return []
    if style == "google" and (plain := _plain_entries(text.splitlines()[2:])):
        return plain
    from docstring_parser import ParseError

    try:
        parameters = _parser(style)(text).params
    except ParseError:
        return None
    entries = [
        (name.strip(" -*`\\"), _words(parameter))
        for parameter in parameters
        for name in parameter.arg_name.split(",")
    ]
    # The numpydoc parser loses text before the first entry, and the "type" of an unknown name.
    if style == "numpydoc":
        is_indented = text.split("\n", 3)[3].lstrip("\n").startswith(" ")
        strays = [p for p in parameters if p.arg_name.split(",")[0].strip("*\\") not in names]
        if is_indented or any(p.type_name for p in strays):
            return None
    return entries if entries and all(name.isidentifier() for name, _ in entries) else None


def _plain_entries(lines: list[str]) -> list[tuple[str, str]] | None:
    """Read lines of `name: text` or `name (type): text`, with any further lines of each text."""
    entries: list[tuple[str, list[str]]] = []
    margin = _indent(lines[0]) if lines else 0
    for line in lines:
        if entries and (_indent(line) > margin or not line.strip()):
            entries[-1][1].append(line)
            continue
        head, _, words = line[margin:].partition(": ")
        name, _, kind = head.partition(" (")
        is_plain = name.isidentifier() and words.strip() and (not kind or kind.endswith(")"))
        if not is_plain or ":" in kind or _indent(line) < margin:
            return None
        entries.append((name, [words]))
    return [
        (name, "\n".join(_dedented(words) if words[1:] else words).strip())
        for name, words in entries
    ]


def _words(parameter: Any) -> str:
    """Return a parameter's description, which NumPy's `x : the text` has in the type's place."""
    words: str = parameter.description or ""
    if not words and " " in (parameter.type_name or ""):
        words = parameter.type_name
    return words.strip()
