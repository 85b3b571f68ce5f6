"""The journal, built into a wheel and used through its script, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.cli.bundles import start_without_packages, unpack
from tests.cli.users import User
from tests.wire import EXAMPLES, ROOT, server_env

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_its_script_is_the_whole_command_line(tmp_path):
    user = User(tmp_path)

    def run(*words, **env):
        env = server_env(PYTHONPATH="", **env)
        done = subprocess.run(words, cwd=user.project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source = shutil.copytree(EXAMPLES / "journal", tmp_path / "source")
    assert len((source / "journal.py").read_text().splitlines()) < 60
    run(sys.executable, "-m", "pip", "wheel", "-q", "-w", tmp_path, source)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "pip", "install", "-q", f"{ROOT}[bundle]", *tmp_path.glob("*.whl"))
    shutil.rmtree(source)
    journal = scripts / "journal"

    assert "JOURNAL_FILE; required" in " ".join(run(journal, "--help").split())
    assert run(journal, "call", "add_entry", "text=Tea", "--file", "a.txt").endswith(" Tea\n")
    run(journal, "install", "cursor", "--file", "a.txt", **user.env)
    with user.start(user.entry("journal")) as peer:
        assert [entry[11:] for entry in json.loads(peer.text("search_entries"))] == ["Tea"]

    run(journal, "bundle", **user.env)
    place, manifest = unpack(user.project / "journal.mcpb", tmp_path)
    assert manifest["user_config"]["JOURNAL_FILE"]["type"] == "file"
    with start_without_packages(place, manifest, JOURNAL_FILE=str(user.project / "a.txt")) as peer:
        assert "Tea" in peer.text("search_entries", text="TEA")
