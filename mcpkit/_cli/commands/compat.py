"""`compat`: runs a program that was written for the official SDK or FastMCP."""

from __future__ import annotations

import os
import runpy
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec

from mcpkit._base.errors import DefinitionError, require_extra

_USAGE = """usage: mcpkit compat TARGET [ARGS...]

Run a server that was written for the official SDK or FastMCP, with mcpkit in their place.
TARGET is an installed command, a module or a file. ARGS are its own."""


def main(words: list[str]) -> int:
    """Run the target. This command has no flags, as all words after the target belong to that."""
    if not words or words[0].startswith("-"):
        print(_USAGE)
        return 0 if words[:1] in (["-h"], ["--help"]) else 2
    require_extra("compat", "pydantic", "pydantic starlette uvicorn")
    from mcpkit.plugins.compat._modules import stand_in

    stand_in()
    target, sys.argv = words[0], words
    if sys.path[0] in ("", os.getcwd()):  # only `python -m` has the working folder there
        del sys.path[0]
    if os.path.isfile(path := os.path.expanduser(target)):
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        runpy.run_path(path, run_name="__main__")
        return 0
    for command in entry_points(group="console_scripts", name=target):
        raise SystemExit(command.load()())
    sys.path.insert(0, os.getcwd())
    if not target.replace(".", "_").isidentifier() or not find_spec(target.partition(".")[0]):
        raise DefinitionError(
            f"no file, module or command is called {target!r} for {sys.executable}; "
            "install the server and mcpkit in one environment"
        )
    runpy.run_module(target, run_name="__main__", alter_sys=True)
    return 0
