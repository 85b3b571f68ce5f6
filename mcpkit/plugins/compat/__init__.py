"""Running servers that were written for the official SDK or FastMCP on mcpkit.

`python -m mcpkit compat` lets these classes stand in for the modules `mcp` and `fastmcp`. An author
may instead import them from here. Pydantic still reads a server's arguments, and results keep the
shape that its framework gave them. mcpkit supplies the protocol and the transports underneath.
"""

from __future__ import annotations

from mcpkit.plugins.compat._context import Context
from mcpkit.plugins.compat._fastmcp import FastMCP
from mcpkit.plugins.compat._sdk import FastMCP1, MCPServer
from mcpkit.plugins.compat._types import (
    Annotations,
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    ErrorData,
    Icon,
    ImageContent,
    PromptMessage,
    ResourceLink,
    TextContent,
    TextResourceContents,
    ToolAnnotations,
)
from mcpkit.plugins.compat._values import (
    AssistantMessage,
    Audio,
    Image,
    MCPError,
    Message,
    ResourceError,
    ToolError,
    ToolResult,
    UserMessage,
)

__all__ = [
    "Annotations",
    "AssistantMessage",
    "Audio",
    "AudioContent",
    "BlobResourceContents",
    "CallToolResult",
    "Context",
    "EmbeddedResource",
    "ErrorData",
    "FastMCP",
    "FastMCP1",
    "Icon",
    "Image",
    "ImageContent",
    "MCPError",
    "MCPServer",
    "Message",
    "PromptMessage",
    "ResourceError",
    "ResourceLink",
    "TextContent",
    "TextResourceContents",
    "ToolAnnotations",
    "ToolError",
    "ToolResult",
    "UserMessage",
]
