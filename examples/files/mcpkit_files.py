"""A plugin that lists, searches and reads the files under one folder.

    pip install . ./examples/files      # in mcpkit's checkout
    python -m mcpkit --plugin files --option root=~/Documents

`--option write=true` adds a tool that writes. `--option max_bytes=N` sets the largest file that
is read or written. In code, it is `server.use("files", root="~/Documents", write=True)`.

No path leads out of the root, by `..` or by a symlink. That assumes that no hostile program is
swapping links inside the root during a call.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from mcpkit import Context, DefinitionError, Field, Server, ToolError, Within

MAX_ENTRIES = 500
MAX_MATCHES = 100
MAX_LINE = 300


@dataclass
class Entry:
    name: str
    kind: Literal["file", "folder", "link"]
    size: int


@dataclass
class Listing:
    entries: list[Entry]
    total: int


@dataclass
class Match:
    path: str
    line: int
    text: str


@dataclass
class Search:
    matches: list[Match]
    skipped_files: int = 0
    truncated: bool = False


def setup(server: Server, root: Path, write: bool = False, max_bytes: int = 250_000) -> None:
    """The entry point. Options from the command line arrive as the types written here."""
    root = Path(root).expanduser().resolve()
    if not root.is_dir():
        raise DefinitionError(f"root must be a folder, and {root} is not")
    if max_bytes < 1:
        raise DefinitionError("max_bytes must be 1 or more")
    InRoot = Annotated[Path, Within(root), "Relative to the root."]
    files = Server("files")  # of its own, so that `explain` wraps nothing else

    @files.around
    def explain():
        try:
            yield
        except OSError as error:  # its own text would tell where the root is
            raise ToolError(f"{error.strerror}.") from None

    @files.tool(read_only=True)
    def list_files(path: InRoot = Path(), start: Annotated[int, Field(ge=0)] = 0) -> Listing:
        """List a folder in order of name, 500 entries at a time.

        Args:
            start: How many entries to pass over.
        """
        children = sorted(path.iterdir())
        return Listing([_entry(child) for child in children[start:][:MAX_ENTRIES]], len(children))

    @files.tool(read_only=True)
    def read_file(path: InRoot) -> str:
        """Read a UTF-8 text file."""
        size = path.stat().st_size
        if not path.is_file():  # opening a pipe would block
            raise ToolError("That is not a regular file. For a folder, use list_files.")
        if size > max_bytes:
            raise ToolError(f"The file is too big: {size:,} bytes, over {max_bytes:,}.")
        with path.open("rb") as stream:
            data = stream.read(max_bytes)
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return data.decode("utf-8-sig")
        raise ToolError(f"The file is binary, or not UTF-8: {size:,} bytes.")

    @files.tool(read_only=True, timeout=60, parallel=True)
    def search_files(
        text: Annotated[str, Field(min_length=1)], ctx: Context, path: InRoot = Path()
    ) -> Search:
        """Find the first 100 lines that hold a text. It skips links, and what read_file refuses.

        Args:
            text: What to look for, in any case. It is not a pattern.
        """
        if not path.is_dir():
            raise ToolError("That is not a folder.")
        search, wanted = Search([]), text.casefold()
        for file in _walk(path):
            if ctx.cancelled:
                break
            lines = None
            with suppress(ToolError, OSError):
                lines = None if file.is_symlink() else read_file(file).split("\n")
            search.skipped_files += lines is None
            for number, line in enumerate(lines or (), 1):
                if wanted in line.casefold():
                    if len(search.matches) == MAX_MATCHES:
                        search.truncated = True
                        return search
                    name = file.relative_to(root).as_posix()
                    search.matches.append(Match(name, number, line.strip()[:MAX_LINE]))
        return search

    def write_file(path: InRoot, text: str) -> str:
        """Create a text file and its folders, or replace all that the file holds.

        Args:
            text: Its whole content.
        """
        data = text.encode()
        if len(data) > max_bytes:
            raise ToolError(f"The text is too big: {len(data):,} bytes, over {max_bytes:,}.")
        if path.exists() and not path.is_file():
            raise ToolError("That is not a regular file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return f"Wrote {len(data):,} bytes to {path.relative_to(root).as_posix()!r}."

    if write:
        files.tool(write_file, destructive=True, idempotent=True)
    server.include(files)


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):  # it enters no linked folder
        folders.sort()
        yield from (Path(folder, name) for name in sorted(names))


def _entry(path: Path) -> Entry:
    if path.is_symlink():
        return Entry(path.name, "link", 0)
    if path.is_dir():
        return Entry(path.name, "folder", 0)
    return Entry(path.name, "file", path.stat().st_size)
