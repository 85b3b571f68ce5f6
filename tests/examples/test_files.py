"""The tools of the files plugin."""

import os
import re

import pytest

from mcpkit import DefinitionError, Server
from mcpkit.testing import Client
from tests.examples.loading import load_example

plugin = load_example("files/mcpkit_files.py")


def connect(root, **options):
    server = Server("files")
    server.use(plugin.setup, root=str(root), **options)
    return Client(server)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def outside(tmp_path):
    """Its name begins with the root's, which fools a check by prefix."""
    folder = tmp_path / "root-private"
    folder.mkdir()
    (folder / "secret.txt").write_text("needle of the outside")
    return folder


@pytest.fixture
def root(tmp_path, outside):
    root = tmp_path / "root"
    (root / "docs").mkdir(parents=True)
    (root / "docs" / "한글.txt").write_bytes("\ufeffone\r\nA Needle é\r\n".encode())
    (root / "top.txt").write_bytes(b"needle.*\n")
    links = {
        "to_file": outside / "secret.txt",
        "to_folder": outside,
        "dangling": outside / "new.txt",
        "loop": "loop",
        "past_loop": "loop/../to_file",
        "inner": "docs",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    return root


@pytest.fixture
def client(root):
    with connect(root, write="true", max_bytes="10000") as client:
        yield client


def test_it_lists_a_folder(client):
    listing = client.call("list_files").value
    assert listing["total"] == 8
    assert listing["entries"][:2] == [
        {"name": "dangling", "kind": "link", "size": 0},
        {"name": "docs", "kind": "folder", "size": 0},
    ]
    assert listing["entries"][-1] == {"name": "top.txt", "kind": "file", "size": 9}


def test_a_long_listing_comes_in_parts(client, root):
    (root / "many").mkdir()
    for number in range(502):
        (root / "many" / f"{number:03}").touch()
    first, rest = (client.call("list_files", path="many", start=n).value for n in (0, 500))
    assert (len(first["entries"]), first["total"]) == (500, 502)
    assert [entry["name"] for entry in rest["entries"]] == ["500", "501"]


@pytest.mark.parametrize("path", ["docs/한글.txt", "inner/한글.txt", "docs/../docs/./한글.txt"])
def test_it_reads_by_any_path_that_ends_inside(client, path):
    assert client.call("read_file", path=path).text == "one\r\nA Needle é\r\n"


def test_the_root_may_itself_be_a_link(root):
    with connect(root / "inner") as client:
        assert client.call("read_file", path="한글.txt").text.startswith("one")
        client.call("read_file", path="../top.txt", expect_error=True)


def test_search_stays_inside_and_counts_what_it_skips(client, root):
    (root / "binary").write_bytes(b"needle\0")
    (root / "huge").write_text("needle" * 2000)
    assert client.call("search_files", text="NEEDLE").value == {
        "matches": [
            {"path": "top.txt", "line": 1, "text": "needle.*"},
            {"path": "docs/한글.txt", "line": 2, "text": "A Needle é"},
        ],
        "skipped_files": 6,
        "truncated": False,
    }
    assert client.call("search_files", text=".*", path="docs").value["matches"] == []


def test_search_is_capped(client, root):
    (root / "docs" / "rows").write_text("row" * 200 + "\nrow" * 100)
    found = client.call("search_files", text="row").value
    assert (len(found["matches"]), found["truncated"]) == (100, True)
    assert found["matches"][0]["text"] == "row" * 100


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../root-private/secret.txt",
        "docs/../../root-private/new.txt",
        "missing/../../root-private",
        "{outside}",
        "{outside}/secret.txt",
        "to_file",
        "to_folder",
        "to_folder/secret.txt",
        "to_folder/deep/new.txt",
        "dangling",
        "loop",
        "loop/../to_file",
        "loop/../to_folder/new.txt",
        "past_loop",
        "top.txt\0",
    ],
)
def test_no_path_leaves_the_root(client, outside, path):
    before, path = contents(outside), path.format(outside=outside)
    tools = {"list_files": {}, "read_file": {}, "search_files": {"text": "needle"}}
    for name, arguments in {**tools, "write_file": {"text": "changed"}}.items():
        refusal = client.call(name, arguments, path=path, expect_error=True)
        assert refusal.text.startswith(f"Invalid arguments for {name}:\npath: ")
    assert contents(outside) == before


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        (b"a\0b", "The file is binary, or not UTF-8: 3 bytes."),
        (b"caf\xe9", "The file is binary, or not UTF-8: 4 bytes."),
        (b"x" * 10001, "The file is too big: 10,001 bytes, over 10,000."),
    ],
    ids=["binary", "latin-1", "huge"],
)
def test_a_file_that_cannot_be_read_gets_a_clear_answer(client, root, data, answer):
    (root / "it").write_bytes(data)
    assert client.call("read_file", path="it", expect_error=True).text == answer


def test_files_at_the_limits_are_read(client):
    for text in ("", "x" * 10000):
        client.call("write_file", path="it", text=text)
        assert client.call("read_file", path="it").text == text


@pytest.mark.parametrize("path", ["docs", "pipe", "."])
def test_only_regular_files_are_opened(client, root, path):
    getattr(os, "mkfifo", os.mkdir)(root / "pipe")
    for name, arguments in {"read_file": {}, "write_file": {"text": "x"}}.items():
        refusal = client.call(name, arguments, path=path, expect_error=True)
        assert "is not a regular file" in refusal.text


@pytest.mark.parametrize("path", ["missing", "top.txt/below", "x" * 300], ids=lambda p: p[:13])
def test_an_error_does_not_tell_where_the_root_is(client, root, path):
    for name in ("read_file", "list_files"):
        text = client.call(name, path=path, expect_error=True).text
        assert re.fullmatch(r"[A-Z][a-z ]+\.", text) and str(root) not in text


@pytest.mark.parametrize("options", [{}, {"write": "false"}])
def test_nothing_writes_unless_the_option_allows_it(root, options):
    with connect(root, **options) as client:
        names = {tool["name"] for tool in client.list_tools()}
    assert names == {"list_files", "read_file", "search_files"}


def test_it_writes_and_replaces(client, root):
    client.call("write_file", path="new/deep/a.txt", text="long first text")
    done = client.call("write_file", path="new/deep/a.txt", text="é\n")
    assert done.text == "Wrote 3 bytes to 'new/deep/a.txt'."
    client.call("write_file", path="new/deep/a.txt", text="é" * 5001, expect_error=True)
    assert (root / "new/deep/a.txt").read_bytes() == "é\n".encode()


def test_bad_options_stop_the_start(root):
    with pytest.raises(DefinitionError, match="root must be a folder"):
        connect(root / "top.txt")
    with pytest.raises(DefinitionError, match="max_bytes must be 1 or more"):
        connect(root, max_bytes="-1")
    with pytest.raises(DefinitionError, match="option 'write'"):
        connect(root, write="perhaps")
