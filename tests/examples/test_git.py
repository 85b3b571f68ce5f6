"""The git example, on a real repository."""

import subprocess

import pytest

from mcpkit.testing import Client
from tests.examples.loading import load_example

pytestmark = pytest.mark.services


@pytest.fixture
def repository(tmp_path, monkeypatch):
    (folder := tmp_path / "my repository").mkdir()
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "tests")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "tests@example.com")
    monkeypatch.setenv("GIT_MCP_REPOSITORY", str(folder))
    for name in ("a.txt", "--stat"):
        (folder / name).write_text("one\n")
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    for name in ("a.txt", "--stat"):
        (folder / name).write_text("두 번째\n", "utf-8")
    return folder


@pytest.fixture
def client(repository):
    with Client(load_example("git.py"), answers=[False, True]) as client:
        yield client


def test_a_change_is_shown_and_committed_once_the_user_agrees(client):
    assert " M a.txt" in client.call("status").text
    assert "+두 번째" in client.call("diff", path="a.txt").text
    client.call("commit", message="--amend; $(id)", path="a.txt", expect_error=True)
    assert client.call("log").text.count("\n") == 1
    client.call("commit", message="--amend; $(id)", path="a.txt")
    assert [line[8:] for line in client.call("log").text.splitlines()] == [
        "--amend; $(id)",
        "First",
    ]
    assert client.call("status").text.splitlines()[1:] == [" M --stat"]


@pytest.mark.parametrize("tool", ["log", "diff"])
def test_a_ref_that_begins_with_a_dash_stays_a_ref(client, tool, tmp_path):
    failure = client.call(tool, ref=f"--output={tmp_path / 'written'}", expect_error=True).text
    assert failure.startswith("git exited with status 128.") and not (tmp_path / "written").exists()


def test_a_path_that_begins_with_a_dash_stays_a_path(client):
    text = client.call("diff", path="--stat").text
    assert "+++ b/--stat" in text and "a.txt" not in text


def test_a_path_outside_is_refused(client):
    assert "leads out" in client.call("diff", path="../other", expect_error=True).text
