"""The commands and their flags. Each command's module is imported only when it runs."""

from __future__ import annotations

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from importlib import import_module
from typing import Any

from mcpkit import __version__
from mcpkit._base.errors import DefinitionError
from mcpkit._cli import COMMANDS, environment
from mcpkit._schema.problems import nearest

_TARGET_HELP = "a file or a module, either with :attribute if need be"
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical")
_REQUESTS = {"call": "TOOL [name=value ...]", "read": "URI", "prompt": "PROMPT [name=value ...]"}
#: The modules of the commands that are not in `commands/` under their own name.
_ELSEWHERE = {
    "check": "check.findings",
    "against": "check.against",
    **{name: f"shipping.{name}" for name in ("install", "uninstall", "bundle")},
}
_MANY: dict[str, Any] = {"action": "append", "default": []}


class _AddPlugin(Action):
    """`--plugin NAME`: begins a plugin, which the options after it belong to."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, name: Any, _: Any = None
    ) -> None:
        options.plugins = [*options.plugins, (name, {})]


class _AddOption(Action):
    """`--option KEY=VALUE`: an option of the plugin named before it."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, pair: Any, _: Any = None
    ) -> None:
        name, equals, value = pair.partition("=")
        if not options.plugins or not equals:
            parser.error("write --plugin NAME --option KEY=VALUE")
        options.plugins[-1][1][name.replace("-", "_")] = value


def _whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a whole number, not {text!r}") from None


def _seconds(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+) ?s?", text) or not float(text.rstrip(" s")):
        raise ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")
    return float(text.rstrip(" s"))


def _log_level(text: str) -> str:
    level = "warning" if text.lower() == "warn" else text.lower()
    if level not in _LOG_LEVELS:
        raise ArgumentTypeError(f"expected one of {', '.join(_LOG_LEVELS)}, not {text!r}")
    return level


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
        parser.set_defaults(plugins=[])
        add("--plugin", action=_AddPlugin, metavar="NAME", help="load an installed plugin")
        add("--option", action=_AddOption, metavar="KEY=VALUE", help="for the plugin before it")
    if name in ("run", "list", "check", "install", "bundle", *_REQUESTS):
        add("--read-only", action="store_true", help="hide the tools that are not marked read_only")
        add("--only", **_MANY, metavar="NAME", help="serve only what has this name or tag")
        add("--exclude", **_MANY, metavar="NAME", help="hide what has this name or tag")
    if name in ("run", "call", "worker"):
        add("--timeout", type=_seconds, metavar="SECONDS", help="for tools that set none")
    if name in ("run", "worker"):
        add("--parallel", action="store_true", help="let sync functions overlap, on threads")
    if name in ("run", "worker", *_REQUESTS):
        add("--log-level", type=_log_level, metavar="LEVEL", help=", ".join(_LOG_LEVELS))
    if name == "check":
        add("--against", metavar="FILE", help="compare with what list --json printed earlier")
    if name == "bundle":
        add("--output", "-o", metavar="FILE.mcpb", help="default: the server's name, here")
        add("--env", **_MANY, metavar="NAME", help="a variable that the host asks its user for")
    if name == "run":
        parser.epilog = "Each flag can come from the environment, as MCPKIT_PORT for --port."
        add("--access-log", action="store_true", help="log a line for each request")
        add("--reload", action="store_true", help="restart the code when it is edited")
        _add_http(parser)
    if name == "install":
        add("--name", help="the entry's name (default: the server's)")
        add("--env", action="append", default=[], metavar="KEY=VALUE", help="a variable to set")
        add("--env-file", **_MANY, metavar="PATH", help="a .env file, whose variables are copied")
        add("--url", help="a remote server's, in place of a target")
        add("--header", **_MANY, metavar="'NAME: VALUE'", help="to send to that server")
        add("--no-check", action="store_true", help="write the entry without starting it first")
        add("--print", action="store_true", help="print the entry, and change nothing")
    if name not in ("run", "worker"):
        add("--json", action="store_true", help="print JSON")
    return parser


def _add_http(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("HTTP").add_argument
    add("--http", action="store_true", help="serve Streamable HTTP at /mcp")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=_whole_number, default=8000, help="default: %(default)s")
    add("--workers", type=_whole_number, default=1, metavar="N", help="how many processes")
    add("--allow-origin", **_MANY, metavar="ORIGIN", help="a web origin that may call")
    add("--allow-host", **_MANY, metavar="HOST", help="a Host header to accept on loopback")
    add("--allow-unauthenticated", action="store_true", help="bind beyond loopback with no auth")
    add = parser.add_argument_group("authorization").add_argument
    add("--issuer", **_MANY, metavar="URL", help="accept JWTs from this authorization server")
    add("--jwks-uri", metavar="URL", help="its keys, if its metadata does not name them")
    add("--resource", metavar="URL", help="this server's public URL")
    add("--audience", **_MANY, help="the tokens' audience, if not the resource")
    add("--scope", **_MANY, help="a scope that every request needs")
    add("--scope-claim", metavar="CLAIM", help="the claim that holds a token's scopes")
    add("--advertised-scope", metavar="FORMAT", help="what clients ask for, as api://APP/{scope}")
    add("--verify", metavar="TARGET:FUNCTION", help="a function that checks opaque tokens")
    add("--token-env", metavar="NAME", help="the variable that holds a static bearer token")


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
        _read_environment(parser, options, rest)
    elif name == "check" and options.against is None:
        if options.read_only or options.only or options.exclude:
            parser.exit(2, "mcpkit check: --read-only, --only and --exclude go with --against\n")
    elif name in ("list", "check", *_REQUESTS):
        selecting = [a for a in parser._actions if a.dest in ("read_only", "only", "exclude")]
        environment.fill_in(options, selecting, rest)
    http = name == "run" and options.http
    if http and (port := next(filter(str.isdecimal, options.targets), None)):
        parser.exit(2, f"mcpkit run: write the port as --port {port}\n")
    for action in _http_flags(parser) if name == "run" and not http else ():
        if getattr(options, action.dest) != action.default:
            parser.error(f"{action.option_strings[0]} needs --http")
    options.words_typed = rest
    return name, options


def _http_flags(parser: ArgumentParser) -> list[Action]:
    """Those that follow --http, and mean nothing without it."""
    names = [action.dest for action in parser._actions]
    return parser._actions[names.index("http") + 1 :] if "http" in names else []


def _read_environment(parser: ArgumentParser, options: Namespace, words: list[str]) -> None:
    for_http = _http_flags(parser)
    flags = [a for a in parser._actions if a.option_strings and a.dest != "help"]
    environment.warn_of_misspellings(flags)
    environment.fill_in(options, [flag for flag in flags if flag not in for_http], words)
    if getattr(options, "http", False):
        environment.fill_in(options, for_http, words)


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
