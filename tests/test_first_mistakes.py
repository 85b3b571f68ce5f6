"""The mistakes of a first hour. Each message must say what to do."""

import socket
import sys
from typing import Annotated

import pytest

from mcpkit import Context, DefinitionError, Depends, ProtocolError, Server, tool
from mcpkit.testing import Client
from tests.wire import Peer, cli, write_module

GARDEN = """
    from mcpkit import Context, prompt, tool
    from mcpkit.plugins.tasks import task

    @tool
    def plant(names: list[str]) -> int:
        return 1 // len(names)

    @task
    @tool
    async def dig(ctx: Context) -> bool:
        return await ctx.confirm("Dig?")

    @prompt
    def advice() -> str:
        return "Water."
"""


def bed():
    return 1


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("call garden.py plant rose", "call TARGET TOOL name=value"),
        ("call garden.py plant names=rose", """name='["a","b"]'"""),
        ("call garden.py advice", "use mcpkit prompt"),
        ("garden.py list", "the command goes first: mcpkit list TARGET"),
        ("lst garden.py", 'did you mean "list"?'),
        ("serve garden.py", "the commands: run, list"),
        ("garden.py --htpp", 'did you mean "--http"?'),
        ("garden.py --transport=http", "use --http"),
        ("garden.py --http 8123", "--port 8123"),
        ("check garden.py", "marked @task, but runs as a plain call"),
    ],
)
def test_on_the_command_line(tmp_path, words, remedy):
    write_module(tmp_path, GARDEN, "garden.py")
    done = cli(*words.split(), cwd=tmp_path)
    assert done.returncode in (1, 2) and remedy in done.stdout + done.stderr


def test_a_traceback_shows_the_users_code_alone(tmp_path):
    done = cli("call", write_module(tmp_path, GARDEN), "plant", "names=[]")
    (frame,) = [line for line in done.stderr.splitlines() if line.startswith("  File ")]
    assert frame.endswith("in plant")


def test_a_busy_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli(write_module(tmp_path, GARDEN), "--http", "--port", taken.getsockname()[1])
    assert done.returncode and "is in use; choose another with --port" in done.stderr


def test_a_port_without_http(tmp_path):
    script = write_module(tmp_path, GARDEN + "\n    __import__('mcpkit').run(port=8123)")
    with Peer(command=[sys.executable, script]) as peer:
        peer.finish()
        assert 'call run("http", ...)' in peer.stderr


def test_in_a_definition():
    def bare(x: Annotated[int, Depends]): ...
    def unhinted(ctx): ...

    with pytest.raises(DefinitionError, match="Depends needs its provider"):
        tool(bare)
    with pytest.raises(DefinitionError, match="ctx: Context"):
        tool(unhinted)
    with pytest.raises(DefinitionError, match="use @task"):
        tool(task=True)(bed)


@pytest.mark.parametrize("key", ["bed", Annotated[int, Depends(bed)]])
def test_an_override_that_would_be_ignored(key):
    with pytest.raises(TypeError, match="the provider function"):
        Client(Server("garden"), overrides={key: bed})


def test_in_a_test():
    server = Server("garden")

    @server.tool
    def asks(ctx: Context):
        return ctx.confirm("Sure?")

    @server.tool
    def asks_wrongly(ctx: Context):
        return ctx.ask("Name?")

    with pytest.raises(DefinitionError, match="the imported module"):
        Client("garden.py")
    with Client(server) as client:
        assert "use ctx.elicit" in client.call("asks_wrongly", expect_error=True).text
        with pytest.raises(ProtocolError, match=r"answers=\["):
            client.call("asks")
    old = Client(server, protocol="2025-11-25")
    with old, pytest.raises(AssertionError, match=r"answers=\["):
        old.call("asks")
