"""`--workers` replaces a worker that is dead, and no other."""

import pytest

from tests.http.support import Caller, Process, eventually, is_listening
from tests.wire import write_module

pytestmark = pytest.mark.slow

SOURCE = """
    import ctypes, os, signal
    from mcpkit import tool

    @tool
    def hold_the_gil(seconds: int) -> str:
        ctypes.PyDLL(None).sleep(seconds)
        return "done"

    @tool
    def die() -> None:
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def caller(tmp_path):
    with Process("--workers", 2, target=write_module(tmp_path, SOURCE)) as workers:
        eventually(lambda: is_listening(workers.port))
        yield Caller(workers.url)


def test_a_worker_whose_tool_holds_the_gil_is_not_killed(caller):
    """Uvicorn's supervisor gives a worker 5 s to answer it."""
    assert caller.call("hold_the_gil", seconds=7).text() == "done"


def test_workers_that_die_are_replaced(caller):
    for _ in range(2):
        with pytest.raises(ConnectionError):
            caller.call("die")
    assert caller.call("hold_the_gil", seconds=0).text() == "done"
