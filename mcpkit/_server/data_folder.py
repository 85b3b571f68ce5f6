"""Where plugins keep their files."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakKeyDictionary, finalize

from mcpkit._features.service import Service
from mcpkit._protocol.exchange import current_exchange
from mcpkit._protocol.runtime import starting_runtime

#: One folder for each server, so that a test can restart the server and find its files again.
_temporary: WeakKeyDictionary[Service, Path] = WeakKeyDictionary()


def data_folder(service: Service) -> Path:
    caller = current_exchange.get()
    known = starting_runtime.get() or (caller and caller.runtime)
    runtimes = [known] if known else service.runtimes
    if runtimes and all(runtime.is_test for runtime in runtimes):
        if service not in _temporary:
            folder = TemporaryDirectory(prefix="mcpkit-", ignore_cleanup_errors=True)
            finalize(service, folder.cleanup)
            _temporary[service] = Path(folder.name)
        return _temporary[service]
    return users_folder()


def users_folder() -> Path:
    if sys.platform == "win32":
        base = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local")
    elif sys.platform == "darwin":
        base = Path.home() / "Library" / "Application Support"
    else:
        base = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return base / "mcpkit"
