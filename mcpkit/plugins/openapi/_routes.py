"""Checking that a path, with its arguments filled in, still leads to its own operation.

Escaping is not enough: servers and proxies unescape a path before they route it, and the id `all`
in `/users/{id}` needs no escape to become `/users/all`.
"""

import glob
import re
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import unquote

from mcpkit.plugins.openapi._app import App
from mcpkit.plugins.openapi._operations import PLACEHOLDER, Operation


class Routes:
    """The paths of all the API's operations, including those that are not served as tools."""

    def __init__(self, operations: list[Operation], app: App | None) -> None:
        self._operations, self._app = operations, app

    def check(self, operation: Operation, path: str, in_path: dict[str, str]) -> None:
        """Raise `ValueError` if `path` leads elsewhere. It and `in_path` are escaped already."""
        for name, text in in_path.items():
            if not text or re.search(r"(^|[/\\])\.\.?([/\\;]|$)", unquote(text)):
                raise ValueError(f"{name}: it is part of the path, so it cannot be empty, . or ..")
        if in_path and self._leads_elsewhere(operation, path):
            names = [name for name, text in in_path.items() if "%2F" in text] or list(in_path)
            raise ValueError(f"{', '.join(names)}: with that, the path would be another endpoint's")

    def _leads_elsewhere(self, operation: Operation, path: str) -> bool:
        has_slash = "%2F" in path
        if self._app:
            routes = self._app.routes_for(operation.method, unquote(path))
            if operation.path in routes:
                return routes[0] != operation.path
            if has_slash:
                return True
        own = _fixed_lengths(_steps_of(operation))
        as_sent = [unquote(step) for step in path.strip("/").split("/")]
        if any(_fixed_lengths(steps) > own for steps in self._other_matches(operation, as_sent)):
            return True
        unescaped = re.split("/+", unquote(path).strip("/"))
        return has_slash and bool(self._other_matches(operation, unescaped))

    def _other_matches(self, operation: Operation, steps: list[str]) -> list[list[str]]:
        """Find the other operations whose paths match `steps`, and list the steps of each."""
        return [
            theirs
            for other, theirs in self._by_method_and_length.get((operation.method, len(steps)), ())
            if other is not operation and all(map(_matches_step, theirs, steps))
        ]

    @cached_property
    def _by_method_and_length(self) -> dict[tuple[str, int], list[tuple[Operation, list[str]]]]:
        routes: dict[tuple[str, int], list[tuple[Operation, list[str]]]] = {}
        for operation in self._operations:
            steps = _steps_of(operation)
            routes.setdefault((operation.method, len(steps)), []).append((operation, steps))
        return routes


def _steps_of(operation: Operation) -> list[str]:
    return re.split("[?#]", operation.path)[0].strip("/").split("/")


def _fixed_lengths(steps: list[str]) -> list[int]:
    """Count the fixed letters and digits in each step of a path.

    Of two routes, a router takes the one with more at the first step where they differ. Punctuation
    does not count, or `{ref}.{format}` would take `v1.0` from `{ref}`.
    """
    return [sum(map(str.isalnum, PLACEHOLDER.sub("", step))) for step in steps]


def _matches_step(template: str, step: str) -> bool:
    return fnmatchcase(step.lower(), PLACEHOLDER.sub("*", glob.escape(template.lower())))
