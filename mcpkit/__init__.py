"""Turn plain Python functions into a Model Context Protocol server."""

from mcpkit._base.errors import DefinitionError, ProtocolError, ToolError
from mcpkit._features.marks import prompt, resource, tool
from mcpkit._functions.content import (
    Audio,
    Content,
    EmbeddedResource,
    Image,
    Message,
    ResourceLink,
    Result,
    Text,
)
from mcpkit._functions.context import Context
from mcpkit._functions.function import Depends, Within, settings
from mcpkit._functions.questions.question import Question
from mcpkit._protocol.request import CallNext, ClientInfo, Component, Request
from mcpkit._schema.metadata import Field, Secret
from mcpkit._server.modules import main, run
from mcpkit._server.server import Server

__version__ = "0.2.0"

__all__ = [
    "Audio",
    "CallNext",
    "ClientInfo",
    "Component",
    "Content",
    "Context",
    "DefinitionError",
    "Depends",
    "EmbeddedResource",
    "Field",
    "Image",
    "Message",
    "ProtocolError",
    "Question",
    "Request",
    "ResourceLink",
    "Result",
    "Secret",
    "Server",
    "Text",
    "ToolError",
    "Within",
    "main",
    "prompt",
    "resource",
    "run",
    "settings",
    "tool",
]
