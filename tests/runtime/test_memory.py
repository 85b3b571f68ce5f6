"""A message that there is no memory to parse fails alone."""

import sys
import sysconfig
from contextlib import suppress

import pytest

from tests.http.support import HANDSHAKE, Caller, Response
from tests.runtime.support import hosted

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        reason="needs a cap on memory, which only Linux enforces and mimalloc's reserve escapes",
    ),
]

SOURCE = """
    import resource

    @server.tool
    def cap_memory() -> str:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 64 * 2**20, resource.RLIM_INFINITY))
        return "capped"
"""
TOO_BIG = b'{"jsonrpc":"2.0","id":"big","method":"ping","params":{"a":[%s0]}}\n' % (
    b"{}," * 3_000_000
)


@pytest.fixture(autouse=True)
def _no_reserves_for_threads(monkeypatch):
    """Each of glibc's further arenas takes 64 MB of address space ahead of need."""
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")


def test_on_stdio(gates):
    with hosted(gates, "stdio", SOURCE, max_message_bytes=2**30, max_pending=2) as host:
        held = host.begin("hold", key="a")
        gates.noted("a began")
        assert host.text("cap_memory") == "capped"
        for _ in range(2):
            host.served.write(TOO_BIG)
            assert "error" in host.served.reply("big")
        assert host.text("echo", message="still here") == "still here"
        gates.open()
        assert held() == "a"
        assert host.served.finish() == []


def test_over_http(gates):
    with hosted(gates, "http", SOURCE, max_message_bytes=2**30, max_pending=2) as host:
        held = host.begin("hold", key="a")
        gates.noted("a began")
        assert host.text("cap_memory") == "capped"
        for _ in range(2):
            connection = Caller(host.served.url, HANDSHAKE).connect()
            with suppress(ConnectionError):  # the refusal may come before the end
                connection.request("POST", "/mcp", TOO_BIG)
            response = Response(connection)
            assert response.headers["content-type"] == "application/json"
            assert "error" in response.reply()
        assert host.text("echo", message="still here") == "still here"
        gates.open()
        assert held() == "a"
