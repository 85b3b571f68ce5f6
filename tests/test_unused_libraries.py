"""A server imports no data library that its own code does not."""

import json
from importlib.util import find_spec

import pytest

from tests.wire import ERAS, Peer, write_module

LIBRARIES = ["PIL", "fastapi", "matplotlib", "numpy", "pandas", "polars", "pydantic"]
SOURCE = """
    import io, math, sys
    from dataclasses import dataclass
    from mcpkit import Context, Image, prompt, resource, tool

    @dataclass
    class Row:
        price: float | None
        data: bytes

    @tool(annotations={"read_only_hint": True})
    def rows(ctx: Context) -> list[Row]:
        return [Row(ctx.once("price", lambda: math.nan), memoryview(b"a"))]

    @tool
    @prompt
    @resource("x://picture")
    def picture():
        return [Image(io.BytesIO(b"GIF89a"), "image/gif"), "A caption."]

    @tool
    def unknown():
        return object()

    @tool
    def modules():
        return sorted(sys.modules)
"""


@pytest.mark.parametrize("era", ERAS)
def test_no_kind_of_result_imports_one(tmp_path, era):
    assert all(map(find_spec, LIBRARIES))
    with Peer(write_module(tmp_path, SOURCE)) as peer:
        peer.greet(era)
        assert len(peer.request("tools/list")["result"]["tools"]) == 4
        assert peer.text("rows") == '[{"price":null,"data":"YQ=="}]'
        assert peer.call("picture")["content"][0]["type"] == "image"
        assert "result" in peer.request("prompts/get", {"name": "picture"})
        assert "result" in peer.request("resources/read", {"uri": "x://picture"})
        assert peer.call("unknown")["isError"]
        assert set(json.loads(peer.text("modules"))).isdisjoint(LIBRARIES)


def test_one_library_does_not_bring_in_the_others(tmp_path):
    source = """
        import sys, numpy
        from mcpkit import tool

        @tool
        def numbers() -> numpy.ndarray:
            return numpy.arange(2)

        @tool
        def modules():
            return sorted(sys.modules)
    """
    with Peer(write_module(tmp_path, source)) as peer:
        peer.greet()
        assert peer.text("numbers") == "[0,1]"
        assert set(json.loads(peer.text("modules"))) & set(LIBRARIES) == {"numpy"}
