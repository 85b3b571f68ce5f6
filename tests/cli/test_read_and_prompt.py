"""`read` and `prompt`, and modules that have a command's name."""

import json

import pytest

from tests.wire import Peer, cli, write_module

pytestmark = pytest.mark.slow

SOURCE = """
    from mcpkit import Message, prompt, resource, tool

    @resource("notes://{title}{?n}")
    def note(title: str, n: int = 1) -> str:
        return title * n

    @resource("files://logo", mime_type="image/png")
    def logo() -> bytes:
        return b"\\x89"

    @resource("files://prices", mime_type="application/json")
    def prices() -> str:
        return '{"tea":1.10,"all":12345678901234567890.5}'

    @prompt
    def review(code: str, times: int = 1) -> list[Message]:
        return [Message(code * times), Message("Yes.", "assistant")]

    @tool
    def one() -> int:
        return 1
"""


@pytest.mark.parametrize(
    ("words", "status", "shown"),
    [
        (["read", "notes://한?n=2"], 0, "한한\n"),
        (["read", "files://logo"], 0, "[blob: files://logo, image/png]\n"),
        (["read", "notes://line%0A"], 0, "line\n"),
        (["read", "files://prices"], 0, '{"tea":1.10,"all":12345678901234567890.5}\n'),
        (["read", "notes://{title}", "title=a"], 2, "with its values in the URI"),
        (["read", "logo"], 1, "mcpkit list shows the URIs"),
        (["prompt", "review", "code=a=b", "times=2"], 0, "user: a=ba=b\nassistant: Yes.\n"),
        (["read", "files://other"], 1, "files://other"),
        (["read", "review"], 1, "use mcpkit prompt"),
        (["read", "files://logo", "--only", "one"], 1, "files://logo"),
        (["prompt", "review"], 1, "code"),
        (["prompt", "one"], 1, "use mcpkit call"),
        (["call", "files://logo"], 1, "use mcpkit read"),
        (["read"], 2, "write: read TARGET URI"),
        (["prompt"], 2, "write: prompt TARGET"),
    ],
)
def test_a_request(tmp_path, words, status, shown):
    done = cli(words[0], write_module(tmp_path, SOURCE), *words[1:])
    assert done.returncode == status
    assert (done.stdout == "" and shown in done.stderr) if status else done.stdout == shown


def test_as_json(tmp_path):
    done = cli("read", write_module(tmp_path, SOURCE), "files://logo", "--json")
    assert json.loads(done.stdout)["contents"][0]["blob"] == "iQ=="


@pytest.mark.parametrize("name", ["read", "prompt", "bundle", "uninstall", "compat"])
def test_run_serves_a_module_with_a_commands_name(tmp_path, name):
    write_module(tmp_path, SOURCE, f"{name}.py")
    with Peer("run", name, cwd=tmp_path) as peer:
        assert peer.text("one") == "1"


def test_the_command_still_works_beside_such_a_module(tmp_path):
    write_module(tmp_path, SOURCE, "prompt.py")
    assert cli("prompt", "prompt", "review", "code=a", cwd=tmp_path).stdout.startswith("user: a")
