"""Running uvicorn: its settings, its log, and stopping it on a signal or a cancellation."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from threading import get_ident
from typing import Any

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.log import announce, log_record, print_at_once
from mcpkit._features.service import Service
from mcpkit._http.app import App
from mcpkit._http.asgi import MAX_HEAD_BYTES
from mcpkit._http.lifecycle import Runner, runner
from mcpkit._http.origins import is_loopback
from mcpkit._protocol.runtime import ServerRuntime
from mcpkit._runtime.executor import SECONDS_TO_FINISH, Turns
from mcpkit._runtime.exits import exit_soon
from mcpkit._runtime.pending import Pending
from mcpkit._runtime.signals import MainThread, despite_cancellation
from mcpkit._runtime.threads import spawn

#: Longer than a load balancer's usual 60 s, so that it never reuses a connection as we close it.
_SECONDS_TO_KEEP_ALIVE = 75


def uvicorn_settings(host: str, port: int, may_be_exposed: bool) -> dict[str, Any]:
    require_extra("http", "uvicorn")
    if not may_be_exposed and not is_loopback(host):
        raise DefinitionError(
            f"anyone who can reach {host or 'this machine'} could call these tools; set up auth, "
            "or pass allow_unauthenticated=True (--allow-unauthenticated)"
        )
    from mcpkit._http.connections import WatchedProtocol

    return {
        # Uvicorn's own set-up would close the application's handlers, and needs a console.
        "log_config": None,
        "host": host,
        "port": port,
        "interface": "asgi3",
        "lifespan": "on",
        "http": WatchedProtocol,
        "ws": "none",
        "access_log": False,
        "log_level": "warning",
        # Longer than mcpkit's own deadline, at which each running call gets a reply.
        "timeout_graceful_shutdown": int(SECONDS_TO_FINISH) + 2,
        "timeout_keep_alive": _SECONDS_TO_KEEP_ALIVE,
        "h11_max_incomplete_event_size": 16 * MAX_HEAD_BYTES,  # so that our own limit comes first
    }


class _ToOurLog(logging.Handler):
    """Sends uvicorn's records to mcpkit's log, so that an unread stderr cannot block the loop."""

    def emit(self, record: logging.LogRecord) -> None:
        log_record(logging.getLogger("uvicorn"), record)


def _prepare_output() -> None:
    logger = logging.getLogger("uvicorn.error")
    if logger.propagate and not logger.handlers:  # else the application has set it up
        logger.handlers, logger.propagate = [_ToOurLog()], False
    print_at_once()


def endpoint(host: str, port: int) -> str:
    return f"http://[{host}]:{port}/mcp" if ":" in host else f"http://{host}:{port}/mcp"


def serve_http(service: Service, app: Any, host: str, port: int, may_be_exposed: bool) -> None:
    settings = uvicorn_settings(host, port, may_be_exposed)
    from uvicorn import Config

    run_uvicorn(
        service, Config(app, **settings), lambda p: announce(f"serving {endpoint(host, p)}")
    )


def run_uvicorn(
    service: Service, config: Any, on_started: Callable[[int], object], sockets: Any = None
) -> None:
    """Serve until a signal comes. If sync functions need this thread, uvicorn gets another."""
    from mcpkit._http.draining import DrainingServer

    _prepare_output()
    service.prepare()
    server, stopping, ended = DrainingServer(config), Pending(), Pending()
    server.on_started = on_started
    turns = Turns(get_ident()) if service.needs_turns else None

    def runtimes() -> list[ServerRuntime]:
        return [r for r in service.runtimes if not turns or r.executor.turns is turns]

    def on_signal(_status: int) -> None:
        server.should_exit = True
        stopping.settle()
        for runtime in () if server.started else runtimes():  # a lifespan may never end
            runtime.interrupt()

    def on_impatience() -> None:
        exit_soon(main_thread.status)
        for runtime in runtimes():
            runtime.interrupt()

    def serve() -> None:
        runner.set(Runner(stopping, turns))
        try:
            server.run(sockets)
        except BaseException as error:  # uvicorn's way to fail is `SystemExit`
            ended.fail(error)
        ended.settle()
        if turns and turns.holders:  # a function still has the main thread
            exit_soon(main_thread.status)

    with MainThread(on_signal, on_impatience) as main_thread:
        if turns:
            spawn(partial(copy_context().run, serve), "loop")
            turns.take_until(ended)
        else:
            copy_context().run(serve)
        ended.result()
    if not server.started:
        raise SystemExit(1)


async def serve_http_async(app: Any, host: str, port: int, may_be_exposed: bool) -> None:
    """Serve on the running loop until cancelled, and then shut down as after a signal."""
    settings = uvicorn_settings(host, port, may_be_exposed)
    from uvicorn import Config

    config = Config(app, **settings)
    await run_uvicorn_async(config, lambda bound: announce(f"serving {endpoint(host, bound)}"))


async def run_uvicorn_async(
    config: Any, on_started: Callable[[int], object], sockets: Any = None
) -> None:
    from mcpkit._http.draining import DrainingServer

    stopping, server, app = Pending(), DrainingServer(config), config.app
    _prepare_output()
    server.on_started = on_started

    async def serve() -> None:
        try:
            await server.serve(sockets)
        except SystemExit as stop:  # uvicorn's way to fail, which would end the caller's loop
            raise stop.__context__ or RuntimeError("the server failed to start") from None

    async def shut_down() -> None:
        while not (server.started or serving.done()):  # uvicorn cleans up only after a full start
            await asyncio.sleep(0.01)
        if not serving.done():
            server.should_exit = True
            stopping.settle()
            await serving

    token = runner.set(Runner(stopping))
    try:
        # Start here, so that a lifespan's failure or cancellation reaches the caller as usual.
        if isinstance(app, App):
            await app.lifecycle.start()
        serving = asyncio.create_task(serve())
    finally:
        runner.reset(token)
    try:
        await asyncio.shield(serving)
    finally:
        await despite_cancellation(shut_down())
