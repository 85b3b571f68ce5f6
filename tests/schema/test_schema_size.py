"""A schema grows no faster than the square of the number of types in it."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.schema.support import definition, returning, taking

pytestmark = pytest.mark.slow

HEADS = {
    "dataclass": "@dataclass\nclass C{}:",
    "TypedDict": "class C{}(TypedDict, total=False):",
    "pydantic": "class C{}(BaseModel):",
}
#: The classes that class number `at` of `n` refers to.
GRAPHS = {
    "each to all": lambda at, n: range(n),
    "a ring, twice over": lambda at, n: [(at + 1) % n] * 2,
    "the one before, twice": lambda at, n: [at - 1] * 2 if at else [],
    "all before": lambda at, n: range(at),
}


def classes(form, graph, n):
    lines = ["from pydantic import BaseModel"]
    default = "" if form == "TypedDict" else " = None"
    for at in range(n):
        lines += [HEADS[form].format(at), f"    n: Optional[int]{default}"]
        lines += [
            f"    to{field}: Optional['C{target}']{default}"
            for field, target in enumerate(GRAPHS[graph](at, n))
        ]
    return "\n".join(lines)


def size(client):
    return len(json.dumps(client.list_tools()))


def assert_at_most_square(size_of, n):
    # Twice the types may take four times the room, and a little more for their longer names.
    assert size_of(2 * n) < 5 * size_of(n)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("form", HEADS)
def test_classes_that_refer_to_each_other(serve, form, graph):
    def size_of(n):
        tool = f"@server.tool\ndef f(x: C{n - 1}) -> C{n - 1}: return x"
        return size(serve(classes(form, graph, n), tool))

    # First a size at which growth without bound fails the test, and does not hang it.
    assert size_of(12) < 300_000
    assert_at_most_square(size_of, 12)


@pytest.mark.parametrize("form", HEADS)
def test_a_union_of_classes_that_refer_to_each_other(serve, form):
    def size_of(n):
        hint = " | ".join(f"C{at}" for at in range(n))
        return size(serve(classes(form, "each to all", n), taking(hint)))

    assert_at_most_square(size_of, 5)


@pytest.mark.parametrize("shape", ["tuple[{0}, {0}]", "list[{0}] | dict[str, {0}]"])
def test_aliases_that_repeat_each_other(serve, shape):
    def size_of(n):
        aliases = [f"A{at + 1} = TypeAliasType('A', {shape.format(f'A{at}')})" for at in range(n)]
        return size(serve("A0 = int", *aliases, returning(f"A{n}", "None")))

    assert size_of(10) < 100_000
    assert_at_most_square(size_of, 10)


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("form", HEADS)
def test_references_mean_what_inlining_would(serve, form, graph):
    tool = "@server.tool\ndef f(x: C8) -> C8: return x"
    client = serve(classes(form, graph, 9), tool)
    [published] = client.list_tools()
    takes = Draft202012Validator(published["inputSchema"]).is_valid
    good, bad = ({"x": {"to1": {"to0": {"n": n}}}} for n in (1, "one"))
    if graph == "all before":
        assert "$defs" in published["inputSchema"]
    assert takes(good) and not takes(bad)
    result = client.call("f", good).raw["structuredContent"]
    assert result["to1"]["to0"]["n"] == 1
    Draft202012Validator(published["outputSchema"]).validate(result)
    assert "x.to1.to0.n: expected an integer" in client.call("f", bad, expect_error=True).text


def test_a_small_class_is_inlined_each_time(serve):
    client = serve(classes("dataclass", "the one before, twice", 3), taking("C2"))
    assert "$ref" not in json.dumps(definition(client))
