"""The commands and their flags."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from mcpkit import __version__
from mcpkit._base.errors import DefinitionError
from mcpkit._base.variables import SWITCHES
from mcpkit._cli import COMMANDS
from mcpkit._schema.problems import nearest
from mcpkit._server import environment
from mcpkit._server.flags import MANY, add_flags, http_flags
from mcpkit._server.targets import is_path, split_target

if TYPE_CHECKING:
    from mcpkit._functions.settings import Setting
    from mcpkit._server.server import Server

_TARGET_HELP = "a file or a module, either with :attribute if need be"
REQUESTS = {"call": "TOOL [name=value ...]", "read": "URI", "prompt": "PROMPT [name=value ...]"}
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
_HELP = ("-h", "--help")


def parse(words: list[str], fields: list[Setting] | None, own: Server | None = None) -> Namespace:
    """Parse a command line. `own` is the server of a program that is its own target.

    If `fields` is None, the server's settings are not known yet. Unknown flags may then belong to
    those settings, and are left in `undecided`.
    """
    if not own and (not words or words[0] in (*_HELP, "--version")):
        _print_overview(words)
    name, rest = (words[0], words[1:]) if words[:1] and words[0] in COMMANDS else ("run", words)
    if name == "compat":
        raise DefinitionError("compat is for other programs; write: mcpkit compat TARGET")
    flags = _flags_of(fields or [])
    parser = _command(name, fields or [], flags, own)
    rest = _with_switches_spelt_out(rest, flags)
    is_early = fields is None and name not in ("plugins", "uninstall")
    wants_help = any(word in _HELP for word in rest)
    has_file = any(split_target(word)[0].endswith(".py") for word in rest)
    if wants_help and not (is_early and has_file and name == "run"):
        parser.print_help(sys.__stdout__)
        parser.exit()
    options, unknown = parser.parse_known_intermixed_args([w for w in rest if w not in _HELP])
    options.command, options.wants_help, options.undecided = name, wants_help, unknown
    vars(options).setdefault("targets", [])
    options.settings = {
        field.variable: ",".join(given) if field.type == "array" else given[-1]
        for field in flags.values()
        if (given := getattr(options, field.variable))
    }
    if unknown and is_early:
        ahead = parser.parse_known_intermixed_args(rest[: rest.index(unknown[0])])[0]
        options.targets = _likely_targets(ahead, options)
    if unknown and not (is_early and options.targets):
        _refuse(parser, unknown[0], fields or [])
    if name in REQUESTS and not unknown:
        _split_request(options, is_own=own is not None)
    _add_variables(parser, options, rest)
    return options


def _print_overview(words: list[str]) -> None:
    parser = ArgumentParser(prog="mcpkit", description="Serve Python functions over MCP.")
    parser.add_argument("--version", action="version", version=f"mcpkit {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        commands.add_parser(name, help=_SUMMARIES[name])
    if not words:
        parser.print_help()
        parser.exit(2)
    parser.parse_args(words)


def _command(
    name: str, fields: list[Setting], flags: dict[str, Setting], own: Server | None
) -> ArgumentParser:
    program = os.path.basename(sys.argv[0]) if own else "mcpkit"
    parser = ArgumentParser(
        prog=f"{program} {name}",
        description=_SUMMARIES[name],
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(program=False, fields=None)
    add, target = parser.add_argument, "" if own else "TARGET "
    if name in ("install", "uninstall"):
        from mcpkit._cli.shipping.hosts import HOSTS

        add("host", choices=HOSTS, type=lambda host: "gemini-cli" if host == "gemini" else host)
        add("--config", metavar="PATH", help="the file to change, if not the host's usual one")
    if name in REQUESTS:
        parser.usage = f"%(prog)s [options] {target}{REQUESTS[name]}"
        text = "" if own else f"{_TARGET_HELP} (not needed with --plugin); then "
        add("words", nargs="*", metavar="WORD", help=text + REQUESTS[name])
    elif name == "uninstall":
        text = "the entry's name, or the file that it starts"
        add("name", nargs="?" if own else None, default=own and own.name, metavar="NAME", help=text)
    elif name != "plugins" and not own:
        add("targets", nargs="*", metavar="TARGET", help=_TARGET_HELP)
    if name not in ("plugins", "uninstall"):
        add_flags(parser, name)
        if not own:
            add("--program", action="store_true", help="run the first target's main block anyway")
    if name == "check":
        add("--against", metavar="FILE", help="compare with what list --json printed earlier")
    if name == "bundle":
        add("--output", "-o", metavar="FILE.mcpb", help="default: the server's name, here")
        add("--env", **MANY, metavar="NAME", help="a variable that the host asks its user for")
        add("--include", **MANY, metavar="PATH", help="a further file, folder or pattern to pack")
    if name == "run":
        parser.epilog = "Each flag can come from the environment, as MCPKIT_PORT for --port."
    if name == "run" and own:
        lines = [f"  {c:<10} {_SUMMARIES[c]}" for c in COMMANDS if c not in ("compat", "plugins")]
        parser.prog, parser.usage = program, "%(prog)s [COMMAND] [options]"
        parser.description = own._service.settings.instructions or f"The MCP server {own.name}."
        parser.description = parser.description.strip().partition("\n\n")[0].replace("%(", "% (")
        parser.epilog = "\n".join(["commands:", *lines, "", str(parser.epilog)])
        add("--version", action="version", version=own._service.settings.identity["version"])
    if name == "install":
        add("--name", help="the entry's name (default: the server's)")
        add("--env", **MANY, metavar="KEY=VALUE", help="a variable to set")
        add("--env-file", **MANY, metavar="PATH", help="a .env file, whose variables are copied")
        add("--url", help="a remote server's, in place of a target")
        add("--header", **MANY, metavar="'NAME: VALUE'", help="to send to that server")
        add("--no-check", action="store_true", help="write the entry without starting it first")
        add("--print", action="store_true", help="print the entry, and change nothing")
    if name not in ("run", "worker"):
        add("--json", action="store_true", help="print JSON")
    if fields:
        _add_settings(parser, fields, flags)
    return parser


@cache
def _our_flags() -> frozenset[str]:
    parsers = (_command(name, [], {}, None) for name in COMMANDS)
    return frozenset({"--version"}.union(*(parser._option_string_actions for parser in parsers)))


def _flags_of(fields: list[Setting]) -> dict[str, Setting]:
    """Give each setting a flag, except secrets. If the name is taken, use the variable's name."""
    flags: dict[str, Setting] = {}
    for field in {field.variable: field for field in fields if not field.is_secret}.values():
        spellings = (f"--{name.lower().replace('_', '-')}" for name in (field.name, field.variable))
        if flag := next((s for s in spellings if s not in flags and s not in _our_flags()), None):
            flags[flag] = field
    return flags


def _add_settings(parser: ArgumentParser, fields: list[Setting], flags: dict[str, Setting]) -> None:
    def about(field: Setting) -> str:
        default = f"default: {field.default_text}" if field.default_text else ""
        notes = filter(None, (field.variable, "required" if field.is_required else default))
        return f"{field.schema.get('description', '')} ({'; '.join(notes)})".strip()

    only_variables = [f"{about(field)}" for field in fields if field not in flags.values()]
    lines = ["Without a flag, so that no list of processes shows it:"] * bool(only_variables)
    text = "\n  ".join(lines + only_variables).replace("%(", "% (")
    group = parser.add_argument_group("settings", text or None)
    parser._action_groups.insert(0, parser._action_groups.pop())
    for flag, field in flags.items():
        choices = "|".join(map(str, field.schema.get("enum", ())))
        group.add_argument(
            flag,
            action="append",
            dest=field.variable,
            nargs="?" if field.type == "boolean" else None,
            metavar="true|false" if field.type == "boolean" else choices or field.name.upper(),
            help=about(field).replace("%", "%%"),
        )


def _with_switches_spelt_out(words: list[str], flags: dict[str, Setting]) -> list[str]:
    """Write out each boolean flag's value, so that the flag cannot swallow a tool's name."""
    switches, spelt = {flag for flag, field in flags.items() if field.type == "boolean"}, []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in switches and following.lower() not in SWITCHES:
            word += "=true"
        elif word.startswith("--no-") and word not in flags and f"--{word[5:]}" in switches:
            word = f"--{word[5:]}=false"
        spelt.append(word)
    return spelt


def _likely_targets(ahead: Namespace, whole: Namespace) -> list[str]:
    """Guess which words are targets, when an unknown flag's value could be mistaken for one."""
    if whole.command not in REQUESTS:
        first, every = getattr(ahead, "targets", []), whole.targets
    else:
        first, every = ahead.words[: not whole.plugins], whole.words
        first += [word for word in ahead.words[len(first) :] if _is_file(word)]
    return list(first or filter(_is_file, every))


def _is_file(word: str) -> bool:
    return split_target(word)[0].endswith(".py") and os.path.isfile(split_target(word)[0])


def _refuse(parser: ArgumentParser, word: str, fields: list[Setting]) -> None:
    flag = word.partition("=")[0]  # the flag's value may be a secret
    if flag in COMMANDS:
        parser.exit(2, f"{parser.prog}: write the command {flag} first, and then the flags\n")
    if not flag.startswith("-"):
        parser.exit(2, f"{parser.prog}: unknown command {flag}{nearest(flag, COMMANDS)}\n")
    hint = "; use --http" if flag == "--transport" else nearest(flag, parser._option_string_actions)
    if not hint and parser.prog.split()[-1] in ("call", "prompt"):
        hint = f"; write an argument as {flag.lstrip('-').replace('-', '_')}=VALUE"
    for field in fields:
        if field.is_secret and flag[2:].replace("-", "_") in (field.name, field.variable.lower()):
            hint = f"; a secret has no flag, so set {field.variable}"
    parser.exit(2, f"{parser.prog}: unknown option {flag}{hint or '; see --help'}\n")


def _split_request(options: Namespace, is_own: bool) -> None:
    """Sort a request's words into `targets`, its `subject`, and the `texts` of its arguments."""
    words: list[str] = options.words
    name, has_server = options.command, is_own or options.plugins
    usage = f"write: {name} {'' if is_own else 'TARGET '}{re.sub(r'[][]', '', REQUESTS[name])}"
    is_pair = ["=" in word and not os.path.isfile(split_target(word)[0]) for word in words]
    count = is_pair.index(True) if any(is_pair) and name != "read" else len(words)
    if name == "read":
        usage += ", with its values in the URI"
    if count < (1 if has_server else 2) or not all("=" in word for word in words[count:]):
        raise DefinitionError(usage)
    *options.targets, options.subject = words[:count]
    if any("://" in word or is_own for word in options.targets) or not all(
        map(_could_be_target, options.targets[1:])
    ):
        raise DefinitionError(usage)
    options.texts = {}
    for key, _, text in (pair.partition("=") for pair in words[count:]):
        if key in options.texts:
            raise DefinitionError(f"{key} is given twice; write a list as {key}=[1,2]")
        options.texts[key] = text


def _could_be_target(word: str) -> bool:
    place = split_target(word)[0]
    top = place.partition(".")[0]
    is_here = is_path(place) or os.path.exists(top) or os.path.exists(f"{top}.py")
    return is_here or top in sys.modules or bool(find_spec(top))


def _add_variables(parser: ArgumentParser, options: Namespace, words: list[str]) -> None:
    """Fill in the flags from the environment, and refuse those that do not go together."""
    name, options.variables = options.command, {}
    if name in ("run", "worker"):
        environment.read(parser, options, words)
    elif name == "check" and options.against is None:
        if options.read_only or options.only or options.exclude:
            parser.exit(2, "mcpkit check: --read-only, --only and --exclude go with --against\n")
    elif name in ("list", "check", *REQUESTS):
        selecting = [a for a in parser._actions if a.dest in ("read_only", "only", "exclude")]
        environment.fill_in(options, selecting, words)
    http = name == "run" and options.http
    if http and (port := next(filter(str.isdecimal, options.targets), None)):
        parser.exit(2, f"mcpkit run: write the port as --port {port}\n")
    for action in http_flags(parser) if name == "run" and not http else ():
        if getattr(options, action.dest) != action.default:
            parser.error(f"{action.option_strings[0]} needs --http")
