"""The scope names that clients must ask for, where they differ from the server's own names."""

from __future__ import annotations

import re

from mcpkit._base.errors import DefinitionError

#: These scopes belong to the identity provider and not to an API, so they are never reformatted.
_BUILT_IN = {"openid", "profile", "email", "address", "phone", "offline_access"}
_BUILT_IN.add("aws.cognito.signin.user.admin")


class ScopeFormat:
    """The value of `advertised_scope`: a format such as `api://APP/{scope}`, or a constant."""

    def __init__(self, text: str) -> None:
        self._head, field, self._tail = text.partition("{scope}")
        self._is_constant = not field
        rest = self._head + self._tail
        if not text.strip() or re.search(r'[^ -~]|["\\{}]', rest) or (field and " " in rest):
            raise DefinitionError(
                f"write advertised_scope as api://APP/{{scope}} or api://APP/.default, not {text!r}"
            )

    @property
    def default(self) -> str:
        """Give the scope to ask for when none is needed, as Entra (`api://`) always wants one."""
        if self._is_constant:
            return self._head
        return f"{self._head}.default" if re.fullmatch("api://.+/", self._head) else ""

    def advertised(self, scope: str) -> str:
        """Return what a client must ask for to get `scope`: one or more names, split by spaces."""
        if not scope:
            return self.default
        if self._is_constant:
            return f"{scope} {self._head}" if scope in _BUILT_IN else self._head
        if scope in _BUILT_IN or "://" in scope or self._short_name(scope):
            return scope
        return f"{self._head}{scope}{self._tail}"

    def granted(self, scopes: frozenset[str]) -> frozenset[str]:
        """Add each scope's short name. Entra's tokens have it, but Cognito's have the long name."""
        return scopes.union(filter(None, map(self._short_name, scopes)))

    def _short_name(self, scope: str) -> str:
        if self._is_constant or not (scope.startswith(self._head) and scope.endswith(self._tail)):
            return ""
        return scope[len(self._head) : len(scope) - len(self._tail)]
