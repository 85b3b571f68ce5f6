"""The files plugin, installed by pip into a fresh environment."""

import asyncio
import os
import subprocess
import sys

import pytest

from tests.examples.official import needs_official_client, official_client
from tests.wire import ERAS, EXAMPLES, ROOT, server_env

pytestmark = pytest.mark.slow


def run(*words, cwd):
    env = server_env(PYTHONPATH="")
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run(python, "-m", "pip", "install", ROOT, EXAMPLES / "files", cwd=folder)
    return python


@pytest.mark.timeout(600)
def test_the_plugin_cannot_make_pip_fetch_another_mcpkit(python, tmp_path):
    script = "from importlib.metadata import requires; print(requires('mcpkit-files'))"
    assert run(python, "-c", script, cwd=tmp_path).strip() == "None"


@needs_official_client
@pytest.mark.timeout(600)
@pytest.mark.parametrize("era", ERAS)
def test_the_installed_plugin_serves_the_official_client(python, era, tmp_path):
    root = tmp_path / "my 문서"
    root.mkdir()
    (root / "a.txt").write_text("hello")
    (tmp_path / "secret.txt").write_text("secret")
    words = ["-m", "mcpkit", "--plugin", "files", "--option", f"root={root}"]

    async def drive():
        env = {"PYTHONPATH": ""}
        async with official_client(era, *words, python=python, env=env, cwd=tmp_path) as client:
            assert client.protocol_version == era
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == {"list_files", "read_file", "search_files"}
            assert (await client.call_tool("list_files")).structured_content == {
                "entries": [{"name": "a.txt", "kind": "file", "size": 5}],
                "total": 1,
            }
            found = await client.call_tool("search_files", {"text": "ELL"})
            assert found.structured_content["matches"] == [
                {"path": "a.txt", "line": 1, "text": "hello"}
            ]
            read = await client.call_tool("read_file", {"path": "a.txt"})
            assert read.content[0].text == "hello"
            assert (await client.call_tool("read_file", {"path": "../secret.txt"})).is_error

    asyncio.run(drive())
