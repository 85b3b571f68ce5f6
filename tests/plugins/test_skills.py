"""The skills plugin."""

import hashlib
import json

import pytest

from mcpkit import DefinitionError, ProtocolError, Server
from mcpkit.testing import Client
from tests.cli.bundles import unpack
from tests.cli.users import User
from tests.wire import ERAS, write_module

PDF = b"---\nname: pdf\ndescription: Fill in forms.\n---\nSee forms/.\n"
MAIN = "skill://pdf/SKILL.md"


def write_all(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def serve(folder, files):
    write_all(folder, files)
    (server := Server("skilled")).use("skills", folder=folder)
    return server


@pytest.mark.parametrize("protocol", ERAS)
def test_each_listed_file_is_read_with_its_digest(tmp_path, protocol):
    inner = PDF.replace(b"pdf", b"scan")
    files = {
        "SKILL.md": PDF,
        "forms/{a} é#.txt": b"a\r\n",
        "b.png": b"\xff",
        "scan/SKILL.md": inner,
    }
    server = serve(tmp_path, {"README.md": b"", **{f"pdf/{n}": files[n] for n in files}})
    (tmp_path / "pdf/b.png").write_bytes(b"edited")
    with Client(server, protocol=protocol) as client:
        outer, nested = client.request("skills/list")["skills"]
        assert client.request("skills/get", {"uri": MAIN})["skill"] == outer
        assert (nested["uri"], len(client.list_resources())) == ("skill://pdf/scan/SKILL.md", 4)
        read = [client.read(file["uri"]) for file in outer["resources"]]
        listed = client.request("resources/directory/read", {"uri": "skill://pdf"})["resources"]
    read = [data if isinstance(data, bytes) else data.encode() for data in read]
    assert sorted(read) == sorted(files.values())
    for file, data in zip(outer["resources"], read, strict=True):
        assert (file["digest"][7:], file["size"]) == (hashlib.sha256(data).hexdigest(), len(data))
    assert {each["name"]: each["mimeType"] for each in listed} == {
        "SKILL.md": "text/markdown",
        "b.png": "image/png",
        **dict.fromkeys(("forms", "scan"), "inode/directory"),
    }


def test_front_matter_as_it_is_written_and_saved(tmp_path):
    text = "---\nname: pdf\ndescription: >\n  Fill in\n  forms.\nmetadata:\n"
    text += '  day: 2026-01-02\n  norway: no\n  on: true\n  n: 2\n  v: "1.0"\n---\n'
    server = serve(tmp_path / "pdf", {"SKILL.md": text.replace("\n", "\r\n").encode("utf-8-sig")})
    with Client(server) as client:
        assert client.read(MAIN).startswith("---")
        assert client.request("skills/get", {"uri": MAIN})["skill"]["frontmatter"] == {
            "name": "pdf",
            "description": "Fill in forms.\n",
            "metadata": {"day": "2026-01-02", "norway": "no", "on": True, "n": 2, "v": "1.0"},
        }


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"# No front matter", "must begin with front matter"),
        (b"---\n---\n", "must begin with front matter"),
        (PDF.replace(b"Fill", b"Use: fill"), "no YAML"),
        (PDF.decode().encode("utf-16"), "no YAML in UTF-8"),
        (PDF.replace(b"pdf", b"PDF"), "name must be that of its folder"),
        (PDF.replace(b"Fill in forms.", b""), "needs a description"),
    ],
)
def test_bad_front_matter_stops_the_start_and_is_named(tmp_path, data, said):
    with pytest.raises(DefinitionError, match=rf"pdf.SKILL\.md.*{said}"):
        serve(tmp_path, {"pdf/SKILL.md": data})


def test_nothing_hidden_or_outside_is_served(tmp_path):
    write_all(tmp_path, {"secret/SKILL.md": b"", "skills/pdf/.env": b"", "skills/pdf/.git/a": b""})
    (tmp_path / "skills/pdf/file").symlink_to(tmp_path / "secret/SKILL.md")
    (tmp_path / "skills/folder").symlink_to(tmp_path / "secret")
    with Client(serve(tmp_path / "skills", {"pdf/SKILL.md": PDF})) as client:
        assert [resource["uri"] for resource in client.list_resources()] == [MAIN]
        for method in ("resources/read", "skills/get", "resources/directory/read"):
            for path in ("pdf/.env", "pdf/.git", "pdf/file", "../secret/SKILL.md", "pdf/..", ""):
                with pytest.raises(ProtocolError):
                    client.request(method, {"uri": f"skill://{path}"})


def test_a_filter_hides_a_skill_from_every_method(tmp_path):
    (parent := Server("parent")).include(serve(tmp_path, {"pdf/SKILL.md": PDF}))
    parent.filter(lambda component, request: "pdf" not in component.tags)
    with Client(parent) as client:
        assert client.request("skills/list")["skills"] == []
        for method, uri in (("skills/get", MAIN), ("resources/directory/read", "skill://pdf")):
            with pytest.raises(ProtocolError):
                client.request(method, {"uri": uri})


def test_a_skill_that_is_not_included_is_in_no_method(tmp_path):
    files = {"pdf/SKILL.md": PDF, "scan/SKILL.md": PDF.replace(b"pdf", b"scan")}
    (parent := Server("parent")).include(serve(tmp_path, files), only=["scan"])
    with Client(parent) as client:
        listed = client.request("skills/list")["skills"]
        assert [skill["uri"] for skill in listed] == ["skill://scan/SKILL.md"]
        for method, uri in (("skills/get", MAIN), ("resources/directory/read", "skill://pdf")):
            with pytest.raises(ProtocolError):
                client.request(method, {"uri": uri})


@pytest.mark.interop
def test_a_bundle_has_the_skills_beside_the_server(tmp_path):
    user = User(tmp_path)
    header = '# /// script\n# dependencies = ["mcpkit[skills]"]\n# ///\n'
    write_module(user.project, f"{header}import mcpkit\n(s := mcpkit.Server('a')).use('skills')")
    write_all(user.project, {"skills/pdf/SKILL.md": PDF, "skills/pdf/.env": b""})
    done = user.run("bundle", "served.py", "--json")
    assert json.loads(done.stdout or "{}").get("files"), done.stderr
    place = unpack(user.project / "a.mcpb", tmp_path)[0] / "server/skills/pdf"
    assert [path.name for path in place.iterdir()] == ["SKILL.md"]
