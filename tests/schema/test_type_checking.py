"""A type checker sees through the decorators, and catches a misuse."""

import re
import subprocess
import sys

import pytest

from tests.schema.misuses import PROGRAM, WRONG_LINES
from tests.wire import ROOT, server_env, write_module

pytestmark = pytest.mark.slow

DECORATORS = ["tool", "tool(read_only=True)", "server.tool", "server.tool(name='other')"]


def test_mypy_sees_a_decorated_function_s_own_signature(tmp_path):
    source = "from mcpkit import Server, tool\nserver = Server('test')\n"
    for n, decorator in enumerate(DECORATORS):
        source += f"@{decorator}\ndef f{n}(x: int, *, y: str = '') -> bool: return True\n"
        source += f"reveal_type(f{n})\nf{n}('wrong')\n"
    path = write_module(tmp_path, source)
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "mypy",
            "--strict",
            "--follow-imports=silent",
            "--no-site-packages",
            path,
        ],
        cwd=tmp_path,
        env=server_env(MYPYPATH=str(ROOT)),
        capture_output=True,
        text=True,
    )
    report = done.stdout.replace("builtins.", "")
    revealed = re.findall(r'Revealed type is "(.*)"', report)
    assert revealed == ["def (x: int, *, y: str =) -> bool"] * len(DECORATORS), report
    assert re.findall(r"error: .*\[(.*)\]", report) == ["arg-type"] * len(DECORATORS)


def test_mypy_catches_each_misuse_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    report = subprocess.run(
        [*command, "--no-site-packages", write_module(tmp_path, PROGRAM)],
        cwd=tmp_path,
        env=server_env(MYPYPATH=str(ROOT)),
        capture_output=True,
        text=True,
    ).stdout
    assert set(map(int, re.findall(r":(\d+): error", report))) == WRONG_LINES, report
