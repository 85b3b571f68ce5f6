"""Reading the flags of `run` from variables, such as MCPKIT_PORT for --port. A typed flag wins."""

from __future__ import annotations

import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.variables import SWITCHES, text_of_variable, unquoted
from mcpkit._server.flags import add_flags, http_flags


def variable_of(action: Action) -> str:
    return f"MCPKIT_{action.dest.upper()}"


def read(parser: ArgumentParser, options: Namespace, words: list[str]) -> None:
    """Set from variables each flag that is not in `words`. HTTP flags are set only with --http."""
    for_http = http_flags(parser)
    ours = (a for a in parser._actions if a.option_strings and a.dest.islower())
    flags = [action for action in ours if action.dest not in ("help", "version")]
    _refuse_misspellings(flags)
    fill_in(options, [flag for flag in flags if flag not in for_http], words)
    if getattr(options, "http", False):
        fill_in(options, for_http, words)


def options_from_variables(is_http: bool | None) -> Namespace:
    """Read the flags of `run` from variables alone. If `is_http` is None, MCPKIT_HTTP decides."""
    parser = ArgumentParser()
    add_flags(parser, "run")
    options = parser.parse_args(["--http"] if is_http else [])
    options.variables = {}
    read(parser, options, [] if is_http is None else ["--http"])
    return options


def fill_in(options: Namespace, actions: list[Action], words: list[str]) -> None:
    """Set each flag not in `words` from its variable, and record that in `options.variables`."""
    typed = {word.partition("=")[0] for word in words}
    for action in actions:
        name, flag = variable_of(action), action.option_strings[0]
        text = text_of_variable(name)
        if not text or (flag in typed and flag != "--option"):
            continue
        try:
            if flag == "--plugin":
                options.plugins = [(plugin, {}) for plugin in _split(text)]
            elif flag == "--option":
                _add_options(options.plugins, text, may_skip="--plugin" in typed)
            else:
                setattr(options, action.dest, _value(action, text))
        except (ArgumentTypeError, ValueError) as error:
            raise DefinitionError(f"{name}: {error}") from None
        options.variables[name] = (flag, text)


def _refuse_misspellings(actions: list[Action]) -> None:
    """Refuse a variable whose name is nearly a flag's, as it may be meant to restrict access.

    Other unknown names pass, since some `MCPKIT_` variables stand for no flag.
    """
    known = {variable_of(action).replace("_", ""): variable_of(action) for action in actions}
    for name in os.environ.keys() - set(known.values()):
        meant = known.get(name.upper().replace("_", "").replace("-", "").removesuffix("S"))
        if meant and os.environ[name].strip() and meant not in os.environ:
            raise DefinitionError(f"{name} has no effect; did you mean {meant}?")


def blame(error: DefinitionError, options: Namespace) -> DefinitionError:
    """Add to an error the names of the variables whose flag or value the message mentions."""
    message = str(error)
    names = [
        name
        for name, (flag, text) in options.variables.items()
        for word in (flag, *re.split(r"[,\s=]+", text), text.rpartition(":")[0])
        if len(word) > 1 and re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", message)
    ]
    names = [name for name in names if name not in message]
    return (
        DefinitionError(f"{message} (from {', '.join(dict.fromkeys(names))})") if names else error
    )


def _split(text: str) -> list[str]:
    values = re.findall(r"(?:\{[^}]*\}|[^,\s])+", text)  # a URI template may hold a comma
    if not values:
        raise ValueError(f"expected one or more values, not {text!r}")
    return values


def _value(action: Action, text: str) -> Any:
    if action.nargs == 0:
        if text.lower() not in SWITCHES:
            raise ValueError(f"expected 1 or 0, true or false, yes or no, on or off, not {text!r}")
        return SWITCHES[text.lower()]
    if isinstance(action.default, list):
        return _split(text)
    return action.type(text) if callable(action.type) else text


def _add_options(plugins: list[tuple[str, dict[str, str]]], text: str, may_skip: bool) -> None:
    """Parse `KEY=VALUE` pairs for the only plugin, or `PLUGIN.KEY=VALUE` pairs for any.

    Errors never quote a value, which may be secret.
    """
    for pair in re.split(r"[,\s]+(?=[\w.-]+=)", text):
        key, equals, value = pair.partition("=")
        plugin, _, key = key.rpartition(".")
        owners = [given for name, given in plugins if plugin in ("", name)]
        if not equals or not re.fullmatch(r"[\w-]+", key):
            raise ValueError("write KEY=VALUE, or PLUGIN.KEY=VALUE, with spaces between them")
        if len(owners) != 1 and not (plugin and may_skip):
            raise ValueError(f"write {key} as PLUGIN.{key}=..., with a plugin that is loaded")
        for given in owners:
            given.setdefault(key.replace("-", "_"), unquoted(value))
