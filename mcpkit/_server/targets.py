"""Loading what a word such as `shop.py` or `shop.auth:verify` names."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._server.importing import import_file

#: True while a target is imported, whose own `run()` must then do nothing.
is_loading = False


class NoSuchModule(DefinitionError):
    """A target is neither a file nor a module."""

    def __init__(self, name: str) -> None:
        super().__init__(f"no file or module is called {name!r}")
        self.name = name


def split_target(target: str) -> tuple[str, str]:
    """The file or module, and the attribute. A colon may also be part of a path."""
    place, colon, attribute = target.rpartition(":")
    if colon and place and attribute.isidentifier() and not os.path.exists(target):
        return place, attribute
    return target, ""


def is_path(place: str) -> bool:
    is_module_name = all(part.isidentifier() for part in place.split("."))
    return place.endswith(".py") or os.path.isfile(place) or not is_module_name


def load_attribute(target: str) -> Any:
    if not split_target(target)[1]:
        raise DefinitionError(f"name a function in it: {target}:FUNCTION")
    return load_target(target)


def load_target(target: str) -> Any:
    global is_loading
    place, attribute = split_target(target)
    is_loading = True
    try:
        module = _import_file(place) if is_path(place) else _import_module(place)
    except DefinitionError:
        raise
    except (Exception, SystemExit) as error:
        raise DefinitionError(f"cannot import {place}:\n{users_traceback(error)}") from None
    finally:
        is_loading = False
    if attribute and not hasattr(module, attribute):
        raise DefinitionError(f"{place} has no attribute {attribute!r}")
    return getattr(module, attribute) if attribute else module


def _import_module(name: str) -> ModuleType:
    if "" not in sys.path and os.getcwd() not in sys.path:  # as `python -m` has it
        sys.path.insert(0, os.getcwd())
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise NoSuchModule(name) from None
        raise


def _import_file(place: str) -> ModuleType:
    path = os.path.realpath(os.path.expanduser(place))
    if not os.path.isfile(path):
        is_folder = os.path.isdir(path)
        raise DefinitionError(
            f"{place} is a folder; name a file" if is_folder else f"no such file: {place}"
        )
    return import_file(path)


def users_traceback(error: BaseException) -> str:
    import traceback

    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours, "<frozen")) and "importlib" not in frame.filename
    ]
    lines = traceback.format_list(frames[-3:]) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()
