"""The part of `mcp.types` that tools use. Fields have both SDK 2's and SDK 1's names."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import AnyUrl, BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel, to_snake

from mcpkit.plugins.compat._framework import Framework

JSON = dict[str, Any]
Role = Literal["user", "assistant"]


class Model(BaseModel):
    """An object of the protocol."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, extra="allow", defer_build=True
    )

    def __getattr__(self, name: str) -> Any:
        fields = vars(self)
        return fields[to_snake(name)] if to_snake(name) in fields else super().__getattr__(name)  # type: ignore[misc]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(to_snake(name) if to_snake(name) in vars(self) else name, value)

    @field_validator("uri", mode="before", check_fields=False)
    @classmethod
    def _url_as_text(cls, uri: Any) -> Any:
        return str(uri) if isinstance(uri, AnyUrl) else uri


def on_the_wire(value: Any, framework: Framework) -> Any:
    if isinstance(value, (list, tuple)):
        return [on_the_wire(item, framework) for item in value]
    if not isinstance(value, BaseModel):
        return value
    unknown = _unknown_fields(value) if framework.has_sdk_2_types else None
    return value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=unknown or None)


def _unknown_fields(value: Any) -> dict[Any, Any]:
    """Find the unknown fields at any depth, in the form of pydantic's `exclude`."""
    if isinstance(value, list):
        return {at: found for at, item in enumerate(value) if (found := _unknown_fields(item))}
    if not isinstance(value, Model):
        return {}
    inside = {name: found for name, item in vars(value).items() if (found := _unknown_fields(item))}
    return inside | dict.fromkeys(value.model_extra or (), True)


class Annotations(Model):
    """Whom a block or a resource is for, and how much it matters."""

    audience: list[Role] | None = None
    priority: float | None = Field(default=None, ge=0, le=1)


class ToolAnnotations(Model):
    """Hints on what a tool does."""

    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class Icon(Model):
    """A picture for a host to show."""

    src: str
    mime_type: str | None = None
    sizes: list[str] | None = None


class TextResourceContents(Model):
    """A resource's text."""

    uri: str
    mime_type: str | None = None
    meta: JSON | None = Field(default=None, alias="_meta")
    text: str


class BlobResourceContents(Model):
    """A resource's bytes, in base64."""

    uri: str
    mime_type: str | None = None
    meta: JSON | None = Field(default=None, alias="_meta")
    blob: str


class Block(Model):
    """Any content block. Each lists all its fields, since their order shows in JSON text."""


class TextContent(Block):
    """A block of text."""

    type: Literal["text"] = "text"
    text: str
    annotations: Annotations | None = None
    meta: JSON | None = Field(default=None, alias="_meta")


class ImageContent(Block):
    """An image, in base64."""

    type: Literal["image"] = "image"
    data: str
    mime_type: str
    annotations: Annotations | None = None
    meta: JSON | None = Field(default=None, alias="_meta")


class AudioContent(Block):
    """A sound, in base64."""

    type: Literal["audio"] = "audio"
    data: str
    mime_type: str
    annotations: Annotations | None = None
    meta: JSON | None = Field(default=None, alias="_meta")


class EmbeddedResource(Block):
    """A resource's contents, as a block."""

    type: Literal["resource"] = "resource"
    resource: TextResourceContents | BlobResourceContents
    annotations: Annotations | None = None
    meta: JSON | None = Field(default=None, alias="_meta")


class Resource(Model):
    """A resource as it is listed."""

    name: str
    title: str | None = None
    uri: str
    description: str | None = None
    mime_type: str | None = None
    size: int | None = None
    icons: list[Icon] | None = None
    annotations: Annotations | None = None
    meta: JSON | None = Field(default=None, alias="_meta")


class ResourceLink(Resource, Block):
    """A pointer to a resource."""

    type: Literal["resource_link"] = "resource_link"


ContentBlock = TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource


class CallToolResult(Model):
    """A tool's whole result."""

    meta: JSON | None = Field(default=None, alias="_meta")
    content: list[ContentBlock]
    structured_content: Any = None
    is_error: bool = False


class PromptMessage(Model):
    """One turn of a prompt."""

    role: Role
    content: ContentBlock


class Tool(Model):
    """A tool as it is listed."""

    name: str
    title: str | None = None
    description: str | None = None
    input_schema: JSON
    output_schema: JSON | None = None
    icons: list[Icon] | None = None
    annotations: ToolAnnotations | None = None
    meta: JSON | None = Field(default=None, alias="_meta")


class ErrorData(Model):
    """A JSON-RPC error."""

    code: int
    message: str
    data: Any = None
