"""Reading TOML, and editing it through tomlkit with the same three functions as `jsonc`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import dropwhile, takewhile
from typing import Any

from mcpkit._base.errors import require_extra


def _tomlkit() -> Any:
    require_extra("install", "tomlkit", "tomlkit python-dotenv")
    import tomlkit

    return tomlkit


def parse(text: str) -> Any:
    if sys.version_info >= (3, 11):
        import tomllib

        return tomllib.loads(text)
    else:
        return _tomlkit().parse(text).unwrap()


def put(text: str, keys: Sequence[str], value: Any) -> str:
    tomlkit, is_crlf = _tomlkit(), "\r\n" in text and text.count("\n") == text.count("\r\n")
    if is_crlf:  # tomlkit ends the lines that it adds in LF
        return put(text.replace("\r\n", "\n"), keys, value).replace("\n", "\r\n")
    table = document = tomlkit.parse(text)
    depth = 0
    while depth < len(keys) - 1 and keys[depth] in table:
        table, depth = table[keys[depth]], depth + 1
    is_entry = depth < 2 and not isinstance(table, tomlkit.items.InlineTable)
    is_new_table = is_entry and keys[depth] not in table
    for name in reversed(keys[0 if is_new_table else depth + 1 :]):
        value = {name: value}
    if is_new_table:  # append the table, so that it separates no comment from its subject
        gap = "\n" * bool(text) + "\n" * (text[-1:] not in "\n")
        return text + gap + str(tomlkit.dumps(value))
    if isinstance(value, dict):
        (inline := tomlkit.inline_table()).update(value)
        value = inline
    table[keys[depth]] = value
    return _with_closing_comments(text, tomlkit.dumps(document))


def remove(text: str, keys: Sequence[str]) -> str:
    table = document = _tomlkit().parse(text)
    for key in keys[:-1]:
        table = table[key]
    del table[keys[-1]]
    edited = _with_closing_comments(text, document.as_string())
    if text.startswith(edited) and edited.endswith(("\n\n", "\n\r\n")):  # the gap that `put` left
        return edited[:-1].removesuffix("\r")
    return edited


def _with_closing_comments(before: str, after: str) -> str:
    """Keep the comments above a table in their place after an edit.

    tomlkit counts them as the end of the previous table, and so deletes them or adds keys after
    them.
    """
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines: list[str] = []
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "insert" and "".join(old[end : end + 1]).startswith("["):
            at = len(lines) - len(_closing(lines))
            lines[at:at] = new[first:last]
        else:
            lines += new[first:last]
        if kind in ("delete", "replace"):
            lines += dropwhile(str.isspace, _closing(old[start:end]))
    return "".join(lines)


def _closing(lines: list[str]) -> list[str]:
    """Return the comments and blank lines at the end of `lines`."""
    return list(takewhile(lambda line: line.strip()[:1] in "#", reversed(lines)))[::-1]
