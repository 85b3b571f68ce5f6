"""A host that never reads stderr loses no reply."""

import itertools
import signal

import pytest

from tests.stdio.gates import RUN, DeafPeer, Gates
from tests.stdio.support import posix_only

pytestmark = pytest.mark.slow

SETUPS = {"plain": "", "basicConfig": "import logging; logging.basicConfig()"}


RUNS = {"run": RUN, "run_async": "import asyncio; asyncio.run(server.run_async())"}


@pytest.fixture(params=itertools.product(SETUPS, RUNS), ids="-".join)
def clogged(request, tmp_path):
    """A server that has had far more to say than a pipe holds."""
    setup, run = request.param
    with Gates(tmp_path).stdio(SETUPS[setup], run=RUNS[run], peer=DeafPeer) as peer:
        for tool in ["fail", "fail_async"] * 30:
            assert peer.call(tool, padding=10_000)["isError"] is True
        yield peer


def test_calls_and_timeouts_go_on_and_the_end_of_input_ends_it(clogged):
    for tool in ("echo", "echo_async", "echo_on_main"):
        assert clogged.text(tool, message="fine") == "fine"
    assert "timed out" in clogged.text("overrun", key="a")
    assert clogged.finish() == []
    assert clogged.process.returncode == 0


@posix_only("on Windows a signal from another process cannot be caught")
def test_sigterm_ends_it(clogged):
    clogged.process.terminate()
    assert clogged.process.wait(20) == 128 + signal.SIGTERM
