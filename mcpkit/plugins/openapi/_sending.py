"""Sending one request: limited in time and size, never retried, and careful with redirects."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

import httpx

from mcpkit import ToolError
from mcpkit.plugins.openapi._app import App, TooLarge
from mcpkit.plugins.openapi._document import warn
from mcpkit.plugins.openapi._redacting import Redactor

_MAX_REDIRECTS = 5
#: The size of httpx's pool. More requests wait here, as httpx scans its own queue at every event.
_MAX_AT_ONCE = 100
_NEVER_SENT = (httpx.ConnectError, httpx.ProxyError)
_HARMLESS_HEADERS = ("accept", "user-agent")
_BODY_HEADERS = ("content-length", "content-type", "transfer-encoding")


class Sender:
    """The connections to one API. All callers share them, so no cookies are kept."""

    def __init__(self, timeout: float, max_bytes: int, app: App | None = None) -> None:
        self._timeout, self._max_bytes, self._app = timeout, max_bytes, app

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self._proxies = {} if self._app else getproxies()
        self._slots = nullcontext() if self._app else asyncio.Semaphore(_MAX_AT_ONCE)
        async with AsyncExitStack() as self._stack:
            if self._app:
                await self._stack.enter_async_context(self._app.running(self._timeout))
            self._clients = {"": self._new_client(None)}
            yield

    def _new_client(self, proxy: str | None) -> httpx.AsyncClient:
        app = self._app
        client = httpx.AsyncClient(
            # Given a transport, httpx ignores the proxy variables. It fails on some common ones.
            transport=httpx.ASGITransport(app) if app else httpx.AsyncHTTPTransport(proxy=proxy),
            auth=httpx.Auth(),  # or a user and password in a URL would replace the token
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            timeout=None,
        )
        self._stack.push_async_callback(client.aclose)
        return client

    def _client_for(self, url: httpx.URL) -> httpx.AsyncClient:
        kind = next((kind for kind in (url.scheme, "all") if kind in self._proxies), "")
        if any(
            _covers(entry, url) for entry in re.findall(r"[^,\s]+", self._proxies.get("no", ""))
        ):
            kind = ""
        if kind not in self._clients:
            proxy = self._proxies[kind]
            try:
                self._clients[kind] = self._new_client(
                    proxy if "://" in proxy else f"http://{proxy}"
                )
            # The error is not shown, since its text may hold the proxy's password.
            except (ImportError, ValueError, httpx.InvalidURL):
                problem = f"{kind.upper()}_PROXY must be an HTTP proxy, or socks5 with httpx[socks]"
                warn(problem)
                raise httpx.ProxyError(problem) from None
        return self._clients[kind]

    async def send(
        self, request: httpx.Request, redactor: Redactor, only_reads: bool, advice: str
    ) -> tuple[httpx.Response, bytes]:
        """Send a request, and return the response with its body, or raise `ToolError`.

        `advice` ends the error's message if the response to a read is too large.
        """
        doubt = "" if only_reads else " It may have acted, so check before you call again."
        redactor.hide_in_logs()
        try:
            return await asyncio.wait_for(self._exchange(request, redactor), self._timeout)
        except asyncio.TimeoutError:
            problem = f"The API did not answer within {self._timeout:g} s.{doubt}"
        except TooLarge:
            problem = f"The API's response is over {self._max_bytes:,} bytes.{doubt or advice}"
        except _NEVER_SENT as error:
            problem = f"The API cannot be reached: {str(error) or type(error).__name__}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = f"The exchange with the API failed ({type(error).__name__}: {error}).{doubt}"
        raise ToolError(redactor.hide(problem))

    async def _exchange(
        self, request: httpx.Request, redactor: Redactor
    ) -> tuple[httpx.Response, bytes]:
        request.read()
        history: list[httpx.Response] = []
        async with self._slots:
            while True:
                response = await self._client_for(request.url).send(request, stream=True)
                async with aclosing(response):
                    redirected = len(history) < _MAX_REDIRECTS and self._follow(response, redactor)
                    if not redirected:
                        response.history = history
                        return response, await self._read(response)
                history.append(response)
                request = redirected

    async def _read(self, response: httpx.Response) -> bytes:
        # A chunk is decompressed before it is counted, so allow only one layer of gzip or deflate,
        # which grows it 1,000 times at most.
        packing = response.headers.get("content-encoding", "")
        if re.findall("gzip|deflate|br|zstd", packing.lower()) not in ([], ["gzip"], ["deflate"]):
            raise httpx.DecodingError(f"a response packed as {packing} cannot be bounded")
        body = bytearray()
        async for chunk in response.aiter_bytes():
            if len(body) + len(chunk) > self._max_bytes:
                raise TooLarge
            body += chunk
        return bytes(body)

    def _follow(self, response: httpx.Response, redactor: Redactor) -> httpx.Request | None:
        """Write the request that a redirect asks for, if that is safe to send."""
        if not response.has_redirect_location:
            return None
        request = response.request
        url, status = request.url.join(response.headers["location"]), response.status_code
        is_read = request.method in ("GET", "HEAD")
        if is_same_origin(url, request.url):
            headers = request.headers.copy()
            # A write may be repeated after 307 or 308, which say that nothing was done.
            if is_read or status in (307, 308):
                return httpx.Request(request.method, url, headers=headers, content=request.content)
            for name in _BODY_HEADERS:
                headers.pop(name, None)
            return httpx.Request("GET", url, headers=headers) if status == 303 else None
        if self._app or not is_read or redactor.hide(str(url)) != str(url):
            return None
        kept = {name: request.headers[name] for name in _HARMLESS_HEADERS}
        return httpx.Request(request.method, url, headers=kept)


def is_same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _covers(entry: str, url: httpx.URL) -> bool:
    """Tell whether an entry of NO_PROXY covers a URL. It is `*`, a network, or a domain."""
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    domain = "." + entry.lower().rpartition("://")[2].lstrip("*.")
    return entry == "*" or any(f".{h}".endswith(domain) for h in (url.host, url.netloc.decode()))
