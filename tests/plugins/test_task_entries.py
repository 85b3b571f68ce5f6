"""One file under several entries of a host, which all have the same default store."""

import re
from contextlib import ExitStack

import pytest

from mcpkit.plugins.tasks._entry import Entry
from tests.plugins.deployment import CAPABILITIES, StdioClient, text_of
from tests.plugins.waiting import eventually
from tests.wire import STATELESS, Peer, write_module

pytestmark = pytest.mark.slow

SOURCE = """
    import os
    from mcpkit import Server
    from mcpkit.plugins.tasks import task

    server = Server("entries")
    server.use("tasks", workers=1)
    server.tool(task(lambda: str(os.getpid())), name="where")
"""
ONLY_ACCEPTS = {"MCPKIT_TASKS_WORKERS": "0"}
SECRET = "correct-horse-battery"


class Host(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.script = folder, write_module(folder, SOURCE)
        self.env = dict.fromkeys(("HOME", "XDG_DATA_HOME", "LOCALAPPDATA"), str(folder / "data"))

    def entry(self, words=(), env=None, folder="."):
        (cwd := self.folder / folder).mkdir(exist_ok=True)
        client = StdioClient(self.script, *words, env={**self.env, **(env or {})}, cwd=cwd)
        self.enter_context(client).greet(STATELESS, CAPABILITIES)
        return client

    def command(self, *words):
        return self.enter_context(Peer(*words, env={**self.env, "DB": "other"}))


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as host:
        yield host


def ran_in(peer, task):
    return text_of(task) == str(peer.process.pid)


@pytest.mark.parametrize(
    "difference",
    [
        {"folder": "other"},
        {"words": ["--", "worker"]},
        *({"env": {name: "other"}} for name in ("DB_PATH", "SSH_HOST", "API_TOKEN")),
    ],
    ids=str,
)
def test_a_task_waits_for_its_own_entry(host, difference):
    with host.entry(env=ONLY_ACCEPTS) as maker:
        id = maker.start("where")
    other = host.entry(**difference)
    assert ran_in(other, other.settled(other.start("where")))
    assert "folder, arguments and variables" in other.get(id)["statusMessage"]
    again = host.entry()
    assert ran_in(again, again.settled(id))


def test_an_entry_runs_its_tasks_beside_another_and_an_http_server(host):
    served = host.command(host.script, "--http", "--port", "0")
    own, _ = host.entry(), host.entry(env={"DB": "other"})
    eventually(lambda: re.search("serving http", served.stderr))
    assert all(ran_in(own, own.settled(own.start("where"))) for _ in range(15))


def test_a_new_terminal_or_session_orphans_no_task(host):
    names = """
        PATH TERM TERM_SESSION_ID WT_SESSION TMUX_PANE WINDOWID SSH_AUTH_SOCK SHLVL OLDPWD _ COLUMNS
        VSCODE_PID CLAUDE_CODE_SSE_PORT CLAUDE_CODE_SESSION_ID XDG_SESSION_TYPE MCPKIT_SECRET
        STARSHIP_SESSION_KEY VSCODE_GIT_ASKPASS_MAIN DBUS_SESSION_BUS_ADDRESS PYTHONUNBUFFERED
    """
    with host.entry(env=dict.fromkeys(names.split(), "1" * 64) | ONLY_ACCEPTS) as maker:
        id = maker.start("where")
    again = host.entry()
    assert ran_in(again, again.settled(id))


def test_an_applications_own_variable_tells_entries_apart(monkeypatch):
    names = """
        PYTHON_ENV PROMPTLAYER_API_KEY PROMPT_FILE _APP_ENV LC_APP_ID TERM_ID CURSOR_NAME WT_DB
        SHOP_SESSION_ID USB_PID UV_ENV_FILE DESKTOP_USER VIRTUAL_ENVIRONMENT CODEX_HOME
        CLAUDE_CODE_OAUTH_TOKEN VSCODE_API_URL GNOME_DB_PASSWORD KDE_HOST
    """
    usual, ignored = Entry().digest, []
    for name in names.split():
        with monkeypatch.context() as patch:
            patch.setenv(name, "staging")
            if Entry().digest == usual:
                ignored.append(name)
    assert ignored == []


def test_a_worker_runs_the_task_of_any_entry(host):
    maker = host.entry(env=ONLY_ACCEPTS)
    id, worker = maker.start("where"), host.command("worker", host.script)
    assert ran_in(worker, maker.settled(id))


def test_no_variable_and_no_argument_is_stored(host):
    with host.entry(["--", f"--token={SECRET}"], env={"API_TOKEN": SECRET}) as client:
        client.settled(client.start("where"))
    stored = b"".join(path.read_bytes() for path in host.folder.rglob("tasks-*"))
    assert b'"entry"' in stored and SECRET.encode() not in stored
