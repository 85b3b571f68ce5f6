"""Finding plugins by name, giving them options, and saying what went wrong."""

import json

import pytest

from mcpkit import Server, tool
from mcpkit.testing import Client
from tests.plugins.installed import install
from tests.wire import STATELESS, Peer, cli, write_module

pytestmark = pytest.mark.slow

GREETER = """
    from pathlib import Path

    def setup(server, word: str, times: int = 1, all_caps=False, root: Path | None = None):
        @server.tool
        def greet() -> str:
            return repr((word, times, all_caps, root and root.name))
"""
MARKED = """
    from mcpkit import tool

    @tool
    def {name}() -> str:
        return "{name}"
"""
EVERYTHING = """
    from fractions import Fraction
    from mcpkit import ProtocolError, Request, Server

    def setup(server: Server):
        seen = []
        server.extension("com.example/history", {"depth": 10})
        server.register_type(Fraction, str, load=Fraction, dump=str)

        @server.middleware
        async def remember(request: Request, call_next):
            seen.append(request.method)
            return await call_next(request)

        @server.method("history/last")
        def last(request: Request):
            if "count" not in request.params:
                raise ProtocolError(-32602, "count is missing")
            return {"methods": seen[-request.params["count"] :]}

        @server.tool
        def halve(value: Fraction) -> Fraction:
            return value / 2

        @server.resource("history://size")
        def size() -> str:
            return str(len(seen))

        @server.prompt
        def recap() -> str:
            return "Recap"
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install(folder, "greeter", GREETER)
    install(folder, "marked", MARKED.format(name="marked"), attribute="")
    install(folder, "everything", EVERYTHING)
    install(folder, "noisy", "print('noisy was imported')\nraise RuntimeError('no licence')")
    install(folder, "needy", "import a_missing_library")
    install(folder, "empty", "")
    install(folder, "failing", "def setup(server):\n    raise OSError('no disk')")
    install(folder, "exiting", "import sys\nsys.exit('set API_KEY')")
    install(folder, "awaiting", "async def setup(server):\n    server.tool(lambda: 1, name='a')")
    install(folder, "twice", GREETER, package="first_package")
    install(folder, "twice", GREETER, package="second_package")
    return {"PYTHONPATH": str(folder)}


def tool_names(peer):
    return [tool["name"] for tool in peer.request("tools/list")["result"]["tools"]]


def test_a_plugin_alone_with_options_read_by_type(env):
    options = ["word=5=five", "times=2", "all-caps=true", "root=/a/b"]
    words = [word for option in options for word in ("--option", option)]
    with Peer("--plugin", "greeter", *words, env=env) as peer:
        assert peer.greet()["serverInfo"]["name"] == "greeter"
        assert peer.text("greet") == "('5=five', 2, True, 'b')"
        peer.finish()
        assert peer.stderr == ""  # so `noisy` was not imported


def test_several_targets_and_plugins_are_one_server(env, tmp_path):
    one, two = (write_module(tmp_path, MARKED.format(name=n), f"{n}.py") for n in ("one", "two"))
    plugins = ["--plugin", "greeter", "--option", "word=a"]
    plugins += ["--plugin", "marked", "--option", "prefix=my"]
    with Peer(one, *plugins, two, env=env) as peer:
        assert peer.greet()["serverInfo"]["name"] == "one"
        assert tool_names(peer) == ["one", "two", "greet", "my_marked"]
        assert peer.text("my_marked") == "marked"


def test_use_in_a_file(env, tmp_path):
    source = "import mcpkit\nserver = mcpkit.Server('s')\nserver.use('greeter', word='a', times=3)"
    with Peer(write_module(tmp_path, source), env=env) as peer:
        assert peer.text("greet") == "('a', 3, False, None)"


def test_use_takes_a_function_an_object_or_a_server():
    class Shelf:
        @tool
        def count(self) -> int:
            return 3

    def setup(server, **options):
        server.tool(lambda: options, name="options")

    server, other = Server("s"), Server("other")
    other.tool(lambda: "pong", name="ping")
    server.use(setup, plugin="any name will do")
    server.use(Shelf(), prefix="shelf")
    server.use(other)
    with Client(server) as client:
        assert json.loads(client.call("options").text) == {"plugin": "any name will do"}
        assert (client.call("shelf_count").value, client.call("ping").text) == (3, "pong")


def test_a_plugin_adds_a_method_an_extension_a_type_and_middleware(env):
    with Peer("--plugin", "everything", env=env) as peer:
        capabilities = peer.greet(STATELESS)["capabilities"]
        assert capabilities["extensions"] == {"com.example/history": {"depth": 10}}
        assert {"tools", "resources", "prompts"} <= capabilities.keys()
        (halve,) = peer.request("tools/list")["result"]["tools"]
        assert halve["inputSchema"]["properties"] == {"value": {"type": "string"}}
        assert peer.call("halve", value="1/3")["structuredContent"] == {"result": "1/6"}
        assert peer.call("halve", value="a third")["isError"]
        last = peer.request("history/last", {"count": 2})["result"]
        assert (last["methods"], last["resultType"]) == (["tools/call", "history/last"], "complete")
        assert peer.request("history/last")["error"]["code"] == -32602


def test_a_plugins_type_serves_the_targets_own_tools(env, tmp_path):
    source = """
        from fractions import Fraction
        import mcpkit

        server = mcpkit.Server("s")
        server.use("everything")

        @server.tool
        def double(value: Fraction) -> Fraction:
            return value * 2
    """
    with Peer(write_module(tmp_path, source), env=env) as peer:
        assert peer.call("double", value="1/3")["structuredContent"] == {"result": "2/3"}


@pytest.mark.parametrize(
    ("words", "causes"),
    [
        ("absent", ["not installed", "greeter", "otel", "tasks"]),
        ("noisy", ["RuntimeError: no licence"]),
        ("needy", ["a_missing_library"]),
        ("empty", ["setup"]),
        ("failing", ["OSError: no disk"]),
        ("exiting", ["set API_KEY"]),
        ("awaiting", ["async"]),
        ("twice --option word=a", ["first_package", "second_package"]),
        ("greeter", ["needs the option 'word'"]),
        ("greeter --option word=a --option tims=2", ["no option 'tims'", "times"]),
        ("greeter --option word=a --option times=many", ["'times'", "integer", "many"]),
        ("marked --option colour=red", ["no option 'colour'", "prefix"]),
        ("marked --plugin marked", ["plugin_marked.py"]),
    ],
)
def test_a_fault_stops_the_start_with_the_name_and_the_cause(env, words, causes):
    done = cli("--plugin", *words.split(), env=env)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    for part in [f"plugin {words.split()[0]!r}", *causes]:
        assert part in done.stderr
    assert "Traceback" not in done.stderr


def test_a_clash_names_both_sides(env, tmp_path):
    one, two = (write_module(tmp_path, MARKED.format(name="marked"), n) for n in ("a.py", "b.py"))
    done = cli(one, "--plugin", "marked", env=env)
    assert done.returncode == 2
    assert all(part in done.stderr for part in ("plugin 'marked'", "a.py:4", "plugin_marked.py:4"))
    done = cli(one, two)
    assert done.returncode == 2 and "a.py:4" in done.stderr and "b.py:4" in done.stderr


@pytest.mark.parametrize("words", ["--option a=b --plugin marked", "--plugin marked --option a"])
def test_a_misplaced_option(env, words):
    done = cli(*words.split(), env=env)
    assert done.returncode == 2 and "--plugin NAME --option KEY=VALUE" in done.stderr


def test_the_plugins_command_lists_without_importing(env):
    done = cli("plugins", env=env)
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["noisy", "plugin_noisy", "1.2", "(plugin_noisy:setup)"] in rows
    listed = json.loads(cli("plugins", "--json", env=env).stdout)
    assert [plugin["name"] for plugin in listed] == [row[0] for row in sorted(rows)]
    assert {"otel", "tasks"} <= {plugin["name"] for plugin in listed}
    entry = {"package": "plugin_marked", "version": "1.2", "entryPoint": "plugin_marked"}
    assert {"name": "marked", **entry} in listed
