"""`run --http`."""

from __future__ import annotations

import asyncio
import json
import os
import select
import signal
import socket
from argparse import Namespace
from functools import partial
from typing import Any

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.log import announce
from mcpkit._cli.parser import parse
from mcpkit._cli.target import load_server, watched_folders
from mcpkit._http.app import App
from mcpkit._http.origins import Access, is_loopback
from mcpkit._http.serving import endpoint, run_uvicorn, serve_http, uvicorn_settings
from mcpkit._protocol.signing import share_secret
from mcpkit._server.operating import auth_from
from mcpkit._server.server import Server

_WORDS = "_MCPKIT_RUN_WORDS"


def main(options: Namespace) -> int:
    if options.workers < 1 or (options.workers > 1 and options.reload):
        raise DefinitionError("--workers is at least 1, and with --reload exactly 1")
    if not 0 <= options.port <= 65535:
        raise DefinitionError("--port is from 0 to 65535")
    is_supervised = options.workers > 1 or options.reload
    if is_supervised:
        share_secret()
    if options.port == 0 and (is_supervised or options.issuer):  # these must know it beforehand
        options.port = _free_port(options.host)
    server = _server(options)  # here too, so that a mistake is reported once
    may_be_exposed = options.allow_unauthenticated or server._service.auth is not None
    if not is_supervised:
        serve_http(
            server._service, _app(server, options), options.host, options.port, may_be_exposed
        )
        return 0
    settings = uvicorn_settings(options.host, options.port, may_be_exposed)
    if options.reload:
        require_extra("reload", "watchfiles")
        settings.update(reload=True, reload_dirs=watched_folders(options.targets))
    import uvicorn
    from uvicorn.supervisors import basereload, multiprocess

    # Uvicorn would kill a worker that misses a ping, as one does whose tool holds the GIL.
    multiprocess.Process.is_alive = _is_running  # type: ignore[method-assign]
    for supervisor in (basereload, multiprocess):
        vars(supervisor).update(get_subprocess=_worker_process)
    os.environ[_WORDS] = json.dumps([*options.words_typed, f"--port={options.port}"])
    if server._service.auth:  # here too, so that unfit auth ends the command with an error
        asyncio.run(server._service.auth._start())
    announce(f"serving {endpoint(options.host, options.port)}")
    # Uvicorn's supervisor returns alike after a signal and after a worker that cannot start.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    uvicorn.run("loaded:by_each_worker", workers=options.workers, **settings)
    return 0 if select.select([signals], [], [], 0)[0] else 3


def _is_running(self: Any, timeout: float = 0) -> bool:
    return bool(self.process.is_alive())


def _free_port(host: str) -> int:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind(("::1" if ":" in host else "127.0.0.1", 0))  # exposure is not yet checked
        return int(probe.getsockname()[1])


def _worker_process(config: Any, target: Any, sockets: Any) -> Any:
    """Make the process of a worker, in which functions and not the loop get the main thread."""
    from uvicorn._subprocess import get_subprocess

    return get_subprocess(config, partial(_work, target.__self__, target.__name__), sockets)


def _work(owner: object, method: str, sockets: Any) -> None:
    """Do what uvicorn does in a worker, but serve as `run` does."""
    import uvicorn

    def run(stand_in: Any, sockets: Any = None) -> None:
        uvicorn.Server.run = plain_run  # type: ignore[method-assign]
        options = parse(["run", *json.loads(os.environ[_WORDS])])[1]
        server, config = _server(options), stand_in.config
        config.app = _app(server, options)
        # The supervisor asks its own server object whether the worker has started.
        run_uvicorn(server._service, config, lambda _: setattr(stand_in, "started", True), sockets)

    plain_run = uvicorn.Server.run
    uvicorn.Server.run = run  # type: ignore[method-assign, assignment]
    getattr(owner, method)(sockets=sockets)


def _app(server: Server, options: Namespace) -> Any:
    guard = Access(options.allow_origin, options.allow_host, options.allow_unauthenticated)
    return App(server._service, guard, sticky=options.workers == 1)


def _server(options: Namespace) -> Server:
    if options.resource is None and options.issuer and is_loopback(options.host):
        options.resource = endpoint(options.host, options.port)
    auth = auth_from(options)
    server = load_server(options.targets, options)
    server._service.auth = auth or server._service.auth
    return server
