"""One flat input schema for each operation, whatever the document's schemas are like."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from mcpkit import DefinitionError, Server
from mcpkit.testing import Client
from tests.plugins.openapi.support import (
    INTEGER,
    STRING,
    STRINGS,
    document,
    fields_of,
    parameter,
    record,
    tools_of,
    with_body,
)

pytestmark = pytest.mark.slow

NULL = {"type": "null"}
OPEN = {"type": "object", "additionalProperties": True}


@pytest.mark.parametrize(
    ("written", "published"),
    [
        ({"type": "string", "nullable": True, "default": None}, {"anyOf": [STRING, NULL]}),
        ({"type": ["integer", "string", "null"]}, {"anyOf": [INTEGER, STRING, NULL]}),
        (
            {"oneOf": [NULL, {**STRING, "description": "d"}]},
            {"anyOf": [STRING, NULL], "description": "d"},
        ),
        ({"type": "string", "enum": []}, STRING),
        ({"enum": ["a", None]}, {"anyOf": [{**STRING, "enum": ["a"]}, NULL]}),
        ({"const": "a", "title": "A", "x-go-name": "A"}, {**STRING, "enum": ["a"]}),
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, {**INTEGER, "minimum": 1}),
        ({"type": "number", "exclusiveMaximum": 1}, {"type": "number", "maximum": 1}),
        ({"type": "integer", "maximum": 2**63 - 1, "default": "many"}, INTEGER),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "object"}, OPEN),
        ({"additionalProperties": STRING}, {"type": "object", "additionalProperties": STRING}),
        (
            {"allOf": [STRING, {"maxLength": 3}], "description": "d"},
            {**STRING, "maxLength": 3, "description": "d"},
        ),
        (
            {**INTEGER, "oneOf": [{"const": 1, "title": "ON"}, {"const": 2, "title": "OFF"}]},
            {**INTEGER, "enum": [1, 2], "description": "1: ON, 2: OFF"},
        ),
        (True, {}),
    ],
)
def test_a_field(written, published):
    assert fields_of(with_body(record(x=written)))["x"] == published


CHOICE = {**STRING, "enum": ["a", "b"]}


@pytest.mark.parametrize(
    "written",
    [
        {"oneOf": [CHOICE, {"enum": [None]}], "nullable": True},
        {"oneOf": [CHOICE, {"const": None}]},
        {"anyOf": [CHOICE, {"type": ["null"]}]},
        {"anyOf": [CHOICE, {**STRING, "nullable": True, "enum": [None]}]},
        {**STRING, "oneOf": [{"const": "a"}, {"const": "b"}, {"enum": [None]}]},
        {"anyOf": [STRING, NULL], "enum": ["a", "b"]},
    ],
)
def test_a_nullable_enum_keeps_its_choices(written):
    assert fields_of(with_body(record(x=written)))["x"] == {"anyOf": [CHOICE, NULL]}
    assert fields_of(document(parameter("x", schema=written)))["x"] == CHOICE


def test_null_is_offered_only_where_it_can_be_sent():
    assert fields_of(document(parameter("q", schema={"anyOf": [STRING, NULL]}))) == {"q": STRING}


def test_parts_add_up_and_read_only_fields_are_left_out():
    base = {**record(["id", "a"], id={**INTEGER, "readOnly": True}, a=STRING)}
    body = {"allOf": [{"$ref": "#/base"}, record(["b"], b=INTEGER, a={"maxLength": 2})]}
    schema = tools_of(with_body(body, root={"base": base}))["op"]["inputSchema"]
    assert schema == {
        "type": "object",
        "properties": {"a": {**STRING, "maxLength": 2}, "b": INTEGER},
        "required": ["a", "b"],
        "additionalProperties": False,
    }


def test_alternative_bodies_are_flat_too():
    cat = record(["kind", "lives"], kind={"const": "cat"}, lives=INTEGER)
    dog = record(["kind"], kind={"const": "dog"}, tricks=STRINGS)
    schema = tools_of(with_body({"oneOf": [cat, dog]}))["op"]["inputSchema"]
    assert schema["required"] == ["kind"] and list(schema["properties"]) == [
        "kind",
        "lives",
        "tricks",
    ]
    assert schema["properties"]["kind"]["enum"] == ["cat", "dog"]


def test_a_choice_between_fields_is_said_in_words():
    fields = record(["a"], a=STRING, b=STRING, c=STRING, **{"@d": STRING})
    choices = [{"required": ["a", "b"]}, {"required": ["c", "@d"]}]
    tool = tools_of(with_body({**fields, "oneOf": choices}, summary="Do it."))["op"]
    assert tool["description"] == "Do it.\n\nThe body needs one of these: b; c and d."
    tool = tools_of(with_body({**fields, "anyOf": [*choices, {}]}, summary="Do it."))["op"]
    assert tool["description"] == "Do it."


def test_many_subtypes_that_each_include_their_parent():
    pet = {"oneOf": [{"$ref": f"#/pet{n}"} for n in range(40)]}
    root = {
        f"pet{n}": {"allOf": [{"$ref": "#/pet"}, record(**{f"f{n}": STRING})]} for n in range(40)
    }
    assert len(fields_of(with_body({"$ref": "#/pet"}, root={"pet": pet, **root}))) == 40


def test_a_path_shares_its_parameters_and_an_operation_overrides_them():
    source = document(parameter("b", schema=INTEGER), path="/{undeclared}")
    source["paths"]["/{undeclared}"]["parameters"] = [parameter("a"), parameter("b")]
    assert fields_of(source) == {"undeclared": STRING, "a": STRING, "b": INTEGER}


def test_depth_is_cut_and_what_is_cut_stays_open(api):
    tree = record(**{f"branch{n}": {"$ref": "#/tree"} for n in range(30)}, leaf=INTEGER)
    small = record(a=record(b=record(c=INTEGER)))
    source = with_body(record(tree={"$ref": "#/tree"}, small=small), root={"tree": tree})
    schema = tools_of(source)["op"]["inputSchema"]
    assert len(json.dumps(schema, separators=(",", ":"))) <= 5000
    assert schema["properties"]["tree"]["properties"]["branch0"] == OPEN
    assert '"c": {"type": "integer"}' in json.dumps(schema["properties"]["small"])
    deep = {"tree": {"branch0": {"branch1": {"branch2": {"leaf": 1}}}}}
    assert json.loads(api.request_for(source, deep).body) == deep


def test_no_parameter_is_ever_cut():
    many = [parameter(f"p{n}", description="word " * 500) for n in range(300)]
    assert len(fields_of(document(*many))) == 300


@pytest.mark.parametrize("pattern", [r"^[a-z\d_.-]{2,}(?:\.x)?$", r"^(a+)+$", r"\u00e9|\/"])
def test_a_portable_pattern_is_published_and_left_to_the_api(api, pattern):
    source = with_body(record(pattern={"type": "array", "items": {**STRING, "pattern": pattern}}))
    assert fields_of(source)["pattern"]["items"]["pattern"] == pattern
    assert b"aaa!" in api.request_for(source, {"pattern": ["a" * 60 + "!"]}).body


@pytest.mark.parametrize(
    "pattern",
    [
        r"(?i)a",
        r"(?P<a>b)",
        r"\p{L}",
        r"\Aa\z",
        r"a\-b",
        r"a{",
        r"[\w-.]",
        "[[:alpha:]]",
        "a*+",
        "(",
    ],
)
def test_another_pattern_is_left_out(pattern):
    assert fields_of(document(parameter("q", schema={**STRING, "pattern": pattern}))) == {
        "q": STRING
    }


def test_arguments_are_repaired_and_checked(api):
    source = with_body(record(["n"], n=INTEGER, tags=STRINGS))
    assert "n: " in api.refusal_of(source, {"tags": []})
    assert "did you mean" in api.refusal_of(source, {"n": 1, "tagz": []}).lower()
    assert api.request_for(source, {"n": "5", "tags": '["a"]'}).body == b'{"n":5,"tags":["a"]}'


def test_an_enforced_schema_is_asked_for_once_and_only_by_a_call():
    server, asked = Server("s"), []

    def enforced():
        asked.append(1)
        return record(n=INTEGER)

    server.tool(lambda n: n, name="f", input_schema=record(n=STRING), enforced_schema=enforced)
    with Client(server) as client:
        assert client.list_tools()[0]["inputSchema"] == record(n=STRING) and not asked
        assert client.call("f", n=1).text == "1"
        assert "integer" in client.call("f", n="x", expect_error=True).text
    assert asked == [1]
    with pytest.raises(DefinitionError, match="goes with an input_schema"):
        server.tool(lambda: 1, name="g", enforced_schema=enforced)


def tangled(dice, depth=0):
    def inner():
        return tangled(dice, depth + 1)

    kinds = [
        lambda: {"$ref": f"#/s{dice.randrange(6)}"},
        lambda: {"$ref": f"#/s{dice.randrange(6)}", "nullable": True},
        lambda: dice.choice([STRING, INTEGER, NULL, {}, True, {"enum": [1, "a", None]}]),
        lambda: {"type": "array", "items": inner()},
        lambda: {dice.choice(["allOf", "anyOf", "oneOf"]): [inner(), inner()]},
        lambda: {"type": "object", "anyOf": [inner(), inner()]},
        lambda: {"additionalProperties": inner()},
        lambda: record(["a"], **{name: inner() for name in "abcde"}),
    ]
    return dice.choice(kinds[:3] if depth > 2 else kinds)()


@pytest.mark.parametrize("seed", range(150))
def test_any_tangle_of_references_gives_a_small_valid_schema(seed):
    dice = random.Random(seed)
    root = {f"s{number}": tangled(dice) for number in range(6)}
    schema = tools_of(with_body(tangled(dice), root=root))["op"]["inputSchema"]
    Draft202012Validator.check_schema(schema)
    text = json.dumps(schema, separators=(",", ":"))
    assert len(text) <= 5000 and "$ref" not in text


def test_an_argument_whose_name_had_to_change_tells_the_apis_name():
    fields = fields_of(document(*map(parameter, ["이름", "나이", "sent<", "sent>", "$top"])))
    assert {name: field.get("description") for name, field in fields.items()} == {
        "value": "The API calls it 이름.",
        "query_value": "The API calls it 나이.",
        "sent": "The API calls it sent<.",
        "query_sent": "The API calls it sent>.",
        "top": None,
    }
