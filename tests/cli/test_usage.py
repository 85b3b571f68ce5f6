"""Help, targets, and the exit status of a mistake."""

import re

import pytest

import mcpkit
from tests.wire import Peer, cli, write_module

pytestmark = pytest.mark.slow

COMMANDS = ["run", "list", "call", "read", "prompt", "check", "install", "uninstall", "bundle"]
COMMANDS += ["plugins", "worker"]
ONE_TOOL = """
    import mcpkit

    @mcpkit.tool
    def one() -> int:
        return 1

    mcpkit.run()
"""


def test_help_names_every_command():
    done = cli("--help")
    assert done.returncode == 0
    assert all(re.search(rf"\n    {command}\s", done.stdout) for command in COMMANDS)
    bare = cli()
    assert (bare.returncode, bare.stdout) == (2, done.stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    done = cli(command, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"usage: mcpkit {command}")
    assert ("--json" in done.stdout) == (command not in ("run", "worker"))


def test_version():
    assert cli("--version").stdout.strip() == f"mcpkit {mcpkit.__version__}"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("lsit", "no file, module or command is called 'lsit'"),
        ("run", "give a file or module"),
        ("list", "give a file or module"),
        ("list absent.py", "no such file: absent.py"),
        ("check ./", "is a folder"),
        ("list served.py:absent", "has no attribute 'absent'"),
        ("list served.py --nonsense", "--nonsense"),
        ("served.py --port 1", "--port needs --http"),
        ("list bare.py", "mark a function with @tool"),
        ("list broken.py", 'broken.py", line 2'),
        ("call served.py", "call TARGET TOOL name=value"),
        ("call served.py one a=1 stray", "call TARGET TOOL name=value"),
        ("call served.py one a=1 a=2", "a is given twice"),
        ("install emacs served.py --print", "claude-desktop"),
        ("install zed served.py --print --env NOVALUE", "--env KEY=VALUE"),
    ],
)
def test_a_mistake_exits_2_and_says_why(tmp_path, words, said):
    write_module(tmp_path, ONE_TOOL)
    write_module(tmp_path, "x = 1", "bare.py")
    write_module(tmp_path, "x = 1\n1 / 0", "broken.py")
    done = cli(*words.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("words", ["served.py", "run served.py", "served", "package.inner"])
def test_kinds_of_target(tmp_path, words):
    write_module(tmp_path, ONE_TOOL)
    (tmp_path / "package").mkdir()
    write_module(tmp_path / "package", ONE_TOOL, "inner.py")
    with Peer(*words.split(), cwd=tmp_path) as peer:
        assert peer.text("one") == "1"
        assert (peer.finish(), peer.process.returncode) == ([], 0)


def test_an_attribute_chooses_among_servers(tmp_path):
    source = """
        from mcpkit import Server
        first, second = Server("first"), Server("second")
        first.tool(lambda: 1, name="one")
        second.tool(lambda: 2, name="two")
    """
    path = write_module(tmp_path, source)
    undecided = cli("list", path)
    assert undecided.returncode == 2 and "TARGET:first" in undecided.stderr
    assert cli("call", f"{path}:second", "two").stdout.strip() == "2"
