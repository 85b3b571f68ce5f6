"""Arbitrary arguments and docstrings: no crash, no hang, no word lost."""

import json
import re
from itertools import count

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from mcpkit import Server
from mcpkit.testing import Client
from tests.schema.generated import JSON, TYPES, seeded

pytestmark = pytest.mark.slow


@seeded(100)
@given(TYPES, st.lists(JSON | JSON.map(json.dumps), min_size=4, max_size=4))
def test_any_json_is_either_run_or_refused(typed, values):
    ran = []

    def f(x):
        ran.append(x)

    f.__annotations__ = {"x": typed.hint}
    server = Server("test")
    server.tool(f)
    with Client(server) as client:
        for value in values:
            ran.clear()
            result = client.request("tools/call", {"name": "f", "arguments": {"x": value}})
            if result.get("isError"):
                assert result["content"][0]["text"].startswith("Invalid arguments for f:\nx")
                assert len(json.dumps(result["content"])) < 2048
                assert ran == []
            else:
                event("run")
                assert len(ran) == 1


def listed(docstring):
    def f(a: int, b: int): ...

    f.__doc__ = docstring
    server = Server("test")
    server.tool(f)
    with Client(server) as client:
        return client.list_tools()[0]


# Each ~ becomes a word that occurs just once. Types are not kept, so none continues on a ~.
PIECES = [
    *("", "~", "~ ~.", "Args:", "Args: ~", "Keyword Args:", "Returns:", "Raises:", "Example:"),
    *("Parameters\n----------", "Returns\n-------", "---", "Note: ~", "note: ~", "https://~/~"),
    *("a: ~", "b: ~: ~", "a (int): ~", "a:", "a", "- b: ~", "a, b: ~", "a : int", "b : int\n    ~"),
    *(
        ":param a: ~",
        ":param int b: ~ ~",
        ":type a: int\n~",
        ":returns: ~",
        ":param: ~",
        ":param ~",
    ),
    *(
        "@param a: ~",
        "@param b: ~",
        "@type b: int\n~",
        "@return: ~",
        ">>> ~",
        "*args: ~",
        "b: ~, defaults to ~.",
    ),
]
LINES = st.tuples(st.sampled_from([0, 0, 2, 4, 4, 8]), st.sampled_from(PIECES))


@seeded(300)
@given(
    st.sampled_from(["", "~\n\n", "~\n\nArgs:\n", "~\n\nParameters\n----------\n"]),
    st.lists(LINES, max_size=8),
)
def test_no_word_of_a_docstring_is_lost(opening, lines):
    numbers = count()
    template = opening + "\n".join(" " * indent + piece for indent, piece in lines)
    docstring = re.sub("~", lambda _: f"w{next(numbers)}w", template)
    shown = json.dumps(listed(docstring))
    if "---" in docstring:  # to NumPy, what follows a parameter's colon is its type
        shown += "".join(re.findall(r"^ *(?:a|b|a, b):.*", docstring, re.MULTILINE))
    assert [word for word in re.findall(r"w\d+w", docstring) if word not in shown] == [], docstring


@seeded(200)
@given(
    st.lists(st.sampled_from([*PIECES, "\n", "\n    ", "\t", ":", "(", "\r"]) | st.text(max_size=3))
)
def test_any_docstring_makes_a_tool(pieces):
    assert list(listed("".join(pieces))["inputSchema"]["properties"]) == ["a", "b"]
