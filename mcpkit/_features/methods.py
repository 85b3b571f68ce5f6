"""The protocol's own methods, gathered from the features that answer them.

Most servers have only tools, so the code for resources and prompts is imported on first need.
"""

from collections.abc import Callable
from typing import Any

from mcpkit._features import discovery, subscriptions, tools
from mcpkit._protocol.dispatch import Method


def _handler(module: str, name: str) -> Callable[..., Any]:
    return lambda *given: getattr(__import__(f"mcpkit._features.{module}", fromlist=[name]), name)(
        *given
    )


BUILT_IN = {
    **discovery.METHODS,
    **subscriptions.METHODS,
    "tools/list": discovery.list_method("tools", "tools"),
    "tools/call": Method(tools.call_tool, named_by="name"),
    "resources/list": discovery.list_method("resources", "resources"),
    "resources/templates/list": discovery.list_method("templates", "resourceTemplates"),
    "resources/read": Method(
        _handler("resources", "read_resource"), named_by="uri", cacheable=True
    ),
    "prompts/list": discovery.list_method("prompts", "prompts"),
    "prompts/get": Method(_handler("prompts", "get_prompt"), named_by="name"),
    "completion/complete": Method(_handler("completion", "complete")),
}
