"""A stderr that nobody reads costs no reply."""

import re
import sys

import pytest

from tests.http.support import Caller
from tests.stdio.gates import RUN, DeafPeer, Gates

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "setup", ["", "import logging; logging.basicConfig()"], ids=["plain", "basicConfig"]
)
def test_calls_go_on_and_sigterm_ends_the_server(tmp_path, setup):
    gates = Gates(tmp_path)
    script = gates.script(setup, RUN, transport="http", port=0)
    with DeafPeer(command=[sys.executable, script], env=gates.env()) as served:
        caller = Caller(re.search(r"http://\S+", served.process.stderr.readline().decode())[0])
        for tool in ["fail", "fail_async"] * 30:
            assert caller.call(tool, padding=10_000).result()["isError"] is True
        for tool in ("echo", "echo_async"):
            assert caller.call(tool, message="fine").text() == "fine"
        served.process.terminate()
        served.process.wait(20)
