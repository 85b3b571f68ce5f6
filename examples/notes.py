"""A notebook on SQLite.

    python -m mcpkit examples/notes.py
    python -m mcpkit call examples/notes.py add_note title=Shopping body="Milk and eggs"

The notes are kept in the file that NOTES_DB names, or else in ~/mcpkit-notes.db.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Literal

from mcpkit import Context, Depends, Field, ToolError, prompt, resource, run, tool

# AUTOINCREMENT: the id of a deleted note never comes to mean another one.
SCHEMA = """CREATE TABLE IF NOT EXISTS notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT NOT NULL UNIQUE, body TEXT NOT NULL
)"""


def database_file() -> Path:
    return Path(os.environ.get("NOTES_DB") or "~/mcpkit-notes.db").expanduser()


def connection(file: Annotated[Path, Depends(database_file)]) -> Iterator[sqlite3.Connection]:
    """One for each call. It commits if the call succeeds, and rolls back if it does not."""
    with closing(sqlite3.connect(file, timeout=30)) as db, db:
        db.create_function("casefold", 1, str.casefold)  # SQLite's lower() knows only ASCII
        db.execute(SCHEMA)
        yield db


Database = Annotated[sqlite3.Connection, Depends(connection)]
NoteId = Annotated[int, Field(ge=1, le=2**53 - 1)]
Title = Annotated[str, Field(min_length=1, max_length=200)]


@dataclass
class Draft:
    title: Title
    body: str


@dataclass
class Note:
    id: int
    title: str
    body: str


def find_note(note_id: int, db: sqlite3.Connection) -> Note | None:
    row = db.execute("SELECT id, title, body FROM notes WHERE id = ?", [note_id]).fetchone()
    return Note(*row) if row else None


@tool(destructive=False)
def add_note(title: Title, body: str, db: Database) -> Note:
    """Store a new note.

    Args:
        title: A title that no other note has.
        body: The text, in Markdown.
    """
    try:
        added = db.execute("INSERT INTO notes (title, body) VALUES (?, ?)", [title, body])
    except sqlite3.IntegrityError:
        raise ToolError(f"A note titled {title!r} exists. Choose another title.") from None
    assert added.lastrowid is not None
    return Note(added.lastrowid, title, body)


@tool(destructive=False)
def add_notes(notes: list[Draft], db: Database) -> list[Note]:
    """Store several notes: all of them, or none if one is refused.

    Args:
        notes: The new notes, each with a title that no other note has.
    """
    return [add_note(note.title, note.body, db) for note in notes]


@tool(read_only=True)
def search_notes(
    db: Database, query: str = "", limit: Annotated[int, Field(ge=1, le=100)] = 20
) -> list[Note]:
    """Find notes, the newest first.

    Args:
        query: Text in the title or the body, in any case. Leave it out to match every note.
        limit: The most notes to give.
    """
    rows = db.execute(
        "SELECT id, title, body FROM notes"
        " WHERE instr(casefold(title), :text) OR instr(casefold(body), :text)"
        " ORDER BY id DESC LIMIT :limit",
        {"text": query.casefold(), "limit": limit},
    )
    return [Note(*row) for row in rows]


@tool(destructive=True)
def delete_note(note_id: NoteId, db: Database, ctx: Context) -> str:
    """Delete a note for good, if the user agrees.

    Args:
        note_id: The note's id, as search_notes gives it.
    """
    note = find_note(note_id, db)
    if note is None:
        raise ToolError(f"There is no note {note_id}. Find its id with search_notes.")
    if not ctx.confirm(f"Delete the note {note.title!r}?"):
        return f"Kept {note.title!r}: the user declined."
    db.execute("DELETE FROM notes WHERE id = ?", [note_id])
    return f"Deleted {note.title!r}."


@tool(read_only=True, timeout=600, parallel=True)  # it has a connection of its own
def find_duplicates(db: Database, ctx: Context) -> list[list[int]]:
    """Give the ids of each pair of notes that say nearly the same. Slow in a large notebook."""
    rows = db.execute("SELECT id, body FROM notes ORDER BY id")
    notes = [(note_id, body.casefold().split()) for note_id, body in rows]
    pairs = []
    for done, (note_id, words) in enumerate(notes, 1):
        if ctx.cancelled:
            break
        for other_id, other_words in notes[done:]:
            if SequenceMatcher(None, words, other_words).ratio() >= 0.8:
                pairs.append([note_id, other_id])
        ctx.report_progress(done, len(notes))
    return pairs


@resource("notes://{note_id}", mime_type="text/markdown")
def note_text(note_id: NoteId, db: Database) -> str | None:
    """One note, as Markdown."""
    note = find_note(note_id, db)
    return f"# {note.title}\n\n{note.body}" if note else None


@prompt
def summarize_notes(
    topic: str, db: Database, style: Literal["bullets", "paragraph"] = "bullets"
) -> str:
    """Summarize the newest notes on a topic.

    Args:
        topic: Text to look for in the notes.
        style: The form of the summary.
    """
    found = "\n\n".join(f"# {note.title}\n\n{note.body}" for note in search_notes(db, topic))
    return f"Summarize my notes on {topic}. Style: {style}.\n\n{found or 'There are none.'}"


if __name__ == "__main__":
    run()
