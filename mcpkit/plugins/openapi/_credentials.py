"""Secrets: whose they are, and where the document's security schemes put them."""

from __future__ import annotations

import copy
import inspect
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from mcpkit import DefinitionError, Request, ToolError
from mcpkit.plugins._shared import run_in_own_thread
from mcpkit.plugins.openapi._document import JSON
from mcpkit.plugins.openapi._operations import Operation, skipping
from mcpkit.plugins.openapi._redacting import SECRET_NAME, Redactor, as_basic

#: The HTTP schemes in which a client proves that it has the secret, and must not send it.
CHALLENGE_SCHEME = re.compile(r"(?i)(digest|negotiate|ntlm|scram|hoba|mutual|hawk|aws4|vapid)\b")
#: The key of a single secret when the document declares no security scheme, as GitHub's does not.
_UNDECLARED = ""


class Scheme(NamedTuple):
    """Where a secret goes in a request, and the word in front of it, such as "Bearer"."""

    place: str
    name: str
    word: str = ""


def _scheme_of(fields: JSON) -> Scheme | None:
    kind = str(fields.get("type")).lower()
    if kind == "apikey":
        place, name = fields["in"], str(fields["name"])
        return Scheme(place, name.lower() if place == "header" else name)
    word = fields["scheme"] if kind == "http" else "basic" if kind == "basic" else "bearer"
    return None if kind == "mutualtls" else Scheme("header", "authorization", word.capitalize())


class Credentials:
    """The secrets of one account: by scheme, or by the parameter that carries one."""

    def __init__(self, operations: list[Operation], given: Any, variables: Any) -> None:
        self._operations, document = operations, operations[0].document
        declared = (document.root.get("components") or {}).get("securitySchemes")
        self._schemes: dict[str, Scheme] = {}
        for name, fields in (declared or document.root.get("securityDefinitions") or {}).items():
            with skipping(f"the security scheme {name!r}"):
                if scheme := _scheme_of(document.resolved(fields)):
                    self._schemes[name] = scheme
        self._is_ever_required = any(operation.security for operation in operations)
        #: The function that gives each caller's secrets, or None if all share one account.
        self.function: Any = given if callable(given) else None
        secrets = {} if self.function else self._by_name(_parsed(given, self._is_known))
        for name, variable in self._by_name(_parsed(variables, self._is_known, True)).items():
            if not re.fullmatch(r"[A-Za-z_]\w*", variable) or not os.environ.get(variable):
                # Show only what looks like a name. Anything else may be a misplaced secret.
                shown = variable if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) else "that it names"
                raise DefinitionError(f"credentials_env: the variable {shown} is not set")
            secrets[name] = os.environ[variable].strip()
        self.redactor = Redactor()
        self.set_secrets(secrets)

    async def of_caller(self, request: Request) -> Credentials:
        """Call the `credentials` function, and return the account of the request's sender."""
        given = await run_in_own_thread(self.function, request)
        given = await given if inspect.isawaitable(given) else given
        if not given:
            raise ToolError("You have no account for this API, so nothing was sent.")
        if isinstance(given, str):
            given = {_UNDECLARED: given}
        elif not (isinstance(given, Mapping) and given.keys() <= self._schemes.keys()):
            raise DefinitionError("credentials must give a secret, or a dict by security scheme")
        secrets = self._by_name(given)
        carriers = ["authorization", "x-api-key"] if request.principal else ["authorization"]
        tokens = {request.headers.get(name, "").rpartition(" ")[2] for name in carriers} - {""}
        if any(secret.rpartition(" ")[2] in tokens for secret in secrets.values()):
            raise DefinitionError("credentials gave the caller's MCP token, which is never sent on")
        own = copy.copy(self)
        own.set_secrets(secrets)
        return own

    def set_secrets(self, secrets: dict[str, str]) -> None:
        """Check the secrets, and store them as this account's."""
        if not all(secret and secret.isprintable() for secret in secrets.values()):
            raise DefinitionError("a credential is empty, or has a line break in it")
        self._secrets, self.redactor = secrets, self.redactor.with_secrets(*secrets.values())
        for name in secrets.keys() & self._schemes.keys():
            if CHALLENGE_SCHEME.match(word := self._schemes[name].word):
                raise DefinitionError(
                    f"the security scheme {name!r} is {word}, which is not supported"
                )

    def _by_name(self, given: Mapping[str, Any]) -> dict[str, str]:
        if _UNDECLARED in given:
            given = dict.fromkeys(self._schemes_for_a_lone_secret(), given[_UNDECLARED])
        for name in given.keys() - {_UNDECLARED}:
            if not self._is_known(name):
                raise DefinitionError(
                    f"{name!r} is no parameter, and no security scheme of the document; "
                    f"those are: {', '.join(self._schemes) or 'none'}"
                )
        return {name: str(secret or "").strip() for name, secret in given.items()}

    def _is_known(self, name: str) -> bool:
        return name in self._schemes or any(name in _input_names(op) for op in self._operations)

    def _schemes_for_a_lone_secret(self) -> list[str]:
        if len(set(self._schemes.values())) > 1:
            raise DefinitionError(
                "the document has several security schemes, so say which a credential is for, "
                f"as SCHEME=...; they are: {', '.join(self._schemes)}"
            )
        return list(self._schemes) or [_UNDECLARED]

    def _schemes_at(self, place: str, name: str) -> list[str]:
        spot = place, name.lower() if place == "header" else name
        return [key for key, scheme in self._schemes.items() if scheme[:2] == spot]

    def fills(self, place: str, name: str) -> bool:
        """Tell whether a parameter carries a credential, even if none was given for it."""
        return bool(self._schemes_at(place, name)) or self.for_parameter(name) is not None

    def is_operators(self, place: str, name: str) -> bool:
        """Tell whether a configured header or parameter could replace the caller's own account."""
        return bool(self.function and (self._schemes_at(place, name) or SECRET_NAME.search(name)))

    def for_parameter(self, name: str) -> str | None:
        return None if name in self._schemes else self._secrets.get(name)

    def for_operation(
        self, operation: Operation, parameters: list[tuple[str, str]]
    ) -> list[tuple[str, str, str]]:
        """Give each secret's place, name and value, for the first set of schemes that we have.

        An operation also needs each scheme whose place and name are among its `parameters`.
        """
        choices = operation.security or []
        if not self._is_ever_required and operation.fields.get("security") is None:
            # The document declares schemes and never applies them, so send all that we have.
            choices = [self._secrets.keys() & self._schemes.keys()]
        names: Any = next((c for c in choices if c and all(n in self._secrets for n in c)), [])
        for schemes in (self._schemes_at(*parameter) for parameter in parameters):
            if not any(name in names for name in schemes):
                names = [*names, *[name for name in schemes if name in self._secrets][:1]]
        found = [_written(self._schemes[n], self._secrets[n]) for n in names if n in self._schemes]
        if _UNDECLARED in self._secrets:
            found.append(_written(Scheme("header", "authorization", "Bearer"), self._secrets[""]))
        return found

    def takes_authorization(self) -> bool:
        """Tell whether one of the secrets goes in the header `Authorization`."""
        names = [_UNDECLARED, *self._schemes_at("header", "authorization")]
        return any(name in self._secrets for name in names)


def _parsed(given: Any, is_name: Callable[[str], Any], are_variables: bool = False) -> JSON:
    """Parse an option: a dict, its JSON, `NAME=value`, or a bare value.

    Only names of variables may be listed with commas, since a secret may contain one.
    """
    if not isinstance(given, str):
        return dict(given or {})
    if re.match(r'\s*\{\s*"', given):
        return dict(json.loads(given))
    name, equals, rest = given.partition("=")
    if equals and is_name(name.strip()):
        more = (part.partition("=")[::2] for part in given.split(","))
        return {k.strip(): v for k, v in (more if are_variables else [(name, rest)])}
    if are_variables and re.fullmatch(r"[\w-]{1,30}=[A-Z_][A-Z0-9_]+", given):
        return {name: rest}  # this is a misspelt name and no secret, so an error may show it
    return {_UNDECLARED: given}


def bare_secrets(given: Any, variables: Any) -> list[str]:
    """List the secrets before the document is loaded. A trailing `=` is base64's padding."""
    found = {} if callable(given) else _parsed(given, lambda _: re.search("=[^=]", given))
    for name, variable in _parsed(variables, bool, True).items():
        found[name] = os.environ.get(variable.strip())
    return [str(secret).strip() for secret in found.values() if secret]


def _input_names(operation: Operation) -> set[str]:
    with suppress(Exception):  # the error is reported when the operation's tool is made
        parameters, body = operation.inputs()
        shapes = [media.get("schema", {}) for media in body.get("content", {}).values()]
        fields = [operation.document.resolved(shape).get("properties", ()) for shape in shapes]
        return {parameter["name"] for parameter in parameters}.union(*fields)
    return set()


def _written(scheme: Scheme, secret: str) -> tuple[str, str, str]:
    if scheme.word == "Basic":
        secret = as_basic(secret)
    elif secret.lower().startswith(f"{scheme.word.lower()} "):
        # A secret that is copied from a curl command has its word, such as "Bearer", already.
        secret = secret[len(scheme.word) + 1 :]
    return scheme.place, scheme.name, f"{scheme.word} {secret}".lstrip()
