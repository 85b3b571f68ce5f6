"""Finding or making the server for a module, and `mcpkit.run()` and `mcpkit.main()`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, Literal

from mcpkit._base.errors import DefinitionError
from mcpkit._features.marks import marked_in
from mcpkit._server import running
from mcpkit._server.server import Server, file_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


def server_for(namespace: dict[str, Any], chosen: Server | None = None) -> Server:
    """Give a module's own server, or a new one, with the functions that the module marks."""
    servers: list[Server] = list(
        {id(v): v for v in namespace.values() if issubclass(type(v), Server)}.values()
    )
    included = [child for server in servers for child in server._service.included]
    servers = [server for server in servers if server._service not in included]
    source = file_of(namespace)
    if chosen and servers != [chosen]:
        return chosen
    if len(servers) > 1:
        servers = [server for server in servers if server.source == source] or servers
    if len(servers) > 1:
        names = [name for name, value in namespace.items() if any(value is s for s in servers)]
        raise DefinitionError(f"there are several servers; choose one, as in TARGET:{names[0]}")
    if servers:
        server = servers[0]
    else:
        folder, file = os.path.split(os.path.splitext(source or "mcpkit")[0])
        server = Server(os.path.basename(folder) if file in ("__init__", "__main__") else file)
        server.source = source
    served = {c.signature.core for c in server._service.catalogue.all()}
    # If the module has a Server, skip imported functions: they may have been left out on purpose.
    server._service.add(
        [
            component.copy()
            for component in marked_in(namespace, server._service.config)
            if component.signature.core not in served
            and (not servers or component.signature.scope.module is namespace)
        ]
    )
    return server


def run(
    transport: Literal["stdio", "http"] | None = None, **options: Unpack[running.RunOptions]
) -> None:
    """Serve the functions marked in the calling module. The arguments are `Server.run`'s."""
    if not running.is_loading_target():
        _callers_server().run(transport, **options)


def main() -> None:
    """Run mcpkit's command line, with the functions marked in the calling module as its target."""
    if not running.is_loading_target():
        _callers_server().main()


def _callers_server() -> Server:
    server = server_for(sys._getframe(2).f_globals)
    if not server._service.catalogue.all() and not server._service.lifespans:
        raise DefinitionError(
            "there is nothing to serve: mark a function with @tool; "
            'a console script needs a Server, as in "module:server.main"'
        )
    return server


def as_server(source: object) -> Server:
    """Return `source` if it is a `Server`, or else the server for a module or other object."""
    if isinstance(source, Server):
        return source
    if isinstance(source, type(sys)):
        return server_for(vars(source))
    server = Server(getattr(source, "__name__", type(source).__name__))
    module = sys.modules.get(getattr(source, "__module__", ""))
    server.source = file_of(vars(module)) if module else None
    server.include(source)
    return server
