"""A REST API as tools, one for each operation of its OpenAPI or Swagger document.

At the start, `_document` loads it, `_operations` reads each operation, and `_arguments` gives that
one flat schema. In a call, `_requests` writes the request, `_sending` sends it, and `_results`
words the response for the model.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mcpkit import DefinitionError, Server

try:
    import httpx  # noqa: F401
    import yaml  # noqa: F401
except ImportError:
    raise DefinitionError("it needs the extra 'openapi': pip install httpx PyYAML") from None

from mcpkit.plugins.openapi._app import App
from mcpkit.plugins.openapi._credentials import Credentials
from mcpkit.plugins.openapi._document import load
from mcpkit.plugins.openapi._names import selected
from mcpkit.plugins.openapi._operations import operations_of
from mcpkit.plugins.openapi._requests import Writer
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
    credentials: str | Mapping[str, str] | None = None,
    credentials_env: str | Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 30,
    max_bytes: int = 10 * 2**20,
    output_schemas: bool = False,
    lifespan: bool = True,
) -> None:
    """Add a tool for each operation of a REST API.

    Args:
        document: OpenAPI 3.0 or 3.1, or Swagger 2.0: a file or URL of JSON or YAML, or a dict.
        app: A FastAPI app to call in this process, or its `module:name`. It has its own document.
        base_url: Where the API is, in place of the document's servers.
        only: The tags, names or paths to serve. As text, with commas between them.
        exclude: Those to leave out.
        prefix: Goes in front of each tool's name.
        credentials: The secret, or one for each security scheme by that scheme's name.
        credentials_env: The same, as names of environment variables.
        headers: Sent with every request.
        timeout: Seconds for a whole exchange with the API.
        max_bytes: The largest response.
        output_schemas: Publish the shapes of results, and send structured content.
        lifespan: False if the app's lifespan runs already, as when this server is mounted in it.
    """
    if document is None and app is None:
        raise DefinitionError("it needs the option 'document' or 'app'")
    if not (timeout > 0 and max_bytes > 0):
        raise DefinitionError("timeout and max_bytes must be above 0")
    local = None if app is None else App(app, max_bytes, lifespan)
    source = load(local.document() if local and document is None else document)
    operations = operations_of(source)
    secrets = Credentials(source, operations, credentials, credentials_env)
    writer = Writer(operations, base_url, headers or {}, secrets, local)
    sender = Sender(secrets, timeout, max_bytes, local)
    tools = Tools(source, writer, sender, secrets, output_schemas)
    tools.add(server, selected(operations, prefix, only, exclude))
    server.lifespan(sender.connected)
    server.needs_files(source.files)
