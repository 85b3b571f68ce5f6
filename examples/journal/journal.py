"""A work journal in one text file. Installed, it is the command `journal`."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

from mcpkit import Field, Server, settings

server = Server("journal", version="1.0.0", instructions="Keeps the user's work journal.")


@settings(prefix="JOURNAL_")
@dataclass
class Config:
    """Attributes:
    file: The text file that holds the journal.
    max_results: The most entries that one search gives.
    """

    file: Path
    max_results: Annotated[int, Field(ge=1)] = 20


@server.tool(destructive=False)
def add_entry(text: str, config: Config) -> str:
    """Add an entry under today's date.

    Args:
        text: What was done, in a sentence or two.
    """
    entry = f"{date.today()} {' '.join(text.split())}"
    with config.file.open("a", encoding="utf-8") as file:
        print(entry, file=file)
    return entry


@server.tool(read_only=True)
def search_entries(config: Config, text: str = "") -> list[str]:
    """Give the latest entries, newest first.

    Args:
        text: Only entries that have this text or date, in any letter case.
    """
    entries = config.file.read_text("utf-8-sig").splitlines() if config.file.exists() else []
    found = [entry for entry in reversed(entries) if text.casefold() in entry.casefold()]
    return found[: config.max_results]


if __name__ == "__main__":
    server.main()
