"""Fetching a document within limits of time and size, with the API's login if it needs one."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import httpx

from mcpkit import DefinitionError, ToolError
from mcpkit.plugins.openapi._credentials import CHALLENGE_SCHEME
from mcpkit.plugins.openapi._document import Document, parse
from mcpkit.plugins.openapi._redacting import Redactor, as_basic
from mcpkit.plugins.openapi._requests import DEFAULT_HEADERS, login_in
from mcpkit.plugins.openapi._sending import Sender, is_same_origin

#: One of the largest documents, that of Microsoft Graph's beta, has 47 MB.
_MAX_BYTES = 64 * 2**20
_LOGIN_ADVICE = "; if it needs the API's login, give base_url, and credentials or headers"


def fetch(
    url: str, base_url: str | None, headers: dict[str, str], secrets: list[str], timeout: float
) -> Document:
    name = re.sub(r"(?<=//)[^/]*@|\?.*", "", url)  # the login or the query may hold a secret
    try:
        address, base = httpx.URL(url), httpx.URL((base_url or "").strip())
        is_api_origin = is_same_origin(address, base)  # only the API's host may see its secrets
        headers = {**login_in(base), **headers} if is_api_origin else {}
        getting = _get(address, login_in(address) | headers, secrets * is_api_origin, timeout)
        with ThreadPoolExecutor() as threads:  # this thread may be running an event loop
            response, body = threads.submit(asyncio.run, getting).result()
    except (ToolError, httpx.InvalidURL) as error:
        raise DefinitionError(f"cannot fetch {name}: {error}") from None
    advice = _LOGIN_ADVICE if response.history or response.status_code in (401, 403) else ""
    if not response.is_success:
        raise DefinitionError(f"cannot fetch {name}: HTTP {response.status_code}{advice}")
    if _is_web_page(body):
        raise DefinitionError(f"{name} is a web page; give the JSON or YAML that it shows{advice}")
    return Document(parse(body, name), url=str(response.url.copy_with(fragment=None)))


async def _get(
    url: httpx.URL, headers: dict[str, str], secrets: list[str], timeout: float
) -> tuple[httpx.Response, bytes]:
    """Request the document without a secret, and then with each secret in `Authorization`."""
    redactor = Redactor().with_secrets(*secrets, f"{url.username}:{url.password}")
    sender, redactor = Sender(timeout, _MAX_BYTES), redactor.with_headers(headers)
    async with sender.connected():
        for login in [{}, *({"authorization": _authorization(secret)} for secret in secrets)]:
            written = httpx.Headers(DEFAULT_HEADERS | headers | login, encoding="utf-8")
            request = httpx.Request("GET", url, headers=written)
            response, body = await sender.send(request, redactor, True, " Give it as a file.")
            is_done = response.is_success and not _is_web_page(body)
            if is_done or CHALLENGE_SCHEME.search(response.headers.get("www-authenticate", "")):
                break
    return response, body


def _authorization(secret: str) -> str:
    if re.match(r"[\w-]+ ", secret):
        return secret
    return f"Basic {as_basic(secret)}" if ":" in secret else f"Bearer {secret}"


def _is_web_page(body: bytes) -> bool:
    return bool(re.match(rb"\s*<[!a-zA-Z]", body))
