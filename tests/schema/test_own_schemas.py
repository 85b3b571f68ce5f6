"""`input_schema` and `output_schema`, with the `jsonschema` package as the judge."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from random import Random

import pytest
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator

from mcpkit import DefinitionError, Result, Server
from mcpkit.testing import Client
from tests.wire import ROOT, SHARED, server_env

#: No text here reads as JSON, and no field is null, so no repair applies.
VALUES = [
    *(None, True, False, 0, 1, 2, 2.0, 2.5, -3, 6, "", "a", "ab", "bcd", "é"),
    *([], [1], [1, 1.0], [1, True], [1, "a"], ["a", "b", 2], [[1], [1]], [{"a": 1}]),
    *({}, {"a": 1}, {"b": "a"}, {"a": "a", "b": 2}, {"ab": [1], "c": {"a": 2}}),
]
ASSERTIONS = {
    "type": [
        "null",
        "boolean",
        "integer",
        "number",
        "string",
        "array",
        "object",
        ["integer", "null"],
    ],
    "enum": [[1, "a"], [[1], {"a": 1}, None], [False]],
    "const": [1, True, None, {"a": 1}],
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), (0, 2, 2.5)),
    "multipleOf": [2, 0.5],
    **{
        side + what: [0, 1, 2]
        for side in ("min", "max")
        for what in ("Length", "Items", "Properties", "Contains")
    },
    "pattern": ["^a", "b$"],
    "uniqueItems": [True, False],
    "required": [["a"], ["a", "b"]],
    "dependentRequired": [{"a": ["b"]}],
    "$ref": ["#/$defs/tree"],
}
OF_ONE = ["items", "contains", "additionalProperties", "propertyNames", "not", "if"]
OF_SEVERAL = ["allOf", "anyOf", "oneOf", "prefixItems"]
BY_NAME = ["properties", "patternProperties", "dependentSchemas"]
TREE = {"type": ["array", "integer"], "items": {"$ref": "#/$defs/tree"}}


def random_schema(random, depth):
    if random.random() < 0.08:
        return random.random() < 0.5
    keywords = [*ASSERTIONS, *["type"] * 6, *(OF_ONE + OF_SEVERAL + BY_NAME) * (2 if depth else 0)]
    schema = {}
    for keyword in random.choices(keywords, k=random.randint(1, 3)):
        if keyword in ASSERTIONS:
            schema[keyword] = random.choice(ASSERTIONS[keyword])
            continue
        first, second, third = (random_schema(random, depth - 1) for _ in range(3))
        if keyword == "if":
            schema |= {"if": first, "then": second, "else": third}
        elif keyword in BY_NAME:
            schema[keyword] = {"a": first, "b": second}
        else:
            schema[keyword] = first if keyword in OF_ONE else [first, second]
    return schema


def holding(field, **beside):
    return {"type": "object", "properties": {"x": field}, "required": ["x"], **beside}


def assert_agreement(schema, judge):
    server, taken = Server("test"), []
    server.tool(lambda x: taken.append(x), name="takes", input_schema=schema)
    server.tool(lambda at: {"x": VALUES[at]}, name="gives", output_schema=schema)
    with Client(server) as client:
        tools = {tool["name"]: tool for tool in client.list_tools()}
        assert tools["takes"]["inputSchema"] == tools["gives"]["outputSchema"] == schema
        for at, value in enumerate(VALUES):
            is_valid = judge(schema).is_valid({"x": value})
            taken.clear()
            took = client.request("tools/call", {"name": "takes", "arguments": {"x": value}})
            gave = client.request("tools/call", {"name": "gives", "arguments": {"at": at}})
            case = f"{value!r} against {schema}"
            assert taken == ([value] if is_valid else []), case
            assert gave.get("structuredContent") == ({"x": value} if is_valid else None), case
            assert is_valid or took["content"][0]["text"].startswith("Invalid arguments"), case


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_random_schemas_are_enforced_both_ways(seed):
    random = Random(seed)
    for _ in range(15):
        schema = holding(random_schema(random, 2), **{"$defs": {"tree": TREE}})
        assert_agreement(schema, Draft202012Validator)


@pytest.mark.parametrize(
    ("field", "judge"),
    [
        ({"minimum": 2, "exclusiveMinimum": True}, Draft4Validator),
        ({"type": "number", "maximum": 2, "exclusiveMaximum": True}, Draft4Validator),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": False}, Draft4Validator),
        ({"items": [{"type": "integer"}], "additionalItems": False}, Draft7Validator),
        ({"dependencies": {"a": ["b"], "b": {"maxProperties": 1}}}, Draft7Validator),
        ({"$ref": "#/definitions/number", "minimum": 2}, Draft7Validator),
    ],
)
def test_older_drafts_keep_their_meaning(field, judge):
    beside = {
        "$schema": judge.META_SCHEMA["$schema"],
        "definitions": {"number": {"type": "number"}},
    }
    assert_agreement(holding(field, **beside), judge)


def taking(schema):
    server = Server("test")
    server.tool(lambda **given: repr(given), name="f", input_schema=schema)
    return Client(server)


def test_keywords_at_the_root_are_enforced():
    either = [{"required": ["a"]}, {"required": ["b"]}]
    with taking({"type": "object", "allOf": [{"oneOf": either}]}) as client:
        assert client.call("f", a=1).text == "{'a': 1}"
        client.call("f", expect_error=True)
        client.call("f", a=1, b=1, expect_error=True)


def test_a_repaired_value_must_fit_too():
    with taking(holding({"type": "integer", "not": {"const": 3}})) as client:
        assert client.call("f", x="2").text == "{'x': 2}"
        client.call("f", x="3", expect_error=True)


def test_a_tuple_in_a_schema_is_the_array_that_it_is_published_as():
    with taking(holding({"enum": ("a", "b")})) as client:
        assert client.call("f", x="a").text == "{'x': 'a'}"
        client.call("f", x="c", expect_error=True)


@pytest.mark.parametrize("unknown", [{"$ref": "#/nowhere"}, {"unevaluatedItems": False}])
def test_what_is_not_enforced_is_no_ground_for_a_refusal(unknown):
    with taking(holding({"type": "array", "not": unknown})) as client:
        assert client.call("f", x=[1]).text == "{'x': [1]}"
        client.call("f", x=1, expect_error=True)


@pytest.mark.parametrize(
    "options",
    [
        {"input_schema": holding({"type": "object", "required": True})},
        {"output_schema": {"type": "array"}},
        {"output_schema": "object"},
        {"output_schema": {"type": "object"}, "structured_output": False},
    ],
)
def test_a_schema_that_cannot_work_is_refused_by_name(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Server("test").tool(lambda x: x, name="f", **options)


@dataclass
class Day:
    x: date


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: Result(structured=value)])
def test_a_result_is_converted_and_then_checked(wrap):
    server = Server("test")

    @server.tool(output_schema=holding({"type": "string", "pattern": "^2024"}))
    def f(year: int) -> int:
        return wrap(Day(date(year, 1, 1)))

    with Client(server) as client:
        assert client.call("f", year=2024).raw["structuredContent"] == {"x": "2024-01-01"}
        assert "x: expected a string matching" in client.call("f", year=1, expect_error=True).text


@pytest.mark.shared
def test_the_public_suite_holds():
    done = subprocess.run(
        [sys.executable, SHARED / "json-schema-suite" / "run.py"],
        env=server_env(PYTHONPATH=str(ROOT)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
