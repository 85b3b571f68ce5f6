"""The command line: `python -m mcpkit`."""

from __future__ import annotations

import os
import sys

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import ERROR, announce, flush_log

COMMANDS = (
    *("run", "list", "call", "read", "prompt", "check"),
    *("install", "uninstall", "bundle", "compat", "plugins", "worker"),
)


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    try:
        if words and words[0] not in COMMANDS and not _has_flags(words):
            from mcpkit._cli.commands.run import (
                run_stdio,  # what a host starts: it waits for no parser
            )

            return run_stdio(words, None)
        if words[:1] == ["compat"]:
            from mcpkit._cli.commands import compat

            return compat.main(words[1:])
        from mcpkit._cli.parser import dispatch

        return dispatch(words)
    except DefinitionError as error:
        announce(str(error), level=ERROR)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `list | head`
        sys.stdout = None
        return 1
    except Exception as error:  # such as a lifespan's
        from mcpkit._server.targets import users_traceback

        announce(f"cannot go on:\n{users_traceback(error)}", level=ERROR)
        return 2
    finally:
        flush_log()


def _has_flags(words: list[str]) -> bool:
    return any(w.startswith("-") for w in words) or any(n.startswith("MCPKIT_") for n in os.environ)
