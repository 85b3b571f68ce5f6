"""The sample server is the same on the official SDK and under `compat`."""

import sys
from typing import Generic

import mcp
import pytest

from mcpkit import DefinitionError
from mcpkit.plugins.compat import MCPServer
from tests.plugins.compat.differences import differences
from tests.wire import Peer, write_module

pytestmark = pytest.mark.slow


def test_nothing_differs():
    assert hasattr(mcp.server, "MCPServer")
    assert differences(sys.executable, "sdk2") == {}


def test_no_attribute_of_the_original_seems_absent():
    ours = MCPServer("ours")
    for name in set(dir(mcp.server.MCPServer("theirs"))) - {*dir(ours), *dir(Generic)}:
        if not name.startswith("__"):
            with pytest.raises(DefinitionError, match=name):
                hasattr(ours, name)


def test_a_class_of_the_real_framework_that_was_left_over_is_refused(tmp_path):
    def hinted(ctx: mcp.server.mcpserver.Context): ...

    with pytest.raises(DefinitionError, match=r"mcp\..*Context"):
        MCPServer().add_tool(hinted)
    source = """
        from mcp.types import TextContent
        from mcpkit.plugins.compat import FastMCP

        app = FastMCP()
        app.tool(lambda: [TextContent(text="hi")], name="greet")
        app.run()
    """
    with Peer(command=[sys.executable, write_module(tmp_path, source)]) as peer:
        peer.greet()
        assert "TextContent, the framework's own class, is not covered" in peer.text("greet")
