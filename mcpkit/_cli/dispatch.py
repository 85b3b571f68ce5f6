"""Running a command line: finding its targets, and then the module that carries it out."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._cli.output import Output
from mcpkit._cli.parser import parse
from mcpkit._cli.server import combined
from mcpkit._cli.target import Command
from mcpkit._server import environment
from mcpkit._server.server import Server
from mcpkit._stdio.serving import claim_wire

#: The modules of the commands that are not in `commands/` under their own name.
_ELSEWHERE = {
    "check": "check.findings",
    "against": "check.against",
    **{name: f"shipping.{name}" for name in ("install", "uninstall", "bundle")},
}
#: These commands load no target, or load it in another process.
_NEED_NO_SERVER = ("plugins", "install", "uninstall", "bundle", "reload")
_INSPECTING = ("list", "check", "against")


class TypedCommand(Command):
    """A command that is parsed twice, as the flags for settings are known only after loading."""

    def __init__(self, words: list[str], is_own: bool = False) -> None:
        """Keep the words for parsing. `is_own` means that the target itself has called `main`."""
        super().__init__([])
        self._is_trial, self.exits_afterwards = self.exits_afterwards, True
        end = words.index("--") if "--" in words else len(words)
        self._words, self.arguments, self._is_own = words[:end], words[end + 1 :], is_own
        #: The module that carries the command out, if not the usual one.
        self.module: Any = None

    def begin(self) -> int:
        options = parse(self._words, None)
        self.targets, self.is_program = options.targets, options.program
        if _step_of(options) in _NEED_NO_SERVER and not (self.module or options.wants_help):
            return int(self._run(options, []))
        self._take_streams(options)
        with _blaming_variables(options):
            return int(self.start() or 0)

    def add_words(self, words: list[str]) -> None:
        if not self._is_own:
            self._words = [*self._words, *words]

    def carry_out(self, servers: list[Server]) -> Any:
        for server in servers:
            server._service.prepare()
        classes = [cls for server in servers for cls in server._service.settings_classes()]
        fields = []
        if classes:
            from mcpkit._functions.settings import settings_of

            fields = [field for cls in classes for field in settings_of(cls)]
        options = parse(self._words, fields, servers[0] if self._is_own else None)
        if not self._is_own and options.targets != self.targets:
            raise DefinitionError("write the targets ahead of the flags of their settings")
        if self._is_own and _step_of(options) not in _NEED_NO_SERVER:
            self._take_streams(options)
        options.fields = fields
        return self._run(options, servers)

    def _take_streams(self, options: Namespace) -> None:
        """Claim stdout, and turn task workers off unless serving, before the user's code runs."""
        if _step_of(options) in ("run", "reload") and not options.wants_help:
            claim_wire()
        elif options.command not in ("run", "worker"):
            Output.claim()
            os.environ["MCPKIT_TASKS_WORKERS"] = "0"

    def _run(self, options: Namespace, servers: list[Server]) -> Any:
        step = _step_of(options)
        options.arguments = self.arguments
        options.words_typed = [*self._words[self._words[:1] == ["run"] :]]
        is_restarted = step in ("install", "bundle") or _is_supervised(options)
        if self._is_own and is_restarted and not getattr(options, "url", None):
            options.targets, options.program = [_own_target()], True
            options.words_typed[:0] = [*options.targets, "--program"]
        options.read_again = lambda fields: parse(
            self._words, fields, servers[0] if self._is_own else None
        )
        with _blaming_variables(options):
            if self.module or step not in _NEED_NO_SERVER:
                service = _set_up(options, servers, step)._service
                self.exits_afterwards = self._is_trial or step in _INSPECTING
                self.exits_afterwards |= _is_supervised(options) and not self.module
                service.program_loop = self.loop
            module = self.module or import_module(
                f"mcpkit._cli.{_ELSEWHERE.get(step, f'commands.{step}')}"
            )
            if not self.loop:
                return module.main(options)
            if hasattr(module, "main_async"):
                return module.main_async(options)
            return self.loop.run_in_executor(None, module.main, options)


def _set_up(options: Namespace, servers: list[Server], step: str) -> Server:
    server: Server = combined(servers, options.targets, options)
    options.server, service = server, server._service
    if options.settings:
        from mcpkit._functions.settings import from_flags

        from_flags.update(options.settings)
    service.allows_missing_settings |= step in _INSPECTING
    service.read_settings_ahead()
    return server


def _step_of(options: Namespace) -> str:
    if options.command == "run" and (options.http or options.reload):
        return "http" if options.http else "reload"
    is_against = options.command == "check" and options.against is not None
    return "against" if is_against else str(options.command)


def _is_supervised(options: Namespace) -> bool:
    """Tell whether other processes will serve, while this one only watches them."""
    return options.command == "run" and bool(options.reload or options.workers > 1)


@contextmanager
def _blaming_variables(options: Namespace) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise environment.blame(error, options) from None


def _own_target() -> str:
    """Name the running program as a target: by its console script's function, or its file."""
    from importlib.metadata import entry_points

    script = os.path.basename(sys.argv[0]).removesuffix(".exe")
    for point in entry_points(group="console_scripts", name=script):
        return f"{point.module}:{point.attr}"
    if not (path := getattr(sys.modules["__main__"], "__file__", None)):
        raise DefinitionError("this needs a program that is saved in a file")
    return os.path.abspath(str(path))
