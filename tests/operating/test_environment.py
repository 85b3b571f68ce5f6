"""Each flag of `run` from the environment: a flag wins, and a bad value names its variable."""

import itertools
import json
import re
import sys

import pytest

from mcpkit._cli.parser import parse
from tests.http.support import Caller, Process, eventually, free_port
from tests.operating.support import SHOP, VERIFY, access_lines, is_healthy, tools_in
from tests.wire import Peer, cli, write_module

pytestmark = pytest.mark.slow

SWITCHES = [
    "--parallel",
    "--program",
    "--read-only",
    "--access-log",
    "--reload",
    "--http",
    "--allow-unauthenticated",
]
#: Two values for each of the others. They are only parsed.
VALUES = {
    "--plugin": ("otel", "tasks"),
    "--option": ("workers=1", "workers=2"),
    "--timeout": ("1.5", "2"),
    "--log-level": ("debug", "error"),
    "--host": ("::1", "localhost"),
    "--port": ("1", "8000"),
    "--workers": ("2", "1"),
    **dict.fromkeys(["--only", "--exclude", "--scope", "--scope-claim", "--audience"], ("a", "b")),
    **dict.fromkeys(["--allow-host", "--advertised-scope", "--verify", "--token-env"], ("a", "b")),
    "--trace": ("a", "b"),
    **dict.fromkeys(
        ["--allow-origin", "--issuer", "--jwks-uri", "--resource"],
        ("https://a.example", "https://b.example"),
    ),
}


def variable(flag):
    return "MCPKIT_" + flag[2:].replace("-", "_").upper()


@pytest.fixture
def parsed(monkeypatch):
    def parsed(*words, **environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            options = vars(parse(["run", "app.py", *words], []))
        return {k: v for k, v in options.items() if k not in ("variables", "words_typed")}

    return parsed


def test_the_tables_have_every_flag():
    flags = re.findall(r"^  (--[a-z-]+)", cli("run", "--help").stdout, re.M)
    assert sorted(flags) == sorted([*SWITCHES, *VALUES])


@pytest.mark.parametrize("flag", VALUES)
def test_a_variable_is_as_its_flag_and_the_flag_wins(parsed, flag):
    first, second = VALUES[flag]
    base = ["--http", *(["--plugin", "tasks"] if flag == "--option" else [])]
    environment = {variable(flag): first}
    assert parsed(*base, **environment) == parsed(*base, flag, first) != parsed(*base)
    for typed in ([flag, second], [f"{flag}={second}"]):
        assert parsed(*base, *typed, **environment) == parsed(*base, *typed)
    assert parsed(*base, **{variable(flag): ""}) == parsed(*base)


@pytest.mark.parametrize("flag", SWITCHES)
def test_a_switch(parsed, flag):
    base, name = [] if flag == "--http" else ["--http"], variable(flag)
    for text in ("1", "true", "Yes", "ON", '"true"', "1\r"):
        assert parsed(*base, **{name: text}) == parsed(*base, flag)
    for text in ("0", "False", "no", "off", ""):
        assert parsed(*base, **{name: text}) == parsed(*base)
        assert parsed(*base, flag, **{name: text}) == parsed(*base, flag)


@pytest.mark.parametrize(
    "text", ["search,count", "search, count", "search count", "'count,search'"]
)
def test_a_variable_may_hold_several_names(text):
    with Peer(SHOP, env={"MCPKIT_ONLY": text}) as peer:
        assert tools_in(peer.request("tools/list")["result"]) == ["search", "count"]


def test_variables_for_http_do_not_trouble_stdio():
    with Peer(SHOP, env={"MCPKIT_PORT": "9", "MCPKIT_WORKERS": "many"}) as peer:
        assert peer.text("search") == "found"


def test_a_flag_spares_its_variable_from_being_read():
    with Peer(SHOP, "--timeout", 5, env={"MCPKIT_TIMEOUT": "soon"}) as peer:
        assert peer.text("search") == "found"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PORT", "eighty"),
        ("PORT", "70000"),
        ("PORT", "-1"),
        ("WORKERS", "0"),
        ("WORKERS", "1.5"),
        ("TIMEOUT", "0"),
        ("LOG_LEVEL", "loud"),
        ("READ_ONLY", "maybe"),
        ("ONLY", "serch"),
        ("ONLY", ","),
        ("EXCLUDE", "search,refnud"),
        ("PLUGIN", "absent"),
        ("OPTION", "workers"),
        ("OPTION", "workers=2"),
        ("VERIFY", "absent.py:verify"),
        ("VERIFY", "verify"),
        ("TOKEN_ENV", "NO_SUCH_VARIABLE"),
        ("ISSUER", "not-a-url"),
        ("SCOPE", "read"),
        ("ALLOW_ORIGIN", "not-an-origin"),
    ],
)
def test_a_bad_value_names_its_variable(name, value):
    environment = {"MCPKIT_HTTP": "1", "MCPKIT_PORT": "0", f"MCPKIT_{name}": value}
    done = cli(SHOP, env=environment, timeout=20)
    assert done.returncode != 0 and "Traceback" not in done.stderr
    assert f"MCPKIT_{name}" in done.stderr


@pytest.mark.parametrize("flags", [["--http", "--workers", 2], ["--http", "--reload"]], ids=str)
def test_a_supervisor_names_the_variable_too(flags):
    done = cli(SHOP, *flags, "--port", 0, env={"MCPKIT_EXCLUDE": "refnud"})
    assert done.returncode == 2 and done.stderr.count("MCPKIT_EXCLUDE") == 1


def test_reloading_on_stdio_names_the_variable_too():
    with Peer(SHOP, "--reload", env={"MCPKIT_EXCLUDE": "refnud"}) as peer:
        assert "MCPKIT_EXCLUDE" in peer.text("load_error")


@pytest.mark.parametrize("more", [{}, {"MCPKIT_WORKERS": "2"}, {"MCPKIT_RELOAD": "1"}], ids=str)
def test_a_server_is_set_up_by_variables_and_one_flag_that_wins(more):
    port = free_port()
    environment = {
        "MCPKIT_HTTP": "true",
        "MCPKIT_PORT": str(port),
        "MCPKIT_VERIFY": VERIFY,
        "MCPKIT_ONLY": "stock,wait",
        "MCPKIT_EXCLUDE": "search",
        "MCPKIT_TIMEOUT": "0.05",
        "MCPKIT_ACCESS_LOG": "1",
        **more,
    }
    command = [sys.executable, "-m", "mcpkit", SHOP, "--exclude", "order"]
    with Process(command=command, env=environment) as process:
        eventually(lambda: is_healthy(process), 60)
        caller = Caller(process.url, token="pass-ann")
        assert (process.port, Caller(process.url).call("search").status) == (port, 401)
        assert tools_in(caller.request("tools/list").result()) == ["search", "wait"]
        assert "0.05" in caller.call("wait", seconds=60).text()
        eventually(lambda: ("tools/call", "wait", "ann", "tool_error") in access_lines(process.log))


def test_variables_reach_the_process_that_is_reloaded_on_stdio(tmp_path):
    target = write_module(tmp_path, SHOP.read_text("utf-8"))
    with Peer(target, env={"MCPKIT_RELOAD": "1", "MCPKIT_READ_ONLY": "1"}) as peer:
        peer.greet()
        assert tools_in(peer.request("tools/list")["result"]) == ["search", "count"]

        attempts = itertools.count()

        # A save before the watcher is ready goes unseen, and one too soon cuts a reload short.
        def has_reloaded():
            if next(attempts) in (0, 30, 120, 480):
                target.write_text(SHOP.read_text("utf-8").replace('"count"', '"tally"'))
            return tools_in(peer.request("tools/list")["result"]) == ["search", "tally"]

        eventually(has_reloaded, 60)
        peer.finish()


def test_list_and_call_show_what_run_would_serve():
    variables = {"MCPKIT_READ_ONLY": "1", "MCPKIT_EXCLUDE": "count"}
    assert tools_in(json.loads(cli("list", SHOP, "--json", env=variables).stdout)) == ["search"]
    assert cli("call", SHOP, "count", env=variables).returncode != 0
