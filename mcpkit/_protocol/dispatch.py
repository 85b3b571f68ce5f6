"""From a message to its reply: parsing it, finding its method, and encoding what comes back."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from json.encoder import encode_basestring_ascii
from time import perf_counter
from typing import Any

from mcpkit._base.errors import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    ProtocolError,
)
from mcpkit._base.json import JSON, NotJSON, TooDeep, decode, encode, mend_surrogates
from mcpkit._base.log import log
from mcpkit._protocol.exchange import SOURCE, Channel, Exchange
from mcpkit._protocol.failures import as_protocol_error
from mcpkit._protocol.jsonrpc import StructuredResult, Unreadable, error_text, is_id, over_limit
from mcpkit._protocol.middleware import MiddlewareChain
from mcpkit._protocol.request import Directory
from mcpkit._protocol.revisions import SERVER_KEY, adapt_result, incomplete_meta
from mcpkit._protocol.runtime import Settings
from mcpkit._protocol.session import Session
from mcpkit._protocol.signing import Signer
from mcpkit._runtime.pending import drive
from mcpkit._schema.compiler import SchemaConfig
from mcpkit._schema.problems import preview

#: In characters. Most hosts cut or drop a tool's result of this size.
LARGE_RESULT = 100_000


class Method:
    """A protocol method. Its handler takes the dispatcher and the exchange, and gives the result.

    `handshake` limits the method to revisions with a handshake (True) or to stateless ones (False).
    `named_by` is the param that the header `Mcp-Name` mirrors.
    """

    def __init__(
        self,
        handler: Callable[[Any, Exchange], Awaitable[JSON]],
        handshake: bool | None = None,
        named_by: str | None = None,
        cacheable: bool = False,
    ) -> None:
        self.handler, self.handshake = handler, handshake
        self.named_by, self.cacheable = named_by, cacheable

    async def before_middleware(self, dispatcher: Any, exchange: Exchange) -> None:
        """Look up what middleware should know of a request, where the lookup has to be awaited."""


class Dispatcher:
    """The router that gives each request exactly one reply. The features supply the methods."""

    config: SchemaConfig
    catalogue: Directory

    def __init__(self, settings: Settings, signer: Signer, methods: dict[str, Method]) -> None:
        self.settings, self.signer, self.methods = settings, signer, dict(methods)
        self.middleware = MiddlewareChain(self._route)

    def on_large_reply(self, exchange: Exchange, result: JSON) -> None:
        """React to a reply of more than `LARGE_RESULT` characters. A subclass overrides this."""

    def receive(self, message: Any, session: Session, channel: Channel) -> None:
        """Handle one parsed message. This returns as soon as a request has to wait."""
        if type(message) is list and message and "batches" in session.revision.has:
            self._receive_batch(message, session, channel)
        elif fault := _fault_in(message):
            id = message.get("id") if type(message) is dict else None
            refuse(Unreadable(INVALID_REQUEST, fault, id if is_id(id) else None), session, channel)
        elif "method" not in message:
            session.on_answer(message)
            channel.finish(None)
        elif "id" not in message:
            session.on_notification(message)
            channel.finish(None)
        else:
            drive(self._serve(Exchange(self, message, session, channel)))

    def _receive_batch(self, messages: list[Any], session: Session, channel: Channel) -> None:
        if len(messages) > (limit := self.settings.max_pending):
            reason = f"A batch holds at most {limit} messages (max_pending)"
            return refuse(Unreadable(INVALID_REQUEST, reason), session, channel)
        from mcpkit._protocol.batch import Batch

        batch = Batch(channel, len(messages))
        for message in messages:
            self.receive(None if type(message) is list else message, session, batch)

    async def _serve(self, exchange: Exchange) -> None:
        """Serve one request and reply. Any failure, even in encoding, affects only this request."""
        failure, from_client = None, exchange.channel.from_client
        entry, chain = None, self.middleware
        if exchange.runtime.logs_access and from_client:
            from mcpkit._protocol.access import AccessEntry

            entry = AccessEntry(exchange)
        try:
            exchange.normalise()
            if (
                (chain.layers or chain.before_reply)
                and from_client
                and chain.covers(exchange.method)
            ):
                if method := self.methods.get(exchange.method):
                    await method.before_middleware(self, exchange)
                result = await chain.run(exchange)
            else:
                result = await self._route(exchange)
            reply = _result_text(exchange.id, self._adapt_to_revision(exchange, result))
            if len(reply) > LARGE_RESULT and from_client:
                self.on_large_reply(exchange, result)
            if entry:
                entry.on_result(result)
        except GeneratorExit:
            raise
        except BaseException as error:
            if exchange.is_cancelled:
                return
            try:
                failure = as_protocol_error(error, exchange)
                reply = error_text(exchange.id, failure)
            except Exception as unsendable:
                log(f"the error from {exchange.method} could not be sent", unsendable)
                failure = ProtocolError(INTERNAL_ERROR, "Internal error")
                reply = error_text(exchange.id, failure)
        if progress := exchange.progress:
            progress.send_held()
        exchange.finish(reply, failure)

    def _route(self, exchange: Exchange) -> Awaitable[JSON]:
        method = self.methods.get(exchange.method)
        if method and method.handshake in (None, exchange.revision.handshake):
            return method.handler(self, exchange)
        if method and exchange.revision.handshake:
            raise incomplete_meta()
        raise ProtocolError(METHOD_NOT_FOUND, f"Method not found: {preview(exchange.method)}")

    def _adapt_to_revision(self, exchange: Exchange, result: JSON) -> JSON:
        revision = exchange.revision
        if "structured" not in revision.has:
            return adapt_result(exchange.method, result, revision)
        if revision.handshake:
            return result
        result.setdefault("resultType", "complete")
        result["_meta"] = {SERVER_KEY: self.settings.identity, **result.get("_meta", {})}
        method = self.methods.get(exchange.method)
        if method and method.cacheable and result["resultType"] == "complete":
            result.setdefault("ttlMs", int(self.settings.cache_ttl * 1000))
            result.setdefault("cacheScope", self.settings.cache_scope)
            if self.catalogue.is_filtered:
                result["cacheScope"] = "private"
        return result


def parse(data: bytes, max_depth: int) -> Any:
    """Read a message from its bytes, or raise `Unreadable`."""
    try:
        message = decode(data.decode().removeprefix("\ufeff"), max_depth)
        for each in message if type(message) is list else (message,):
            if type(each) is dict and "method" in each:
                each[SOURCE] = data
        return message
    except TooDeep:
        raise over_limit(f"is nested more than {max_depth} deep (max_depth)", data) from None
    except MemoryError:
        raise over_limit("needs more memory than the server has", data) from None
    except (UnicodeDecodeError, json.JSONDecodeError, NotJSON) as error:
        if data[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0" in data[:4]:
            reason = "the input is UTF-16; send UTF-8"
        elif isinstance(error, UnicodeDecodeError):
            reason = f"byte {error.start} is not UTF-8"
        elif b"}\r{" in data:
            reason = "the messages are separated by CR alone; end each with LF or CRLF"
        else:
            reason = f"expected one whole JSON message: {error}"
        raise Unreadable(PARSE_ERROR, f"Parse error: {reason}") from None
    except ValueError:  # Python's own cap on the digits of an integer
        raise over_limit("has an integer with too many digits", data) from None


def _result_text(id: str | int, result: JSON) -> str:
    head = f'{{"jsonrpc":"2.0","id":{id if type(id) is int else mend_surrogates(encode(id))}'
    if type(result) is not StructuredResult or not result.encoded.isascii():
        return f'{head},"result":{mend_surrogates(encode(result))}}}'
    text = encode_basestring_ascii(result["content"][0]["text"])
    rest = {field: result[field] for field in list(result)[2:]} if len(result) > 2 else None
    end = f",{mend_surrogates(encode(rest))[1:]}" if rest else "}"
    return (
        f'{head},"result":{{"content":[{{"type":"text","text":{text}}}],'
        f'"structuredContent":{result.encoded}{end}}}'
    )


def refuse(error: Unreadable, session: Session, channel: Channel) -> None:
    """Answer a message that never became a request."""
    if channel.runtime.logs_access:
        from mcpkit._protocol.access import write_line

        subject = channel.principal.subject if channel.principal else None
        write_line(None, None, subject, f"error:{error.code}", perf_counter())
    channel.finish(error_text(error.id, error, session.null_ids), error)


def _fault_in(message: Any) -> str | None:
    if type(message) is not dict:
        if type(message) is list and message:
            return "Invalid request: this protocol revision has no batches"
        return "Invalid request: expected a JSON object"
    if message.get("jsonrpc") != "2.0":
        return 'Invalid request: "jsonrpc" must be "2.0"'
    if "method" not in message and ("result" in message or "error" in message):
        return None
    if type(message.get("method")) is not str:
        return 'Invalid request: "method" must be a string'
    id = message.get("id", 0)
    if type(id) is not int and not is_id(id):
        return 'Invalid request: "id" must be a string or an integer'
    return None
