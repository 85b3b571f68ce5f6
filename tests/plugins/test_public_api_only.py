"""The shipped plugins get no private access, and cost nothing to a server without them."""

import ast
import json
import re

import pytest

import mcpkit
from tests.wire import ERAS, ROOT, Peer, write_module

PLUGIN_FILES = sorted((ROOT / "mcpkit" / "plugins").rglob("*.py"))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def names_defined_in(paths):
    return {
        node.name if isinstance(node, FUNCTIONS) else ast.unparse(node).rpartition(".")[2]
        for path in paths
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, FUNCTIONS) or isinstance(getattr(node, "ctx", None), ast.Store)
    }


def private_uses(source, own_package, own_names=()):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            if node.level > 1:
                yield "a relative import from outside"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            is_own = ast.unparse(node.value) == "self" or node.attr in own_names
            if is_private(node.attr) and not is_own:
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and re.match(
            r"[gs]etattr\([^,]+, '_[^_]", ast.unparse(node)
        ):
            yield ast.unparse(node)
        for name in names:
            allowed = (f"{own_package}.", "mcpkit.plugins._shared.")
            is_foreign = name.startswith("mcpkit.") and not f"{name}.".startswith(allowed)
            if is_foreign and any(map(is_private, name.split("."))):
                yield name


@pytest.mark.parametrize("path", PLUGIN_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_private_name(path):
    own_package = ".".join(path.relative_to(ROOT).parts[:3])
    # Its classes imitate others, so what they share among themselves must look private.
    own_names = names_defined_in(path.parent.glob("*.py")) if path.parent.name == "compat" else ()
    assert list(private_uses(path.read_text("utf-8"), own_package, own_names)) == []


@pytest.mark.parametrize(
    "source",
    [
        "import mcpkit._json",
        "from mcpkit import _server",
        "from mcpkit._server import Server",
        "from mcpkit.plugins.budget._sizes import JSON",
        "from ..._json import JSON",
        "self._server._dispatcher",
        "getattr(ctx, '_run')",
    ],
)
def test_the_search_finds_private_names(source):
    assert list(private_uses(source, "mcpkit.plugins.tasks"))


def test_requests_are_used_through_their_public_fields():
    """The object behind a `Request` has further attributes, whose names have no underscore."""
    public = {*mcpkit.Request.__annotations__, *vars(mcpkit.Request)}
    used = {
        node.attr
        for path in PLUGIN_FILES
        if path.parent.name != "openapi"  # its requests are those of httpx
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("request", "ctx.request")
    }
    assert {"params", "meta"} <= used <= public | set(dir(dict))


@pytest.mark.parametrize("revision", ERAS)
def test_a_server_without_them_imports_none_of_them(tmp_path, revision):
    source = """
        import sys
        from mcpkit import tool

        @tool
        def modules() -> list[str]:
            return list(sys.modules)
    """
    with Peer(write_module(tmp_path, source)) as peer:
        assert "extensions" not in peer.greet(revision)["capabilities"]
        assert peer.request("tasks/get", {"taskId": "a"})["error"]["code"] == -32601
        unwanted = ("mcpkit.plugins", "huey", "redis", "sqlite3", "opentelemetry", "watchfiles")
        assert [
            name for name in json.loads(peer.text("modules")) if name.startswith(unwanted)
        ] == []
