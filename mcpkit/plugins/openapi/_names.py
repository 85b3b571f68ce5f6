"""Naming the tools, and selecting among them."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from mcpkit import DefinitionError
from mcpkit.plugins.openapi._operations import PLACEHOLDER, Operation

#: Cursor allows 60 characters for the server's name and the tool's together.
_MAX_NAME = 52
_HASH_DIGITS = 6
#: A word of a name in snake case or camel case.
_WORD = re.compile(r"_?(?:[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z]))")


def selected(
    operations: list[Operation],
    prefix: str,
    only: str | Sequence[str] | None,
    exclude: str | Sequence[str],
) -> dict[str, Operation]:
    """Name the operations, and then select some. A name so never depends on the selection."""
    if not re.fullmatch(r"(?:[A-Za-z][\w-]{0,19})?", prefix, re.ASCII):
        raise DefinitionError(f"prefix must be a word of at most 20 ASCII letters: {prefix!r}")
    prefix = prefix and prefix.removesuffix("_") + "_"
    plain = {op: prefix + _plain_name(op, op.path) for op in operations}
    uses = Counter(plain.values())
    named = {
        name if uses[name] == 1 and len(name) <= _MAX_NAME else _hashed_name(prefix, op): op
        for op, name in plain.items()
    }
    wanted = named.keys() if only is None else _matching("only", only, named)
    unwanted = _matching("exclude", exclude, named)
    return {name: op for name, op in named.items() if name in wanted and name not in unwanted}


def words_in(text: str, allowed: str = "") -> list[str]:
    """Split text into words of the characters that hosts accept in a name, dropping accents."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.findall(f"[A-Za-z0-9{allowed}]+", bare)


def _plain_name(operation: Operation, path: str) -> str:
    method = operation.method.lower()
    # FastAPI adds the path and the method to a function's name.
    added = re.sub(r"\W", "_", operation.path) + f"_{method}"
    words = words_in(str(operation.fields.get("operationId") or "").removesuffix(added))
    if not words or words[0][0].isdigit():
        words = [*words_in(method), *(words or words_in(PLACEHOLDER.sub(r"/by/\1", path)))]
    return "_".join(words)


def _hashed_name(prefix: str, operation: Operation) -> str:
    """Shorten a name, and add a hash of method and path, which no other operation affects."""
    room, path = _MAX_NAME - len(prefix) - _HASH_DIGITS - 1, operation.path
    while len(name := _plain_name(operation, path)) > room and PLACEHOLDER.search(path):
        path = PLACEHOLDER.sub("", path, count=1)
    # The last step of the path says what the operation is about.
    noun = PLACEHOLDER.sub("", path).rstrip("/").rpartition("/")[2].lower()
    words = _WORD.findall(name)
    spare = [n for n in range(1, len(words) - 1) if words[n].lstrip("_").lower() not in noun]
    while spare and len("".join(words)) > room:
        # Drop the words that say least: from an operation id's middle, or a path's start.
        words[spare.pop(len(spare) // 2 if operation.fields.get("operationId") else 0)] = ""
    digest = hashlib.sha256(ascii(str(operation)).encode()).hexdigest()
    return f"{prefix}{''.join(words)[:room]}_{digest[:_HASH_DIGITS]}"


def _matching(option: str, given: str | Sequence[str], named: dict[str, Operation]) -> set[str]:
    """Find the names of the tools that an option selects.

    Each selector must match something, or a typo in `exclude` would leave a tool exposed.
    """
    if not given:
        return set()
    labels = {
        name: {name, str(op.fields.get("operationId") or name), op.path, *op.tags}
        for name, op in named.items()
    }
    known: set[str] = set().union(*labels.values())
    if isinstance(given, str):
        given = [given] if given in known else list(filter(None, map(str.strip, given.split(","))))
    found = set()
    for selector in given:
        patterns = [selector, selector.rstrip("/"), selector.rstrip("/") + "/*"]
        matched = {selector} & known
        for pattern in patterns if selector.startswith("/") else patterns[:1]:
            matched.update(label for label in known if fnmatchcase(label, pattern))
        if not matched:
            near = get_close_matches(selector, known, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise DefinitionError(f"{option}: nothing has the tag, name or path {selector!r}{hint}")
        found |= {name for name in named if labels[name] & matched}
    return found
