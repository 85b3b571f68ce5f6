"""Building the one server that a command works on, from its targets, plugins and flags."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import encode
from mcpkit._cli import TRIAL
from mcpkit._features.service import Service
from mcpkit._server.server import Server

if TYPE_CHECKING:
    from argparse import Namespace


def combined(servers: list[Server], targets: list[str], options: Namespace | None) -> Server:
    plugins: list[tuple[str, dict[str, str]]] = options.plugins if options else []
    if not servers and not plugins:
        raise DefinitionError("give a file or module to serve, or --plugin NAME")
    server = servers[0] if servers else Server(plugins[0][0])
    service = server._service
    if not servers:
        server.source = None
    for other in servers[1:]:
        server.include(other)
        # The first server's filters guard all that is served. The others' must too, in any order.
        service.catalogue.filters += other._service.catalogue.filters
    for name, given in plugins:
        server.use(name, **given)
    if not service.catalogue.all() and not service.lifespans:
        subject = " or ".join(targets or [name for name, _ in plugins]) or server.name
        raise DefinitionError(f"{subject} has no tools; mark a function with @tool")
    service.prepare()
    if options:
        from mcpkit._server.operating import apply_flags

        apply_flags(service, options, is_complete=True)
    service.is_configured = True
    if path := os.environ.pop(TRIAL, None):
        service.allows_missing_settings = True
        _describe(service, path)
        service.start_checks.append(lambda: _describe(service, path))
    return server


def _describe(service: Service, path: str) -> None:
    """Tell the `install` or `bundle` that has started this process what the server needs."""
    from mcpkit._functions.settings import settings_of

    modules = (getattr(module, "__file__", None) for module in sys.modules.copy().values())
    fields = [field for cls in service.settings_classes() for field in settings_of(cls)]
    needs = {
        "settings": [field._replace(is_supplied=bool(field.given())) for field in fields],
        "files": [os.path.abspath(file) for file in service.needed_files()],
        "modules": [os.path.abspath(file) for file in modules if type(file) is str],
        "folders": [os.path.abspath(folder) for folder in sys.path],
    }
    with open(path, "w", encoding="ascii") as file:
        file.write(encode(needs))


def watched_folders(targets: list[str]) -> list[str]:
    """List the folders in which the targets' code lives."""
    from importlib.util import find_spec

    from mcpkit._server.targets import is_path, split_target

    folders = set() if targets else {os.getcwd()}
    for place, _ in map(split_target, targets):
        if is_path(place):
            if not os.path.isfile(place):
                raise DefinitionError(f"no such file: {place}")
            folders.add(os.path.dirname(os.path.realpath(place)))
        else:
            spec = find_spec(place.partition(".")[0])
            folders.add(os.path.dirname(spec.origin) if spec and spec.origin else os.getcwd())
    return sorted(folders)
