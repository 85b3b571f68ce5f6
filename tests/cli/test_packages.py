"""A target file is imported once, under its real name, and its siblings are found as a script's."""

import json
import sys

import pytest

from tests.wire import Peer

pytestmark = pytest.mark.slow

SERVER = "from mcpkit import Server\nserver = Server('shop')\n"
ADDS_A_TOOL = "@server.tool\ndef added(): return 'added'\n"
SAYS_SO = "import sys\nprint('imported!', file=sys.stderr)\n"
SPAWNS = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from mcpkit import tool

def work():
    return "from a child"

@tool
def give():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()
"""


def giving(expression, head=""):
    return f"{head}\nfrom mcpkit import tool\n@tool\ndef give(): return {expression}\n"


@pytest.fixture
def project(tmp_path):
    """Writes files, and gives their folder."""

    def write(files):
        for name, source in files.items():
            path = tmp_path / "project" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source, encoding="utf-8")
        return tmp_path / "project"

    return write


def serve(*targets, tool="give", **options):
    """What the tool returns, and all of stderr. By default it runs in an unrelated folder."""
    options.setdefault("cwd", sys.prefix)
    with Peer(*targets, **options) as peer:
        peer.greet()
        text = peer.text(tool)
        peer.finish()
    return text, peer.stderr


@pytest.mark.parametrize(
    ("target", "packages", "dots", "name"),
    [
        ("shop/app.py", ["shop"], ".", "shop.app"),
        ("shop/api/app.py", ["shop", "shop/api"], "..", "shop.api.app"),
        ("shop/api/app.py", ["shop"], "..", "shop.api.app"),
        ("shop/app.py", [], ".", "shop.app"),
        ("shop/__init__.py", [], ".", "shop"),
        ("shop/__main__.py", ["shop"], ".", "shop.__main__"),
        ("shop/json.py", ["shop"], ".", "shop.json"),
    ],
)
def test_relative_imports_work(project, target, packages, dots, name):
    files = {f"{package}/__init__.py": "" for package in packages}
    files["shop/prices.py"] = "TEA = 3"
    files[target] = giving("[TEA, __name__]", f"{SAYS_SO}from {dots}prices import TEA")
    text, stderr = serve(project(files) / target)
    assert (json.loads(text), stderr.count("imported!")) == ([3, name], 1)


@pytest.mark.parametrize("name", ["mcp", "code", "v1.0"])
def test_they_work_in_a_folder_whose_name_is_taken_or_odd(project, name):
    files = {
        f"{name}/prices.py": "TEA = 3",
        f"{name}/app.py": giving("TEA", "from .prices import TEA"),
    }
    assert serve(project(files) / name / "app.py")[0] == "3"


@pytest.mark.parametrize("name", [".app", "shop.app", "app"])
def test_a_sibling_that_imports_the_target_adds_to_the_served_server(project, name):
    files = {
        "shop/__init__.py": "",
        "shop/app.py": f"{SAYS_SO}{SERVER}from . import more",
        "shop/more.py": f"from {name} import server\n{ADDS_A_TOOL}",
    }
    text, stderr = serve(project(files) / "shop/app.py", tool="added")
    assert (text, stderr.count("imported!")) == ("added", 1)


@pytest.mark.parametrize(
    "init", ["from .app import give", "import app", "from . import app\nimport absent"]
)
def test_a_package_that_imports_the_target_does_not_run_it_twice(project, init):
    files = {"shop/__init__.py": init, "shop/app.py": giving(1, SAYS_SO)}
    text, stderr = serve(project(files) / "shop/app.py")
    assert (text, stderr.count("imported!")) == ("1", 1)


def test_a_target_that_an_earlier_one_imported_is_not_run_again(project):
    files = {
        "shop/__init__.py": "",
        "shop/first.py": f"{SERVER}{ADDS_A_TOOL}from . import second",
        "shop/second.py": giving(1, SAYS_SO),
    }
    folder = project(files) / "shop"
    text, stderr = serve(folder / "first.py", folder / "second.py")
    assert (text, stderr.count("imported!")) == ("1", 1)


#: Each of these runs as `python shop/app.py`.
SCRIPTS = {
    "a sibling": ({"shop/prices.py": "TEA = 3"}, "from prices import TEA"),
    "a sibling with a namesake above": (
        {"shop/prices.py": "TEA = 3", "prices.py": "TEA = 'the wrong one'"},
        "from prices import TEA",
    ),
    "a sibling called as the package": ({"shop/shop.py": "TEA = 3"}, "from shop import TEA"),
    "a library with a namesake above": (
        {"colorsys.py": ""},
        "import colorsys\nTEA = round(1 / colorsys.ONE_THIRD)",
    ),
    "a package that lacks a library": ({"shop/__init__.py": "import absent"}, "TEA = 3"),
    "a package that lacks a setting": ({"shop/__init__.py": "{}['SETTING']"}, "TEA = 3"),
    "a package that exits": ({"shop/__init__.py": "raise SystemExit(2)"}, "TEA = 3"),
    "a folder called as the file": ({"shop/app/__init__.py": ""}, "TEA = 3"),
}


@pytest.mark.parametrize(("files", "head"), SCRIPTS.values(), ids=list(SCRIPTS))
def test_what_works_as_a_script_works_in_a_package(project, files, head):
    folder = project({"shop/__init__.py": "", "shop/app.py": giving("TEA", head), **files})
    assert serve(folder / "shop/app.py")[0] == "3"


def test_a_package_called_as_the_library_that_it_wraps_gets_that_library(project):
    files = {"httpx/__init__.py": "", "httpx/app.py": giving("httpx.codes.OK", "import httpx")}
    assert serve(project(files) / "httpx/app.py")[0] == "200"


def test_a_fallback_from_a_relative_import_works_in_a_folder_called_as_a_library(project):
    head = "try:\n    from .prices import TEA\nexcept ImportError:\n    from prices import TEA"
    files = {"httpx/prices.py": "TEA = 3", "httpx/app.py": giving("TEA", head)}
    assert serve(project(files) / "httpx/app.py")[0] == "3"


@pytest.mark.parametrize(
    ("target", "beside"),
    [
        *((name, None) for name in ("app.py", "my app.py", "app.v2.py", "calendar.py")),
        *((name, None) for name in ("__main__.py", "app", "app.pyw")),
        ("app.py", "app/__init__.py"),
        ("shop/app.py", "shop/__init__.py"),
        ("my-shop/my-app.py", "my-shop/__init__.py"),
        ("shop/__main__.py", "shop/__init__.py"),
    ],
)
def test_a_spawned_child_can_import_the_target(project, target, beside):
    files = {target: SPAWNS, **({beside: ""} if beside else {})}
    assert serve(project(files) / target)[0] == "from a child"


@pytest.mark.parametrize("words", [["shop/app.py"], ["-m", "shop.app"]], ids=["file", "module"])
@pytest.mark.parametrize("adds", [True, False])
def test_a_second_import_of_the_script_is_refused_if_it_loses_a_tool(project, words, adds):
    name = "shop.app" if "-m" in words else "app"
    more = f"{name}.server.tool(lambda: 1, name='lost')" if adds else "pass"
    main = f"if __name__ == '__main__':\n    import {name}\n    {more}\n    server.run()"
    folder = project({"shop/__init__.py": "", "shop/app.py": SERVER + ADDS_A_TOOL + main})
    with Peer(command=[sys.executable, *words], cwd=folder) as peer:
        peer.finish()
    assert (f"imported twice, as __main__ and as {name}," in peer.stderr) == adds
    assert bool(peer.process.returncode) == adds


def test_the_package_beside_the_target_wins_over_an_installed_copy(project):
    head = "from shop.prices import TEA"
    files = {
        "shop/__init__.py": "",
        "shop/app.py": giving("TEA", head),
        "shop/prices.py": "TEA = 3",
    }
    installed = {f"site/{name}": source.replace("3", "2") for name, source in files.items()}
    folder = project({**files, **installed})
    assert serve(folder / "shop/app.py", env={"PYTHONPATH": str(folder / "site")})[0] == "3"


@pytest.mark.parametrize("start", ["from .", "from shop."])
@pytest.mark.parametrize("target", ["server", "shop"])
def test_a_module_of_a_package_hides_neither_a_library_nor_the_package(project, target, start):
    head = f"{start}calendar import DAYS\nimport shop.calendar, http.cookiejar"
    files = {"shop/__init__.py": "", "shop/calendar.py": "DAYS = 7"}
    root = project({**files, f"shop/{target}.py": giving("[DAYS, __name__]", head)})
    with Peer(root / "shop" / f"{target}.py") as peer:
        peer.greet()
        assert json.loads(peer.call("give")["content"][0]["text"]) == [7, f"shop.{target}"]
