"""No process of `ctx.run` outlives its call or its server. Each holds a connection as it lives."""

import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.wire import Peer

pytestmark = pytest.mark.slow

SERVER = Path(__file__).with_name("commanding.py")
#: On Windows, a host's "signal" kills the server outright.
ENDINGS = ["cancellation", "signal", *["timeout"] * (sys.platform != "win32")]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("tool", ["in_turn", "parallel", "on_loop"])
def test_the_command_and_its_child_end(tool, ending):
    flags = ["--timeout", 4] * (ending == "timeout")
    with socket.create_server(("127.0.0.1", 0)) as listener, Peer(SERVER, *flags) as peer:
        listener.settimeout(60)
        peer.greet()
        arguments = {"port": listener.getsockname()[1]}
        id = peer.begin("tools/call", {"name": tool, "arguments": arguments})
        lines = [listener.accept()[0] for _ in range(2)]
        if ending == "cancellation":
            peer.send(method="notifications/cancelled", params={"requestId": id})
        elif ending == "signal":
            peer.process.terminate()
        for line in lines:
            line.settimeout(30)
            with line, suppress(ConnectionResetError):
                assert line.recv(1) == b""
        if ending != "signal":
            assert peer.request("ping")["result"] == {}
            peer.finish()
            assert "Traceback" not in peer.stderr


def test_they_end_when_the_call_fails_beside_them():
    with socket.create_server(("127.0.0.1", 0)) as listener, Peer(SERVER) as peer:
        listener.settimeout(60)
        arguments = {"port": listener.getsockname()[1]}
        id = peer.begin("tools/call", {"name": "failing", "arguments": arguments})
        lines = [listener.accept()[0] for _ in range(3)]
        for line in lines:  # the tool fails at this, and the processes do not look
            line.shutdown(socket.SHUT_WR)
        assert peer.reply(id)["result"]["isError"]
        for line in lines:
            line.settimeout(30)
            with line, suppress(ConnectionResetError):
                assert line.recv(1) == b""
