import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.http.support import (
    HANDSHAKE,
    SERVED,
    Caller,
    Process,
    eventually,
    free_port,
    is_listening,
)
from tests.wire import cli, server_env, write_module

pytestmark = pytest.mark.slow


def start_workers():
    process = Process("--workers", 2, port=free_port())
    eventually(lambda: is_listening(process.port))
    return process


@pytest.fixture(scope="module")
def workers():
    with start_workers() as process:
        yield process


def on_both_workers(caller, act):
    """Run `act` on a connection to each worker, and give the outcomes."""
    connect, outcomes = caller.connect, {}

    def attempt(_):
        connection = connect()
        connection.close, close = lambda: None, connection.close
        pinned = Caller(caller.url, caller.revision, headers=caller.headers)
        pinned.connect = lambda: connection
        outcomes[pinned.call("process_id").text()] = act(pinned)
        close()

    with ThreadPoolExecutor(8) as pool:
        eventually(lambda: list(pool.map(attempt, range(8))) and len(outcomes) == 2)
    return list(outcomes.values())


def test_every_worker_serves_a_session(workers):
    caller = Caller(workers.url, HANDSHAKE).greet()
    described = on_both_workers(caller, lambda pinned: pinned.call("describe_client").text())
    assert described == ["tests 2025-11-25 ['elicitation']"] * 2


def test_every_worker_completes_a_stateless_question(workers):
    caller = Caller(workers.url)
    asked = caller.call("ask_city").result()
    answered = on_both_workers(caller, lambda pinned: pinned.answer("ask_city", asked).text())
    assert answered == ["You chose Paris"] * 2


def test_what_needs_sticky_routing_fails_and_says_so(workers):
    caller = Caller(workers.url, HANDSHAKE).greet()
    result = caller.call("ask_city").result()
    assert result["isError"] and "sticky routing" in result["content"][0]["text"]
    assert "sticky" in caller.request("resources/subscribe", {"uri": "memo://today"}).reason()
    assert caller.http("GET").status == 405


def test_a_declared_capability_works(workers):
    """Clients set the log level as they connect, if the server declares logging."""
    caller = Caller(workers.url, HANDSHAKE).greet()
    level = caller.request("logging/setLevel", {"level": "debug"}).reply()
    assert "logging" not in caller.capabilities or "result" in level
    assert not caller.capabilities["resources"].get("subscribe")


def test_the_url_that_is_printed_has_the_real_port():
    with Process("--workers", 2) as workers:
        assert workers.port != 0
        eventually(lambda: is_listening(workers.port))
        assert Caller(workers.url).call("add", a=1, b=2).text() == "3"


def test_sigterm_closes_the_providers_of_every_worker():
    with start_workers() as workers:
        caller = Caller(workers.url)
        on_both_workers(caller, lambda pinned: pinned.call("use_shared").text())
        with caller.listen():
            workers.stop()
        assert sorted(workers.journal) == ["client closed"] * 2 + ["pool closed"] * 2


def test_workers_that_cannot_start_end_the_command_with_a_failure():
    flags = ["--http", "--port", "0", "--workers", "2", "--token-env", "NO_SUCH_VARIABLE"]
    command = [sys.executable, "-m", "mcpkit", SERVED, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=server_env()) as process:
        try:
            log = process.communicate(timeout=60)[1]
        finally:
            process.send_signal(signal.SIGTERM)
    assert "NO_SUCH_VARIABLE holds no token" in log
    assert process.returncode != 0


def test_a_lifespan_that_fails_in_the_workers_is_a_failure_too(tmp_path):
    source = "import mcpkit\nserver = mcpkit.Server('s')\nserver.lifespan(lambda: 1 / 0)"
    done = cli(write_module(tmp_path, source), "--http", "--port", 0, "--workers", 2)
    assert done.returncode == 3 and "ZeroDivisionError" in done.stderr
