"""Importing a target file: once, and under a name by which a child process can import it too."""

from __future__ import annotations

import os
import re
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import (
    BYTECODE_SUFFIXES,
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

from mcpkit._base.log import log

#: This module acts as the parent package of files and folders whose name is taken or not
#: importable.
__path__: list[str] = []


class _Finder:
    """An import hook for module names that encode a path, and for a loaded target's other names."""

    def __init__(self) -> None:
        #: The name of each target's module, by its path.
        self.targets: dict[str, str] = {}

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> ModuleSpec | None:
        package, _, last = name.rpartition(".")
        if package == __name__:
            return _spec(name, os.fsdecode(bytes.fromhex(last.rpartition("_")[2])))
        if any(_stem(file) == last for file in self.targets):
            found = PathFinder.find_spec(name, path)
            first_name = self.targets.get(os.path.realpath(found.origin or "")) if found else None
            is_builtin = name in sys.stdlib_module_names
            if first_name in sys.modules and first_name != name and not is_builtin:
                return ModuleSpec(name, self, loader_state=first_name)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = sys.modules[module.__spec__.loader_state]


_finder = _Finder()
sys.meta_path.insert(0, _finder)


def import_file(path: str) -> ModuleType:
    """Import the file at a real, absolute path. Imports that work in it as a script still work."""
    if module := _already_loaded(path):
        return module
    name = _prepare(path)
    if module := _already_loaded(path):
        return module
    if name:
        return import_module(name)
    stem = _stem(path)
    is_free = not (stem in sys.modules or stem in sys.stdlib_module_names or "." in stem)
    is_findable = is_free and stem[:2] != "__" and _origin_of(stem) == path
    name = _finder.targets[path] = stem if is_findable else _name_encoding_path(path)
    module = sys.modules[name] = module_from_spec(_spec(name, path))
    if is_free:
        sys.modules[stem] = module
    _FreshLoader(name, path).exec_module(module)
    return module


def main_module(path: str, name: str | None) -> tuple[ModuleType, bool]:
    """Give the module in which to run a file as `__main__`, and whether it was imported already."""
    if name and (package := name.rpartition(".")[0]):
        _finder.targets[path] = name
        import_module(package)
    elif not (name or _already_loaded(path)):
        name = _prepare(path)
    if module := _already_loaded(path):
        return module, True
    module = module_from_spec(_spec(name or "__main__", path))
    module.__spec__ = module.__spec__ if name else None
    _finder.targets[path] = "__main__"  # so that importing the file gives this same module
    if name and "." in name:
        sys.modules[name] = module
    return module, False


def _prepare(path: str) -> str | None:
    """Set up `sys.path` for a file, and return its dotted name if it is part of a package."""
    sys.argv[0] = path
    is_script = not _imports_own_package(path)
    if is_script:
        sys.path.insert(0, os.path.dirname(path))
    name = _dotted_name(path)
    if not is_script:  # last, so that a calendar.py in the package cannot hide the standard module
        sys.path.append(os.path.dirname(path))
    if name:
        _finder.targets[path] = name
    return name if name and _import_package(name, path) else None


class _FreshLoader(SourceFileLoader):
    """A source loader that skips bytecode which is not newer than its source.

    Python compares only the source's size and its time in seconds, and so can miss a quick edit.
    """

    def get_data(self, path: str) -> bytes:
        if path.endswith(".pyc"):
            source = os.stat(self.path)
            if max(source.st_ctime_ns, source.st_mtime_ns) >= os.stat(path).st_mtime_ns:
                raise OSError("the source has changed since")
        return super().get_data(path)


@cache
def distrust_old_bytecode() -> None:
    """Use `_FreshLoader` for all but the standard library, mcpkit and installed packages."""
    ours = os.path.dirname(os.path.dirname(__file__))
    settled = (ours + os.sep, os.path.dirname(os.__file__) + os.sep)
    make_finder = FileFinder.path_hook(
        (ExtensionFileLoader, EXTENSION_SUFFIXES),
        (_FreshLoader, SOURCE_SUFFIXES),
        (SourcelessFileLoader, BYTECODE_SUFFIXES),
    )

    def is_own(folder: str) -> bool:
        return "-packages" not in folder and not f"{folder}{os.sep}".startswith(settled)

    def hook(folder: str) -> Any:
        if not is_own(folder):
            raise ImportError
        return make_finder(folder)

    sys.path_hooks.insert(0, hook)
    for folder in list(filter(is_own, sys.path_importer_cache)):
        del sys.path_importer_cache[folder]


def _already_loaded(path: str) -> ModuleType | None:
    """Find the file's module, if an earlier target or the file's own package has imported it."""
    for name in (_finder.targets.get(path, ""), _stem(path)):
        if getattr(sys.modules.get(name), "__file__", None) == path:
            _finder.targets[path] = name
            return sys.modules[name]
    return None


def _imports_own_package(path: str) -> bool:
    """Tell whether a file has a top-level import that is relative, or names its own package."""
    starts, folder = [r"from \."], os.path.dirname(path)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, name = os.path.split(folder)
        namesake = os.path.join(os.path.dirname(path), f"{name}.py")
        may_mean_sibling = namesake != path and os.path.isfile(namesake)
        starts.append(f"(from|import) {re.escape(name)}" + (r"\." if may_mean_sibling else r"\b"))
    with open(path, "rb") as file:
        return bool(re.search(f"(?m)^({'|'.join(starts)})".encode(), file.read()))


def _dotted_name(path: str) -> str | None:
    """Work out a file's dotted module name, or return None if the file is in no package."""
    if "." in _stem(path) or not path.endswith(".py"):
        return None
    with open(path, "rb") as file:  # a relative import shows a package that has no __init__.py
        dots = re.findall(rb"(?m)^\s*from (\.+)[\w.]* import", file.read())
    levels, top, folder = max(map(len, dots), default=0), None, os.path.dirname(path)
    while levels > 0 or os.path.isfile(os.path.join(folder, "__init__.py")):
        top, folder, levels = folder, os.path.dirname(folder), levels - 1
        if "." in os.path.basename(top) or folder == top:
            break
    if top is None:
        return None
    inside = os.path.relpath(path, top)
    parts = inside.removesuffix(".py").split(os.sep)
    name = os.path.basename(top) if _claim_name(top, inside) else _name_encoding_path(top)
    return ".".join([name, *parts]).removesuffix(".__init__")


def _claim_name(top: str, inside: str) -> bool:
    """Make a package folder importable by its own name. Return False if the name is taken."""
    root, name = os.path.split(top)
    if not name or "." in name:
        return False
    sys.path.append(root)  # last, so that nothing beside the package hides a library
    folders = _folders_of(name)
    if top not in folders and any(os.path.isfile(os.path.join(f, inside)) for f in folders):
        sys.path.insert(1, sys.path.pop())  # ahead of an installed copy of this same package
        folders = _folders_of(name)
    if top not in folders:
        sys.path.remove(root)
    return top in folders


def _folders_of(package: str) -> list[str]:
    if package in sys.modules:
        folders = getattr(sys.modules[package], "__path__", None)
    else:
        folders = getattr(find_spec(package), "submodule_search_locations", None)
    return [os.path.realpath(folder) for folder in folders or ()]


def _import_package(name: str, path: str) -> bool:
    """Import the file's package, and tell whether `name` then leads to the file.

    A broken package is only logged, so that a file which does not need it can still run.
    """
    try:
        return _origin_of(name) == path
    except (Exception, SystemExit) as error:
        folder = os.path.dirname(path)
        log(f"the package in {folder} cannot be imported, so the file stands alone: {error!r}")
        return False


def _origin_of(name: str) -> str | None:
    spec = find_spec(name)
    return os.path.realpath(spec.origin) if spec and spec.origin else None


def _name_encoding_path(path: str) -> str:
    return f"{__name__}.{re.sub(r'[^A-Za-z0-9]', '_', _stem(path))}_{os.fsencode(path).hex()}"


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _spec(name: str, path: str) -> ModuleSpec:
    is_package = os.path.isdir(path)
    file = os.path.join(path, "__init__.py") if is_package else path
    has_code = os.path.isfile(file)
    spec = ModuleSpec(name, _FreshLoader(name, file) if has_code else None, origin=file)
    spec.has_location = has_code
    spec.submodule_search_locations = [path] if is_package else None
    return spec
