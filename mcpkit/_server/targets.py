"""Loading a target: the file, module or attribute named by `shop.py` or `shop.auth:verify`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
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
    """Split a target into its file or module and its attribute. A colon may be part of a path."""
    place, colon, attribute = target.rpartition(":")
    is_file = attribute.endswith(".py")  # as in C:server.py
    if (
        colon
        and not is_file
        and place
        and all(map(str.isidentifier, attribute.split(".")))
        and not os.path.exists(target)
    ):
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
    place, attribute = split_target(target)
    with loading(place):
        module = (
            import_file(_real_path(place)) if is_path(place) else _by_name(place, import_module)
        )
    return attribute_of(module, attribute, place) if attribute else module


def attribute_of(module: ModuleType, attribute: str, place: str) -> Any:
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        raise DefinitionError(f"{place} has no attribute {attribute!r}") from None


@contextmanager
def loading(place: str) -> Iterator[None]:
    """Wrap a target's import, so that its `run()` does nothing and a failure names the target."""
    global is_loading
    is_loading = True
    try:
        yield
    except DefinitionError:
        raise
    except (Exception, SystemExit) as error:
        raise DefinitionError(f"cannot import {place}:\n{users_traceback(error)}") from None
    finally:
        is_loading = False


def files_of(place: str) -> list[tuple[str, str | None]]:
    """List the source files that could be a target's program, each with any module name."""
    if is_path(place):
        return [(_real_path(place), None)]
    with loading(place):
        spec = getattr(sys.modules.get(place), "__spec__", None) or _by_name(place, find_spec)
    if spec is None:
        raise NoSuchModule(place)
    folders = spec.submodule_search_locations or ()
    found = [(os.path.join(folder, "__main__.py"), f"{place}.__main__") for folder in folders]
    found.append((spec.origin or "", place))
    return [(os.path.realpath(p), n) for p, n in found if p.endswith(".py") and os.path.isfile(p)]


def _by_name(name: str, find: Callable[[str], Any]) -> Any:
    if "" not in sys.path and os.getcwd() not in sys.path:  # as under `python -m`
        sys.path.insert(0, os.getcwd())
    try:
        return find(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}.") or error.name == name:
            raise NoSuchModule(name) from None
        raise


def _real_path(place: str) -> str:
    path = os.path.realpath(os.path.expanduser(place))
    if os.path.isdir(path):
        raise DefinitionError(f"{place} is a folder; name a file")
    if not os.path.isfile(path):
        raise DefinitionError(f"no such file: {place}")
    return path


def users_traceback(error: BaseException) -> str:
    import ast
    import traceback

    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours, "<frozen", ast.__file__))
        and "importlib" not in frame.filename
    ]
    lines = traceback.format_list(frames[-3:]) + traceback.format_exception_only(error)
    return "".join(lines).rstrip()
