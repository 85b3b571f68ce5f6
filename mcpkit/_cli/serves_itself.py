"""Telling from its source whether a file serves itself, without running any of it."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.machinery import PathFinder
from typing import Any

_SERVING = ("run", "run_async", "main")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAX_STEPS, _MAX_MODULES = 12, 3
#: An expression can stand for a name from mcpkit, such as "mcpkit.Server", or for a server.
_A_SERVER, _THE_CLASS = "a server", "mcpkit.Server"


def is_main_block(statement: ast.stmt) -> bool:
    test = ast.walk(statement.test) if isinstance(statement, ast.If) else ()
    words = {getattr(node, "id", None) or getattr(node, "value", None) for node in test}
    return words >= {"__name__", "__main__"}


class Source:
    """A module's syntax tree, and where its names come from."""

    def __init__(self, path: str, text: bytes) -> None:
        self.path, self.tree = path, ast.parse(text, path)

    def serves_itself(self) -> bool:
        """Tell whether running the module leads to mcpkit's `run`, `run_async` or `main`."""
        code: list[ast.AST] = [s for s in self.tree.body if not isinstance(s, _DEFINITIONS)]
        if not any(map(is_main_block, self.tree.body)):  # without a main block, only calls count
            code = [n.func for s in code for n in ast.walk(s) if isinstance(n, ast.Call)]
        return self._leads_to_serving(code, 0)

    def _leads_to_serving(self, reached: list[ast.AST], steps: int) -> bool:
        """Tell whether code serves, following the functions it names in the author's modules."""
        functions: dict[str, list[ast.AST]] = {}
        for each in (s for s in self.tree.body if isinstance(s, _DEFINITIONS)):
            # A command such as `@cli.command()` is reached through `cli`.
            owners = (n for d in each.decorator_list for n in ast.walk(d))
            for name in (each.name, *(n.id for n in owners if isinstance(n, ast.Name))):
                functions.setdefault(name, []).append(each)
        seen: set[str] = set()
        while reached:
            for node in ast.walk(reached.pop()):
                if self._is_serving(node):
                    return True
                if isinstance(node, ast.Name) and node.id not in seen:
                    seen.add(node.id)
                    reached += functions.get(node.id, ())
                    if steps < _MAX_MODULES and any(
                        module._leads_to_serving([ast.Name(name)], steps + 1)
                        for module, name in self._own_imports(node.id)
                    ):
                        return True
        return False

    def _own_imports(self, name: str) -> Iterator[tuple[Source, str]]:
        """Yield the modules that a name is imported from, skipping third-party libraries."""
        for module, inner in self._imports(name):
            is_same_package = module.partition(".")[0] in ("", *self.path.split(os.sep))
            path = self._path_of(module) if inner and module != "mcpkit" else None
            if path and (is_same_package or "-packages" not in path):
                yield _source_at(path), inner

    def _is_serving(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr in _SERVING and bool({"mcpkit", _A_SERVER} & {*self._of(node.value)})
        return isinstance(node, ast.Name) and any(
            module == "mcpkit" and name in _SERVING for module, name in self._imports(node.id)
        )

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def _imported(self) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = {}
        for node in self._nodes:
            for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
                if isinstance(node, ast.ImportFrom):
                    module = "." * node.level + (node.module or "")
                    found.setdefault(alias.asname or alias.name, []).append((module, alias.name))
                else:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    found.setdefault(alias.asname or module, []).append((module, ""))
        return found

    def _imports(self, name: str) -> list[tuple[str, str]]:
        """List the modules that a name is imported from, each with its name there."""
        if name in self._imported or any(getattr(n, "name", "") == name for n in self.tree.body):
            return self._imported.get(name, [])
        return [(module, name) for module, _ in self._imported.get("*", ())]

    def _of(self, node: ast.AST | None, steps: int = 0) -> Iterator[str | Source]:
        """Yield what an expression may stand for, as far as that concerns mcpkit."""
        if (steps := steps + 1) > _MAX_STEPS:
            return
        if isinstance(node, (ast.Await, ast.BoolOp, ast.IfExp, ast.Tuple, ast.Subscript)):
            for part in ast.iter_child_nodes(node):
                yield from self._of(part, steps)
        elif isinstance(node, ast.Call) and _THE_CLASS in self._of(node.func, steps):
            yield _A_SERVER
        elif isinstance(node, ast.Name):
            yield from self._named(node.id, steps)
        elif isinstance(node, ast.Attribute):
            for owner in self._of(node.value, steps):
                yield from _member(owner, node.attr, steps)
            yield from self._assigned(node.attr, ast.Attribute, steps)

    def _named(self, name: str, steps: int) -> Iterator[str | Source]:
        for module, inner in self._imports(name):
            if owner := self._module(module):
                yield from _member(owner, inner, steps) if inner else [owner]
        yield from self._assigned(name, ast.Name, steps)

    def _assigned(self, name: str, kind: type, steps: int) -> Iterator[str | Source]:
        """Follow each assignment to a name or an attribute. A factory counts as the class."""
        for node in self._nodes:
            for target, value in _assignments(node):
                if type(target) is kind and _has_name(target, name):
                    yield from self._of(value, steps)
            if isinstance(node, _DEFINITIONS) and node.name == name:
                if isinstance(node, ast.ClassDef):
                    yield from (each for base in node.bases for each in self._of(base, steps))
                elif _THE_CLASS in self._of(node.returns, steps) or any(
                    isinstance(inner, ast.Return) and _A_SERVER in self._of(inner.value, steps)
                    for inner in ast.walk(node)
                ):
                    yield _THE_CLASS
            if isinstance(node, _DEFINITIONS) and kind is ast.Name:
                yield from self._passed_to(node, name, steps)

    def _passed_to(self, callee: Any, name: str, steps: int) -> Iterator[str | Source]:
        """Yield what may be passed for a parameter of a function, or of a class's `__init__`."""
        init = (each for each in callee.body if getattr(each, "name", "") == "__init__")
        written = getattr(next(init, callee), "args", None)
        parameters = [*written.posonlyargs, *written.args, *written.kwonlyargs] if written else []
        parameters = [each for each in parameters if each.arg != "self"]
        for at, parameter in enumerate(parameters):
            if parameter.arg == name and parameter.annotation:
                yield from self._of(ast.Call(parameter.annotation, [], []), steps)
            for call in self._nodes if parameter.arg == name else ():
                if isinstance(call, ast.Call) and _has_name(call.func, callee.name):
                    named = (each.value for each in call.keywords if each.arg == name)
                    for given in (*call.args[at : at + 1], *named):
                        yield from self._of(given, steps)

    def _module(self, name: str) -> str | Source | None:
        if name == "mcpkit":
            return name
        return _source_at(path) if (path := self._path_of(name)) else None

    def _path_of(self, name: str) -> str | None:
        dotted, folder = name.lstrip("."), os.path.dirname(self.path)
        if dotted == name and name.partition(".")[0] in sys.stdlib_module_names:
            return None
        around = [os.path.join(folder, *[".."] * level) for level in range(4)]
        folders = [*around, *sys.path] if dotted == name else around[len(name) - len(dotted) - 1 :]
        path = os.path.join(folders[0], "__init__.py")
        for part in filter(None, dotted.split(".")):
            if not (spec := PathFinder.find_spec(part, folders)):
                return None
            folders, path = list(spec.submodule_search_locations or ()), spec.origin or ""
            path = path or os.path.join(folders[0], "__init__.py")
        return path


@cache
def _source_at(path: str) -> Source:
    with suppress(OSError, SyntaxError, ValueError), open(path, "rb") as file:
        return Source(path, file.read())
    return Source(path, b"")


def _member(owner: str | Source, name: str, steps: int) -> Iterator[str | Source]:
    if isinstance(owner, str):
        yield f"{owner}.{name}"
    elif steps < _MAX_STEPS:
        yield from owner._named(name, steps + 1)
        if owner.path.endswith("__init__.py") and (inner := owner._module(f".{name}")):
            yield inner


def _has_name(node: ast.AST, name: str) -> bool:
    return name in (getattr(node, "id", ""), getattr(node, "attr", ""))


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    if isinstance(node, (ast.AnnAssign, ast.NamedExpr)):
        yield node.target, node.value
    if isinstance(node, ast.AnnAssign):
        yield node.target, ast.Call(node.annotation, [], [])
    if isinstance(node, ast.Assign):
        for target in node.targets:
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                yield from zip(target.elts, node.value.elts, strict=False)
            elif isinstance(target, ast.Tuple):
                yield from ((each, node.value) for each in target.elts)
            yield target, node.value
