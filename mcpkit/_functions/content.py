"""What a function can return beyond plain values: content blocks, messages, a whole result."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from mcpkit._base.json import JSON, without_none
from mcpkit._schema.codec import MISSING
from mcpkit._schema.foreign import Attachment, as_plain, is_attachment, picture_file

#: The protocol's names for the hints that a tool also takes as options.
HINTS = {
    "read_only": "readOnlyHint",
    "destructive": "destructiveHint",
    "idempotent": "idempotentHint",
    "open_world": "openWorldHint",
}
_CAMEL_CASE = {
    **HINTS,
    **{f"{k}_hint": v for k, v in HINTS.items()},
    "last_modified": "lastModified",
}
#: The bytes with which a file of each common image type begins.
_IMAGE_STARTS = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "svg+xml": rb".*?<(\w+:)?svg",
}


class Content(Attachment):
    """The base class of content blocks, for type hints. Create a subclass, such as `Text`."""

    def __init__(self, kind: str, annotations: Mapping[str, Any] | None, **fields: Any) -> None:
        self._block = without_none(
            type=kind, **fields, annotations=annotations and annotations_of(annotations)
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {str(self._block)[:80]}>"


class Text(Content):
    """A block of text."""

    def __init__(self, text: str, *, annotations: Mapping[str, Any] | None = None) -> None:
        super().__init__("text", annotations, text=_checked(text, str, "text"))


class Image(Content):
    """An image, from the bytes of its file."""

    def __init__(
        self, data: bytes, mime_type: str, *, annotations: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__("image", annotations, **_media(data, mime_type, "image"))
        start = _IMAGE_STARTS.get(mime_type.lower().removeprefix("image/").replace("jpg", "jpeg"))
        if start and not re.match(start, as_plain(data), re.DOTALL):
            raise ValueError(f"these bytes are no {mime_type} file; give those of a saved image")


class Audio(Content):
    """A sound, from the bytes of its file."""

    def __init__(
        self, data: bytes, mime_type: str, *, annotations: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__("audio", annotations, **_media(data, mime_type, "audio"))


class ResourceLink(Content):
    """A pointer to a resource that the client may read."""

    def __init__(
        self,
        uri: str,
        name: str | None = None,
        *,
        description: str | None = None,
        mime_type: str | None = None,
        annotations: Mapping[str, Any] | None = None,
    ) -> None:
        fields = {"uri": _checked(uri, str, "uri"), "name": name or uri, "description": description}
        super().__init__("resource_link", annotations, **fields, mimeType=mime_type)


class EmbeddedResource(Content):
    """A resource's text or bytes, sent along with its URI."""

    def __init__(
        self,
        uri: str,
        data: str | bytes,
        mime_type: str | None = None,
        *,
        annotations: Mapping[str, Any] | None = None,
    ) -> None:
        contents = resource_contents(_checked(uri, str, "uri"), data, mime_type)
        super().__init__("resource", annotations, resource=contents)


class Message:
    """One message of a prompt, or of a conversation given to `ctx.sample`."""

    def __init__(self, content: str | Content, role: Literal["user", "assistant"] = "user") -> None:
        if role not in ("user", "assistant"):
            raise ValueError(f"a role is 'user' or 'assistant', not {role!r}")
        self._message = {"role": role, "content": block_of(content)}


class Result:
    """A tool's result, for when you need to set its content, structured value or `_meta` yourself.

    Without `content`, the text is `structured` as JSON.
    """

    def __init__(
        self,
        content: str | Content | Sequence[str | Content] | None = None,
        *,
        structured: Any = MISSING,
        is_error: bool = False,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        self._blocks = None if content is None else [block_of(part) for part in as_list(content)]
        self._structured, self._is_error, self._meta = structured, is_error, meta


def as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else [value]


def annotations_of(given: Any) -> Any:
    """Convert annotations, from a dict or an object such as the SDK's, to the protocol's names."""
    if hasattr(given, "model_dump"):
        given = given.model_dump(mode="json", by_alias=True, exclude_none=True)
    elif not isinstance(given, Mapping):
        names = getattr(given, "__dict__", None) or getattr(given, "__slots__", None)
        if names is not None or hasattr(given, "__dict__"):
            given = without_none(**{name: getattr(given, name, None) for name in names or ()})
    if not isinstance(given, Mapping):
        return given
    return {_CAMEL_CASE.get(key, key): value for key, value in given.items()}


def block_of(content: Any) -> JSON:
    if isinstance(content, str):
        return {"type": "text", "text": content}
    if isinstance(content, Content):
        return content._block
    if isinstance(text := as_plain(content), str):  # such as Django's lazy text
        return block_of(text)
    if is_attachment(type(content)):
        return Image(*picture_file(content))._block
    raise TypeError(f"expected text or a content block, got {type(content).__name__}")


def messages_of(value: Any) -> list[JSON]:
    messages = []
    for item in as_list(value):
        if not isinstance(item, Mapping):
            messages.append(item if isinstance(item, Message) else Message(item))
        elif item.keys() == {"role", "content"}:
            messages += [Message(_content_of(p), item["role"]) for p in as_list(item["content"])]
        else:
            raise TypeError('a message is a Message, or a dict of "role" and "content" alone')
    return [message._message for message in messages]


def _content_of(part: Any) -> Any:
    match part:
        case {"type": "text", "text": str(text)}:
            return Text(text, annotations=part.get("annotations"))
        case {"type": "image" | "audio" as kind, "data": str(data), "mimeType": str(mime_type)}:
            return Content(kind, part.get("annotations"), data=data, mimeType=mime_type)
        case {"type": "resource", "resource": {"uri": str()} as contents}:
            return Content("resource", part.get("annotations"), resource=contents)
        case {"type": "resource_link", "uri": str(), "name": str()}:
            fields: JSON = {k: v for k, v in part.items() if k not in ("type", "annotations")}
            return Content("resource_link", part.get("annotations"), **fields)
    return part


def as_resource_contents(uri: str, content: Any) -> JSON:
    """Convert a content block or a picture to the contents of a resource."""
    block = block_of(content)
    if "data" in block:
        return {"uri": uri, "mimeType": block["mimeType"], "blob": block["data"]}
    if block["type"] == "resource_link":
        return resource_contents(uri, block["uri"], "text/uri-list")
    return block.get("resource") or resource_contents(uri, block["text"], None)


def resource_contents(uri: str, data: str | bytes, mime_type: str | None) -> JSON:
    if isinstance(data, str):
        return {"uri": uri, "mimeType": mime_type or "text/plain", "text": data}
    return {"uri": uri, "mimeType": mime_type or "application/octet-stream", "blob": _base64(data)}


def _media(data: bytes, mime_type: str, family: str) -> JSON:
    if not _checked(mime_type, str, "mime_type").startswith(f"{family}/"):
        raise ValueError(f"mime_type must start with '{family}/', got {mime_type!r}")
    return {"data": _base64(data), "mimeType": mime_type}


def _base64(data: bytes) -> str:
    from binascii import b2a_base64

    raw = data if isinstance(data, bytearray) else _checked(as_plain(data), bytes, "data")
    return b2a_base64(raw, newline=False).decode()


def _checked(value: Any, cls: type, name: str) -> Any:
    if not isinstance(value, cls):
        raise TypeError(f"{name} must be {cls.__name__}, got {type(value).__name__}")
    return value
