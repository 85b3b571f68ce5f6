"""`check --against`."""

import copy
import json
import random
import re

import jsonschema
import pytest

from tests.wire import cli, write_module

pytestmark = pytest.mark.slow

HEAD = """
from __future__ import annotations
from dataclasses import dataclass
from datetime import date
from typing import Annotated as A, Any, Literal, TypedDict
from mcpkit import Field as F, prompt, resource, tool
class One(TypedDict):
    a: int
class Two(One):
    b: int
class Maybe(TypedDict, total=False):
    a: int
@dataclass
class Tree:
    value: VALUE
    children: list[Tree]
"""

#: The signature before and after, and the breaking change, if there is one.
CHANGES = [
    ("(a: int, b: int = 1)", "(a: int)", "b is gone"),
    ("(a: int)", "(a: int, b: int)", "b is now required"),
    ("(a: int = 1)", "(a: int)", "a is now required"),
    ("(a: int)", "(a: int = 1, b: int = 1)", None),
    ("(a: float)", "(a: int)", "a no longer takes the type number"),
    ("(a: int)", "(a: float | str)", None),
    ("(a: int | None)", "(a: int)", "a no longer takes null"),
    ("(a: int | None)", "(a: int | None = None)", None),
    ("(a: Any)", "(a: str)", "a no longer takes the type object"),
    ("(a: str)", "(a: Any)", None),
    ("(a: Literal['x', 'y'])", "(a: Literal['x', 'z'])", 'a no longer takes "y"'),
    ("(a: Literal['x'])", "(a: A[str, F(max_length=1)])", None),
    ("(a: str)", "(a: Literal['x'])", "a no longer takes any string"),
    ("(a: bool)", "(a: Literal[True])", "a no longer takes false"),
    ("(a: A[int, F(le=9)])", "(a: A[int, F(le=8)])", "a has a stricter maximum"),
    ("(a: A[int, F(gt=0)])", "(a: A[float, F(ge=1)])", None),
    ("(a: A[float, F(ge=0)])", "(a: A[float, F(gt=0)])", "a has a stricter minimum"),
    ("(a: A[int, F(multiple_of=4)])", "(a: A[int, F(multiple_of=2)])", None),
    ("(a: int)", "(a: A[int, F(multiple_of=2)])", "a has a stricter multipleOf"),
    ("(a: str)", "(a: A[str, F(pattern='x')])", "a has a stricter pattern"),
    ("(a: list[int])", "(a: A[list[int], F(min_length=1)])", "a has a stricter minItems"),
    ("(a: list[int])", "(a: set[int])", "a has a stricter uniqueItems"),
    ("(a: list[One])", "(a: list[Two])", "a[].b is now required"),
    ("(a: tuple[int, str])", "(a: tuple[int, int])", "a[1] no longer takes the type string"),
    ("(a: tuple[int, int])", "(a: list[int])", None),
    ("(a: dict[str, float])", "(a: dict[str, int])", "a.* no longer takes the type number"),
    ("(a: dict[str, Any])", "(a: Maybe)", "a no longer takes other keys"),
    ("(a: One)", "(a: dict[str, float])", None),
    ("(a: One)", "(a: dict[str, str])", "a.a no longer takes the type integer"),
    ("(a: dict[Literal['x'], int])", "(a: dict[Literal['x', 'y'], int])", None),
    ("(a: dict[str, int])", "(a: dict[Literal['x'], int])", "a has a stricter propertyNames"),
    ("(a: Literal['today'])", "(a: date)", 'a no longer takes "today"'),
    ("(a: A[int, F(ge=1, le=3)])", "(a: Literal[1, 2, 3, 4])", None),
    ("(a: A[int, F(ge=1, le=3)])", "(a: Literal[1, 2])", "a no longer takes 3"),
    ("(a: Tree)", "(a: Tree)", "a.value no longer takes the type number"),
    ("() -> Tree", "() -> Tree", None),
    ("() -> One", "() -> Two", None),
    ("() -> Two", "() -> One", "output.b is gone"),
    ("() -> One", "() -> Maybe", "output.a may now be missing"),
    ("() -> Maybe", "() -> One", None),
    ("() -> int", "() -> int | None", "output.result may now be null"),
    ("() -> list[Literal[1]]", "() -> list[Literal[1, 2]]", "output.result[] may now be 2"),
    ("() -> dict[str, int]", "() -> dict[str, Any]", "output.* may now be the type object"),
    ("() -> dict[str, int]", "() -> One", None),
    ("() -> float", "() -> int", None),
    ("() -> int", "()", "its output schema is gone"),
    ("()", "() -> int", None),
]
OTHERS = [
    """
@tool(read_only=True)
def safe(): ...
@tool
def dropped(): ...
@tool
def reworded(): "Old."
@resource("a://{b}")
def page(b: str): ...
@prompt
def ask(x: str, y: str = ""): ...
""",
    """
@tool
def safe(): ...
@tool
def added(): ...
@tool
def reworded(): "New."
@prompt
def ask(y: str, z: str = ""): ...
""",
]


def write_version(folder, side):
    tools = [f"@tool\ndef f{n}{change[side]}: ...\n" for n, change in enumerate(CHANGES)]
    head = HEAD.replace("VALUE", ["float", "int"][side])
    return write_module(folder, head + "".join(tools) + OTHERS[side], f"v{side}.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("against")
    saved = cli("list", "--json", write_version(folder, 0)).stdout
    (folder / "saved.json").write_text(saved, "utf-16")  # as PowerShell's > saves it
    write_version(folder, 1)
    return folder


@pytest.fixture(scope="module")
def changes(folder):
    done = cli("check", "v1.py", "--against", "saved.json", "--json", cwd=folder)
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)["changes"]


@pytest.mark.parametrize("number", range(len(CHANGES)), ids=[" to ".join(c[:2]) for c in CHANGES])
def test_a_signature(changes, number):
    found = [change for change in changes if change["name"] == f"f{number}"]
    breaking = [change["change"] for change in found if change["breaking"]]
    assert found and breaking[:1] == list(filter(None, [CHANGES[number][2]]))


def test_what_is_printed(folder):
    lines = cli("check", "v1.py", "--against", "saved.json", cwd=folder).stdout.splitlines()
    assert [line for line in lines if ": tool f" not in line][:-1] == [
        "breaking: tool safe: it is no longer read-only",
        "breaking: tool dropped: it is gone",
        "breaking: resource a://{b}: it is gone",
        "breaking: prompt ask: x is gone",
        "breaking: prompt ask: y is now required",
        "harmless: tool reworded: a change in its description",
        "harmless: tool added: it is new",
        "harmless: prompt ask: z is new",
    ]


def test_harmless_changes_pass(folder, tmp_path):
    more = write_module(tmp_path, (folder / "v0.py").read_text() + "@tool\ndef more(): ...")
    done = cli("check", more, "--against", folder / "saved.json")
    assert done.returncode == 0
    assert done.stdout == "harmless: tool more: it is new\nNo breaking changes.\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "cannot read"),
        ("Tools:", "no JSON"),
        ("[]", "not what list"),
        ("{}", "not what list"),
    ],
)
def test_a_file_that_is_no_list(folder, tmp_path, text, words):
    if text:
        (tmp_path / "a.json").write_text(text)
    done = cli("check", folder / "v0.py", "--against", tmp_path / "a.json")
    assert done.returncode == 2 and words in done.stderr


def breaking_changes(folder, pairs):
    """For each pair of a parameter's schema before and after. Each may bring its `$defs`."""
    for side in (0, 1):
        lines = ["from mcpkit import Server", "server = Server('own')"]
        for number, pair in enumerate(pairs):
            inner = dict(pair[side])
            whole = {"type": "object", "$defs": inner.pop("$defs", {}), "properties": {"a": inner}}
            whole["required"] = ["a"]
            lines.append(f"server.tool(lambda **_: 0, name='f{number}', input_schema={whole})")
        write_module(folder, "\n".join(lines), f"v{side}.py")
    (folder / "saved.json").write_text(cli("list", "--json", folder / "v0.py").stdout)
    done = cli("check", "v1.py", "--against", "saved.json", "--json", cwd=folder)
    assert done.stdout, done.stderr
    found = [change for change in json.loads(done.stdout)["changes"] if change["breaking"]]
    return [[c["change"] for c in found if c["name"] == f"f{n}"] for n in range(len(pairs))]


def record(**fields):
    return {"type": "object", "properties": fields}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def extended(field, **more):
    return {"allOf": [ref("Base"), {**record(z=TEXT), **more}], "$defs": {"Base": record(y=field)}}


def cycle(field, *more):
    defs = {"A": record(b=ref("B"), n=field), "B": record(a=ref("A"))}
    return {**record(x={"anyOf": [ref("A"), *more]}, y=ref("B")), "$defs": defs}


def negated(schema):
    return {"not": ref("No"), "$defs": {"No": schema}}


WHOLE, NUMBER, TEXT = ({"type": name} for name in ("integer", "number", "string"))
CLOSED = {"type": "object", "additionalProperties": False}
SCHEMAS = [
    (extended(NUMBER), extended(WHOLE), "a.y no longer takes the type number"),
    (extended(WHOLE), extended(NUMBER, description="New."), None),
    (extended(WHOLE), extended(WHOLE, required=["y"]), "a.y is now required"),
    ({"enum": ["x", "yy"]}, {"enum": ["x", "yy"], "maxLength": 1}, 'a no longer takes "yy"'),
    (record(b=TEXT), {**record(b=TEXT), **CLOSED}, "a no longer takes other keys"),
    (
        {"type": "object"},
        {**record(b=TEXT), "additionalProperties": True},
        "a.b no longer takes the type object",
    ),
    ({"items": [TEXT]}, {"items": [WHOLE]}, "a[0] no longer takes the type string"),
    ({}, {"dependencies": {"b": ["c"]}}, "a has a stricter dependencies"),
    ({**CLOSED, "patternProperties": {"^x": TEXT}}, CLOSED, "a no longer takes other keys"),
    (
        {"anyOf": [WHOLE, NUMBER]},
        {"oneOf": [WHOLE, NUMBER]},
        "a no longer takes what fits two branches of oneOf",
    ),
    ({"anyOf": [WHOLE, TEXT]}, {"oneOf": [WHOLE, TEXT]}, None),
    (negated(WHOLE), negated(NUMBER), "a has a stricter not"),
    (negated(WHOLE), negated({**WHOLE, "description": "New."}), None),
    (cycle(NUMBER), cycle(WHOLE, {}), "a.y.a.n no longer takes the type number"),
]


def test_schemas_of_ones_own(tmp_path):
    found = breaking_changes(tmp_path, SCHEMAS)
    assert [each[0] if each else None for each in found] == [case[2] for case in SCHEMAS]


def random_schema(chance, depth):
    def inner():
        return random_schema(chance, depth - 1)

    choices = {
        "type": lambda: chance.choice(["integer", "number", "string", "array", "object"]),
        "enum": lambda: chance.sample(VALUES, 3),
        **dict.fromkeys(
            ("minimum", "exclusiveMaximum", "multipleOf"), lambda: chance.choice([1, 1.5, 2])
        ),
        **dict.fromkeys(("minLength", "maxLength", "maxItems"), lambda: chance.randrange(3)),
        "required": lambda: ["b"],
    }
    if depth:
        choices |= dict.fromkeys(("items", "not", "additionalProperties"), inner)
        choices |= dict.fromkeys(("allOf", "anyOf", "prefixItems"), lambda: [inner(), inner()])
    return {key: choices[key]() for key in chance.sample(list(choices), 2)}


SCALARS = [None, True, 0, 1, 1.5, 2, 3, "", "x", "xyz"]
VALUES = [*SCALARS, [], {}, [1, "x"], *([v] for v in SCALARS), *({"b": v} for v in SCALARS)]


def test_no_change_passes_that_refuses_a_value(tmp_path):
    chance, pairs = random.Random(1), []
    for _ in range(600):
        old = random_schema(chance, 2)
        new = part = copy.deepcopy(old)
        for key in ("allOf", "anyOf", "prefixItems"):
            part = chance.choice([part, *part.get(key, ())])
        part.update(chance.sample(list(random_schema(chance, 1).items()), 1))
        pairs += [(old, new), (new, old), (old, {**old, "description": "New."})]
    passed = 0
    for (old, new), found in zip(pairs, breaking_changes(tmp_path, pairs), strict=True):
        assert not (found and "description" in new), old
        if not found:
            before, after = (jsonschema.Draft202012Validator(s).is_valid for s in (old, new))
            assert all(map(after, filter(before, VALUES))), (old, new)
            passed += 1
    assert passed > 900


def test_a_template_is_known_by_the_uris_that_it_matches(tmp_path):
    def write(*templates):
        lines = ["from mcpkit import Server", "server = Server('pages')"]
        for template in templates:
            names = ", ".join(f"{name}=''" for name in re.findall(r"\w+(?=[,}])", template))
            lines.append(f"server.resource({template!r}, name='page')(lambda {names}: '')")
        return write_module(tmp_path, "\n".join(lines), f"v{len(list(tmp_path.glob('*.py')))}.py")

    old = write("a://{x}", "b://{x}", "c://{x}{?p,q}", "d://{+x}")
    (tmp_path / "saved.json").write_text(cli("list", "--json", old).stdout)
    new = write("a://{y}", "b://{x}{?p}", "c://{x}{?q}", "d://{x}")
    assert cli("check", new, "--against", tmp_path / "saved.json").stdout.splitlines() == [
        "breaking: resource c://{x}{?p,q}: p is gone",
        "breaking: resource d://{+x}: it is gone",
        "harmless: resource a://{x}: it is now a://{y}",
        "harmless: resource b://{x}: it is now b://{x}{?p}",
        "harmless: resource d://{x}: it is new",
        "Breaking changes: 2",
    ]


def test_a_server_is_compared_as_its_flags_serve_it(folder, tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(cli("list", "--json", "--read-only", folder / "v0.py").stdout)
    done = cli("check", folder / "v0.py", "--read-only", "--against", saved)
    assert done.stdout == "No breaking changes.\n"
    done = cli("check", folder / "v0.py", "--exclude", "safe", "--against", saved)
    assert done.stdout.startswith("breaking: tool safe: it is gone\n")
    done = cli("check", folder / "v0.py", "--read-only")
    assert done.returncode == 2 and "go with --against" in done.stderr


def test_tools_that_a_plugin_keeps_out_of_the_list_are_compared(tmp_path):
    source = "import mcpkit\nserver = mcpkit.Server('a')\nserver.use('search')\n"
    source += "server.tool(lambda: 1, name='price')\n"
    path = write_module(tmp_path, source + "server.tool(lambda: 1, name='refund')")
    (saved := tmp_path / "released.json").write_text(cli("list", path, "--json").stdout)
    done = cli("check", write_module(tmp_path, source), "--against", saved)
    assert done.returncode == 1 and "breaking: tool refund: it is gone" in done.stdout
    write_module(tmp_path, source + "server.filter(lambda tool, _: tool.name != 'price')")
    assert "breaking: tool price: it is gone" in cli("check", path, "--against", saved).stdout
