"""`Within`: no path leaves the folder, wherever the hint stands."""

import os
import random
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from typing import Annotated

import pydantic
import pytest

from mcpkit import DefinitionError, ProtocolError, Server, Within, settings
from mcpkit.testing import Client

Here = Annotated[Path, Within(".")]


@pytest.fixture
def root(tmp_path):
    (root := tmp_path.resolve() / "root").joinpath("sub").mkdir(parents=True)
    (tmp_path / "root-2").mkdir()
    links = {"out": "..", "in": "sub", "loop": "loop", "gone": "../absent", "sub/up": ".."}
    for name, target in links.items():
        (root / name).symlink_to(target)
    return root


def server_with(hint, default=...):
    server, seen = Server("paths"), []

    def take(x=default):
        seen.append(x)

    take.__annotations__, take.__defaults__ = {"x": hint}, None if default is ... else (default,)
    server.tool(take)
    return server, seen


@pytest.mark.parametrize(
    ("sent", "got"),
    [("a.txt", "a.txt"), ("new/a", "new/a"), ("in/a", "sub/a"), ("", ""), ("~", "~"), (7, "7")],
)
def test_the_function_gets_the_resolved_path(root, sent, got):
    server, seen = server_with(Annotated[Path, Within(root)])
    with Client(server) as client:
        client.call("take", x=sent)
        client.call("take", x=str(root / got))
    assert seen == [root / got] * 2


@pytest.mark.parametrize(
    "sent", ["..", "../root-2", "/etc", "out/a", "gone", "loop/../out", "new/../out", "a\0"]
)
def test_a_way_out_is_refused_without_naming_the_folder(root, sent):
    server, seen = server_with(Annotated[Path, Within(root)])
    with Client(server) as client:
        text = client.call("take", x=sent, expect_error=True).text
    assert "\nx: " in text and str(root) not in text and not seen


def test_no_path_leaves_the_folder(root):
    server, seen = server_with(Annotated[Path, Within(root)])
    parts = ["..", "..", ".", "", "sub", "up", "in", "out", "loop", "gone", "new", "root", "root-2"]
    choose = random.Random(23)
    with Client(server) as client:
        for _ in range(1500):
            start = choose.choice([[], [], [str(root)], [str(root.parent)]])
            path = "/".join(start + choose.choices(parts, k=choose.randint(1, 6)))
            client.request("tools/call", {"name": "take", "arguments": {"x": path}})
    assert 100 < len(seen) < 1400
    for path in set(seen):  # the system's own word on where it leads
        existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
        assert any(os.path.samefile(existing, each) for each in (root, root / "sub"))


def places(confined):
    @dataclass
    class Plain:
        path: confined

    class Model(pydantic.BaseModel):
        paths: list[confined | None]

    return [
        (list[confined], lambda path: [path], lambda got: got[0]),
        (confined | None, lambda path: path, lambda got: got),
        (dict[str, confined], lambda path: {"a": path}, lambda got: got["a"]),
        (Plain, lambda path: {"path": path}, lambda got: got.path),
        (Model, lambda path: {"paths": [path]}, lambda got: got.paths[0]),
    ]


@settings(prefix="FILES_")
@dataclass
class Config:
    root: Path = Path("data")


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("source", ["folder", "variable", "override"])
def test_it_holds_in_lists_and_fields(root, monkeypatch, place, source):
    within = Within(root) if source == "folder" else Within(Config, "root")
    hint, wrap, unwrap = places(Annotated[Path, within])[place]
    server, seen = server_with(hint)
    monkeypatch.setenv("FILES_ROOT", str(root if source == "variable" else root.parent))
    with Client(server, overrides={Config: Config(root)} if source == "override" else {}) as client:
        client.call("take", x=wrap("a"))
        client.call("take", x=wrap("out/a"), expect_error=True)
    assert list(map(unwrap, seen)) == [root / "a"]


@pytest.mark.parametrize("default", [".", Path(), None])
def test_a_default_is_taken_from_the_folder_too(root, default):
    server, seen = server_with(Annotated[Path, Within(root)], default)
    with Client(server) as client:
        client.call("take")
    assert seen == [default and root]


def test_a_template(root):
    server = Server("paths")

    @server.resource("files:///{+path}")
    def place(path: Annotated[Path, Within(root)]) -> str:
        return str(path)

    with Client(server) as client:
        assert client.read("files:///in/a%20b") == str(root / "sub" / "a b")
        with pytest.raises(ProtocolError, match="leads out"):
            client.read("files:///out/a")


@pytest.mark.parametrize(
    ("hint", "said"),
    [
        (lambda: Annotated[str, Within(".")], "goes on a Path"),
        (lambda: Annotated[list[Path], Within(".")], "goes on a Path"),
        (lambda: Annotated[Path, Within], "needs its folder"),
        (lambda: pydantic.create_model("M", a=(Here | None, Path("a"))), "validate_default"),
        (lambda: make_dataclass("D", [("a", Here, field(default_factory=Path))]), "plain default"),
        (lambda: Within(None), "needs a folder"),
        (lambda: Within(Config, "rot"), "Config has no field 'rot'; its fields: root"),
        (lambda: Within(Path, "root"), "Path is not marked with @settings"),
        (lambda: make_dataclass("D", [("a", Path, Within("."))]), "belongs in the hint"),
        (lambda: pydantic.create_model("M", a=(Path, Within("."))), "belongs in the hint"),
        (lambda: Within(Config.root), r'write Within\(Config, "root"\)'),
        (lambda: pydantic.create_model("M", a=(Annotated[Path, Within(".")], "a")), "validate_def"),
    ],
)
@pytest.mark.filterwarnings("ignore:Default value")
def test_what_would_confine_nothing_is_a_mistake(hint, said):
    with pytest.raises(DefinitionError, match=said):
        server_with(hint())


@pytest.mark.parametrize("hint", [Path, str, Path | None, list[Path]])
@pytest.mark.parametrize("default", [Within("."), Within, Here, pydantic.Field(Within("."))])
def test_so_is_writing_it_as_the_default(hint, default):
    with pytest.raises(DefinitionError, match="belongs in the hint"):
        server_with(hint, default)


@pytest.mark.parametrize("folder", [lambda: ["."], lambda: [Path.cwd()], lambda: [Config, "root"]])
def test_starting_at_the_top_never_opens_the_whole_disk(monkeypatch, tmp_path, folder):
    monkeypatch.chdir(top := Path.cwd().anchor)  # where some hosts start a server
    server, seen = server_with(Annotated[Path, Within(*folder())])
    with Client(server, overrides={Config: Config(Path("."))}) as client:
        assert "whole disk" in client.call("take", x="a", expect_error=True).text
    monkeypatch.chdir(tmp_path)
    server, seen = server_with(Annotated[Path, Within(top)])
    with Client(server) as client:
        client.call("take", x="a")
    assert seen[0] == Path(top, "a")


def test_a_default_object_is_confined_each_time_that_its_class_is_used(root):
    cls = make_dataclass("Out", [("path", Annotated[Path, Within(root)], Path("a"))], frozen=True)
    server = Server("paths")

    @server.tool
    def both(first: cls = cls(), second: cls = cls()) -> list[Path]:
        return [first.path, second.path]

    with Client(server) as client:
        assert client.call("both").value == [str(root / "a")] * 2
