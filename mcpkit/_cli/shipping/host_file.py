"""Editing one entry in a host's configuration file, while every other byte stays the same."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._cli.shipping import jsonc, toml
from mcpkit._cli.shipping.hosts import Host

_BOM = "\ufeff"
#: Matches what may carry a secret: variables, headers, a program's arguments, options and URLs.
_MAY_HOLD_A_SECRET = re.compile(
    rb'(?i)\benv(ironment)?\b|headers|"--"|--option|://|key|token|secret|password|credential'
)
#: The exceptions that are raised when a host's file cannot be read or edited.
FAILURES = (OSError, ValueError, RecursionError)


def path_for(host: Host, given: str | None) -> Path:
    return Path(given).expanduser().absolute() if given else host.path()


def as_text(host: Host, name: str, entry: JSON) -> str:
    """Format a file that holds only this entry, for the user to paste from."""
    put = toml.put if host.syntax == "toml" else jsonc.put
    return put("", [host.section, name], entry).strip()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other commands from changing a host's file between our read and our write."""
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":  # Windows cannot lock a folder, and SQLite's lock can wait
        import sqlite3

        with closing(sqlite3.connect(Path(tempfile.gettempdir(), "mcpkit.lock"), 600)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


class HostFile:
    """A host's configuration file. Edits stay in memory until `save`, and each is parsed again."""

    def __init__(self, host: Host, path: Path) -> None:
        self._path, self._section = path.resolve(), host.section
        self._editor = toml if host.syntax == "toml" else jsonc
        self._syntax = host.syntax
        self._before = self._path.read_bytes() if self._path.exists() else b""
        if b"\0" in self._before:
            raise ValueError("it is not saved as UTF-8, which is what the host reads")
        text = self._before.decode(errors="surrogateescape")
        self._bom, self._text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
        self._config = self._editor.parse(self._text)
        if not isinstance(self._config, dict) or not isinstance(self.servers, dict):
            raise ValueError(f"{self._section} is not an object of objects")

    def warn_if_too_loose(self) -> None:
        if self._syntax not in ("json", "json with comments"):
            return
        text, unread = self._text, "comment or trailing comma"
        if self._syntax == "json with comments":
            text, unread = jsonc.without_comments(text), "trailing comma"
            if self._bom:
                log(f"{self._path}: this host reads no byte order mark")
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            log(f"{self._path}:{error.lineno}: this host reads no {unread}")

    @property
    def servers(self) -> Any:
        found = self._config.get(self._section)
        return {} if found is None else found

    def update(self, name: str, entry: JSON) -> None:
        """Add or update an entry, keeping its comments and whatever the user has added to it."""
        wanted = self._update([self._section, name], self.servers.get(name), entry)
        self._read_back({**self.servers, name: wanted})

    def _update(self, keys: list[str], old: Any, new: Any) -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            return {**old, **{k: self._update([*keys, k], old.get(k), new[k]) for k in new}}
        if old != new:
            self._text = self._editor.put(self._text, keys, new)
        return new

    def remove(self, name: str) -> None:
        self._text = self._editor.remove(self._text, [self._section, name])
        self._read_back({key: value for key, value in self.servers.items() if key != name})

    def _read_back(self, servers: JSON) -> None:
        expected = {**self._config, self._section: servers}
        self._config = self._editor.parse(self._text)
        if {**self._config, self._section: self.servers} != expected:
            raise ValueError(f"{self._section} is written in a way that cannot be edited safely")

    def save(self) -> bool:
        """Back the file up and write it. Return False if nothing has changed."""
        path, after = self._path, (self._bom + self._text).encode(errors="surrogateescape")
        if after == self._before:
            return False
        if self._before:
            backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in range(10**6))
            _write(next(backup for backup in backups if not backup.exists()), self._before, path)
        _write(path, after, like=path)
        return True


def _write(path: Path, data: bytes, like: Path) -> None:
    """Write atomically, with the permissions of `like`, or privately if it may hold a secret."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if like.exists():
            mask = 0o700 if _MAY_HOLD_A_SECRET.search(data) else 0o777
            os.chmod(temporary, like.stat().st_mode & mask)
            if sys.platform != "win32" and os.geteuid() == 0:
                os.chown(temporary, like.stat().st_uid, like.stat().st_gid)
        _replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _replace(source: str, path: Path) -> None:
    """Replace a file. Windows refuses that for as long as another process is looking at it."""
    for _ in range(40 if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return os.replace(source, path)
        time.sleep(0.05)
    os.replace(source, path)
