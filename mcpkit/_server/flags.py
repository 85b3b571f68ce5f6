"""The flags that say how a server is run. The command line and the environment both use them."""

from __future__ import annotations

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

MANY: dict[str, Any] = {"action": "append", "default": []}
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical")


def add_flags(parser: ArgumentParser, command: str) -> None:
    """Add the flags of `run` that `command` takes to its parser."""
    add, requests = parser.add_argument, ("call", "read", "prompt")
    parser.set_defaults(plugins=[])
    add("--plugin", action=_AddPlugin, metavar="NAME", help="load an installed plugin")
    add("--option", action=_AddOption, metavar="KEY=VALUE", help="for the plugin before it")
    add("--read-only", action="store_true", help="hide the tools that are not marked read_only")
    add("--only", **MANY, metavar="NAME", help="serve only what has this name or tag")
    add("--exclude", **MANY, metavar="NAME", help="hide what has this name or tag")
    if command in ("run", "call", "worker"):
        add("--timeout", type=_seconds, metavar="SECONDS", help="for tools that set none")
    if command in ("run", "worker"):
        add("--parallel", action="store_true", help="let sync functions overlap, on threads")
    if command in ("run", "worker", *requests):
        add("--log-level", type=_log_level, metavar="LEVEL", help=", ".join(_LOG_LEVELS))
    if command in ("run", "install"):
        add("--trace", metavar="FILE", help="append each message in and out to this file")
    if command == "run":
        add("--access-log", action="store_true", help="log a line for each request")
        add("--reload", action="store_true", help="restart the code when it is edited")
        _add_http(parser)


def _add_http(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("HTTP").add_argument
    add("--http", action="store_true", help="serve Streamable HTTP at /mcp")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=_whole_number, default=8000, help="default: %(default)s")
    add("--workers", type=_whole_number, default=1, metavar="N", help="how many processes")
    add("--allow-origin", **MANY, metavar="ORIGIN", help="a web origin that may call")
    add("--allow-host", **MANY, metavar="HOST", help="a Host header to accept on loopback")
    add("--allow-unauthenticated", action="store_true", help="bind beyond loopback with no auth")
    add = parser.add_argument_group("authorization").add_argument
    add("--issuer", **MANY, metavar="URL", help="accept JWTs from this authorization server")
    add("--jwks-uri", metavar="URL", help="its keys, if its metadata does not name them")
    add("--resource", metavar="URL", help="this server's public URL")
    add("--audience", **MANY, help="the tokens' audience, if not the resource")
    add("--scope", **MANY, help="a scope that every request needs")
    add("--scope-claim", metavar="CLAIM", help="the claim that holds a token's scopes")
    add("--advertised-scope", metavar="FORMAT", help="what clients ask for, as api://APP/{scope}")
    add("--verify", metavar="TARGET:FUNCTION", help="a function that checks opaque tokens")
    add("--token-env", metavar="NAME", help="the variable that holds a static bearer token")


def http_flags(parser: ArgumentParser) -> list[Action]:
    """List the flags that follow --http, and mean nothing without it."""
    groups = (group for group in parser._action_groups if group.title in ("HTTP", "authorization"))
    return [action for group in groups for action in group._group_actions][1:]


class _AddPlugin(Action):
    """The action of `--plugin NAME`. The `--option` flags after it belong to this plugin."""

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
