"""Bundles meet the official validator, and start by their manifest's command with no mcpkit."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
import tomlkit

from mcpkit._cli.shipping.launch import variables_for_uv
from tests.cli.bundles import command_of, start_bare, unpack
from tests.interop.node import node
from tests.interop.packages import publish_helper, write_script
from tests.wire import EXAMPLES, ROOT

pytestmark = [pytest.mark.interop, pytest.mark.timeout(600)]

MCPB = "node_modules/@anthropic-ai/mcpb/dist/cli/cli.js"
COMPILED = """
from pydantic import BaseModel
from mcpkit import tool

class Order(BaseModel):
    count: int

@tool
def double(order: Order) -> int:
    return order.count * 2
"""


def opened(user, kind, *words, **settings):
    """Bundle, unpack and validate, and start it where there is only a bare Python and uv."""
    bundle = user.root / "a.mcpb"
    done = user.run("bundle", *words, "--output", bundle, PATH=str(user.root))
    assert done.returncode == 0, done.stderr
    node(MCPB, "unpack", bundle, place := user.root / "Claude Extensions" / "내 shop")
    assert "validation passes" in node(MCPB, "validate", place / "manifest.json")
    manifest = json.loads((place / "manifest.json").read_bytes())
    assert manifest["server"]["type"] == kind
    shutil.rmtree(user.project)
    shutil.rmtree(user.cache, ignore_errors=True)
    venv.create(bare := user.root / "bare", symlinks=True)
    os.symlink(shutil.which("uv", path=user.env["PATH"]), bare / "bin" / "uv")
    assert subprocess.run([bare / "bin/python3", "-c", "import mcpkit"], cwd=bare).returncode
    user.env["PATH"] = f"{bare / 'bin'}:{user.env['PATH'].partition(':')[2]}"
    command, env = command_of(place, manifest, sys.platform, **settings)
    if kind == "uv":
        env |= variables_for_uv() | {"UV_INDEX": user.env["UV_INDEX"]}
    return start_bare(command, env, user)


def test_the_samples(user):
    with opened(user, "python", EXAMPLES / "samples.py") as peer:
        assert peer.call("calcular_estadisticas", numeros=[1, 2])["structuredContent"]["sum"] == 3
    assert not user.asked


def test_a_pure_dependency_is_packed(user):
    shutil.copy(ROOT / "tests/windows/shop/served.py", user.target)
    with opened(user, "python", "served.py", "--env", "SHOP_KEY", SHOP_KEY="k") as peer:
        assert peer.text("address", word="é") == "http://shop/?q=%C3%A9&key=k"
    assert not [p for p in user.root.glob("Claude*/**/*") if p.suffix in (".so", ".pyd")]


def test_an_openapi_document(user):
    (user.root / "index" / "stock.json").write_text('{"tea": 3}')
    paths = "{/stock.json: {get: {operationId: stock}}}"
    text = f"openapi: 3.1.0\nservers: [url: '{user.env['UV_INDEX']}']\npaths: {paths}"
    (user.project / "api.yaml").write_text(text)
    words = ["--plugin", "openapi", "--option", "document=api.yaml"]
    with opened(user, "uv", *words) as peer:
        assert json.loads(peer.text("stock")) == {"tea": 3}


def test_pydantic_is_left_to_the_hosts_uv(user):
    project = '[project]\nname = "shop"\nversion = "1.2"\ndependencies = ["mcpkit", "pydantic"]'
    (user.project / "pyproject.toml").write_text(project)
    user.target.write_text(COMPILED)
    with opened(user, "uv", "served.py") as peer:
        assert peer.text("double", order={"count": 4}) == "8"


@pytest.mark.parametrize(("kind", "more"), [("python", []), ("uv", ["pydantic"])])
def test_a_dependency_that_depends_on_mcpkit(user, kind, more):
    publish_helper(user)
    write_script(user, ["shop-helper", *more])
    with opened(user, kind, "served.py") as peer:
        assert peer.text("packages").split().count("mcpkit") == 1
        assert "shop-helper" in peer.text("packages")


@pytest.mark.parametrize("told_by", ["UV_INDEX", "UV_EXTRA_INDEX_URL", "uv.toml"])
def test_a_package_for_the_hosts_uv_is_tied_to_its_private_index(user, told_by):
    publish_helper(user)
    write_script(user, ["shop-helper", "pydantic"])
    index = user.env.pop("UV_INDEX")
    with_password = index.replace("//", "//me:hunter22@")
    if told_by == "uv.toml":
        (user.project / "uv.toml").write_text(f'[[index]]\nurl = "{with_password}"')
    else:
        user.env[told_by] = with_password
    done = user.run("bundle", "served.py")
    assert done.returncode == 0, done.stderr
    text = (unpack(user.project / "served.mcpb", user.root)[0] / "pyproject.toml").read_text()
    uv = tomlkit.parse(text)["tool"]["uv"]
    [own] = [each for each in uv["index"] if each["name"] == uv["sources"]["shop-helper"]["index"]]
    assert own["url"].startswith(index) and own["explicit"] and "hunter22" not in text
