"""End of input, a closed output, and signals."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.stdio.support import UNRULY, begin_call, call_line, eventually, posix_only, text_of
from tests.wire import Peer, server_env, write_module

pytestmark = pytest.mark.slow

SOURCE = """
    import threading, time
    from pathlib import Path
    from typing import Annotated
    from mcpkit import Context, Depends, run, tool
    from mcpkit._stdio import transport

    transport.PATIENCE = 2

    def note(name):
        Path(__file__).with_name(name).touch()

    def pool():
        yield
        note("pool closed")

    async def async_pool():
        yield
        note("async pool closed")

    def transaction():
        try:
            yield
        finally:
            note("transaction closed")

    @tool
    def use(a: Annotated[None, Depends(pool, shared=True)]) -> str:
        return "used"

    @tool
    def use_async(a: Annotated[None, Depends(async_pool, shared=True)]) -> str:
        return "used"

    @tool
    def nap() -> str:
        time.sleep(0.5)
        return "rested"

    @tool(parallel=True)
    def stuck() -> None:
        note("stuck")
        time.sleep(600)

    @tool(main_thread=True)
    def stuck_on_main() -> None:
        note("stuck")
        for _ in range(6000):
            time.sleep(0.1)

    @tool(parallel=True)
    def stuck_printing() -> None:
        note("stuck")
        while True:
            print("x" * 100, end="\\r")

    @tool
    async def stuck_async_printing() -> None:
        stuck_printing()

    @tool
    async def stuck_async(t: Annotated[None, Depends(transaction)]) -> None:
        import asyncio
        note("stuck")
        await asyncio.sleep(600)

    @tool
    async def stuck_in_executor() -> None:
        import asyncio
        note("stuck")
        await asyncio.to_thread(time.sleep, 600)

    @tool
    def flood(ctx: Context) -> None:
        threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
        for n in range(12):
            ctx.report_progress(n)
        ctx.report_progress(12, message="x" * 1_000_000)
        note("stuck")
        time.sleep(600)

    if __name__ == "__main__":
        run()
"""
STUCK = ["stuck", "stuck_on_main", "stuck_printing", "stuck_async", "stuck_in_executor"]
with_signals = posix_only("on Windows a signal from another process cannot be caught")


@contextmanager
def stuck_server(folder, tool, launcher=("-m", "mcpkit"), opened=("use", "use_async")):
    folder.mkdir(exist_ok=True)
    with Peer(command=[sys.executable, *launcher, str(write_module(folder, SOURCE))]) as peer:
        assert {peer.text(name) for name in opened} == {"used"}
        begin_call(peer, tool)
        eventually((folder / "stuck").exists)
        yield peer


@contextmanager
def unread_server(folder):
    """Unlike a `Peer`, nothing reads this server's output."""
    command = [sys.executable, "-m", "mcpkit", str(write_module(folder, SOURCE))]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, bufsize=0, env=server_env()) as process:
        try:
            process.stdin.write(call_line(1, "use"))
            assert text_of(json.loads(process.stdout.readline())) == "used"
            yield process
        finally:
            process.kill()


def unread_bytes(pipe):
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def test_slow_calls_are_finished_at_end_of_input():
    with Peer(UNRULY) as peer:
        ids = [begin_call(peer, name, seconds=0.5) for name in ("nap", "async_nap", "nap")]
        assert {r["id"]: text_of(r) for r in peer.finish()} == dict.fromkeys(ids, "rested")
        assert peer.process.returncode == 0


def test_shared_providers_are_closed_at_end_of_input(tmp_path):
    with Peer(write_module(tmp_path, SOURCE)) as peer:
        assert peer.text("use") == peer.text("use_async") == "used"
        assert list(tmp_path.glob("* closed")) == []
        assert peer.finish() == []
        assert (peer.process.returncode, peer.stderr) == (0, "")
        assert {p.name for p in tmp_path.glob("* closed")} == {"pool closed", "async pool closed"}


@pytest.fixture(scope="module")
def ended_together(tmp_path_factory):
    """Servers whose input ends at once, so that their waits overlap."""
    root = tmp_path_factory.mktemp("ended")
    with ExitStack() as stack:
        peers = {name: stack.enter_context(stuck_server(root / name, name, ())) for name in STUCK}
        peers["patient"] = stack.enter_context(Peer(write_module(root, SOURCE)))
        for _ in range(6):
            begin_call(peers["patient"], "nap")
        for peer in peers.values():
            peer.process.stdin.close()
        yield root, peers


@pytest.mark.parametrize("tool", STUCK)
def test_a_stuck_call_is_failed_at_end_of_input(ended_together, tool):
    root, peers = ended_together
    [reply] = peers[tool].finish()
    assert (reply["id"], reply["error"]["code"]) == (peers[tool].last_id, -32603)
    assert peers[tool].process.returncode == 0, peers[tool].stderr[-500:]
    assert (root / tool / "pool closed").exists()


def test_patience_starts_again_whenever_a_call_finishes(ended_together):
    assert [text_of(reply) for reply in ended_together[1]["patient"].finish()] == ["rested"] * 6


def test_a_closed_output_ends_the_server(tmp_path):
    with unread_server(tmp_path) as process:
        process.stdout.close()
        process.stdin.write(call_line(2, "use"))
        assert process.wait(20) == 0
        assert process.stderr.read() == b""
        assert (tmp_path / "pool closed").exists()


@posix_only("Windows tells of a closed pipe only on the next write")
def test_a_closed_output_ends_an_idle_server(tmp_path):
    with unread_server(tmp_path) as process:
        process.stdout.close()
        assert process.wait(20) == 0


@with_signals
@pytest.mark.parametrize(
    ("tool", "number"), [*((tool, signal.SIGTERM) for tool in STUCK), ("stuck", signal.SIGINT)]
)
def test_a_signal_ends_the_server_and_closes_providers(tmp_path, tool, number):
    with stuck_server(tmp_path, tool) as peer:
        peer.process.send_signal(number)
        assert peer.process.wait(20) == 128 + number, peer.stderr[-500:]
        closed = {path.name for path in tmp_path.glob("* closed")}
        assert closed >= {"pool closed", "async pool closed"}
        assert ("transaction closed" in closed) == (tool == "stuck_async")


@with_signals
def test_sigterm_ends_a_server_whose_event_loop_is_blocked(tmp_path):
    with stuck_server(tmp_path, "stuck_async_printing", opened=["use"]) as peer:
        peer.process.terminate()
        assert peer.process.wait(20) == 128 + signal.SIGTERM, peer.stderr[-500:]
        assert (tmp_path / "pool closed").exists()


@with_signals
def test_sigterm_ends_a_server_whose_host_has_stopped_reading(tmp_path):
    with unread_server(tmp_path) as process:
        with_progress = b'"_meta": {"progressToken": 1}, "name"'
        process.stdin.write(call_line(2, "flood").replace(b'"name"', with_progress))
        eventually((tmp_path / "stuck").exists)
        eventually(lambda: unread_bytes(process.stdout) > 4000)  # the write that cannot end
        process.terminate()
        assert process.wait(15) == 128 + signal.SIGTERM
        assert (tmp_path / "pool closed").exists()
