"""Resources and resource templates: their definitions, and `resources/read`."""

from __future__ import annotations

from collections.abc import Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from mcpkit._base.errors import INVALID_PARAMS, DefinitionError, ProtocolError
from mcpkit._base.json import JSON, encode_readable
from mcpkit._features.completion import Completable, CompletableOptions
from mcpkit._features.service import Service
from mcpkit._features.uri_template import UriTemplate
from mcpkit._functions.content import as_list, as_resource_contents, resource_contents
from mcpkit._functions.results import HintFilter, dump
from mcpkit._protocol.exchange import Exchange
from mcpkit._schema.foreign import as_plain, family_of, is_attachment
from mcpkit._schema.problems import preview

if TYPE_CHECKING:
    from mcpkit._functions.questions.conversation import Conversation


class ResourceOptions(CompletableOptions, total=False):
    """The options of a resource."""

    mime_type: str
    """The MIME type of the contents. By default it follows from what the function returns."""
    annotations: Mapping[str, Any]
    """Hints for the client, such as `audience` and `priority`."""
    cache_ttl: float
    """Seconds for which a client may keep what it has read."""


class Resource(Completable):
    """A function that gives the contents at one URI, or at any that fits a template."""

    kind = "resource"
    option_names = ResourceOptions.__optional_keys__ | {"uri"}

    @property
    def key(self) -> str:
        return str(self.options["uri"])

    @property
    def is_template(self) -> bool:
        return "{" in self.key

    @property
    def table(self) -> str:
        return "templates" if self.is_template else "resources"

    def _build(self, final: bool) -> None:
        self.template = template = UriTemplate(self.key)
        self._filter = HintFilter(self.signature, self.config)
        text = self._describe(final)
        for name in template.names:
            if name not in self.parameters.by_key:
                raise DefinitionError(f"{self.key} has {{{name}}}; add a parameter of that name")
        for member in self.parameters.members:
            if member.required and member.key not in template.path_names:
                raise DefinitionError(
                    f"parameter {member.name!r}: put it in the URI's path, or give it a default"
                )
        self._define(
            text,
            **{"uriTemplate" if self.is_template else "uri": self.key},
            mimeType=self.options.get("mime_type"),
            annotations=self.options.get("annotations"),
        )

    def read(
        self, conversation: Conversation, uri: str, matched: dict[str, list[str]]
    ) -> Coroutine[Any, Any, list[JSON] | None]:
        """Call the function, and give the contents, or None if it finds nothing at this URI."""
        return self._call(
            conversation.first,
            self.function,
            lambda: self._load(self._decode(matched)),
            lambda value: self._render(uri, value),
            conversation,
        )

    def _decode(self, matched: dict[str, list[str]]) -> JSON:
        from urllib.parse import unquote

        arguments: JSON = {}
        for name, encoded in matched.items():
            if name not in self.template.names:
                raise ProtocolError(INVALID_PARAMS, f"{self.key} takes no {name[:60]!r}")
            kinds = self.parameters.by_key[name].codec.kinds
            wants_list = list in kinds and str not in kinds
            if wants_list and name not in self.template.exploded:
                encoded = [item for value in encoded for item in value.split(",")]
            try:
                values = [unquote(value, errors="strict") for value in encoded]
            except UnicodeDecodeError:
                message = f"{name} is not percent-encoded UTF-8"
                raise ProtocolError(INVALID_PARAMS, message) from None
            for value in values:
                if self.template.leaves_folder(name, value):
                    message = f"{name} may not be an absolute path, or have a '..' in its path"
                    raise ProtocolError(INVALID_PARAMS, message)
            arguments[name] = values if wants_list or len(values) > 1 else values[0]
        return arguments

    def _render(self, uri: str, value: Any) -> list[JSON] | None:
        if value is None:
            return None
        parts = as_list(value)
        if any(is_attachment(type(part)) and type(part) not in self.config.types for part in parts):
            return [as_resource_contents(uri, part) for part in parts]
        cls: type = type(value)
        if family_of(cls) in ("buffer", "bytes file", "lazy"):
            value = as_plain(value)
        mime_type = self.options.get("mime_type")
        if not isinstance(value, (str, bytes, bytearray)):
            value = encode_readable(dump(self._filter, value))
            mime_type = mime_type or "application/json"
        return [resource_contents(uri, value, mime_type)]


async def read_resource(service: Service, exchange: Exchange) -> JSON:
    from mcpkit._functions.questions.conversation import with_answers

    uri = exchange.text("uri")
    found = service.catalogue.seen_by(exchange).find_resource(uri)

    async def attempt(conversation: Conversation) -> JSON:
        contents = found and await found[0].read(conversation, uri, found[1])
        if not found or contents is None:
            code, data = exchange.revision.not_found_code, {"uri": uri[:2048]}
            raise ProtocolError(code, f"Resource not found: {preview(uri)}", data)
        if (meta := found[0].options.get("meta")) and "meta" in exchange.revision.has:
            contents = [{**part, "_meta": meta} for part in contents]
        result: JSON = {"contents": contents}
        ttl = 0 if conversation.answers else found[0].options.get("cache_ttl", 0)
        return result if exchange.revision.handshake else {**result, "ttlMs": int(ttl * 1000)}

    return await with_answers(
        service, exchange, attempt, bool(found and found[0].replays(exchange))
    )
