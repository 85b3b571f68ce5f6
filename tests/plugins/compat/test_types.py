"""The protocol's types, as published servers import and fill them."""

import pytest

from tests.plugins.compat.support import installed, serving

pytestmark = pytest.mark.slow

WITH_UNKNOWN_FIELDS = """
from mcp.types import Annotations, CallToolResult, TextContent, ToolAnnotations

BLOCK = TextContent(text="hi", odd=1, annotations=Annotations(priority=1, odd=1))
app.tool(name="block", annotations={"readOnlyHint": True, "odd": 1})(lambda: BLOCK)
whole = CallToolResult(content=[BLOCK], structuredContent={"odd": 1})
app.tool(name="whole", annotations=ToolAnnotations(readOnlyHint=True, odd=1))(lambda: whole)
app.resource("a://b", name="b", annotations={"priority": 1, "odd": 1})(lambda: "b")
"""


@pytest.mark.parametrize(
    ("framework", "versions", "kept"),
    [
        ("sdk1", {}, {"odd": 1}),
        ("sdk2", {}, {}),
        ("fastmcp", {"fastmcp": "3.4.0"}, {"odd": 1}),
        ("fastmcp", {"fastmcp": "4.0.0"}, {}),
    ],
)
def test_unknown_fields_are_sent_only_where_they_were(tmp_path, framework, versions, kept):
    environment = installed(tmp_path, **versions)
    with serving(tmp_path, framework, WITH_UNKNOWN_FIELDS, env=environment) as peer:
        tools = peer.request("tools/list")["result"]["tools"]
        [resource] = peer.request("resources/list")["result"]["resources"]
        block, whole = peer.call("block"), peer.call("whole")
    assert [tool["annotations"] for tool in tools] == [{"readOnlyHint": True, **kept}] * 2
    assert resource["annotations"] == {"priority": 1, **kept}
    sent = {"type": "text", "text": "hi", "annotations": {"priority": 1, **kept}, **kept}
    assert block["content"] == [sent]
    if versions == {"fastmcp": "3.4.0"}:  # it sends a CallToolResult as any other model
        whole = whole["structuredContent"]
        assert whole["content"][0]["odd"] == 1
    else:
        assert whole["content"] == [sent]
    assert whole["structuredContent"] == {"odd": 1}


@pytest.mark.parametrize("module", ["fastmcp.tools.tool", "fastmcp.tools.base"])
def test_content_types_come_from_the_module_of_tools_too(tmp_path, module):
    source = f"""
        from {module} import TextContent, ToolAnnotations, ToolResult

        @app.tool(annotations=ToolAnnotations(title="Greet"))
        def greet():
            return ToolResult([TextContent(type="text", text="hi")])
    """
    with serving(tmp_path, "fastmcp", source) as peer:
        assert peer.text("greet") == "hi"


def test_a_resource_is_a_value_and_no_content_block(tmp_path):
    source = """
        from mcp.types import Resource

        @app.tool()
        def find() -> Resource:
            return Resource(name="b", uri="a://b", mimeType="text/plain")
    """
    with serving(tmp_path, "sdk2", source) as peer:
        result = peer.call("find")
    assert result["content"][0]["type"] == "text"
    assert result["structuredContent"]["mimeType"] == "text/plain"


def test_sdk_1_promises_a_blocks_type_and_a_real_uri(tmp_path):
    source = """
        from mcp.types import EmbeddedResource

        @app.tool()
        def read() -> EmbeddedResource: ...
    """
    with serving(tmp_path, "sdk1", source) as peer:
        schema = peer.request("tools/list")["result"]["tools"][0]["outputSchema"]
    assert schema["required"] == ["type", "resource"]
    assert "default" not in schema["properties"]["type"]
    assert schema["$defs"]["TextResourceContents"]["properties"]["uri"]["format"] == "uri"
