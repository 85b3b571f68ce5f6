"""Starting and stopping."""

import signal
import socket
import sys

import pytest

from tests.http.support import HANDSHAKE, SERVED, Caller, Process, Response, is_listening
from tests.wire import cli, write_module

pytestmark = pytest.mark.slow

RUN = [sys.executable, "-c", "from tests.http.served import server; server.run('http', port=0)"]
#: Stands in for uvicorn, so that nothing is bound even if the refusal should fail.
NEVER_BINDS = """
    import uvicorn
    from mcpkit import Server

    def would_bind(*_, **__):
        raise SystemExit("would bind")

    uvicorn.run = uvicorn.Server.run = uvicorn.Config.bind_socket = would_bind
    server = Server("exposed")
    server.tool(lambda: "hello", name="greet")
"""


def test_the_default_is_loopback_at_mcp(served):
    assert served.url == f"http://127.0.0.1:{served.port}/mcp"


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_binding_beyond_loopback_without_auth_is_refused(tmp_path, host, workers):
    done = cli(write_module(tmp_path, NEVER_BINDS), "--http", "--host", host, "--workers", workers)
    assert done.returncode == 2
    assert "--allow-unauthenticated" in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_port_in_use_is_an_error_without_a_traceback():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli(SERVED, "--http", "--port", taken.getsockname()[1])
    assert done.returncode != 0
    assert "in use" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("command", [None, RUN], ids=["command", "run"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_signal_closes_shared_providers_newest_first(command, number):
    with Process(command=command) as served:
        assert Caller(served.url).call("use_shared").text() == "pool and client"
        served.process.send_signal(number)
        served.process.wait(20)
        assert served.journal == ["client closed", "pool closed"]
        assert served.log == f"mcpkit: serving {served.url}\n"


def test_sigterm_ends_open_streams_and_closes_shared_providers(era):
    with Process() as served:
        caller = Caller(served.url, era).greet()
        caller.call("use_shared").result()
        stream = caller.listen()
        served.stop()
        assert ["result" in m for m in stream.messages()] == ([] if era == HANDSHAKE else [True])
        assert served.journal == ["client closed", "pool closed"]


def test_sigterm_ends_a_stream_that_has_only_just_been_asked_for():
    with Process() as served:
        connection = Caller(served.url, HANDSHAKE).greet().start("GET")
        served.stop()
        assert Response(connection).messages() == []


def test_sigterm_lets_a_running_call_finish(era):
    with Process() as served:
        connection = Caller(served.url, era).greet().begin_call("record", line="slow", seconds=0.7)
        served.noted("slow")
        served.stop()
        assert Response(connection).text() == "slow"
        assert not is_listening(served.port)


def test_sigterm_withdraws_a_live_question():
    with Process() as served:
        stream = Caller(served.url, HANDSHAKE).greet().call("ask_city")
        question = stream.receive()
        served.stop()
        withdrawal, reply = stream.messages()
        assert withdrawal["params"] == {"requestId": question["id"]}
        assert reply["result"]["isError"] is True


def test_sigterm_does_not_wait_for_a_stream_that_nobody_reads():
    with Process() as served:
        caller, uri = Caller(served.url), "memo://" + "x" * 2000
        caller.call("use_shared").result()
        with caller.listen(uri):
            for _ in range(40):
                caller.call("change", uri=uri, times=200).result()
            served.stop()
        assert served.journal == ["client closed", "pool closed"]
