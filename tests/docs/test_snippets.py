"""Every fenced block of the manual is run: a page at a time, in order, in one empty folder.

    python      A file, named by a first line such as `# words.py`. It is run, or given to pytest.
    console     `$ command`, then exactly what it prints. `...` stands for any text.
    sh          Commands whose output is not shown.
    powershell  Only the commands in CANNOT_RUN.
    toml, json  Parsed. A TOML file is written too.
    yaml        Written, for a later command to read.
    dockerfile  Written. No engine is needed: `docker build` and `docker run` are imitated.

A command must succeed, unless it ends in a comment such as `# exits 1`.
"""

import json
import re
import sys

import pytest

from tests.docs import container
from tests.docs.pages import PAGES, Block, blocks_of, name_of, read
from tests.docs.terminal import Terminal
from tests.wire import ROOT

pytestmark = pytest.mark.slow

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads(read("pyproject.toml"))


def _names_real_targets(found, terminal):
    for target in found[1].split():
        assert re.search(rf"^{target}:", read("Makefile"), re.M)


def _names_real_extras(found, terminal):
    assert PROJECT["project"]["name"] == "mcpkit"
    extras = set(re.findall(r"\w+", found["extras"] or ""))
    assert extras <= PROJECT["project"]["optional-dependencies"].keys()


def _is_in_the_makefile(found, terminal):
    assert found[1] in read("Makefile")


def _is_run_by_make_interop(found, terminal):
    assert found[1] in json.loads(read("tests/interop/package.json"))["dependencies"]


def _is_a_folder(found, terminal):
    assert (ROOT / found[1]).is_dir()


def _is_the_demo(found, terminal):
    assert f"-m mcpkit {found['server']} < {found['input']}\n" in read("Makefile")
    assert (ROOT / found["server"]).is_file() and (ROOT / found["input"]).is_file()


def _announce_plugin(found, terminal):
    """What pip would leave behind, with no build backend to download."""
    source = terminal.folder / found[1]
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    name, version = project["name"].replace("-", "_"), project["version"]
    (terminal.site / f"{name}.py").write_bytes((source / f"{name}.py").read_bytes())
    record = terminal.site / f"{name}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {version}\n")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{key} = {value}" for key, value in points.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))


def _build_image(found, terminal):
    for command in container.check_build(terminal.folder):
        assert _stand_in(command, terminal), f"nothing checks: {command}"


_PYTHON = r"(?:python|\.venv\\Scripts\\python)"
_OURS = r"(?:\.|CHECKOUT|mcpkit)(?P<extras>\[.*\])?(?: @ git\+\S+)?"
#: What needs a package index, another system or this very test suite, and the check in its place.
CANNOT_RUN = {
    r"make ([a-z -]+)(?: [A-Z]+=.*)?": _names_real_targets,
    rf'pip install "?{_OURS}"?(?: pytest)?': _names_real_extras,
    r"npx (@modelcontextprotocol/inspector) mcpkit \w+\.py": _is_run_by_make_interop,
    r"docker build -t \w+ \.": _build_image,
    r"docker run -d -p 8000:8000((?: -e \S+)*) \w+": container.run,
    r"pip install \./(\w+)": _announce_plugin,
    r"(?:python3|py) (-m venv) \.venv(?: && \. \.venv/bin/activate)?": _is_in_the_makefile,
    rf"{_PYTHON} -m pip install (.*)": _is_in_the_makefile,
    rf'{_PYTHON} -m pytest (-m "not .*")': _is_in_the_makefile,
    r"\.venv\\Scripts\\python -m pytest (tests/\w+)": _is_a_folder,
    r"python -m mcpkit (?P<server>examples/\S+) < (?P<input>\S+)": _is_the_demo,
    rf"Get-Content (?P<input>\S+) \| {_PYTHON} -m mcpkit (?P<server>\S+)": _is_the_demo,
}


def _without_comment(command):
    return re.sub(r" +# .*", "", command)


def _stand_in(command, terminal):
    for pattern, check in CANNOT_RUN.items():
        if found := re.fullmatch(pattern, _without_comment(command)):
            check(found, terminal)
            return True
    return False


def _serve(command, terminal):
    terminal.start(command)
    terminal.wait_until(terminal.answers_ping)


def _work(command, terminal):
    """A worker is up once it has made its store."""
    terminal.stop()
    store = re.match(r"MCPKIT_TASKS_STORE=(\S+)", command)[1]
    for path in terminal.folder.glob(f"{store}*"):
        path.unlink()
    terminal.start(command)
    terminal.wait_until((terminal.folder / store).exists)


def _type(command, shown, terminal):
    expected = re.search(r"# exits (\d+)$", command)
    if _stand_in(command, terminal):
        assert not shown, "this output cannot be checked"
    elif re.search(r"--http\b|^uvicorn ", command) and not expected:
        assert not shown, "this output cannot be checked"
        command = _without_comment(command)
        _serve(command if "--port" in command else f"{command} --port 8000", terminal)
    elif "mcpkit worker" in command:
        _work(command, terminal)
    else:
        status, output = terminal.run(command)
        assert status == (int(expected[1]) if expected else 0), f"{command}\n{output}"
        if shown is not None:
            parts = terminal.with_our_port(shown).strip().split("...")
            pattern = ".*".join(map(re.escape, parts))
            assert re.fullmatch(pattern, output.strip(), re.S), f"{command} printed:\n{output}"


def _write(block, terminal, suffix):
    named = re.match(rf"# ([\w/]+\.{suffix})\n", block.text)
    name = named[1] if named else f"line_{block.line}.{suffix}"
    (terminal.folder / name).parent.mkdir(exist_ok=True)
    (terminal.folder / name).write_text(terminal.with_our_port(block.text), "utf-8")
    return name


def _python(block, terminal):
    name = _write(block, terminal, "py")
    if re.match(r"# .*\nfrom mcp\.", block.text):  # another framework's, for `compat` to run
        _type(f"python -m mcpkit compat {name} < /dev/null", None, terminal)
    elif 'run("http"' in block.text:
        assert "port=8000" in block.text, "say the port, so that a free one can take its place"
        _serve(f"python {name}", terminal)
    elif "@settings" in block.text and "main()" in block.text:  # it would ask for their values
        _type(f"python {name} list", None, terminal)
    else:
        runner = "python -m pytest -q" if name.startswith("test_") else "python"
        _type(f"{runner} {name}", None, terminal)


def _console(block, terminal):
    ahead, *steps = re.split(r"^\$ ", block.text, flags=re.M)
    assert not ahead, "output needs the command that prints it"
    for step in steps:
        command, shown = re.split(r"(?<!\\)\n", step, maxsplit=1)
        _type(command, shown, terminal)


def _sh(block, terminal):
    for command in filter(None, re.split(r"(?<!\\)\n", block.text)):
        _type(command, None, terminal)


def _powershell(block, terminal):
    for command in block.text.splitlines():
        assert _stand_in(command, terminal), f"nothing checks: {command}"


def _toml(block, terminal):
    tomllib.loads(block.text)
    _write(block, terminal, "toml")


RUNNERS = {
    "python": _python,
    "console": _console,
    "sh": _sh,
    "powershell": _powershell,
    "toml": _toml,
    "yaml": lambda block, terminal: _write(block, terminal, "yaml"),
    "dockerfile": container.write,
    "json": lambda block, terminal: json.loads(block.text),
}


def follow(block, terminal):
    assert block.kind in RUNNERS, f"nothing runs a block of the kind {block.kind!r}"
    RUNNERS[block.kind](block, terminal)


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.stop()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_block_does_what_the_page_shows(page, terminal):
    failures = []
    for block in blocks_of(read(page)):
        try:
            follow(block, terminal)
        except AssertionError as error:
            failures.append(f"{page.name}:{block.line}: {error}")
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("", "anything\n"),
        ("python", "assert 1 == 2\n"),
        ("console", "$ echo one\ntwo\n"),
        ("console", "$ echo unmentioned\n"),
        ("sh", "false\n"),
        ("sh", "make nothing\n"),
        ("sh", 'pip install ".[nothing]"\n'),
        ("powershell", "Get-Date\n"),
        ("dockerfile", "ONBUILD RUN true\n"),
    ],
)
def test_a_wrong_block_is_caught(kind, text, terminal):
    with pytest.raises(AssertionError):
        follow(Block(kind, text, 1), terminal)
