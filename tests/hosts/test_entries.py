"""What `install` assumes of each host. The other tests show that they use its entries."""

import ast
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from mcpkit._cli.shipping.hosts import HOSTS
from tests.hosts.conversation import converse
from tests.hosts.hosts import OPENCODE_OFFLINE, PROGRAMS
from tests.hosts.isolation import run_isolated

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(300)]

ECHO = Path(__file__).with_name("echo.py")
PROGRAM = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "opencode": "opencode",
}
PLAIN = ["""a"b'c""", "C:\\new\\", "5$ $1 $$ $(a) `b` %HOME% ~/c #d // {e}"]
REFERENCES = ["$LANG", "${LANG}", "${NOT_SET:-C.UTF-8}", "{env:LANG}"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("host", PROGRAM)
def test_values_arrive_unchanged_but_for_the_references_that_it_knows(host, transport, tmp_path):
    (folder := tmp_path / "내 shop's 5$").mkdir()
    values = [*PLAIN, *REFERENCES, *[" 한글 $한\né"] * (transport == "stdio")]
    sent = {f"SHOP{number}": value for number, value in enumerate(values)}
    flag = "--env={}={}" if transport == "stdio" else "--header={}: {}"
    run = converse(
        tmp_path,
        host.replace("-", "_"),
        transport,
        {"given": ("given", {})},
        served=shutil.copy(ECHO, folder),
        for_install=[flag.format(*pair) for pair in sent.items()],
    )
    given = ast.literal_eval(
        bytes.fromhex(re.search(r"<([0-9a-f]+)>", run.shown["given"][0])[1]).decode()
    )
    expands = HOSTS[host].expands or "(?!)"
    expected = {k: "C.UTF-8" if re.fullmatch(expands, v) else v for k, v in sent.items()}
    if transport == "stdio" and HOSTS[host].passes_on_variables:
        expected["SHOP_TOKEN"] = "from the shell"
    assert given == expected


def test_a_host_calls_a_published_server_that_its_own_script_has_installed(tmp_path):
    journal, file = Path(sys.executable).with_name("journal"), tmp_path / "journal.txt"
    calls = {"added": ("add_entry", {"text": "Sold tea"})}
    words = ["--name", "shop", "--file", str(file)]
    run = converse(tmp_path, "claude_code", "stdio", calls, served=journal, for_install=words)
    assert "Sold tea" in run.shown["added"][0] and file.read_text().endswith(" Sold tea\n")


def install(home, host, *words, env=()):
    command = [sys.executable, "-m", "mcpkit", "install", host, "--url", "http://127.0.0.1:9/new"]
    return run_isolated(["env", *env, *command, *words], home)


def listed_by(home, host, env=()):
    quiet = [f"{name}={value}" for name, value in OPENCODE_OFFLINE.items()]
    quiet += ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "GEMINI_CLI_TRUST_WORKSPACE=true"]
    words = ["debug", "config"] if host == "opencode" else ["mcp", "list"]
    (folder := home / "open").mkdir(exist_ok=True)
    return run_isolated(["env", *quiet, *env, PROGRAMS / PROGRAM[host], *words], home, cwd=folder)


@pytest.mark.parametrize(
    ("host", "variable"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR"),
        ("codex", "CODEX_HOME"),
        ("gemini-cli", "GEMINI_CLI_HOME"),
        ("opencode", "XDG_CONFIG_HOME"),
    ],
)
def test_a_variable_moves_the_file(host, variable, tmp_path):
    env = [f"{variable}={tmp_path / 'moved'}"]
    assert str(tmp_path / "moved") in install(tmp_path, host, "--name", "shop", env=env)
    assert "127.0.0.1:9/new" in listed_by(tmp_path, host, env)


def test_of_opencodes_two_files_the_one_that_wins_is_edited(tmp_path):
    (folder := tmp_path / ".config" / "opencode").mkdir(parents=True)
    old = {"mcp": {"shop": {"type": "remote", "url": "http://127.0.0.1:9/old"}}}
    (folder / "opencode.json").write_text(json.dumps(old))
    (folder / "opencode.jsonc").write_text(f"// mine\n{json.dumps(old)[:-1]},}}")
    install(tmp_path, "opencode", "--name", "shop")
    assert re.findall(r":9/(\w+)", listed_by(tmp_path, "opencode")) == ["new"]


@pytest.mark.parametrize(
    ("text", "is_read"), [("// mine\n{}", True), ('{"ui": {},}', False), ("\ufeff{}", False)]
)
def test_install_warns_of_just_the_files_that_gemini_cli_refuses(tmp_path, text, is_read):
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini" / "settings.json").write_text(text, "utf-8")
    assert ("reads no" in install(tmp_path, "gemini-cli", "--name", "shop")) != is_read
    try:
        said = listed_by(tmp_path, "gemini-cli")
    except RuntimeError as error:
        said = str(error)
    assert ("127.0.0.1:9/new" if is_read else "fix the configuration") in said


@pytest.mark.parametrize(
    ("name", "is_taken"), [("@a/b.c:D_-9", True), ("a b", False), ("é", False)]
)
def test_install_takes_the_names_that_codex_does(tmp_path, name, is_taken):
    def works(run, *words):
        try:
            return bool(run(*words))
        except RuntimeError as error:
            assert re.search("invalid server name|Codex takes only", str(error))
            return False

    assert works(install, tmp_path, "codex", "--name", name) == is_taken
    add = [PROGRAMS / "codex", "mcp", "add", name, "--", "true"]
    assert works(run_isolated, add, tmp_path) == is_taken
