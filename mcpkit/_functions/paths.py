"""The path checks behind `Within`. This module is imported on first use."""

from __future__ import annotations

import os
from pathlib import Path

from mcpkit._functions.settings import read
from mcpkit._protocol.exchange import current_exchange

_MAX_LENGTH = 4096
_OUTSIDE = "it leads out of the allowed folder; give a path inside it, such as a relative one"


def confined(path: Path, folder: str) -> Path:
    """Resolve `path` against `folder`. Raise `ValueError` if it leads out of the folder."""
    if "\0" in (text := os.fspath(path)) or len(text) > _MAX_LENGTH:
        raise ValueError("no file can have this name")
    root = Path(os.path.realpath(folder))
    if root == root.parent == Path.cwd():  # as under a host that starts its servers there
        raise ValueError("the allowed folder would be the whole disk; the server must name another")
    # Even a look at \\host\share would send the user's credentials to that host.
    if path.drive and path.drive.lower() not in (root.drive.lower(), Path(folder).drive.lower()):
        raise ValueError(_OUTSIDE)
    real = Path(os.path.realpath(root / path))
    # At a loop of links `realpath` gives up, and leaves the links after it unresolved.
    if not real.is_relative_to(root) or any(map(os.path.islink, (real, *real.parents))):
        raise ValueError(_OUTSIDE)
    return real


def folder_in(cls: type, field: str) -> str:
    """Give the folder that a field of a settings class holds, for the request in progress."""
    exchange = current_exchange.get(None)
    opened = exchange.runtime.shared.get(cls) if exchange else None
    if opened and opened.done and opened.result():
        values = opened.result()[0]
    else:
        override = exchange.runtime.overrides.get(cls) if exchange else None
        values = override() if callable(override) else override or read(cls)
    if not (folder := getattr(values, field)):
        raise ValueError(f"no folder is allowed, since the setting {field} is not set")
    return os.path.expanduser(str(folder))
