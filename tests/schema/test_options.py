"""The options of a tool, and a schema that the user wrote."""

import threading

import pytest

from mcpkit import Server, tool
from mcpkit.testing import Client
from tests.schema.support import INTEGER, STRING, closed, definition, refusal


def test_a_bare_tool_lists_nothing_it_was_not_given(serve):
    assert definition(serve("@server.tool\ndef f(): ...")) == {
        "name": "f",
        "inputSchema": closed([]),
    }


def test_options_reach_the_definition(serve):
    client = serve("""
        @server.tool(
            name="weigh", title="Weigh", description="Given.", read_only=True, destructive=False,
            idempotent=True, open_world=False,
            annotations={"title": "Scales", "readOnlyHint": False},
            icons=[{"src": "data:,"}], meta={"example.com/unit": "g"}, tags=["post"],
        )
        def f(grams: int):
            '''Written.

            Args:
                grams: How heavy.
            '''
        """)
    assert definition(client) == {
        "name": "weigh",
        "title": "Weigh",
        "description": "Given.",
        "inputSchema": closed(["grams"], grams={**INTEGER, "description": "How heavy."}),
        "annotations": {
            "title": "Scales",
            "readOnlyHint": True,
            "destructiveHint": False,
            "idempotentHint": True,
            "openWorldHint": False,
        },
        "icons": [{"src": "data:,"}],
        "_meta": {"example.com/unit": "g"},
    }


def test_every_form_of_decorator_returns_the_function_itself():
    server = Server("test")

    def f(): ...

    assert server.tool(f) is server.tool(name="b")(f) is server.tool(f, name="c") is f
    assert tool(f) is tool(name="d")(f) is f
    with Client(server) as client:
        assert [listed["name"] for listed in client.list_tools()] == ["f", "b", "c"]


def test_tags_select_tools(serve):
    client = serve("""
        other = Server("other")
        other.tool(lambda: 1, name="kept", tags={"safe"})
        other.tool(lambda: 2, name="left")
        server.include(other, only=["safe"])
        """)
    assert definition(client)["name"] == "kept"


def test_timeout_ends_the_call(serve):
    client = serve("""
        import asyncio
        @server.tool(timeout=0.01)
        async def f(): await asyncio.Event().wait()
        """)
    assert client.call("f", expect_error=True).text.startswith("f timed out after 0.01 s.")


def test_main_thread_runs_where_the_server_was_started(serve):
    client = serve("""
        import threading
        @server.tool(main_thread=True)
        def f() -> int: return threading.get_ident()
        """)
    assert client.call("f").value == threading.get_ident()


def test_confirm_comes_after_validation_and_before_the_body(define):
    module = define("""
        ran = []
        @server.tool(confirm="Delete {name} from {place}?")
        def f(name: str, place: str = "here"): ran.append(name)
        """)
    with Client(module.server, answers=[False, True]) as client:
        assert refusal(client, {}) == ["name: missing, expected a string"]
        assert "declined" in client.call("f", name="a", expect_error=True).text
        client.call("f", name="{place}")
        asked = [question["message"] for question in client.questions]
    assert asked == ["Delete a from here?", "Delete {place} from here?"]
    assert module.ran == ["{place}"]


def test_scopes_do_not_bind_the_local_user(serve):
    assert serve("@server.tool(scopes=['write'])\ndef f(): return 'ran'").call("f").text == "ran"


WRITTEN = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "day": {**STRING, "title": "Day"},
        "count": {"$ref": "#/$defs/count"},
        "mode": {"oneOf": [{"const": "fast"}, {"type": ["integer", "null"]}]},
    },
    "required": ["day"],
    "additionalProperties": False,
    "$defs": {"count": {**INTEGER, "minimum": 1}},
}


@pytest.fixture
def written(serve):
    return serve(
        f"@server.tool(input_schema={WRITTEN})\ndef f(day: date, **rest): return repr((day, rest))"
    )


def test_input_schema_is_published_unchanged(written):
    assert written.list_tools()[0]["inputSchema"] == WRITTEN


def test_input_schema_repairs_and_hints_still_load(written):
    result = written.call("f", day="2024-02-29", count="2", mode=None)
    assert result.text == "(datetime.date(2024, 2, 29), {'count': 2, 'mode': None})"


def test_input_schema_is_enforced(written):
    assert refusal(written, {"count": 0, "dy": 1}) == [
        "day: missing, expected a string",
        "count: expected an integer, at least 1, got 0",
        'dy: unknown name; did you mean "day"?',
    ]
