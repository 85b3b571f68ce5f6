"""Loading TARGET words as servers.

A target that serves itself is run as a program, and the command takes over its call to serve.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import DefinitionError
from mcpkit._cli import COMMANDS, TRIAL, report
from mcpkit._cli.server import combined
from mcpkit._runtime.exits import exit_now
from mcpkit._schema.problems import nearest
from mcpkit._server import running
from mcpkit._server.modules import as_server, server_for
from mcpkit._server.server import Server
from mcpkit._stdio.serving import serve_stdio

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_AFTER_A_SIGNAL = (130, 143)
_MAY_SERVE = rb"\b(run|run_async|main|__main__)\b"


class Command:
    """What to do with the targets once they are loaded. This base class serves them on stdio."""

    def __init__(self, targets: list[str]) -> None:
        self.targets = targets
        #: The words after `--`.
        self.arguments: list[str] = []
        #: Whether the first target is run as a program, whatever its source shows.
        self.is_program = False
        #: Whether the process ends with the command, so that a program saves nothing afterwards.
        self.exits_afterwards = TRIAL in os.environ
        #: The exception that ended the command, if that happened within a program.
        self.failure: BaseException | None = None
        #: The event loop of a program that has called `run_async`.
        self.loop: AbstractEventLoop | None = None

    def carry_out(self, servers: list[Server]) -> Any:
        """Serve, and return the exit status, or an awaitable of the status if `loop` is set."""
        service = combined(servers, self.targets, None)._service
        return running.serve_stdio_on_loop(service) if self.loop else serve_stdio(service)

    def add_words(self, words: list[str]) -> None:
        """Take the arguments that a program has handed to `main`."""

    def start(self, loaded: tuple[Server, ...] = ()) -> Any:
        """Load the remaining targets, then call `carry_out` and return its result."""
        if len(loaded) == len(self.targets):
            return self.carry_out(list(loaded))
        from mcpkit._server import importing, targets

        importing.distrust_old_bytecode()
        target, is_program = self.targets[len(loaded)], self.is_program and not loaded
        place, attribute = targets.split_target(target)
        sys.argv = [place, *self.arguments]
        try:
            if attribute and (is_program or "." in attribute):  # a console script's function
                module, program = None, targets.load_target(target)
            elif found := _program_at(place, is_program):
                module, program = found
            else:
                server = as_server(targets.load_target(target))
                return self.start((*loaded, server))
        except targets.NoSuchModule as error:
            raise DefinitionError(_no_such_module(error.name)) from None

        def go_on(server: Server) -> Any:
            if module and attribute:
                home = module if targets.is_path(place) else sys.modules.get(place, module)
                server = as_server(targets.attribute_of(home, attribute, place))
            else:
                server = server_for(vars(module) if module else server._namespace, server)
            return self.start((*loaded, server))

        return Takeover(self, go_on).run_program(program, place)


class Takeover:
    """Stands in for a program's call to `run`, `run_async` or `main`."""

    def __init__(self, command: Command, go_on: Callable[[Server], Any]) -> None:
        self._command, self._go_on = command, go_on
        #: The command's exit status, once the program has reached its call.
        self.status: int | None = None

    def run_program(self, program: Callable[[], object], name: str) -> int:
        from mcpkit._server.targets import users_traceback

        running.takeover, ending = self, "ended"
        try:
            program()
        except SystemExit as stop:
            if self.status is not None:
                return self.status or report(stop)
            ending = f"exited with {stop.code!r}"
        except Exception as error:
            if self.status is not None or isinstance(error, DefinitionError):
                raise
            raise DefinitionError(f"cannot run {name}:\n{users_traceback(error)}") from None
        finally:
            running.takeover = None
        if self.status is None:
            raise DefinitionError(
                f"the main block of {name} {ending} before it called run() or main(); "
                "if it needs arguments, write them after --"
            )
        return self.status

    def run(self, server: Server, words: list[str] | None = None) -> None:
        with self._in_place_of_call():
            self._command.add_words(words or [])
            self.status = self._go_on(server) or 0

    async def run_async(self, server: Server) -> None:
        import asyncio

        self._command.loop = asyncio.get_running_loop()
        with self._in_place_of_call():
            self.status = await self._go_on(server) or 0

    @contextmanager
    def _in_place_of_call(self) -> Iterator[None]:
        """Run the command in place of the program's call, and record its exit status.

        The program continues afterwards, and so can save its state, only if its server was served.
        """
        if self.status is not None:
            raise SystemExit(self.status)
        self.status, has_failed = 0, False
        try:
            yield
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            self.status, self._command.failure = report(error), error
            has_failed = self.status not in _AFTER_A_SIGNAL
        if self._command.exits_afterwards:
            exit_now(self.status, runs_handlers=False)
        if has_failed:
            raise SystemExit(self.status)


def _program_at(place: str, is_program: bool) -> tuple[ModuleType, Callable[[], object]] | None:
    """Return a target's module and a function that runs it, if the target serves itself."""
    from mcpkit._server import importing, targets

    for path, name in targets.files_of(place):
        with open(path, "rb") as file:
            text = file.read()
        if not (is_program or path.endswith("__main__.py") or re.search(_MAY_SERVE, text)):
            continue
        from mcpkit._cli.serves_itself import Source, is_main_block

        with targets.loading(place):
            source = Source(path, text)
            if not (is_program or source.serves_itself()):
                continue
            module, has_run = importing.main_module(path, name)
        if has_run:  # its package already imported the module, so run only the main block
            source.tree.body = list(filter(is_main_block, source.tree.body))
            if not source.tree.body:
                return None
        return module, partial(_run_as_main, module, source.tree, path)
    return None


def _run_as_main(module: ModuleType, tree: Any, path: str) -> None:
    module.__name__, sys.modules["__main__"], sys.argv[0] = "__main__", module, path
    exec(compile(tree, path, "exec", dont_inherit=True), vars(module))


def _no_such_module(name: str) -> str:
    if name in COMMANDS:
        return f"the command goes first: mcpkit {name} TARGET"
    hint = nearest(name, COMMANDS) or f"; the commands: {', '.join(COMMANDS)}"
    return f"no file, module or command is called {name!r}{hint}"
