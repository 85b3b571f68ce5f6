"""A full-text index of the tools, in SQLite's FTS5, which stems words and ranks matches."""

from __future__ import annotations

import re
import sqlite3
import threading
import unicodedata
from collections.abc import Mapping

from mcpkit import Component
from mcpkit.plugins._shared import JSON

_STOP_WORDS = frozenset(
    """a about all also am an and any are as at be been but by can could did do does for from had
    has have he help her here his how i if in into is it its just like looking m may me might my
    need of on or our please provide s she should so some t than that the their them then there
    these they this those to us ve want was we were what when where which who why will with would
    you your
    """.split()  # noqa: SIM905
)
#: Thai, kana, Han and Hangul, where spaces do not set a word apart from its endings or neighbours.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_MAX_QUERY_CHARS = 4000


def words_of(text: str) -> list[str]:
    """Split text into lower-case words for the index.

    `getUser` gives itself and its two parts. A script without spaces gives pairs of characters.
    """

    def in_pairs(run: re.Match[str]) -> str:
        return f" {' '.join(run[0][at : at + 2] for at in range(max(1, len(run[0]) - 1)))} "

    if not text.isascii():
        text = _UNSPACED.sub(in_pairs, unicodedata.normalize("NFKC", text))
    words = []
    for word in re.findall(r"[^\x00-/:-@\[-`{-\x7f\s\ud800-\udfff]+", text):
        parts = [] if word.islower() else _CAMEL_CASE_BREAK.split(word)
        words += [word, *parts] if len(parts) > 1 else [word]
    return [word.lower() for word in words]


class Index:
    """The index. It reads each tool's definition once, and again only if the tool is replaced."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE tools USING fts5(key UNINDEXED, name, description, parameters, "
            "tokenize = 'porter unicode61')"
        )
        #: Each tool's row, with the component or definition that it was made from, by name.
        self._rows: dict[str, tuple[int | None, Component | JSON]] = {}
        self._lock = threading.Lock()

    def rank(self, query: str, tools: Mapping[str, Component | JSON]) -> list[str]:
        """Give the names of the tools that match, the best first."""
        words = dict.fromkeys(words_of(query[:_MAX_QUERY_CHARS]))
        keywords = [word for word in words if word not in _STOP_WORDS] or words
        exact = [query.strip()] if query.strip() in tools else []
        with self._lock, self._db:
            self._update(tools)
            rows = self._db.execute(
                "SELECT key FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 0, 2, 1, 0.3), key",
                [" OR ".join(f'"{word}"' for word in keywords) or '""'],
            )
            return exact + [name for (name,) in rows if name not in exact]

    def _update(self, tools: Mapping[str, Component | JSON]) -> None:
        for name in [name for name, (_, source) in self._rows.items() if tools.get(name) != source]:
            self._db.execute("DELETE FROM tools WHERE rowid = ?", [self._rows.pop(name)[0]])
        for name in tools.keys() - self._rows.keys():
            source = tools[name]
            tool = source.definition if isinstance(source, Component) else source
            fields = " ".join(tool["inputSchema"].get("properties", {}))
            texts = f"{name} {tool.get('title', '')}", tool.get("description", ""), fields
            columns = [" ".join(words_of(text)) for text in texts]
            added = self._db.execute("INSERT INTO tools VALUES (?, ?, ?, ?)", [name, *columns])
            self._rows[name] = added.lastrowid, source
