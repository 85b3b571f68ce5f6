"""What `ctx.run` gives and refuses."""

import asyncio
import subprocess
import sys
import threading

import pytest

from mcpkit import Context, Server
from mcpkit.testing import Client


def python(code, *words):
    return [sys.executable, "-S", "-c", f"import os, sys, time\n{code}", *words]


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Runs a command in a tool, and gives what the tool got, or else the text of its error."""

    def run(command, **keywords):
        server, got = Server("commands"), []

        def sync(ctx: Context) -> None:
            got.append(ctx.run(command, **keywords))

        async def awaited(ctx: Context) -> None:
            got.append(await ctx.run(command, **keywords))

        server.tool(sync if request.param == "sync" else awaited, name="run")
        with Client(server) as client:
            result = client.request("tools/call", {"name": "run"})
        return got[0] if got else result["content"][0]["text"]

    return run


def test_words_stay_words_and_stdin_is_closed(run, tmp_path):
    code = "print(ascii([sys.argv[1], sys.stdin.read(), os.listdir()]))"
    code += "; os.write(2, b'\\xc3\\xa9\\xff')"
    (tmp_path / "a").touch()
    done = run(python(code, "$(id); *"), cwd=tmp_path)
    assert (done.stdout, done.stderr, done.returncode) == (
        "['$(id); *', '', ['a']]\n",
        "é\ufffd",
        0,
    )


def test_the_keywords_of_subprocess(run):
    echo = python("sys.stderr.buffer.write(sys.stdin.buffer.read())")
    text = "é" * 200_000
    assert run(echo, input=text, stderr=subprocess.STDOUT, capture_output=True).stdout == text
    assert run(echo, input=b"\xff", text=False).stderr == b"\xff"
    assert run(python("time.sleep(60)"), timeout=0.05).endswith("0.05 s. It may have acted.")


def test_a_status_is_an_error_with_the_end_of_the_output(run):
    failing = python("print('x' * 9000, 'last'); sys.exit('at https://me:pass@host/a')")
    text = run(failing)
    assert "exited with status 1.\n...xxx" in text and len(text) < 2200
    assert "last\nat https://" in text and "pass" not in text
    assert run(failing, check=False).returncode == 1


def test_too_much_output_is_never_half_an_output(run):
    assert run(python("os.write(1, b'x' * 1000)"), max_output=1000).stdout == "x" * 1000
    for code in ("os.write(2, b'x' * 1001)", "while True: print('x' * 999)"):
        assert "more than 1,000 bytes" in run(python(code), max_output=1000, check=False)


@pytest.mark.parametrize(("command", "keywords"), [("ls -l", {}), (["ls"], {"shell": True})])
def test_there_is_no_shell(run, command, keywords):
    assert "has no shell" in run(command, **keywords)


def test_a_command_that_is_not_awaited_fails_the_call():
    server = Server("commands")

    @server.tool
    async def forget(ctx: Context) -> None:
        ctx.run(python("pass"))

    with Client(server) as client:
        assert "await ctx.run" in client.call("forget", expect_error=True).text


def test_after_a_timeout_only_the_clean_up_starts_a_command(tmp_path):
    server, ended = Server("commands"), threading.Event()

    def touch(ctx, name):
        ctx.run(python("open(sys.argv[1], 'w')", tmp_path / name))

    @server.tool(parallel=True, timeout=0.3)
    def slow(ctx: Context) -> None:
        try:
            while not ctx.cancelled:
                ended.wait(0.01)
            touch(ctx, "charged")
        finally:
            touch(ctx, "cleaned")
            ended.set()

    with Client(server) as client:
        client.call("slow", expect_error=True)
        assert ended.wait(30)
    assert [path.name for path in tmp_path.iterdir()] == ["cleaned"]


def test_code_for_subprocess_run_catches_what_it_expects():
    server = Server("commands")

    @server.tool
    async def status(ctx: Context) -> int:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(ctx.run(python("time.sleep(60)")), 0.05)
        with pytest.raises(subprocess.CalledProcessError) as failure:
            await ctx.run(python("sys.exit(3)"))
        return failure.value.returncode

    with Client(server) as client:
        assert client.call("status").value == 3
