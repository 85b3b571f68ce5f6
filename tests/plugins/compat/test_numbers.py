"""Infinity and NaN reach the model in the words of the framework that is stood in for."""

import json
import sys

import pytest

from tests.wire import Peer, write_module

pytestmark = pytest.mark.slow

SOURCE = """
from mcpkit.plugins.compat import {cls}

app = {cls}("sums")

@app.tool()
def product() -> float:
    return 1e308 * 10

@app.tool()
def summary():
    return dict(mean=float("nan"), lowest=-1e999, missing=None)

app.run()
"""


@pytest.mark.parametrize("cls", ["FastMCP1", "MCPServer"])
def test_they_are_not_taken_for_null(tmp_path, cls):
    with Peer(command=[sys.executable, write_module(tmp_path, SOURCE.format(cls=cls))]) as peer:
        peer.greet()
        assert peer.text("product") == "Infinity"
        summary = json.loads(peer.text("summary"), parse_constant=str)
    assert summary == {"mean": "NaN", "lowest": "-Infinity", "missing": None}
