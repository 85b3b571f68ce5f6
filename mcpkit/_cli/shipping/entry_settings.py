"""Turning a server's settings into the variables of its entry in a host."""

from __future__ import annotations

import os
from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, encode
from mcpkit._base.log import announce, log
from mcpkit._functions.settings import Setting, missing_text
from mcpkit._schema.problems import nearest


def given_settings(options: Namespace, fields: list[Setting], entry: JSON) -> dict[str, str]:
    """Turn the settings from flags and from this shell into variables, and report missing ones.

    `entry` holds the variables that the entry has already, with those of `--env`.
    """
    lacking = [f for f in fields if not (f.is_supplied or entry.get(f.variable))]
    given = {field.variable: text for field in lacking if (text := field.given())}
    from_flags = options.read_again(fields).settings
    if copied := sorted(given.keys() - from_flags.keys()):
        announce(f"copying into the entry, from this shell: {', '.join(copied)}")
    given |= from_flags
    for field in fields:
        text = given.get(field.variable) or entry.get(field.variable, "")
        if field.is_path and not text and field in lacking:
            text = _relative_default(field)
        if field.is_path and text and not text.startswith(("$", "{")):
            given[field.variable] = _with_absolute_paths(field, text)
    if missing := [f for f in lacking if f.is_required and not given.get(f.variable)]:
        problem = f"{missing_text(missing)}\nGive them here with --env, --env-file or their flags."
        if not (options.no_check or options.print):
            raise DefinitionError(problem)
        log(problem)
    _point_out_slips(fields, entry, given)
    return given


def _relative_default(field: Setting) -> str:
    """Give a default that depends on the working folder, which each host chooses for itself."""
    default = field.schema.get("default")
    paths = default if isinstance(default, list) else [default]
    is_relative = (
        isinstance(path, str) and not path.startswith("~") and field.value_of(path) != path
        for path in paths
        if not os.path.isabs(str(path))
    )
    return field.default_text if any(is_relative) else ""


def _with_absolute_paths(field: Setting, text: str) -> str:
    paths = field.value_of(text)
    if not isinstance(paths, str):
        return encode(paths)
    if os.path.isabs(paths) and not os.path.exists(paths):
        announce(f"{field.variable} is {paths}, which does not exist yet")
    return paths


def _point_out_slips(fields: list[Setting], entry: JSON, given: dict[str, str]) -> None:
    variables = [field.variable for field in fields]
    prefixes = tuple(filter(None, (f.variable.removesuffix(f.name.upper()) for f in fields)))
    for name in sorted(entry.keys() - set(variables)):
        if name.startswith(prefixes) and (hint := nearest(name, variables)):
            log(f"{name} is no setting{hint}")
    for field in fields:
        name, text = field.variable, field.given()
        if text and name not in given and entry.get(name, text) != text:
            log(f"keeping the entry's {name}, though this shell's differs; --env replaces it")
