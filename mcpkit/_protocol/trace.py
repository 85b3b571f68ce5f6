"""`--trace`: a file with each message in and out, as a line of JSON."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timezone

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import decode, encode
from mcpkit._base.secrets import hide_secrets_in


class Trace:
    """A trace file, which only its owner can read. Any thread or process may append to it."""

    def __init__(self, path: str) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        try:
            self._file = os.open(path := os.path.expanduser(path), flags, 0o600)
            if stat.S_ISREG(os.fstat(self._file).st_mode):
                os.chmod(path, 0o600)
        except OSError as error:
            raise DefinitionError(f"--trace: cannot write {path}: {error.strerror}") from None

    def add(self, direction: str, data: bytes, tokens: Iterable[str] = ()) -> None:
        """Append a message, as raw text if it is not JSON. `tokens` are hidden in it."""
        text = data.decode(errors="replace")
        entry = {"time": datetime.now(timezone.utc).isoformat(), "direction": direction}
        for token in filter(None, tokens):
            text = text.replace(token, "***")
        try:
            line = encode({**entry, "message": hide_secrets_in(decode(text))})
        except (ValueError, RecursionError):
            line = encode({**entry, "text": hide_secrets_in(text)})
        with suppress(OSError):  # a full disk must not cost the reply
            os.write(self._file, f"{line}\n".encode())

    def line_writer(self, tokens: Iterable[str] = ()) -> Callable[[bytes], None]:
        """Give a function that takes output in pieces, and adds each line that holds a message."""
        pieces: list[bytes] = []

        def write(data: bytes) -> None:
            pieces.append(data)
            if b"\n" in data:
                *lines, rest = b"".join(pieces).split(b"\n")
                pieces[:] = [rest]
                for line in (line.removeprefix(b"data: ") for line in lines):
                    if line.startswith((b"{", b"[")):
                        self.add("out", line, tokens)

        return write
