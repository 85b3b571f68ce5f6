"""`bundle`, for servers that need no package index."""

import json
import zipfile

import pytest

from tests.cli.bundles import start_without_packages, unpack
from tests.cli.users import SOURCE
from tests.plugins.installed import install as install_plugin
from tests.wire import write_module

pytestmark = pytest.mark.slow

SHOP = '''
    import os
    from pathlib import Path

    from mcpkit import Server
    from .prices import TEA

    server = Server("내 shop", version="1.2rc1", title="The shop", instructions="Sells tea.")
    server.use("budget")
    KEY = os.environ["SHOP_KEY"]

    @server.tool
    def price() -> list:
        """Say the price.

        At length."""
        return [TEA, KEY, Path(__file__).with_name("word.txt").read_text()]
'''
KEY = "-----BEGIN " + "PRIVATE KEY-----\\n" + "A" * 64


def write_all(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_module(folder, text, name)


def test_a_package_with_data_a_plugin_and_a_setting(user):
    project = '[project]\nname = "a"\nauthors = [{name = "The Shop"}]\nrequires-python = "~=3.10"'
    project += '\ndependencies = ["mcpkit"]\n[tool.setuptools.package-data]\nshop = ["*.txt"]'
    files = {"__init__.py": "", "app.py": SHOP, "prices.py": "TEA = 3", "word.txt": "tea"}
    write_all(user.project, {f"src/shop/{name}": text for name, text in files.items()})
    write_all(user.project, {"pyproject.toml": project})
    words = ["src/shop/app.py:server", "--env", "SHOP_KEY", "--output", "out/shop.mcpb"]
    done = user.run("bundle", *words, SHOP_KEY="the-authors-own")
    assert done.returncode == 0 and "  shop/word.txt\n" in done.stdout, done.stderr
    place, manifest = unpack(user.project / "out/shop.mcpb", user.root)
    expected = {
        "name": "shop",
        "display_name": "The shop",
        "version": "1.2.0-rc1",
        "description": "Sells tea.",
        "author": {"name": "The Shop"},
        "compatibility": {"runtimes": {"python": ">=3.10.0 <4.0.0"}},
    }
    assert {key: manifest[key] for key in expected} == expected
    assert {"name": "price", "description": "Say the price."} in manifest["tools"]
    assert manifest["user_config"]["SHOP_KEY"]["required"]
    assert not any(b"the-authors-own" in p.read_bytes() for p in place.rglob("*") if p.is_file())
    with start_without_packages(place, manifest, SHOP_KEY="k") as peer:
        assert peer.text("price") == '[3,"k","tea"]'


def test_secrets_and_environments_are_left_out(user):
    left_out = [
        ".env",
        "prod.env",
        "a/.env.local",
        "id_rsa",
        "tls.KEY",
        "credentials.json",
        "big.log",
    ]
    folders = [".git/config", "env/pyvenv.cfg", "node_modules/a.js", "build/a.py"]
    packed = ["a/keep.log", "ca.pem", "credentials.py", "served.py"]
    write_all(user.project, dict.fromkeys([*left_out, *folders, *packed[:-1]], ""))
    write_all(user.project, {"account.json": f'{{"key": "{KEY}"}}', "a/.mcpbignore": "!keep.log"})
    (user.project / ".gitignore").write_bytes("*.log\r\nbuild/\r\n!.env".encode("utf-8-sig"))
    (user.root / "outside").write_text("private")
    (user.project / "link.txt").symlink_to(user.root / "outside")
    report = json.loads(user.run("bundle", "served.py", "--include", ".", "--json").stdout)
    folders = [name.partition("/")[0] for name in folders]
    assert report["leftOut"].keys() == {*left_out, *folders, "account.json", "link.txt"}
    with zipfile.ZipFile(user.project / "served.mcpb") as archive:
        inside = {name[7:] for name in archive.namelist() if name.startswith("server/")}
    assert inside == set(report["files"]) == set(packed)


def test_bundling_again_gives_the_same_bytes(user):
    user.run("bundle", "served.py")
    first = (user.project / "served.mcpb").read_bytes()
    assert user.run("bundle", "served.py").returncode == 0
    assert (user.project / "served.mcpb").read_bytes() == first


HEADER = (
    '# /// script\n# dependencies = ["own"]\n# [tool.uv.sources]\n# own = {path = "."}\n# ///\n'
)


@pytest.mark.parametrize(
    ("source", "words", "said"),
    [
        ("import pytest", [], "No module named 'pytest'"),
        (f"{SOURCE}    open('.env')", [], "FileNotFoundError"),
        ("# /// script\n# dependencies = [\n# ///", [], "TOML cannot be read"),
        ("# /// script\ndependencies = []", [], "its header needs"),
        (HEADER, [], "tool.uv"),
        ("", ["--env", "KEY=hunter22"], "with no value"),
        ("", ["--plugin", "openapi", "--option", "credentials=hunter22"], "for all to read"),
        ("", ["--plugin", "openapi", "--option", "document=./.env"], "may hold secrets"),
        ("", ["--plugin", "openapi", "--option", "document=../api.yaml"], "is outside"),
        ("", ["--plugin", "a", "--option", "url=http://hunter22@a"], "for all to read"),
        ("", ["--plugin", "a", "--option", "url=http://a?b=1&apiKey=hunter22"], "for all to read"),
        ("", ["--output", "served.py"], "must end in .mcpb"),
    ],
)
def test_what_would_not_work_is_refused(user, source, words, said):
    write_all(user.project, {"served.py": source, ".env": ""})
    done = user.run("bundle", "served.py", *words)
    assert done.returncode == 2 and said in done.stderr and "hunter22" not in done.stderr
    assert not list(user.project.glob("*.mcpb"))


def test_a_huge_bundle_is_refused(user):
    with (user.project / "data.bin").open("wb") as file:
        file.truncate(101 * 2**20)
    assert "100 MB, at data.bin" in user.run("bundle", "served.py", "--include", "*.bin").stderr


def test_only_the_servers_code_and_what_it_names_is_packed(user):
    source = """
        from mcpkit import Server
        from mcpkit.plugins.apps import view
        import prices

        server = Server("shop")
        server.use("apps")

        @server.tool
        @view("page.html")
        def show() -> None:
            from lib import later
    """
    packed = {"prices.py": "", "lib/later.py": "", "page.html": "<p>", "data/a.csv": ""}
    private = dict.fromkeys(["customers.csv", "shop.db", "config.yaml", "other.py", "old/a.py"], "")
    write_all(user.project, {"served.py": source, **packed, **private})
    report = report_of(user, "served.py", "--include", "data")[0]
    assert set(report["files"]) == {"served.py", *packed}
    assert report["leftOut"].keys() == {name.partition("/")[0] for name in private}


def report_of(user, *words):
    done = user.run("bundle", *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_secrets_under_other_names_and_in_other_forms(user):
    named = ["api_key.txt", "secret.json", "credentials.yaml", "_netrc", "kubeconfig", "env.local"]
    named += ["terraform.tfstate", "tls.key.bak", "token.json.old", "key.der", "mirror.git/HEAD"]
    head, body = "-----BEGIN RSA " + "PRIVATE KEY-----", "A" * 64
    keys = {"line.txt": head + body, "split.py": f'K = ("{head}\\n"\n     "{body}")'}
    packed = {"tokens.py": "", "keywords.txt": "", "secrets/store.py": "", "parser.py": repr(head)}
    write_all(user.project, {**dict.fromkeys([*named, "secrets/db"], ""), **keys, **packed})
    (user.project / "wide.txt").write_text(f"{head}\n{body}", "utf-16")
    with zipfile.ZipFile(user.project / "backup.zip", "w") as archive:
        archive.writestr("app/.env", "")
    assert set(report_of(user, "served.py", "--include", ".")[0]["files"]) == {*packed, "served.py"}


def test_a_repositorys_ignore_files_hold_in_a_folder_below(user):
    ignores = {".gitignore": "local.ini", ".git/info/exclude": "mine.ini", "app/pyproject.toml": ""}
    write_all(user.project, {**ignores, "app/local.ini": "", "app/mine.ini": ""})
    user.target.rename(user.project / "app/served.py")
    left_out = report_of(user, "app/served.py", "--include", "app")[0]["leftOut"]
    assert left_out == {"local.ini": "ignored", "mine.ini": "ignored"}


def test_an_absolute_path_in_an_option_is_packed_too(user):
    source = "def setup(server, file):\n    server.tool(lambda: open(file).read(), name='text')"
    install_plugin(user.project, "texts", source)
    (path := user.project / "a.txt").write_text("packed")
    words = ["--plugin", "texts", "--option", f"file={path}", "--output", "my books.mcpb"]
    assert (
        report_of(user, *words, "--include", "plugin_texts*")[0]["manifest"]["name"] == "my-books"
    )
    path.unlink()
    with start_without_packages(*unpack(user.project / "my books.mcpb", user.root)) as peer:
        assert peer.text("text") == "packed"


@pytest.mark.parametrize(
    "files",
    [{"requirements.txt": "requests"}, {"pyproject.toml": '[project]\ndynamic = ["dependencies"]'}],
)
def test_dependencies_that_are_not_read_are_pointed_out(user, files):
    write_all(user.project, files)
    assert "are not read" in report_of(user, "served.py")[1]


def test_what_the_project_keeps_out_of_its_wheel_is_no_package_data(user):
    project = '[build-system]\nbuild-backend = "hatchling.build"\n[project]\nname = "shop"\n'
    project += '[tool.hatch.build.targets.wheel]\nexclude = ["shop/customers.csv"]'
    files = {"__init__.py": SOURCE, "words.txt": "", "customers.csv": "", "shop.db": ""}
    write_all(user.project, {"pyproject.toml": project, **{f"shop/{k}": files[k] for k in files}})
    assert report_of(user, "shop/__init__.py")[0]["files"] == ["shop/__init__.py", "shop/words.txt"]
