"""Installed as a user would, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.wire import ROOT, Peer, write_module

pytestmark = pytest.mark.slow

TOOLS = """
    from mcpkit import tool

    @tool
    def echo(message: str) -> str:
        return message
"""


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy_of_project(folder):
    shutil.copytree(
        ROOT / "mcpkit", folder / "mcpkit", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(project):
    run(sys.executable, "-m", "build", "--wheel", project)
    return str(next((project / "dist").glob("*.whl")))


def git_url(project):
    run("git", "init", "-q", cwd=project)
    run("git", "add", ".", cwd=project)
    identity = ("-c", "user.name=tests", "-c", "user.email=tests@example.com")
    run("git", *identity, "commit", "-qm", "Copy", cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.services)])
def test_it_installs_with_two_dependencies_and_serves(source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    python = scripts / "python"

    def installed():
        listed = json.loads(run(python, "-m", "pip", "list", "--format=json", cwd=tmp_path))
        return {package["name"].lower().replace("-", "_") for package in listed}

    before = installed()
    run(python, "-m", "pip", "install", source(copy_of_project(tmp_path / "project")), cwd=tmp_path)
    assert installed() - before == {"mcpkit", "typing_extensions", "docstring_parser"}
    assert list((tmp_path / "venv").rglob("mcpkit/py.typed"))

    write_module(tmp_path, TOOLS, "my_tools.py")
    for command in ([python, "-m", "mcpkit"], [scripts / "mcpkit"]):
        with Peer(command=[*command, "my_tools.py"], cwd=tmp_path) as peer:
            assert peer.text("echo", message="안녕하세요") == "안녕하세요"

    for flags, extra in [
        (["--http"], "http"),
        (["--reload"], "reload"),
        (["--plugin", "openapi"], "openapi"),
        (["--plugin", "otel"], "otel"),
        (["--plugin", "ratelimit"], "ratelimit"),
        (["--plugin", "tasks"], "tasks"),
        (["--plugin", "skills", "--option", f"folder={ROOT}/tests/conformance"], "skills"),
        (["--http", "--issuer", "http://127.0.0.1:1"], "auth"),
    ]:
        command = [python, "-m", "mcpkit", "my_tools.py", *flags]
        done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 2 and f"extra '{extra}': pip install" in line
