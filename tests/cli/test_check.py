"""`check`: one function for each thing that hosts refuse, and one that they all take."""

import json

import pytest

from tests.wire import STATELESS, Peer, cli, write_module

CLEAN = '''
from typing import Annotated, Literal
from mcpkit import Field, tool

@tool
def clean(
    words: list[str], kind: Literal["a"], n: Annotated[int, Field(gt=0)] | None = None
) -> list[int]:
    """Cuenta las palabras.

    Args:
        words: The words.
        kind: The kind.
        n: How many.
    """
'''
FAULTY = '''
from dataclasses import dataclass
from typing import Annotated, Literal
from mcpkit import Field, prompt, resource, tool

@dataclass
class Node:
    children: list["Node"]

@dataclass
class Inner:
    ratio: Annotated[float, Field(lt=1)]

def having(field):
    return {"type": "object", "properties": {"x": {"description": "d", **field}}}

@tool(description="d")
def recursive(x: Annotated[Node, "d"]): ...
@tool(description="d")
def nullable(x: Annotated[list[int] | None, "d"]): ...
@tool(description="d", input_schema=having({"type": ["string", "integer"]}))
def type_list(x): ...
@tool(description="d", input_schema={**having({"type": "string"}), "anyOf": [{"required": ["x"]}]})
def root_union(x): ...
@tool(description="d", input_schema={"type": "object"})
def no_properties(): ...
@tool(description="d")
def untyped(x: Annotated[object, "d"]): ...
@tool(description="d", input_schema=having({"type": "array"}))
def no_items(x): ...
@tool(description="d", input_schema=having({"type": "array", "items": False}))
def false_items(x): ...
@tool(description="d")
def exclusive(x: Annotated[list[Inner], "d"]): ...
@tool(description="d", input_schema=having({"type": "string", "const": "a"}))
def constant(x): ...
@tool(description="d")
def numeric_enum(x: Annotated[Literal[1, 2], "d"]): ...
@tool(description="d", input_schema=having({"type": "string", "default": None}))
def null_default(x=None): ...
@tool(description="d")
def big_schema(x: Annotated[str, Field("한" * 1700)]): ...
@tool(description="d", name="with.dot")
def with_dot(): ...
@tool(description="d", name="n" * 55)
def long_name(): ...
@tool(description="d", name="n" * 54)
def longest_good_name(): ...
@tool(description="d")
def odd_property(año: Annotated[int, "d"]): ...
@tool(description="d" * 4097)
def long_description(): ...
@tool(description="d" * 4096)
def longest_good_description(): ...
@tool
def undescribed(): ...
@tool(description="d")
def undescribed_parameter(x: int): ...
@resource("a://b")
def undescribed_resource() -> str: ...
@prompt
def undescribed_prompt() -> str: ...
@tool
def stale(count: Annotated[int, "d"]):
    """Do it.

    Args:
        cuont: How many.
    """
'''
#: For each function, words from its one finding's problem and from its remedy.
EXPECTED = {
    "recursive": ("$ref", "flat list"),
    "nullable": ("x: Claude Desktop drops the type", "None"),
    "type_list": ("list of types", "one type"),
    "root_union": ("at the root", "one parameter"),
    "no_properties": ("without properties", '"properties"'),
    "untyped": ("untyped property", "type hint"),
    "no_items": ("without items", '"items"'),
    "false_items": ("without items", '"items"'),
    "exclusive": ("x.ratio: Gemini's older API refuses an exclusive bound", "ge or le"),
    "constant": ("const", "enum"),
    "numeric_enum": ("enum of numbers", "strings"),
    "null_default": ("default of null", "Leave the default out"),
    "big_schema": ("5,000 bytes", "Split"),
    "with_dot": ("dot", "name="),
    "long_name": ("60 characters", "Shorten"),
    "odd_property": ("año", "alias"),
    "long_description": ("4,097", "Move detail"),
    "undescribed": ("no description", "docstring"),
    "undescribed_parameter": ("x has no description", "Args:"),
    "undescribed_resource": ("no description", "docstring"),
    "undescribed_prompt": ("no description", "docstring"),
    "stale": ("'cuont', which is no parameter", "Rename"),
}


def line_of(function):
    """That of its decorator, which is the one before `def`."""
    return [line.startswith(f"def {function}(") for line in FAULTY.splitlines()].index(True)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return write_module(tmp_path_factory.mktemp("check"), FAULTY)


@pytest.fixture(scope="module")
def findings(faulty):
    done = cli("check", faulty, "--json")
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)["findings"]


@pytest.mark.parametrize("function", EXPECTED)
def test_each_rule_gives_file_line_and_remedy(faulty, findings, function):
    (finding,) = [finding for finding in findings if finding["line"] == line_of(function)]
    problem, remedy = EXPECTED[function]
    assert finding["file"] == str(faulty)
    assert problem in finding["problem"] and remedy in finding["remedy"]


def test_nothing_else_is_found(findings):
    assert sorted(finding["line"] for finding in findings) == sorted(map(line_of, EXPECTED))


def test_findings_on_a_terminal(faulty):
    done = cli("check", faulty)
    lines = done.stdout.splitlines()
    at = lines.index(f"{faulty}:{line_of('undescribed')}: undescribed: it has no description")
    assert lines[at + 1].startswith("    Write a docstring")
    assert (done.returncode, lines[-1]) == (1, f"Findings: {len(EXPECTED)}")


def test_a_clean_server_and_its_size(tmp_path):
    path = write_module(tmp_path, CLEAN)
    with Peer(path) as peer:
        peer.greet(STATELESS)
        (listed,) = peer.request("tools/list")["result"]["tools"]
    size = len(json.dumps(listed, separators=(",", ":")))
    done = cli("check", path)
    assert done.returncode == 0
    assert done.stdout.split() == f"Tool list: {size} bytes {size} clean No findings.".split()
    as_json = json.loads(cli("check", path, "--json").stdout)
    assert as_json == {"findings": [], "notes": [], "sizes": {"clean": size}}


#: The body of an async tool, and the question that it fails to await.
BODIES = {
    "c.confirm('?')": "confirm",
    "if c.confirm('?'): ...": "confirm",
    "while not c.confirm('?'): ...": "confirm",
    "return 1 if c.confirm('?') else 2": "confirm",
    "return [n for n in 'ab' if c.confirm(n)]": "confirm",
    "return c.elicit('?') or 'nobody'": "elicit",
    "return c.elicit('?') is None": "elicit",
    "return c.sample('?')": "sample",
    "roots = c.list_roots(); return roots[0]": "list_roots",
    "answers: dict = c.ask({})": "ask",
    "if name := c.elicit('?'): return name": "elicit",
    "if not await c.confirm('?'): return (await c.sample('?')).text": None,
    "await asyncio.gather(c.confirm('?'), c.elicit('?'))": None,
    "asked = c.confirm('?'); return await asked": None,
    "asked = c.confirm('?'); task = asyncio.wait_for(fut=asked, timeout=1)": None,
    "def later(): return c.confirm('?')": None,
    "c.info('c.confirm(1)'); other.confirm('?')": None,
}


def test_a_question_in_an_async_function_must_be_awaited(tmp_path):
    source = "from mcpkit import Context, tool\nif True:\n"  # indented, as a method is
    tools = {f"f{n}": ("async def", body) for n, body in enumerate(BODIES)}
    for name, (keyword, body) in {**tools, "sync": ("def", "c.confirm('?')")}.items():
        source += f"  @tool(description='d')\n  {keyword} {name}(c: Context):\n    {body}\n"
    found = json.loads(cli("check", write_module(tmp_path, source), "--json").stdout)["findings"]
    assert [(finding["name"], finding["problem"], finding["remedy"]) for finding in found] == [
        (name, f"it does not await c.{question}", "Add `await`.")
        for name, question in zip(tools, BODIES.values(), strict=True)
        if question
    ]
