"""A call is repaired where just one reading exists, and otherwise explained."""

import json

import pytest

from mcpkit import ProtocolError
from mcpkit.testing import Client
from tests.schema.support import CLASSES, refusal, taking


@pytest.mark.parametrize(
    ("declaration", "sent", "loaded"),
    [
        ("int", "5", "5"),
        ("int", 5.0, "5"),
        ("int", 1e23, str(10**23)),
        ("float", "2.5", "2.5"),
        ("bool", "true", "True"),
        ("bool", "False", "False"),
        ("int | None", "null", "None"),
        ("Level", "2", "<Level.HIGH: 2>"),
        ("Decimal", 0.1, "Decimal('0.1')"),
        ("list[int]", '[1, "2"]', "[1, 2]"),
        ("list[Point]", ['{"x": "1"}'], "[Point(x=1, y=0)]"),
        ("dict[str, bool]", '{"a": true}', "{'a': True}"),
        ("date | int", "5", "5"),
        ("time", "09:30", "datetime.time(9, 30)"),
        ("str", '"quoted"', "'\"quoted\"'"),
        ("str | None = None", "null", "'null'"),
        ("list[int] | str", "[1]", "'[1]'"),
        ("list[int] | list[str]", ["1"], "['1']"),
        ("list[str]", ["[1]", " 5 "], "['[1]', ' 5 ']"),
        ("int = 3", None, "3"),
        ("int = 3", "null", "3"),
        ("str = 'a'", None, "'a'"),
        ("int | None = 3", None, "None"),
        ("Point", {"x": 1, "y": None}, "Point(x=1, y=0)"),
        ("Row", {"x": 1, "y": None}, "{'x': 1}"),
    ],
)
def test_a_value_with_one_reading_is_taken(serve, declaration, sent, loaded):
    assert serve(CLASSES, taking(declaration)).call("f", x=sent).text == loaded


@pytest.mark.parametrize(
    ("declaration", "sent"),
    [
        *(("int", sent) for sent in (True, 2.5, "2.5", "", "007", "1_000", None, [1], "true")),
        ("int", "9007199254740993.5"),
        *(("float", sent) for sent in (True, "NaN", "Infinity", "1e999", "1,5")),
        *(("bool", sent) for sent in (1, "1", "yes")),
        ("str", 5.5),
        ("Literal[1]", True),
        ("Literal[True]", 1),
        ("Colour", "RED"),
        ("list[str]", "a"),
        ("list[int]", 1),
        ("tuple[int, int]", [1]),
        ("dict[int, str]", {"1": "a", "1.0": "b"}),
        ("date", "2023-02-29"),
        ("date", "2024-02-29T10:00:00"),
        ("datetime", 0),
        ("timedelta", "P1M"),
        ("Decimal", "NaN"),
        ("bytes", "not base64!"),
        ("Point | Box[int] | Row", {"x": "1"}),
        ("list[Point]", [{"x": 1, "z": 2}]),
    ],
)
def test_a_value_that_would_need_a_guess_never_reaches_the_function(define, declaration, sent):
    module = define(CLASSES, f"ran = []\n@server.tool\ndef f(x: {declaration}): ran.append(x)")
    with Client(module.server) as client:
        assert refusal(client, {"x": sent})[0].startswith("x")
    assert module.ran == []


@pytest.mark.parametrize(
    ("params", "loaded"),
    [({}, "3"), ({"arguments": None}, "3"), ({"arguments": '{"x": 4}'}, "4")],
)
def test_arguments_may_be_absent_null_or_text(serve, params, loaded):
    result = serve(taking("int = 3")).request("tools/call", {"name": "f", **params})
    assert result["content"] == [{"type": "text", "text": loaded}]


def test_keys_that_hosts_add_are_dropped_unless_declared(serve):
    client = serve("@server.tool\ndef f(action: str): return action")
    added = {"toolCallId": "1", "sessionId": "2", "chatInput": "3", "tool": "4"}
    assert client.call("f", action="go", wait_for_previous=True, **added).text == "go"
    assert refusal(client, {"action": "go", "sessionId": "2"}) == [
        "sessionId: unknown name; valid: action"
    ]


def test_a_refusal_lists_every_problem_with_its_path(serve):
    client = serve(
        CLASSES,
        """
        class Parcel(TypedDict):
            grams: int
        @server.tool
        def f(parcels: list[Parcel], colour: Colour, city: str, express: bool = False): ...
        """,
    )
    sent = {"parcels": [{"grams": 1}, {"grams": "heavy"}], "colour": "Red", "expres": True}
    assert refusal(client, sent) == [
        "city: missing, expected a string",
        'parcels[1].grams: expected an integer, got "heavy"',
        'colour: expected one of "red", "blue", got "Red"; did you mean "red"?',
        'expres: unknown name; did you mean "express"?',
    ]


HUGE = {
    "items": lambda: {"x": ["bad"] * 100_000},
    "value": lambda: {"x": "a" * 10_000_000},
    "name": lambda: {"a" * 10_000_000: 1},
    "names": lambda: {f"name{n}": n for n in range(100_000)},
    "emoji": lambda: {"x": ["😀" * 1000] * 100},
    "escapes": lambda: {'"\\\n' * 100 + str(n): 1 for n in range(100)},
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_refusal_stays_short(serve, kind):
    result = serve(taking("list[int]")).call("f", HUGE[kind](), expect_error=True)
    assert len(json.dumps(result.content)) < 2048


TWINS = """
class Left(TypedDict):
    next: "Left | Right | None"
    left: NotRequired[int]
class Right(TypedDict):
    next: "Left | Right | None"
    right: int
@server.tool
def f(x: Left | Right) -> Left | Right: return x
"""


def chain(depth, right, end=None):
    for _ in range(depth):
        end = {"next": end, "right": right}
    return end


def test_nested_unions_are_not_exponential(serve):
    """Trying both branches afresh at each level would take 2**60 steps."""
    client = serve(TWINS)
    assert client.call("f", x=chain(60, 1)).value == chain(60, 1)
    assert client.call("f", x=chain(60, "1")).value == chain(60, 1)
    assert refusal(client, {"x": chain(60, 1, end="bad")})[0].endswith('got "bad"')


def test_nesting_beyond_the_limit_is_refused_clearly(serve):
    client = serve(TWINS)
    with pytest.raises(ProtocolError, match=r"nest|deep"):
        client.call("f", x=chain(200, 1))
    assert client.call("f", x=chain(1, 1)).value == chain(1, 1)


def test_nesting_beyond_the_stack_is_refused_clearly(serve):
    client = serve("server = Server('test', max_depth=10_000)", TWINS)
    result = client.call("f", x=chain(400, 1), expect_error=True)
    assert result.text == "Invalid arguments for f: nested too deeply."


def test_deep_json_text_is_refused(serve):
    assert refusal(serve(taking("list")), {"x": "[" * 100_000 + "]" * 100_000})[0].startswith(
        "x: expected an array"
    )
