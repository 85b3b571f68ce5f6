"""`run` and `run_async`: choosing a transport, which is imported only then."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import log
from mcpkit._features.service import Service
from mcpkit._runtime.loops import running_loop
from mcpkit._schema.problems import nearest
from mcpkit._server.mistakes import UnknownKeyword

_RESTRICTING_VARIABLES = [
    f"MCPKIT_{flag}" for flag in ("READ_ONLY", "ONLY", "EXCLUDE", "ISSUER", "VERIFY", "TOKEN_ENV")
]

#: True while the command line imports a target, whose own `run()` must then do nothing.
loading_target = False


class RunOptions(TypedDict, total=False):
    """The keywords of `run`. All are for HTTP."""

    host: str
    """The address to listen on. The default is 127.0.0.1."""
    port: int
    """The default is 8000. With 0, the system chooses."""
    allowed_origins: Iterable[str]
    """The origins of web pages that may call."""
    allowed_hosts: Iterable[str]
    """Further values of the header `Host` to accept, as behind a proxy."""
    allow_unauthenticated: bool
    """Listen beyond loopback even though there is no `auth`."""


def run(service: Service, asgi: Callable[..., Any], transport: str, options: RunOptions) -> None:
    if loading_target:
        return
    _check(transport, options)
    advice = "there, use `await server.run_async(...)`"
    if transport == "stdio":
        from mcpkit._stdio.serving import serve_stdio

        if running_loop():
            log(f"run() blocks the event loop that it was called on; {advice}")
        serve_stdio(service)
    elif running_loop():
        raise DefinitionError(f"run() cannot serve HTTP inside a running event loop; {advice}")
    else:
        from mcpkit._http.serving import serve_http

        serve_http(service, *_http_arguments(service, asgi, options))


async def run_async(
    service: Service, asgi: Callable[..., Any], transport: str, options: RunOptions
) -> None:
    if loading_target:
        return log(
            "the command line serves a file by itself, and not from inside run_async(); if tools "
            "need what was opened ahead of that call, start the file with `python FILE`"
        )
    _check(transport, options)
    from mcpkit._runtime.signals import serve_until_signal

    if transport == "stdio":
        from mcpkit._stdio.serving import serve_stdio_async

        await serve_until_signal(serve_stdio_async(service), has_deadline=True)
    else:
        from mcpkit._http.serving import serve_http_async

        await serve_until_signal(
            serve_http_async(*_http_arguments(service, asgi, options)), has_deadline=False
        )


def _check(transport: str, options: RunOptions) -> None:
    for name in sorted(options.keys() - RunOptions.__optional_keys__):
        raise UnknownKeyword(
            f"run has no keyword {name!r}{nearest(name, RunOptions.__optional_keys__)}"
        )
    if transport not in ("stdio", "http"):
        raise DefinitionError(f'the transport is "stdio" or "http", not {transport!r}')
    if transport == "stdio":
        from mcpkit._stdio.streams import claim_wire

        claim_wire()  # before any warning, which a handler might write to stdout
        if _address(options) != _address({}):
            log('serving on stdio; for host and port to apply, call run("http", ...)')
    _warn_of_second_import()
    for name in filter(os.environ.get, _RESTRICTING_VARIABLES):
        log(f"{name} has no effect on run(); start the server with `python -m mcpkit FILE`")


def _warn_of_second_import() -> None:
    """A script that its own modules import runs again, and makes a server that nobody serves."""
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None) or ""
    stem = os.path.splitext(os.path.basename(path))[0]
    for name, module in sys.modules.copy().items():
        if name.rpartition(".")[2] == stem and module is not main:
            other = getattr(module, "__file__", None)
            if other and os.path.realpath(other) == os.path.realpath(path):
                log(
                    f"{path} was imported twice, as __main__ and as {name}, so what other modules "
                    f"add to its server is not served; start it with `python -m mcpkit {path}`"
                )


def _http_arguments(
    service: Service, asgi: Callable[..., Any], options: RunOptions
) -> tuple[Any, str, int, bool]:
    origins, hosts = options.get("allowed_origins", ()), options.get("allowed_hosts", ())
    may_be_exposed = options.get("allow_unauthenticated", False) or service.auth is not None
    return asgi(allowed_origins=origins, allowed_hosts=hosts), *_address(options), may_be_exposed


def _address(options: RunOptions) -> tuple[str, int]:
    return options.get("host", "127.0.0.1"), options.get("port", 8000)
