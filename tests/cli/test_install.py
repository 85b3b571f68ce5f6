"""`install`. Every folder that a host's file could be in is a temporary one."""

import json
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import tomlkit

from mcpkit._cli.shipping import hosts
from tests.cli.users import SOURCE
from tests.plugins.installed import install as install_plugin
from tests.wire import write_module

pytestmark = pytest.mark.slow

SETTINGS = {"darwin": "home/Library/Application Support", "win32": "appdata"}.get(
    sys.platform, "xdg"
)
ZED = {"darwin": "home/.config/zed", "win32": "appdata/Zed"}.get(sys.platform, "xdg/zed")
STDIO = {"type": "stdio"}
HOSTS = {
    "claude-desktop": (f"{SETTINGS}/Claude/claude_desktop_config.json", "mcpServers", {}),
    "claude-code": ("claude/.claude.json", "mcpServers", STDIO),
    "cursor": ("home/.cursor/mcp.json", "mcpServers", STDIO),
    "vscode": (f"{SETTINGS}/Code/User/mcp.json", "servers", STDIO),
    "zed": (f"{ZED}/settings.json", "context_servers", {}),
}


@pytest.mark.parametrize("host", HOSTS)
def test_the_entry_starts_the_server_from_another_folder(user, host):
    file, section, fixed = HOSTS[host]
    value = 'a=b "한" $HOME \\'
    done = user.install("--env", f"WORD={value}", host=host)
    assert done.returncode == 0 and str(user.root / file) in done.stdout
    assert list(user.files()) == [user.root / file]
    config = json.loads((user.root / file).read_bytes())
    entry = config[section]["served"]
    common = {"command": sys.executable, "args": entry["args"], "env": {"WORD": value}}
    assert config == {section: {"served": {**fixed, **common}}}
    assert entry["args"][-1] == str(user.target)
    with user.start(entry) as peer:
        assert peer.greet()["serverInfo"]["name"] == "served"
        assert peer.text("variable", name="WORD") == value


def test_the_folder_that_the_host_starts_in_shadows_no_module(user):
    user.install()
    write_module(user.root, "raise SystemExit('shadowed')", "json.py")
    with user.start(user.entry(), WORD="a") as peer:
        if sys.version_info >= (3, 11):
            assert peer.text("variable", name="WORD") == "a"
        else:  # Python 3.10 has no -P
            assert "-P" not in user.entry()["args"]


def test_the_home_folder_when_no_variable_says_otherwise(user):
    assert user.install(host="claude-code", CLAUDE_CONFIG_DIR="").returncode == 0
    assert list(user.files()) == [user.root / "home" / ".claude.json"]
    if sys.platform == "linux":
        user.install(host="zed", XDG_CONFIG_HOME="")
        assert user.root / "home/.config/zed/settings.json" in user.files()


def test_a_module_and_an_attribute(user):
    source = "import mcpkit\napp = mcpkit.Server('app')\napp.tool(lambda: 1, name='one')"
    write_module(user.project, source, "module.py")
    assert user.install(target="module:app").returncode == 0
    with user.start(user.entry("app")) as peer:
        assert peer.text("one") == "1"


def test_a_plugin_with_a_relative_path(user):
    source = "def setup(server, root, word):\n    server.tool(lambda: [root, word], name='given')"
    install_plugin(user.project, "roots", source)
    env = {"PYTHONPATH": str(user.project)}
    words = ["--plugin", "roots", "--option", "root=.", "--option", "word=--a b"]
    assert user.install(*words, target=None, **env).returncode == 0
    with user.start(user.entry("roots"), **env) as peer:
        assert json.loads(peer.text("given")) == [str(user.project), "--a b"]


def test_env_is_there_when_the_target_is_imported(user):
    write_module(user.project, SOURCE + "\n    os.environ['NEEDED']\n")
    failed = user.install()
    assert (failed.returncode, user.files()) == (2, {}) and "NEEDED" in failed.stderr
    assert user.install("--env", "NEEDED=1").returncode == 0


def test_every_other_setting_is_kept(user):
    before = {
        "theme": "어둠",
        "numbers": [1.5, 10**30, 1e-7, None],
        "mcpServers": {"other": {"command": "npx", "env": {"KEY": "secret"}}},
        "last": {},
    }
    user.has_config(original := json.dumps(before, indent=4).encode())
    user.install()
    after = json.loads(user.config.read_bytes())
    del after["mcpServers"]["served"]
    assert after == before and list(after) == list(before)
    files = user.files()
    assert (files.pop(user.config.with_name("mcp.json.bak")), list(files)) == (
        original,
        [user.config],
    )


def test_a_second_run_changes_nothing(user):
    user.has_config("{}")
    first = json.loads(user.install("--json").stdout)
    expected = {"path": str(user.config), "name": "served", "entry": user.entry()}
    assert first == {**expected, "changed": True}
    files, written = user.files(), user.config.stat().st_mtime_ns
    assert json.loads(user.install("--json").stdout) == {**expected, "changed": False}
    assert "already" in user.install().stdout
    assert (user.files(), user.config.stat().st_mtime_ns) == (files, written)


def test_an_update_keeps_the_users_additions_and_earlier_backups(user):
    user.has_config("{}")
    user.install("--env", "A=1")
    user.config.write_text(json.dumps({"mcpServers": {"served": {**user.entry(), "timeout": 9}}}))
    edited = user.config.read_bytes()
    user.install("--env", "B=2")
    assert (user.entry()["timeout"], user.entry()["env"]) == (9, {"A": "1", "B": "2"})
    assert {b"{}", edited} <= set(user.files().values())


@pytest.mark.parametrize(
    "other",
    [
        {"command": "npx", "args": ["other"], "env": {"KEY": "secret"}},
        {"command": "python", "args": ["-m", "mcpkit", "run", "/elsewhere/served.py"]},
        {"url": "http://127.0.0.1:1/mcp"},
    ],
)
def test_another_server_of_the_same_name_is_not_replaced(user, other):
    user.has_config(json.dumps({"mcpServers": {"served": other}}))
    done = user.install()
    assert (done.returncode, user.entry()) == (1, other) and "--name" in done.stderr
    assert user.install("--name", "mine").returncode == 0
    assert (user.entry(), user.entry("mine")["args"][-1]) == (other, str(user.target))


@pytest.mark.parametrize(
    "text",
    [
        b'{"a": ',
        b"[]",
        b'{"mcpServers": []}',
        b'{"mcpServers": {}, "mcpServers": {}}',
        b"{,}",
        b"{} /* open",
        "{}".encode("utf-16"),
    ],
)
def test_a_file_that_cannot_be_read_is_untouched(user, text):
    user.has_config(text)
    done = user.install()
    assert (done.returncode, user.files()) == (1, {user.config: text})
    assert str(user.config) in done.stderr
    assert json.loads(done.stdout)["mcpServers"]["served"]["args"][-1] == str(user.target)


@pytest.mark.parametrize("text", [b"", b" \n", b"\xef\xbb\xbf{}", b'{"url": "a://b /* c */"}'])
def test_odd_files_that_can_be_rewritten(user, text):
    user.has_config(text)
    assert user.install().returncode == 0
    assert user.entry()["command"] == sys.executable


def test_line_endings_are_kept(user):
    user.has_config('{\r\n  "a": 1\r\n}\r\n')
    user.install()
    written = user.config.read_bytes()
    assert written.count(b"\n") == written.count(b"\r\n") > 3


def test_permissions_are_kept_and_a_new_file_is_private(user):
    def modes():
        return {stat.S_IMODE(path.stat().st_mode) for path in user.files()}

    user.install()
    assert sys.platform == "win32" or modes() == {0o600}
    user.config.chmod(0o640)
    before = modes()
    user.install("--name", "second")
    assert (len(user.files()), modes()) == (2, before)


def test_the_file_is_replaced_in_one_step(user):
    user.has_config("{}")
    os.link(user.config, old := user.root / "old")
    user.install()
    assert old.read_text() == "{}" and user.entry()


def test_a_symlink_stays_one(user):
    user.has_config("{}")
    (link := user.root / "link.json").symlink_to(user.config)
    assert user.install("--config", link).returncode == 0
    assert link.is_symlink() and user.entry()


def test_config_names_the_file(user):
    user.install("--config", "../new/folder/mcp.json", host="vscode")
    (file,) = user.files()
    assert file == user.root / "new" / "folder" / "mcp.json"
    assert list(json.loads(file.read_bytes())["servers"]) == ["served"]


def test_print_changes_nothing(user):
    done = user.install("--print")
    assert (done.returncode, user.files()) == (0, {})
    user.install()
    assert json.loads(done.stdout) == json.loads(user.config.read_bytes())


def test_a_path_that_the_host_would_expand_is_refused(user):
    write_module(user.project, SOURCE, "${HOME}.py")
    done = user.install(target="${HOME}.py")
    assert (done.returncode, user.files()) == (2, {}) and "would expand" in done.stderr


def test_gemini_cli_and_opencode_and_codex(user):
    for host in ("gemini", "opencode", "codex"):
        assert user.install("--env", 'A=b"\\', host=host).returncode == 0
    (words,) = json.loads(user.install("--print").stdout)["mcpServers"].values()
    entry = {"command": sys.executable, "args": words["args"], "env": {"A": 'b"\\'}}
    gemini = json.loads((user.root / "home/.gemini/settings.json").read_bytes())
    codex = tomlkit.parse((user.root / "home/.codex/config.toml").read_bytes())
    assert gemini["mcpServers"]["served"] == codex["mcp_servers"]["served"] == entry
    assert json.loads((user.root / "xdg/opencode/opencode.json").read_bytes())["mcp"]["served"] == {
        "type": "local",
        "command": [sys.executable, *entry["args"]],
        "environment": entry["env"],
    }


@pytest.mark.parametrize(
    ("existing", "chosen"),
    [([], "packaged"), (["usual"], "usual"), (["usual", "packaged"], "packaged")],
)
def test_claude_desktops_msix_build(tmp_path, monkeypatch, existing, chosen):
    (package := tmp_path / "Packages" / "Claude_pzs8sxrjxfjjc").mkdir(parents=True)
    folders = {"usual": tmp_path / "Claude", "packaged": package / "LocalCache/Roaming/Claude"}
    for name in existing:
        folders[name].mkdir(parents=True)
        (folders[name] / "claude_desktop_config.json").touch()
    monkeypatch.setattr(hosts, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("APPDATA", str(tmp_path))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    assert hosts.HOSTS["claude-desktop"].path().parent == folders[chosen]


@pytest.mark.parametrize("is_packaged", [True, False])
def test_only_on_windows_is_a_package_looked_for(user, is_packaged):
    package = user.root / "local" / "Packages" / ("Claude_abc" if is_packaged else "Other_abc")
    package.mkdir(parents=True)
    user.install(host="claude-desktop")
    is_used = is_packaged and sys.platform == "win32"
    folder = package / "LocalCache" / "Roaming" if is_used else user.root / SETTINGS
    assert list(user.files()) == [folder / "Claude" / "claude_desktop_config.json"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("open('beside.txt')", "FileNotFoundError"),
        ("os.environ['ONLY_IN_THE_SHELL']", "ONLY_IN_THE_SHELL"),
        ("os._exit(7)", "status 7"),
        ("server = __import__('mcpkit').Server('s'); server.lifespan(lambda: 1 / 0)", "ZeroDiv"),
    ],
)
def test_an_entry_that_does_not_start_is_not_written(user, line, words):
    write_module(user.project, SOURCE.replace('print("printed at import")', line))
    (user.project / "beside.txt").touch()
    done = user.install(ONLY_IN_THE_SHELL="1")
    assert (done.returncode, user.files()) == (2, {})
    assert "does not start" in done.stderr and words in done.stderr
    assert user.install("--no-check").returncode == 0 and user.entry()


@pytest.mark.parametrize("host", ["claude-code", "opencode"])
def test_a_host_that_passes_on_its_shells_variables(user, host):
    write_module(user.project, SOURCE + "\n    os.environ['NEEDED']\n")
    done = user.install(host=host, NEEDED="1")
    assert done.returncode == 0 and "needs the variables of this shell" in done.stderr


def test_an_update_is_tried_with_the_variables_that_stay(user):
    write_module(user.project, SOURCE + "\n    os.environ['NEEDED']\n")
    user.install("--env", "NEEDED=1")
    assert user.install("--env", "MORE=2").returncode == 0
    assert user.entry()["env"] == {"NEEDED": "1", "MORE": "2"}


def test_a_module_that_only_this_folder_has_is_found_from_any(user):
    (user.project / "app").mkdir()
    write_module(user.project, "", "common.py")
    write_module(user.project / "app", SOURCE + "\n    import common\n")
    assert "has 1 tool." in user.install(target="app/served.py").stdout
    with user.start(user.entry(), A="a") as peer:
        assert peer.text("variable", name="A") == "a"


def test_a_document_and_a_filter_go_into_the_entry(user):
    paths = {"/a": {"get": {}, "post": {}}}
    (user.project / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    options = ["--option", "document=api.json", "--option", "base_url=http://127.0.0.1:9"]
    done = user.install("--plugin", "openapi", *options, "--read-only", target=None)
    assert "has 1 tool." in done.stdout
    assert f"document={user.project / 'api.json'}" in user.entry("openapi")["args"]


def test_a_second_api_is_another_server(user):
    def install(name, *words):
        (user.project / name).write_text('{"openapi": "3.1.0", "paths": {"/a": {"get": {}}}}')
        options = ["--option", "base_url=http://127.0.0.1:9", "--option", f"document={name}"]
        return user.install("--plugin", "openapi", *options, *words, target=None).returncode

    assert install("a.json", "--env", "KEY=first") == 0
    assert install("a.json", "--option", "timeout=5") == 0
    assert install("b.json") == 1 and user.entry("openapi")["env"] == {"KEY": "first"}
    assert install("b.json", "--name", "openapi") == 0 and "env" not in user.entry("openapi")
    assert user.run("uninstall", "cursor", "b.json").returncode == 0


def test_an_env_file_as_people_write_it(user):
    lines = ["# keys", "export A=1 # one", "", "B = 'x # ${Y'", 'C="한\\nb"', "D=", "E=file"]
    (user.project / ".env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    user.install("--env-file", ".env", "--env", "E=flag")
    assert user.entry()["env"] == {"A": "1", "B": "x # ${Y", "C": "한\nb", "D": "", "E": "flag"}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"A=1\n\nset B hunter22", ".env:3: expected"),
        ("A=1".encode("utf-16"), "UTF-8"),
        (None, "cannot"),
    ],
)
def test_a_bad_env_file(user, data, words):
    if data:
        (user.project / ".env").write_bytes(data)
    done = user.install("--env-file", ".env")
    assert (done.returncode, user.files()) == (2, {})
    assert words in done.stderr and "hunter22" not in done.stderr


@pytest.mark.parametrize(
    ("host", "value", "status", "is_warned"),
    [
        ("gemini-cli", "pa$word", 2, True),
        ("gemini-cli", "a\\$", 2, True),
        ("gemini-cli", "$ecret", 0, True),
        ("gemini-cli", "$HOME", 0, False),
        ("gemini-cli", "${NOT_SET:-a}", 0, False),
        ("gemini-cli", "5$ $10 $한", 0, False),
        ("opencode", "a{file:/b}", 2, True),
        ("claude-code", "a${HOME}", 0, True),
        ("vscode", "${input:key}", 0, False),
    ],
)
def test_a_value_that_the_host_would_change(user, host, value, status, is_warned):
    done = user.install("--no-check", "--env", f"A={value}", host=host)
    assert (done.returncode, "as a variable" in done.stderr) == (status, is_warned)


@pytest.mark.parametrize(
    ("words", "is_warned"),
    [
        (["http://a/mcp?key=pa$word"], True),
        (["http://a/mcp", "--header", "X-Key: pa$word"], True),
        (["http://a/mcp", "--header", "Authorization: Bearer ${TOKEN}"], False),
    ],
)
def test_a_url_or_header_that_the_host_would_change(user, words, is_warned):
    done = user.install("--url", *words, host="gemini-cli", target=None)
    assert (done.returncode, "as a variable" in done.stderr) == (0, is_warned)


@pytest.mark.parametrize("host", ["claude-code", "gemini-cli"])
def test_a_reference_is_tried_with_its_default(user, host):
    write_module(user.project, SOURCE + "\n    assert os.environ['A'] == '80'\n")
    assert user.install("--env", "A=${NOT_SET:-80}", host=host).returncode == 0


def test_codex_takes_more_names_than_it_is_given_unasked(user):
    words = ["--url", "http://a.b/mcp", "--print"]
    assert "[mcp_servers.a-b]" in user.install(*words, host="codex", target=None).stdout
    done = user.install(*words, "--name", "@a/b.c", host="codex", target=None)
    assert '[mcp_servers."@a/b.c"]' in done.stdout


URL = "https://mcp.example.com/mcp"
HEADERS = {"Authorization": "Bearer a:b"}


@pytest.mark.parametrize(
    ("host", "entry"),
    [
        ("claude-code", {"type": "http", "url": URL, "headers": HEADERS}),
        ("codex", {"url": URL, "http_headers": HEADERS}),
        ("cursor", {"url": URL, "headers": HEADERS}),
        ("gemini-cli", {"httpUrl": URL, "headers": HEADERS}),
        ("opencode", {"type": "remote", "url": URL, "headers": HEADERS}),
        ("vscode", {"type": "http", "url": URL, "headers": HEADERS}),
        ("zed", {"url": URL, "headers": HEADERS}),
    ],
)
def test_a_remote_server(user, host, entry):
    user.install("--url", URL, "--header", "Authorization: Bearer a:b", host=host, target=None)
    (data,) = user.files().values()
    (servers,) = (tomlkit.parse if host == "codex" else json.loads)(data).values()
    assert servers == {"example-com": entry}


@pytest.mark.parametrize(
    ("host", "words", "said"),
    [
        ("claude-desktop", ["--url", URL], "connector"),
        ("cursor", ["--url", "example.com"], "whole URL"),
        ("cursor", ["--url", URL, "served.py"], "no target"),
        ("cursor", ["--url", URL, "--header", "A: b\nC: d"], "NAME: VALUE"),
        ("codex", ["--url", URL, "--name", "a b"], "Codex takes only"),
    ],
)
def test_a_mistake_with_a_url(user, host, words, said):
    done = user.install(*words, host=host, target=None)
    assert (done.returncode, user.files()) == (2, {}) and said in done.stderr


@pytest.mark.parametrize("named", ["served", "served.py"])
def test_uninstall(user, named):
    user.has_config(before := b'{\n  "mcpServers": {\n    "other": {} // mine\n  }\n}\n')
    user.install()
    assert "Removed served" in user.run("uninstall", "cursor", named).stdout
    assert user.config.read_bytes() == before
    again = user.run("uninstall", "cursor", named)
    assert again.returncode == 1 and "the names: other" in again.stderr


@pytest.mark.parametrize(
    ("host", "text", "said"),
    [
        ("claude-desktop", "{\n// mine\n}", "a.json:2: this host reads no comment"),
        ("gemini-cli", '// mine\n{"a": 1,}', "a.json:2: this host reads no trailing comma"),
        ("gemini-cli", "\ufeff{}", "a.json: this host reads no byte order mark"),
        ("gemini-cli", "{\n// mine\n}", ""),
        ("opencode", '\ufeff{"a": 1,} // mine', ""),
    ],
)
def test_what_the_host_cannot_read_is_pointed_out(user, host, text, said):
    (path := user.root / "a.json").write_bytes(text.encode())
    done = user.install("--no-check", "--config", path, host=host)
    assert done.returncode == 0 and said in done.stderr and bool(said) == bool(done.stderr)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_no_other_user_can_read_a_secret_in_the_file_or_its_backups(user):
    user.has_config('{"mcpServers": {"other": {"command": "a", "env": {"KEY": "theirs"}}}}')
    user.config.chmod(0o644)
    assert user.install("--no-check", "--env", "KEY=ours").returncode == 0
    assert [stat.S_IMODE(path.stat().st_mode) for path in user.files()] == [0o600, 0o600]


def test_installs_at_once_lose_no_entry(user):
    names = [f"server-{number}" for number in range(6)]
    with ThreadPoolExecutor(len(names)) as pool:
        runs = list(pool.map(lambda name: user.install("--no-check", "--name", name), names))
    assert [done.returncode for done in runs] == [0] * len(names)
    assert sorted(json.loads(user.config.read_bytes())["mcpServers"]) == names


def test_a_name_that_the_host_reserves_is_mended_or_refused(user):
    user.target.rename(user.project / "workspace.py")
    assert (
        "Wrote workspace-server " in user.install(host="claude-code", target="workspace.py").stdout
    )
    done = user.install("--name", "workspace", host="claude-code", target="workspace.py")
    assert done.returncode == 2 and "keeps that name" in done.stderr


def test_a_variable_that_the_host_drops_is_refused(user):
    done = user.install("--env", "PYTHONPATH=lib", host="gemini-cli")
    assert done.returncode == 2 and "takes PYTHONPATH out" in done.stderr and not user.files()
