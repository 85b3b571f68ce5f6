"""`@settings`, `Secret`, `main()` and `--trace`."""

import json
import os
import stat
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest

from mcpkit import DefinitionError, Depends, Field, Secret, Server, ToolError, settings
from mcpkit.testing import Client
from tests.cli.bundles import start_without_packages, unpack
from tests.wire import Peer, server_env, write_module

KEY = "made-up key"


@settings(prefix="SHOP_")
@dataclass
class Config:
    key: Secret
    region: Literal["eu", "us"] = "eu"
    debug: bool = False
    size: Annotated[int, Field(ge=1)] = 5
    tags: list[str] = field(default_factory=list)
    ports: tuple[int, ...] = ()
    folder: Path | None = None
    roots: list[Path] | None = None


@settings(prefix="SHOP_")
class Model(pydantic.BaseModel):
    key: Secret
    region: Literal["eu", "us"] = "eu"
    debug: bool = False
    size: int = pydantic.Field(5, ge=1)
    tags: list[str] = []
    ports: tuple[int, ...] = ()
    folder: Path | None = None
    roots: list[Path] | None = None


@pytest.fixture(params=[Config, Model])
def cls(request, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    return request.param


def seen_by_a_tool(cls, **options):
    server, seen = Server("shop"), []

    @server.tool
    def look(config: cls) -> None:
        seen.append(config)

    with Client(server, **options) as client:
        assert not client.list_tools()[0]["inputSchema"].get("properties")
        client.call("look")
    return seen[0]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        *(("debug", text, True) for text in ("true", "True", "TRUE", "1", "Yes", "on", "true\r")),
        *(("debug", text, False) for text in ("False", "0", "NO", "off", "")),
        *(("region", text, "us") for text in ("us", " us ", '"us"', "'us'", "us\r")),
        ("region", "", "eu"),
        ("region", "${user_config.SHOP_REGION}", "eu"),
        ("size", " 7 ", 7),
        *(
            ("tags", text, ["a", "b c"])
            for text in ("a,b c", "a, b c,", '"a", "b c"', '["a", "b c"]')
        ),
        ("tags", "1", ["1"]),
        ("ports", "80, 443", (80, 443)),
        ("folder", "~/a b", Path.home() / "a b"),
        ("folder", " ", None),
        ("folder", "./a", Path("a").absolute()),
        ("folder", "tests", Path("tests").absolute()),
        ("folder", "not here", Path("not here")),  # it may be meant to go below another folder
        *(("roots", text, [Path.home() / "a"]) for text in ("~/a", '["~/a"]')),
        ("key", "12345", "12345"),
    ],
)
def test_a_value_as_people_type_it(cls, monkeypatch, name, text, value):
    monkeypatch.setenv(f"SHOP_{name.upper()}", text)
    assert getattr(seen_by_a_tool(cls), name) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [("KEY", ""), ("DEBUG", "maybe"), ("REGION", "asia"), ("SIZE", "0"), ("PORTS", "80 443")],
)
def test_a_missing_or_bad_value_names_its_variable(cls, monkeypatch, name, text):
    monkeypatch.setenv(f"SHOP_{name}", text)
    with pytest.raises(DefinitionError, match=f"SHOP_{name}"):
        seen_by_a_tool(cls)


def test_overrides_replace_the_class(cls, monkeypatch):
    monkeypatch.delenv("SHOP_KEY")
    mine = cls(key=Secret("mine"))
    assert seen_by_a_tool(cls, overrides={cls: mine}) is mine
    assert seen_by_a_tool(cls, overrides={cls: lambda: mine}) is mine


def test_a_secret_is_a_str_that_no_repr_or_error_shows(cls, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "tiny!")
    server = Server("shop")

    def header(config: cls) -> str:
        assert isinstance(config.key, str) and "tiny" not in repr(config)
        return f"Bearer {config.key}"

    @server.tool
    def fail(on_purpose: bool, text: Annotated[str, Depends(header, shared=True)]) -> None:
        assert text == "Bearer tiny!"
        raise (ToolError if on_purpose else ValueError)(f"refused {text}")

    with Client(server) as client:
        for on_purpose in (True, False):
            text = client.call("fail", on_purpose=on_purpose, expect_error=True).text
            assert text.endswith("refused Bearer ***")


BILLING = '''
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from mcpkit import Secret, Server, settings

server = Server("billing")

@settings(prefix="BILLING_")
@dataclass
class Config:
    """Attributes:
        key: The API key.
        region: Where the account lives.
    """
    key: Secret
    region: Literal["eu", "us"] = "eu"
    host: str = "api"
    dry: bool = False
    limit: int = 3

@server.lifespan
def connect(config: Config):
    yield

@server.tool(read_only=True)
def account(config: Config) -> str:
    """Describe the account."""
    return f"{config.region} {config.host} {config.dry} {len(config.key)}"

@server.tool
def leak(config: Config) -> str:
    """Give the key."""
    return config.key

if __name__ == "__main__":
    server.main()
'''


@pytest.fixture(params=["own command", "mcpkit"])
def billing(request, user):
    """Runs a command of the program, as `billing.py call ...` or `mcpkit call billing.py ...`."""
    path = write_module(user.project, BILLING, "billing.py")

    def run(command, *words, **env):
        ahead = command.split()
        whole = [path, *ahead] if request.param != "mcpkit" else ["-m", "mcpkit", *ahead, path]
        return subprocess.run(
            [sys.executable, *whole, *words],
            cwd=user.project,
            input="",
            capture_output=True,
            text=True,
            env=server_env(**user.env, **env),
        )

    return run


@pytest.mark.slow
def test_a_flag_wins_over_its_variable(billing):
    env = {"BILLING_KEY": KEY, "BILLING_REGION": "us", "BILLING_HOST": "a"}
    assert billing("call", "account", **env).stdout == "us a False 11\n"
    done = billing("call", "--region", "eu", "--billing-host=b", "--dry", "account", **env)
    assert done.stdout == "eu b True 11\n", done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "env", "said"),
    [
        ([], {}, "BILLING_KEY  The API key."),
        (["--region", "asia"], {"BILLING_KEY": KEY}, "BILLING_REGION"),
        (["--key", KEY], {}, "a secret has no flag, so set BILLING_KEY"),
    ],
)
def test_a_mistake_stops_the_start_with_status_2(billing, words, env, said):
    done = billing("", *words, **env)
    assert done.returncode == 2 and said in done.stderr
    assert KEY not in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_looking_needs_no_values(billing):
    for command in ("list", "check"):
        done = billing(command)
        assert "account" in done.stdout and "skipped the lifespan connect" in done.stderr
    text = " ".join(billing("", "--help").stdout.split("settings:")[1].split())
    assert "The API key. (BILLING_KEY; required)" in text
    assert text.index("lives. (BILLING_REGION; default: eu)") < text.index("--read-only")


@pytest.mark.slow
def test_install_names_what_is_missing_and_keeps_what_is_given(billing, user):
    done = billing("install cursor")
    assert done.returncode == 2 and "BILLING_KEY" in done.stderr and not user.config.exists()
    (user.project / ".env").write_bytes(f'BILLING_KEY="{KEY}"\r\n'.encode("utf-8-sig"))
    done = billing("install cursor", "--region", "us", "--env-file", ".env", "--read-only")
    assert done.returncode == 0, done.stderr
    assert user.entry("billing")["env"] == {"BILLING_KEY": KEY, "BILLING_REGION": "us"}
    with user.start(user.entry("billing")) as peer:
        assert peer.text("account") == "us api False 11"
        assert len(peer.request("tools/list")["result"]["tools"]) == 1


@pytest.mark.slow
def test_a_bundle_asks_for_the_settings(billing, user):
    done = billing("bundle", BILLING_KEY=KEY)
    assert done.returncode == 0, done.stderr
    place, manifest = unpack(user.project / "billing.mcpb", user.root)
    asked = {
        name: (option["type"], option.get("default"), option["required"], option["sensitive"])
        for name, option in manifest["user_config"].items()
    }
    assert asked == {
        "BILLING_KEY": ("string", None, True, True),
        "BILLING_REGION": ("string", "eu", False, False),
        "BILLING_HOST": ("string", "api", False, False),
        "BILLING_DRY": ("boolean", False, False, False),
        "BILLING_LIMIT": ("number", 3, False, False),
    }
    assert manifest["user_config"]["BILLING_KEY"]["description"] == "The API key."
    assert KEY not in json.dumps(manifest)
    with start_without_packages(place, manifest, BILLING_KEY="k", BILLING_DRY="true") as peer:
        assert peer.text("account") == "eu api True 1"


@pytest.mark.slow
def test_the_trace_has_each_message_and_no_secret(tmp_path):
    (trace := tmp_path / "trace.jsonl").write_text('{"direction": "earlier"}\n')
    command = [sys.executable, write_module(tmp_path, BILLING), "--trace", trace]
    with Peer(command=command, env={"BILLING_KEY": KEY}) as peer:
        assert peer.text("leak") == KEY
        peer.write(b"not JSON\n")
        peer.finish()
    _, *lines = map(json.loads, trace.read_text().splitlines())
    assert [line["direction"] for line in lines] == ["in", "out", "in", "out"]
    assert lines[0]["message"]["params"]["name"] == "leak" and lines[0]["time"] <= lines[1]["time"]
    assert lines[1]["message"]["result"]["content"][0]["text"] == "***"
    assert lines[2]["text"].strip() == "not JSON"
    assert os.name == "nt" or stat.S_IMODE(trace.stat().st_mode) == 0o600


@pytest.mark.slow
def test_the_shell_replaces_no_setting_that_the_entry_or_the_program_has(billing, user):
    own = "import os; os.environ.setdefault('BILLING_HOST', 'from its own file')\n"
    write_module(user.project, own + BILLING, "billing.py")
    assert "from this shell: BILLING_KEY\n" in billing("install cursor", BILLING_KEY=KEY).stderr
    assert billing("install cursor", "--read-only", BILLING_KEY="other").returncode == 0
    assert user.entry("billing")["env"] == {"BILLING_KEY": KEY}


@pytest.mark.slow
def test_a_bundle_takes_no_default_that_the_server_refuses(billing):
    done = billing("bundle", "--limit", "ten")
    assert done.returncode == 2 and "BILLING_LIMIT: expected an integer" in done.stderr


@pytest.mark.slow
def test_a_marked_function_beside_the_server_is_served_and_a_librarys_line_has_no_secret(
    billing, user
):
    more = """
import logging, mcpkit

@mcpkit.tool
def fetch(config: Config) -> None:
    logging.getLogger("library").info("GET /?key=%s", config.key)
"""
    write_module(
        user.project, BILLING.replace("\nif __name__", f"{more}\nif __name__"), "billing.py"
    )
    done = billing("call", "fetch", "--log-level", "info", BILLING_KEY=KEY)
    assert "library: GET /?key=***" in done.stderr
