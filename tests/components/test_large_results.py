"""Without the plugin `budget` nothing is cut, but the log says once what hosts will do."""

import re

import pytest

from tests.wire import REVISIONS, Peer, write_module

SERVED = """
    from mcpkit import EmbeddedResource, Image, Result, Server

    server = Server("large")
    server.tool(lambda length=100_001: "a" * length, name="text")
    server.tool(lambda: ["a" * 60_000, EmbeddedResource("memo://a", "a" * 60_000)], name="blocks")
    server.tool(lambda: Result("Done", structured={"a": "a" * 100_000}), name="structured")
    server.tool(lambda: Image(b"GIF8" * 50_000, "image/gif"), name="image")
    server.tool(lambda: "é" * 100_000, name="accents")
    server.tool(lambda: {"a": "a" * 60_000}, name="twice", output_schema={"type": "object"})
"""


def warnings_of(peer):
    peer.finish()
    return re.findall(r'tool (\w+) gave ([\d,]+) characters.*use\("budget"\)', peer.stderr)


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_first_large_result_of_each_tool_names_the_plugin(tmp_path, revision):
    with Peer(write_module(tmp_path, SERVED)) as peer:
        peer.greet(revision)
        for length in (100_000, 100_001, 200_000):
            assert peer.text("text", length=length) == "a" * length
        peer.call("blocks")
        assert warnings_of(peer) == [("text", "100,001"), ("blocks", "120,000")]


def test_structured_content_counts(tmp_path):
    with Peer(write_module(tmp_path, SERVED)) as peer:
        peer.greet()
        peer.call("structured")
        assert warnings_of(peer) == [("structured", "100,008")]


def test_images_escapes_and_the_copy_as_text_do_not_count(tmp_path):
    with Peer(write_module(tmp_path, SERVED)) as peer:
        peer.greet()
        assert not any(peer.call(name).get("isError") for name in ("image", "accents", "twice"))
        assert warnings_of(peer) == []
