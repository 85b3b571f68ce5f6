"""A file that serves itself is run as a program, and any other is only imported."""

import json
import os
import signal
import sys

import pytest

from mcpkit._cli.serves_itself import Source
from tests.cli.bundles import start_without_packages, unpack
from tests.plugins.waiting import eventually
from tests.wire import Peer, write_module

NOTES = '''
import json, sys
from pathlib import Path
from mcpkit import Server

server, notes, FILE = Server("notes"), [], Path(__file__).with_name("notes.json")

@server.tool
def add(text: str) -> list[str]:
    """Add a note.

    Args:
        text: The note.
    """
    notes.append(text)
    return notes

@server.lifespan
def late():
    server.tool(lambda: sys.argv[1:], name="arguments", description="Give the arguments.")
    yield

if __name__ == "__main__":
    notes.extend(json.loads(FILE.read_text()) if FILE.exists() else [])
    server.run()
    FILE.write_text(json.dumps([*notes, "saved"]))
'''
HEAD = "import asyncio, subprocess, mcpkit\nfrom mcpkit import Server\nserver = Server('a')\n"
APP = "class App:\n  def __init__(self, s): self.s = s\n  def start(self): self.s.run()\n"
BLOCK = "if __name__ == '__main__':\n    "


@pytest.mark.parametrize(
    ("source", "serves"),
    [
        (f"{BLOCK}server.run()", True),
        (f"{BLOCK}mcpkit.main()", True),
        (f"{BLOCK}asyncio.run(server.run_async())", True),
        ("server.run('http')", True),
        (f"from mcpkit import run as serve\n{BLOCK}serve()", True),
        (f"def a(): server.run()\ndef main(): a()\n{BLOCK}main()", True),
        (f"def make(): return Server('b')\n{BLOCK}make().run()", True),
        (f"def serve(app: Server): app.run()\n{BLOCK}serve(server)", True),
        (f"class Mine(Server): ...\n{BLOCK}Mine('b').run()", True),
        (f"import click\n@click.command()\ndef cli(): server.run()\n{BLOCK}cli()", True),
        (f"from beside import app\n{BLOCK}app.run()", True),
        (f"def serve(s): s.run()\n{BLOCK}serve(server)", True),
        (f"def serve(): server.run()\nCOMMANDS = dict(a=serve)\n{BLOCK}COMMANDS['a']()", True),
        (f"{APP}{BLOCK}App(s=server).start()", True),
        (f"def make(): return Server('b'), 1\n{BLOCK}s, _ = make(); s.run()", True),
        (f"{BLOCK}(None or server).run()", True),
        (f"from beside import serve\n{BLOCK}serve()", True),
        (f"{APP}{BLOCK}App(object()).start()", False),
        (f"def go(s, job): job.run()\n{BLOCK}go(server, object())", False),
        (f"{BLOCK}subprocess.run(['migrate'])", False),
        (f"def main(): print('migrating')\n{BLOCK}main()", False),
        (f"def run(): print('migrating')\n{BLOCK}run()", False),
        (f"def serve(): server.run()\n{BLOCK}print('migrating')", False),
        (f"import uvicorn\n{BLOCK}uvicorn.run(server.asgi())", False),
        (f"from beside import job\n{BLOCK}job.run()", False),
        (f"{BLOCK}print('server.run()')  # server.run()", False),
    ],
)
def test_which_files_serve_themselves(tmp_path, source, serves):
    beside = "import mcpkit\napp, job = mcpkit.Server('b'), object()\ndef serve(): app.run()"
    write_module(tmp_path, beside, "beside.py")
    assert Source(str(tmp_path / "a.py"), (HEAD + source).encode()).serves_itself() == serves


@pytest.fixture
def notes(user):
    write_module(user.project, NOTES)
    (file := user.project / "notes.json").write_text('["old"]')
    return file


@pytest.mark.slow
@pytest.mark.parametrize("target", ["served.py", "served", "served.py:server"])
def test_call_loads_and_saves(user, notes, target):
    done = user.run("call", target, "add", "text=new")
    assert json.loads(done.stdout) == ["old", "new"], done.stderr
    assert json.loads(notes.read_text()) == ["old", "new", "saved"]


@pytest.mark.slow
@pytest.mark.parametrize("words", [["list"], ["check"], ["install", "cursor"], ["bundle"]], ids=str)
def test_a_command_that_only_looks_sees_the_lifespans_tool_and_never_saves(user, notes, words):
    done = user.run(*words, "served.py")
    assert "arguments" in done.stdout or "has 2 tools" in done.stdout, done.stderr
    assert notes.read_text() == '["old"]'


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["input", "signal"][: 1 + (os.name != "nt")])
def test_the_entry_runs_the_block_with_its_own_arguments(user, notes, ending):
    assert user.install("--", "--depth", "two words").returncode == 0
    with user.start(user.entry("notes")) as peer:
        assert peer.text("arguments") == '["--depth","two words"]'
        assert peer.text("add", text="new") == '["old","new"]'
        peer.finish() if ending == "input" else peer.process.send_signal(signal.SIGTERM)
        peer.process.wait(30)
    assert json.loads(notes.read_text()) == ["old", "new", "saved"]


@pytest.mark.slow
def test_a_bundle_runs_the_block(user, notes):
    assert user.run("bundle", "served.py", "--include", "notes.json", "--", "a").returncode == 0
    with start_without_packages(*unpack(user.project / "notes.mcpb", user.root)) as peer:
        assert (peer.text("add", text="new"), peer.text("arguments")) == ('["old","new"]', '["a"]')


@pytest.mark.slow
def test_a_reload_loses_no_note(user, notes):
    with Peer("served.py", "--reload", cwd=user.project) as peer:
        peer.greet()
        peer.text("add", text="a")
        user.target.write_text(NOTES + "\n")
        eventually(lambda: "reloaded" in peer.stderr)
        assert json.loads(peer.text("add", text="b")) == ["old", "a", "saved", "b"]
        peer.finish()
    assert json.loads(notes.read_text()) == ["old", "a", "saved", "b", "saved"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "said"),
    [
        ("if False: server.run()", "ended before it called run()"),
        ("raise SystemExit(0); server.run()", "exited with 0 before"),
        ("1 / 0; server.run()", "ZeroDivisionError"),
    ],
)
def test_a_block_that_never_reaches_the_call_fails(user, block, said):
    write_module(user.project, HEAD + BLOCK + block)
    done = user.run("list", "served.py")
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.slow
def test_a_block_that_does_not_serve_is_not_run(user):
    source = f"{HEAD}server.tool(lambda: 1, name='one')\n{BLOCK}subprocess.run(['absent-program'])"
    write_module(user.project, source)
    assert user.run("call", "served.py", "one").stdout == "1\n"


@pytest.mark.slow
def test_async_tools_run_on_the_programs_own_loop(user):
    source = """
        import asyncio, mcpkit

        async def main():
            server, loop = mcpkit.Server("a"), asyncio.get_running_loop()

            @server.tool
            async def is_same() -> bool:
                return asyncio.get_running_loop() is loop

            await server.run_async("http", port=1)

        asyncio.run(main())
    """
    write_module(user.project, source)
    assert user.run("call", "served.py", "is_same").stdout == "true\n"
    with Peer(user.target) as peer:
        assert peer.text("is_same") == "true"


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["served.py", "beside.py"])
def test_an_edit_that_keeps_the_size_and_the_second_is_seen(user, edited):
    source = "import mcpkit, beside\n@mcpkit.tool\ndef total(): return beside.N + 1"
    write_module(user.project, source)
    write_module(user.project, "N = 1", "beside.py")
    path = user.project / edited
    before = path.stat()
    assert user.run("call", "served.py", "total").stdout == "2\n"
    path.write_text(path.read_text().replace("1", "5"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1))
    assert user.run("call", "served.py", "total").stdout == "6\n"


@pytest.mark.slow
@pytest.mark.parametrize("call", ["run", "main"])
def test_a_program_with_no_arguments_loads_no_parser_and_no_settings(tmp_path, call):
    source = (
        f"import sys, mcpkit\n@mcpkit.tool\ndef names(): return [*sys.modules]\nmcpkit.{call}()"
    )
    with Peer(command=[sys.executable, write_module(tmp_path, source)]) as peer:
        names = set(json.loads(peer.text("names")))
    assert not names & {"argparse", "mcpkit._functions.settings", "mcpkit._protocol.trace"}


@pytest.mark.slow
def test_a_package_runs_as_under_python_m(user):
    (package := user.project / "notes").mkdir()
    write_module(package, NOTES.replace('if __name__ == "__main__":', "def go():"), "app.py")
    write_module(package, "from .app import go, server", "__init__.py")
    write_module(package, "from notes import go\ngo()", "__main__.py")
    (package / "notes.json").write_text('["old"]')
    done = user.run("call", "notes", "add", "text=new")
    assert json.loads(done.stdout) == ["old", "new"], done.stderr
