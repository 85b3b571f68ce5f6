"""`run --http`: serves over HTTP, in this process or in workers that uvicorn supervises."""

from __future__ import annotations

import asyncio
import json
import os
import select
import signal
import socket
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType
from typing import Any

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.log import announce
from mcpkit._cli import report
from mcpkit._cli.dispatch import TypedCommand
from mcpkit._cli.server import watched_folders
from mcpkit._http.app import App
from mcpkit._http.origins import Access, is_loopback
from mcpkit._http.serving import (
    endpoint,
    run_uvicorn,
    run_uvicorn_async,
    serve_http,
    serve_http_async,
    uvicorn_settings,
)
from mcpkit._protocol.signing import share_secret
from mcpkit._runtime.signals import serve_until_signal
from mcpkit._server.operating import auth_from
from mcpkit._server.server import Server

_WORDS = "_MCPKIT_RUN_WORDS"


def main(options: Namespace) -> int:
    server, may_be_exposed = _prepare(options)
    if options.workers > 1 or options.reload:
        return _supervise(server, options, may_be_exposed)
    serve_http(server._service, _app(server, options), options.host, options.port, may_be_exposed)
    return 0


async def main_async(options: Namespace) -> int:
    server, may_be_exposed = _prepare(options)
    # Supervising blocks the event loop, so the program's own code makes no more progress.
    if options.workers > 1 or options.reload:
        return _supervise(server, options, may_be_exposed)
    serving = serve_http_async(_app(server, options), options.host, options.port, may_be_exposed)
    await serve_until_signal(serving, has_deadline=False)
    return 0


def _prepare(options: Namespace) -> tuple[Server, bool]:
    """Check the flags. Return the server with its auth, and whether it may listen publicly."""
    if options.workers < 1 or (options.workers > 1 and options.reload):
        raise DefinitionError("--workers is at least 1, and with --reload exactly 1")
    if not 0 <= options.port <= 65535:
        raise DefinitionError("--port is from 0 to 65535")
    if options.port == 0 and (options.workers > 1 or options.reload or options.issuer):
        options.port = _free_port(options.host)  # workers and auth need the port in advance
    if options.resource is None and options.issuer and is_loopback(options.host):
        options.resource = endpoint(options.host, options.port)
    service = options.server._service
    service.auth = auth_from(options) or service.auth
    return options.server, options.allow_unauthenticated or service.auth is not None


def _supervise(server: Server, options: Namespace, may_be_exposed: bool) -> int:
    share_secret()
    settings = uvicorn_settings(options.host, options.port, may_be_exposed)
    if options.reload:
        require_extra("reload", "watchfiles")
        settings.update(reload=True, reload_dirs=watched_folders(options.targets))
    import uvicorn
    from uvicorn.supervisors import basereload, multiprocess

    # Uvicorn would kill a worker that misses a ping, which happens when a tool holds the GIL.
    multiprocess.Process.is_alive = _is_running  # type: ignore[method-assign]
    for supervisor in (basereload, multiprocess):
        vars(supervisor).update(get_subprocess=_worker_process)
    os.environ["MCPKIT_PROCESSES"] = str(options.workers)  # for a plugin that keeps state
    os.environ[_WORDS] = json.dumps(
        [*options.words_typed, f"--port={options.port}", "--", *options.arguments]
    )
    sys.modules["__main__"] = ModuleType(
        "__main__"
    )  # otherwise each worker would first import the program
    # Start auth in the supervisor too, so that bad auth settings end the command with an error.
    if server._service.auth:
        with ThreadPoolExecutor(1) as apart:  # this thread may be running a program's event loop
            apart.submit(asyncio.run, server._service.auth._start()).result()
    announce(f"serving {endpoint(options.host, options.port)}")
    # Uvicorn returns the same way after a signal and after a failed start, so watch for signals.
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
    """Make a worker's process, whose main thread runs the user's functions and not the loop."""
    from uvicorn._subprocess import get_subprocess

    return get_subprocess(config, partial(_work, target.__self__, target.__name__), sockets)


def _work(owner: object, method: str, sockets: Any) -> None:
    """Run uvicorn's worker code, but replace its server with mcpkit's own way of serving."""
    import uvicorn

    def run(stand_in: Any, sockets: Any = None) -> None:
        uvicorn.Server.run = plain_run  # type: ignore[method-assign]
        command = TypedCommand(["run", *json.loads(os.environ[_WORDS])])
        command.module = _Worker(stand_in, sockets)
        try:
            status = command.begin()
        except DefinitionError as error:
            status = report(error)
        # Uvicorn restarts a worker that exits with any status but 3.
        raise SystemExit(3 if status == 2 else status)

    plain_run = uvicorn.Server.run
    uvicorn.Server.run = run  # type: ignore[method-assign, assignment]
    getattr(owner, method)(sockets=sockets)


def _app(server: Server, options: Namespace) -> Any:
    guard = Access(options.allow_origin, options.allow_host, options.allow_unauthenticated)
    return App(server._service, guard, sticky=options.workers == 1)


class _Worker:
    """The `run --http` command inside a worker, which serves on the supervisor's sockets.

    `stand_in` is uvicorn's own server object, which uvicorn asks whether the worker has started.
    """

    def __init__(self, stand_in: Any, sockets: Any) -> None:
        self._stand_in, self._sockets = stand_in, sockets

    def _arguments(self, options: Namespace) -> tuple[Any, Any, Any]:
        self._stand_in.config.app = _app(_prepare(options)[0], options)
        return (
            self._stand_in.config,
            lambda _: setattr(self._stand_in, "started", True),
            self._sockets,
        )

    def main(self, options: Namespace) -> None:
        run_uvicorn(options.server._service, *self._arguments(options))

    async def main_async(self, options: Namespace) -> None:
        await serve_until_signal(run_uvicorn_async(*self._arguments(options)), has_deadline=False)
