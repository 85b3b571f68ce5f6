"""From TARGET words and plugin names to one server."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import DefinitionError
from mcpkit._cli import COMMANDS
from mcpkit._schema.problems import nearest
from mcpkit._server.modules import as_server
from mcpkit._server.server import Server
from mcpkit._server.targets import NoSuchModule, is_path, load_target, split_target

if TYPE_CHECKING:
    from argparse import Namespace

#: A plugin's name and its options.
Plugins = list[tuple[str, dict[str, str]]]


def load_server(targets: list[str], options: Namespace | None) -> Server:
    plugins: Plugins = options.plugins if options else []
    if not targets and not plugins:
        raise DefinitionError("give a file or module to serve, or --plugin NAME")
    servers = [as_server(_load(target)) for target in targets]
    server = servers[0] if servers else Server(plugins[0][0])
    if not servers:
        server.source = None
    for other in servers[1:]:
        server.include(other)
        # The first one's filters guard all that is served, and so must the others', in any order.
        server._service.catalogue.filters += other._service.catalogue.filters
    for name, given in plugins:
        server.use(name, **given)
    components = server._service.catalogue.all()
    if not components and not server._service.lifespans:
        subject = " or ".join(targets or [name for name, _ in plugins])
        raise DefinitionError(f"{subject} has no tools; mark a function with @tool")
    server._service.prepare()
    if options:
        from mcpkit._server.operating import apply_flags

        apply_flags(server._service, options, is_complete=True)
    server._service.is_configured = True
    return server


def load_for_a_moment(targets: list[str], options: Namespace) -> Server:
    """For a command that exits at once, and so must not begin the real server's queued tasks."""
    os.environ["MCPKIT_TASKS_WORKERS"] = "0"
    return load_server(targets, options)


def watched_folders(targets: list[str]) -> list[str]:
    """Where the targets' code lives."""
    from importlib.util import find_spec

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


def _no_such_module(name: str) -> str:
    if name in COMMANDS:
        return f"the command goes first: mcpkit {name} TARGET"
    hint = nearest(name, COMMANDS) or f"; the commands: {', '.join(COMMANDS)}"
    return f"no file, module or command is called {name!r}{hint}"


def _load(target: str) -> Any:
    try:
        return load_target(target)
    except NoSuchModule as error:
        raise DefinitionError(_no_such_module(error.name)) from None
