"""Writing the HTTP request for a call, so that no argument can change its structure."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx

from mcpkit import DefinitionError, __version__
from mcpkit.plugins.openapi._arguments import Argument, Arguments, is_json
from mcpkit.plugins.openapi._bodies import write_body
from mcpkit.plugins.openapi._credentials import Credentials
from mcpkit.plugins.openapi._document import JSON, is_true
from mcpkit.plugins.openapi._operations import PLACEHOLDER, WHOLE_URL, Operation
from mcpkit.plugins.openapi._redacting import as_basic
from mcpkit.plugins.openapi._routes import Routes
from mcpkit.plugins.openapi._styles import escaped, inline, pairs

DEFAULT_HEADERS = {"accept": "*/*", "user-agent": f"mcpkit/{__version__}"}
#: Headers that a caller may not set, even if the document lists them as parameters.
_RESERVED_HEADERS = {
    *("accept", "authorization", "connection", "content-length", "content-type", "cookie"),
    *("host", "proxy-authorization", "transfer-encoding", "upgrade"),
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
#: Matches text that a cookie cannot hold. Some parsers start a new cookie at a space or comma.
_INVALID_IN_COOKIE = re.compile(r"[^ -~]|;|^ | $|[ ,][^ ,]*=")
#: The escape for `allowReserved`. Other reserved characters would end the value or change it.
_keeping_reserved = partial(quote, safe=":/?@!$'()*,[]")
_PATH_CHARACTERS = "/%:@!$&'()*+,;="


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise DefinitionError(f"headers: {name!r} is no header's name, or has a line break")
    return checked


def login_in(url: httpx.URL) -> dict[str, str]:
    """Write a URL's user and password as a header, if it has them."""
    login = as_basic(f"{url.username}:{url.password}")
    return {"authorization": f"Basic {login}"} if url.userinfo else {}


class Writer:
    """Writes the requests for one API."""

    def __init__(
        self, routes: Routes, base_url: str | None, headers: JSON, credentials: Credentials
    ) -> None:
        self._routes, self._base_url, self._credentials = routes, base_url, credentials
        #: The operator's credentials among the headers. No call carries them.
        self.withheld = {name for name in headers if credentials.is_operators("header", name)}
        self._headers = {name: headers[name] for name in headers if name not in self.withheld}
        credentials.redactor = credentials.redactor.with_headers(headers)
        self._bases: dict[str, httpx.URL] = {}

    def is_fixed(self, place: str, name: str) -> bool:
        is_reserved = name.lower() in {*_RESERVED_HEADERS, *self._headers, *self.withheld}
        return (place == "header" and is_reserved) or self._credentials.fills(place, name)

    def base_of(self, operation: Operation) -> httpx.URL:
        text = self._base_url or operation.server
        if text not in self._bases:
            if not WHOLE_URL.match(text.strip()):
                problem = "it must be" if self._base_url else "the document has no server that is"
                raise DefinitionError(f"base_url: {problem} a whole URL, such as https://HOST/v1")
            base = httpx.URL(text.strip())
            for name in filter(partial(self._credentials.is_operators, "query"), base.params):
                raise DefinitionError(
                    f"base_url: every caller would share its {name!r}; "
                    "remove that, since the function in credentials gives each their own account"
                )
            self._bases[text] = base
            login = f"{base.username}:{base.password}"
            self._credentials.redactor = self._credentials.redactor.with_secrets(login)
        return self._bases[text]

    def write(
        self, operation: Operation, arguments: Arguments, account: Credentials, given: JSON
    ) -> httpx.Request:
        """Write the request, or raise `ValueError` if an argument cannot be sent as given."""
        values = [(arguments.by_name[n], v) for n, v in given.items() if n in arguments.by_name]
        for argument in arguments.fixed:
            if secret := account.for_parameter(argument.name):
                values.append((argument, secret))
        in_path, headers = {}, {**DEFAULT_HEADERS, "accept": _accept(operation)}
        if not (account.function or account.takes_authorization()):
            headers |= login_in(self.base_of(operation))
        listed: dict[str, list[tuple[str, str]]] = {"query": [], "cookie": []}
        for argument, value in values:
            name, encoding = argument.name, argument.encoding
            if value is not None and is_json(str(encoding.get("contentType", ""))):
                value = json.dumps(value, separators=(",", ":"))
            if argument.place == "path":
                in_path[name] = inline(name, value, encoding, escaped)
            elif argument.place == "header" and value is not None:
                headers[name.lower()] = inline(name, value, encoding, str).strip(" \t")
            elif argument.place in listed and value is not None:
                listed[argument.place] += self._pairs(operation, arguments, argument, value)
        headers |= self._headers
        fixed = [(argument.place, argument.name) for argument in arguments.fixed]
        for place, name, secret in account.for_operation(operation, fixed):
            if place == "header":
                headers[name] = secret
            else:  # a cookie is not escaped, since the API expects the text that it set
                listed[place].append((name, escaped(secret) if place == "query" else secret))
        if cookies := [f"{name}={text}" for name, text in listed["cookie"]]:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        body: JSON = {}
        for value in self._body(arguments, given, values):
            body, headers["content-type"] = write_body(arguments, value)
        for name in (name for name, value in headers.items() if _CONTROL.search(value)):
            raise ValueError(f"{name}: a header cannot hold a line break or a control character")
        url = self._url(operation, in_path, listed["query"])
        encoded = {name.encode(): value.encode() for name, value in headers.items()}
        return httpx.Request(operation.method, url, headers=encoded, **body)

    def _pairs(
        self, operation: Operation, arguments: Arguments, argument: Argument, value: Any
    ) -> list[tuple[str, str]]:
        place, encoding = argument.place, argument.encoding
        escape = _keeping_reserved if is_true(encoding.get("allowReserved")) else escaped
        found = pairs(argument.name, value, encoding, escape if place == "query" else str)
        for key, text in found if place == "cookie" else ():
            if _INVALID_IN_COOKIE.search(text) or re.search("[^!-~]|[;,=]", key):
                raise ValueError(f"{argument.name}: no cookie holds that; give it as it was set")
        # An exploded object's keys become parameters, so they must not have another's name.
        taken = {other.name for other in arguments.by_name.values() if other.place == place}
        taken.update(self.base_of(operation).params, re.findall("[?&]([^=&#]+)", operation.path))
        for key in {key for key, _ in found} - {argument.name}:
            if key in taken or self.is_fixed(place, key):
                raise ValueError(f"{argument.name}: the key {key!r} is another parameter's name")
        return found

    def _body(
        self, arguments: Arguments, given: JSON, values: list[tuple[Argument, Any]]
    ) -> list[Any]:
        """Return a list with the body's value, or an empty list if no body is to be sent."""
        fields = {argument.name: value for argument, value in values if argument.place == "field"}
        for name in [name for name in given if name not in arguments.by_name]:
            if name in arguments.field_names:
                raise ValueError(f"{name}: there is no such argument")
            fields[name] = given[name]
        if fields or (arguments.has_fields and arguments.needs_body):
            return [fields]
        return [value for argument, value in values if argument.place == "body"]

    def _url(
        self, operation: Operation, in_path: dict[str, str], query: list[tuple[str, str]]
    ) -> httpx.URL:
        # Some documents tell operations at one path apart by a query or a fragment.
        template, _, fixed_query = operation.path.partition("#")[0].partition("?")
        path, fixed_query = (
            quote(PLACEHOLDER.sub(lambda found: in_path[found[1]], part), _PATH_CHARACTERS)
            for part in (template, fixed_query)
        )
        self._routes.check(operation, path, in_path)
        base = self.base_of(operation)
        root, _, base_query = base.raw_path.decode().partition("?")
        written = [base_query, fixed_query, *(f"{escaped(key)}={text}" for key, text in query)]
        target = root.rstrip("/") + path + "?" * any(written) + "&".join(filter(None, written))
        return base.copy_with(raw_path=target.encode(), fragment=None)


def _accept(operation: Operation) -> str:
    kinds = operation.results
    best = min(kinds, key=lambda kind: (kind != "application/json", not is_json(kind)), default="")
    return f"{best}, */*;q=0.5" if "/" in best and best != "*/*" else "*/*"
