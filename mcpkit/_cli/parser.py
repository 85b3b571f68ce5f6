"""The commands and their flags. Each command's module is imported only when it runs."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from importlib import import_module

from mcpkit import __version__
from mcpkit._base.errors import DefinitionError
from mcpkit._cli import COMMANDS
from mcpkit._schema.problems import nearest
from mcpkit._server import environment
from mcpkit._server.flags import MANY, add_flags, http_flags

_TARGET_HELP = "a file or a module, either with :attribute if need be"
_REQUESTS = {"call": "TOOL [name=value ...]", "read": "URI", "prompt": "PROMPT [name=value ...]"}
#: The modules of the commands that are not in `commands/` under their own name.
_ELSEWHERE = {
    "check": "check.findings",
    "against": "check.against",
    **{name: f"shipping.{name}" for name in ("install", "uninstall", "bundle")},
}


def _command(name: str) -> ArgumentParser:
    parser = ArgumentParser(prog=f"mcpkit {name}", description=_SUMMARIES[name], allow_abbrev=False)
    add = parser.add_argument
    if name in ("install", "uninstall"):
        from mcpkit._cli.shipping.hosts import HOSTS

        add("host", choices=HOSTS, type=lambda host: "gemini-cli" if host == "gemini" else host)
        add("--config", metavar="PATH", help="the file to change, if not the host's usual one")
    if name in _REQUESTS:
        parser.usage = f"%(prog)s [options] TARGET {_REQUESTS[name]}"
        text = f"{_TARGET_HELP} (not needed with --plugin); then {_REQUESTS[name]}"
        add("words", nargs="+", metavar="WORD", help=text)
    elif name == "uninstall":
        add("name", metavar="NAME", help="the entry's name, or the file that it starts")
    elif name != "plugins":
        add("targets", nargs="*", metavar="TARGET", help=_TARGET_HELP)
    if name not in ("plugins", "uninstall"):
        add_flags(parser, name)
    if name == "check":
        add("--against", metavar="FILE", help="compare with what list --json printed earlier")
    if name == "bundle":
        add("--output", "-o", metavar="FILE.mcpb", help="default: the server's name, here")
        add("--env", **MANY, metavar="NAME", help="a variable that the host asks its user for")
    if name == "run":
        parser.epilog = "Each flag can come from the environment, as MCPKIT_PORT for --port."
    if name == "install":
        add("--name", help="the entry's name (default: the server's)")
        add("--env", action="append", default=[], metavar="KEY=VALUE", help="a variable to set")
        add("--env-file", **MANY, metavar="PATH", help="a .env file, whose variables are copied")
        add("--url", help="a remote server's, in place of a target")
        add("--header", **MANY, metavar="'NAME: VALUE'", help="to send to that server")
        add("--no-check", action="store_true", help="write the entry without starting it first")
        add("--print", action="store_true", help="print the entry, and change nothing")
    if name not in ("run", "worker"):
        add("--json", action="store_true", help="print JSON")
    return parser


_SUMMARIES = {
    "run": "Serve over stdio or HTTP. The word `run` may be left out.",
    "list": "Show the tools, resources and prompts.",
    "call": "Call one tool. Exits 1 if it fails.",
    "read": "Read one resource. Exits 1 if it fails.",
    "prompt": "Show one prompt's messages. Exits 1 if it fails.",
    "check": "Find what hosts would refuse or cut, or what would break callers. Exits 1 if any.",
    "install": "Add the server to a host's configuration.",
    "uninstall": "Take a server out of a host's configuration.",
    "bundle": "Make a file that Claude Desktop installs with a double click.",
    "compat": "Run a server written for the official SDK or FastMCP.",
    "plugins": "List the installed plugins.",
    "worker": "Run the server's background work, such as tasks, and serve no client.",
}


def parse(words: list[str]) -> tuple[str, Namespace]:
    if not words or words[0] in ("-h", "--help", "--version"):
        parser = ArgumentParser(prog="mcpkit", description="Serve Python functions over MCP.")
        parser.add_argument("--version", action="version", version=f"mcpkit {__version__}")
        commands = parser.add_subparsers(required=True, metavar="COMMAND")
        for name in COMMANDS:
            commands.add_parser(name, help=_SUMMARIES[name])
        if not words:
            parser.print_help()
            parser.exit(2)
        parser.parse_args(words)
    name, rest = (words[0], words[1:]) if words[0] in COMMANDS else ("run", words)
    parser = _command(name)
    options, unknown = parser.parse_known_intermixed_args(rest)
    if unknown:
        flags = re.findall(r"--[a-z-]+", parser.format_help())
        hint = (
            "; use --http" if unknown[0].startswith("--transport") else nearest(unknown[0], flags)
        )
        parser.exit(2, f"mcpkit {name}: unknown option {unknown[0]}{hint or '; see --help'}\n")
    options.variables = {}
    if name in ("run", "worker"):
        environment.read(parser, options, rest)
    elif name == "check" and options.against is None:
        if options.read_only or options.only or options.exclude:
            parser.exit(2, "mcpkit check: --read-only, --only and --exclude go with --against\n")
    elif name in ("list", "check", *_REQUESTS):
        selecting = [a for a in parser._actions if a.dest in ("read_only", "only", "exclude")]
        environment.fill_in(options, selecting, rest)
    http = name == "run" and options.http
    if http and (port := next(filter(str.isdecimal, options.targets), None)):
        parser.exit(2, f"mcpkit run: write the port as --port {port}\n")
    for action in http_flags(parser) if name == "run" and not http else ():
        if getattr(options, action.dest) != action.default:
            parser.error(f"{action.option_strings[0]} needs --http")
    options.words_typed = rest
    return name, options


def dispatch(words: list[str]) -> int:
    name, options = parse(words)
    try:
        return _run_command(name, options)
    except DefinitionError as error:
        raise environment.blame(error, options) from None


def _run_command(name: str, options: Namespace) -> int:
    if name == "run" and (options.http or options.reload):
        name = "http" if options.http else "reload"
    elif name == "check" and options.against is not None:
        name = "against"
    module = _ELSEWHERE.get(name, f"commands.{name}")
    return int(import_module(f"mcpkit._cli.{module}").main(options))
