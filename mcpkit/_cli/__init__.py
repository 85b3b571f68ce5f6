"""The command line: `python -m mcpkit`, and a program's own `main()`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import ERROR, announce, flush_log

if TYPE_CHECKING:
    from mcpkit._server.server import Server

COMMANDS = (
    *("run", "list", "call", "read", "prompt", "check"),
    *("install", "uninstall", "bundle", "compat", "plugins", "worker"),
)
#: The variable that marks a trial start. It names the file to which the server writes its needs.
TRIAL = "_MCPKIT_TRIAL"


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    targets = words[1:] if words[:1] == ["run"] else words
    try:
        if targets and targets[0] not in COMMANDS and not _has_flags(words):
            # Hosts start a server this way, so skip the parser and the time that it takes.
            from mcpkit._cli.target import Command
            from mcpkit._stdio.serving import claim_wire

            claim_wire()  # before the user's code can print
            return Command(targets).start() or 0
        if words[:1] == ["compat"]:
            from mcpkit._cli.commands import compat

            return compat.main(words[1:])
        from mcpkit._cli.dispatch import TypedCommand

        return TypedCommand(words).begin()
    except (Exception, KeyboardInterrupt) as error:
        return report(error)
    finally:
        flush_log()


def main_of(server: Server) -> None:
    """Run the command line for a program that has loaded its server and called `main`."""
    from mcpkit._cli.target import Command, Takeover
    from mcpkit._server.modules import server_for

    def go_on(server: Server) -> object:
        return command.carry_out([server_for(server._namespace, server)])

    command = Command([])
    if sys.argv[1:] or _has_flags([]):
        from mcpkit._cli.dispatch import TypedCommand

        command = TypedCommand(sys.argv[1:], is_own=True)
    (takeover := Takeover(command, go_on)).run(server)
    if takeover.status == 1:  # a request has failed, or a host's file was left alone
        raise SystemExit(1)
    if takeover.status:  # after a signal, the program may still have something to save
        from mcpkit._runtime.exits import exit_at_end

        exit_at_end(takeover.status)


def report(error: BaseException) -> int:
    """Print why a command has ended, and return its exit status."""
    if isinstance(error, SystemExit):
        if not isinstance(error.code, (int, type(None))):
            announce(str(error.code), level=ERROR)
        return error.code if isinstance(error.code, int) else int(error.code is not None)
    if isinstance(error, KeyboardInterrupt):
        return 130
    if isinstance(error, BrokenPipeError):  # as in `list | head`
        sys.stdout = None
        return 1
    if isinstance(error, DefinitionError):
        announce(str(error), level=ERROR)
    else:  # such as an error in a lifespan
        from mcpkit._server.targets import users_traceback

        announce(f"cannot go on:\n{users_traceback(error)}", level=ERROR)
    return 2


def _has_flags(words: list[str]) -> bool:
    return any(w.startswith("-") for w in words) or any(n.startswith("MCPKIT") for n in os.environ)
