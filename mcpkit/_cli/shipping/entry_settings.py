"""Turning a server's settings into the variables of its entry in a host."""

from __future__ import annotations

import os
import shutil
from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, encode
from mcpkit._base.log import announce, log
from mcpkit._functions.settings import Setting, depends_on_folder, missing_text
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
    paths = {}
    for field in fields:
        text = given.get(field.variable) or entry.get(field.variable, "")
        if not text and field in lacking and field.relative_defaults:
            if field.is_path:
                paths[field.variable] = field.schema["default"]
                continue
            text = field.default_text
        if text and field.may_be_path and not text.startswith(("$", "{")):
            value = field.value_of(text)
            if field.is_path:
                paths[field.variable] = value
            elif value != text:
                given[field.variable] = value if isinstance(value, str) else encode(value)
    given |= _absolute(paths)
    if missing := [f for f in lacking if f.is_required and not given.get(f.variable)]:
        problem = f"{missing_text(missing)}\nGive them here with --env, --env-file or their flags."
        if not (options.no_check or options.print):
            raise DefinitionError(problem)
        log(problem)
    _point_out_slips(fields, entry, given)
    return given


def _absolute(paths: JSON) -> dict[str, str]:
    """Fix each variable's path, or list of paths, since each host chooses a working folder."""
    folders = [path for path in paths.values() if isinstance(path, str) and os.path.isdir(path)]

    def fixed(variable: str, path: str) -> str:
        if depends_on_folder(path):
            here, has_suffix = os.path.abspath(path), bool(os.path.splitext(path)[1])
            below = [os.path.abspath(os.path.join(folder, path)) for folder in folders]
            others = [each for each in below if os.path.exists(each)]
            if not os.path.exists(here):
                others += [*filter(None, [shutil.which(path)]), *([] if has_suffix else below)]
            if path != "." and (others := [each for each in others if each != here]):
                raise DefinitionError(f"is {variable} {here}, or {others[0]}? Give its whole path")
            path = os.path.abspath(path)
        if os.path.isabs(path) and not os.path.exists(path):
            announce(f"{variable} is {path}, which does not exist yet")
        return path

    return {
        name: fixed(name, value)
        if isinstance(value, str)
        else encode([fixed(name, str(each)) for each in value])
        for name, value in paths.items()
    }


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
