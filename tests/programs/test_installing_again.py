"""An entry means the same in any folder, and a second `install` lifts no guard."""

import json
import os

import pytest

from tests.wire import write_module

pytestmark = pytest.mark.slow

DESK = """
    from dataclasses import dataclass, field
    from pathlib import Path
    from mcpkit import Server, settings

    server = Server("desk")

    @settings(prefix="DESK_")
    @dataclass
    class Config:
        days: int
        database: Path = Path("desk.db")
        scratch: Path = Path(":memory:")
        notes: Path = Path("~/notes")
        shelves: tuple[Path, ...] = (Path("a"), Path("b"))
        folders: dict[str, Path] = field(default_factory=dict)

    @server.tool(read_only=True)
    def look(config: Config) -> str:
        paths = [config.database, config.scratch, *config.shelves, *config.folders.values()]
        return "|".join(map(str, paths))

    @server.tool
    def erase() -> None: ...
"""


@pytest.fixture
def install(user):
    write_module(user.project, DESK)
    return user.install


def test_a_relative_default_names_the_same_file_wherever_the_host_starts(install, user):
    assert install("--days", "1", "--folders", '{"x": "y"}').returncode == 0
    with user.start(user.entry("desk")) as peer:
        database, scratch, *shelves, folder = peer.text("look").split("|")
    assert [database, *shelves] == [str(user.project / name) for name in ("desk.db", "a", "b")]
    assert (scratch, folder) == (":memory:", "y")
    assert "DESK_NOTES" not in user.entry("desk")["env"]


@pytest.mark.parametrize("guard", [["--read-only"], ["--only", "look"], ["--exclude", "erase"]])
def test_a_filter_is_not_dropped(install, user, guard):
    assert install("--days", "1", *guard).returncode == 0
    before = user.config.read_bytes()
    done = install("--days", "2")
    assert done.returncode == 1 and f"entry has {guard[0]}" in done.stderr
    assert user.config.read_bytes() == before
    assert install("--days", "2", *guard).returncode == 0
    assert user.entry("desk")["env"]["DESK_DAYS"] == "2"


def test_a_dropped_plugin_is_named(install):
    assert install("--days", "1", "--plugin", "budget").returncode == 0
    assert "no longer has --plugin budget" in install().stderr


def test_a_second_entry_counts_on_no_variable_of_the_first(install, user):
    assert install("--days", "1", "--name", "first", "--read-only").returncode == 0
    done = install()
    assert done.returncode == 2 and "DESK_DAYS" in done.stderr
    assert install(DESK_DAYS="2").returncode == 0
    assert user.entry("desk")["env"]["DESK_DAYS"] == "2"


def test_what_may_be_a_slip_is_pointed_out(install, user):
    said = install("--days", "1", "--env", "DESK_DAY=4", "--notes", "./typo").stderr
    assert "DESK_DAY is no setting" in said and "DESK_DAYS" in said
    assert f"DESK_NOTES is {user.project}{os.sep}typo, which does not exist yet" in said
    assert "keeping the entry's DESK_DAYS, though this shell's" in install(DESK_DAYS="9").stderr


def test_no_other_spelling_or_shorter_list_lifts_a_filter(install, user):
    both = ["--exclude", "erase", "--exclude", "look"]
    assert install("--days", "1", *both).returncode == 0
    before = user.config.read_bytes()
    assert "has --exclude look, which" in install(*both[:2]).stderr
    assert "has --exclude" in install("--no-check").stderr
    assert (
        "has --exclude"
        in install("--days", "1", "--name", "desk", target="served.py:server").stderr
    )
    assert user.config.read_bytes() == before


VAULT = """
    from dataclasses import dataclass
    from pathlib import Path, PurePosixPath
    from typing import Literal
    from mcpkit import settings, tool

    @settings(prefix="V_")
    @dataclass
    class Config:
        vault: Path
        inbox: Path = Path("Inbox")
        index: Path = Path("index.db")
        model: str | Path = "small.bin"
        cache: Path | Literal["off"] = "off"
        remote: PurePosixPath = PurePosixPath("uploads")

    @tool
    def where(config: Config) -> str:
        return str(config.vault / config.inbox)
"""


def test_a_path_that_may_belong_below_another_is_not_guessed_at(user):
    write_module(user.project, VAULT)
    (vault := user.root / "vault").mkdir()
    done = user.run("call", "served.py", "where", "--vault", str(vault), "--inbox", "Daily")
    assert done.stdout.strip() == str(vault / "Daily")
    done = user.install("--vault", str(vault))
    assert done.returncode == 2 and f"{vault / 'Inbox'}" in done.stderr
    assert user.install("--vault", str(vault), "--inbox", str(vault / "Inbox")).returncode == 0
    assert user.entry()["env"] == {
        "V_VAULT": str(vault),
        "V_INBOX": str(vault / "Inbox"),
        "V_INDEX": str(user.project / "index.db"),
    }


@pytest.mark.parametrize("name", ["docs", "sh"])
def test_nor_is_one_that_names_two_things(user, name):
    write_module(user.project, VAULT.replace("Inbox", name))
    for folder in (user.project, user.root):
        (folder / "docs").mkdir()
    done = user.install("--vault", str(user.root) if name == "docs" else ".")
    assert done.returncode == 2 and "Give its whole path" in done.stderr


def test_a_value_that_may_be_a_path_is_one_if_it_is_written_as_one(user):
    write_module(user.project, VAULT)
    assert user.install("--vault", ".", "--cache", "~/c", "--model", "./m").returncode == 0
    env = user.entry()["env"]
    assert (env["V_CACHE"], env["V_MODEL"]) == (str(user.root / "home/c"), str(user.project / "m"))


def test_below_the_working_folder_there_is_no_doubt(user):
    write_module(user.project, VAULT)
    assert user.install("--vault", ".").returncode == 0
    assert user.entry()["env"]["V_INBOX"] == str(user.project / "Inbox")


def test_a_bundle_keeps_no_data_in_its_own_folder(install, user):
    (user.project / "a").write_text("packed")
    write_module(user.project, DESK.replace('Path = Path("~/notes")', 'Path = Path("a")'))
    done = user.run("bundle", "served.py", "--days", "1", "--include", "a", "--json", DESK_DAYS="1")
    asked = json.loads(done.stdout)["manifest"]["user_config"]
    assert asked["DESK_DATABASE"]["required"] and "default" not in asked["DESK_DATABASE"]
    assert (asked["DESK_NOTES"]["default"], asked["DESK_SCRATCH"]["default"]) == ("a", ":memory:")


def test_a_located_path_is_fixed_where_other_text_is_allowed_too(user):
    source = VAULT.replace('"small.bin"', '"./small.bin"').replace("inbox: Path", "inbox: str")
    write_module(user.project, source.replace("vault: Path", "vault: list[str | Path]"))
    assert user.install("--vault", "./data,latest").returncode == 0
    variables = user.entry()["env"]
    assert json.loads(variables["V_VAULT"]) == [str(user.project / "data"), "latest"]
    assert variables["V_MODEL"] == str(user.project / "small.bin")
