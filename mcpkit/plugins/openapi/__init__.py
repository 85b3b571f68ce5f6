"""A REST API as tools, one for each operation of its OpenAPI or Swagger document.

At the start, `_document` loads the document, `_operations` reads each operation, and `_arguments`
gives each one a flat schema. In a call, `_requests` writes the request, `_sending` sends it, and
`_results` turns the response into a result for the model.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcpkit import DefinitionError, Request, Server

try:
    import httpx  # noqa: F401
    import yaml  # noqa: F401
except ImportError:
    raise DefinitionError("it needs the extra 'openapi': pip install httpx PyYAML") from None

from mcpkit.plugins.openapi._app import App
from mcpkit.plugins.openapi._credentials import Credentials, bare_secrets
from mcpkit.plugins.openapi._document import Document, load, warn
from mcpkit.plugins.openapi._fetching import fetch
from mcpkit.plugins.openapi._names import selected
from mcpkit.plugins.openapi._operations import operations_of
from mcpkit.plugins.openapi._requests import Writer, checked_headers
from mcpkit.plugins.openapi._routes import Routes
from mcpkit.plugins.openapi._schemas import Schemas
from mcpkit.plugins.openapi._sending import Sender
from mcpkit.plugins.openapi._tools import Tools

__all__ = ["setup"]


def setup(
    server: Server,
    document: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    app: Any = None,
    base_url: str | None = None,
    only: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] = (),
    prefix: str = "",
    credentials: str | Mapping[str, str] | Callable[[Request], Any] | None = None,
    credentials_env: str | Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 30,
    max_bytes: int = 10 * 2**20,
    output_schemas: bool = False,
    lifespan: bool = True,
) -> None:
    """Add a tool for each operation of a REST API.

    Args:
        document: OpenAPI 3.0 to 3.2, or Swagger 2.0: a file or URL of JSON or YAML, or a dict.
        app: A FastAPI app to call in this process, or its `module:name`. It has its own document.
        base_url: Where the API is, in place of the document's servers.
        only: The tags, names or paths to serve. As text, with commas between them.
        exclude: Those to leave out.
        prefix: Goes in front of each tool's name.
        credentials: The secret, or one for each security scheme by that scheme's name. A function
            of the `Request` gives each caller's own, or None to refuse the call.
        credentials_env: The names of environment variables that hold the secrets.
        headers: Sent with every request. Beside a function as `credentials`, a header that is a
            credential is sent only to fetch the document.
        timeout: Seconds for a whole exchange with the API.
        max_bytes: The largest response.
        output_schemas: Publish the shapes of results, and send structured content.
        lifespan: False if the app's lifespan runs already, as when this server is mounted in it.
    """
    if document is None and app is None:
        raise DefinitionError("it needs the option 'document' or 'app'")
    if not (timeout > 0 and max_bytes > 0):
        raise DefinitionError("timeout and max_bytes must be above 0")
    if callable(credentials) and credentials_env:
        raise DefinitionError("give a function as credentials, or credentials_env, but not both")
    local = None if app is None else App(app, max_bytes, lifespan)
    sender, headers = Sender(timeout, max_bytes, local), checked_headers(headers or {})
    address = base_url or ("http://localhost" if local else None)
    tried: set[str] = set()

    def add_tools(source: Document) -> None:
        operations = operations_of(source)
        account = Credentials(operations, credentials, credentials_env)
        writer = Writer(Routes(operations, local), address, headers, account)
        for name in () if source.url else writer.withheld:
            warn(f"the header {name!r} is not sent, since each caller acts as their own account")
        tools = Tools(Schemas(source), writer, sender, account, output_schemas)
        tools.add(server, selected(operations, prefix, only, exclude), tried)
        server.needs_files(source.files)

    if local and document is None:
        local.watch(lambda described: add_tools(load(described)))
    elif isinstance(document, str) and re.match("(?i)https?://", document):
        secrets = bare_secrets(credentials, credentials_env)
        add_tools(fetch(document, base_url, headers, secrets, timeout))
    else:
        add_tools(load(document))
    server.lifespan(sender.connected)
