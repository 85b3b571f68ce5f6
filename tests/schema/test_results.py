"""What a function returns, as the client gets it."""

import pytest

from tests.schema.support import CLASSES, INTEGER, definition, returning


def text(words):
    return {"type": "text", "text": words}


def result_of(client):
    raw = client.request("tools/call", {"name": "f"})
    return {
        key: raw[key]
        for key in ("content", "structuredContent", "isError")
        if raw.get(key) not in (None, False)
    }


IMAGE = {"type": "image", "data": "R0lGODlh", "mimeType": "image/gif"}


@pytest.mark.parametrize(
    ("hint", "value", "content"),
    [
        ("str", "'a \"b\"'", [text('a "b"')]),
        ("str", "''", [text("")]),
        ("None", "None", []),
        ("str | None", "None", []),
        ("Any", "[1, 2]", [text("[1,2]")]),
        ("", "['é', '😀']", [text('["é","😀"]')]),
        ("", "[]", [text("[]")]),
        ("", "False", [text("false")]),
        ("", "{1: Point(1), 'p': Pair(2)}", [text('{"1":{"x":1,"y":0},"p":{"x":2,"y":0}}')]),
        ("", "({3, 1}, Colour.RED, date(2024, 2, 29))", [text('[[1,3],"red","2024-02-29"]')]),
        ("", "(n for n in range(2))", [text("[0,1]")]),
        ("Image", "Image(b'GIF89a', 'image/gif')", [IMAGE]),
        (
            "Audio",
            "Audio(b'GIF89a', 'audio/wav')",
            [{**IMAGE, "type": "audio", "mimeType": "audio/wav"}],
        ),
        (
            "Text",
            "Text('a', annotations={'priority': 1})",
            [{**text("a"), "annotations": {"priority": 1}}],
        ),
        (
            "ResourceLink",
            "ResourceLink('a://b', 'b')",
            [{"type": "resource_link", "uri": "a://b", "name": "b"}],
        ),
        (
            "EmbeddedResource",
            "EmbeddedResource('a://b', 'c')",
            [
                {
                    "type": "resource",
                    "resource": {"uri": "a://b", "mimeType": "text/plain", "text": "c"},
                }
            ],
        ),
        (
            "EmbeddedResource",
            "EmbeddedResource('a://b', b'a', 'x/y')",
            [{"type": "resource", "resource": {"uri": "a://b", "mimeType": "x/y", "blob": "YQ=="}}],
        ),
        ("list[str | Image]", "['a', Image(b'GIF89a', 'image/gif')]", [text("a"), IMAGE]),
        ("Result", "Result(['a', Image(b'GIF89a', 'image/gif')])", [text("a"), IMAGE]),
    ],
)
def test_a_result_without_structure(serve, hint, value, content):
    client = serve(CLASSES, returning(hint, value))
    assert "outputSchema" not in definition(client)
    assert result_of(client) == {"content": content}


@pytest.mark.parametrize(
    ("hint", "value", "shown", "structured"),
    [
        ("int", "0", "0", {"result": 0}),
        ("list[str]", "['é', 'b']", '["é","b"]', {"result": ["é", "b"]}),
        ("Iterator[int]", "iter([1])", "[1]", {"result": [1]}),
        ("dict[str, int]", "{}", "{}", {}),
        ("Point", "Point(1)", '{"x":1,"y":0}', {"x": 1, "y": 0}),
        ("Row", "{'x': 1, 'z': 2}", '{"x":1}', {"x": 1}),
        ("Point | None", "Point(1)", '{"x":1,"y":0}', {"result": {"x": 1, "y": 0}}),
        ("int", "Result('One.', structured=1)", "One.", {"result": 1}),
        ("Result", "Result(structured={'a': 1})", '{"a":1}', {"a": 1}),
    ],
)
def test_a_structured_result(serve, hint, value, shown, structured):
    client = serve(CLASSES, returning(hint, value))
    assert result_of(client) == {"content": [text(shown)], "structuredContent": structured}


def test_an_output_schema_is_open_and_has_no_format_or_default(serve):
    source = "@dataclass\nclass Visit:\n    at: datetime\n    guests: int = 1"
    assert definition(serve(source, returning("Visit", "None")))["outputSchema"] == {
        "type": "object",
        "properties": {"at": {"type": "string"}, "guests": INTEGER},
        "required": ["at"],
    }


def test_structured_output_can_be_turned_off(serve):
    client = serve("@server.tool(structured_output=False)\ndef f() -> complex: return [1]")
    assert "outputSchema" not in definition(client)
    assert result_of(client) == {"content": [text("[1]")]}


def test_a_whole_result_may_be_an_error_with_meta(serve):
    client = serve(returning("int", "Result('No.', is_error=True, meta={'example.com/a': 1})"))
    result = client.call("f", expect_error=True)
    assert (result.text, result.raw["_meta"]["example.com/a"]) == ("No.", 1)


@pytest.mark.parametrize(
    ("hint", "value", "words"),
    [
        ("int", "'5'", 'expected an integer, got "5"'),
        ("int", "True", "expected an integer, got true"),
        ("int", "None", "expected an integer, got null"),
        ("list[Row]", "[{'y': 1}]", "[0].x: missing"),
        ("Annotated[int, Field(ge=1)]", "0", "at least 1"),
        ("int", "Result('One.')", "Result(structured=...)"),
        ("int", "Result(structured='a')", "expected an integer"),
        ("float", "float('nan')", "finite"),
        ("", "{'a': [float('inf')]}", "a[0]: expected a finite number"),
        ("", "object()", "a value that JSON can hold"),
        ("", "{1: 'a', '1': 'b'}", "keys that still differ"),
        ("", "(loop := [], loop.append(loop))", "contains itself"),
        ("", "Image('YQ==', 'image/png')", "data must be bytes"),
        ("", "Image(b'a', 'png')", "must start with 'image/'"),
    ],
)
def test_a_result_that_cannot_be_sent_is_an_error(serve, hint, value, words):
    result = serve(CLASSES, returning(hint, value)).call("f", expect_error=True)
    assert words in result.text
    assert "structuredContent" not in result.raw


def test_a_lone_surrogate_is_replaced(serve):
    assert serve(returning("list[str]", "[chr(0xD800)]")).call("f").value == ["\ufffd"]
