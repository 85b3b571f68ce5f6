"""What lies behind `run`, `run_async`, `main` and `asgi`. A transport is imported when chosen."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

from mcpkit._base.errors import DefinitionError, refuse_text_as_switch
from mcpkit._base.log import ERROR, announce, log
from mcpkit._features.marks import marks_of
from mcpkit._features.service import Service
from mcpkit._runtime.loops import running_loop
from mcpkit._schema.problems import nearest
from mcpkit._server.mistakes import UnknownKeyword

if TYPE_CHECKING:
    from argparse import Namespace

    from mcpkit._server.server import Server


class Takeover(Protocol):
    """A CLI command that runs a user's program, and takes over when the program starts to serve."""

    def run(self, server: Server, words: list[str] | None = None) -> None: ...
    async def run_async(self, server: Server) -> None: ...


takeover: Takeover | None = None

#: The `MCPKIT_` variables that stand for no flag.
_NOT_FLAGS = ("MCPKIT_SECRET", "MCPKIT_TASKS_")


class RunOptions(TypedDict, total=False):
    """The keywords of `run`. All are for HTTP."""

    host: str
    """The address to listen on. The default is 127.0.0.1."""
    port: int
    """The port to listen on. The default is 8000. With 0, the system chooses."""
    allowed_origins: Iterable[str]
    """The origins of web pages that may call."""
    allowed_hosts: Iterable[str]
    """Further values of the header `Host` to accept, as behind a proxy."""
    allow_unauthenticated: bool
    """Serve callers beyond this machine even though there is no `auth`."""


def run(service: Service, transport: str | None, options: RunOptions) -> None:
    if is_loading_target():
        return None
    if takeover:
        return takeover.run(service.catalogue.server)
    is_http, options = _set_up(service, transport, options)
    advice = "there, use `await server.run_async(...)`"
    if not is_http:
        from mcpkit._stdio.serving import serve_stdio

        if running_loop():
            log(f"run() blocks the event loop that it was called on; {advice}")
        serve_stdio(service)
    elif running_loop():
        raise DefinitionError(f"run() cannot serve HTTP inside a running event loop; {advice}")
    else:
        from mcpkit._http.serving import serve_http

        serve_http(service, *_http_arguments(service, options))


async def run_async(service: Service, transport: str | None, options: RunOptions) -> None:
    if is_loading_target():
        return None
    if takeover:
        return await takeover.run_async(service.catalogue.server)
    is_http, options = _set_up(service, transport, options)
    if not is_http:
        return await serve_stdio_on_loop(service)
    from mcpkit._http.serving import serve_http_async
    from mcpkit._runtime.signals import serve_until_signal

    serving = serve_http_async(*_http_arguments(service, options))
    await serve_until_signal(serving, has_deadline=False)


async def serve_stdio_on_loop(service: Service) -> None:
    from mcpkit._runtime.signals import serve_until_signal
    from mcpkit._stdio.serving import serve_stdio_async

    await serve_until_signal(serve_stdio_async(service), has_deadline=True)


def main(server: Server) -> None:
    if is_loading_target():
        return
    if takeover:
        takeover.run(server, sys.argv[1:])
    else:
        from mcpkit._cli import main_of

        _check_second_import(server._service)
        main_of(server)


def asgi(service: Service, options: RunOptions, sticky: bool) -> Any:
    if _has_variables() and not (takeover or is_loading_target()):
        from mcpkit._server.operating import apply_variables

        options = _with_flags(options, apply_variables(service, is_http=True))
    return _app(service, options, sticky)


def is_loading_target() -> bool:
    """Tell whether the command line is importing a file, whose own `run()` must then do nothing."""
    return bool(getattr(sys.modules.get("mcpkit._server.targets"), "is_loading", False))


def _has_variables() -> bool:
    return any(name.startswith("MCPKIT") and not name.startswith(_NOT_FLAGS) for name in os.environ)


def _set_up(
    service: Service, transport: str | None, options: RunOptions
) -> tuple[bool, RunOptions]:
    """Apply the variables, and tell whether to serve HTTP. Arguments in code win over variables."""
    for name in sorted(options.keys() - RunOptions.__optional_keys__):
        hint = nearest(name, RunOptions.__optional_keys__)
        raise UnknownKeyword(f"run has no keyword {name!r}{hint}")
    refuse_text_as_switch(allow_unauthenticated=options.get("allow_unauthenticated"))
    if transport not in ("stdio", "http", None):
        raise DefinitionError(f'the transport is "stdio" or "http", not {transport!r}')
    is_http = None if transport is None else transport == "http"
    if _has_variables():
        from mcpkit._server.environment import options_from_variables
        from mcpkit._server.operating import apply_variables

        flags = options_from_variables(is_http)
        if flags.reload or flags.workers != 1:
            name = "MCPKIT_RELOAD" if flags.reload else "MCPKIT_WORKERS"
            raise DefinitionError(f"{name} needs the command line: python -m mcpkit FILE")
        is_http = bool(flags.http)
        if not is_http:
            _claim_streams()
        options = _with_flags(options, apply_variables(service, is_http))
    if not is_http:
        _claim_streams()
        if _address(options) != _address({}):
            log('serving on stdio; for host and port to apply, call run("http", ...)')
    _check_second_import(service)
    _point_out_marks(service)
    service.prepare()
    try:
        service.read_settings_ahead()
    except DefinitionError as error:  # the operator's mistake, which a traceback would only bury
        announce(str(error), level=ERROR)
        raise SystemExit(2) from None
    return bool(is_http), options


def _claim_streams() -> None:
    """Take stdout before any warning or plugin, which might write to it."""
    from mcpkit._stdio.serving import claim_wire

    claim_wire()


def _with_flags(options: RunOptions, flags: Namespace) -> RunOptions:
    return {
        "host": options.get("host", flags.host),
        "port": options.get("port", flags.port),
        "allowed_origins": options.get("allowed_origins") or flags.allow_origin,
        "allowed_hosts": options.get("allowed_hosts") or flags.allow_host,
        "allow_unauthenticated": options.get("allow_unauthenticated", flags.allow_unauthenticated),
    }


def _point_out_marks(service: Service) -> None:
    """Name the functions beside a server that only `main` or the command line would serve."""
    namespace = service.catalogue.server._namespace
    marks = [mark for value in list(namespace.values()) for mark in marks_of(value)]
    added = {each.signature.core for each in service.catalogue.all()} if marks else ()
    for mark in marks:
        if mark.signature.scope.module is namespace and mark.signature.core not in added:
            log(f"{mark.name} is marked, but not added; to serve it, write @server.{mark.kind}")


def _check_second_import(service: Service) -> None:
    """Refuse a script that its own modules import again, if they add to the second server."""
    main = sys.modules["__main__"]
    path = getattr(main, "__file__", None) or ""
    stem = os.path.splitext(os.path.basename(path))[0]
    own = [name for name, value in vars(main).items() if value is service.catalogue.server]
    for name, module in sys.modules.copy().items() if own else ():
        if name.rpartition(".")[2] == stem and module is not main:
            twin = getattr(getattr(module, own[0], None), "_service", service)
            if any(
                theirs > ours for theirs, ours in zip(_parts(twin), _parts(service), strict=True)
            ):
                raise DefinitionError(
                    f"{path} was imported twice, as __main__ and as {name}, so what other modules "
                    f"add to its server would be lost; start it with `python -m mcpkit {path}`"
                )


def _parts(service: Service) -> list[int]:
    catalogue = service.catalogue
    parts = (catalogue.all(), catalogue.filters, service.middleware.layers, service.lifespans)
    return [len(each) for each in parts]


def _app(service: Service, options: RunOptions, sticky: bool) -> Any:
    from mcpkit._http.app import App
    from mcpkit._http.origins import Access

    origins, hosts = options.get("allowed_origins", ()), options.get("allowed_hosts", ())
    return App(service, Access(origins, hosts, options.get("allow_unauthenticated", False)), sticky)


def _http_arguments(service: Service, options: RunOptions) -> tuple[Any, str, int, bool]:
    may_be_exposed = options.get("allow_unauthenticated", False) or service.auth is not None
    return _app(service, options, sticky=True), *_address(options), may_be_exposed


def _address(options: RunOptions) -> tuple[str, int]:
    return options.get("host", "127.0.0.1"), options.get("port", 8000)
