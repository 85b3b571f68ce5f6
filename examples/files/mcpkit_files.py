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
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from mcpkit import Context, DefinitionError, Field, Server, ToolError, tool

MAX_ENTRIES = 500
MAX_MATCHES = 100
MAX_LINE = 300


def setup(server: Server, root: Path, write: bool = False, max_bytes: int = 250_000) -> None:
    """The entry point. Options from the command line arrive as the types written here."""
    root = Path(root).expanduser().resolve()
    if not root.is_dir():
        raise DefinitionError(f"root must be a folder, and {root} is not")
    if max_bytes < 1:
        raise DefinitionError("max_bytes must be 1 or more")
    files = Files(root, max_bytes)
    server.include(files)
    if write:
        server.tool(files.write_file, destructive=True, idempotent=True)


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


@dataclass
class Files:
    root: Path
    max_bytes: int

    @tool(read_only=True)
    def list_files(self, path: str = ".", start: Annotated[int, Field(ge=0)] = 0) -> Listing:
        """List a folder in order of name, 500 entries at a time.

        Args:
            path: The folder, relative to the root.
            start: How many entries to pass over.
        """
        with self._inside(path) as folder:
            children = sorted(folder.iterdir())
            return Listing([_entry(c) for c in children[start:][:MAX_ENTRIES]], len(children))

    @tool(read_only=True)
    def read_file(self, path: str) -> str:
        """Read a UTF-8 text file.

        Args:
            path: The file, relative to the root.
        """
        with self._inside(path) as file:
            size = file.stat().st_size
            if not file.is_file():  # opening a pipe would block
                raise ToolError(f"{path!r} is not a regular file. For a folder, use list_files.")
            if size > self.max_bytes:
                raise ToolError(f"{path!r} is too big: {size:,} bytes, over {self.max_bytes:,}.")
            with file.open("rb") as stream:
                data = stream.read(self.max_bytes)
        try:
            if b"\0" not in data:
                return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            pass
        raise ToolError(f"{path!r} is binary, or not UTF-8: {size:,} bytes.")

    @tool(read_only=True, timeout=60, parallel=True)
    def search_files(
        self, text: Annotated[str, Field(min_length=1)], ctx: Context, path: str = "."
    ) -> Search:
        """Find the first 100 lines that hold a text. Files that read_file refuses are skipped.

        Args:
            text: What to look for, in any case. It is not a pattern.
            path: The folder to search, relative to the root.
        """
        search, wanted = Search([]), text.casefold()
        for name in self._walk(path):
            if ctx.cancelled:
                break
            try:
                lines = self.read_file(name).split("\n")
            except ToolError:
                search.skipped_files += 1
                continue
            for number, line in enumerate(lines, 1):
                if wanted in line.casefold():
                    if len(search.matches) == MAX_MATCHES:
                        search.truncated = True
                        return search
                    search.matches.append(Match(name, number, line.strip()[:MAX_LINE]))
        return search

    def write_file(self, path: str, text: str) -> str:
        """Create a text file and its folders, or replace all that the file holds.

        Args:
            path: The file, relative to the root.
            text: Its whole content.
        """
        data = text.encode()
        if len(data) > self.max_bytes:
            raise ToolError(f"The text is too big: {len(data):,} bytes, over {self.max_bytes:,}.")
        with self._inside(path) as file:
            if file.exists() and not file.is_file():
                raise ToolError(f"{path!r} is not a regular file.")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        return f"Wrote {len(data):,} bytes to {path!r}."

    def _walk(self, path: str) -> Iterator[str]:
        with self._inside(path) as top:
            if not top.is_dir():
                raise ToolError(f"{path!r} is not a folder.")
        for folder, folders, names in os.walk(top):  # it enters no linked folder
            folders.sort()
            for name in sorted(names):
                yield Path(folder, name).relative_to(self.root).as_posix()

    @contextmanager
    def _inside(self, path: str) -> Iterator[Path]:
        """The real place of `path`. Errors in using it do not tell where the root is."""
        if Path(path).anchor or "\0" in path:
            raise ToolError(f"{path!r} is not a path relative to the root.")
        try:
            real = Path(os.path.realpath(self.root / path))
            # At a loop of links realpath gives up, and leaves the links after it unresolved.
            if not real.is_relative_to(self.root) or any(
                part.is_symlink() for part in (real, *real.parents)
            ):
                raise ToolError(f"{path!r} does not lead to a place inside the root.")
            yield real
        except OSError as error:
            raise ToolError(f"{path!r}: {error.strerror}.") from None


def _entry(path: Path) -> Entry:
    if path.is_symlink():
        return Entry(path.name, "link", 0)
    if path.is_dir():
        return Entry(path.name, "folder", 0)
    return Entry(path.name, "file", path.stat().st_size)
