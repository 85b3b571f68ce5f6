"""A document's operations, in the terms of OpenAPI 3 whichever version it is written in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urljoin

from mcpkit import DefinitionError
from mcpkit.plugins.openapi._document import JSON, Document, Unreadable, warn
from mcpkit.plugins.openapi._swagger import as_openapi_3, server_of

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
WHOLE_URL = re.compile(r"(?i)https?://[^/{}\s]+(/[^{}]*)?$")
#: Matches a URL that begins with its host: anything with a port, a domain, or an address.
_HOST_FIRST = re.compile(
    r"(?i)([^/]+:\d+|localhost|([\w-]+\.)+(?!(php|aspx?|cgi)\b)[a-z]{2,}|(\d+\.){3}\d+|\[.+\])(/|$)"
)
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


@dataclass(eq=False)
class Operation:
    """One method at one path. `fields` is its object in the document, and `shared` the path's."""

    document: Document
    method: str
    path: str
    fields: JSON
    shared: JSON

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        tags = self.fields.get("tags") or []
        return list(map(str, tags if isinstance(tags, list) else [tags]))

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD", "OPTIONS", "TRACE", "QUERY")

    def inputs(self) -> tuple[list[JSON], JSON]:
        """Give its parameters, with one for each placeholder of its path, and its request body."""
        listed = [*(self.shared.get("parameters") or ()), *(self.fields.get("parameters") or ())]
        found = {}
        for parameter in map(self.document.resolved, listed):
            if "name" not in parameter or "in" not in parameter:
                raise Unreadable("a parameter lacks 'name' or 'in'")
            found[parameter["in"], str(parameter["name"])] = parameter
        parameters = [
            {**found.get(("path", name), {"name": name, "in": "path"}), "required": True}
            for name in dict.fromkeys(PLACEHOLDER.findall(self.path))
        ]
        parameters += [parameter for (place, _), parameter in found.items() if place != "path"]
        if self.document.is_swagger:
            return as_openapi_3(parameters, self._inherited("consumes") or [])
        body = self.document.resolved(self.fields.get("requestBody") or {})
        return parameters, {**body, "content": self.document.content_of(body)}

    @cached_property
    def results(self) -> JSON:
        """Give the media types of the first successful response, each with any schema it has."""
        with suppress(Unreadable, AttributeError, TypeError):  # a call can do without these
            responses = self.fields.get("responses") or {}
            status = min((code for code in responses if code.startswith("2")), default="default")
            response = self.document.resolved(responses.get(status) or {})
            if self.document.is_swagger:
                return dict.fromkeys(self._inherited("produces") or ["application/json"], response)
            return self.document.content_of(response)
        return {}

    @property
    def security(self) -> Any:
        """List the sets of security schemes, of which any one will do, or None if unstated."""
        return self._inherited("security")

    @property
    def server(self) -> str:
        """Give the URL of the first server that names a host, or "" if none does."""
        if self.document.is_swagger:
            return server_of(self.document, self._inherited("schemes") or [])
        levels = (self.fields, self.shared, self.document.root)
        listed = next(filter(None, (level.get("servers") for level in levels)), [{"url": "/"}])
        return next(filter(WHOLE_URL.match, map(self._url_of, listed)), "")

    def _url_of(self, server: JSON) -> str:
        url = server["url"].strip()
        for name, variable in (server.get("variables") or {}).items():
            if "default" in (variable or ()):
                url = url.replace(f"{{{name}}}", str(variable["default"]))
        if _HOST_FIRST.match(url):  # `urljoin` would take it for a path on the document's host
            return f"https://{url}"
        return urljoin(self.document.url or "https:", url)

    def _inherited(self, key: str) -> Any:
        return self.fields.get(key, self.document.root.get(key))


@contextmanager
def skipping(part: object) -> Iterator[None]:
    """Log an error in one part of a document, and go on without that part."""
    try:
        yield
    except Unreadable as error:
        warn(f"skipped {part}: {error}")
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        warn(f"skipped {part}: it is malformed ({type(error).__name__}: {error})")


def operations_of(document: Document) -> list[Operation]:
    paths, operations = document.root.get("paths"), []
    for path, item in paths.items() if isinstance(paths, dict) else ():
        if path.startswith("x-") or not item:
            continue
        with skipping(path):
            item = document.resolved(item)
            listed = {key.upper(): item[key] for key in item if key.lower() in _METHODS}
            for method, fields in {**listed, **(item.get("additionalOperations") or {})}.items():
                with skipping(f"{method} {path}"):
                    if not re.fullmatch("[A-Z][A-Z0-9_-]*", method):  # httpx would change its case
                        raise Unreadable("only a method in capitals can be sent")
                    fields, rooted = document.resolved(fields), "/" + path.removeprefix("/")
                    operations.append(Operation(document, method, rooted, fields, item))
    if not operations:
        raise DefinitionError("the document has no operations under 'paths'")
    return operations
