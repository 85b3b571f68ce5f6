"""Targets, and what starting a server does and does not do to the process."""

import json
import os
import subprocess
import sys

import pytest

from tests.stdio.support import call_line, posix_only, text_of
from tests.wire import Peer, cli, server_env, write_module

pytestmark = pytest.mark.slow

GREETER = """
    import mcpkit

    @mcpkit.tool
    def greet() -> str:
        return "hello"
"""
TWO_SERVERS = """
    from mcpkit import Server

    first, second = Server("first"), Server("second")
    first.tool(lambda: "from the first", name="greet")
    second.tool(lambda: "hello", name="greet")
"""


def greeting(*words, cwd=None):
    done = cli(*words, stdin=call_line(1, "greet"), cwd=cwd)
    assert (done.returncode, done.stderr) == (0, "")
    return text_of(json.loads(done.stdout))


@pytest.mark.parametrize(
    "words",
    [
        "greeter.py",
        "run greeter.py",
        "greeter",
        "greeter:greet",
        "two.py:second",
        "package.two:second",
    ],
)
def test_each_form_of_target(tmp_path, words):
    (tmp_path / "package").mkdir()
    write_module(tmp_path, GREETER, "greeter.py")
    write_module(tmp_path, TWO_SERVERS, "two.py")
    write_module(tmp_path / "package", TWO_SERVERS, "two.py")
    assert greeting(*words.split(), cwd=tmp_path) == "hello"


def test_an_absolute_path_with_an_attribute(tmp_path):
    assert greeting(f"{write_module(tmp_path, TWO_SERVERS)}:second") == "hello"


@pytest.mark.parametrize("name", ["my tools-1.py", "json.py", "señor.py"])
def test_a_file_of_any_name_imports_its_siblings_from_any_folder(tmp_path, name):
    write_module(tmp_path, "WORD = 'hello'", "sibling.py")
    source = GREETER.replace('"hello"', "__import__('sibling').WORD")
    assert greeting(write_module(tmp_path, source, name), cwd=tmp_path.parent) == "hello"


@pytest.mark.parametrize("launcher", [(), ("-m", "mcpkit")])
def test_a_file_that_ends_by_calling_run(tmp_path, launcher):
    path = write_module(tmp_path, GREETER + "\n    mcpkit.run()")
    with Peer(command=[sys.executable, *launcher, str(path)]) as peer:
        assert peer.greet()["serverInfo"]["name"] == "served"
        assert peer.text("greet") == "hello"
        assert peer.finish() == []
        assert (peer.process.returncode, peer.stderr) == (0, "")


@pytest.mark.parametrize(
    ("source", "target", "said"),
    [
        ("", "absent.py", "no such file: absent.py"),
        ("", "absent", "no file, module or command is called 'absent'"),
        ("", "served.py", "has no tools"),
        ("import absent_library", "served.py", "No module named 'absent_library'"),
        ("import absent_library", "served", "No module named 'absent_library'"),
        ("def broken(:", "served.py", "SyntaxError"),
        ("raise SystemExit(0)", "served.py", "SystemExit"),
        (GREETER, "served.py:absent", "has no attribute 'absent'"),
        (TWO_SERVERS, "served.py", "TARGET:first"),
    ],
    ids=range(9),
)
def test_a_bad_target_gets_a_short_message(tmp_path, source, target, said):
    write_module(tmp_path, source)
    done = cli(target, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert len(done.stderr.splitlines()) <= 6


def test_sync_tools_import_no_asyncio_logging_http_or_plugins(tmp_path):
    source = """
        import sys
        from typing import Annotated
        from mcpkit import Context, Depends, tool

        def connection():
            yield "open"

        @tool(timeout=30)
        def modules(
            ctx: Context,
            own: Annotated[str, Depends(connection)],
            shared: Annotated[str, Depends(connection, shared=True)],
        ) -> list[str]:
            '''List the modules.'''
            ctx.report_progress(1)
            ctx.info("listing")
            return list(sys.modules)
    """
    unwanted = "asyncio logging http ssl socket uvicorn mcpkit.plugins mcpkit._http"
    with Peer(write_module(tmp_path, source)) as peer:
        for revision in ("2025-11-25", "2026-07-28"):
            peer.greet(revision)
            peer.request("tools/list")
            peer.request("tools/call", {"name": "modules", "_meta": {"progressToken": 1}})
        modules = peer.call("modules")["structuredContent"]["result"]
    assert "mcpkit._stdio.transport" in modules
    assert set(modules) & set(unwanted.split()) == set()


def test_the_root_logger_is_left_alone(tmp_path):
    source = """
        import logging
        from mcpkit import tool

        @tool
        async def fail() -> None:
            raise ValueError

        @tool
        def root() -> list[int]:
            return [logging.root.level, len(logging.root.handlers)]
    """
    with Peer(write_module(tmp_path, source)) as peer:
        assert peer.call("fail")["isError"] is True
        assert peer.text("root") == "[30,0]"


def test_files_serve_as_input_and_output(tmp_path):
    (tmp_path / "in").write_bytes(call_line(1, "greet"))
    command = [sys.executable, "-m", "mcpkit", str(write_module(tmp_path, GREETER))]
    with open(tmp_path / "in", "rb") as source, open(tmp_path / "out", "wb") as sink:
        subprocess.run(command, stdin=source, stdout=sink, env=server_env(), timeout=60, check=True)
    assert text_of(json.loads((tmp_path / "out").read_bytes())) == "hello"


@posix_only("it needs a pseudo-terminal")
def test_on_a_terminal_one_line_says_what_it_waits_for(tmp_path):
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, call_line(1, "greet") + b"\x04")
        command = [sys.executable, "-m", "mcpkit", str(write_module(tmp_path, GREETER))]
        done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)
    [line] = done.stderr.splitlines()
    assert b"waiting for JSON-RPC" in line
    assert text_of(json.loads(done.stdout)) == "hello"


@posix_only("it closes a descriptor with a POSIX shell")
def test_a_server_without_stderr_keeps_its_wire_clean(tmp_path):
    noisy = GREETER.replace('"hello"', "print('noise', flush=True) or 'hello'")
    command = ["sh", "-c", 'exec "$@" 2>&-', "sh", sys.executable, "-m", "mcpkit"]
    with Peer(command=[*command, str(write_module(tmp_path, noisy))]) as peer:
        assert peer.text("greet") == "hello"
        assert peer.finish() == []
