"""The methods by which a client learns what the server is and has."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from mcpkit._base.json import JSON, without_none
from mcpkit._features.component import BaseComponent
from mcpkit._features.service import Service
from mcpkit._features.subscriptions import listen_in_session
from mcpkit._protocol.dispatch import Method
from mcpkit._protocol.exchange import Exchange
from mcpkit._protocol.revisions import SUPPORTED, Revision, adapt_definition


async def initialize(service: Service, exchange: Exchange) -> JSON:
    session, revision = exchange.session, exchange.shake_hands()
    capabilities = _capabilities(service, exchange, revision)
    session.takes_logs = "logging" in capabilities
    if exchange.channel.stays_open:
        listen_in_session(service, session, exchange.channel.send, exchange.view._without_params())
    return without_none(
        protocolVersion=revision.date,
        capabilities=capabilities,
        serverInfo=adapt_definition(service.settings.identity, revision),
        instructions=service.settings.instructions,
    )


async def discover(service: Service, exchange: Exchange) -> JSON:
    return without_none(
        supportedVersions=SUPPORTED,
        capabilities=_capabilities(service, exchange, exchange.revision),
        instructions=service.settings.instructions,
    )


async def ping(service: Service, exchange: Exchange) -> JSON:
    return {}


METHODS = {
    "initialize": Method(initialize, handshake=True),
    "ping": Method(ping, handshake=True),
    "server/discover": Method(discover, handshake=False, cacheable=True),
}


def _capabilities(service: Service, exchange: Exchange, revision: Revision) -> JSON:
    components = service.catalogue.seen_by(exchange).all()
    tables = {component.table for component in components}
    is_live = not (revision.handshake and exchange.session.cannot_remember)

    def may_log(component: BaseComponent) -> bool:
        hooks = service.interceptors if component.kind == "tool" else ()
        return component.takes_context or any(hook_for(component) for hook_for in hooks)

    capabilities: JSON = {}
    if "tools" in tables:
        capabilities["tools"] = {"listChanged": is_live}
    if tables & {"resources", "templates"}:
        capabilities["resources"] = {"listChanged": is_live, "subscribe": is_live}
    if "prompts" in tables:
        capabilities["prompts"] = {"listChanged": is_live}
    if tables & {"prompts", "templates"} and "completions" in revision.has:
        capabilities["completions"] = {}
    if is_live and (service.has_method_that_logs or any(map(may_log, components))):
        capabilities["logging"] = {}
    if service.extensions:
        capabilities["extensions"] = service.extensions
    return capabilities


def list_method(table: str, field: str) -> Method:
    """Make the method that lists one of the catalogue's tables, in the result's key `field`."""

    async def list_page(service: Service, exchange: Exchange) -> JSON:
        cursor, size = exchange.params.get("cursor"), service.settings.page_size
        page, cursor = service.catalogue.seen_by(exchange).page(table, cursor, size)
        if service.catalogue.is_filtered:
            exchange.session.viewer = exchange.view._without_params()
        result: JSON = {field: [adapt_definition(c.definition, exchange.revision) for c in page]}
        return {**result, "nextCursor": cursor} if cursor else result

    return Method(list_page, cacheable=True)


async def all_pages(get_page: Callable[[JSON], Awaitable[JSON]], field: str) -> list[JSON]:
    """Follow a list's cursors, as a client does. `get_page` takes the params of each request."""
    page = await get_page({})
    items = list(page[field])
    while page.get("nextCursor"):
        page = await get_page({"cursor": page["nextCursor"]})
        items += page[field]
    return items
