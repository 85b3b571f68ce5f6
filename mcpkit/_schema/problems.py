"""What was wrong with a value, worded for a model that will try again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mcpkit._base.json import encode_readable

MAX_PROBLEMS = 12
_MAX_REPORT_BYTES = 1500
_MAX_LINE = 300


class Problem:
    """One fault. Wording waits until `describe`, since a union discards most problems."""

    __slots__ = ("choices", "expected", "kind", "path", "value")

    def __init__(
        self,
        kind: str,
        expected: str = "",
        value: Any = None,
        choices: Sequence[Any] = (),
        path: tuple[str | int, ...] = (),
    ) -> None:
        self.kind = kind
        self.expected = expected
        self.value = value
        self.choices = choices
        self.path = path

    def describe(self) -> str:
        if self.kind == "missing":
            text = f"missing, expected {self.expected}"
        elif self.kind == "unknown":
            names = ", ".join(self.choices) or "none"
            text = "unknown name" + (nearest(self.path[-1], self.choices) or f"; valid: {names}")
        elif self.kind == "rejected":
            text = f"{shorten(self.expected, 200)}, got {preview(self.value)}"
        else:
            text = f"expected {shorten(self.expected, 180)}, got {preview(self.value)}"
            text += nearest(self.value, self.choices)
        return shorten(f"{_path_text(self.path)}: {text}" if self.path else text, _MAX_LINE)


class Invalid(Exception):
    """A value does not fit its type."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems

    def under(self, step: str | int) -> list[Problem]:
        """Return the problems with `step`, a key or an index, put at the start of each path."""
        return [
            Problem(p.kind, p.expected, p.value, p.choices, (step, *p.path)) for p in self.problems
        ]

    def __str__(self) -> str:
        lines: list[str] = []
        size = 0
        for problem in self.problems[:MAX_PROBLEMS]:
            line = problem.describe()
            size += len(line.encode("unicode_escape"))
            if lines and size > _MAX_REPORT_BYTES:
                break
            lines.append(line)
        if len(lines) < len(self.problems):
            lines.append("... and more.")
        return "\n".join(lines)


def mismatch(expected: str, value: Any, choices: Sequence[Any] = ()) -> Invalid:
    return Invalid(Problem("mismatch", expected, value, choices))


def rejected(reason: object, value: Any) -> Invalid:
    """Build the error for a value that was refused for a reason, as by a user's validator."""
    return Invalid(Problem("rejected", str(reason) or type(reason).__name__, value))


def shorten(text: str, limit: int = 60) -> str:
    """Cut a text to `limit` characters, or to fewer where each takes more room on the wire."""
    head = text[:limit]
    while len(head.encode("unicode_escape")) > 3 * limit:
        head = head[:-4]
    return text if head == text else head + "..."


def preview(value: Any) -> str:
    text = ""
    for piece in _pieces(value):
        text += piece
        if len(text) > 60:
            break
    return shorten(text)


def _pieces(value: Any) -> Iterator[str]:
    """Yield JSON text piece by piece, so that a huge value costs no more than a small one."""
    if isinstance(value, dict):
        yield "{"
        for index, (key, item) in enumerate(value.items()):
            yield f"{', ' if index else ''}{preview(key)}: "
            yield from _pieces(item)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for index, item in enumerate(value):
            yield ", " if index else ""
            yield from _pieces(item)
        yield "]"
    elif isinstance(value, str):
        yield encode_readable(value[:70])
    elif value is None or isinstance(value, bool):
        yield encode_readable(value)
    elif isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1000):
        yield repr(value)
    else:
        yield f"<{type(value).__name__}>"


def nearest(word: Any, choices: Iterable[Any]) -> str:
    """Return a "did you mean" to append to a message, or "" if no choice is close."""
    if not isinstance(word, str) or len(word) > 200:
        return ""
    from difflib import get_close_matches

    names = {choice.lower(): choice for choice in choices if isinstance(choice, str)}
    close = get_close_matches(word.lower(), names, n=1)
    return f'; did you mean "{names[close[0]]}"?' if close else ""


def _path_text(path: tuple[str | int, ...]) -> str:
    steps = [
        f".{shorten(step, 40)}"
        if isinstance(step, str) and step.replace("-", "_").isidentifier()
        else f"[{preview(step)}]"
        for step in path
    ]
    if len(steps) > 9:
        steps[4:-4] = ["[...]"]
    return shorten("".join(steps).removeprefix("."), 120)
